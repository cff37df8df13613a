//! Drives each node as the daemon would: inputs in, steps when due, outputs carried out.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tracing::info_span;

use super::airtime::{DATAGRAM_HEADERS, Use};
use super::layout::{node_id, platform_at, platform_of};
use super::tcp::{Pipe, Segment};
use super::{Event, Fault, World};
use crate::election::NodeId;
use crate::node::{Channel, ConnectionId, HandoverError, Node, Output, Transmit};
use crate::wire::peer::proto::station_message::{Acknowledgement, Content};
use crate::wire::peer::proto::{Entry, Record};

/// The time that a node takes to get round to a step, in which further inputs gather.
const TURN: Duration = Duration::from_micros(20);

#[derive(Debug)]
pub enum Input {
    Peer(Vec<u8>),
    PeerDied(NodeId),
    Established(u64),
    Bytes(u64, Vec<u8>),
    Closed(u64),
    Leave,
}

pub struct Machine {
    pub node: Option<Box<Node>>,
    /// A machine that is off does not even refuse connections.
    pub is_powered: bool,
    /// While it is frozen, the inputs that its kernel keeps.
    pub frozen: Option<Vec<Input>>,
    /// The world's id for each connection, by the node's name for it.
    pub connections: BTreeMap<ConnectionId, u64>,
    /// How fast its clock runs.
    pub rate: f64,
    /// How long it has been suspended, which its clock does not count.
    slept: Duration,
    saved_rules: Vec<Record>,
    wake_at: Option<Duration>,
}

impl Machine {
    pub fn new(rate: f64) -> Self {
        Self {
            node: None,
            is_powered: true,
            frozen: None,
            connections: BTreeMap::new(),
            rate,
            slept: Duration::ZERO,
            saved_rules: Vec::new(),
            wake_at: None,
        }
    }
}

impl World {
    fn clock(&self, platform: usize) -> Instant {
        let Machine { rate, slept, .. } = self.machines[platform];
        self.epoch + (self.now - slept).mul_f64(rate)
    }

    /// The simulated time at which a node's clock showed this.
    pub fn time_of(&self, platform: usize, reading: Instant) -> Duration {
        let Machine { rate, slept, .. } = self.machines[platform];
        (reading - self.epoch).div_f64(rate) + slept
    }

    /// Runs on while a node's machine is suspended. Unlike a frozen node, it cannot tell afterwards.
    pub fn suspend(&mut self, platform: usize, time: Duration) {
        self.inject(&Fault::Freeze(platform));
        self.run_for(time);
        self.machines[platform].slept += time;
        self.inject(&Fault::Thaw(platform));
    }

    /// Asks a node for a handover, as `greylag handover` does.
    pub fn hand_over(
        &mut self,
        platform: usize,
        to: Option<usize>,
    ) -> Result<usize, HandoverError> {
        let heir = self.with_node(platform, |node, now| node.hand_over(now, to.map(node_id)));
        heir.ok_or(HandoverError::NoMaster)?.map(platform_of)
    }

    pub(super) fn start(&mut self, platform: usize) {
        if self.machines[platform].node.is_none() {
            let settings = self.layout.settings(platform, self.random.u64(..));
            let mut node = Node::with_app(
                self.clock(platform),
                &settings,
                self.layout.station(platform),
                &self.layout.app,
            );
            node.restore(
                self.clock(platform),
                self.machines[platform].saved_rules.clone(),
            );
            let machine = &mut self.machines[platform];
            (machine.node, machine.is_powered) = (Some(Box::new(node)), true);
            self.fabric.set_absent(platform, false);
            self.carry_out(platform);
        }
    }

