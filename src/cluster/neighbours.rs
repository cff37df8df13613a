//! All of a node's links: signs what goes out, checks what comes in, and runs the hellos.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use prost::Message;

use super::link::Link;
use super::replay::Verdict;
use super::settings::Settings;
use super::standing::{Standing, node_id, number};
use crate::election::NodeId;
use crate::wire::peer::proto::envelope::Body;
use crate::wire::peer::proto::{Ack, Envelope, Hello, Notice};
use crate::wire::peer::{self, Key, MAX_DATAGRAM, OpenError, Purpose, TAG_LEN};

/// An ack later than this proves nothing.
const LONGEST_ROUND_TRIP: Duration = Duration::from_secs(5);

/// How a message travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Datagram,
    Stream,
}

/// A message for a neighbour.
#[derive(Clone, Debug)]
pub struct Transmit {
    pub to: NodeId,
    pub channel: Channel,
    pub bytes: Vec<u8>,
}

/// Why a peer message was dropped.
#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error(transparent)]
    Unreadable(#[from] OpenError),
    #[error("it has peer protocol version {0}, and this node speaks {version}", version = peer::VERSION)]
    Version(u32),
    /// Most likely the nodes' fleet files differ.
    #[error("it is from node {from} to node {to}, which is not a link in this node's fleet file")]
    Stranger { from: u32, to: u32 },
    #[error("it was seen before")]
    Replayed,
}

/// A fresh message from a neighbour.
#[derive(Debug)]
pub struct Received {
    pub from: NodeId,
    pub stamp: u64,
    pub clock: u64,
    pub body: Body,
}

#[derive(Debug)]
pub struct Neighbours {
    id: NodeId,
    boot: u64,
    key: Key,
    born: Instant,
    stamp: u64,
    /// The logical clock to put on messages.
    pub clock: u64,
    links: BTreeMap<NodeId, Link>,
    outbox: VecDeque<Transmit>,
    /// Notices whose link went down before they were acknowledged.
    pub undelivered: Vec<Notice>,
}

impl Neighbours {
    pub fn new(now: Instant, settings: &Settings) -> Self {
        let link = |&id| (id, Link::new(now, settings.timing));
        Self {
            id: settings.id,
            boot: settings.boot,
            key: settings.key.clone(),
            born: now,
            stamp: 0,
            clock: 0,
            links: settings.neighbours.iter().map(link).collect(),
            outbox: VecDeque::new(),
            undelivered: Vec::new(),
        }
    }

    pub fn link(&self, id: NodeId) -> Option<&Link> {
        self.links.get(&id)
    }

    pub fn link_mut(&mut self, id: NodeId) -> Option<&mut Link> {
        self.links.get_mut(&id)
    }

    pub fn is_up(&self, id: NodeId) -> bool {
        self.link(id).is_some_and(Link::is_up)
    }

    pub fn all_up(&self) -> bool {
        self.links.values().all(Link::is_up)
    }

    pub fn up(&self) -> impl Iterator<Item = (NodeId, &Link)> {
        let links = self.links.iter().map(|(&id, link)| (id, link));
        links.filter(|(_, link)| link.is_up())
    }

    pub fn up_mut(&mut self) -> impl Iterator<Item = &mut Link> {
        self.links.values_mut().filter(|link| link.is_up())
    }

    pub fn standings(&self) -> impl Iterator<Item = (NodeId, &Standing)> {
        self.up()
            .filter_map(|(id, link)| Some((id, link.standing()?)))
    }

    /// The next recipients of a flood. They and this node are marked in `covered`, so that
    /// neighbours of one another do not send it to each other.
    pub fn cover(&self, covered: &mut BTreeSet<NodeId>) -> Vec<NodeId> {
        covered.insert(self.id);
        let up = self.up().map(|(id, _)| id);
        up.filter(|&id| covered.insert(id)).collect()
    }

    /// Sends echoes to this neighbour, and slow hellos to the rest.
    pub fn watch(&mut self, upstream: Option<NodeId>) {
        for (&id, link) in &mut self.links {
            link.watch(upstream == Some(id));
        }
    }

    /// The time since this node started. Messages carry it as their stamp.
    pub fn uptime(&self, now: Instant) -> Duration {
        now - self.born
    }

    fn next_stamp(&mut self, now: Instant) -> u64 {
        self.stamp = (self.stamp + 1).max(self.uptime(now).as_micros() as u64);
        self.stamp
    }

    /// Sends by `channel`, except that what is too long for a datagram is streamed.
    pub fn send(&mut self, now: Instant, to: NodeId, channel: Channel, body: Body) {
        let stamp = self.next_stamp(now);
        self.send_stamped(stamp, to, channel, body);
    }

