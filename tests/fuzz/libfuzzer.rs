//! Runs the target that `FUZZ_TARGET` names under libFuzzer. `tests/fuzz/run` builds and starts it.

#![no_main]

mod targets;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs, io};

use targets::Target;

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").expect("FUZZ_TARGET names a target");
    targets::named(&name)
});

fn prepare() {
    // A line of the log is only formatted if something takes it.
    tracing_subscriber::fmt().with_writer(io::sink).init();
    let corpus = PathBuf::from(env::var_os("FUZZ_CORPUS").expect("FUZZ_CORPUS names a folder"));
    for (index, sample) in (TARGET.samples)().iter().enumerate() {
        fs::write(corpus.join(format!("sample-{index}")), sample).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: prepare(), |bytes: &[u8]| (TARGET.check)(bytes));