    /// Ends a node's process. Its kernel closes the connections, if it is still powered.
    pub(super) fn end(&mut self, platform: usize) {
        self.fabric.set_absent(platform, true);
        let machine = &mut self.machines[platform];
        let kept = machine.frozen.take().into_iter().flatten();
        let unaccepted = kept.filter_map(|input| match input {
            Input::Established(id) => Some(id),
            _ => None,
        });
        let ids = std::mem::take(&mut machine.connections)
            .into_values()
            .chain(unaccepted);
        let is_noticed = machine.node.take().is_some() && machine.is_powered;
        ids.for_each(|id| self.end_at_node(id));
        for to in self.layout.neighbours(platform) {
            if is_noticed && self.fabric.stream_way(platform, to).is_some() {
                self.send_segment(Pipe::Peers { from: platform, to }, Segment::Close);
            }
        }
    }

    pub(super) fn thaw(&mut self, platform: usize) {
        if let Some(mut kept) = self.machines[platform].frozen.take() {
            self.fabric.set_absent(platform, false);
            // The daemon reads its peers first.
            kept.sort_by_key(|input| !matches!(input, Input::Peer(_)));
            kept.into_iter()
                .for_each(|input| self.deliver(platform, input));
            self.machines[platform].wake_at = None;
            self.carry_out(platform);
        }
    }

    pub(super) fn deliver(&mut self, platform: usize, input: Input) {
        let _span = info_span!("node", id = platform + 1, at = ?self.now).entered();
        let now = self.clock(platform);
        let machine = &mut self.machines[platform];
        if let Some(kept) = &mut machine.frozen {
            return kept.push(input);
        }
        let Some(node) = &mut machine.node else {
            return;
        };
        node.wake(now);
        let name = |id| self.connections.get(&id).and_then(|it| it.at_node);
        match input {
            Input::Peer(bytes) => _ = node.receive_from_peer(now, "a neighbour", &bytes),
            Input::PeerDied(peer) => node.peer_died(now, peer),
            Input::Leave => node.leave(now),
            Input::Bytes(id, bytes) => _ = name(id).map(|name| node.receive(now, name, &bytes)),
            Input::Closed(id) => _ = name(id).map(|name| self.hang_up(platform, name)),
            Input::Established(id) => {
                if let Some(connection) = self.connections.get_mut(&id) {
                    let accept = || node.connected(now, format!("connection {id}"));
                    let name = *connection.at_node.get_or_insert_with(accept);
                    machine.connections.insert(name, id);
                    self.write(platform, name);
                }
            }
        }
        self.carry_out(platform);
    }

    pub(super) fn wake(&mut self, platform: usize) {
        let now = self.clock(platform);
        let machine = &mut self.machines[platform];
        if machine.wake_at.take_if(|at| *at == self.now).is_some()
            && machine.frozen.is_none()
            && let Some(node) = &mut machine.node
        {
            let _span = info_span!("node", id = platform + 1, at = ?self.now).entered();
            node.wake(now);
            if now >= node.deadline() {
                node.step(now);
            }
            self.carry_out(platform);
        }
    }

    fn carry_out(&mut self, platform: usize) {
        while let Some(node) = &mut self.machines[platform].node {
            match node.poll_output() {
                Some(Output::Transmit(message)) => self.transmit(platform, message),
                Some(Output::Write(name)) => self.write(platform, name),
                Some(Output::Dial(name, address)) => {
                    self.open(platform, platform_at(address.ip()), Some(name))
                }
                Some(Output::Routes(routes)) => {
                    let routes = routes
                        .into_iter()
                        .map(|(to, hop)| (platform_at(to), platform_of(hop)));
                    self.fabric.routes[platform] = routes.collect();
                }
                Some(Output::Close(name)) => {
                    self.write(platform, name);
                    self.hang_up(platform, name);
                }
                Some(Output::Journal(from, content)) => self.take_reports(platform, from, content),
                Some(Output::SaveRules(revision, records)) => {
                    self.machines[platform].saved_rules = records;
                    self.with_node(platform, |node, now| node.rules_saved(now, revision));
                }
                Some(
                    Output::FailedOver(_)
                    | Output::FlowSetUp(_)
                    | Output::Station(_)
                    | Output::Call(_),
                ) => {}
                Some(Output::Exit) => self.end(platform),
                None => {
                    let deadline = node.deadline();
                    return self.wake_at(platform, self.time_of(platform, deadline));
                }
            }
        }
    }

