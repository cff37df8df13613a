//! One switch, as the controller sees it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::answers::Answers;
use super::takeover::Takeover;
use super::waiting::Waiting;
use super::window::Window;
use super::xids::Xids;
use super::{Fault, append, read, set_xid};
use crate::switch::Session;
use crate::wire::openflow::{
    AsyncConfig, AsyncKind, ErrorCode, ErrorMessage, Generation, Header, Hello, Message,
    MessageType, PacketIn, Role, RoleMessage, SwitchConfig, Version, Versions,
};

const MOST_OWED: usize = 4096;
const MOST_HELD: usize = 1 << 20;
/// Open vSwitch's own ways to ask for a role, or to change which packets come and in what form.
const NICIRA: [u8; 7] = [0, 0, 0x23, 0x20, 0, 0, 0];
const NICIRA_UNSAFE: [u8; 5] = [10, 16, 19, 20, 27];
const BUNDLE_ADD_HEADER: usize = 8;

#[derive(Debug)]
enum Phase {
    Waiting(Waiting),
    /// What the controller sends meanwhile is held.
    TakingOver(Box<Takeover>, VecDeque<Vec<u8>>, usize),
    Serving,
}

/// What became of a message from the switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FromSwitch {
    /// It was the controller's alone.
    Taken,
    /// The node's own session must have it.
    Left,
}

#[derive(Debug)]
pub struct Leg {
    /// Bytes for the controller.
    pub outbox: Vec<u8>,
    /// The times that flows took to be set up, for the node to collect.
    pub set_ups: Vec<Duration>,
    pub window: Window,
    version: Version,
    phase: Phase,
    /// When the controller last sent or was sent something of its own, echoes aside.
    last_busy: Instant,
    has_features: bool,
    xids: Xids,
    answers: Answers,
    /// The node's own replies, each behind the barrier that keeps it in order with the switch's.
    owed: VecDeque<(u32, Vec<u8>)>,
    /// What the controller believes that it has set.
    wanted: AsyncConfig<'static>,
    role: RoleMessage,
}

impl Leg {
    pub fn new(now: Instant, version: Version) -> Self {
        let mut outbox = Vec::new();
        append(
            &mut outbox,
            version,
            0,
            Message::Hello(Hello::offering(Versions::only(version))),
        );
        Self {
            outbox,
            set_ups: Vec::new(),
            window: Window::new(now),
            version,
            phase: Phase::Waiting(Waiting::new(now)),
            last_busy: now,
            has_features: false,
            xids: Xids::default(),
            answers: Answers::default(),
            owed: VecDeque::new(),
            wanted: AsyncConfig::DEFAULT,
            role: RoleMessage {
                role: Role::Equal,
                generation: Generation::UNSET,
            },
        }
    }

    /// Whether a takeover would have to wait for the controller.
    pub fn is_setting_up(&self) -> bool {
        matches!(&self.phase, Phase::Waiting(it) if it.is_setting_up())
    }

    pub fn has_written(&self) -> bool {
        !matches!(&self.phase, Phase::Waiting(it) if it.is_empty())
    }

    /// Whether the controller had better meet the switch anew. One that has served it, and no longer
    /// does, believes in flows that the next master's will remove.
    pub fn is_outdated(&self, switch: &Session) -> bool {
        match &self.phase {
            Phase::Waiting(it) => it.is_overgrown(),
            Phase::TakingOver(..) | Phase::Serving => !switch.roles().is_master(),
        }
    }

    pub fn is_full(&self) -> bool {
        matches!(self.phase, Phase::TakingOver(_, _, bytes) if bytes > MOST_HELD)
            || self.owed.len() > MOST_OWED
    }

    /// Begins a takeover, if one is due.
    pub fn step(&mut self, now: Instant, switch: &mut Session) {
        self.send_echo(now);
        let Phase::Waiting(waiting) = &mut self.phase else {
            return;
        };
        waiting.review(now, self.has_features.then_some(self.last_busy));
        if self.has_features && !waiting.is_setting_up() && switch.roles().is_master() {
            let (intent, unfinished) = std::mem::take(waiting).into_writes();
            let takeover = Takeover::begin(now, intent, switch);
            self.phase = Phase::TakingOver(Box::new(takeover), unfinished, 0);
        }
    }

    fn send_echo(&mut self, now: Instant) {
        if let Some(payload) = self.window.poll_echo(now) {
            append(
                &mut self.outbox,
                self.version,
                0,
                Message::EchoRequest(&payload),
            );
        }
    }

    fn reasons(&self, kind: AsyncKind) -> u32 {
        self.wanted.get(kind, self.role.role).unwrap_or(0)
    }

    fn wants(&self, kind: AsyncKind, reason: u8) -> bool {
        self.reasons(kind) & 1_u32.unbounded_shl(reason.into()) != 0
    }

