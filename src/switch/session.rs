//! The controller's end of one OpenFlow connection.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{Liveness, Roles};
use crate::wire::frame::Mac;
use crate::wire::openflow::{
    AsyncConfig, AsyncKind, DecodeError, Dpid, ErrorCode, ErrorMessage, Generation, Header, Hello,
    Message, MessageType, PacketInReason, Port, PortNo, PortReason, Role, RoleMessage, TooLong,
    Version, Versions, has_more_parts,
};

/// More ports than any switch has. It bounds what a broken one can make a node remember.
const MAX_PORTS: usize = 65_536;
const MOST_UNFINISHED: usize = 64;
const EVERY_ROLE_CHANGE: u32 = 0b111;

/// Why a session cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("it does not speak OpenFlow: its first message is not a HELLO")]
    NotOpenFlow,
    #[error("it sent a malformed message: {0}")]
    Malformed(#[from] DecodeError),
    #[error(
        "it offers OpenFlow {0} but not {wanted}; on Open vSwitch, run \
         `ovs-vsctl set bridge BRIDGE protocols=OpenFlow13,OpenFlow14`", wanted = .1.to_string().replace(", ", " or "))]
    NoCommonVersion(Version, Versions),
    #[error("it sent OpenFlow {0} after agreeing on another version")]
    WrongVersion(Version),
    #[error("it refused the handshake or a role request: {0}")]
    Refused(String),
    #[error("it is an auxiliary connection, which Greylag does not use")]
    Auxiliary,
    #[error("it has more than {MAX_PORTS} ports")]
    TooManyPorts,
}

/// What a message meant, beyond what the session dealt with itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The handshake is over, and the switch has just given its generation id.
    Ready(Dpid),
    /// The switch has just given its generation id, which was `previous` when last heard of.
    GenerationRead {
        previous: Generation,
    },
    BecameMaster,
    /// Another controller has become master.
    Deposed,
    PortChanged(PortNo),
    /// The message is not the session's business.
    Unhandled,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PortInfo {
    pub mac: Mac,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Greeting,
    Describing { has_ports: bool, has_role: bool },
    Ready,
}

#[derive(Debug)]
pub struct Session {
    /// Bytes for the switch. The driver removes those that it has written.
    pub outbox: Vec<u8>,
    pub liveness: Liveness,
    since: Instant,
    phase: Phase,
    offered: Versions,
    version: Version,
    dpid: Option<Dpid>,
    ports: BTreeMap<PortNo, PortInfo>,
    roles: Roles,
    xid: u32,
    /// By the sender's xid, this session's for each request that has been passed on in part.
    unfinished: BTreeMap<u32, u32>,
}

/// Answers a HELLO that has none of the versions offered.
pub fn refuse_hello(hello: Header, offered: Versions, outbox: &mut Vec<u8>) {
    let text = format!("Greylag speaks OpenFlow {offered}").replace(", ", " and ");
    let refusal = Message::Error(ErrorMessage {
        code: ErrorCode::HELLO_INCOMPATIBLE,
        data: text.as_bytes(),
    });
    // In the sender's own version, or it could not read the refusal.
    let version = offered
        .highest()
        .map_or(hello.version, |it| it.min(hello.version));
    let sent = refusal.encode(version, hello.xid, outbox);
    sent.expect("the message is a short one");
}

impl Session {
    pub fn new(now: Instant, offered: Versions) -> Self {
        let mut session = Self {
            outbox: Vec::new(),
            liveness: Liveness::new(now),
            since: now,
            phase: Phase::Greeting,
            offered,
            version: offered.highest().expect("some version is offered"),
            dpid: None,
            ports: BTreeMap::new(),
            roles: Roles::default(),
            xid: 0,
            unfinished: BTreeMap::new(),
        };
        session.send_small(Message::Hello(Hello::offering(offered)));
        session
    }

    pub fn since(&self) -> Instant {
        self.since
    }

    pub fn version(&self) -> Version {
        self.version
    }

    pub fn offered(&self) -> Versions {
        self.offered
    }

    pub fn roles(&self) -> &Roles {
        &self.roles
    }

    /// The ports that are up.
    pub fn ports(&self) -> &BTreeMap<PortNo, PortInfo> {
        &self.ports
    }

    /// Queues a message, and yields its xid.
    #[inline]
    pub fn send(&mut self, message: &Message) -> Result<u32, TooLong> {
        self.xid = self.xid.wrapping_add(1);
        message.encode(self.version, self.xid, &mut self.outbox)?;
        Ok(self.xid)
    }

