//! What the specification allows a switch, and Open vSwitch never does. Each test plays the switch.

use std::time::Instant;

use greylag::relay::Sentinel;
use greylag::wire::openflow::{MessageType as Kind, *};

use crate::leg::{Rig, VERSION, kinds, take_messages, xid};

/// A GROUP_MOD's command, its group, and how many buckets that has.
fn group_change(bytes: &[u8]) -> Option<(GroupCommand, u32, usize)> {
    let (command, group) = Group::from_change(&bytes[Header::LENGTH..]).ok()?;
    Some((command, group.id, group.buckets.len()))
}

#[test]
fn flows_that_overfill_a_bundle_are_sent_again_without_one() {
    let mut rig = Rig::new();
    let flow = FlowMod::add(Match::ANY, Instructions::NONE);
    rig.controller_says(2, Message::FlowMod(FlowMod::delete(Match::ANY)));
    for priority in [1, 2] {
        rig.controller_says(3, Message::FlowMod(FlowMod { priority, ..flow }));
    }
    let bundle = rig.begin_takeover();
    let too_many = ErrorCode { kind: 17, code: 12 };
    rig.refuse(&bundle[3], too_many);

    let (flow, barrier) = (Kind::FLOW_MOD, Kind::BARRIER_REQUEST);
    assert_eq!(
        kinds(&rig.confirm(&bundle)),
        [flow, barrier, flow, flow, barrier]
    );
    assert_eq!(rig.leg.outbox, [0; 0]);
}

#[test]
fn a_group_is_there_before_another_uses_it_and_goes_if_it_cannot_be_filled() {
    use GroupCommand as Command;
    let mut rig = Rig::new();
    rig.write_group(Command::ADD, 1, Action::PopVlan);
    rig.write_group(Command::ADD, 2, Action::PopVlan);
    rig.write_group(Command::MODIFY, 1, Action::Group(2));

    let sent = rig.begin_takeover();
    let changes: Vec<_> = sent.iter().map(|it| group_change(it)).collect();
    let barrier = None;
    let expected = [
        Some((Command::ADD, 1, 0)),
        Some((Command::ADD, 2, 1)),
        barrier,
        Some((Command::MODIFY, 1, 1)),
        Some((Command::MODIFY, 2, 1)),
        barrier,
        barrier,
    ];
    assert_eq!(changes, expected);

    rig.refuse(&sent[3], ErrorCode::BAD_OUT_GROUP);
    assert_eq!(kinds(&take_messages(&mut rig.leg.outbox)), [Kind::ERROR]);
    let last: Vec<_> = rig
        .confirm(&sent)
        .iter()
        .map(|it| group_change(it))
        .collect();
    assert_eq!(last, [Some((Command::DELETE, 1, 0)), barrier]);
}

#[test]
fn a_group_that_another_uses_is_deleted_after_it_and_a_stubborn_one_is_left() {
    let (mut rig, chained) = (Rig::new(), ErrorCode { kind: 6, code: 9 });
    for id in [1, 2, 3] {
        rig.write_group(GroupCommand::DELETE, id, Action::PopVlan);
    }
    let mut sent = rig.begin_takeover();
    for (tried, refused) in [(&[1, 2, 3][..], 2), (&[1, 2], 1), (&[1], 1), (&[], 0)] {
        sent = rig.confirm(&sent);
        let ids = sent.iter().filter_map(|it| Some(group_change(it)?.1));
        assert_eq!(ids.collect::<Vec<_>>(), tried);
        sent[..refused]
            .iter()
            .for_each(|it| rig.refuse(it, chained));
    }
    rig.controller_says(9, Message::BarrierRequest);
    assert_eq!(kinds(&rig.sent_to_switch()), [Kind::BARRIER_REQUEST]);
}

