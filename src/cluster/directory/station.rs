//! What the profiles say of the ground station.

use super::Directory;
use crate::election::NodeId;
use crate::wire::openflow::Dpid;
use crate::wire::peer::proto::StationLead;

impl Directory {
    pub fn has_station(&self) -> bool {
        !self.stations.is_empty()
    }

    fn station_leads(&self) -> impl Iterator<Item = (NodeId, &StationLead)> {
        let reachable = self.stations.iter().filter(|&&id| self.is_reachable(id));
        reachable.filter_map(|&id| Some((id, self.profile(id)?.station.as_ref()?)))
    }

    pub fn leads_station(&self, node: NodeId) -> bool {
        self.station_leads().any(|(id, _)| id == node)
    }

    /// The machine that reports go to.
    pub fn collector(&self) -> Option<NodeId> {
        self.station_leads()
            .max_by_key(|(_, it)| it.epoch)
            .map(|(id, _)| id)
    }

    /// Whether another node leads a station, and reaches this switch of its.
    pub fn is_pinned_elsewhere(&self, dpid: Dpid) -> bool {
        self.station_leads()
            .any(|(id, it)| id != self.id && it.switches.contains(&dpid.0))
    }

    /// Whether a node is a station's machine that leaves the lead to its partner.
    pub(super) fn stands_by(&self, id: NodeId) -> bool {
        self.stations.contains(&id)
            && self.profile(id).is_some_and(|it| it.station.is_none())
            && self.collector().is_some()
    }
}