    /// Queues someone else's whole message under an xid of this session's, and yields that. The
    /// later parts of a multipart request use one up too, but go under the first part's.
    pub fn pass_on(&mut self, bytes: &[u8]) -> u32 {
        let header = Header::decode(bytes).expect("it came as a message");
        let (kind, body) = (header.kind, &bytes[Header::LENGTH..]);
        self.xid = self.next_xid();
        let mut xid = self.xid;
        if kind == MessageType::MULTIPART_REQUEST {
            xid = self.unfinished.remove(&header.xid).unwrap_or(xid);
            if has_more_parts(body) && self.unfinished.len() < MOST_UNFINISHED {
                self.unfinished.insert(header.xid, xid);
            }
        }
        let sent = Message::Other { kind, body }.encode(self.version, xid, &mut self.outbox);
        sent.expect("it came as one message");
        self.xid
    }

    pub fn next_xid(&self) -> u32 {
        self.xid.wrapping_add(1)
    }

    fn send_small(&mut self, message: Message) -> u32 {
        self.send(&message).expect("the message is a short one")
    }

    /// The echo carries the time, so that any reply gives the round trip.
    pub fn echo(&mut self, now: Instant) {
        let stamp = (now - self.since).as_micros() as u64;
        self.liveness.ask(now);
        self.send_small(Message::EchoRequest(&stamp.to_be_bytes()));
    }

    /// Asks for what the node needs, and what a relayed controller wants in its role. A slave needs
    /// the master's heartbeats. This also wakes a connection that we dialled.
    pub fn set_async(&mut self, relayed: &AsyncConfig, role: Role) {
        use AsyncKind::{PacketIn, RequestForward, RoleStatus, TableStatus};
        let usual = AsyncConfig::DEFAULT.get(PacketIn, Role::Master);
        let unusual = relayed.get(PacketIn, role).unwrap_or(0) & PacketInReason::INVALID_TTL.bit();
        let mut wanted = AsyncConfig::DEFAULT
            .with(PacketIn, Role::Master, usual.unwrap_or(0) | unusual)
            .with(PacketIn, Role::Slave, PacketInReason::PACKET_OUT.bit())
            .with(RoleStatus, Role::Master, EVERY_ROLE_CHANGE)
            .with(RoleStatus, Role::Slave, EVERY_ROLE_CHANGE);
        for kind in [TableStatus, RequestForward] {
            if let Some(reasons) = relayed.get(kind, role) {
                wanted = wanted.with(kind, Role::Master, reasons);
            }
        }
        self.send_small(Message::SetAsync(wanted));
    }

    pub fn read_generation(&mut self) {
        self.request_role(Role::NoChange, Generation(0));
    }

    pub fn claim(&mut self, generation: Generation) {
        self.request_role(Role::Master, generation);
    }

    /// Leaves the role of a new connection, in which it gets every PACKET_IN.
    pub fn stand_by(&mut self) {
        if self.roles.role == Role::Equal {
            // The switch stores a slave's id too, so repeat the one that it holds.
            let stored = Some(self.roles.generation).filter(|&id| id != Generation::UNSET);
            self.request_role(Role::Slave, stored.unwrap_or(Generation(0)));
        }
    }

    fn request_role(&mut self, role: Role, generation: Generation) {
        let xid = self.send_small(Message::RoleRequest(RoleMessage { role, generation }));
        self.roles.ask(xid, role);
    }

    /// Turns away another protocol at once, rather than wait for the length that it seems to give.
    pub fn check_start(&self, bytes: &[u8]) -> Result<(), Fault> {
        match (self.phase, bytes.get(1)) {
            (Phase::Greeting, Some(&kind)) if kind != MessageType::HELLO.0 => {
                Err(Fault::NotOpenFlow)
            }
            _ => Ok(()),
        }
    }