    /// False if the controller wanted it, but is not ready or too far behind.
    pub fn take_packet_in(&mut self, now: Instant, bytes: &[u8], packet: &PacketIn) -> bool {
        if !self.wants(AsyncKind::PacketIn, packet.reason.0) {
            return true;
        }
        if matches!(self.phase, Phase::Waiting(_)) || !self.window.admit() {
            return false;
        }
        self.outbox.extend_from_slice(bytes);
        self.answers
            .note_packet_in(now, packet.data, self.window.unread());
        self.send_echo(now);
        true
    }

    /// Takes any other message from the switch.
    pub fn take_from_switch(
        &mut self,
        now: Instant,
        (header, message): (Header, &Message),
        bytes: &[u8],
        switch: &mut Session,
    ) -> Result<FromSwitch, Fault> {
        let is_serving = !matches!(self.phase, Phase::Waiting(_));
        let is_wanted = match message {
            Message::PortStatus(status) => {
                self.has_features && self.wants(AsyncKind::PortStatus, status.reason.0)
            }
            Message::FlowRemoved(flow) => {
                is_serving && self.wants(AsyncKind::FlowRemoved, flow.reason.0)
            }
            // The switch may still have an earlier controller's wishes.
            Message::Other {
                kind: MessageType::TABLE_STATUS,
                ..
            } => is_serving && self.reasons(AsyncKind::TableStatus) != 0,
            Message::Other {
                kind: MessageType::REQUESTFORWARD,
                ..
            } => is_serving && self.reasons(AsyncKind::RequestForward) != 0,
            Message::Hello(_)
            | Message::EchoRequest(_)
            | Message::EchoReply(_)
            | Message::RoleReply(_)
            | Message::RoleStatus(_) => false,
            // It may be the first sign that the node has been deposed.
            Message::Error(error) if error.code == ErrorCode::IS_SLAVE && is_serving => false,
            _ => return self.take_reply(now, (header, message), bytes, switch),
        };
        if is_wanted {
            self.outbox.extend_from_slice(bytes);
        }
        Ok(FromSwitch::Left)
    }

    fn take_reply(
        &mut self,
        now: Instant,
        (header, message): (Header, &Message),
        bytes: &[u8],
        switch: &mut Session,
    ) -> Result<FromSwitch, Fault> {
        if let Phase::TakingOver(takeover, held, _) = &mut self.phase
            && takeover.awaits(header.xid)
        {
            let refused = takeover.take_reply(header.xid, message, switch);
            if let (Some(request), &Message::Error(error)) = (refused, message) {
                let quote = ErrorMessage::refusing(error.code, &request).data;
                let data = &[error.split_data().0, quote].concat();
                append(
                    &mut self.outbox,
                    self.version,
                    Header::decode(&request)?.xid,
                    Message::Error(ErrorMessage { data, ..error }),
                );
            }
            if takeover.is_done {
                let held = std::mem::take(held);
                self.phase = Phase::Serving;
                held.iter()
                    .try_for_each(|it| self.take_from_controller(now, it, switch))?;
            }
        } else if self.owed.front().is_some_and(|&(xid, _)| xid == header.xid) {
            self.outbox.extend(
                self.owed
                    .pop_front()
                    .into_iter()
                    .flat_map(|(_, reply)| reply),
            );
        } else if let Some(xid) = self.xids.theirs(header.xid) {
            let start = self.outbox.len();
            self.outbox.extend_from_slice(bytes);
            set_xid(&mut self.outbox[start..], xid);
            if let Message::Error(error) = message
                && error.request().is_some_and(|it| it.xid == header.xid)
            {
                set_xid(
                    &mut self.outbox[start + bytes.len() - error.split_data().1.len()..],
                    xid,
                );
            }
            self.has_features |= header.kind == MessageType::FEATURES_REPLY;
            self.last_busy = now;
        } else if header.kind == MessageType::EXPERIMENTER && matches!(self.phase, Phase::Serving) {
            self.outbox.extend_from_slice(bytes);
        } else {
            return Ok(FromSwitch::Left);
        }
        Ok(FromSwitch::Taken)
    }

    pub fn take_from_controller(
        &mut self,
        now: Instant,
        bytes: &[u8],
        switch: &mut Session,
    ) -> Result<(), Fault> {
        let header = Header::decode(bytes)?;
        let message = read(bytes);
        match (message, &mut self.phase) {
            (Message::Hello(_) | Message::Error(_), _) => {}
            (Message::EchoRequest(data), _) => append(
                &mut self.outbox,
                header.version,
                header.xid,
                Message::EchoReply(data),
            ),
            (Message::EchoReply(data), _) => self.window.take_reply(now, data),
            _ if header.version != self.version => return Err(Fault::WrongVersion(header.version)),
            (_, Phase::TakingOver(_, held, size)) => {
                held.push_back(bytes.to_vec());
                *size += bytes.len();
            }
            _ => {
                self.last_busy = now;
                return self.take_request(now, (header, message), bytes, switch);
            }
        }
        Ok(())
    }

