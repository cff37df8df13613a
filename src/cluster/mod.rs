//! One node's part in the fleet: hellos, failure detection, elections, merges and shared state.
//!
//! Nodes talk only to their neighbours. `proto/README.md` describes the exchanges.

mod announce;
mod dcne;
mod directory;
mod electorate;
mod explanation;
mod following;
mod link;
mod merge;
mod messages;
mod neighbours;
mod optimal;
mod pair;
mod planning;
mod profile;
mod reigning;
mod replay;
mod replication;
mod role;
mod settings;
mod sharing;
mod signal;
mod standing;
mod store;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

pub use directory::{Directory, Routes, kind};
pub use following::{Following, Loss, Reason};
pub use merge::Extent;
pub use neighbours::{Channel, Receipt, Rejection, Transmit};
pub use planning::HandoverError;
pub use profile::{Holdings, Profile};
pub use reigning::{Origin, Reigning};
pub use role::{Lost, Role};
pub use settings::{Lead, Peer, Settings, Timing};
pub use standing::{Reign, Standing, micros, node_id};

use self::neighbours::{Arrival, Neighbours, Received};
use self::replication::Replication;
use self::standing::{Announcement, decode_token, node_ids};
use self::store::Store;
use crate::election::{Election, NodeId};
use crate::wire::peer::Key;
use crate::wire::peer::proto::envelope::Body;
use crate::wire::peer::proto::notice::Kind;
use crate::wire::peer::proto::{self, Notice, Record};

/// What the rest of the node must act on.
#[derive(Clone, Debug)]
pub enum Event {
    /// The master's beat is overdue.
    Doubt,
    Lost(Loss),
    /// This node has become master, by whatever [`Origin`].
    Elected,
    /// This node follows a master, which it helped to elect or else joined.
    Following {
        elected: bool,
    },
    /// Another node changed one of the app's records.
    Record {
        key: Vec<u8>,
        value: Option<Vec<u8>>,
    },
    /// The app on another node sent this.
    Told(Vec<u8>),
    /// Another node changed the rule of this name.
    Rule(Vec<u8>),
    Call(proto::Call),
    Station(proto::StationMessage),
}

#[derive(Debug)]
pub struct Cluster {
    id: NodeId,
    election: Election,
    timing: Timing,
    role: Role,
    /// The highest term heard of.
    term: u64,
    has_new_beat: bool,
    neighbours: Neighbours,
    directory: Directory,
    store: Store,
    replication: Replication,
    profile: Profile,
    partner: Option<NodeId>,
    station: Option<proto::StationStanding>,
    /// When to publish the profile, which has changed.
    publish_at: Option<Instant>,
    /// Records written here, and when to send them.
    unsent: Option<(Vec<Record>, Instant)>,
    events: VecDeque<Event>,
}

impl Cluster {
    pub fn new(now: Instant, settings: &Settings) -> Self {
        let alone = settings.neighbours.is_empty() && !settings.own().is_in_mesh;
        let listen = match alone {
            true => Duration::ZERO,
            false => settings.timing.timeout(),
        };
        let mut cluster = Self {
            id: settings.id,
            election: settings.election,
            timing: settings.timing,
            role: Role::Lost(Lost::new(now, None, listen)),
            term: 0,
            has_new_beat: false,
            neighbours: Neighbours::new(now, settings),
            directory: Directory::new(settings.id, settings.fleet.clone()),
            store: Store::new(settings.id),
            replication: Replication::new(now),
            profile: Profile {
                peer: settings.own().clone(),
                capacity: settings.capacity,
                unable: settings.relay.is_some(),
                ..Profile::default()
            },
            partner: settings.partner,
            station: None,
            publish_at: None,
            unsent: None,
            events: VecDeque::new(),
        };
        cluster.profile_changed(now);
        cluster
    }

    /// Takes a changed fleet file, but for its key.
    pub fn reconfigure(&mut self, now: Instant, settings: &Settings) {
        (self.election, self.timing) = (settings.election, settings.timing);
        self.neighbours.relist(now, settings);
        for id in self.directory.relist(&settings.fleet) {
            self.write(now, kind::NODE, &id.0.to_be_bytes(), None);
            self.write(now, kind::VITALS, &id.0.to_be_bytes(), None);
        }
        (self.profile.peer, self.profile.capacity) = (settings.own().clone(), settings.capacity);
        self.profile_changed(now);
        self.update_profile(now);
    }

    pub fn key(&self) -> &Key {
        &self.neighbours.key
    }

    pub fn set_key(&mut self, key: Key) {
        self.neighbours.key = key;
    }

    pub fn id(&self) -> NodeId {
        self.id
    }

    pub fn timing(&self) -> Timing {
        self.timing
    }

    pub fn role(&self) -> &Role {
        &self.role
    }

    /// The reign that this node leads or follows.
    pub fn live_reign(&self) -> Option<Reign> {
        match &self.role {
            Role::Follower(following) => Some(following.reign),
            Role::Master(reigning) => Some(reigning.reign),
            Role::Lost(_) | Role::Leaving => None,
        }
    }

    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// Whether any neighbour answers.
    pub fn has_company(&self) -> bool {
        self.neighbours.up().next().is_some()
    }

