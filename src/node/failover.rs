//! The timeline of a failover, as its winner saw it.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::json;
use tracing::info;
use utoipa::ToSchema;

use super::{Node, Output};
use crate::cluster::{self, Loss};
use crate::election::NodeId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    /// The master stopped answering.
    Silent,
    /// It said goodbye, or its process ended.
    Gone,
    /// It could not reach a switch.
    Unreached,
}

/// The times are `Instant`s in the node, and Unix seconds in the API.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Failover<Time> {
    pub from: Option<NodeId>,
    pub cause: Cause,
    /// The old master's last sign of life, or else when the fault was detected.
    pub last_alive: Time,
    pub detected: Time,
    #[schema(value_type = Option<f64>)]
    pub elected: Option<Time>,
    /// When the last switch confirmed the new master.
    #[schema(value_type = Option<f64>)]
    pub claimed: Option<Time>,
    #[schema(value_type = Option<f64>)]
    pub first_flow: Option<Time>,
}

impl<Time> Failover<Time> {
    pub fn map_times<Other>(self, convert: impl Fn(Time) -> Other) -> Failover<Other> {
        Failover {
            from: self.from,
            cause: self.cause,
            last_alive: convert(self.last_alive),
            detected: convert(self.detected),
            elected: self.elected.map(&convert),
            claimed: self.claimed.map(&convert),
            first_flow: self.first_flow.map(&convert),
        }
    }
}

#[derive(Debug, Default)]
pub struct Timeline {
    /// The loss that this node has seen, until someone wins the election.
    pending: Option<Failover<Instant>>,
    /// The latest failover that this node won.
    pub won: Option<Failover<Instant>>,
    /// The claims of that failover so far, and the time of the last, while more may come.
    claims: Option<(usize, Instant)>,
}

impl Timeline {
    pub fn is_claiming(&self) -> bool {
        self.claims.is_some()
    }

    fn begin(
        &mut self,
        from: Option<NodeId>,
        cause: Cause,
        last_alive: Instant,
        detected: Instant,
    ) {
        self.pending = Some(Failover {
            from,
            cause,
            last_alive,
            detected,
            elected: None,
            claimed: None,
            first_flow: None,
        });
    }
}

impl Node {
    /// The latest failover that this node won.
    pub fn failover(&self) -> Option<Failover<Instant>> {
        self.timeline.won
    }

    pub(super) fn note_loss(&mut self, now: Instant, loss: Loss) {
        let cause = match loss.reason {
            cluster::Reason::Silent => Cause::Silent,
            cluster::Reason::Gone => Cause::Gone,
            cluster::Reason::Abandoned => return,
        };
        let from = Some(loss.reign.master);
        self.timeline.begin(from, cause, loss.last_alive, now);
    }

    pub(super) fn note_orphan(&mut self, detected: Instant) {
        let from = self.cluster.live_reign().map(|reign| reign.master);
        self.timeline
            .begin(from, Cause::Unreached, detected, detected);
    }

    pub(super) fn note_following(&mut self) {
        (self.timeline.pending, self.timeline.claims) = (None, None);
    }

    /// Yields the cause, if this election ends a failover.
    pub(super) fn note_election(&mut self, now: Instant) -> Option<Cause> {
        let failover = self.timeline.pending.take()?;
        self.timeline.won = Some(Failover {
            elected: Some(now),
            ..failover
        });
        self.timeline.claims = Some((0, now));
        Some(failover.cause)
    }

    pub(super) fn note_claim(&mut self, now: Instant) {
        if let Some((count, last)) = &mut self.timeline.claims {
            (*count, *last) = (*count + 1, now);
        }
    }

    pub(super) fn note_flow(&mut self, now: Instant) {
        if let Some(failover) = &mut self.timeline.won {
            failover.first_flow.get_or_insert(now);
        }
    }

    /// Ends the timeline once every switch in reach has a master again.
    pub(super) fn review_timeline(&mut self) {
        let (Some((count, last)), Some(reigning)) = (self.timeline.claims, self.reigning()) else {
            return;
        };
        let rivals = self.rivals();
        let is_settled = self.switches.attached().all(|(_, dpid, connection)| {
            connection.is_served()
                || !connection.custody.is_reached()
                || rivals.hold(dpid, reigning.predecessor)
                || self.is_pinned(dpid)
        });
        let is_over = is_settled && !self.dialler.is_busy();
        if let Some(failover) = self.timeline.won.as_mut().filter(|_| is_over) {
            failover.claimed = Some(last);
            self.timeline.claims = None;
            let outage: Duration = last - failover.last_alive;
            let takeover = last - failover.detected;
            info!("claimed {count} switches, {takeover:.1?} after detection");
            self.outputs.push_back(Output::FailedOver(outage));
            let (id, Failover { from, cause, .. }) = (self.cluster.id(), *failover);
            let outage_ms = outage.as_micros() as f64 / 1e3;
            let detail = || json!({ "from": from, "to": id, "cause": cause, "switches": count, "outage_ms": outage_ms });
            self.report(last, "failover", &|| (id.to_string(), detail()));
        }
    }
}
