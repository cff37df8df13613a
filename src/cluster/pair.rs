//! What the fleet carries for a ground station: each machine's standing, who leads, and messages.

use std::time::Instant;

use super::Cluster;
use crate::election::NodeId;
use crate::wire::peer::proto::relay::Content;
use crate::wire::peer::proto::{StationLead, StationMessage, StationStanding};

impl Cluster {
    /// What the partner last said, unless it is silent.
    pub fn partner_standing(&self) -> Option<StationStanding> {
        self.neighbours.link(self.partner?)?.standing()?.station
    }

    pub fn set_station(
        &mut self,
        now: Instant,
        standing: Option<StationStanding>,
        lead: Option<StationLead>,
    ) {
        if std::mem::replace(&mut self.station, standing) != standing
            && let Some(link) = self.partner.and_then(|id| self.neighbours.link_mut(id))
        {
            link.tell(now);
        }
        if self.profile.station != lead {
            self.profile.station = lead;
            self.profile_changed(now);
        }
    }

    /// Has each neighbour show that it still answers.
    pub fn ask_neighbours(&mut self, now: Instant) {
        self.neighbours.up_mut().for_each(|link| link.ask(now));
    }

    /// It arrives at most once.
    pub fn relay_to_station(&mut self, now: Instant, to: NodeId, message: StationMessage) {
        self.relay_content(now, to, Content::Station(message));
    }
}
