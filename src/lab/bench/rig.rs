//! The switches, their connections, and what they make of the controllers' messages.

use std::io::{ErrorKind, Read};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

use super::answers::{FlowForm, lone_output};
use super::network::{BACK, Host, ONWARD, Request, Shape, address, blank_frame};
use super::wire::{Wire, packet_in};
use crate::lab::switch::Fence;
use crate::wire::frame::Mac;
use crate::wire::openflow::{
    ErrorCode, ErrorMessage, FlowCommand, FlowMod, Message, MessageType, PacketOut, PortNo, Role,
    RoleMessage, Version, Versions,
};

/// A link drops frames while its far end has this much unsent, which bounds a storm.
const LINK_QUEUE_BYTES: usize = 16 << 20;

/// What became of a test frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It was sent to its destination's port, and to no other.
    Delivered,
    Flooded,
    Misdirected,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub flows: u64,
    /// Flows for a host that lead elsewhere.
    pub wrong_flows: u64,
}

pub struct Switch {
    fence: Fence,
    pub claimed_at: Option<Instant>,
    /// Whether a probe has left by each of its two links.
    pub has_probed: [bool; 2],
    /// The ports that are down.
    down: Option<PortNo>,
    /// The port of the latest flow for a host.
    pub last_flow: Option<PortNo>,
    /// The two latest: a path's last flow differs from the others.
    forms: [FlowForm; 2],
}

pub struct Rig {
    pub shape: Shape,
    controllers: Vec<SocketAddr>,
    offered: Versions,
    poll: Poll,
    /// Each switch's, side by side in the order of the controllers.
    wires: Vec<Option<Wire>>,
    unsent: Vec<usize>,
    pub switches: Vec<Switch>,
    pub counts: Counts,
    /// What came of test frames in the last turn.
    pub fates: Vec<(Request, Fate)>,
    /// Why the latest connection ended.
    pub loss: Option<anyhow::Error>,
    /// When a switch was last asked for its features.
    pub last_known_at: Option<Instant>,
    model: Vec<u8>,
    frame_size: usize,
    events: Option<Events>,
    buffer: Vec<u8>,
}

impl Rig {
    pub fn new(
        shape: Shape,
        controllers: &[SocketAddr],
        offered: Versions,
        frame_size: usize,
    ) -> anyhow::Result<Self> {
        crate::daemon::raise_descriptor_limit()?;
        let mut model = Vec::new();
        packet_in(
            Version::V1_4,
            PortNo(1),
            &blank_frame(frame_size),
            &mut model,
        );
        Ok(Self {
            shape,
            controllers: controllers.to_vec(),
            offered,
            poll: Poll::new()?,
            wires: Vec::new(),
            unsent: Vec::new(),
            switches: Vec::new(),
            counts: Counts::default(),
            fates: Vec::new(),
            loss: None,
            last_known_at: None,
            model,
            frame_size,
            // A turn may write to every switch, so it must be able to read from every one.
            events: Some(Events::with_capacity(
                shape.switches as usize * controllers.len(),
            )),
            buffer: vec![0; 256 << 10],
        })
    }

    /// Connects the next switch to every controller.
    pub fn add_switch(&mut self) -> anyhow::Result<()> {
        for &controller in &self.controllers {
            let mut stream = TcpStream::connect(controller)
                .with_context(|| format!("cannot connect to {controller}"))?;
            stream.set_nodelay(true)?;
            self.poll.registry().register(
                &mut stream,
                Token(self.wires.len()),
                Interest::READABLE | Interest::WRITABLE,
            )?;
            self.wires.push(Some(Wire::new(stream, self.offered)));
        }
        self.switches.push(Switch {
            fence: Fence::default(),
            claimed_at: None,
            has_probed: [false; 2],
            down: None,
            last_flow: None,
            forms: Default::default(),
        });
        Ok(())
    }

    fn wires_of(&self, switch: u32) -> std::ops::Range<usize> {
        switch as usize * self.controllers.len()..(switch as usize + 1) * self.controllers.len()
    }

    /// The switches that every controller has asked the name of.
    pub fn known(&self) -> u32 {
        let is_known = |wires: &&[Option<Wire>]| {
            wires
                .iter()
                .all(|it| it.as_ref().is_some_and(|it| it.is_known))
        };
        self.wires
            .chunks(self.controllers.len())
            .filter(is_known)
            .count() as u32
    }

    /// The index of a switch's master among the controllers.
    pub fn master(&self, switch: u32) -> Option<usize> {
        self.wires[self.wires_of(switch)]
            .iter()
            .position(|it| it.as_ref().is_some_and(|it| it.role == Role::Master))
    }

    #[inline]
    fn wire(&mut self, index: usize) -> Option<&mut Wire> {
        let wire = self.wires[index].as_mut()?;
        if !std::mem::replace(&mut wire.is_queued, true) {
            self.unsent.push(index);
        }
        Some(wire)
    }

