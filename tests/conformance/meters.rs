//! Meters, and the flows that use them.

use std::time::Duration;

use greylag::wire::openflow::*;

use crate::bench::{Bench, Controller, FRAME};

scenarios!(
    meter_passes_its_burst_and_then_its_rate,
    meter_is_added_once_and_then_modified,
    deleting_a_meter_deletes_its_flows,
    only_1_4_reports_the_flows_of_a_deleted_meter,
    bad_meters_are_refused,
);

fn meter(id: u32, unit: u16, rate: u32, burst: u32) -> Meter {
    let kind = Band::DROP;
    Meter {
        id,
        flags: unit | Meter::HAS_BURST,
        bands: vec![Band { kind, rate, burst }],
    }
}

fn meter_mod(body: &[u8]) -> Message<'_> {
    let kind = MessageType::METER_MOD;
    Message::Other { kind, body }
}

fn through(meter: u32) -> InstructionsBuf {
    let metered = InstructionsBuf::new().instruction(Instruction::Meter(meter));
    metered.apply(ActionsBuf::new().output(PortNo(2)).view())
}

/// Adds a meter, and a flow that sends everything through it.
fn install(bench: &mut Bench, controller: Controller, meter: &Meter) {
    bench.tell(controller, meter_mod(&meter.change(MeterCommand::ADD)));
    bench.change(
        controller,
        FlowMod::add(Match::ANY, through(meter.id).view()),
    );
}

fn meter_passes_its_burst_and_then_its_rate(bench: &mut Bench) {
    let controller = bench.connect();
    let mut two_kilobits = FRAME.to_vec();
    two_kilobits.resize(250, 0);
    let passed = |bench: &mut Bench| {
        let exits = (0..6).flat_map(|_| bench.exits(controller, 1, &two_kilobits));
        exits.count()
    };
    for meter in [
        meter(1, Meter::IN_PACKETS, 2, 4),
        meter(2, Meter::IN_KILOBITS, 4, 8),
    ] {
        install(bench, controller, &meter);
        assert_eq!(passed(bench), 4, "{meter:?}");
        bench.device.advance(Duration::from_millis(1100));
        assert_eq!(passed(bench), 2, "{meter:?}");
    }
}

fn meter_is_added_once_and_then_modified(bench: &mut Bench) {
    let controller = bench.connect();
    install(bench, controller, &meter(1, Meter::IN_PACKETS, 2, 4));
    let faster = meter(1, Meter::IN_KILOBITS, 1000, 160);
    let addition = faster.change(MeterCommand::ADD);
    bench.expect_refusal(controller, meter_mod(&addition), ErrorCode::METER_EXISTS);
    bench.tell(controller, meter_mod(&faster.change(MeterCommand::MODIFY)));
    for id in [1, Meter::EVERY] {
        assert_eq!(
            bench.statistics(controller, StatisticsRequest::Meters(id)),
            faster.entry()
        );
    }
}

fn deleting_a_meter_deletes_its_flows(bench: &mut Bench) {
    let controller = bench.connect();
    install(bench, controller, &meter(1, Meter::IN_PACKETS, 2, 4));
    bench.add(controller, 5, MatchBuf::new(), PortNo(3));
    for (id, cookies) in [(9, &[0, 5][..]), (Meter::EVERY, &[5])] {
        let deletion = meter(id, 0, 0, 0).change(MeterCommand::DELETE);
        bench.tell(controller, meter_mod(&deletion));
        assert_eq!(bench.cookies(controller), cookies);
    }
    let orphan = through(1);
    let orphan = Message::FlowMod(FlowMod::add(Match::ANY, orphan.view()));
    bench.expect_refusal(controller, orphan, ErrorCode::INVALID_METER);
}

fn only_1_4_reports_the_flows_of_a_deleted_meter(bench: &mut Bench) {
    let (controller, metered) = (bench.connect(), through(1));
    install(bench, controller, &meter(1, Meter::IN_PACKETS, 2, 4));
    for (priority, instructions) in [(1, metered.view()), (2, Instructions::NONE)] {
        let (flags, flow) = (
            FlowMod::SEND_FLOW_REMOVED,
            FlowMod::add(Match::ANY, instructions),
        );
        bench.change(
            controller,
            FlowMod {
                priority,
                flags,
                ..flow
            },
        );
    }
    let deletion = meter(1, 0, 0, 0).change(MeterCommand::DELETE);
    bench.send(controller, meter_mod(&deletion));
    bench.send(controller, Message::FlowMod(FlowMod::delete(Match::ANY)));
    let reasons = [FlowRemovedReason::METER_DELETE, FlowRemovedReason::DELETE];
    for &reason in &reasons[usize::from(bench.version == Version::V1_3)..] {
        let report = bench.next(controller).unwrap();
        let is_expected =
            matches!(report.message(), Message::FlowRemoved(it) if it.reason == reason);
        assert!(is_expected, "{report:?}");
    }
}

fn bad_meters_are_refused(bench: &mut Bench) {
    use MeterCommand as Command;
    let controller = bench.connect();
    let (packets, both) = (Meter::IN_PACKETS, Meter::IN_PACKETS | Meter::IN_KILOBITS);
    for (meter, command, code) in [
        (
            meter(1, packets, 1, 1),
            Command::MODIFY,
            ErrorCode::UNKNOWN_METER,
        ),
        (
            meter(1, packets, 1, 1),
            MeterCommand(9),
            ErrorCode::BAD_METER_COMMAND,
        ),
        (
            meter(0, packets, 1, 1),
            Command::ADD,
            ErrorCode::INVALID_METER,
        ),
        (
            meter(1, both, 1, 1),
            Command::ADD,
            ErrorCode::BAD_METER_FLAGS,
        ),
        (meter(1, packets, 0, 1), Command::ADD, ErrorCode::BAD_RATE),
    ] {
        bench.expect_refusal(controller, meter_mod(&meter.change(command)), code);
    }
}
