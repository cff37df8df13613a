//! Adding, changing, reading and losing flows.

use std::time::Duration;

use greylag::wire::frame::{Mac, Vlan};
use greylag::wire::openflow::*;

use crate::bench::{A, B, Bench, Controller, FRAME, Installed, output};

scenarios!(
    replacing_keeps_counters_unless_reset,
    delete_takes_what_its_match_covers,
    strict_delete_takes_one_flow,
    cookie_port_and_table_filter,
    modify_changes_only_instructions,
    deleted_flow_is_reported_if_it_asked,
    flows_time_out,
    many_flows_come_in_parts,
    full_table_refuses_only_new_flows,
    overlap_is_refused_on_request,
    invalid_flows_are_refused,
);

/// Four flows with cookies 1 to 4.
pub fn add_four(bench: &mut Bench) -> Controller {
    let controller = bench.connect();
    bench.add(controller, 1, MatchBuf::new(), PortNo(1));
    bench.add(controller, 2, MatchBuf::new().eth_dst(B), PortNo(2));
    bench.add(
        controller,
        3,
        MatchBuf::new().eth_dst(B).eth_src(A),
        PortNo(2),
    );
    bench.add(controller, 4, MatchBuf::new().eth_dst(A), PortNo(3));
    controller
}

fn replacing_keeps_counters_unless_reset(bench: &mut Bench) {
    let controller = bench.connect();
    bench.add(
        controller,
        1,
        MatchBuf::new().eth_src(A).eth_dst(B),
        PortNo(2),
    );
    for _ in 0..2 {
        assert_eq!(bench.exits(controller, 1, &FRAME.to_vec()), [2]);
    }
    bench.device.flush_caches();
    let (reordered, to_three) = (MatchBuf::new().eth_dst(B).eth_src(A), output(PortNo(3)));
    let again = FlowMod {
        priority: 1,
        cookie: 9,
        ..FlowMod::add(reordered.view(), to_three.view())
    };
    for (flags, packets, bytes) in [(0, 2, 120), (FlowMod::RESET_COUNTS, 0, 0)] {
        bench.change(controller, FlowMod { flags, ..again });
        let expected = Installed {
            cookie: 9,
            outputs: vec![PortNo(3)],
            packets,
            bytes,
        };
        assert_eq!(bench.flows(controller, FlowStatsRequest::ALL), [expected]);
    }
}

fn delete_takes_what_its_match_covers(bench: &mut Bench) {
    let controller = add_four(bench);
    bench.change(
        controller,
        FlowMod::delete(MatchBuf::new().eth_dst(B).view()),
    );
    assert_eq!(bench.cookies(controller), [1, 4]);
    assert_eq!(bench.exits(controller, 3, &FRAME.to_vec()), [1]);
    bench.change(controller, FlowMod::delete(Match::ANY));
    assert_eq!(bench.cookies(controller), [0u64; 0]);
}

fn strict_delete_takes_one_flow(bench: &mut Bench) {
    let controller = add_four(bench);
    let fields = MatchBuf::new().eth_dst(B);
    let strict = FlowMod {
        command: FlowCommand::DELETE_STRICT,
        ..FlowMod::delete(fields.view())
    };
    bench.change(
        controller,
        FlowMod {
            priority: 3,
            ..strict
        },
    );
    assert_eq!(bench.cookies(controller), [1, 2, 3, 4]);
    bench.change(
        controller,
        FlowMod {
            priority: 2,
            ..strict
        },
    );
    assert_eq!(bench.cookies(controller), [1, 3, 4]);
}

fn cookie_port_and_table_filter(bench: &mut Bench) {
    let controller = add_four(bench);
    bench.change(
        controller,
        FlowMod {
            table: 7,
            cookie: 8,
            ..FlowMod::add(Match::ANY, Instructions::NONE)
        },
    );
    let (all, from_a) = (FlowStatsRequest::ALL, MatchBuf::new().eth_src(A));
    for (filter, cookies) in [
        (
            FlowStatsRequest {
                cookie: 1,
                cookie_mask: 1,
                ..all
            },
            &[1, 3][..],
        ),
        (
            FlowStatsRequest {
                out_port: PortNo(2),
                ..all
            },
            &[2, 3],
        ),
        (FlowStatsRequest { table: 7, ..all }, &[8]),
        (
            FlowStatsRequest {
                fields: from_a.view(),
                ..all
            },
            &[3],
        ),
    ] {
        let found: Vec<_> = bench
            .flows(controller, filter)
            .iter()
            .map(|flow| flow.cookie)
            .collect();
        assert_eq!(found, cookies, "{filter:?}");
    }

    let delete = FlowMod::delete(Match::ANY);
    bench.change(
        controller,
        FlowMod {
            out_port: PortNo(2),
            cookie: 1,
            cookie_mask: 1,
            ..delete
        },
    );
    assert_eq!(bench.cookies(controller), [1, 2, 4, 8]);
    bench.change(controller, FlowMod { table: 0, ..delete });
    assert_eq!(bench.cookies(controller), [8]);
}

