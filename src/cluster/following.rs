//! A follower's watch on its master.
//!
//! The master's sign of life is its *beat*, a reading of its own clock. A follower echoes its
//! *upstream*, which is the master or a neighbour nearer to it, and takes a newer beat from any
//! neighbour or switch. Beats only ever come from the master, so no loop can keep a dead one alive.

use std::time::{Duration, Instant};

use super::settings::Timing;
use super::standing::{Reign, Stance, Standing};
use crate::election::NodeId;

/// The distance of a follower that hears its master by no chain of neighbours.
const FAR: u32 = 255;

/// What a node knows of the master that it lost.
#[derive(Clone, Copy, Debug)]
pub struct Loss {
    pub reign: Reign,
    pub reason: Reason,
    /// When the master was last known to be alive.
    pub last_alive: Instant,
    /// A later beat shows that the master lives. An earlier one was only still on its way.
    pub cutoff: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Nothing came for the whole timeout.
    Silent,
    /// It said goodbye, or its process is no more.
    Gone,
    /// The way to it went over to another master, which says nothing about its health.
    Abandoned,
}

impl Loss {
    pub fn is_refuted_by(&self, standing: &Standing) -> bool {
        standing.live_reign() == Some(self.reign) && standing.beat > self.cutoff
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Following {
    pub reign: Reign,
    pub predecessor: Option<Reign>,
    pub since: Instant,
    pub upstream: Option<NodeId>,
    hops: u32,
    /// Zero until the master is first heard.
    beat: Duration,
    heard: Instant,
    /// The slowest timing on the way to the master.
    timing: Timing,
    not_lost_before: Instant,
    next_search: Instant,
    abandoned: bool,
}

impl Following {
    pub fn new(now: Instant, reign: Reign, predecessor: Option<Reign>, timing: Timing) -> Self {
        Self {
            reign,
            predecessor,
            since: now,
            upstream: None,
            hops: FAR,
            beat: Duration::ZERO,
            // A beat that is already old when it comes must not pass for a fresh one.
            heard: now.checked_sub(timing.timeout()).unwrap_or(now),
            timing,
            not_lost_before: now,
            next_search: now,
            abandoned: true,
        }
    }

    /// Allows a whole timeout, and `extra` besides, for the next beat.
    pub fn allow(&mut self, now: Instant, extra: Duration) {
        self.not_lost_before = now + self.timing.timeout() + extra;
        self.next_search = now + self.timing.echo_interval;
    }

    /// Whether the last beat is older than a timeout, so that only an allowance keeps it following.
    pub fn is_sparse(&self, now: Instant) -> bool {
        now >= self.heard + self.timing.timeout()
    }

    pub fn has_heard(&self) -> bool {
        !self.beat.is_zero()
    }

    /// Takes a neighbour's standing, which came over a link with this timing. True on a new beat.
    pub fn hear_neighbour(
        &mut self,
        now: Instant,
        from: NodeId,
        standing: &Standing,
        link: Timing,
        own_id: NodeId,
    ) -> bool {
        if standing.live_reign() != Some(self.reign) {
            if self.upstream == Some(from) && self.has_heard() {
                self.abandoned = standing.reign != Some(self.reign);
                self.upstream = None;
            }
            return false;
        }
        let newer = standing.beat > self.beat;
        let nearer = standing.hops.saturating_add(1) < self.hops
            && standing.age < self.timing.echo_interval * 2;
        let in_need = self.upstream.is_none_or(|it| it == from) || now >= self.overdue_at();
        if (nearer || newer && in_need) && standing.upstream != Some(own_id) {
            self.upstream = Some(from);
            self.hops = standing.hops.saturating_add(1).min(FAR);
            self.timing = link.at_least(standing.interval);
        }
        self.take_beat(now, standing)
    }

    /// Takes the master's heartbeat from a switch. True on a new beat.
    pub fn hear_witness(&mut self, now: Instant, standing: &Standing) -> bool {
        let newer = standing.live_reign() == Some(self.reign) && self.take_beat(now, standing);
        if newer && self.upstream.is_none() {
            self.hops = FAR;
        }
        newer
    }

    fn take_beat(&mut self, now: Instant, standing: &Standing) -> bool {
        let newer = standing.beat > self.beat;
        if newer {
            self.beat = standing.beat;
            let heard = now.checked_sub(standing.age).unwrap_or(self.heard);
            self.heard = self.heard.max(heard);
            self.predecessor = standing.predecessor;
            self.abandoned = false;
        }
        newer
    }

    fn overdue_at(&self) -> Instant {
        self.heard + self.timing.echo_interval * 3 / 2
    }

    /// Whether it is time to ask every neighbour for a newer beat.
    pub fn search_is_due(&mut self, now: Instant) -> bool {
        let due = now >= self.overdue_at().max(self.next_search);
        if due {
            self.next_search = now + self.timing.echo_interval;
        }
        due
    }

    /// When this node is lost, unless a beat comes. Each hop on the way may need a resend.
    pub fn expiry(&self) -> Instant {
        let relays = if self.hops < FAR { self.hops - 1 } else { 0 };
        let silence = self.timing.timeout() + self.timing.resend() * relays;
        self.not_lost_before.max(self.heard + silence)
    }

    pub fn deadline(&self) -> Instant {
        self.expiry().min(self.overdue_at().max(self.next_search))
    }

    /// Why the master is lost, if the timeout has run out.
    pub fn timeout_reason(&self) -> Reason {
        match self.abandoned {
            true => Reason::Abandoned,
            false => Reason::Silent,
        }
    }

    pub fn into_loss(self, now: Instant, reason: Reason) -> Loss {
        let last_alive = match reason {
            Reason::Gone => now,
            Reason::Silent | Reason::Abandoned => self.heard,
        };
        Loss {
            reign: self.reign,
            reason,
            last_alive,
            cutoff: self.beat + (last_alive - self.heard) + self.timing.patience(),
        }
    }

    pub fn standing(&self, now: Instant) -> Standing {
        Standing {
            stance: Stance::Follower,
            reign: Some(self.reign),
            predecessor: self.predecessor,
            beat: self.beat,
            age: now - self.heard,
            upstream: self.upstream,
            hops: self.hops,
            interval: self.timing.echo_interval,
            ..Standing::default()
        }
    }
}
