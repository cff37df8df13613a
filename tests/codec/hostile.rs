//! Bytes that are cut short, corrupted or too many.

use std::time::Instant;

use greylag::lab::switch::{Config, ConnectionId, Direction, Output, Switch};
use greylag::wire::openflow::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::samples::{VERSIONS, samples};

/// A sample with a few bytes changed and perhaps its end cut off, under a header with the true length.
fn mutated() -> impl Strategy<Value = Vec<u8>> {
    let originals: Vec<_> = VERSIONS
        .into_iter()
        .flat_map(samples)
        .map(|sample| sample.bytes)
        .collect();
    let byte = prop_oneof![0u8..32, any::<u8>()];
    (
        select(originals),
        vec((any::<Index>(), byte), 0..4),
        proptest::option::weighted(0.2, any::<Index>()),
    )
        .prop_map(|(mut bytes, changes, cut)| {
            for (at, byte) in changes {
                *at.get_mut(&mut bytes) = byte;
            }
            bytes
                .truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len()).max(Header::LENGTH)));
            let length = u16::try_from(bytes.len()).unwrap();
            bytes[2..4].copy_from_slice(&length.to_be_bytes());
            bytes
        })
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded(1_000))]

    #[test]
    fn emulated_switch_answers_anything_in_valid_messages(messages in vec(mutated(), 20), version in select(&VERSIONS)) {
        let (now, id) = (Instant::now(), ConnectionId(1));
        let mut switch = Switch::new(Config::new(Dpid(1)));
        switch.add_port(PortNo(1));
        switch.connect(now, id, Direction::Active);
        switch.receive(now, id, &Message::Hello(Hello::BARE).to_vec(version, 0).unwrap());
        for mut bytes in messages {
            bytes[0] = version.0;
            switch.receive(now, id, &bytes);
            switch.receive_frame(now, PortNo(1), &bytes);
        }
        while let Some(output) = switch.poll_output() {
            let Output::Bytes { bytes, .. } = output else { continue };
            let mut stream = &bytes[..];
            while !stream.is_empty() {
                let message = next_message(stream).unwrap().unwrap();
                prop_assert!(Message::decode(message).is_ok());
                stream = &stream[message.len()..];
            }
        }
        prop_assert!(switch.role(id).is_some());
    }
}

#[test]
fn a_message_is_framed_only_when_whole() {
    for sample in samples(Version::V1_4) {
        let stream = [&sample.bytes[..], &[5, 0]].concat();
        for cut in 0..sample.bytes.len() {
            assert_eq!(next_message(&stream[..cut]), Ok(None));
            assert!(matches!(
                Message::decode(&stream[..cut]),
                Err(DecodeError::Truncated { .. })
            ));
        }
        assert_eq!(next_message(&stream), Ok(Some(&sample.bytes[..])));
        assert!(matches!(
            Message::decode(&stream),
            Err(DecodeError::BadLength { .. })
        ));
    }
}

#[test]
fn errors_say_what_was_wrong() {
    assert_eq!(
        next_message(&[5, 0, 0, 7]).unwrap_err().to_string(),
        "a message cannot be 7 bytes long"
    );
    let complaint = |kind, body| {
        let bytes = Message::Other { kind, body }
            .to_vec(Version::V1_4, 0)
            .unwrap();
        Message::decode(&bytes).unwrap_err().to_string()
    };
    assert_eq!(
        complaint(MessageType::PACKET_IN, &[0; 10]),
        "a PACKET_IN needs 8 bytes, but only 2 are left"
    );
    assert_eq!(
        complaint(MessageType::PACKET_IN, &[0; 26]),
        "a match cannot be 0 bytes long"
    );
    assert_eq!(
        complaint(MessageType::ROLE_REPLY, &[1; 16]),
        "16843009 is not a valid role"
    );
}

#[test]
fn a_message_that_is_too_long_leaves_the_buffer_alone() {
    let mut out = vec![1, 2, 3];
    let payload = vec![0; 65_528];
    assert_eq!(
        Message::EchoReply(&payload).encode(Version::V1_4, 0, &mut out),
        Err(TooLong { length: 65_536 })
    );
    // Here the inner lengths overflow as well.
    let flood = ActionsBuf::from_iter((0..5000).map(PortNo));
    let instructions = InstructionsBuf::new().apply(flood.view());
    assert!(
        Message::PacketOut(PacketOut::new(flood.view(), &[]))
            .encode(Version::V1_4, 0, &mut out)
            .is_err()
    );
    assert!(
        Message::FlowMod(FlowMod::add(Match::ANY, instructions.view()))
            .encode(Version::V1_4, 0, &mut out)
            .is_err()
    );
    assert_eq!(out, [1, 2, 3]);

    Message::EchoReply(&payload[1..])
        .encode(Version::V1_4, 0, &mut out)
        .unwrap();
    assert_eq!(Header::decode(&out[3..]).unwrap().length, u16::MAX);
}