    /// Whether any neighbour has answered since a silence began, so that it is not this node's own.
    pub fn is_heard(&self, now: Instant) -> bool {
        self.neighbours
            .up()
            .any(|(_, link)| !link.is_faltering(now))
    }

    /// Has each neighbour show that it still answers.
    pub fn ask_neighbours(&mut self, now: Instant) {
        self.neighbours.up_mut().for_each(|link| link.ask(now));
    }

    /// Takes a datagram or a stream's frame. Call [`Self::step`] once no more are waiting.
    pub fn receive(&mut self, now: Instant, bytes: &[u8]) -> Result<Receipt, Rejection> {
        let own = self.standing(now);
        let received = match self.neighbours.receive(now, bytes, own)? {
            Arrival::Message(received) => received,
            Arrival::Done(receipt) => return Ok(receipt),
        };
        let Received { from, stamp, .. } = received;
        self.observe(received.clock);
        match received.body {
            Body::Hello(hello) => {
                for notice in hello.notices {
                    let link = self.neighbours.link_mut(from);
                    if link.is_some_and(|link| link.admit_notice(notice.id)) {
                        self.take_notice(now, notice);
                    }
                }
                self.take_standing(now, from, stamp, hello.standing);
            }
            Body::Ack(ack) => self.take_standing(now, from, stamp, ack.standing),
            Body::Beat(standing) => self.take_standing(now, from, stamp, Some(standing)),
            Body::Update(update) => self.take_update(now, update),
            Body::Digest(digest) => self.replication.owe(from, &digest, &self.store),
            Body::Relay(relay) => _ = self.pass_on(now, relay),
            Body::Hail(_) => {}
        }
        Ok(Receipt::Other)
    }

    fn take_notice(&mut self, now: Instant, notice: Notice) {
        match (notice.kind, &mut self.role) {
            (Some(Kind::Token(token)), Role::Lost(lost)) => {
                if let Some(token) = decode_token(&token) {
                    lost.walker.receive(token);
                }
            }
            (Some(Kind::Announcement(wire)), _) => {
                if let Some(announcement) = Announcement::decode(&wire) {
                    self.spread(now, &announcement, node_ids(&wire.covered));
                }
            }
            _ => {}
        }
    }

    fn take_standing(
        &mut self,
        now: Instant,
        from: NodeId,
        stamp: u64,
        standing: Option<proto::Standing>,
    ) {
        let standing = Standing::from(standing.unwrap_or_default());
        let link = self.neighbours.link_mut(from);
        if link.is_some_and(|link| link.hear(stamp, standing)) {
            self.hear(now, Some(from), &standing);
            if self.neighbours.is_up(from) {
                let theirs = (from, &standing);
                if !self.directory.is_reachable(from) {
                    self.replication.meet(from);
                }
                self.replication
                    .compare(now, theirs, &self.store, &mut self.neighbours);
            }
        }
    }

    /// Takes proof that a neighbour's process has ended.
    pub fn neighbour_died(&mut self, now: Instant, id: NodeId) {
        self.neighbours.take_down(now, id);
        if self.live_reign().is_some_and(|reign| reign.master == id) {
            self.lose(now, Reason::Gone);
        }
    }

    /// Starts every wait again, after a time in which this node did not run.
    pub fn excuse_stall(&mut self, now: Instant) {
        self.neighbours.up_mut().for_each(|link| link.excuse(now));
        match &mut self.role {
            Role::Follower(following) => following.allow(now, Duration::ZERO),
            Role::Lost(lost) => lost.listen_until = Some(now + self.timing.timeout()),
            Role::Master(_) | Role::Leaving => {}
        }
    }

    /// Acts on what has been received, and on whatever is due.
    pub fn step(&mut self, now: Instant) {
        self.neighbours.expire(now);
        self.directory.expire(now);
        // A token goes another way. An announcement has no other, and is known here already.
        for notice in std::mem::take(&mut self.neighbours.undelivered) {
            if let Some(Kind::Token(_)) = notice.kind {
                self.take_notice(now, notice);
            }
        }
        self.update_profile(now);
        self.step_role(now);

        let standing = self.standing(now);
        self.neighbours.watch([standing.upstream, self.partner]);
        self.neighbours.greet(now, standing);
        if std::mem::take(&mut self.has_new_beat) {
            self.pass_beat_down(now, standing);
        }
        self.step_sharing(now);
    }

    fn pass_beat_down(&mut self, now: Instant, standing: Standing) {
        let downstream = self.neighbours.standings();
        let downstream = downstream.filter(|(_, theirs)| theirs.upstream == Some(self.id));
        for id in downstream.map(|(id, _)| id).collect::<Vec<_>>() {
            let beat = Body::Beat(standing.into());
            self.neighbours.send(now, id, Channel::Datagram, beat);
        }
    }

    /// When [`Self::step`] is next due.
    pub fn deadline(&self) -> Instant {
        let deadlines = [
            self.neighbours.deadline(),
            self.directory.deadline(),
            self.role_deadline(),
            self.publish_at,
            self.unsent_deadline(),
        ];
        let deadlines = deadlines.into_iter().flatten();
        deadlines.fold(self.replication.deadline(), Instant::min)
    }

    pub fn poll_transmit(&mut self) -> Option<Transmit> {
        self.neighbours.poll_transmit()
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }
}
