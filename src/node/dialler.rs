//! Connections that this node makes, to switches that listen.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::switches::{ConnectionId, State};
use super::{Node, Output};
use crate::cluster::{Reigning, Role};
use crate::wire::openflow::Dpid;

/// Dialling again beats waiting for TCP to resend.
const DIAL_TIMEOUT: Duration = Duration::from_secs(2);
/// The round trips of TCP's and OpenFlow's handshakes, with some to spare.
pub const HANDSHAKE_TRIPS: u32 = 8;
/// How many followers try a switch that the master misses and another node reaches. It may only be overloaded.
const SCOUTS: usize = 20;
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

    /// Ends the pause for a switch to which there is a new way.
    pub fn hurry(&mut self, now: Instant, dpid: Dpid) {
        if let Some(attempts) = self.attempts.get_mut(&dpid) {
            (attempts.next, attempts.pause) = (now, FIRST_PAUSE);
        }
    }

    /// Notes an attempt, if one is due.
    fn attempt(&mut self, now: Instant, dpid: Dpid) -> bool {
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
    /// In a mesh, a handshake is mostly lost to a route that was about to change.
    pub(super) fn dial_timeout(&self, dpid: Dpid) -> Duration {
        let directory = self.cluster.directory();
        match self
            .dialler
            .attempts
            .get(&dpid)
            .filter(|_| self.is_in_mesh())
        {
            Some(attempts) => attempts.pause + directory.span() * HANDSHAKE_TRIPS,
            None => DIAL_TIMEOUT.max(directory.span() * HANDSHAKE_TRIPS),
        }
    }

    pub(super) fn review_dialling(&mut self, now: Instant) {
        let dialable = self.cluster.directory().dialable();
        self.dialler
            .attempts
            .retain(|dpid, _| dialable.contains_key(dpid));
        self.dialler
            .failed
            .retain(|dpid| dialable.contains_key(dpid));
        let handshaking = self
            .switches
            .all()
            .filter(|(_, it)| !matches!(it.state, State::Closing | State::Attached(_)));
        let under_way: BTreeSet<Dpid> = handshaking.filter_map(|(_, it)| it.dialled).collect();
        for (dpid, wanted) in self.dial_wishes() {
            let is_due = match self.switches.find(dpid) {
                Some(id) => self.review_dialled(now, id, dpid, wanted),
                None if under_way.contains(&dpid) => false,
                None => {
                    if self.dialler.attempts.contains_key(&dpid) {
                        self.dialler.failed.insert(dpid);
                    }
                    wanted
                        || self.dialler.failed.contains(&dpid)
                            && !self.cluster.directory().has_left(dpid)
                }
            };
            if is_due
                && !under_way.contains(&dpid)
                && self.has_way_to(dpid)
                && self.dialler.attempt(now, dpid)
            {
                let address = self.cluster.directory().dialable()[&dpid];
                let id = self.switches.open(
                    now,
                    address.to_string(),
                    Some(dpid),
                    self.offered_versions(),
                );
                self.outputs.push_back(Output::Dial(id, address));
            }
        }
    }

    fn has_way_to(&self, dpid: Dpid) -> bool {
        let directory = self.cluster.directory();
        directory
            .mesh_owner(dpid)
            .is_none_or(|id| directory.hop_to_machine(id).is_some())
    }

    /// Closes a connection that has no use. True if it has stalled although the mesh has a way to
    /// the switch: TCP is then backing off, and a second connection will be quicker.
    fn review_dialled(&mut self, now: Instant, id: ConnectionId, dpid: Dpid, wanted: bool) -> bool {
        let (connection, directory) = (&self.switches[id], self.cluster.directory());
        let (is_dialled, roles) = (connection.dialled.is_some(), connection.session.roles());
        // Congestion looks the same, and must not be added to by every heir.
        let is_urgent = roles.is_master() || roles.is_waiting() || !connection.custody.is_reached();
        let is_stalled = is_dialled
            && is_urgent
            && connection.session.liveness.silence(now)
                >= self.cluster.timing().timeout() + directory.span()
            && directory
                .mesh_owner(dpid)
                .is_some_and(|it| directory.is_reachable(it));
        if !is_stalled {
            self.dialler.attempts.remove(&dpid);
        }
        if !connection.custody.is_reached() {
            self.dialler.failed.insert(dpid);
            return is_stalled;
        }
        self.dialler.failed.remove(&dpid);
        if is_dialled && !wanted && !roles.is_master() && !roles.is_waiting() {
            self.close(now, id);
            return false;
        }
        is_stalled
    }

    /// Each switch that listens, and whether this node has a use for a connection to it.
    fn dial_wishes(&self) -> Vec<(Dpid, bool)> {
        let directory = self.cluster.directory();
        if directory.dialable().is_empty() {
            return Vec::new();
        }
        let rivals = self.rivals();
        let outlived = self.reigning().and_then(Reigning::outlived);
        let is_of_ground = |dpid| {
            self.station()
                .is_some_and(|it| it.settings.switches.contains(&dpid))
        };
        let is_scout = directory
            .reachable()
            .take(SCOUTS)
            .any(|it| it == directory.id());
        let wish = |&dpid: &Dpid| match self.cluster.role() {
            // A standby connects in advance too.
            _ if is_of_ground(dpid) || self.is_pinned(dpid) => is_of_ground(dpid),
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
                let is_missed =
                    || rivals.any(|_| true) && !rivals.any(|it| directory.could_reach(it, dpid));
                let is_reached_by_other = || {
                    directory
                        .reachable_others()
                        .any(|id| directory.reaches(id, dpid))
                };
                // In a mesh, a switch that no master reaches falls to its own node.
                is_heir
                    || directory.mesh_owner(dpid).is_none()
                        && is_missed()
                        && (is_scout || !is_reached_by_other())
            }
            Role::Lost(_) | Role::Leaving => self.switches.find(dpid).is_some(),
        };
        directory
            .dialable()
            .keys()
            .map(|it| (*it, wish(it)))
            .collect()
    }
}
