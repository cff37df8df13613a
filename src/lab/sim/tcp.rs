//! TCP between nodes and switches, and between nodes: in order, and late rather than lost.

use std::collections::VecDeque;
use std::time::Duration;

use super::airtime::{SEGMENT_HEADERS, Use};
use super::fabric::Way;
use super::layout::{Control, node_id};
use super::{Event, Input, World};
use crate::lab::network::dpid;
use crate::lab::switch::{self, Direction};
use crate::node::ConnectionId;

/// A lost segment is noticed when the next one is acknowledged, and a node sends one this often
/// while it waits for an answer.
const FAST_RETRANSMIT: Duration = Duration::from_millis(30);
/// How often a connection tries again while its way is blocked. With radios it backs off from there.
const RETRANSMIT: Duration = Duration::from_millis(200);
const FIRST_SYN_RETRY: Duration = Duration::from_secs(1);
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
    retry_at: Duration,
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
                let Connection { node, switch, .. } = *connection;
                let is_routed = self.layout.control == Control::Radio && node != switch;
                if !self.machines[node].is_powered || self.fabric.cut_from_switches.contains(&node)
                {
                    return None;
                }
                if !is_routed {
                    return self.fabric.switch_way(node, switch);
                }
                let (from, to) = self.ends(pipe)?;
                let links = self
                    .fabric
                    .routed(to, from)
                    .and(self.fabric.routed(from, to))?;
                Some(
                    links
                        .iter()
                        .fold(Way::default(), |way, &(.., link)| way + link),
                )
            }
        }
    }

    /// The platforms that a pipe leads from and to.
    fn ends(&self, pipe: Pipe) -> Option<(usize, usize)> {
        match pipe {
            Pipe::Peers { from, to } => Some((from, to)),
            Pipe::ToSwitch(id) => self.connections.get(&id).map(|it| (it.node, it.switch)),
            Pipe::FromSwitch(id) => self.connections.get(&id).map(|it| (it.switch, it.node)),
        }
    }

    pub(super) fn send_segment(&mut self, pipe: Pipe, segment: Segment) {
        let (way, now) = (self.way(pipe), self.now);
        let is_clear = self.flights.entry(pipe).or_default().blocked.is_empty();
        let Some(delay) = way.filter(|_| is_clear).and_then(|it| self.delay_over(it)) else {
            return self.block(pipe, segment, way);
        };
        self.count_airtime(pipe, &segment);
        let flight = self.flights.entry(pipe).or_default();
        let arrival = flight.last_arrival.max(now + delay);
        flight.last_arrival = arrival;
        self.schedule(arrival - now, Event::Segment(pipe, segment));
    }

    /// Keeps a segment that was lost, or that follows one.
    fn block(&mut self, pipe: Pipe, segment: Segment, way: Option<Way>) {
        let (flight, is_radio) = (
            self.flights.entry(pipe).or_default(),
            self.layout.control == Control::Radio,
        );
        let retry = if flight.blocked.is_empty() {
            flight.blocked_since = self.now;
            match segment {
                Segment::Open | Segment::Accept if is_radio => Some(FIRST_SYN_RETRY),
                _ => Some(RETRANSMIT),
            }
        } else {
            // Until its timer has run out, TCP sends on, and learns of the loss when that gets through.
            let sends_on = is_radio && self.now < flight.blocked_since + RETRANSMIT;
            way.filter(|_| sends_on).map(|it| it.delay * 2)
        };
        flight.blocked.push_back(segment);
        if let Some(retry) = retry {
            flight.retry_at = self.now + retry;
            self.schedule(retry, Event::Retransmit(pipe));
        }
    }

    fn count_airtime(&mut self, pipe: Pipe, segment: &Segment) {
        let bytes = SEGMENT_HEADERS
            + if let Segment::Bytes(bytes) = segment {
                bytes.len()
            } else {
                0
            };
        if let Pipe::Peers { from, to } = pipe {
            return self.airtime.count(from, to, Use::Peers, bytes);
        }
        let links = self
            .ends(pipe)
            .and_then(|(from, to)| self.fabric.routed(from, to));
        for (a, b, _) in links.into_iter().flatten() {
            self.airtime.count(a, b, Use::Switches, bytes);
        }
    }

    /// How long a segment takes, unless the way loses so much that it is as good as blocked.
    fn delay_over(&mut self, way: Way) -> Option<Duration> {
        const TRIES: u32 = 1000;
        let delay = way.delay + self.jitter(way);
        let losses = (0..TRIES).find(|_| !self.loses_packet(way))?;
        Some(delay + (FAST_RETRANSMIT + way.delay * 2) * losses)
    }

    pub(super) fn retransmit(&mut self, pipe: Pipe) {
        let is_open = self.way(pipe).is_some();
        let Some(flight) = self
            .flights
            .get_mut(&pipe)
            .filter(|it| it.retry_at == self.now)
        else {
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
            let pause = match self.layout.control {
                Control::Radio => self.now - flight.blocked_since + RETRANSMIT,
                _ => RETRANSMIT,
            };
            flight.retry_at = self.now + pause;
            self.schedule(pause, Event::Retransmit(pipe));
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