    /// Stands in for the journal, as one that both machines share.
    fn take_reports(&mut self, platform: usize, from: NodeId, content: Content) {
        let now = self.clock(platform);
        if let (Content::Reports(reports), Some(node)) =
            (content, &mut self.machines[platform].node)
            && let Some(&Entry { boot, serial, .. }) = reports.entries.last()
        {
            node.send_to_station(
                now,
                from,
                Content::Acknowledgement(Acknowledgement { boot, serial }),
            );
            self.journal.extend(
                reports
                    .entries
                    .into_iter()
                    .map(|it| ((it.node, it.boot, it.serial), it)),
            );
        }
    }

    /// What the station has been sent, in order of node, run and serial.
    pub fn journal(&self) -> impl Iterator<Item = &Entry> {
        self.journal.values()
    }

    /// Does to a running node what its API or its daemon would.
    pub fn with_node<T>(
        &mut self,
        platform: usize,
        act: impl FnOnce(&mut Node, Instant) -> T,
    ) -> Option<T> {
        let (now, machine) = (self.clock(platform), &mut self.machines[platform]);
        let node = machine.node.as_mut().filter(|_| machine.frozen.is_none())?;
        let result = act(node, now);
        self.carry_out(platform);
        Some(result)
    }

    fn wake_at(&mut self, platform: usize, deadline: Duration) {
        let at = deadline.max(self.now) + TURN;
        let wake_at = &mut self.machines[platform].wake_at;
        if wake_at.is_none_or(|set| at < set || set < self.now) {
            *wake_at = Some(at);
            self.schedule(at - self.now, Event::Wake(platform));
        }
    }

    fn write(&mut self, platform: usize, name: ConnectionId) {
        let machine = &mut self.machines[platform];
        let id = machine.connections[&name];
        if let Some(node) = machine
            .node
            .as_mut()
            .filter(|_| self.connections[&id].is_established)
        {
            let bytes = std::mem::take(node.outbox(name));
            if !bytes.is_empty() {
                self.send_segment(Pipe::ToSwitch(id), Segment::Bytes(bytes));
            }
        }
    }

    fn hang_up(&mut self, platform: usize, name: ConnectionId) {
        let now = self.clock(platform);
        let machine = &mut self.machines[platform];
        if let (Some(node), Some(id)) = (&mut machine.node, machine.connections.remove(&name)) {
            node.disconnected(now, name);
            self.end_at_node(id);
        }
    }

    fn transmit(&mut self, from: usize, message: Transmit) {
        self.peer_messages += u64::from(!matches!(message, Transmit::HangUp(_)));
        match message {
            Transmit::To(to, Channel::Datagram, bytes) => {
                self.send_datagram(from, platform_of(to), Use::Peers, bytes)
            }
            Transmit::To(to, Channel::Stream, bytes) => {
                let to = platform_of(to);
                self.send_segment(Pipe::Peers { from, to }, Segment::Bytes(bytes));
            }
            Transmit::Hail(bytes) => {
                for to in self.layout.neighbours(from) {
                    self.send_datagram(from, to, Use::Hails, bytes.clone());
                }
            }
            Transmit::HangUp(to) => {
                let to = platform_of(to);
                self.flights.remove(&Pipe::Peers { from, to });
            }
        }
    }

    fn send_datagram(&mut self, from: usize, to: usize, kind: Use, bytes: Vec<u8>) {
        let Some(way) = self.fabric.datagram_way(from, to) else {
            return;
        };
        self.airtime
            .count(from, to, kind, bytes.len() + DATAGRAM_HEADERS);
        let is_doubled = self.random.f64() < self.layout.impairment.duplication;
        for bytes in is_doubled.then(|| bytes.clone()).into_iter().chain([bytes]) {
            if !self.loses_packet(way) {
                let delay = way.delay + self.jitter(way);
                self.schedule(delay, Event::Datagram(to, bytes));
            }
        }
    }
}
