//! All of a node's links: signs what goes out, checks what comes in, and runs the hellos.

mod hailing;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use prost::Message;

use super::link::Link;
use super::replay::Verdict;
use super::settings::{Settings, Timing};
use super::signal::FIRST_BAR;
use super::standing::{Standing, node_id, number};
use crate::election::NodeId;
use crate::wire::peer::proto::envelope::Body;
use crate::wire::peer::proto::{Ack, Envelope, Hello, Notice};
use crate::wire::peer::{self, Key, MAX_DATAGRAM, OpenError, Purpose, TAG_LEN};

/// How long a starting node waits for neighbours that do not answer, before it elects without them.
const STARTUP_GRACE: Duration = Duration::from_millis(500);
/// An ack later than this proves nothing.
const LONGEST_ROUND_TRIP: Duration = Duration::from_secs(5);

/// How a message travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Datagram,
    Stream,
}

/// What the driver must do about the neighbours.
#[derive(Clone, Debug)]
pub enum Transmit {
    To(NodeId, Channel, Vec<u8>),
    /// Multicast this on each of the node's interfaces.
    Hail(Vec<u8>),
    /// A link of the mesh has failed. Its stream would still be backing off when it returns.
    HangUp(NodeId),
}

/// What an accepted message tells the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Receipt {
    /// This neighbour is at the address that the message came from.
    Hail {
        from: NodeId,
        /// Whether it answers what is sent to the address in use.
        is_answering: bool,
    },
    Other,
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
    #[error("two nodes have the id {0}; give each its own")]
    Twin(NodeId),
    #[error("it was seen before")]
    Replayed,
}

#[derive(Debug)]
#[allow(clippy::large_enum_variant)]
pub enum Arrival {
    Message(Received),
    /// There is nothing more to do about it.
    Done(Receipt),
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
    pub key: Key,
    timing: Timing,
    born: Instant,
    /// In a mesh, when the next hail is due.
    next_hail: Option<Instant>,
    hails_sent: u64,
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
            timing: settings.timing,
            born: now,
            next_hail: settings.own().is_in_mesh.then_some(now),
            hails_sent: 0,
            stamp: 0,
            clock: 0,
            links: settings.neighbours.iter().map(link).collect(),
            outbox: VecDeque::new(),
            undelivered: Vec::new(),
        }
    }

    /// Takes the neighbours and the timing of a changed fleet file.
    pub fn relist(&mut self, now: Instant, settings: &Settings) {
        self.timing = settings.timing;
        self.links
            .retain(|id, link| link.is_hailed() != settings.neighbours.contains(id));
        for &id in &settings.neighbours {
            self.links
                .entry(id)
                .or_insert_with(|| Link::new(now, self.timing).counting_from(self.stamp));
        }
        self.links
            .values_mut()
            .for_each(|link| link.set_timing(self.timing));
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

    /// Whether every neighbour has answered since this node started, or has had time to.
    pub fn has_met_all(&self, now: Instant) -> bool {
        match self.next_hail {
            Some(_) => {
                self.uptime(now)
                    >= STARTUP_GRACE.max(self.timing.echo_interval * FIRST_BAR as u32 * 2)
            }
            None => self.uptime(now) >= STARTUP_GRACE || self.links.values().all(Link::is_up),
        }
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

    /// Sends echoes to these neighbours, and slow hellos to the rest.
    pub fn watch(&mut self, watched: [Option<NodeId>; 2]) {
        for (&id, link) in &mut self.links {
            link.watch(watched.contains(&Some(id)));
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

    fn envelope(&self, stamp: u64, body: Body) -> Envelope {
        Envelope {
            version: peer::VERSION,
            from: number(self.id),
            boot: self.boot,
            stamp,
            body: Some(body),
            ..Envelope::default()
        }
    }

    fn send_stamped(&mut self, stamp: u64, to: NodeId, mut channel: Channel, body: Body) {
        let mut envelope = Envelope {
            to: number(to),
            sequence: u64::MAX,
            clock: self.clock,
            ..self.envelope(stamp, body)
        };
        let Some(link) = self.links.get_mut(&to) else {
            return;
        };
        if envelope.encoded_len() + TAG_LEN > MAX_DATAGRAM {
            channel = Channel::Stream;
        }
        let sent = &mut link.sent[channel as usize];
        *sent += 1;
        envelope.sequence = *sent;
        envelope.streamed = channel == Channel::Stream;
        let bytes = self.key.seal(Purpose::Envelope, &envelope);
        self.outbox.push_back(Transmit::To(to, channel, bytes));
    }

    pub fn poll_transmit(&mut self) -> Option<Transmit> {
        self.outbox.pop_front()
    }

    /// Checks a message, and answers it if it is a hello.
    pub fn receive(
        &mut self,
        now: Instant,
        bytes: &[u8],
        own: Standing,
    ) -> Result<Arrival, Rejection> {
        let envelope: Envelope = self.key.open(Purpose::Envelope, bytes)?;
        if envelope.version != peer::VERSION {
            return Err(Rejection::Version(envelope.version));
        }
        if let Some(Body::Hail(hail)) = envelope.body {
            return self.take_hail(now, &envelope, hail).map(Arrival::Done);
        }
        let Envelope { from, to, .. } = envelope;
        let (uptime, stranger) = (self.uptime(now), Rejection::Stranger { from, to });
        let Some(sender) = node_id(from).filter(|_| to == number(self.id)) else {
            return Err(stranger);
        };
        let Some(link) = self.links.get_mut(&sender).filter(|it| it.is_wanted()) else {
            // In a mesh, the other end may be the first to find the link steady.
            return self
                .next_hail
                .map(|_| Arrival::Done(Receipt::Other))
                .ok_or(stranger);
        };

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
            Verdict::Unproved => {
                link.ask(now);
                if link.is_twin(now, envelope.boot) {
                    return Err(Rejection::Twin(sender));
                }
            }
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
        Ok(match envelope.body.filter(|_| trusted) {
            Some(body) => Arrival::Message(Received {
                from: sender,
                stamp: envelope.stamp,
                clock: envelope.clock,
                body,
            }),
            None => Arrival::Done(Receipt::Other),
        })
    }

    pub fn take_down(&mut self, now: Instant, id: NodeId) {
        if let Some(link) = self.links.get_mut(&id) {
            self.undelivered.extend(link.take_down(now));
        }
    }

    /// Takes down the links whose hellos have gone unanswered for too long.
    pub fn expire(&mut self, now: Instant) {
        for (&id, link) in &mut self.links {
            if let Some(notices) = link.expire(now) {
                self.undelivered.extend(notices);
                if !link.is_wanted() {
                    self.outbox.push_back(Transmit::HangUp(id));
                }
            }
        }
    }

    /// Sends the hail and the hellos that are due.
    pub fn greet(&mut self, now: Instant, own: Standing) {
        if self.next_hail.is_some_and(|at| now >= at) {
            self.hail(now);
        }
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
        let links = self.links.values().filter_map(Link::deadline);
        links.chain(self.next_hail).min()
    }
}
