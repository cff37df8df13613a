//! Plays any number of controllers to a switch.

use greylag::lab::network::TestFrame;
use greylag::lab::switch::Direction;
use greylag::wire::frame::Mac;
use greylag::wire::openflow::*;

use crate::device::{Device, Emulated, OpenVswitch, PORTS};

pub const A: Mac = Mac([2, 0, 0, 0, 0, 0xa]);
pub const B: Mac = Mac([2, 0, 0, 0, 0, 0xb]);
pub const FRAME: TestFrame = TestFrame::unicast(A, B, 7);
pub const XID: u32 = 0x1234;
const SETTLING_XID: u32 = u32::MAX;

/// A controller's connection.
#[derive(Clone, Copy)]
pub struct Controller(pub usize);

/// One message from the switch.
#[derive(PartialEq)]
pub struct Received(Vec<u8>);

impl Received {
    pub fn header(&self) -> Header {
        Header::decode(&self.0).unwrap()
    }

    pub fn message(&self) -> Message<'_> {
        Message::decode(&self.0).unwrap().1
    }

    pub fn error(&self) -> Option<ErrorCode> {
        match self.message() {
            Message::Error(error) => Some(error.code),
            _ => None,
        }
    }

    #[track_caller]
    pub fn packet_in(&self) -> PacketIn<'_> {
        match self.message() {
            Message::PacketIn(packet) => packet,
            other => panic!("not a PACKET_IN: {other:?}"),
        }
    }
}

impl std::fmt::Debug for Received {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.message().fmt(f)
    }
}

/// What scenarios check of an installed flow.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Installed {
    pub cookie: u64,
    pub outputs: Vec<PortNo>,
    pub packets: u64,
    pub bytes: u64,
}

pub fn output(port: PortNo) -> InstructionsBuf {
    applying(ActionsBuf::new().output(port))
}

pub fn applying(actions: ActionsBuf) -> InstructionsBuf {
    InstructionsBuf::new().apply(actions.view())
}

pub struct Bench {
    pub device: Box<dyn Device>,
    pub version: Version,
    unread: Vec<Vec<u8>>,
}

impl Bench {
    pub fn emulated(version: Version) -> Self {
        Self {
            device: Box::new(Emulated::new(version)),
            version,
            unread: Vec::new(),
        }
    }

    pub fn open_vswitch(version: Version) -> Option<Self> {
        Some(Self {
            device: Box::new(OpenVswitch::start(version)?),
            version,
            unread: Vec::new(),
        })
    }

    /// Opens a connection and reads the switch's HELLO, without answering it.
    pub fn open(&mut self, direction: Direction) -> (Controller, Received) {
        let controller = Controller(self.unread.len());
        self.device.open(direction);
        self.unread.push(Vec::new());
        (
            controller,
            self.next(controller).expect("the switch says hello"),
        )
    }

    pub fn connect_as(&mut self, direction: Direction) -> Controller {
        let (controller, _) = self.open(direction);
        self.tell(
            controller,
            Message::Hello(Hello::offering(Versions::only(self.version))),
        );
        controller
    }

    pub fn connect(&mut self) -> Controller {
        self.connect_as(Direction::Active)
    }

    pub fn send(&mut self, from: Controller, message: Message<'_>) {
        self.device
            .write(from.0, &message.to_vec(self.version, XID).unwrap());
    }

    /// The next message, or `None` if the switch closes the connection instead.
    pub fn next(&mut self, to: Controller) -> Option<Received> {
        let unread = &mut self.unread[to.0];
        loop {
            if let Some(length) = next_message(unread).unwrap().map(<[u8]>::len) {
                let received = Received(unread.drain(..length).collect());
                let Header { version, xid, .. } = received.header();
                assert_eq!(
                    received.message().to_vec(version, xid).unwrap(),
                    received.0,
                    "{received:?}"
                );
                return Some(received);
            }
            match self.device.read(to.0) {
                bytes if bytes.is_empty() => return None,
                bytes => unread.extend(bytes),
            }
        }
    }

    /// Everything that the switch has for a controller.
    ///
    /// A PACKET_IN may trail the reply to a barrier, but not by more than a turn of the main loop.
    pub fn drain(&mut self, to: Controller) -> Vec<Received> {
        let mut messages = Vec::new();
        for is_second in [false, true] {
            if is_second {
                self.device.finish_turn();
            }
            self.device.write(
                to.0,
                &Message::BarrierRequest
                    .to_vec(self.version, SETTLING_XID)
                    .unwrap(),
            );
            loop {
                match self.next(to).expect("the connection stays open") {
                    barrier if barrier.header().xid == SETTLING_XID => break,
                    other => messages.push(other),
                }
            }
        }
        messages
    }

    #[track_caller]
    pub fn expect_one(&mut self, to: Controller) -> Received {
        let message = self.next(to).expect("the connection stays open");
        self.expect_nothing(to);
        message
    }

