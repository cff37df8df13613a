//! `greylag run-as`, by which a station starts a database's programs.

use std::ffi::OsString;

use anyhow::Context;
use nix::sys::signal::Signal;

use crate::daemon::station::server::run_as;

#[derive(clap::Args)]
pub struct Args {
    parent: u32,
    /// What the program is sent when the parent ends
    signal: Signal,
    #[arg(long, value_name = "UID:GID", value_parser = owner)]
    owner: Option<(u32, u32)>,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

fn owner(text: &str) -> anyhow::Result<(u32, u32)> {
    let (uid, gid) = text.split_once(':').context("expected UID:GID")?;
    Ok((uid.parse()?, gid.parse()?))
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    run_as(args.parent, args.signal, args.owner, &args.command)
}
