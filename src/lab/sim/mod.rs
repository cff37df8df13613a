//! A whole fleet on a virtual clock: the daemon's own nodes, emulated switches, and a network that
//! can be made to misbehave. A seed fixes everything that happens.

mod airtime;
mod fabric;
mod fault;
mod hosts;
mod layout;
mod machine;
mod promises;
pub mod scenario;
pub mod schedule;
mod settle;
mod tcp;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

pub use fabric::MANAGEMENT_NETWORK;
pub use fault::Fault;
pub use layout::{Control, Impairment, Layout, node_id, platform_of};
pub use promises::{Breach, Promise};

use self::airtime::Airtime;
use self::fabric::{Fabric, Way};
use self::layout::radio;
use self::machine::{Input, Machine};
use self::promises::Promises;
use self::tcp::{Connection, Flight, Pipe, Segment};
pub use super::network::dpid;
use super::network::{self, HostId, LinkState, Network, TestFrame};
use super::switch::Config;
use crate::node::{Node, NodeRole};
use crate::wire::peer::proto::Entry;

/// The switches' own timers are all of a second or more.
const SWITCH_TICK: Duration = Duration::from_millis(250);

/// With more, radio links rightly fail now and then, and paths leave them.
const MOST_STEADY_LOSS: f64 = 0.2;

#[derive(Debug)]
enum Event {
    Wake(usize),
    Datagram(usize, Vec<u8>),
    Segment(Pipe, Segment),
    Retransmit(Pipe),
    Redial {
        node: usize,
        switch: usize,
    },
    SwitchTick,
    /// A host sends a frame that only makes work for its master.
    Chatter(usize),
}

pub struct World {
    layout: Layout,
    epoch: Instant,
    now: Duration,
    random: fastrand::Rng,
    /// By time, and then by order of scheduling.
    events: BTreeMap<(Duration, u64), Event>,
    events_scheduled: u64,
    machines: Vec<Machine>,
    network: Network,
    fabric: Fabric,
    connections: BTreeMap<u64, Connection>,
    connections_opened: u64,
    flights: BTreeMap<Pipe, Flight>,
    promises: Promises,
    /// The hosts whose frames are kept for the caller, and those frames.
    taps: Vec<HostId>,
    tapped: Vec<(HostId, Vec<u8>)>,
    /// The PACKET_INs a second that each host causes by itself.
    loads: Vec<f64>,
    frames_sent: u64,
    peer_messages: u64,
    airtime: Airtime,
    journal: BTreeMap<(u32, i64, i64), Entry>,
}

impl World {
    /// Starts every node and switch at time zero.
    pub fn new(layout: Layout, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let platforms = 0..layout.platforms();
        let mut network = Network::new();
        for dpid in platforms.clone().map(dpid) {
            network.add_switch(Config::new(dpid));
            network.add_host(network.free_port(dpid));
        }
        if layout.control == Control::Radio {
            platforms
                .clone()
                .for_each(|it| network.add_radio(radio(it)));
        }
        for link in &layout.topology.links {
            let [a, b] = [link.a, link.b].map(|it| network.free_port(dpid(it)));
            match layout.control {
                Control::Radio => {
                    network.set_radio_link(radio(link.a), radio(link.b), LinkState::Up)
                }
                _ => network.add_link(a, b),
            }
        }
        let drift = layout.impairment.drift;
        let machine = |_| Machine::new(1.0 + drift * (random.f64() * 2.0 - 1.0));
        let mut world = Self {
            machines: platforms.clone().map(machine).collect(),
            fabric: Fabric::new(&layout),
            loads: vec![0.0; layout.platforms()],
            layout,
            // Only differences from it are ever used.
            epoch: Instant::now(),
            now: Duration::ZERO,
            random,
            events: BTreeMap::new(),
            events_scheduled: 0,
            network,
            connections: BTreeMap::new(),
            connections_opened: 0,
            flights: BTreeMap::new(),
            promises: Promises::default(),
            taps: Vec::new(),
            tapped: Vec::new(),
            frames_sent: 0,
            peer_messages: 0,
            airtime: Airtime::default(),
            journal: BTreeMap::new(),
        };
        if world.layout.control == Control::Radio && world.layout.impairment.loss > MOST_STEADY_LOSS
        {
            world.promises.note_disturbance();
        }
        for switch in platforms {
            world.start(switch);
            for node in world.layout.controllers(switch) {
                world.schedule(Duration::ZERO, Event::Redial { node, switch });
            }
        }
        world.schedule(SWITCH_TICK, Event::SwitchTick);
        world
    }

