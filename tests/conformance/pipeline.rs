//! Where frames leave, and as what.

use greylag::lab::network::TestFrame;
use greylag::wire::frame::{Ethernet, Vlan};
use greylag::wire::openflow::*;

use crate::bench::{A, B, Bench, FRAME, output};

scenarios!(
    miss_drops_without_a_table_miss_flow,
    packet_in_is_whole_and_names_its_cause,
    highest_priority_wins_across_masks,
    ingress_port_needs_in_port,
    vlans_match_by_their_oxm_value,
    vlans_are_pushed_set_and_popped,
    ip_and_arp_fields_match,
    action_set_runs_after_the_last_table,
    packet_out_runs_its_actions,
    ports_count_what_passes,
);

fn miss_drops_without_a_table_miss_flow(bench: &mut Bench) {
    let controller = bench.connect();
    assert_eq!(bench.forward(controller, 1, FRAME), []);
}

fn packet_in_is_whole_and_names_its_cause(bench: &mut Bench) {
    let controller = bench.connect();
    let mut frame = FRAME.to_vec();
    frame.resize(1400, 0xee);
    let briefly = ActionsBuf::new().action(Action::Output {
        port: PortNo::CONTROLLER,
        max_len: 64,
    });
    let (applied, written) = (
        InstructionsBuf::new().apply(briefly.view()),
        InstructionsBuf::new().write(briefly.view()),
    );
    bench.change(
        controller,
        FlowMod {
            cookie: 4,
            ..FlowMod::add(Match::ANY, InstructionsBuf::new().goto_table(3).view())
        },
    );
    for (priority, instructions, reason) in [
        (0, &applied, PacketInReason::TABLE_MISS),
        (1, &applied, PacketInReason::APPLY_ACTION),
        (2, &written, PacketInReason::ACTION_SET),
    ] {
        bench.change(
            controller,
            FlowMod {
                table: 3,
                priority,
                cookie: 9,
                ..FlowMod::add(Match::ANY, instructions.view())
            },
        );
        bench.device.inject(2, &frame);
        let received = bench.expect_one(controller);
        let packet = received.packet_in();
        assert_eq!(
            (packet.buffer_id, packet.total_len, packet.data),
            (NO_BUFFER, 1400, &frame[..])
        );
        assert_eq!(
            (packet.in_port(), packet.reason),
            (Some(PortNo(2)), reason.in_version(bench.version))
        );
        let cause = if reason == PacketInReason::ACTION_SET {
            (0, 4)
        } else {
            (3, 9)
        };
        assert_eq!((packet.table, packet.cookie), cause);
    }
}

fn highest_priority_wins_across_masks(bench: &mut Bench) {
    let controller = bench.connect();
    let group_bit = [1, 0, 0, 0, 0, 0];
    let multicast = MatchBuf::new().field(Field::masked(FieldId::ETH_DST, &group_bit, &group_bit));
    bench.add(controller, 5, MatchBuf::new().eth_src(A), PortNo(2));
    bench.add(controller, 1, MatchBuf::new().eth_src(A), PortNo(3));
    bench.add(
        controller,
        2,
        MatchBuf::new().in_port(PortNo(1)).eth_src(A).eth_dst(B),
        PortNo(3),
    );
    bench.add(controller, 9, multicast, PortNo(3));
    assert_eq!(bench.exits(controller, 1, &FRAME.to_vec()), [2]);
    assert_eq!(
        bench.exits(controller, 1, &TestFrame::broadcast(A, 1).to_vec()),
        [3]
    );
    assert_eq!(
        bench.forward(controller, 1, TestFrame::unicast(B, A, 1)),
        []
    );
}

fn ingress_port_needs_in_port(bench: &mut Bench) {
    let controller = bench.connect();
    for (port, exits) in [
        (PortNo(1), &[][..]),
        (PortNo(9), &[]),
        (PortNo::IN_PORT, &[1]),
        (PortNo::FLOOD, &[2, 3]),
        (PortNo::ALL, &[2, 3]),
    ] {
        bench.add(controller, 1, MatchBuf::new(), port);
        assert_eq!(bench.exits(controller, 1, &FRAME.to_vec()), exits, "{port}");
    }
}