    fn take_request(
        &mut self,
        now: Instant,
        (header, message): (Header, Message),
        bytes: &[u8],
        switch: &mut Session,
    ) -> Result<(), Fault> {
        let refusal = |code| Message::Error(ErrorMessage::refusing(code, bytes));
        match (message, &mut self.phase) {
            (Message::RoleRequest(asked), _) => {
                if asked.role != Role::NoChange {
                    self.role = asked;
                }
                self.owe(header.xid, Message::RoleReply(self.role), switch);
            }
            (Message::SetAsync(change), _) => {
                self.wanted.update(&change);
                switch.set_async(&self.wanted, self.role.role);
            }
            (Message::GetAsyncRequest, _) => {
                let mut reply = AsyncConfig::NOTHING;
                reply.update(&self.wanted);
                self.owe(header.xid, Message::GetAsyncReply(reply), switch)
            }
            // With 0, Open vSwitch tells a connection that was dialled nothing at all.
            (
                Message::SetConfig(
                    config @ SwitchConfig {
                        miss_send_len: 0, ..
                    },
                ),
                _,
            ) => {
                let config = Message::SetConfig(SwitchConfig {
                    miss_send_len: 1,
                    ..config
                });
                return self.take_from_controller(
                    now,
                    &config
                        .to_vec(self.version, header.xid)
                        .expect("it is short"),
                    switch,
                );
            }
            (
                Message::Other {
                    kind: MessageType::ROLE_REQUEST | MessageType::SET_ASYNC,
                    ..
                },
                _,
            ) => self.owe(header.xid, refusal(ErrorCode::BAD_LENGTH), switch),
            (
                Message::Other {
                    kind: MessageType::EXPERIMENTER,
                    body,
                },
                _,
            ) if body
                .strip_prefix(&NICIRA)
                .and_then(<[u8]>::first)
                .is_some_and(|it| NICIRA_UNSAFE.contains(it)) =>
            {
                self.owe(
                    header.xid,
                    refusal(ErrorCode::BAD_EXPERIMENTER_TYPE),
                    switch,
                );
            }
            // A monitor would outlive the controller's connection, and its updates name the node's xids.
            (
                Message::Other {
                    kind: MessageType::MULTIPART_REQUEST,
                    body,
                },
                _,
            ) if is_flow_monitor(body) => {
                self.owe(header.xid, refusal(ErrorCode::BAD_MULTIPART), switch)
            }
            (_, Phase::Waiting(waiting)) if !is_read(&message, header.kind) => {
                if let Some(reply) = waiting.note(now, bytes, message)? {
                    self.owe(header.xid, reply, switch);
                }
            }
            _ => self.pass_on(now, (header, message), bytes, switch),
        }
        Ok(())
    }

    fn owe(&mut self, xid: u32, reply: Message, switch: &mut Session) {
        let barrier = switch.send(&Message::BarrierRequest).expect("it is short");
        self.owed.push_back((
            barrier,
            reply.to_vec(self.version, xid).expect("it is short"),
        ));
    }

    fn pass_on(
        &mut self,
        now: Instant,
        (header, message): (Header, Message),
        bytes: &[u8],
        switch: &mut Session,
    ) {
        let (start, xid) = (switch.outbox.len(), switch.pass_on(bytes));
        self.xids.note(now, xid, header.xid);
        match message {
            Message::FlowMod(flow) => {
                if let Some(time) = self.answers.note_flow(now, &flow) {
                    self.set_ups.push(time);
                    self.window.progress = now;
                }
            }
            Message::PacketOut(packet) if self.answers.note_packet_out(packet.data) => {
                self.window.progress = now
            }
            Message::BundleAdd(_) => {
                // In 1.3 the experimenter's id and type come first.
                let extension = if self.version == Version::V1_3 { 8 } else { 0 };
                set_xid(
                    &mut switch.outbox[start + Header::LENGTH + extension + BUNDLE_ADD_HEADER..],
                    xid,
                );
            }
            _ => {}
        }
    }
}

/// Reads the body of a multipart request. In 1.3 a monitor is the ONF's extension 1870.
fn is_flow_monitor(body: &[u8]) -> bool {
    match body {
        [0xff, 0xff, _, _, _, _, _, _, rest @ ..] => rest.starts_with(b"ONF\0\0\0\x07\x4e"),
        _ => body.starts_with(&[0, 16]),
    }
}

/// Whether it leaves the switch as it is, on any connection.
fn is_read(message: &Message, kind: MessageType) -> bool {
    const TABLE_FEATURES: [u8; 2] = [0, 12];
    const QUEUE_GET_CONFIG: MessageType = MessageType(22);
    match message {
        // With a body, it sets them.
        Message::Other {
            kind: MessageType::MULTIPART_REQUEST,
            body,
        } => !body.starts_with(&TABLE_FEATURES) || body.len() <= 8,
        _ => matches!(
            kind,
            MessageType::FEATURES_REQUEST
                | MessageType::GET_CONFIG_REQUEST
                | MessageType::MULTIPART_REQUEST
                | MessageType::BARRIER_REQUEST
                | QUEUE_GET_CONFIG
        ),
    }
}
