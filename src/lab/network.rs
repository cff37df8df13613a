//! Emulated switches joined by links, with hosts on their ports. Frames cross it in no time.
//!
//! After any call that takes `&mut self`, drain [`Network::poll_event`] and read
//! [`Network::next_deadline`] again. A dpid or host that was never added is a bug in the caller,
//! and panics.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use super::switch::{Config, ConnectionId, Direction, Output, Switch};
pub use super::test_frame::TestFrame;
use crate::wire::frame::Mac;
use crate::wire::openflow::{Dpid, PortNo};

/// The dpid of a topology's switch. They count from 1, as Mininet's do.
pub fn dpid(index: usize) -> Dpid {
    Dpid(index as u64 + 1)
}

/// A port of a switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Endpoint {
    pub switch: Dpid,
    pub port: PortNo,
}

impl Endpoint {
    pub const fn new(dpid: u64, port: u32) -> Self {
        Self {
            switch: Dpid(dpid),
            port: PortNo(port),
        }
    }
}

/// Hosts are numbered from 0, in the order they were added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostId(pub usize);

impl HostId {
    /// An address for the host, from 02:00:00:00:00:01 up. It may send from any other too.
    pub const fn mac(self) -> Mac {
        Mac::from_u64(0x02 << 40 | (self.0 as u64 + 1))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkState {
    Up,
    /// Cut like a cable: both switches report their port down.
    Down,
    /// Cut like a radio link: frames vanish and the ports stay up.
    Silent,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// One or more whole messages for a controller.
    Bytes {
        switch: Dpid,
        connection: ConnectionId,
        bytes: Vec<u8>,
    },
    /// The switch has closed a controller's connection.
    Closed {
        switch: Dpid,
        connection: ConnectionId,
    },
    Delivered {
        host: HostId,
        frame: Vec<u8>,
    },
    /// A frame reached the hop limit here, and was dropped with all its copies still in flight.
    Loop {
        at: Endpoint,
        frame: Vec<u8>,
    },
}

#[derive(Clone, Copy)]
enum Attachment {
    Host(HostId),
    Link { peer: Endpoint, state: LinkState },
    Radio,
}

struct Device {
    switch: Switch,
    is_powered: bool,
}

/// A frame that is leaving a port, after passing `hops` switches.
struct InFlight {
    from: Endpoint,
    frame: Vec<u8>,
    hops: usize,
}

#[derive(Default)]
pub struct Network {
    devices: BTreeMap<Dpid, Device>,
    attachments: BTreeMap<Endpoint, Attachment>,
    /// For each radio, the others that it has ever been linked to.
    radio_links: BTreeMap<Endpoint, BTreeMap<Endpoint, LinkState>>,
    hosts: Vec<Endpoint>,
    in_flight: Vec<InFlight>,
    events: VecDeque<Event>,
}

impl Network {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn add_switch(&mut self, config: Config) {
        let device = Device {
            switch: Switch::new(config),
            is_powered: true,
        };
        let is_new = self.devices.insert(config.dpid, device).is_none();
        assert!(is_new, "switch {} was added twice", config.dpid);
    }

    /// Joins two free ports, adding them to their switches.
    pub fn add_link(&mut self, a: Endpoint, b: Endpoint) {
        self.attach(
            a,
            Attachment::Link {
                peer: b,
                state: LinkState::Up,
            },
        );
        self.attach(
            b,
            Attachment::Link {
                peer: a,
                state: LinkState::Up,
            },
        );
    }

    /// Makes a free port a radio. Every other radio that it is linked to hears all that it sends.
    pub fn add_radio(&mut self, at: Endpoint) {
        self.attach(at, Attachment::Radio);
    }

    /// A radio's port stays up, whatever the state.
    pub fn set_radio_link(&mut self, a: Endpoint, b: Endpoint, state: LinkState) {
        for (near, far) in [(a, b), (b, a)] {
            self.radio_links.entry(near).or_default().insert(far, state);
        }
    }

    /// Puts a host on a free port, adding the port to its switch.
    pub fn add_host(&mut self, at: Endpoint) -> HostId {
        let host = HostId(self.hosts.len());
        self.hosts.push(at);
        self.attach(at, Attachment::Host(host));
        host
    }

    /// Moves a host to a free port. The port that it leaves goes down.
    pub fn move_host(&mut self, host: HostId, to: Endpoint) {
        let from = std::mem::replace(&mut self.hosts[host.0], to);
        self.attachments.remove(&from);
        self.update_carrier(from);
        self.attach(to, Attachment::Host(host));
    }

    /// Cuts or mends the link that has `end` as one of its ends.
    pub fn set_link(&mut self, end: Endpoint, state: LinkState) {
        let Some(&Attachment::Link { peer, .. }) = self.attachments.get(&end) else {
            panic!("{end:?} is not the end of a link");
        };
        for (near, far) in [(end, peer), (peer, end)] {
            self.attachments
                .insert(near, Attachment::Link { peer: far, state });
            self.update_carrier(near);
        }
    }

    /// A switch that is off loses its state, refuses connections and carries nothing. Its
    /// neighbours see their ports go down, except on links that are [`LinkState::Silent`].
    pub fn set_powered(&mut self, dpid: Dpid, is_powered: bool) {
        let device = self.device(dpid);
        device.is_powered = is_powered;
        if !is_powered {
            device.switch.restart();
            self.collect(dpid, 0);
        }
        let ends: Vec<_> = self
            .links()
            .filter(|(a, b, _)| a.switch == dpid || b.switch == dpid)
            .collect();
        for (a, b, _) in ends {
            self.update_carrier(a);
            self.update_carrier(b);
        }
    }

    /// The switch closes its connections, and forgets its flows and generation id.
    pub fn restart_switch(&mut self, dpid: Dpid) {
        self.device(dpid).switch.restart();
        self.collect(dpid, 0);
    }

    /// A controller's connection has opened. A switch that is off closes it at once.
    pub fn connect(
        &mut self,
        now: Instant,
        switch: Dpid,
        connection: ConnectionId,
        direction: Direction,
    ) {
        if !self.device(switch).is_powered {
            return self.events.push_back(Event::Closed { switch, connection });
        }
        self.with_switch(now, switch, |switch| {
            switch.connect(now, connection, direction)
        });
    }

    /// Bytes have arrived from a controller.
    pub fn receive(&mut self, now: Instant, switch: Dpid, connection: ConnectionId, bytes: &[u8]) {
        self.with_switch(now, switch, |switch| switch.receive(now, connection, bytes));
    }

    /// The controller's end of a connection has closed.
    pub fn disconnect(&mut self, switch: Dpid, connection: ConnectionId) {
        self.device(switch).switch.disconnect(connection);
    }

    pub fn send(&mut self, now: Instant, host: HostId, frame: &[u8]) {
        let at = self.hosts[host.0];
        self.with_switch(now, at.switch, |switch| {
            switch.receive_frame(now, at.port, frame)
        });
    }

    /// Does anything to one switch, and then carries the frames that it sent.
    pub fn with_switch<T>(
        &mut self,
        now: Instant,
        dpid: Dpid,
        act: impl FnOnce(&mut Switch) -> T,
    ) -> T {
        let result = act(&mut self.device(dpid).switch);
        self.collect(dpid, 0);
        self.carry(now);
        result
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.switches().filter_map(Switch::next_deadline).min()
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        let is_due = |switch: &&Switch| switch.next_deadline().is_some_and(|at| at <= now);
        for dpid in self
            .switches()
            .filter(is_due)
            .map(Switch::dpid)
            .collect::<Vec<_>>()
        {
            self.with_switch(now, dpid, |switch| switch.handle_timeout(now));
        }
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    pub fn switch(&self, dpid: Dpid) -> &Switch {
        &self.devices[&dpid].switch
    }

    pub fn switches(&self) -> impl ExactSizeIterator<Item = &Switch> {
        self.devices.values().map(|device| &device.switch)
    }

    /// Every host, with its port.
    pub fn hosts(&self) -> impl ExactSizeIterator<Item = (HostId, Endpoint)> {
        self.hosts
            .iter()
            .enumerate()
            .map(|(index, &at)| (HostId(index), at))
    }

    /// Every link once.
    pub fn links(&self) -> impl Iterator<Item = (Endpoint, Endpoint, LinkState)> {
        let cables = self
            .attachments
            .iter()
            .filter_map(|(&end, attachment)| match *attachment {
                Attachment::Link { peer, state } => Some((end, peer, state)),
                _ => None,
            });
        let radios = self.radio_links.iter();
        let radios = radios
            .flat_map(|(&end, peers)| peers.iter().map(move |(&peer, &state)| (end, peer, state)));
        cables.chain(radios).filter(|(end, peer, _)| end < peer)
    }

    /// The port after the switch's highest.
    pub fn free_port(&self, switch: Dpid) -> Endpoint {
        let ports = self
            .switch(switch)
            .ports()
            .filter(|(port, _)| !port.is_reserved());
        Endpoint {
            switch,
            port: PortNo(ports.last().map_or(1, |(highest, _)| highest.0 + 1)),
        }
    }

    fn device(&mut self, dpid: Dpid) -> &mut Device {
        self.devices
            .get_mut(&dpid)
            .unwrap_or_else(|| panic!("there is no switch {dpid}"))
    }

    fn attach(&mut self, at: Endpoint, attachment: Attachment) {
        let was_free = self.attachments.insert(at, attachment).is_none();
        assert!(was_free, "{at:?} is in use");
        self.device(at.switch).switch.add_port(at.port);
        self.update_carrier(at);
    }

    fn update_carrier(&mut self, at: Endpoint) {
        let has_carrier = match self.attachments.get(&at).copied() {
            Some(Attachment::Link {
                peer,
                state: LinkState::Up,
            }) => self.device(peer.switch).is_powered,
            Some(
                Attachment::Link {
                    state: LinkState::Silent,
                    ..
                }
                | Attachment::Host(_)
                | Attachment::Radio,
            ) => true,
            Some(Attachment::Link {
                state: LinkState::Down,
                ..
            })
            | None => false,
        };
        self.device(at.switch)
            .switch
            .set_port_up(at.port, has_carrier);
        self.collect(at.switch, 0);
    }

    /// Takes a switch's outputs. Its frames had passed `hops` switches before it.
    fn collect(&mut self, switch: Dpid, hops: usize) {
        let device = self
            .devices
            .get_mut(&switch)
            .expect("the switch was just driven");
        let first_new = self.in_flight.len();
        while let Some(output) = device.switch.poll_output() {
            match output {
                Output::Bytes { connection, bytes } => self.events.push_back(Event::Bytes {
                    switch,
                    connection,
                    bytes,
                }),
                Output::Close { connection } => {
                    self.events.push_back(Event::Closed { switch, connection })
                }
                Output::Frame { port, frame } => {
                    self.in_flight.push(InFlight {
                        from: Endpoint { switch, port },
                        frame,
                        hops: hops + 1,
                    });
                }
            }
        }
        // They are popped from the end, and must leave in order.
        self.in_flight[first_new..].reverse();
    }

    /// Goes depth first, so that a storm meets the hop limit before it has multiplied.
    fn carry(&mut self, now: Instant) {
        // A frame that crosses every link both ways has not yet had to repeat itself.
        let hop_limit = self.attachments.len() + 1;
        while let Some(InFlight { from, frame, hops }) = self.in_flight.pop() {
            match self.attachments.get(&from).copied() {
                Some(Attachment::Host(host)) => {
                    self.events.push_back(Event::Delivered { host, frame })
                }
                Some(
                    Attachment::Link {
                        state: LinkState::Up,
                        ..
                    }
                    | Attachment::Radio,
                ) if hops > hop_limit => {
                    self.in_flight.retain(|other| other.hops == 1);
                    self.events.push_back(Event::Loop { at: from, frame });
                }
                Some(Attachment::Link {
                    peer,
                    state: LinkState::Up,
                }) => self.arrive(now, peer, &frame, hops),
                Some(Attachment::Radio) => {
                    let links = self.radio_links.get(&from).into_iter().flatten();
                    let hearers = links.filter(|(_, state)| **state == LinkState::Up);
                    for peer in hearers.map(|(&peer, _)| peer).collect::<Vec<_>>() {
                        self.arrive(now, peer, &frame, hops);
                    }
                }
                _ => {}
            }
        }
    }

    fn arrive(&mut self, now: Instant, at: Endpoint, frame: &[u8], hops: usize) {
        self.device(at.switch)
            .switch
            .receive_frame(now, at.port, frame);
        self.collect(at.switch, hops);
    }
}
