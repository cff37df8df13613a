//! What the specification allows a switch, and Open vSwitch never does. Each test plays the switch.

use std::time::{Duration, Instant};

use greylag::relay::{Leg, Sentinel};
use greylag::switch::{Inbox, Session};
use greylag::wire::openflow::{MessageType as Kind, *};

const VERSION: Version = Version::V1_4;

/// A relay whose node is the master, and whose controller has yet to set the switch up.
struct Rig {
    now: Instant,
    session: Session,
    leg: Leg,
}

fn take_messages(outbox: &mut Vec<u8>) -> Vec<Vec<u8>> {
    let mut messages = Vec::new();
    let keep = |it: &[u8]| {
        messages.push(it.to_vec());
        Ok::<_, DecodeError>(())
    };
    Inbox::default()
        .feed(&std::mem::take(outbox), keep)
        .unwrap();
    messages
}

fn xid(bytes: &[u8]) -> u32 {
    Header::decode(bytes).unwrap().xid
}

fn kinds(messages: &[Vec<u8>]) -> Vec<Kind> {
    messages.iter().map(|it| Kind(it[1])).collect()
}

impl Rig {
    fn new() -> Self {
        let now = Instant::now();
        let mut rig = Self {
            now,
            session: Session::new(now, Versions::SUPPORTED),
            leg: Leg::new(now, VERSION),
        };
        rig.switch_says(0, Message::Hello(Hello::BARE));
        let (role, generation) = (Role::Master, Generation(1));
        let claim = rig.session.next_xid();
        rig.session.claim(generation);
        rig.switch_says(claim, Message::RoleReply(RoleMessage { role, generation }));
        let request = rig.session.next_xid();
        rig.controller_says(1, Message::FeaturesRequest);
        let (kind, body) = (Kind::FEATURES_REPLY, &[0; 24]);
        rig.switch_says(request, Message::Other { kind, body });
        rig.leg.outbox.clear();
        rig.session.outbox.clear();
        rig
    }

    fn controller_says(&mut self, xid: u32, message: Message) {
        let bytes = message.to_vec(VERSION, xid).unwrap();
        let taken = self
            .leg
            .take_from_controller(self.now, &bytes, &mut self.session);
        taken.unwrap();
    }

    fn switch_says(&mut self, xid: u32, message: Message) {
        let bytes = message.to_vec(VERSION, xid).unwrap();
        let (header, message) = Message::decode(&bytes).unwrap();
        let taken =
            self.leg
                .take_from_switch(self.now, (header, &message), &bytes, &mut self.session);
        if taken.unwrap() == greylag::relay::FromSwitch::Left {
            self.session.handle(self.now, header, &message).unwrap();
        }
    }

    fn sent_to_switch(&mut self) -> Vec<Vec<u8>> {
        take_messages(&mut self.session.outbox)
    }

    fn begin_takeover(&mut self) -> Vec<Vec<u8>> {
        self.now += Duration::from_secs(1);
        self.leg.step(self.now, &mut self.session);
        self.leg.outbox.clear();
        self.sent_to_switch()
    }

    fn refuse(&mut self, request: &[u8], code: ErrorCode) {
        self.switch_says(
            xid(request),
            Message::Error(ErrorMessage::refusing(code, request)),
        );
    }

    /// Answers the barrier that ends these, and yields what comes next.
    fn confirm(&mut self, messages: &[Vec<u8>]) -> Vec<Vec<u8>> {
        self.switch_says(xid(messages.last().unwrap()), Message::BarrierReply);
        self.sent_to_switch()
    }

    fn write_group(&mut self, command: GroupCommand, id: u32, action: Action) {
        let group = Group {
            id,
            kind: GroupKind::INDIRECT,
            buckets: vec![Bucket::new(ActionsBuf::new().action(action))],
        };
        let (kind, body) = (Kind::GROUP_MOD, &group.change(command));
        self.controller_says(id, Message::Other { kind, body });
    }
}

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
    assert_eq!(last, [Some((Command::DELETE, 1, 0))]);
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
    let (kind, body) = (Kind::MULTIPART_REQUEST, &[0, 16, 0, 0, 0, 0, 0, 0]);
    rig.controller_says(7, Message::Other { kind, body });
    let sent = rig.sent_to_switch();
    assert_eq!(kinds(&sent), [Kind::BARRIER_REQUEST]);
    rig.confirm(&sent);
    assert_eq!(kinds(&take_messages(&mut rig.leg.outbox)), [Kind::ERROR]);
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