    /// Takes one message from the switch.
    pub fn handle(
        &mut self,
        now: Instant,
        header: Header,
        message: &Message,
    ) -> Result<Option<Event>, Fault> {
        let was_master = self.roles.is_master();
        let event = match (self.phase, *message) {
            (Phase::Greeting, Message::Hello(hello)) => self.negotiate(now, header, hello)?,
            (Phase::Greeting, _) => return Err(Fault::NotOpenFlow),
            (_, Message::Error(error)) => self.take_error(header.xid, error)?,
            _ if header.version != self.version => return Err(Fault::WrongVersion(header.version)),
            (_, Message::EchoRequest(data)) => {
                let reply = Message::EchoReply(data);
                let sent = reply.encode(self.version, header.xid, &mut self.outbox);
                sent.expect("the reply is as long as the request");
                None
            }
            (_, Message::EchoReply(data)) => {
                let stamp = data.try_into().map(u64::from_be_bytes);
                let elapsed = |at| (now - self.since).saturating_sub(Duration::from_micros(at));
                self.liveness.answer(stamp.map_or(Duration::ZERO, elapsed));
                None
            }
            (Phase::Describing { .. }, Message::FeaturesReply(features)) => {
                if features.auxiliary_id != 0 {
                    return Err(Fault::Auxiliary);
                }
                self.dpid = Some(features.dpid);
                None
            }
            (Phase::Describing { has_role, .. }, Message::PortDescReply { ports, more }) => {
                for port in ports.iter() {
                    self.set_port(&port, port.is_up())?;
                }
                let has_ports = !more;
                self.phase = Phase::Describing {
                    has_ports,
                    has_role,
                };
                None
            }
            (_, Message::PortStatus(status)) => {
                let up = status.reason != PortReason::DELETE && status.port.is_up();
                let changed = self.set_port(&status.port, up)?;
                changed.then_some(Event::PortChanged(status.port.number))
            }
            (_, Message::RoleReply(reply)) => self.take_role(header.xid, reply),
            (_, Message::RoleStatus(status)) => {
                self.roles.update(RoleMessage {
                    role: status.role,
                    generation: status.generation,
                });
                None
            }
            _ => Some(Event::Unhandled),
        };
        Ok(match (self.phase, was_master, self.roles.is_master()) {
            (Phase::Ready, false, true) => Some(Event::BecameMaster),
            (Phase::Ready, true, false) => Some(Event::Deposed),
            (Phase::Ready, ..) => event,
            _ => self.finish_handshake(),
        })
    }

    fn negotiate(
        &mut self,
        now: Instant,
        header: Header,
        hello: Hello,
    ) -> Result<Option<Event>, Fault> {
        let Some(version) = hello.negotiate(header.version, self.offered) else {
            refuse_hello(header, self.offered, &mut self.outbox);
            return Err(Fault::NoCommonVersion(header.version, self.offered));
        };
        self.version = version;
        self.phase = Phase::Describing {
            has_ports: false,
            has_role: false,
        };
        self.send_small(Message::FeaturesRequest);
        self.set_async(&AsyncConfig::EMPTY, Role::Master);
        self.send_small(Message::PortDescRequest);
        self.echo(now);
        self.read_generation();
        Ok(None)
    }

    fn finish_handshake(&mut self) -> Option<Event> {
        let described = Phase::Describing {
            has_ports: true,
            has_role: true,
        };
        let dpid = self.dpid.filter(|_| self.phase == described)?;
        self.phase = Phase::Ready;
        Some(Event::Ready(dpid))
    }

    /// True if anything changed.
    fn set_port(&mut self, port: &Port, up: bool) -> Result<bool, Fault> {
        let info = up.then(|| PortInfo {
            mac: port.mac,
            name: port.name.to_string(),
        });
        let before = match info.clone() {
            Some(info) => self.ports.insert(port.number, info),
            None => self.ports.remove(&port.number),
        };
        match self.ports.len() > MAX_PORTS {
            true => Err(Fault::TooManyPorts),
            false => Ok(before != info),
        }
    }

    fn take_role(&mut self, xid: u32, reply: RoleMessage) -> Option<Event> {
        let (asked, previous) = (self.roles.settle(xid)?, self.roles.generation);
        self.roles.update(reply);
        if let Phase::Describing { has_role, .. } = &mut self.phase {
            *has_role = true;
        }
        (asked == Role::NoChange).then_some(Event::GenerationRead { previous })
    }

    fn take_error(&mut self, xid: u32, error: ErrorMessage) -> Result<Option<Event>, Fault> {
        let about_role = self.roles.settle(xid).is_some();
        let deposed = error.code == ErrorCode::IS_SLAVE;
        // The refusal does not say which id the switch holds, and not every switch sends ROLE_STATUS.
        if about_role && error.code == ErrorCode::ROLE_STALE
            || deposed && self.roles.is_master() && !self.roles.is_waiting()
        {
            self.read_generation();
        } else if about_role || error.code.is_hello_failed() {
            return Err(Fault::Refused(error.to_string()));
        }
        Ok((!about_role && !deposed).then_some(Event::Unhandled))
    }
}