    pub fn now(&self) -> Duration {
        self.now
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn network(&self) -> &Network {
        &self.network
    }

    /// Changes the data plane by hand.
    pub fn with_network<T>(&mut self, change: impl FnOnce(&mut Network, Instant) -> T) -> T {
        self.promises.note_disturbance();
        let result = change(&mut self.network, self.epoch + self.now);
        self.drain_network();
        result
    }

    /// Changes links' delays, as movement does. `None` takes a link out of range.
    pub fn move_links(
        &mut self,
        links: impl IntoIterator<Item = (usize, usize, Option<Duration>)>,
    ) {
        for (a, b, delay) in links {
            self.fabric.set_delay(a, b, delay);
        }
        self.update_data_links();
        self.drain_network();
    }

    /// A node that is running, and not frozen.
    pub fn node(&self, platform: usize) -> Option<&Node> {
        let machine = &self.machines[platform];
        machine.node.as_deref().filter(|_| machine.frozen.is_none())
    }

    /// The running nodes that take themselves for masters.
    pub fn masters(&self) -> Vec<usize> {
        let is_master = |&it: &usize| {
            self.node(it)
                .is_some_and(|it| it.role() == NodeRole::Master)
        };
        (0..self.layout.platforms()).filter(is_master).collect()
    }

    /// A master that says that it is overloaded.
    pub fn overloaded(&self) -> Option<usize> {
        let is_overloaded = |&it: &usize| self.node(it).is_some_and(|it| it.status().overloaded);
        self.masters().into_iter().find(is_overloaded)
    }

    /// The node that a switch takes for its master.
    pub fn master_of(&self, switch: usize) -> Option<usize> {
        let connection = self.network.switch(dpid(switch)).master()?;
        let connection = self.connections.get(&connection.0)?;
        connection.at_node.map(|_| connection.node)
    }

    /// Whether a running node could talk to a switch.
    pub fn reaches(&self, node: usize, switch: usize) -> bool {
        self.node(node).is_some() && self.fabric.switch_way(node, switch).is_some()
    }

    /// Whether a node [`reaches`](Self::reaches) a switch, or has routes to it that a silent node left behind.
    pub fn talks_to(&self, node: usize, switch: usize) -> bool {
        let is_routed = || {
            self.route(node, switch)
                .and(self.route(switch, node))
                .is_some()
        };
        self.reaches(node, switch)
            || self.layout.control == Control::Radio
                && !self.fabric.cut_from_switches.contains(&node)
                && is_routed()
    }

    /// The platforms that a packet passes after the first, on the nodes' own routes.
    pub fn route(&self, from: usize, to: usize) -> Option<Vec<usize>> {
        Some(
            self.fabric
                .routed(from, to)?
                .iter()
                .map(|&(_, next, _)| next)
                .collect(),
        )
    }

    /// The messages that nodes have sent each other so far.
    pub fn peer_messages(&self) -> u64 {
        self.peer_messages
    }

    /// The first promise that broke, of those that are checked on every packet.
    pub fn verdict(&self) -> Result<(), Breach> {
        self.promises.verdict()
    }

    pub fn run_for(&mut self, time: Duration) {
        let end = self.now + time;
        while let Some(next) = self.events.first_entry().filter(|it| it.key().0 <= end) {
            let ((at, _), event) = next.remove_entry();
            self.now = at;
            self.handle(event);
            if self.promises.is_broken() {
                // A storm would only grow.
                self.events.clear();
            }
        }
        self.now = end;
    }

    /// Runs until `condition` holds, and yields how long that took, to a tenth of a millisecond.
    pub fn run_until(
        &mut self,
        limit: Duration,
        mut condition: impl FnMut(&Self) -> bool,
    ) -> Option<Duration> {
        let start = self.now;
        while !condition(self) {
            if self.now - start >= limit {
                return None;
            }
            self.run_for(Duration::from_micros(100));
        }
        Some(self.now - start)
    }

    fn schedule(&mut self, after: Duration, event: Event) {
        self.events_scheduled += 1;
        self.events
            .insert((self.now + after, self.events_scheduled), event);
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Wake(platform) => self.wake(platform),
            Event::Datagram(to, bytes) => self.deliver(to, Input::Peer(bytes)),
            Event::Segment(pipe, segment) => self.take_segment(pipe, segment),
            Event::Retransmit(pipe) => self.retransmit(pipe),
            Event::Redial { node, switch } => self.open(node, switch, None),
            Event::Chatter(host) => self.chatter(host),
            Event::SwitchTick => {
                self.network.handle_timeout(self.epoch + self.now);
                self.drain_network();
                self.schedule(SWITCH_TICK, Event::SwitchTick);
            }
        }
    }

    fn drain_network(&mut self) {
        while let Some(event) = self.network.poll_event() {
            match event {
                network::Event::Bytes {
                    connection, bytes, ..
                } => {
                    self.send_segment(Pipe::FromSwitch(connection.0), Segment::Bytes(bytes));
                }
                network::Event::Closed { connection, .. } => {
                    self.send_segment(Pipe::FromSwitch(connection.0), Segment::Close);
                    self.end_at_switch(connection.0);
                }
                network::Event::Delivered { host, frame } if self.taps.contains(&host) => {
                    self.tapped.push((host, frame));
                }
                network::Event::Delivered { host, frame } => {
                    if let Some(frame) = TestFrame::parse(&frame) {
                        self.promises.check_delivery(self.now, frame, host);
                    }
                }
                network::Event::Loop { at, .. } => {
                    let how = format!("a frame went round a loop through switch {}", at.switch);
                    self.report(Promise::NoStorm, how);
                }
            }
        }
    }

    fn loses_packet(&mut self, way: Way) -> bool {
        let loss = self.layout.impairment.loss;
        loss > 0.0 && (0..way.links).any(|_| self.random.f64() < loss)
    }

    fn jitter(&mut self, way: Way) -> Duration {
        let most = self.layout.impairment.jitter * way.links.min(1);
        most.mul_f64(self.random.f64())
    }
}