fn vlans_match_by_their_oxm_value(bench: &mut Bench) {
    let controller = bench.connect();
    bench.add(
        controller,
        1,
        MatchBuf::new().vlan(Vlan::UNTAGGED),
        PortNo(2),
    );
    bench.add(
        controller,
        1,
        MatchBuf::new()
            .vlan(Vlan::tagged(10))
            .eth_type(TestFrame::ETHERTYPE),
        PortNo(3),
    );
    assert_eq!(bench.exits(controller, 1, &FRAME.to_vec()), [2]);
    assert_eq!(bench.forward(controller, 1, FRAME.on(Vlan::tagged(11))), []);
    assert_eq!(bench.forward(controller, 1, FRAME.on(Vlan::tagged(0))), []);

    let mut tagged = FRAME.on(Vlan::tagged(10)).to_vec();
    assert_eq!(bench.exits(controller, 1, &tagged), [3]);
    // A provider's tag with a priority is the same VLAN.
    tagged[12..15].copy_from_slice(&[0x88, 0xa8, 0xe0]);
    assert_eq!(bench.exits(controller, 1, &tagged), [3]);
}

fn vlans_are_pushed_set_and_popped(bench: &mut Bench) {
    let controller = bench.connect();
    let (ten, twenty) = (Vlan::tagged(10), Vlan::tagged(2000));
    let push = ActionsBuf::new()
        .output(PortNo(2))
        .push_vlan(ten)
        .output(PortNo(3));
    let retag = ActionsBuf::new()
        .set_field(FieldId::VLAN_VID, &twenty.0.to_be_bytes())
        .output(PortNo(2));
    let pop = retag
        .pop_vlan()
        .set_field(FieldId::ETH_SRC, &B.0)
        .set_field(FieldId::ETH_DST, &A.0)
        .output(PortNo(3));
    for (vlan, actions) in [(Vlan::UNTAGGED, push), (ten, pop)] {
        let (fields, instructions) = (
            MatchBuf::new().vlan(vlan),
            InstructionsBuf::new().apply(actions.view()),
        );
        bench.change(controller, FlowMod::add(fields.view(), instructions.view()));
    }
    assert_eq!(
        bench.forward(controller, 1, FRAME),
        [(2, FRAME), (3, FRAME.on(ten))]
    );
    let reversed = TestFrame {
        src: B,
        dst: A,
        ..FRAME
    };
    assert_eq!(
        bench.forward(controller, 1, FRAME.on(ten)),
        [(2, FRAME.on(twenty)), (3, reversed)]
    );
}

fn ip_and_arp_fields_match(bench: &mut Bench) {
    let frame = |ethertype, payload: &[u8]| {
        let mut frame = Vec::new();
        Ethernet {
            dst: B,
            src: A,
            vlan: Vlan::UNTAGGED,
            ethertype,
            payload,
        }
        .encode(&mut frame);
        frame
    };
    let udp = |host, port| {
        let ip = [
            0x45, 0, 0, 28, 0, 0, 0, 0, 64, 17, 0, 0, 192, 0, 2, 1, 192, 0, 2, host,
        ];
        frame(0x0800, &[&ip[..], &[0, 9, 0, port, 0, 8, 0, 0]].concat())
    };
    let arp = |host| {
        frame(
            0x0806,
            &[
                &[0, 1, 8, 0, 6, 4, 0, 1][..],
                &A.0,
                &[192, 0, 2, 1],
                &[0; 6],
                &[192, 0, 2, host],
            ]
            .concat(),
        )
    };

    let controller = bench.connect();
    let dns = MatchBuf::new()
        .eth_type(0x0800)
        .field(Field::exact(FieldId::IP_PROTO, &[17]))
        .field(Field::masked(
            FieldId::IPV4_DST,
            &[192, 0, 2, 0],
            &[255, 255, 255, 128],
        ))
        .field(Field::exact(FieldId::UDP_DST, &[0, 53]));
    bench.add(controller, 1, dns, PortNo(2));
    let who_has = MatchBuf::new()
        .eth_type(0x0806)
        .field(Field::exact(FieldId::ARP_TPA, &[192, 0, 2, 7]));
    bench.add(controller, 1, who_has, PortNo(3));
    for (frame, exits) in [
        (udp(7, 53), &[2][..]),
        (udp(200, 53), &[]),
        (udp(7, 54), &[]),
        (arp(7), &[3]),
        (arp(8), &[]),
    ] {
        assert_eq!(bench.exits(controller, 1, &frame), exits);
    }
}

