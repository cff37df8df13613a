//! Real nodes and emulated switches on a virtual clock, with every wire open to a forger.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use greylag::lab::network::{self, LinkState, Network};
use greylag::lab::sim::{Control, Layout, dpid, node_id, platform_of};
use greylag::lab::switch::{self, Config, Direction};
use greylag::node::{ConnectionId, Node, Output, Settings, Transmit, tiebreak};
use greylag::station;
use greylag::wire::openflow::{Dpid, Version, Versions};
use greylag::wire::peer::Purpose;
use greylag::wire::peer::proto::Envelope;
use greylag::wire::vrrp::Advert;

use super::connection::{Connection, messages};
use super::controller;
use super::peers::Peers;

const LATENCY: Duration = Duration::from_micros(200);
/// How often switches run their timers, and dial the nodes that they have lost.
const TICK: Duration = Duration::from_millis(250);
/// Forged links can start a storm, so a run ends after this many events.
const MOST_EVENTS: usize = 6000;
/// One step may make work for the next, but not for ever.
const MOST_STEPS_AT_ONCE: usize = 16;
const CONTROLLER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 6633);

enum Event {
    Peer(usize, Vec<u8>),
    ToNode(u64, Vec<u8>),
    FromNode(u64, Vec<u8>),
    Closed(u64),
    Tick,
}

pub struct Rig {
    pub layout: Layout,
    pub now: Instant,
    pub peers: Peers,
    pub connections: BTreeMap<u64, Connection>,
    /// The nodes that no other hears.
    pub is_cut: Vec<bool>,
    is_relay: bool,
    nodes: Vec<Option<Node>>,
    network: Network,
    events: BTreeMap<(Instant, u64), Event>,
    events_left: usize,
    last_serial: u64,
}

impl Rig {
    pub fn new(layout: Layout, is_relay: bool) -> Self {
        let platforms = 0..layout.platforms();
        let mut rig = Self {
            now: Instant::now(),
            peers: Peers::new(layout.settings(0, 0).key),
            connections: BTreeMap::new(),
            is_cut: vec![false; platforms.len()],
            is_relay,
            nodes: platforms.clone().map(|_| None).collect(),
            network: network(&layout),
            events: BTreeMap::new(),
            events_left: MOST_EVENTS,
            last_serial: 0,
            layout,
        };
        platforms.for_each(|it| rig.start(it));
        rig.schedule(Duration::ZERO, Event::Tick);
        rig
    }

    pub fn settings(&self, platform: usize, boot: u64) -> Settings {
        Settings {
            relay: self.is_relay.then_some(CONTROLLER),
            ..self.layout.settings(platform, boot)
        }
    }

    pub fn start(&mut self, platform: usize) {
        self.stop(platform);
        let boot = self.serial();
        let settings = self.settings(platform, boot);
        let station = settings.partner.map(|partner| station::Settings {
            partner: Some(partner.0),
            advert: Advert {
                vrid: 1,
                priority: 100,
                interval: settings.timing.echo_interval,
                addresses: Vec::new(),
            },
            switches: [dpid(0)].into(),
            services: Vec::new(),
            checks: Vec::new(),
            freshness: 0,
            tiebreak: tiebreak(node_id(platform)),
        });
        self.nodes[platform] = Some(Node::new(self.now, &settings, station));
    }

