//! TCP between nodes and switches, and between nodes: in order, and late rather than lost.

use std::collections::VecDeque;
use std::time::Duration;

use super::fabric::Way;
use super::layout::{dpid, node_id};
use super::{Event, Input, World};
use crate::lab::switch::{self, Direction};
use crate::node::ConnectionId;

/// A lost segment is noticed when the next one is acknowledged, and a node sends one this often
/// while it waits for an answer.
const FAST_RETRANSMIT: Duration = Duration::from_millis(30);
/// How often a connection tries again while its way is blocked.
const RETRANSMIT: Duration = Duration::from_millis(200);
/// A blocked stream between peers gives up after this long, as the daemon sets it to.
const PEER_STALL: Duration = Duration::from_secs(5);
/// Open vSwitch's first pause before it redials.
const REDIAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pipe {
    ToSwitch(u64),
    FromSwitch(u64),
    Peers { from: usize, to: usize },
}

#[derive(Debug)]
pub enum Segment {
    Open,
    Accept,
    Bytes(Vec<u8>),
    Close,
}

/// One direction of a connection.
#[derive(Debug, Default)]
pub struct Flight {
    last_arrival: Duration,
    blocked: VecDeque<Segment>,
    blocked_since: Duration,
}

/// An OpenFlow connection.
#[derive(Clone, Copy, Debug)]
pub struct Connection {
    pub node: usize,
    pub switch: usize,
    pub direction: Direction,
    /// The node's name for it, while the node has it open.
    pub at_node: Option<ConnectionId>,
    /// Whether the handshake is over, as the node's kernel sees it.
    pub is_established: bool,
    pub is_open_at_switch: bool,
}

impl World {
    fn way(&self, pipe: Pipe) -> Option<Way> {
        match pipe {
            Pipe::Peers { from, to } => self.fabric.stream_way(from, to),
            Pipe::ToSwitch(id) | Pipe::FromSwitch(id) => {
                let connection = self.connections.get(&id)?;
                let way = self.fabric.switch_way(connection.node, connection.switch);
                way.filter(|_| self.machines[connection.node].is_powered)
            }
        }
    }

    pub(super) fn send_segment(&mut self, pipe: Pipe, segment: Segment) {
        let (way, now) = (self.way(pipe), self.now);
        let is_clear = self.flights.entry(pipe).or_default().blocked.is_empty();
        let delay = way.filter(|_| is_clear).and_then(|it| self.delay_over(it));
        let flight = self.flights.entry(pipe).or_default();
        let Some(delay) = delay else {
            flight.blocked.push_back(segment);
            if flight.blocked.len() == 1 {
                flight.blocked_since = now;
                self.schedule(RETRANSMIT, Event::Retransmit(pipe));
            }
            return;
        };
        let arrival = flight.last_arrival.max(now + delay);
        flight.last_arrival = arrival;
        self.schedule(arrival - now, Event::Segment(pipe, segment));
    }

    /// How long a segment takes, unless the way loses so much that it is as good as blocked.
    fn delay_over(&mut self, way: Way) -> Option<Duration> {
        const TRIES: u32 = 1000;
        let delay = way.delay + self.jitter(way);
        let losses = (0..TRIES).find(|_| !self.is_lost(way))?;
        Some(delay + (FAST_RETRANSMIT + way.delay * 2) * losses)
    }

    pub(super) fn retransmit(&mut self, pipe: Pipe) {
        let is_open = self.way(pipe).is_some();
        let Some(flight) = self.flights.get_mut(&pipe) else {
            return;
        };
        if is_open {
            for segment in std::mem::take(&mut flight.blocked) {
                self.send_segment(pipe, segment);
            }
        } else if matches!(pipe, Pipe::Peers { .. }) && self.now > flight.blocked_since + PEER_STALL
        {
            flight.blocked.clear();
        } else {
            self.schedule(RETRANSMIT, Event::Retransmit(pipe));
        }
    }

