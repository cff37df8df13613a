//! The ground's switches. They are *pinned* to the station's machine that leads, for as long as it
//! reaches them, and so are no part of any domain.

use std::time::{Duration, Instant};

use super::Node;
use super::switches::Connection;
use crate::wire::openflow::Dpid;

/// For this long after taking the lead, a machine disregards the signs that others left before.
const TAKEOVER: Duration = Duration::from_millis(500);

impl Node {
    pub(super) fn is_pinned_here(&self, dpid: Dpid) -> bool {
        self.station()
            .is_some_and(|it| it.stand().state.leads() && it.settings.switches.contains(&dpid))
    }

    pub(super) fn is_pinned(&self, dpid: Dpid) -> bool {
        self.is_pinned_here(dpid) || self.cluster.directory().is_pinned_elsewhere(dpid)
    }

    /// Whether some of the ground's switches are yet to be taken, and the dpids of all that answer.
    pub(super) fn ground_switches(&self) -> (bool, Vec<u64>) {
        let dpids = self
            .station()
            .into_iter()
            .flat_map(|it| &it.settings.switches);
        let attached =
            dpids.filter_map(|&dpid| Some((dpid, &self.switches[self.switches.find(dpid)?])));
        let reached: Vec<_> = attached.filter(|(_, it)| it.custody.is_reached()).collect();
        let is_claiming = reached
            .iter()
            .any(|&(dpid, it)| self.is_pinned_here(dpid) && !it.is_served());
        (
            is_claiming,
            reached.iter().map(|(dpid, _)| dpid.0).collect(),
        )
    }

    pub(super) fn begin_ground_takeover(&mut self, now: Instant) {
        self.ground_takeover_ends = now + TAKEOVER;
    }

    /// A node that is in touch knows of the pin, and will not take the switch back. One that is
    /// not, or that leads too, is left to it, or the two would take it by turns.
    pub(super) fn may_claim_pinned(&self, now: Instant, connection: &Connection) -> bool {
        let (custody, directory) = (&connection.custody, self.cluster.directory());
        let gives_way = |node| directory.is_reachable(node) && !directory.leads_station(node);
        let is_fresh = now < self.ground_takeover_ends
            && custody.deposed_at < self.ground_takeover_ends.checked_sub(TAKEOVER);
        custody.is_reached()
            && (is_fresh
                || custody
                    .occupant
                    .and_then(|it| it.node)
                    .is_some_and(gives_way)
                || !self.is_occupied(now, custody, None))
    }
}