fn modify_changes_only_instructions(bench: &mut Bench) {
    let controller = add_four(bench);
    let mut modify = |command, priority, fields: MatchBuf, port| {
        let instructions = output(PortNo(port));
        let change = FlowMod {
            command,
            priority,
            cookie: 99,
            ..FlowMod::add(fields.view(), instructions.view())
        };
        bench.change(controller, change);
        let flows = bench.flows(controller, FlowStatsRequest::ALL);
        flows
            .iter()
            .map(|flow| (flow.cookie, flow.outputs[0].0))
            .collect::<Vec<_>>()
    };
    let to_b = || MatchBuf::new().eth_dst(B);
    assert_eq!(
        modify(FlowCommand::MODIFY, 0, to_b(), 5),
        [(1, 1), (2, 5), (3, 5), (4, 3)]
    );
    assert_eq!(
        modify(FlowCommand::MODIFY_STRICT, 2, to_b(), 6),
        [(1, 1), (2, 6), (3, 5), (4, 3)]
    );
    assert_eq!(
        modify(FlowCommand::MODIFY, 0, MatchBuf::new().eth_src(B), 7),
        [(1, 1), (2, 6), (3, 5), (4, 3)]
    );
}

fn deleted_flow_is_reported_if_it_asked(bench: &mut Bench) {
    let controller = add_four(bench);
    let fields = MatchBuf::new().in_port(PortNo(1));
    let flags = FlowMod::SEND_FLOW_REMOVED;
    let flow = FlowMod {
        flags,
        cookie: 9,
        priority: 9,
        ..FlowMod::add(fields.view(), Instructions::NONE)
    };
    bench.change(controller, flow);
    bench.change(controller, flow);
    assert_eq!(bench.forward(controller, 1, FRAME), []);
    bench.device.flush_caches();

    bench.send(controller, Message::FlowMod(FlowMod::delete(Match::ANY)));
    let report = bench.expect_one(controller);
    let Message::FlowRemoved(removed) = report.message() else {
        panic!("{report:?}")
    };
    assert_eq!(
        (removed.reason, removed.cookie, removed.priority),
        (FlowRemovedReason::DELETE, 9, 9)
    );
    assert_eq!(
        (removed.packets, removed.bytes, removed.fields),
        (1, 60, fields.view())
    );
}

fn flows_time_out(bench: &mut Bench) {
    let controller = bench.connect();
    for (port, idle_timeout, hard_timeout) in [(1, 3, 0), (2, 3, 0), (3, 0, 3)] {
        let fields = MatchBuf::new().in_port(PortNo(port));
        let flow = FlowMod::add(fields.view(), Instructions::NONE);
        let flags = FlowMod::SEND_FLOW_REMOVED;
        bench.change(
            controller,
            FlowMod {
                cookie: port.into(),
                idle_timeout,
                hard_timeout,
                flags,
                ..flow
            },
        );
    }
    // Open vSwitch reports a removal from another thread, so a barrier does not wait for it.
    let expect_in_two_seconds = |bench: &mut Bench, expected: &[(u64, FlowRemovedReason)]| {
        bench.device.flush_caches();
        bench.device.advance(Duration::from_secs(2));
        let next_removal = |_| match bench.next(controller).unwrap().message() {
            Message::FlowRemoved(flow) => (flow.cookie, flow.reason),
            other => panic!("{other:?}"),
        };
        let mut removed: Vec<_> = expected.iter().map(next_removal).collect();
        removed.sort();
        assert_eq!(removed, expected);
        bench.expect_nothing(controller);
    };
    let (idle, hard) = (
        FlowRemovedReason::IDLE_TIMEOUT,
        FlowRemovedReason::HARD_TIMEOUT,
    );
    expect_in_two_seconds(bench, &[]);
    bench.forward(controller, 2, FRAME);
    bench.forward(controller, 3, FRAME);
    expect_in_two_seconds(bench, &[(1, idle), (3, hard)]);
    expect_in_two_seconds(bench, &[(2, idle)]);
    assert_eq!(bench.cookies(controller), [0u64; 0]);
}

