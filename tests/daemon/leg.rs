//! One leg of a relay with no sockets. The test plays the controller and the switch.

use std::time::{Duration, Instant};

use greylag::relay::Leg;
use greylag::switch::{Inbox, Session};
use greylag::wire::openflow::{MessageType as Kind, *};

pub const VERSION: Version = Version::V1_4;

/// A relay whose node is the master, and whose controller has yet to set the switch up.
pub struct Rig {
    pub now: Instant,
    session: Session,
    pub leg: Leg,
}

pub fn take_messages(outbox: &mut Vec<u8>) -> Vec<Vec<u8>> {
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

pub fn xid(bytes: &[u8]) -> u32 {
    Header::decode(bytes).unwrap().xid
}

pub fn kinds(messages: &[Vec<u8>]) -> Vec<Kind> {
    messages.iter().map(|it| Kind(it[1])).collect()
}

impl Rig {
    pub fn new() -> Self {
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

    pub fn controller_says(&mut self, xid: u32, message: Message) {
        let bytes = message.to_vec(VERSION, xid).unwrap();
        let taken = self
            .leg
            .take_from_controller(self.now, &bytes, &mut self.session);
        taken.unwrap();
    }

    pub fn switch_says(&mut self, xid: u32, message: Message) {
        let bytes = message.to_vec(VERSION, xid).unwrap();
        let (header, message) = Message::decode(&bytes).unwrap();
        let taken =
            self.leg
                .take_from_switch(self.now, (header, &message), &bytes, &mut self.session);
        if taken.unwrap() == greylag::relay::FromSwitch::Left {
            self.session.handle(self.now, header, &message).unwrap();
        }
    }

    pub fn sent_to_switch(&mut self) -> Vec<Vec<u8>> {
        take_messages(&mut self.session.outbox)
    }

    pub fn begin_takeover(&mut self) -> Vec<Vec<u8>> {
        self.now += Duration::from_secs(1);
        self.leg.step(self.now, &mut self.session);
        self.leg.outbox.clear();
        self.sent_to_switch()
    }

    pub fn refuse(&mut self, request: &[u8], code: ErrorCode) {
        self.switch_says(
            xid(request),
            Message::Error(ErrorMessage::refusing(code, request)),
        );
    }

    /// Answers the barrier that ends these, and yields what comes next.
    pub fn confirm(&mut self, messages: &[Vec<u8>]) -> Vec<Vec<u8>> {
        self.switch_says(xid(messages.last().unwrap()), Message::BarrierReply);
        self.sent_to_switch()
    }

    pub fn write_group(&mut self, command: GroupCommand, id: u32, action: Action) {
        let group = Group {
            id,
            kind: GroupKind::INDIRECT,
            buckets: vec![Bucket::new(ActionsBuf::new().action(action))],
        };
        let (kind, body) = (Kind::GROUP_MOD, &group.change(command));
        self.controller_says(id, Message::Other { kind, body });
    }
}
