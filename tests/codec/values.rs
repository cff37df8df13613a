//! Ids, version negotiation, frame headers, and what differs between versions.

use greylag::wire::frame::{Ethernet, Mac, Vlan};
use greylag::wire::openflow::*;

#[test]
fn dpids_parse_as_people_and_switches_write_them() {
    for text in [
        "16",
        "0x10",
        "0X0010",
        "0000000000000010",
        "00:00:00:00:00:00:00:10",
    ] {
        assert_eq!(text.parse(), Ok(Dpid(16)), "{text}");
    }
    for text in [
        "",
        "0x",
        "+1",
        "0x+1",
        "-1",
        "ab",
        "00:10",
        "0:0:0:0:0:0:0:1",
        "0x10000000000000000",
    ] {
        assert!(text.parse::<Dpid>().is_err(), "{text}");
    }
    assert_eq!(Dpid(0xab).to_string(), "00000000000000ab");
}

#[test]
fn macs_parse_and_print() {
    let mac: Mac = "02:00:00:00:Ab:01".parse().unwrap();
    assert_eq!(
        (mac.to_u64(), mac.to_string().as_str()),
        (0x0200_0000_ab01, "02:00:00:00:ab:01")
    );
    assert!(!mac.is_multicast() && Mac::BROADCAST.is_multicast());
    for text in [
        "02:00:00:00:00",
        "02:00:00:00:00:01:02",
        "02:00:00:00:00:zz",
    ] {
        assert!(text.parse::<Mac>().is_err(), "{text}");
    }
}

#[test]
fn frame_header_has_the_outer_vlan() {
    let parse = |rest: &[u8]| {
        let frame = [&[1; 6][..], &[2; 6], rest].concat();
        let header = Ethernet::parse(&frame)?;
        assert_eq!((header.dst, header.src), (Mac([1; 6]), Mac([2; 6])));
        Some((header.vlan, header.ethertype, header.payload.len()))
    };
    assert_eq!(parse(&[8, 0, 9]), Some((Vlan::UNTAGGED, 0x0800, 1)));
    assert_eq!(
        parse(&[0x81, 0, 0xf0, 5, 8, 6]),
        Some((Vlan(0x1005), 0x0806, 0))
    );
    assert_eq!(
        parse(&[0x88, 0xa8, 0, 0, 0x81, 0, 0, 7, 8, 0]),
        Some((Vlan(0x1000), 0x8100, 4))
    );
    assert_eq!(parse(&[8]), None);
    assert_eq!(parse(&[0x81, 0, 0, 5, 8]), None);
}

#[test]
fn negotiation_picks_the_highest_common_version() {
    let negotiate = |version: u8, elements: &[u8]| {
        let bytes = Message::Other {
            kind: MessageType::HELLO,
            body: elements,
        }
        .to_vec(Version(version), 0)
        .unwrap();
        let (header, message @ Message::Hello(hello)) = Message::decode(&bytes).unwrap() else {
            panic!()
        };
        assert_eq!(message.to_vec(header.version, 0).unwrap(), bytes);
        hello.negotiate(header.version, Versions::SUPPORTED)
    };
    assert_eq!(negotiate(6, &[]), Some(Version::V1_4));
    assert_eq!(negotiate(4, &[]), Some(Version::V1_3));
    assert_eq!(negotiate(1, &[]), None);
    assert_eq!(
        negotiate(6, &[0, 1, 0, 8, 0, 0, 0, 0b101_0010]),
        Some(Version::V1_3)
    );
    assert_eq!(negotiate(6, &[0, 1, 0, 8, 0, 0, 0, 0b100_0010]), None);
    let unknown_then_two_words = [
        0, 9, 0, 5, 1, 0, 0, 0, 0, 1, 0, 12, 0, 0, 0, 0b1_0000, 0, 0, 0, 1, 0, 0, 0, 0,
    ];
    assert_eq!(negotiate(32, &unknown_then_two_words), Some(Version::V1_3));
    assert_eq!(negotiate(5, b"junk"), Some(Version::V1_4));
}

#[test]
fn other_versions_pass_through_but_for_hello_error_and_echo() {
    let flow_mod = [1, 14, 0, 10, 0, 0, 0, 0, 7, 7];
    assert_eq!(
        Message::decode(&flow_mod).unwrap().1,
        Message::Other {
            kind: MessageType(14),
            body: &[7, 7]
        }
    );
    let (_, error) = Message::decode(b"\x01\x01\x00\x0f\0\0\0\0\0\0\0\0no\n").unwrap();
    let Message::Error(error) = error else {
        panic!("{error:?}")
    };
    assert_eq!(
        error.to_string(),
        r#"HELLO_FAILED (0, 0): no common version: "no\n""#
    );
}

#[test]
fn errors_name_the_refused_request() {
    let request = Message::FlowMod(FlowMod::delete(Match::ANY))
        .to_vec(Version::V1_4, 9)
        .unwrap();
    let error = ErrorMessage::refusing(ErrorCode::IS_SLAVE, &request);
    assert_eq!(
        error.to_string(),
        "BAD_REQUEST (1, 10): the controller is a slave, in answer to FLOW_MOD"
    );
    assert_eq!(error.request().unwrap().xid, 9);
    assert_eq!(ErrorCode { kind: 99, code: 1 }.to_string(), "error (99, 1)");
}

#[test]
fn what_1_3_lacks_is_folded_or_left_out() {
    let wanted = AsyncConfig::EMPTY.with(
        AsyncKind::PacketIn,
        Role::Slave,
        PacketInReason::PACKET_OUT.bit(),
    );
    let bytes = Message::SetAsync(wanted).to_vec(Version::V1_3, 0).unwrap();
    assert_eq!(
        bytes[8..],
        [3, 2, 7, 7, 15, 0].map(u32::to_be_bytes).concat()
    );

    let flow = FlowMod::add(Match::ANY, Instructions::NONE);
    let important = Message::FlowMod(FlowMod {
        importance: 5,
        ..flow
    });
    assert_eq!(
        important.to_vec(Version::V1_3, 0),
        Message::FlowMod(flow).to_vec(Version::V1_3, 0)
    );
    assert_ne!(
        important.to_vec(Version::V1_4, 0),
        Message::FlowMod(flow).to_vec(Version::V1_4, 0)
    );
}
