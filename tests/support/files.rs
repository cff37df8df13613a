//! Files as users write them, and how they are refused.

use std::fmt::Debug;
use std::fs;

use greylag::daemon::fleet::Fleet;
use tempfile::TempDir;

pub const KEY: &str = "sixteen bytes ok";

/// Loads a fleet file that has `cluster.key` and `api.token` beside it.
pub fn load_with_key(text: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Result<Fleet, String> {
    load_in(&tempfile::tempdir().unwrap(), text, key)
}

pub fn load_in(
    directory: &TempDir,
    text: impl AsRef<[u8]>,
    key: impl AsRef<[u8]>,
) -> Result<Fleet, String> {
    let path = directory.path().join("fleet.toml");
    fs::write(&path, text).unwrap();
    fs::write(directory.path().join("cluster.key"), key).unwrap();
    fs::write(directory.path().join("api.token"), "0123456789abcdef\n").unwrap();
    Fleet::load(&path).map_err(|error| error.to_string())
}

pub fn load(text: impl AsRef<[u8]>) -> Result<Fleet, String> {
    load_with_key(text, KEY)
}

#[track_caller]
pub fn assert_refused(result: Result<impl Debug, impl ToString>, expected: &str) {
    let error = result.expect_err(expected).to_string();
    assert!(error.contains(expected), "{error}\nlacks: {expected}");
}

/// As Windows PowerShell's `>` saves it: in UTF-16, with a byte-order mark and CRLF.
pub fn from_powershell(text: &str) -> Vec<u8> {
    let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}
