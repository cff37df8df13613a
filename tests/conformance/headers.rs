//! Matching and rewriting what is above Ethernet.

use greylag::wire::frame::{Ethernet, Vlan};
use greylag::wire::openflow::*;
use pnet::util::checksum;

use crate::bench::{A, B, Bench, applying};

scenarios!(
    sctp_and_icmpv6_fields_match,
    rewriting_keeps_the_checksums_right,
    packet_with_no_hop_left_is_not_forwarded,
    rewriting_needs_the_match_to_prove_the_header,
);

const TCP: u8 = 6;
const UDP: u8 = 17;
const ICMPV6: u8 = 58;
const SCTP: u8 = 132;

/// IPv4 or IPv6, by the length of the addresses.
#[derive(Clone, Copy)]
struct Ip<'a> {
    protocol: u8,
    src: &'a [u8],
    dst: &'a [u8],
    dscp: u8,
    ttl: u8,
    /// The two ports, or ICMP's type and code and room for its checksum.
    start: [u8; 4],
}

const V4: Ip = Ip {
    protocol: UDP,
    src: &[192, 0, 2, 1],
    dst: &[192, 0, 2, 2],
    dscp: 0,
    ttl: 255,
    start: [0, 9, 0, 53],
};
const V6: Ip = Ip {
    src: &[0xfd; 16],
    dst: &[0xfc; 16],
    ..V4
};

impl Ip<'_> {
    fn ethertype(self) -> u16 {
        if self.src.len() == 4 { 0x0800 } else { 0x86dd }
    }

    fn fields(self) -> MatchBuf {
        let protocol = [self.protocol];
        MatchBuf::new()
            .eth_type(self.ethertype())
            .field(Field::exact(FieldId::IP_PROTO, &protocol))
    }

    /// With its checksums worked out afresh. As a neighbour solicitation, it asks for `dst`.
    fn frame(self) -> Vec<u8> {
        const LENGTH: u8 = 24;
        let Self {
            protocol,
            src,
            dst,
            dscp,
            ttl,
            start,
        } = self;
        let mut segment = start.to_vec();
        segment.resize(LENGTH.into(), 0);
        let sum_at = match protocol {
            TCP => {
                segment[12] = 0x50;
                16
            }
            ICMPV6 => {
                segment[8..].copy_from_slice(dst);
                2
            }
            _ => {
                segment[5] = LENGTH;
                6
            }
        };
        let covered = [&[0, 0, 0, protocol, 0, LENGTH], src, dst, &segment].concat();
        segment[sum_at..sum_at + 2].copy_from_slice(&checksum(&covered, 0).to_be_bytes());
        let mut header;
        if src.len() == 4 {
            header = [
                &[
                    0x45,
                    dscp << 2,
                    0,
                    20 + LENGTH,
                    0,
                    0,
                    0,
                    0,
                    ttl,
                    protocol,
                    0,
                    0,
                ],
                src,
                dst,
            ]
            .concat();
            let sum = checksum(&header, 5);
            header[10..12].copy_from_slice(&sum.to_be_bytes());
        } else {
            header = [
                &[0x60 | dscp >> 2, dscp << 6, 0, 0, 0, LENGTH, protocol, ttl],
                src,
                dst,
            ]
            .concat();
        }
        let (payload, mut frame) = (&[header, segment].concat(), Vec::new());
        Ethernet {
            dst: B,
            src: A,
            vlan: Vlan::UNTAGGED,
            ethertype: self.ethertype(),
            payload,
        }
        .encode(&mut frame);
        frame
    }
}