fn action_set_runs_after_the_last_table(bench: &mut Bench) {
    let controller = bench.connect();
    let first = InstructionsBuf::new()
        .write(
            ActionsBuf::new()
                .output(PortNo(2))
                .set_field(FieldId::ETH_DST, &A.0)
                .view(),
        )
        .instruction(Instruction::WriteMetadata {
            value: 5,
            mask: 0xff,
        })
        .goto_table(1);
    bench.change(controller, FlowMod::add(Match::ANY, first.view()));
    let rewritten = TestFrame { dst: A, ..FRAME };
    assert_eq!(
        bench.forward(controller, 1, FRAME),
        [(2, rewritten)],
        "even after a miss"
    );

    let unchanged_yet = MatchBuf::new()
        .field(Field::exact(FieldId::METADATA, &5u64.to_be_bytes()))
        .eth_dst(B);
    for (second, exits) in [
        (InstructionsBuf::new(), vec![(2, rewritten)]),
        (output(PortNo(3)), vec![(2, rewritten), (3, FRAME)]),
        (
            InstructionsBuf::new().write(ActionsBuf::new().output(PortNo(3)).view()),
            vec![(3, rewritten)],
        ),
        (
            InstructionsBuf::new().instruction(Instruction::ClearActions),
            vec![],
        ),
    ] {
        bench.change(
            controller,
            FlowMod {
                table: 1,
                ..FlowMod::add(unchanged_yet.view(), second.view())
            },
        );
        assert_eq!(
            bench.forward(controller, 1, FRAME),
            exits,
            "{:?}",
            second.view()
        );
    }
}

fn packet_out_runs_its_actions(bench: &mut Bench) {
    let controller = bench.connect();
    bench.add(controller, 1, MatchBuf::new().in_port(PortNo(1)), PortNo(3));
    let frame = FRAME.to_vec();
    for (in_port, ports, exits) in [
        (
            PortNo::CONTROLLER,
            &[PortNo(1), PortNo(2), PortNo(2)][..],
            &[1, 2, 2][..],
        ),
        (PortNo::CONTROLLER, &[PortNo::FLOOD], &[1, 2, 3]),
        (PortNo(1), &[PortNo(1), PortNo(2)], &[2]),
        (PortNo(1), &[PortNo::IN_PORT], &[1]),
        (PortNo(1), &[PortNo::TABLE], &[3]),
    ] {
        let actions = ActionsBuf::from_iter(ports.iter().copied());
        bench.send(
            controller,
            Message::PacketOut(PacketOut {
                in_port,
                ..PacketOut::new(actions.view(), &frame)
            }),
        );
        let expected: Vec<_> = exits.iter().map(|&port| (port, frame.clone())).collect();
        assert_eq!(bench.transmitted(controller), expected, "{ports:?}");
    }

    let plain = PacketOut::new(Actions::NONE, &frame);
    bench.expect_refusal(
        controller,
        Message::PacketOut(PacketOut {
            in_port: PortNo::FLOOD,
            ..plain
        }),
        ErrorCode::BAD_PORT,
    );
    bench.expect_refusal(
        controller,
        Message::PacketOut(PacketOut {
            buffer_id: 1,
            data: &[],
            ..plain
        }),
        ErrorCode::BUFFER_UNKNOWN,
    );
}

fn ports_count_what_passes(bench: &mut Bench) {
    let controller = bench.connect();
    bench.add(controller, 1, MatchBuf::new(), PortNo::FLOOD);
    for port in [1, 2, 3] {
        bench.forward(controller, port, FRAME);
    }
    let entry = bench.statistics(controller, StatisticsRequest::Ports(PortNo(2)));
    let start = if bench.version == Version::V1_3 {
        8
    } else {
        16
    };
    let length = FRAME.to_vec().len() as u64;
    let expected = [1, 2, length, 2 * length].map(u64::to_be_bytes).concat();
    assert_eq!(entry[start..start + 32], expected);
}
