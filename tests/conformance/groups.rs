//! Groups of each type, and the flows that use them.

use std::collections::BTreeSet;

use greylag::lab::network::TestFrame;
use greylag::wire::frame::{Mac, Vlan};
use greylag::wire::openflow::*;

use crate::bench::{A, Bench, Controller, FRAME, applying};

scenarios!(
    each_bucket_is_an_action_set_for_its_own_copy,
    indirect_group_redirects_when_modified,
    select_group_keeps_each_flow_on_one_bucket,
    fast_failover_takes_the_first_live_bucket,
    group_in_the_action_set_replaces_the_output,
    deleting_a_group_deletes_its_flows,
    groups_that_send_to_each_other_do_no_harm,
    bad_groups_are_refused,
);

/// A group with a bucket for each port, which has the weight or the watch that its type needs.
pub fn group(id: u32, kind: GroupKind, ports: &[u32]) -> Group {
    let bucket = |&port: &u32| {
        let mut bucket = Bucket::new(ActionsBuf::new().output(PortNo(port)));
        match kind {
            GroupKind::SELECT => bucket.weight = 1,
            GroupKind::FAST_FAILOVER => bucket.watch_port = PortNo(port),
            _ => {}
        }
        bucket
    };
    let buckets = ports.iter().map(bucket).collect();
    Group { id, kind, buckets }
}

pub fn group_mod(body: &[u8]) -> Message<'_> {
    let kind = MessageType::GROUP_MOD;
    Message::Other { kind, body }
}

pub fn to_group(id: u32) -> InstructionsBuf {
    applying(ActionsBuf::new().action(Action::Group(id)))
}

/// Adds a group, and a flow that sends everything to it.
fn install(bench: &mut Bench, group: &Group) -> Controller {
    let controller = bench.connect();
    bench.tell(controller, group_mod(&group.change(GroupCommand::ADD)));
    bench.change(
        controller,
        FlowMod::add(Match::ANY, to_group(group.id).view()),
    );
    controller
}

fn each_bucket_is_an_action_set_for_its_own_copy(bench: &mut Bench) {
    let mut all = group(1, GroupKind::ALL, &[1, 2, 3]);
    let backwards = ActionsBuf::new().output(PortNo(3)).output(PortNo(2));
    all.buckets[1].actions = backwards.push_vlan(Vlan::tagged(7));
    let controller = install(bench, &all);
    assert_eq!(
        bench.forward(controller, 1, FRAME),
        [(2, FRAME.on(Vlan::tagged(7))), (3, FRAME)]
    );
    assert_eq!(
        bench.statistics(controller, StatisticsRequest::Groups),
        all.entry()
    );
}

fn indirect_group_redirects_when_modified(bench: &mut Bench) {
    let controller = install(bench, &group(1, GroupKind::INDIRECT, &[2]));
    assert_eq!(bench.forward(controller, 1, FRAME), [(2, FRAME)]);
    let upwards = group(1, GroupKind::INDIRECT, &[PortNo::CONTROLLER.0]);
    bench.tell(controller, group_mod(&upwards.change(GroupCommand::MODIFY)));
    bench.device.inject(1, &FRAME.to_vec());
    assert_eq!(
        bench.expect_one(controller).packet_in().reason,
        PacketInReason::GROUP.in_version(bench.version)
    );
}

fn select_group_keeps_each_flow_on_one_bucket(bench: &mut Bench) {
    let controller = install(bench, &group(1, GroupKind::SELECT, &[2, 3]));
    let mut used = BTreeSet::new();
    for flow in 0..16 {
        // Open vSwitch may hash on the IP addresses alone.
        let mut frame = TestFrame::unicast(A, Mac::from_u64(flow), 0).to_vec();
        frame[12..18].copy_from_slice(&[8, 0, 0x45, 0, 0, 46]);
        frame[33] = flow as u8;
        let exits = bench.exits(controller, 1, &frame);
        assert_eq!(bench.exits(controller, 1, &frame), exits);
        used.insert(exits);
    }
    assert_eq!(used, [vec![2], vec![3]].into());
}

