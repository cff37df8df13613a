//! `greylag run --state-dir`.

use std::fs;

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::nodes::{Single, end, refusal};
use crate::switches::{A, C, Switches, unicast};

/// The folder of a node that learned three hosts and was stopped.
fn used_folder() -> TempDir {
    let (folder, switches) = (TempDir::new().unwrap(), Switches::one());
    let mut node = Single::launch_in(&folder).ready();
    node.serve(&switches);
    switches.introduce();
    assert!(end(&mut node.process, Signal::SIGTERM).success());
    folder
}

#[test]
fn hosts_outlast_a_restart() {
    let (folder, switches) = (used_folder(), Switches::one());
    let node = Single::launch_in(&folder).ready();
    node.serve(&switches);
    assert_eq!(node.status().hosts, 3);
    // To an unknown host, it would be flooded.
    assert_eq!(switches.deliver(A, &unicast(A, C, 1)), [C]);
}

#[test]
fn a_second_daemon_is_refused() {
    let folder = TempDir::new().unwrap();
    let _first = Single::launch_in(&folder).ready();
    let error = refusal(Single::launch_in(&folder).process);
    assert!(error.contains("another daemon is using it"), "{error}");
}

#[test]
fn a_file_that_is_cut_short_is_refused_and_kept() {
    let folder = used_folder();
    let path = folder.path().join("store");
    let whole = fs::read(&path).unwrap();
    for length in [0, 2, whole.len() / 2, whole.len() - 2, whole.len() - 1] {
        fs::write(&path, &whole[..length]).unwrap();
        let error = refusal(Single::launch_in(&folder).process);
        assert!(error.contains(path.to_str().unwrap()), "{error}");
        assert!(error.contains("cut short"), "{error}");
        assert_eq!(fs::read(&path).unwrap(), whole[..length]);
    }
}
