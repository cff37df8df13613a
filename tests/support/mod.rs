//! What several test programs share.

// Each test program uses only some of it.
#![allow(dead_code)]

pub mod files;
pub mod ovs;

use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, thread};

/// How long a test waits for something that should happen at once, on a machine that is busy.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Records that the running test lacks something and is about to return. Under CI that is a failure.
pub fn skip(reason: &str) {
    let line = format!(
        "{}: {reason}\n",
        thread::current().name().unwrap_or("a test")
    );
    if let Some(path) = env::var_os("GREYLAG_SKIP_LOG") {
        let log = OpenOptions::new().create(true).append(true).open(path);
        log.and_then(|mut log| log.write_all(line.as_bytes()))
            .expect("GREYLAG_SKIP_LOG is writable");
    }
    eprint!("skipped {line}");
    assert!(
        env::var_os("CI").is_none(),
        "no test may skip under CI: {reason}"
    );
}

/// A path under `GREYLAG_TEST_DATA`, which holds other people's data. Skips if it is not there.
pub fn test_data(relative: &str) -> Option<PathBuf> {
    let path = env::var_os("GREYLAG_TEST_DATA").map(|root| PathBuf::from(root).join(relative));
    let path = path.filter(|path| path.exists());
    if path.is_none() {
        skip(&format!("GREYLAG_TEST_DATA is unset or has no {relative}"));
    }
    path
}

/// Finds an installed program, also where an ordinary user's `PATH` does not reach. Skips if it is missing.
pub fn program(name: &str) -> Option<PathBuf> {
    let search = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&search).chain(["/usr/sbin".into(), "/usr/local/sbin".into()]);
    let path = folders
        .map(|folder| folder.join(name))
        .find(|path| path.is_file());
    if path.is_none() {
        skip(&format!("{name} is not installed"));
    }
    path
}

/// Polls until `probe` has a value, and fails the test if that takes longer than [`PATIENCE`].
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "timed out waiting for {what}");
        thread::sleep(Duration::from_millis(2));
    }
}