    /// A frame from a host comes in at its switch.
    #[inline]
    pub fn request(&mut self, src: Host, dst: Mac, stamp: u64) {
        let (model, size) = (std::mem::take(&mut self.model), self.frame_size);
        for index in self.wires_of(src.switch) {
            if let Some(wire) = self.wire(index).filter(|it| it.role != Role::Slave) {
                address(wire.send_like(&model, size, src.port()), src, dst, stamp);
            }
        }
        self.model = model;
    }

    /// Takes down the link from a switch to the next.
    pub fn cut(&mut self, switch: u32) {
        for (switch, port) in [(switch, ONWARD)]
            .into_iter()
            .chain(self.shape.beyond(switch, ONWARD))
        {
            self.switches[switch as usize].down = Some(port);
            self.wires_of(switch)
                .for_each(|index| _ = self.wire(index).map(|it| it.report_down(switch, port)));
        }
    }

    /// Writes what waits, and reads for at most `patience`. Yields the time at which it woke.
    pub fn turn(&mut self, patience: Duration) -> anyhow::Result<Instant> {
        self.flush();
        self.fates.clear();
        let mut events = self.events.take().expect("a turn puts them back");
        match self.poll.poll(&mut events, Some(patience)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            polled => polled?,
        }
        for event in &events {
            let index = event.token().0;
            if event.is_writable()
                && self.wires[index]
                    .as_ref()
                    .is_some_and(|it| !it.outbox.is_empty())
            {
                self.wire(index);
            }
            if let Err(error) = self.read(index, event.is_readable(), event.is_read_closed()) {
                self.lose(index, error);
            }
        }
        self.events = Some(events);
        Ok(Instant::now())
    }

    fn flush(&mut self) {
        while let Some(index) = self.unsent.pop() {
            if let Some(wire) = &mut self.wires[index] {
                wire.is_queued = false;
                if let Err(error) = wire.flush() {
                    self.lose(index, error.into());
                }
            }
        }
    }

    fn lose(&mut self, index: usize, error: anyhow::Error) {
        let (switch, controller) = (
            index / self.controllers.len() + 1,
            self.controllers[index % self.controllers.len()],
        );
        self.wires[index] = None;
        self.loss =
            Some(error.context(format!("switch {switch} has no connection to {controller}")));
    }

    fn read(&mut self, index: usize, mut is_readable: bool, is_ending: bool) -> anyhow::Result<()> {
        while let Some(wire) = self.wires[index].as_mut().filter(|_| is_readable) {
            let length = match wire.stream.read(&mut self.buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Ok(0) => return Err(anyhow!("the controller closed it")),
                length => length?,
            };
            let (mut inbox, buffer) = (
                std::mem::take(&mut wire.inbox),
                std::mem::take(&mut self.buffer),
            );
            let switch = (index / self.controllers.len()) as u32;
            let fed = inbox.feed(&buffer[..length], |bytes| {
                match self.take_usual(index, switch, bytes) {
                    Some(()) => Ok(()),
                    None => self.take(index, switch, bytes),
                }
            });
            (is_readable, self.buffer) = (length == buffer.len() || is_ending, buffer);
            fed?;
            self.wires[index]
                .iter_mut()
                .for_each(|it| it.inbox = std::mem::take(&mut inbox));
        }
        Ok(())
    }

    #[inline]
    fn take_usual(&mut self, index: usize, switch: u32, bytes: &[u8]) -> Option<()> {
        self.wires[index]
            .as_ref()
            .filter(|it| it.role != Role::Slave)?;
        match MessageType(bytes[1]) {
            MessageType::FLOW_MOD => {
                let (dst, port) = self.switches[switch as usize]
                    .forms
                    .iter()
                    .find_map(|it| it.read(bytes))?;
                self.count_flow(switch, Host::of(dst)?, Some(port));
            }
            MessageType::PACKET_OUT => {
                let (port, frame) = lone_output(bytes)?;
                let request = Request::read(frame)?;
                request
                    .dst
                    .filter(|it| it.switch == switch && it.port() == port)?;
                self.fates.push((request, Fate::Delivered));
            }
            _ => return None,
        }
        Some(())
    }

