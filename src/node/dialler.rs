//! Connections that this node makes, to switches that listen.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::switches::{ConnectionId, State};
use super::{Node, Output};
use crate::cluster::{Reigning, Role};
use crate::wire::openflow::Dpid;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
struct Attempts {
    next: Instant,
    pause: Duration,
}

#[derive(Debug, Default)]
pub struct Dialler {
    /// The switches that have been dialled since they were last reached.
    attempts: BTreeMap<Dpid, Attempts>,
    failed: BTreeSet<Dpid>,
}

impl Dialler {
    /// The switches that this node has tried and cannot reach. It goes on trying them.
    pub fn failed(&self) -> &BTreeSet<Dpid> {
        &self.failed
    }

    /// Whether some switch's first attempt is still under way.
    pub fn is_busy(&self) -> bool {
        self.attempts.keys().any(|dpid| !self.failed.contains(dpid))
    }

    /// Notes an attempt, if one is due.
    fn attempt(&mut self, now: Instant, dpid: Dpid) -> bool {
        if self.attempts.contains_key(&dpid) {
            self.failed.insert(dpid);
        }
        let attempts = self.attempts.entry(dpid).or_insert(Attempts {
            next: now,
            pause: FIRST_PAUSE,
        });
        let is_due = now >= attempts.next;
        if is_due {
            attempts.next = now + attempts.pause;
            attempts.pause = (attempts.pause * 2).min(LONGEST_PAUSE);
        }
        is_due
    }
}

impl Node {
    pub(super) fn review_dialling(&mut self, now: Instant) {
        let dialled = self
            .switches
            .all()
            .filter(|(_, it)| it.state != State::Closing);
        let dialled: BTreeMap<Dpid, ConnectionId> = dialled
            .filter_map(|(id, it)| Some((it.dialled?, id)))
            .collect();
        for (dpid, wanted) in self.dial_wishes() {
            if let Some(id) = self.switches.find(dpid) {
                let connection = &self.switches[id];
                self.dialler.attempts.remove(&dpid);
                if !connection.custody.is_reached() {
                    self.dialler.failed.insert(dpid);
                    continue;
                }
                self.dialler.failed.remove(&dpid);
                let roles = connection.session.roles();
                let in_use = roles.is_master() || roles.is_waiting();
                if connection.dialled.is_some() && !wanted && !in_use {
                    self.close(now, id);
                }
            } else if !dialled.contains_key(&dpid)
                && (wanted
                    || self.dialler.attempts.contains_key(&dpid)
                    || self.dialler.failed.contains(&dpid))
                && self.dialler.attempt(now, dpid)
            {
                let remote = format!("dialled as {dpid}");
                let id = self.switches.open(now, remote, Some(dpid));
                self.outputs.push_back(Output::Dial(id, dpid));
            }
        }
    }

    /// Each switch that listens, and whether this node has a use for a connection to it.
    fn dial_wishes(&self) -> Vec<(Dpid, bool)> {
        let directory = self.cluster.directory();
        if directory.dialable().is_empty() {
            return Vec::new();
        }
        let rivals = self.rivals();
        let outlived = self.reigning().and_then(Reigning::outlived);
        let wish = |&dpid: &Dpid| match self.cluster.role() {
            Role::Master(reigning) => {
                let owners_reign = directory.home(dpid).and_then(|it| directory.reign_of(it));
                owners_reign == Some(reigning.reign) || !rivals.hold(dpid, outlived)
            }
            // A follower that knows of no master is cut off from it, and cannot tell what it lacks.
            Role::Follower(following) => {
                let master = directory.profile(following.reign.master);
                // An heir connects in advance, so that its takeover waits for no handshake.
                let is_heir =
                    master.is_some_and(|it| self.is_heir() && it.holdings.held.contains(&dpid));
                is_heir || rivals.any(|_| true) && !rivals.any(|it| directory.could_reach(it, dpid))
            }
            Role::Lost(_) | Role::Leaving => self.switches.find(dpid).is_some(),
        };
        directory
            .dialable()
            .iter()
            .map(|it| (*it, wish(it)))
            .collect()
    }
}
