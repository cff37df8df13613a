//! Files as each format wrote them, from `tests/stored`. A sample is never made again.

use std::fs;
use std::path::Path;

use greylag::daemon::client::Client;
use greylag::daemon::station::journal::{FILE, Filter, Store};
use serde_json::Value;
use tempfile::TempDir;

use crate::nodes::{Single, refusal};

fn copy_of(format: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored");
    for file in fs::read_dir(samples.join(format)).unwrap().flatten() {
        fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
    }
    folder
}

#[test]
fn a_store_and_rules_of_format_1_open_whole() {
    let folder = copy_of("format-1");
    let node = Single::launch_in(&folder).ready();
    let status = node.status();
    assert_eq!((status.hosts, status.links), (3, 2));
    let rules: Vec<Value> = Client::from(node.http()).get("rules", &()).unwrap();
    let names: Vec<_> = rules.iter().map(|it| &it["name"]).collect();
    assert_eq!(names, ["no-telnet", "slow-video"]);
    assert_eq!(rules[0]["rule"]["dst_port"], 23);
    assert_eq!(rules[1]["rule"]["rate"], "10mbit");
}

#[test]
fn rules_of_format_1_with_a_checksum_open_whole() {
    let folder = copy_of("format-1-checksum");
    let node = Single::launch_in(&folder).ready();
    let rules: Vec<Value> = Client::from(node.http()).get("rules", &()).unwrap();
    assert_eq!(
        (rules.len(), &rules[0]["rule"]["dst_port"]),
        (1, &23.into())
    );
}

#[test]
fn a_journal_of_format_1_opens_whole() {
    let folder = copy_of("format-1");
    let all = Filter {
        since: 0,
        until: i64::MAX,
        node: None,
        kind: None,
        limit: 100,
    };
    let entries = Store::open(&folder.path().join(FILE))
        .unwrap()
        .history(&all)
        .unwrap();
    let kinds: Vec<_> = entries.iter().map(|it| &it.kind).collect();
    assert_eq!(kinds, ["election", "station", "station", "note", "note"]);
    assert_eq!(entries[4].detail, r#"{"text":"Düsenwechsel, 2 h"}"#);
}

#[test]
fn a_file_of_a_newer_format_is_refused_untouched() {
    // Where each has the low byte of its version: a first protobuf field, or SQLite's user_version.
    for (name, offset) in [("store", 1), ("rules", 1), (FILE, 63)] {
        let mut bytes = fs::read(copy_of("format-1").path().join(name)).unwrap();
        let folder = TempDir::new().unwrap();
        let path = folder.path().join(name);
        bytes[offset] = 99;
        fs::write(&path, &bytes).unwrap();
        let error = match name {
            FILE => format!("{:#}", Store::open(&path).err().unwrap()),
            _ => refusal(Single::launch_in(&folder).process),
        };
        assert!(
            error.contains("a newer Greylag wrote it, in format 99"),
            "{error}"
        );
        assert_eq!(fs::read(&path).unwrap(), bytes);
    }
}