    fn send_stamped(&mut self, stamp: u64, to: NodeId, mut channel: Channel, body: Body) {
        let Some(link) = self.links.get_mut(&to) else {
            return;
        };
        let mut envelope = Envelope {
            version: peer::VERSION,
            from: number(self.id),
            to: number(to),
            boot: self.boot,
            stamp,
            sequence: u64::MAX,
            streamed: false,
            clock: self.clock,
            body: Some(body),
        };
        if envelope.encoded_len() + TAG_LEN > MAX_DATAGRAM {
            channel = Channel::Stream;
        }
        let sent = &mut link.sent[channel as usize];
        *sent += 1;
        envelope.sequence = *sent;
        envelope.streamed = channel == Channel::Stream;
        let bytes = self.key.seal(Purpose::Envelope, &envelope);
        self.outbox.push_back(Transmit { to, channel, bytes });
    }

    pub fn poll_transmit(&mut self) -> Option<Transmit> {
        self.outbox.pop_front()
    }

    /// Checks a message, and answers it if it is a hello. `None` while its sender is unproved.
    pub fn receive(
        &mut self,
        now: Instant,
        bytes: &[u8],
        own: Standing,
    ) -> Result<Option<Received>, Rejection> {
        let envelope: Envelope = self.key.open(Purpose::Envelope, bytes)?;
        if envelope.version != peer::VERSION {
            return Err(Rejection::Version(envelope.version));
        }
        let Envelope { from, to, .. } = envelope;
        let uptime = self.uptime(now);
        let (sender, link) = node_id(from)
            .filter(|_| to == number(self.id))
            .and_then(|id| Some((id, self.links.get_mut(&id)?)))
            .ok_or(Rejection::Stranger { from, to })?;

        let round_trip = |ack: &Ack| uptime.saturating_sub(Duration::from_micros(ack.echo_stamp));
        let ack = match &envelope.body {
            Some(Body::Ack(ack)) if ack.echo_boot == self.boot => Some(ack),
            _ => None,
        };
        let ack = ack.filter(|ack| round_trip(ack) < LONGEST_ROUND_TRIP);
        let answers = ack.map(|ack| ack.echo_stamp);
        let verdict = link.guard.judge(&envelope, answers, self.stamp);
        match verdict {
            Verdict::Replayed => return Err(Rejection::Replayed),
            Verdict::NewRun => {
                self.undelivered.extend(link.take_down(now));
                link.forget_run();
                link.tell(now);
            }
            Verdict::Unproved => link.ask(now),
            Verdict::Fresh if !link.is_up() => link.ask(now),
            Verdict::Fresh => {}
        }
        let trusted = verdict != Verdict::Unproved;
        if let Some(ack) = ack.filter(|ack| trusted && ack.trusted) {
            link.acknowledge(now, ack.echo_stamp, round_trip(ack));
        }
        if let Some(Body::Hello(_)) = envelope.body {
            let ack = Ack {
                standing: Some(own.into()),
                echo_boot: envelope.boot,
                echo_stamp: envelope.stamp,
                trusted,
            };
            self.send(now, sender, Channel::Datagram, Body::Ack(ack));
        }
        Ok(envelope.body.filter(|_| trusted).map(|body| Received {
            from: sender,
            stamp: envelope.stamp,
            clock: envelope.clock,
            body,
        }))
    }

    pub fn take_down(&mut self, now: Instant, id: NodeId) {
        if let Some(link) = self.links.get_mut(&id) {
            self.undelivered.extend(link.take_down(now));
        }
    }

    /// Takes down the links whose hellos have gone unanswered for too long.
    pub fn expire(&mut self, now: Instant) {
        for link in self.links.values_mut() {
            if link.expiry().is_some_and(|expiry| now >= expiry) {
                self.undelivered.extend(link.take_down(now));
            }
        }
    }

    /// Sends the hellos that are due.
    pub fn greet(&mut self, now: Instant, own: Standing) {
        let due = self.links.iter().filter(|(_, link)| link.hello_is_due(now));
        for id in due.map(|(&id, _)| id).collect::<Vec<_>>() {
            let stamp = self.next_stamp(now);
            let link = self.links.get_mut(&id).expect("the id is a link's");
            let hello = Hello {
                standing: Some(own.into()),
                notices: link.greet(now, stamp),
            };
            self.send_stamped(stamp, id, Channel::Datagram, Body::Hello(hello));
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.links.values().map(Link::deadline).min()
    }
}
