//! Bundles of changes.

use greylag::wire::openflow::*;

use crate::bench::{A, Bench, Controller, FRAME, XID};
use crate::flows::add_four;
use crate::groups::{group, group_mod, to_group};

scenarios!(
    bundle_applies_at_commit_despite_a_refused_message,
    failed_bundle_changes_nothing,
    bundle_adds_a_group_with_its_flow_or_neither,
);

fn bundle_control(command: BundleCommand) -> Message<'static> {
    Message::BundleControl(BundleControl {
        bundle: 1,
        command,
        flags: BundleControl::ATOMIC,
        properties: &[],
    })
}

fn send_bundled(bench: &mut Bench, from: Controller, flow: FlowMod<'_>) {
    bundle(bench, from, Message::FlowMod(flow));
}

fn bundle(bench: &mut Bench, from: Controller, message: Message<'_>) {
    let message = &message.to_vec(bench.version, XID).unwrap();
    bench.send(
        from,
        Message::BundleAdd(BundleAdd {
            bundle: 1,
            flags: BundleControl::ATOMIC,
            message,
            properties: &[],
        }),
    );
}

fn bundle_applies_at_commit_despite_a_refused_message(bench: &mut Bench) {
    let controller = bench.connect();
    let confirmed = |bench: &mut Bench, command: BundleCommand| {
        let reply = bench.ask(controller, bundle_control(command));
        assert!(
            matches!(reply.message(), Message::BundleControl(reply) if reply.command.0 == command.0 + 1),
            "{reply:?}"
        );
    };
    let flow = FlowMod {
        cookie: 1,
        ..FlowMod::add(Match::ANY, Instructions::NONE)
    };
    confirmed(bench, BundleCommand::OPEN_REQUEST);
    send_bundled(bench, controller, flow);
    send_bundled(
        bench,
        controller,
        FlowMod {
            table: ALL_TABLES,
            ..flow
        },
    );
    assert_eq!(
        bench.expect_one(controller).error(),
        Some(ErrorCode::BAD_FLOW_TABLE)
    );
    confirmed(bench, BundleCommand::CLOSE_REQUEST);
    assert_eq!(bench.cookies(controller), [0u64; 0]);
    confirmed(bench, BundleCommand::COMMIT_REQUEST);
    assert_eq!(bench.cookies(controller), [1]);

    send_bundled(bench, controller, FlowMod::delete(Match::ANY));
    confirmed(bench, BundleCommand::DISCARD_REQUEST);
    bench.expect_refusal(
        controller,
        bundle_control(BundleCommand::COMMIT_REQUEST),
        ErrorCode::BAD_BUNDLE_ID,
    );
    assert_eq!(bench.cookies(controller), [1]);
}

fn failed_bundle_changes_nothing(bench: &mut Bench) {
    bench.device.limit_table(4);
    let controller = add_four(bench);
    send_bundled(
        bench,
        controller,
        FlowMod::delete(MatchBuf::new().eth_dst(A).view()),
    );
    for priority in [8, 9] {
        send_bundled(
            bench,
            controller,
            FlowMod {
                priority,
                ..FlowMod::add(Match::ANY, Instructions::NONE)
            },
        );
    }
    bench.send(controller, bundle_control(BundleCommand::COMMIT_REQUEST));
    let errors: Vec<_> = bench
        .drain(controller)
        .iter()
        .map(|received| received.error())
        .collect();
    assert_eq!(
        errors,
        [
            Some(ErrorCode::TABLE_FULL),
            Some(ErrorCode::BUNDLE_MESSAGE_FAILED)
        ]
    );
    assert_eq!(bench.cookies(controller), [1, 2, 3, 4]);
}

fn bundle_adds_a_group_with_its_flow_or_neither(bench: &mut Bench) {
    let controller = bench.connect();
    let addition = group(1, GroupKind::ALL, &[2, 3]).change(GroupCommand::ADD);
    let failure = [
        Some(ErrorCode::BAD_OUT_GROUP),
        Some(ErrorCode::BUNDLE_MESSAGE_FAILED),
    ];
    for (used, errors, exits) in [(9, &failure[..], &[][..]), (1, &[None], &[2, 3])] {
        bundle(bench, controller, group_mod(&addition));
        send_bundled(
            bench,
            controller,
            FlowMod::add(Match::ANY, to_group(used).view()),
        );
        bench.send(controller, bundle_control(BundleCommand::COMMIT_REQUEST));
        let answers: Vec<_> = bench
            .drain(controller)
            .iter()
            .map(|it| it.error())
            .collect();
        assert_eq!(answers, errors);
        assert_eq!(bench.exits(controller, 1, &FRAME.to_vec()), exits);
    }
}