    #[inline(never)]
    fn take(&mut self, index: usize, switch: u32, bytes: &[u8]) -> anyhow::Result<()> {
        let (shape, offered) = (self.shape, self.offered);
        let (header, message) = Message::decode(bytes)?;
        let wire = self.wires[index].as_mut().expect("it has just been read");
        match message {
            Message::FlowMod(_) | Message::PacketOut(_) if wire.role == Role::Slave => {
                wire.send(
                    header.xid,
                    Message::Error(ErrorMessage::refusing(ErrorCode::IS_SLAVE, bytes)),
                );
            }
            Message::FlowMod(flow) => self.take_flow(switch, &flow, bytes),
            Message::PacketOut(packet) => self.take_packet(switch, &packet),
            Message::Hello(hello) => {
                let version = hello.negotiate(header.version, offered);
                wire.version = version.with_context(|| {
                    format!(
                        "it offers OpenFlow {}, and the switches {offered}",
                        header.version
                    )
                })?;
            }
            Message::Error(error) if error.code.is_hello_failed() => {
                return Err(anyhow!("{error}"));
            }
            Message::RoleRequest(claim) => {
                self.change_role(index, switch, header.xid, claim, bytes)
            }
            Message::FeaturesRequest => {
                self.last_known_at = Some(Instant::now());
                wire.answer(&shape, switch, header, &message)
            }
            _ => wire.answer(&shape, switch, header, &message),
        }
        self.wire(index);
        Ok(())
    }

    fn take_flow(&mut self, switch: u32, flow: &FlowMod, bytes: &[u8]) {
        if let Some(dst) = flow
            .fields
            .eth_dst()
            .and_then(Host::of)
            .filter(|_| flow.command == FlowCommand::ADD)
        {
            let forms = &mut self.switches[switch as usize].forms;
            *forms = [FlowForm::of(bytes, flow).unwrap_or_default(), forms[0]];
            self.count_flow(switch, dst, flow.instructions.outputs().next());
        }
    }

    #[inline]
    fn count_flow(&mut self, switch: u32, dst: Host, port: Option<PortNo>) {
        self.switches[switch as usize].last_flow = port;
        self.counts.flows += 1;
        self.counts.wrong_flows +=
            u64::from(!port.is_some_and(|it| self.shape.leads_to(switch, it, dst)));
    }

    fn take_packet(&mut self, switch: u32, packet: &PacketOut) {
        let (request, mut outputs) = (Request::read(packet.data), packet.actions.outputs());
        let (first, is_many) = (outputs.next(), outputs.next().is_some());
        let is_flood = is_many || matches!(first, Some(PortNo::FLOOD | PortNo::ALL));
        if let Some(request @ Request { src, dst, .. }) = request {
            let is_there = dst.map_or(src.switch, |it| it.switch) == switch;
            let is_right = first
                .zip(dst)
                .is_some_and(|(port, dst)| self.shape.leads_to(switch, port, dst));
            match (is_flood, is_right) {
                (false, true) if is_there => return self.fates.push((request, Fate::Delivered)),
                (true, _) if is_there => self.fates.push((request, Fate::Flooded)),
                (false, false) => return self.fates.push((request, Fate::Misdirected)),
                _ => {}
            }
        }
        for (end, port) in [BACK, ONWARD].into_iter().enumerate() {
            let is_sent = |it| {
                it == port || matches!(it, PortNo::FLOOD | PortNo::ALL) && port != packet.in_port
            };
            let state = &mut self.switches[switch as usize];
            if let Some((next, in_port)) = self.shape.beyond(switch, port)
                && state.down != Some(port)
                && packet.actions.outputs().any(is_sent)
                && self.wires.len() > next as usize * self.controllers.len()
            {
                let is_heard = self.wires[next as usize * self.controllers.len()..]
                    [..self.controllers.len()]
                    .iter()
                    .flatten()
                    .any(|it| it.is_known && it.role != Role::Slave);
                state.has_probed[end] |= request.is_none() && is_heard;
                for index in self.wires_of(next) {
                    if let Some(wire) = self.wire(index).filter(|it| {
                        it.is_known && it.role != Role::Slave && it.outbox.len() < LINK_QUEUE_BYTES
                    }) {
                        packet_in(wire.version, in_port, packet.data, &mut wire.outbox);
                    }
                }
            }
        }
    }

    fn change_role(
        &mut self,
        index: usize,
        switch: u32,
        xid: u32,
        claim: RoleMessage,
        bytes: &[u8],
    ) {
        let present = self.wires[index].as_ref().map_or(Role::Equal, |it| it.role);
        let state = &mut self.switches[switch as usize];
        let (verdict, fence) = (state.fence.admit(present, claim), state.fence);
        if claim.role == Role::Master && verdict.is_ok() {
            state.claimed_at = Some(Instant::now());
            for other in self.wires_of(switch).filter(|&it| it != index) {
                if let Some(wire) = self.wire(other).filter(|it| it.role == Role::Master) {
                    wire.role = Role::Slave;
                    wire.send(0, fence.deposition());
                }
            }
        }
        let wire = self.wire(index).expect("it has just been read");
        wire.role = verdict.map_or(present, |it| it.role);
        let refusal = |code| Message::Error(ErrorMessage::refusing(code, bytes));
        wire.send(xid, verdict.map_or_else(refusal, Message::RoleReply));
    }
}
