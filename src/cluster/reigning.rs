//! A master's reign: how it begins, and when it gives way to another master.

use std::time::{Duration, Instant};

use tracing::info;

use super::following::Loss;
use super::merge::{Extent, absorber, yields_unheard};
use super::planning::Planner;
use super::role::Role;
use super::standing::{Announcement, Reign, Standing};
use super::{Cluster, Event};

/// How long a winner disregards what its predecessor last said. By then links show the truth.
const SUCCESSION: Duration = Duration::from_secs(3);

/// The least life of a domain that was made to relieve an overload, so that bursts do not churn.
const PLANNED_LIFE: Duration = Duration::from_secs(10);

/// How a reign came about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Elected,
    ByHand,
    /// The last master found this node better.
    Appointed,
    /// It was made to relieve an overload.
    Planned,
    /// It began for want of another master, so that one's heartbeats are no reason to give way.
    Seceded,
}

#[derive(Debug)]
pub struct Reigning {
    pub origin: Origin,
    pub reign: Reign,
    pub since: Instant,
    pub predecessor: Option<Reign>,
    pub(super) planner: Planner,
    /// The predecessor, for as long as there is no sign that it lives.
    outlived: Option<Loss>,
    /// The master that should take this domain, and when to give way to it.
    yielding: Option<(Reign, Instant)>,
    /// The directory's revision when that was worked out.
    reviewed: u64,
    /// It merges no sooner than this.
    stands_until: Instant,
}

impl Reigning {
    fn new(now: Instant, reign: Reign, origin: Origin) -> Self {
        Self {
            origin,
            reign,
            since: now,
            predecessor: None,
            planner: Planner::new(now, origin == Origin::ByHand),
            outlived: None,
            yielding: None,
            reviewed: 0,
            stands_until: now,
        }
    }

    pub(super) fn announced(now: Instant, announcement: &Announcement, loss: Option<Loss>) -> Self {
        let origin = match announcement {
            Announcement { decreed: false, .. } => Origin::Elected,
            Announcement { by_hand: true, .. } => Origin::ByHand,
            Announcement {
                predecessor: None, ..
            } => Origin::Planned,
            _ => Origin::Appointed,
        };
        Self {
            stands_until: now + PLANNED_LIFE * u32::from(origin == Origin::Planned),
            predecessor: loss.map(|loss| loss.reign).or(announcement.predecessor),
            outlived: loss,
            ..Self::new(now, announcement.reign, origin)
        }
    }

    /// The lost master whose switches this one may take without waiting.
    pub fn outlived(&self) -> Option<Reign> {
        self.outlived.map(|loss| loss.reign)
    }

    /// How that master was lost.
    pub fn loss(&self) -> Option<Loss> {
        self.outlived
    }

    pub(super) fn hear(&mut self, standing: &Standing) {
        self.outlived.take_if(|loss| loss.is_refuted_by(standing));
    }

    pub(super) fn deadline(&self) -> Instant {
        let planning = self.planner.deadline();
        self.yielding.map_or(planning, |(_, at)| at.min(planning))
    }
}

impl Cluster {
    pub(super) fn begin_reign(&mut self, now: Instant, reigning: Reigning) {
        self.change_role(now, Role::Master(reigning));
        self.events.push_back(Event::Elected);
    }

    /// Becomes master of a domain of its own, for switches that no master can reach.
    pub fn secede(&mut self, now: Instant) {
        let reign = self.next_reign(self.id);
        self.begin_reign(now, Reigning::new(now, reign, Origin::Seceded));
    }

    pub(super) fn step_reign(&mut self, now: Instant) {
        let Role::Master(reigning) = &mut self.role else {
            return;
        };
        let is_over = now >= reigning.since + SUCCESSION;
        let has_lapsed = reigning.outlived.take_if(|_| is_over).is_some();
        let revision = self.directory.revision();
        if reigning.reviewed != revision || has_lapsed {
            reigning.reviewed = revision;
            let other = absorber(&self.directory, reigning.reign, reigning.outlived());
            if other != reigning.yielding.map(|(other, _)| other) {
                // Records lag, most of all just after two groups meet.
                let patience = || self.timing.timeout() + self.directory.span() * 2;
                reigning.yielding =
                    other.map(|other| (other, reigning.stands_until.max(now + patience())));
            }
        }
        match (reigning.yielding, reigning.reign) {
            (Some((other, at)), own) if now >= at => self.give_way(now, own, other),
            _ => self.step_planning(now),
        }
    }

    /// Sends this master's whole domain over to another master.
    fn give_way(&mut self, now: Instant, own: Reign, other: Reign) {
        info!("giving way to master {}", other.master);
        self.decree(now, other, self.directory.members(own), Some(own), false);
    }

    /// Takes a master's heartbeat from a switch. True if this node gave way to that master, which
    /// it does only if its `extent` is given.
    pub fn witness(
        &mut self,
        now: Instant,
        standing: &Standing,
        hold: Duration,
        extent: Option<Extent>,
    ) -> bool {
        let was_sparse = match &self.role {
            Role::Follower(following) => following.is_sparse(now),
            _ => true,
        };
        self.hear(now, None, standing);
        let gave_way = extent.is_some_and(|it| self.meet_unheard(now, standing, it));
        // A master that does not know of this node sends it only slow heartbeats.
        if let Role::Follower(following) = &mut self.role
            && was_sparse
            && Some(following.reign) == standing.live_reign()
            && following.upstream.is_none()
        {
            following.allow(now, hold);
        }
        gave_way
    }

    fn meet_unheard(&mut self, now: Instant, standing: &Standing, extent: Extent) -> bool {
        let (Role::Master(reigning), Some(other)) = (&self.role, standing.live_reign()) else {
            return false;
        };
        let own = reigning.reign;
        let has_replaced =
            reigning.origin == Origin::Seceded || reigning.predecessor == Some(other);
        let is_due = now >= reigning.since + self.timing.timeout()
            && (!has_replaced || self.profile.holdings.held.is_empty())
            && yields_unheard(&self.directory, own, other, extent);
        if is_due {
            self.give_way(now, own, other);
        }
        is_due
    }
}
