//! The benchmark's switches, and their connections to the controllers.

mod messages;

use std::io::{ErrorKind, Read};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

use super::answers::FlowForm;
use super::network::{Host, ONWARD, Request, Shape, address, blank_frame};
use super::wire::{Wire, packet_in};
use crate::lab::switch::Fence;
use crate::wire::frame::Mac;
use crate::wire::openflow::{PortNo, Role, Version, Versions};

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
    /// The port whose link has been cut.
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
    /// The wires to write to at the next turn.
    unsent: Vec<usize>,
    pub switches: Vec<Switch>,
    pub counts: Counts,
    /// What came of test frames in the last turn.
    pub fates: Vec<(Request, Fate)>,
    /// Why the latest connection ended.
    pub disconnection: Option<anyhow::Error>,
    /// When a switch was last asked for its features.
    pub last_known_at: Option<Instant>,
    /// A PACKET_IN that each request is copied from.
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
            disconnection: None,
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

    /// A wire that is about to be sent on, and so is queued for writing.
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
                self.disconnect(index, error);
            }
        }
        self.events = Some(events);
        Ok(Instant::now())
    }

    /// Fails if a connection has ended since the last call.
    pub fn check_connections(&mut self) -> anyhow::Result<()> {
        self.disconnection.take().map_or(Ok(()), Err)
    }

    fn flush(&mut self) {
        while let Some(index) = self.unsent.pop() {
            if let Some(wire) = &mut self.wires[index] {
                wire.is_queued = false;
                if let Err(error) = wire.flush() {
                    self.disconnect(index, error.into());
                }
            }
        }
    }

    fn disconnect(&mut self, index: usize, error: anyhow::Error) {
        let (switch, controller) = (
            index / self.controllers.len() + 1,
            self.controllers[index % self.controllers.len()],
        );
        self.wires[index] = None;
        self.disconnection =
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
}
