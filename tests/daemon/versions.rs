//! Switches that speak other versions of OpenFlow than 1.4.

use greylag::lab::switch::Config;
use greylag::wire::openflow::{Header, MessageType, Version, Versions};
use rust_ofp::ofp_header::OfpHeader;
use rust_ofp::ofp_message::OfpMessage;
use rust_ofp::openflow0x01::message::Message as OldMessage;
use rust_ofp::openflow0x01::{Error, ErrorType, HelloFailed};

use crate::nodes::Single;
use crate::raw::Raw;
use crate::switches::{FIRST, Switches, one_switch};

#[test]
fn a_1_0_switch_is_refused_in_its_own_words() {
    let node = Single::start();
    let mut switch = Raw::connect(node.openflow());
    switch.write(&OldMessage::marshal(1, OldMessage::Hello));
    let [hello, refusal] = switch.read_until_closed().try_into().unwrap();
    let parse = |bytes: &[u8]| {
        let (&header, body) = bytes.split_first_chunk().unwrap();
        let header = OfpHeader::parse(header);
        (header.version(), OldMessage::parse(&header, body).1)
    };
    assert!(matches!(parse(&hello).1, OldMessage::Hello));
    let (1, OldMessage::Error(Error::Error(kind, text))) = parse(&refusal) else {
        panic!("not an error in 1.0: {refusal:?}");
    };
    assert!(matches!(
        kind,
        ErrorType::HelloFailed(HelloFailed::Incompatible)
    ));
    assert!(String::from_utf8(text).unwrap().contains("1.3 and 1.4"));

    let line = node.logged("OpenFlow 1.0");
    assert!(line.contains("protocols=OpenFlow13,OpenFlow14"), "{line}");
}

#[test]
fn a_bare_1_5_hello_gets_1_4() {
    let node = Single::start();
    let mut switch = Raw::connect(node.openflow());
    switch.write(&[6, 0, 0, 8, 0, 0, 0, 1]);
    for kind in [MessageType::HELLO, MessageType::FEATURES_REQUEST] {
        let header = Header::decode(&switch.read().unwrap()).unwrap();
        assert_eq!((header.version, header.kind), (Version::V1_4, kind));
    }
}

#[test]
fn a_1_3_switch_forwards() {
    let switches = Switches::start(one_switch(Config {
        versions: Versions::only(Version::V1_3),
        ..Config::new(FIRST)
    }));
    let node = Single::start();
    node.serve(&switches);
    switches.assert_forwards(1);
    let status = node.status();
    assert_eq!(status.switches[0].version, "1.3");
    assert_eq!(status.counters.switch_errors, 0);
}
