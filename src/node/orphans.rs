//! Switches that no master can reach. A follower that can becomes master of them, and the merge
//! of the two domains then leaves one master if one can serve all.

use std::time::{Duration, Instant};

use tracing::warn;

use super::Node;
use super::dialler::HANDSHAKE_TRIPS;
use crate::cluster::Role;
use crate::wire::openflow::Dpid;

/// Time for a master to be connected to by a switch, or to dial it, before it is given up on.
const CONNECTING: Duration = Duration::from_secs(1);

impl Node {
    pub(super) fn review_orphans(&mut self, now: Instant) {
        let orphans = self.orphans(now);
        let mut proven = None;
        for (id, dpid) in self.switches.attached_ids() {
            let connection = &mut self.switches[id];
            if orphans.binary_search(&dpid).is_err() {
                connection.custody.orphaned = None;
            } else if connection.custody.orphaned.is_none() {
                // The switch may have stalled for everyone, so prove that it answers here.
                connection.custody.orphaned = Some(now);
                self.switches.session(id).echo(now);
            } else if !connection.session.liveness.is_asking() {
                proven = proven.or(Some(dpid));
            }
        }
        self.secede_at =
            proven.map(|dpid| self.secede_at.unwrap_or(now + self.wait_to_secede(dpid)));
        if let Some(dpid) = proven.filter(|_| self.secede_at.is_some_and(|at| now >= at)) {
            warn!("no master reaches switch {dpid}: taking over");
            let connection = self.switches.find(dpid).map(|id| &self.switches[id]);
            let detected = connection.and_then(|it| it.custody.orphaned).unwrap_or(now);
            self.note_orphan(detected);
            self.secede_at = None;
            self.cluster.secede(now);
        }
    }

    /// The switches that answer this node and no master, in order of dpid.
    fn orphans(&self, now: Instant) -> Vec<Dpid> {
        let connecting =
            CONNECTING + self.catching_up() + self.cluster.directory().span() * HANDSHAKE_TRIPS;
        let settled = match self.cluster.role() {
            Role::Follower(following) => now - following.since >= connecting,
            Role::Lost(lost) if now - lost.since >= connecting => true,
            _ => return Vec::new(),
        };
        let (rivals, dialable) = (self.rivals(), self.cluster.directory().dialable());
        let orphans = self.switches.attached().filter(|(_, dpid, connection)| {
            connection.custody.is_reached()
                && !self.is_pinned(*dpid)
                && !rivals.any(|holdings| holdings.reached.contains(dpid))
                && now - connection.session.since() >= connecting
                && (settled || !dialable.contains_key(dpid) && !connection.is_served())
                && !self.is_occupied(now, &connection.custody, None)
        });
        let mut orphans: Vec<_> = orphans.map(|(_, dpid, _)| dpid).collect();
        orphans.sort_unstable();
        orphans
    }

    /// How long to wait for the master to recover, and for each fitter node to act first.
    fn wait_to_secede(&self, dpid: Dpid) -> Duration {
        let directory = self.cluster.directory();
        let order = |id| (directory.fitness(id), std::cmp::Reverse(id));
        let own = order(self.cluster.id());
        let others = directory
            .reachable()
            .filter(|&id| directory.reaches(id, dpid));
        let ahead = others.filter(|&id| order(id) > own).count() as u32;
        (self.cluster.timing().echo_interval + directory.span()) * (ahead + 1)
    }
}
