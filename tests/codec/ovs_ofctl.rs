//! Open vSwitch's decoder as the encoder's oracle.

use std::path::Path;
use std::process::Command;

use greylag::wire::openflow::*;

use crate::samples::{VERSIONS, samples};
use crate::support::program;

/// What `ovs-ofctl` prints, with each run of white space as one space.
fn ofctl(program: &Path, command: &str, argument: &str) -> String {
    let output = Command::new(program)
        .args([command, argument])
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && complaint.is_empty() && !text.contains("***"),
        "{text}\n{complaint}"
    );
    text
}

#[test]
fn reads_every_message_as_it_was_meant() {
    let Some(program) = program("ovs-ofctl") else {
        return;
    };
    for version in VERSIONS {
        for sample in samples(version) {
            let text = ofctl(&program, "ofp-print", &hex::encode(&sample.bytes));
            assert!(
                text.contains(&format!("(OF{version}) (xid=0x2a)")),
                "{text}"
            );
            for piece in sample.printed {
                assert!(text.contains(piece), "{piece:?} is not in {text:?}");
            }
        }
    }
}

#[test]
fn parses_a_whole_stream() {
    let Some(program) = program("ovs-ofctl") else {
        return;
    };
    let stream: Vec<u8> = VERSIONS
        .into_iter()
        .flat_map(samples)
        .flat_map(|sample| sample.bytes)
        .collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, stream).unwrap();
    let text = ofctl(&program, "ofp-parse", file.path().to_str().unwrap());
    assert_eq!(text.matches("OFPT_HELLO").count(), 2);
    assert_eq!(text.matches("BUNDLE_ADD_MESSAGE").count(), 2);
}

#[test]
fn reads_a_refusal_in_1_0() {
    let Some(program) = program("ovs-ofctl") else {
        return;
    };
    let refusal = Message::Error(ErrorMessage {
        code: ErrorCode::HELLO_INCOMPATIBLE,
        data: b"too old",
    });
    let text = ofctl(
        &program,
        "ofp-print",
        &hex::encode(refusal.to_vec(Version::V1_0, 1).unwrap()),
    );
    assert_eq!(text, "OFPT_ERROR (xid=0x1): OFPHFC_INCOMPATIBLE too old");
}
