//! Bundles of changes.

use greylag::wire::openflow::*;

use crate::bench::{A, Bench, Controller, XID};
use crate::flows::add_four;

scenarios!(
    bundle_applies_at_commit_despite_a_refused_message,
    failed_bundle_changes_nothing,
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
    let message = &Message::FlowMod(flow).to_vec(bench.version, XID).unwrap();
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