fn many_flows_come_in_parts(bench: &mut Bench) {
    let controller = bench.connect();
    for cookie in 0..2000 {
        let (fields, instructions) = (
            MatchBuf::new().eth_dst(Mac::from_u64(cookie)),
            output(PortNo(2)),
        );
        bench.send(
            controller,
            Message::FlowMod(FlowMod {
                cookie,
                ..FlowMod::add(fields.view(), instructions.view())
            }),
        );
    }
    bench.send(controller, Message::FlowStatsRequest(FlowStatsRequest::ALL));
    let (mut cookies, mut mores) = (Vec::new(), Vec::new());
    for part in bench.drain(controller) {
        let Message::FlowStatsReply { flows, more } = part.message() else {
            panic!("{part:?}")
        };
        assert!(
            flows
                .iter()
                .all(|flow| flow.fields.eth_dst() == Some(Mac::from_u64(flow.cookie)))
        );
        cookies.extend(flows.iter().map(|flow| flow.cookie));
        mores.push(more);
    }
    cookies.sort();
    assert_eq!(cookies, Vec::from_iter(0..2000));
    assert_eq!(mores, [true, true, false]);
}

fn full_table_refuses_only_new_flows(bench: &mut Bench) {
    bench.device.limit_table(4);
    let controller = add_four(bench);
    let fifth = FlowMod {
        priority: 5,
        cookie: 5,
        ..FlowMod::add(Match::ANY, Instructions::NONE)
    };
    bench.expect_refusal(controller, Message::FlowMod(fifth), ErrorCode::TABLE_FULL);
    bench.change(
        controller,
        FlowMod {
            priority: 1,
            ..fifth
        },
    );
    assert_eq!(bench.cookies(controller), [2, 3, 4, 5]);
}

fn overlap_is_refused_on_request(bench: &mut Bench) {
    let controller = add_four(bench);
    let (from_a, to_a) = (MatchBuf::new().eth_src(A), MatchBuf::new().eth_dst(A));
    let flow = FlowMod {
        priority: 2,
        flags: FlowMod::CHECK_OVERLAP,
        ..FlowMod::add(from_a.view(), Instructions::NONE)
    };
    bench.expect_refusal(controller, Message::FlowMod(flow), ErrorCode::OVERLAP);
    bench.change(
        controller,
        FlowMod {
            fields: to_a.view(),
            ..flow
        },
    );
}

fn invalid_flows_are_refused(bench: &mut Bench) {
    let controller = bench.connect();
    let mut refused = |flow, code| bench.expect_refusal(controller, Message::FlowMod(flow), code);
    let plain = FlowMod::add(Match::ANY, Instructions::NONE);
    refused(
        FlowMod {
            table: ALL_TABLES,
            ..plain
        },
        ErrorCode::BAD_FLOW_TABLE,
    );
    refused(
        FlowMod {
            command: FlowCommand(9),
            ..plain
        },
        ErrorCode::BAD_FLOW_COMMAND,
    );
    refused(
        FlowMod {
            buffer_id: 1,
            ..plain
        },
        ErrorCode::BUFFER_UNKNOWN,
    );

    let field = |field| MatchBuf::new().field(field);
    let matches = [
        (
            field(Field::exact(FieldId::IPV4_DST, &[192, 0, 2, 1])),
            ErrorCode::BAD_PREREQUISITE,
        ),
        (
            field(Field::masked(FieldId::ETH_DST, &B.0, &[1, 0, 0, 0, 0, 0])),
            ErrorCode::BAD_WILDCARDS,
        ),
        (
            field(Field::exact(FieldId(FieldId::IN_PORT.0 | 100), &[0])),
            ErrorCode::BAD_FIELD,
        ),
        (
            MatchBuf::new().eth_dst(A).eth_dst(A),
            ErrorCode::DUPLICATE_FIELD,
        ),
    ];
    for (fields, code) in &matches {
        refused(
            FlowMod {
                fields: fields.view(),
                ..plain
            },
            *code,
        );
    }

    let apply = |actions: ActionsBuf| InstructionsBuf::new().apply(actions.view());
    let instructions = [
        (
            InstructionsBuf::new().goto_table(0),
            ErrorCode::BAD_GOTO_TABLE,
        ),
        (output(PortNo::ANY), ErrorCode::BAD_OUT_PORT),
        (output(PortNo(70_000)), ErrorCode::BAD_OUT_PORT),
        (
            apply(ActionsBuf::new().pop_vlan()),
            ErrorCode::MATCH_INCONSISTENT,
        ),
        (
            apply(ActionsBuf::new().push_vlan(Vlan(5))),
            ErrorCode::BAD_SET_ARGUMENT,
        ),
        (
            apply(ActionsBuf::new().action(Action::Group(1))),
            ErrorCode::BAD_OUT_GROUP,
        ),
    ];
    for (instructions, code) in &instructions {
        refused(
            FlowMod {
                instructions: instructions.view(),
                ..plain
            },
            *code,
        );
    }
    assert_eq!(bench.cookies(controller), [0u64; 0]);
}
