//! Which module may use which, and that those below the daemon do no I/O.

use std::fs;
use std::path::{Path, PathBuf};

const CORE: [(&str, &[&str]); 8] = [
    ("wire", &[]),
    ("election", &[]),
    ("cluster", &["wire", "election"]),
    ("switch", &["wire"]),
    ("forwarding", &["wire"]),
    ("station", &["wire"]),
    ("relay", &["wire", "switch"]),
    (
        "node",
        &[
            "wire",
            "election",
            "cluster",
            "switch",
            "forwarding",
            "station",
            "relay",
        ],
    ),
];
const DAEMON_USES: &[&str] = &[
    "node",
    "wire",
    "election",
    "switch",
    "forwarding",
    "station",
];
const OUTSIDE_WORLD: [&str; 11] = [
    "Instant::now",
    "SystemTime::now",
    ".elapsed()",
    "getrandom",
    "std::fs",
    "std::thread",
    "std::process",
    "TcpStream",
    "UdpSocket",
    "tokio::",
    "mio::",
];

/// Every file below a path, less its unit tests.
fn sources(path: PathBuf) -> Vec<(PathBuf, String)> {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        return entries.flat_map(|it| sources(it.unwrap().path())).collect();
    }
    let text = fs::read_to_string(&path).unwrap_or_default();
    let code = text.split("#[cfg(test)]\nmod ").next().unwrap().to_owned();
    vec![(path, code)]
}

fn sources_of(module: &str) -> Vec<(PathBuf, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("src")
        .join(module);
    assert!(folder.is_dir(), "{module}");
    sources(folder)
}

#[test]
fn a_module_uses_only_those_below_it() {
    for (module, allowed) in CORE.into_iter().chain([("daemon", DAEMON_USES)]) {
        for (path, code) in sources_of(module) {
            for rest in code.split("crate::").skip(1) {
                let used = rest.split(|it: char| !it.is_alphanumeric()).next().unwrap();
                assert!(
                    used == module || allowed.contains(&used),
                    "{} uses {used:?}",
                    path.display()
                );
            }
        }
    }
}

#[test]
fn the_core_does_no_io_and_reads_no_clock() {
    for (path, code) in CORE.iter().flat_map(|(module, _)| sources_of(module)) {
        let found = OUTSIDE_WORLD.iter().find(|it| code.contains(*it));
        assert_eq!(found, None, "{}", path.display());
    }
}