fn sctp_and_icmpv6_fields_match(bench: &mut Bench) {
    let controller = bench.connect();
    let sctp = Ip {
        protocol: SCTP,
        ..V4
    };
    let to_port = sctp
        .fields()
        .field(Field::exact(FieldId::SCTP_DST, &[0, 53]));
    bench.add(controller, 1, to_port, PortNo(2));
    let solicitation = Ip {
        protocol: ICMPV6,
        start: [135, 0, 0, 0],
        ..V6
    };
    let for_target = (solicitation.fields())
        .field(Field::exact(FieldId::IPV6_FLABEL, &[0; 4]))
        .field(Field::exact(FieldId::ICMPV6_TYPE, &[135]))
        .field(Field::exact(FieldId::IPV6_ND_TARGET, V6.dst));
    bench.add(controller, 1, for_target, PortNo(3));
    for (packet, exits) in [
        (sctp, &[2][..]),
        (
            Ip {
                start: [0, 53, 0, 9],
                ..sctp
            },
            &[],
        ),
        (solicitation, &[3]),
        (
            Ip {
                dst: V6.src,
                ..solicitation
            },
            &[],
        ),
        (
            Ip {
                start: [136, 0, 0, 0],
                ..solicitation
            },
            &[],
        ),
    ] {
        assert_eq!(bench.exits(controller, 1, &packet.frame()), exits);
    }
}

fn rewriting_keeps_the_checksums_right(bench: &mut Bench) {
    let controller = bench.connect();
    let families = [
        (V4, FieldId::IPV4_SRC, FieldId::IPV4_DST),
        (V6, FieldId::IPV6_SRC, FieldId::IPV6_DST),
    ];
    let transports = [
        (TCP, FieldId::TCP_SRC, FieldId::TCP_DST),
        (UDP, FieldId::UDP_SRC, FieldId::UDP_DST),
    ];
    for (family, src_field, dst_field) in families {
        for (protocol, src_port, dst_port) in transports {
            let before = Ip { protocol, ..family };
            let (src, dst) = (&[0x20; 16][..family.src.len()], family.src);
            let actions = ActionsBuf::new()
                .set_field(src_field, src)
                .set_field(dst_field, dst)
                .set_field(FieldId::IP_DSCP, &[46])
                .set_field(src_port, &[0xff, 0xfe])
                .set_field(dst_port, &[31, 144])
                .action(Action::DECREMENT_TTL)
                .output(PortNo(2));
            bench.change(
                controller,
                FlowMod::add(before.fields().view(), applying(actions).view()),
            );
            bench.device.inject(1, &before.frame());
            let after = Ip {
                protocol,
                src,
                dst,
                dscp: 46,
                ttl: 254,
                start: [0xff, 0xfe, 31, 144],
            };
            assert_eq!(bench.transmitted(controller), [(2, after.frame())]);
        }
    }
}

fn packet_with_no_hop_left_is_not_forwarded(bench: &mut Bench) {
    let controller = bench.connect();
    let route = applying(
        ActionsBuf::new()
            .action(Action::DECREMENT_TTL)
            .output(PortNo(2)),
    );
    bench.change(controller, FlowMod::add(V4.fields().view(), route.view()));
    let spent = Ip { ttl: 1, ..V4 }.frame();
    assert_eq!(bench.exits(controller, 1, &spent), [0; 0]);

    let reason = PacketInReason::INVALID_TTL;
    let wanted = AsyncConfig::DEFAULT.with(AsyncKind::PacketIn, Role::Master, reason.bit());
    bench.tell(controller, Message::SetAsync(wanted));
    bench.device.inject(1, &spent);
    let received = bench.expect_one(controller);
    let packet = received.packet_in();
    assert_eq!((packet.reason, packet.data), (reason, &spent[..]));
}

fn rewriting_needs_the_match_to_prove_the_header(bench: &mut Bench) {
    let controller = bench.connect();
    for (fields, action) in [
        (MatchBuf::new(), Action::DECREMENT_TTL),
        (
            V6.fields(),
            Action::SetField(Field::exact(FieldId::IPV4_DST, V4.dst)),
        ),
        (
            V4.fields(),
            Action::SetField(Field::exact(FieldId::TCP_DST, &[0, 80])),
        ),
    ] {
        let instructions = applying(ActionsBuf::new().action(action));
        let flow = Message::FlowMod(FlowMod::add(fields.view(), instructions.view()));
        bench.expect_refusal(controller, flow, ErrorCode::MATCH_INCONSISTENT);
    }
}