#[test]
fn an_experimenters_error_keeps_its_id_in_a_takeover_and_after() {
    let mut rig = Rig::new();
    let flow = Message::FlowMod(FlowMod::add(Match::ANY, Instructions::NONE));
    let (code, id) = (
        ErrorCode {
            kind: 0xffff,
            code: 7,
        },
        [0, 0, 0x23, 0x20],
    );
    let refuse = |rig: &mut Rig, sent: &[u8]| {
        let data = &[&id, sent].concat();
        rig.switch_says(xid(sent), Message::Error(ErrorMessage { code, data }));
        let data = &[&id[..], &flow.to_vec(VERSION, 77).unwrap()].concat();
        let expected = Message::Error(ErrorMessage { code, data }).to_vec(VERSION, 77);
        assert_eq!(take_messages(&mut rig.leg.outbox), [expected.unwrap()]);
    };
    rig.controller_says(77, flow);
    let sent = rig.begin_takeover();
    refuse(&mut rig, &sent[0]);
    rig.confirm(&sent);
    rig.controller_says(77, flow);
    let sent = rig.sent_to_switch();
    refuse(&mut rig, &sent[0]);
}

#[test]
fn the_parts_of_each_request_share_an_xid() {
    let mut rig = Rig::new();
    for (xid, more) in [(7, 1), (8, 1), (7, 0), (8, 0), (7, 0)] {
        let (kind, body) = (Kind::MULTIPART_REQUEST, &[0, 3, 0, more, 0, 0, 0, 0]);
        rig.controller_says(xid, Message::Other { kind, body });
    }
    let xids: Vec<_> = rig.sent_to_switch().iter().map(|it| xid(it)).collect();
    assert_eq!(xids[2..4], xids[..2]);
    assert_ne!(xids[4], xids[0]);

    let (kind, body) = (Kind::MULTIPART_REPLY, &[0, 3, 0, 0, 0, 0, 0, 0]);
    for &xid in &xids[2..] {
        rig.switch_says(xid, Message::Other { kind, body });
    }
    let heard = take_messages(&mut rig.leg.outbox);
    assert_eq!(
        heard.iter().map(|it| xid(it)).collect::<Vec<_>>(),
        [7, 8, 7]
    );
}

#[test]
fn a_flow_monitor_is_refused() {
    let mut rig = Rig::new();
    let of_1_3 = b"\xff\xff\0\0\0\0\0\0ONF\0\0\0\x07\x4e";
    for body in [&[0, 16, 0, 0, 0, 0, 0, 0][..], of_1_3] {
        let kind = Kind::MULTIPART_REQUEST;
        rig.controller_says(7, Message::Other { kind, body });
        let sent = rig.sent_to_switch();
        assert_eq!(kinds(&sent), [Kind::BARRIER_REQUEST]);
        rig.confirm(&sent);
        assert_eq!(kinds(&take_messages(&mut rig.leg.outbox)), [Kind::ERROR]);
    }
}

#[test]
fn a_switch_is_asked_for_changes_of_role_and_for_what_the_controller_wants() {
    let mut rig = Rig::new();
    let vacancy = AsyncConfig::EMPTY.with(AsyncKind::TableStatus, Role::Master, 0x18);
    rig.controller_says(2, Message::SetAsync(vacancy));
    rig.controller_says(3, Message::GetAsyncRequest);
    let sent = rig.sent_to_switch();
    rig.confirm(&sent);

    let masks = |bytes: &[u8]| match Message::decode(bytes).unwrap().1 {
        Message::SetAsync(it) | Message::GetAsyncReply(it) => {
            AsyncKind::ALL.map(|kind| it.get(kind, Role::Master))[3..].to_vec()
        }
        other => panic!("{other:?}"),
    };
    assert_eq!(masks(&sent[0]), [Some(0b111), Some(0x18), None]);
    assert_eq!(masks(&rig.leg.outbox), [Some(0), Some(0x18), Some(0)]);
}

#[test]
fn a_controller_with_no_version_in_common_is_told_so() {
    let (now, hello_of_1_0) = (Instant::now(), [1, 0, 0, 8, 0, 0, 0, 5]);
    let mut sentinel = Sentinel::new(now);
    sentinel.outbox.clear();
    sentinel.receive(now, &hello_of_1_0).unwrap_err();
    assert_eq!(sentinel.outbox[..2], [1, Kind::ERROR.0]);
}
