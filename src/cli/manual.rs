//! `greylag completions` and `greylag man`.

use std::path::Path;

use anyhow::Context;
use clap_complete::Shell;

use super::{grammar, print};

pub fn completions(shell: Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut grammar(), "greylag", &mut script);
    print(String::from_utf8(script)?)
}

pub fn man(folder: &Path) -> anyhow::Result<()> {
    let written =
        std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(grammar(), folder));
    written.with_context(|| format!("cannot write to {}", folder.display()))
}