    pub fn stop(&mut self, platform: usize) {
        self.nodes[platform] = None;
        let own = self
            .connections
            .iter()
            .filter(|(_, it)| it.platform == platform);
        for id in own.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.close(id);
        }
    }

    /// Does something to a running node, and carries out what comes of it.
    pub fn with_node<T>(
        &mut self,
        platform: usize,
        act: impl FnOnce(&mut Node, Instant) -> T,
    ) -> Option<T> {
        let node = self.nodes.get_mut(platform)?.as_mut()?;
        node.wake(self.now);
        let result = act(node, self.now);
        while let Some(output) = self.nodes[platform].as_mut().and_then(Node::poll_output) {
            self.carry_out(platform, output);
        }
        Some(result)
    }

    pub fn with_network(&mut self, act: impl FnOnce(&mut Network, Instant)) {
        act(&mut self.network, self.now);
        while let Some(event) = self.network.poll_event() {
            let event = match event {
                network::Event::Bytes {
                    connection, bytes, ..
                } => Event::ToNode(connection.0, bytes),
                network::Event::Closed { connection, .. } => Event::Closed(connection.0),
                network::Event::Delivered { .. } | network::Event::Loop { .. } => continue,
            };
            self.schedule(LATENCY, event);
        }
    }

    pub fn run_for(&mut self, time: Duration) {
        let end = self.now + time;
        while self.events_left > 0 {
            self.events_left -= 1;
            let deadlines = self.nodes.iter().flatten().map(Node::deadline);
            let (&(first, _), _) = self.events.first_key_value().expect("a tick is pending");
            self.now = deadlines.fold(first.min(end), Instant::min).max(self.now);
            if first <= self.now {
                let (_, event) = self.events.pop_first().unwrap();
                self.handle(event);
                continue;
            }
            (0..self.nodes.len()).for_each(|it| self.step(it));
            if self.now == end {
                break;
            }
        }
    }

    fn step(&mut self, platform: usize) {
        for _ in 0..MOST_STEPS_AT_ONCE {
            if self.nodes[platform]
                .as_ref()
                .is_none_or(|it| it.deadline() > self.now)
            {
                return;
            }
            self.with_node(platform, Node::step);
        }
        panic!(
            "the deadline of node {} does not advance",
            node_id(platform)
        );
    }

    /// Gives a node a message, as from the far end of one of its connections.
    pub fn tell(&mut self, id: u64, message: &[u8]) {
        if let Some(connection) = self.connections.get_mut(&id) {
            connection.note_told(message);
            let Connection { platform, name, .. } = *connection;
            self.with_node(platform, |node, now| node.receive(now, name, message));
        }
    }

    /// Signs an envelope, and gives it to a node.
    pub fn post(&mut self, platform: usize, envelope: &Envelope) {
        let bytes = self.peers.key.seal(Purpose::Envelope, envelope);
        self.handle(Event::Peer(platform, bytes));
    }

    /// Has a switch dial a node.
    pub fn accept(&mut self, platform: usize, switch: Dpid) -> Option<u64> {
        let name = self.nodes[platform]
            .as_mut()?
            .connected(self.now, switch.to_string());
        let id = self.open(Connection::new(platform, name, Some(switch), false));
        self.with_node(platform, |_, _| id)
    }

    pub fn close(&mut self, id: u64) {
        let Some(Connection {
            platform,
            name,
            switch,
            ..
        }) = self.connections.remove(&id)
        else {
            return;
        };
        if let Some(switch) = switch {
            self.network.disconnect(switch, switch::ConnectionId(id));
        }
        self.with_node(platform, |node, now| node.disconnected(now, name));
    }

    fn serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    fn schedule(&mut self, after: Duration, event: Event) {
        let serial = self.serial();
        self.events.insert((self.now + after, serial), event);
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Peer(to, bytes) => {
                self.with_node(to, |node, now| {
                    node.receive_from_peer(now, "a peer", &bytes)
                });
            }
            Event::ToNode(id, bytes) => {
                if self.connections.get(&id).is_some_and(|it| !it.is_muted) {
                    messages(&bytes).for_each(|it| self.tell(id, it));
                }
            }
            Event::FromNode(id, bytes) => {
                match self.connections.get(&id).and_then(|it| it.switch) {
                    Some(switch) => self.with_network(|network, now| {
                        network.receive(now, switch, switch::ConnectionId(id), &bytes)
                    }),
                    None => {
                        let answers = messages(&bytes).flat_map(controller::answer).collect();
                        self.schedule(LATENCY, Event::ToNode(id, answers));
                    }
                }
            }
            Event::Closed(id) => self.close(id),
            Event::Tick => {
                self.with_network(Network::handle_timeout);
                self.redial();
                self.schedule(TICK, Event::Tick);
            }
        }
    }

    fn redial(&mut self) {
        let platforms = self.layout.platforms();
        for (node, switch) in (0..platforms * platforms).map(|it| (it / platforms, it % platforms))
        {
            let is_listed = node == switch || !self.layout.control.is_in_band();
            let mut made = self.connections.values().filter(|it| !it.is_dialled);
            if is_listed && !made.any(|it| (it.platform, it.switch) == (node, Some(dpid(switch)))) {
                self.accept(node, dpid(switch));
            }
        }
    }

    fn open(&mut self, connection: Connection) -> u64 {
        let id = self.serial();
        let direction = match connection.is_dialled {
            true => Direction::Passive,
            false => Direction::Active,
        };
        if let Some(switch) = connection.switch {
            self.with_network(|it, now| {
                it.connect(now, switch, switch::ConnectionId(id), direction)
            });
        }
        self.connections.insert(id, connection);
        id
    }

    fn carry_out(&mut self, platform: usize, output: Output) {
        match output {
            Output::Write(name) => _ = self.write(platform, name),
            Output::Close(name) => {
                let id = self.write(platform, name);
                self.close(id);
            }
            Output::Dial(name, address) => {
                let listens = |&it: &usize| self.layout.settings(it, 0).own().dial == Some(address);
                let switch = (0..self.layout.platforms()).find(listens).map(dpid);
                let id = self.open(Connection::new(platform, name, switch, true));
                if switch.is_none() && address != CONTROLLER {
                    self.schedule(LATENCY, Event::Closed(id));
                }
            }
            Output::Transmit(_) if self.is_cut[platform] => {}
            Output::Transmit(Transmit::To(to, channel, bytes)) => {
                let to = platform_of(to);
                let bytes = self.peers.pass((platform, to), channel, &bytes);
                self.schedule(LATENCY, Event::Peer(to, bytes));
            }
            Output::Transmit(Transmit::Hail(bytes)) => {
                for to in self.layout.neighbours(platform) {
                    self.schedule(LATENCY, Event::Peer(to, bytes.clone()));
                }
            }
            Output::SaveRules(revision, _) => {
                self.with_node(platform, |node, now| node.rules_saved(now, revision));
            }
            Output::Exit => self.stop(platform),
            _ => {}
        }
    }

    fn write(&mut self, platform: usize, name: ConnectionId) -> u64 {
        let mut connections = self.connections.iter_mut();
        let found = connections.find(|(_, it)| (it.platform, it.name) == (platform, name));
        let (&id, connection) = found.expect("a node writes only to a connection that is open");
        let bytes = std::mem::take(self.nodes[platform].as_mut().unwrap().outbox(name));
        messages(&bytes).for_each(|it| connection.check_written(it));
        self.schedule(LATENCY, Event::FromNode(id, bytes));
        id
    }
}

/// Each platform has a switch, with a host on port 1. The second speaks only OpenFlow 1.3.
fn network(layout: &Layout) -> Network {
    let mut network = Network::new();
    let radio = |platform| network::Endpoint::new(dpid(platform).0, 2);
    for platform in 0..layout.platforms() {
        let mut config = Config::new(dpid(platform));
        if platform == 1 {
            config.versions = Versions::only(Version::V1_3);
        }
        network.add_switch(config);
        network.add_host(network.free_port(dpid(platform)));
        if layout.control == Control::Radio {
            network.add_radio(radio(platform));
        }
    }
    for link in &layout.topology.links {
        let [a, b] = [link.a, link.b].map(|it| network.free_port(dpid(it)));
        match layout.control {
            Control::Radio => network.set_radio_link(radio(link.a), radio(link.b), LinkState::Up),
            _ => network.add_link(a, b),
        }
    }
    network
}
