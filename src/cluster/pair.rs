//! What the fleet carries for a ground station: each machine's standing, and who leads.

use std::time::Instant;

use super::Cluster;
use crate::wire::peer::proto::{StationLead, StationStanding};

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
}