fn fast_failover_takes_the_first_live_bucket(bench: &mut Bench) {
    let controller = install(bench, &group(1, GroupKind::FAST_FAILOVER, &[2, 3]));
    assert_eq!(bench.forward(controller, 1, FRAME), [(2, FRAME)]);
    bench.device.set_port_up(2, false);
    bench.next(controller).expect("the port is reported");
    bench.drain(controller);
    assert_eq!(bench.forward(controller, 1, FRAME), [(3, FRAME)]);
}

fn group_in_the_action_set_replaces_the_output(bench: &mut Bench) {
    let controller = install(bench, &group(1, GroupKind::ALL, &[3]));
    let both = ActionsBuf::new().action(Action::Group(1)).output(PortNo(2));
    let written = InstructionsBuf::new().write(both.view());
    bench.change(controller, FlowMod::add(Match::ANY, written.view()));
    assert_eq!(bench.forward(controller, 1, FRAME), [(3, FRAME)]);
}

fn deleting_a_group_deletes_its_flows(bench: &mut Bench) {
    let controller = install(bench, &group(1, GroupKind::ALL, &[2]));
    bench.add(controller, 5, MatchBuf::new(), PortNo(3));
    let users = FlowStatsRequest {
        out_group: 1,
        ..FlowStatsRequest::ALL
    };
    assert_eq!(bench.flows(controller, users).len(), 1);
    for (id, cookies) in [(9, &[0, 5][..]), (Group::EVERY, &[5])] {
        let deletion = group(id, GroupKind::ALL, &[]).change(GroupCommand::DELETE);
        bench.tell(controller, group_mod(&deletion));
        assert_eq!(bench.cookies(controller), cookies);
    }
    assert_eq!(
        bench.statistics(controller, StatisticsRequest::Groups),
        [0; 0]
    );
}

fn groups_that_send_to_each_other_do_no_harm(bench: &mut Bench) {
    let mut circle = group(1, GroupKind::ALL, &[]);
    let controller = install(bench, &circle);
    circle.buckets = vec![Bucket::new(ActionsBuf::new().action(Action::Group(1))); 2];
    bench.tell(controller, group_mod(&circle.change(GroupCommand::MODIFY)));
    assert_eq!(bench.forward(controller, 1, FRAME), []);
}

fn bad_groups_are_refused(bench: &mut Bench) {
    use {GroupCommand as Command, GroupKind as Kind};
    let controller = install(bench, &group(1, Kind::ALL, &[2]));
    let mistyped = |made_as, kind| Group {
        kind,
        ..group(2, made_as, &[2])
    };
    for (group, command, code) in [
        (
            group(1, Kind::ALL, &[]),
            Command::ADD,
            ErrorCode::GROUP_EXISTS,
        ),
        (
            group(2, Kind::ALL, &[]),
            Command::MODIFY,
            ErrorCode::UNKNOWN_GROUP,
        ),
        (
            group(1, Kind::ALL, &[2]),
            Command::DELETE,
            ErrorCode::INVALID_GROUP,
        ),
        (
            group(2, Kind::ALL, &[]),
            GroupCommand(9),
            ErrorCode::BAD_GROUP_COMMAND,
        ),
        (
            group(2, GroupKind(9), &[]),
            Command::ADD,
            ErrorCode::BAD_GROUP_TYPE,
        ),
        (
            group(Group::EVERY, Kind::ALL, &[]),
            Command::ADD,
            ErrorCode::INVALID_GROUP,
        ),
        (
            group(2, Kind::INDIRECT, &[2, 3]),
            Command::ADD,
            ErrorCode::INVALID_GROUP,
        ),
        (
            mistyped(Kind::SELECT, Kind::ALL),
            Command::ADD,
            ErrorCode::INVALID_GROUP,
        ),
        (
            mistyped(Kind::ALL, Kind::FAST_FAILOVER),
            Command::ADD,
            ErrorCode::INVALID_GROUP,
        ),
        (
            mistyped(Kind::FAST_FAILOVER, Kind::ALL),
            Command::ADD,
            ErrorCode::WATCH_UNSUPPORTED,
        ),
    ] {
        bench.expect_refusal(controller, group_mod(&group.change(command)), code);
    }
}