    /// Starts a connection: from the switch, or from the node under its name `at_node`.
    pub(super) fn open(&mut self, node: usize, switch: usize, at_node: Option<ConnectionId>) {
        if at_node.is_none() && self.fabric.switch_way(node, switch).is_none() {
            return self.schedule(REDIAL, Event::Redial { node, switch });
        }
        self.connections_opened += 1;
        let id = self.connections_opened;
        let (direction, pipe) = match at_node {
            Some(_) => (Direction::Passive, Pipe::ToSwitch(id)),
            None => (Direction::Active, Pipe::FromSwitch(id)),
        };
        let connection = Connection {
            node,
            switch,
            direction,
            at_node,
            is_established: false,
            is_open_at_switch: false,
        };
        self.connections.insert(id, connection);
        if let Some(at_node) = at_node {
            self.machines[node].connections.insert(at_node, id);
        }
        self.send_segment(pipe, Segment::Open);
    }

    pub(super) fn take_segment(&mut self, pipe: Pipe, segment: Segment) {
        match (pipe, segment) {
            (Pipe::Peers { to, .. }, Segment::Bytes(bytes)) => self.deliver(to, Input::Peer(bytes)),
            (Pipe::Peers { from, to }, _) => {
                // The redial is refused only if nothing listens again by then.
                if self.machines[from].node.is_none() {
                    self.deliver(to, Input::PeerDied(node_id(from)));
                }
            }
            (Pipe::ToSwitch(id), segment) => self.take_at_switch(id, segment),
            (Pipe::FromSwitch(id), segment) => self.take_at_node(id, segment),
        }
    }

    fn take_at_switch(&mut self, id: u64, segment: Segment) {
        let Some(connection) = self.connections.get_mut(&id) else {
            return;
        };
        let (now, switch) = (self.epoch + self.now, dpid(connection.switch));
        let (node, name) = (connection.node, switch::ConnectionId(id));
        match segment {
            Segment::Open | Segment::Accept => {
                connection.is_open_at_switch = true;
                let direction = connection.direction;
                if direction == Direction::Passive {
                    self.send_segment(Pipe::FromSwitch(id), Segment::Accept);
                }
                self.network.connect(now, switch, name, direction);
            }
            Segment::Bytes(bytes) => {
                let target = self.network.switch(switch);
                self.promises
                    .check_writes(self.now, node, target, name, &bytes);
                self.network.receive(now, switch, name, &bytes);
            }
            Segment::Close => {
                self.network.disconnect(switch, name);
                self.end_at_switch(id);
            }
        }
        self.drain_network();
    }

    fn take_at_node(&mut self, id: u64, segment: Segment) {
        let Some(connection) = self.connections.get_mut(&id) else {
            return;
        };
        let node = connection.node;
        match segment {
            Segment::Open if self.machines[node].node.is_none() => {
                self.send_segment(Pipe::ToSwitch(id), Segment::Close);
            }
            Segment::Open | Segment::Accept => {
                connection.is_established = true;
                if connection.direction == Direction::Active {
                    self.send_segment(Pipe::ToSwitch(id), Segment::Accept);
                }
                self.deliver(node, Input::Established(id));
            }
            Segment::Bytes(bytes) => self.deliver(node, Input::Bytes(id, bytes)),
            Segment::Close => self.deliver(node, Input::Closed(id)),
        }
    }

    /// The switch is done with a connection.
    pub(super) fn end_at_switch(&mut self, id: u64) {
        let Some(connection) = self.connections.get_mut(&id) else {
            return;
        };
        let Connection { node, switch, .. } = *connection;
        connection.is_open_at_switch = false;
        // Only the first ending redials.
        if std::mem::replace(&mut connection.direction, Direction::Passive) == Direction::Active {
            self.schedule(REDIAL, Event::Redial { node, switch });
        }
        self.forget_if_closed(id);
    }

    /// The node is done with a connection.
    pub(super) fn end_at_node(&mut self, id: u64) {
        if let Some(connection) = self.connections.get_mut(&id) {
            connection.at_node = None;
            let is_unheard_of =
                !connection.is_open_at_switch && connection.direction == Direction::Passive;
            match is_unheard_of {
                true => self.forget_if_closed(id),
                false => self.send_segment(Pipe::ToSwitch(id), Segment::Close),
            }
        }
    }

    fn forget_if_closed(&mut self, id: u64) {
        let is_closed = |it: &Connection| it.at_node.is_none() && !it.is_open_at_switch;
        if self.connections.get(&id).is_some_and(is_closed) {
            self.connections.remove(&id);
            self.flights.remove(&Pipe::ToSwitch(id));
            self.flights.remove(&Pipe::FromSwitch(id));
        }
    }
}
