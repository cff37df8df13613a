//! The fleet's changes of master. Each winner writes its own to the shared store.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Cause, Node};
use crate::cluster::{Origin, Role, kind};
use crate::election::NodeId;

/// Working out why takes as long as an election, so the first new flows go ahead of it.
const PAUSE: Duration = Duration::from_millis(50);
/// Switches that come within this count as the succession's.
const GATHERING: Duration = Duration::from_secs(3);
/// A node's latest reigns take turns in this many records.
const RECORDS_EACH: u64 = 16;
const MOST_LISTED: usize = 100;

/// The start of a node's time as master.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Succession {
    /// In Unix seconds, by the winner's clock.
    pub at: f64,
    pub term: u64,
    pub from: Option<NodeId>,
    pub to: NodeId,
    pub cause: Occasion,
    /// Why that node won.
    pub why: String,
    pub switches: usize,
    /// From the old master's last sign of life to the last switch claimed.
    pub outage_ms: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Occasion {
    /// There was no master.
    Start,
    Silent,
    Gone,
    Unreached,
    Handover,
    /// The master's relayed controller failed.
    Controller,
    /// The master found a better one.
    Placement,
    Overload,
    /// The ground station's machines changed places.
    Switchover,
}

impl Node {
    pub(super) fn review_chronicle(&mut self, now: Instant) {
        let Role::Master(reigning) = self.cluster.role() else {
            return;
        };
        let (since, held) = (reigning.since, self.cluster.profile().holdings.held.len());
        if let Some((_, written)) = self.chronicled.as_mut().filter(|(at, _)| *at == since) {
            if now < since + GATHERING && held > written.switches {
                written.switches = held;
                self.write_succession(now);
            }
            return;
        }
        if now < since + PAUSE || self.timeline.is_claiming() {
            return;
        }
        let failover = self
            .timeline
            .won
            .filter(|it| it.elected >= Some(reigning.since));
        let succession = Succession {
            at: self.unix_time(reigning.since),
            term: reigning.reign.term,
            from: failover
                .and_then(|it| it.from)
                .or(reigning.predecessor.map(|it| it.master)),
            to: self.cluster.id(),
            cause: match (reigning.origin, failover.map(|it| it.cause)) {
                (Origin::ByHand, _) => Occasion::Handover,
                (Origin::Appointed, _)
                    if reigning
                        .predecessor
                        .is_some_and(|it| !self.cluster.directory().is_able(it.master)) =>
                {
                    Occasion::Controller
                }
                (Origin::Appointed, _) => Occasion::Placement,
                (Origin::Planned, _) => Occasion::Overload,
                (Origin::Seceded, _) | (_, Some(Cause::Unreached)) => Occasion::Unreached,
                (_, Some(Cause::Silent)) => Occasion::Silent,
                (_, Some(Cause::Gone)) => Occasion::Gone,
                (_, None) if self.cluster.has_ground_from_partner() => Occasion::Switchover,
                (_, None) => Occasion::Start,
            },
            why: self.cluster.explain_reign().unwrap_or_default(),
            switches: held,
            outage_ms: failover
                .and_then(|it| Some((it.claimed? - it.last_alive).as_micros() as f64 / 1e3)),
        };
        self.chronicled = Some((since, succession));
        self.write_succession(now);
    }

    fn write_succession(&mut self, now: Instant) {
        let (_, succession) = self.chronicled.as_ref().expect("it has just been set");
        let [high, low] = succession.to.0.to_be_bytes();
        let name = [high, low, (succession.term % RECORDS_EACH) as u8];
        let value = serde_json::to_vec(succession).expect("it is plain data");
        self.cluster
            .write(now, kind::SUCCESSION, &name, Some(value));
    }

    /// Newest first.
    pub fn successions(&self) -> Vec<Succession> {
        let values = self.cluster.read_all(kind::SUCCESSION);
        let mut all: Vec<Succession> = values
            .filter_map(|it| serde_json::from_slice(it).ok())
            .collect();
        all.sort_by(|a, b| b.at.total_cmp(&a.at));
        all.truncate(MOST_LISTED);
        all
    }
}
