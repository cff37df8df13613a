//! Frames, probes, heartbeats, VRRP adverts and peer messages.

use std::net::Ipv4Addr;
use std::time::Duration;

use greylag::cluster::{Profile, Standing};
use greylag::lab::network::TestFrame;
use greylag::wire::beacon::{Probe, decode_heartbeat, encode_heartbeat, is_heartbeat};
use greylag::wire::frame::{Ethernet, Mac, Vlan};
use greylag::wire::openflow::{Dpid, PortNo};
use greylag::wire::peer::proto::envelope::Body;
use greylag::wire::peer::proto::{self, Envelope, Heartbeat, NodeRecord};
use greylag::wire::peer::{Key, Purpose};
use greylag::wire::vrrp::{self, Advert};
use prost::Message;

use super::Target;
use super::fleet::vary::{Vary, bodies};

pub const FRAME: Target = Target {
    name: "frame",
    check: check_frame,
    samples: || {
        let plain = TestFrame::broadcast(Mac::from_u64(2), 1);
        let (plain, tagged) = (plain.to_vec(), plain.on(Vlan::tagged(10)).to_vec());
        let heartbeat = encode_heartbeat(&Heartbeat::plain(), &key());
        vec![plain, tagged, PROBE.encode(&key()), heartbeat]
    },
};

pub const VRRP: Target = Target {
    name: "vrrp",
    check: check_advert,
    samples: || {
        let (source, addresses) = (Ipv4Addr::new(192, 0, 2, 1), vec![[192, 0, 2, 10].into()]);
        let advert = Advert {
            vrid: 51,
            priority: 100,
            interval: Duration::from_secs(1),
            addresses,
        };
        let sums = [None, Some([source, vrrp::GROUP])];
        sums.map(|it| in_ipv4(source, &advert.encode(it))).into()
    },
};

pub const PEER: Target = Target {
    name: "peer",
    check: check_peer_message,
    samples: || {
        let envelopes = bodies().into_iter().map(|body| Envelope {
            body: Some(body),
            ..Envelope::plain()
        });
        let envelopes = envelopes.map(|it| it.encode_to_vec());
        envelopes
            .chain([NodeRecord::plain().encode_to_vec()])
            .collect()
    },
};

const PROBE: Probe = Probe {
    dpid: Dpid(1),
    port: PortNo(2),
    boot: 3,
    serial: 4,
};

fn key() -> Key {
    Key::new(b"fuzz")
}

fn check_frame(bytes: &[u8]) {
    let Some(frame) = Ethernet::parse(bytes) else {
        return assert!(bytes.len() < 18);
    };
    let mut again = Vec::new();
    frame.encode(&mut again);
    assert_eq!(again.len(), bytes.len());
    assert_eq!(Ethernet::parse(&again), Some(frame));
    assert_eq!(frame.src.to_string().parse(), Ok(frame.src));

    // Only the samples were signed, so whatever else opens is a forgery.
    let key = key();
    assert!(Probe::decode(&frame, &key).is_none_or(|it| it == PROBE));
    assert!(decode_heartbeat(&frame, &key).is_none_or(|it| it == Heartbeat::plain()));

    if let Ok(heartbeat) = Heartbeat::decode(frame.payload) {
        let padded = [encode_heartbeat(&heartbeat, &key), vec![0; 9]].concat();
        let signed = Ethernet::parse(&padded).unwrap();
        assert!(is_heartbeat(&signed));
        assert_eq!(decode_heartbeat(&signed, &key), Some(heartbeat));
    }
}

fn in_ipv4(source: Ipv4Addr, advert: &[u8]) -> Vec<u8> {
    let [high, low] = (20 + advert.len() as u16).to_be_bytes();
    let header = [
        0x45,
        0,
        high,
        low,
        0,
        0,
        0,
        0,
        vrrp::TTL,
        vrrp::PROTOCOL,
        0,
        0,
    ];
    [&header[..], &source.octets(), &vrrp::GROUP.octets(), advert].concat()
}

fn check_advert(packet: &[u8]) {
    check_ipv4(packet);
    // With the right checksum, a mutation gets past it.
    if let Some(advert @ [_, _, _, _, _, _, _, _, ..]) = packet.get(20..) {
        let sum = pnet::packet::util::checksum(advert, 3).to_be_bytes();
        check_ipv4(&[&packet[..26], &sum, &packet[28..]].concat());
    }
}

fn check_ipv4(packet: &[u8]) {
    let Ok((source, advert)) = Advert::decode(packet) else {
        return;
    };
    assert_eq!(packet[8], vrrp::TTL);
    assert!((vrrp::CENTISECOND..=vrrp::CENTISECOND * 4095).contains(&advert.interval));
    for pseudo_header in [None, Some([source, vrrp::GROUP])] {
        let again = in_ipv4(source, &advert.encode(pseudo_header));
        assert_eq!(Advert::decode(&again), Ok((source, advert.clone())));
    }
}

fn check_peer_message(bytes: &[u8]) {
    let (key, purpose) = (key(), Purpose::Envelope);
    assert!(key.open::<Envelope>(purpose, bytes).is_err());
    check_profile(bytes);

    let signed = [bytes, &key.sign(purpose, bytes)].concat();
    let Ok(envelope) = key.open::<Envelope>(purpose, &signed) else {
        return;
    };
    // Bytes are compared, since a NaN equals nothing.
    let once = key.seal(purpose, &envelope);
    let again: Envelope = key.open(purpose, &once).unwrap();
    assert_eq!(key.seal(purpose, &again), once);
    match envelope.body {
        Some(Body::Beat(wire)) => {
            let standing = Standing::from(wire);
            assert_eq!(Standing::from(proto::Standing::from(standing)), standing);
        }
        Some(Body::Update(update)) => {
            let values = update.records.iter().filter_map(|it| it.value.as_deref());
            values.for_each(check_profile);
        }
        _ => {}
    }
}

fn check_profile(bytes: &[u8]) {
    if let Some(profile) = Profile::decode(bytes) {
        let once = profile.encode();
        assert_eq!(Profile::decode(&once).unwrap().encode(), once);
    }
}