    #[track_caller]
    pub fn expect_nothing(&mut self, to: Controller) {
        assert_eq!(self.drain(to), []);
    }

    /// Sends a message that has no answer.
    #[track_caller]
    pub fn tell(&mut self, from: Controller, message: Message<'_>) {
        self.send(from, message);
        self.expect_nothing(from);
    }

    #[track_caller]
    pub fn ask(&mut self, from: Controller, message: Message<'_>) -> Received {
        self.send(from, message);
        let answer = self.expect_one(from);
        assert_eq!(answer.header().xid, XID);
        answer
    }

    #[track_caller]
    pub fn expect_refusal(&mut self, from: Controller, message: Message<'_>, code: ErrorCode) {
        assert_eq!(self.ask(from, message).error(), Some(code), "{message:?}");
    }

    /// Returns the role and the generation id that the switch confirms.
    #[track_caller]
    pub fn claim(
        &mut self,
        from: Controller,
        role: Role,
        generation: u64,
    ) -> Result<(Role, u64), ErrorCode> {
        let request = RoleMessage {
            role,
            generation: Generation(generation),
        };
        match self.ask(from, Message::RoleRequest(request)).message() {
            Message::RoleReply(reply) => Ok((reply.role, reply.generation.0)),
            Message::Error(error) => Err(error.code),
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    pub fn role(&mut self, of: Controller) -> (Role, u64) {
        self.claim(of, Role::NoChange, 0).unwrap()
    }

    #[track_caller]
    pub fn change(&mut self, from: Controller, change: FlowMod<'_>) {
        self.tell(from, Message::FlowMod(change));
    }

    /// Adds a flow with one output, and its priority as its cookie.
    #[track_caller]
    pub fn add(&mut self, from: Controller, priority: u16, fields: MatchBuf, port: PortNo) {
        let cookie = priority.into();
        self.change(
            from,
            FlowMod {
                priority,
                cookie,
                ..FlowMod::add(fields.view(), output(port).view())
            },
        );
    }

    #[track_caller]
    pub fn add_table_miss(&mut self, from: Controller) {
        self.add(from, 0, MatchBuf::new(), PortNo::CONTROLLER);
    }

    /// The entries of a reply that has one part.
    #[track_caller]
    pub fn statistics(&mut self, to: Controller, asked: StatisticsRequest) -> Vec<u8> {
        let (kind, body) = (MessageType::MULTIPART_REQUEST, &asked.body());
        match self.ask(to, Message::Other { kind, body }).message() {
            Message::Other { body, .. } => body[8..].to_vec(),
            other => panic!("{other:?}"),
        }
    }

    /// The flows that pass a filter, by cookie.
    pub fn flows(&mut self, to: Controller, filter: FlowStatsRequest<'_>) -> Vec<Installed> {
        self.device.flush_caches();
        let reply = self.ask(to, Message::FlowStatsRequest(filter));
        let Message::FlowStatsReply { flows, more: false } = reply.message() else {
            panic!("{reply:?}")
        };
        let mut installed: Vec<_> = (flows.iter())
            .map(
                |FlowStats {
                     cookie,
                     instructions,
                     packets,
                     bytes,
                     ..
                 }| Installed {
                    cookie,
                    outputs: instructions.outputs().collect(),
                    packets,
                    bytes,
                },
            )
            .collect();
        installed.sort();
        installed
    }

    pub fn cookies(&mut self, to: Controller) -> Vec<u64> {
        self.flows(to, FlowStatsRequest::ALL)
            .iter()
            .map(|flow| flow.cookie)
            .collect()
    }

    /// The frames that have left the switch, by port. The controller must hear nothing meanwhile.
    #[track_caller]
    pub fn transmitted(&mut self, witness: Controller) -> Vec<(u32, Vec<u8>)> {
        self.expect_nothing(witness);
        let from = |port| {
            self.device
                .transmitted(port)
                .into_iter()
                .map(move |frame| (port, frame))
        };
        PORTS.into_iter().flat_map(from).collect()
    }

    /// Where a frame leaves, and as what.
    #[track_caller]
    pub fn forward(
        &mut self,
        witness: Controller,
        port: u32,
        frame: TestFrame,
    ) -> Vec<(u32, TestFrame)> {
        self.device.inject(port, &frame.to_vec());
        let left = self.transmitted(witness).into_iter();
        left.map(|(port, frame)| (port, TestFrame::parse(&frame).unwrap()))
            .collect()
    }

    /// The ports that a frame leaves by, unchanged.
    #[track_caller]
    pub fn exits(&mut self, witness: Controller, port: u32, frame: &[u8]) -> Vec<u32> {
        self.device.inject(port, frame);
        let (ports, frames): (_, Vec<_>) = self.transmitted(witness).into_iter().unzip();
        assert!(frames.iter().all(|left| left == frame), "{frames:?}");
        ports
    }
}
