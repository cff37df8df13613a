//! What a scenario showed. Nodes are named by id, and times count from the start of the fleet.

use std::time::Duration;

use serde::{Serialize, Serializer};

use crate::election::{Domain, Measures, NodeId};
use crate::lab::sim::Breach;
use crate::node::Cause;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    /// A breach ends a run early, and the checks at rest make it longer.
    #[serde(rename = "simulated_s", serialize_with = "seconds")]
    pub simulated: Duration,
    /// In order of time.
    pub timeline: Vec<Entry>,
    /// How often the set of masters changed while the scenario's traffic ran.
    pub master_changes: usize,
    /// The seconds of the scenario in which some master carried more than its capacity.
    pub overloaded_s: u64,
    pub delivery: Delivery,
    /// One for each second in which every switch had a master.
    pub placement: Vec<Placement>,
    /// Up to the end of the scenario, without the checks at rest.
    pub peer_messages: u64,
    /// With radios, the control traffic on a link while the scenario's traffic ran.
    pub link_bytes_per_s: Option<LinkTraffic>,
    #[serde(serialize_with = "breach")]
    pub breach: Option<Breach>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    #[serde(rename = "at_s", serialize_with = "seconds")]
    pub at: Duration,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// A fault, a remedy or a new stage of the run.
    Script { what: String },
    /// Every switch in reach has a master again, or another one.
    Masters {
        domains: Vec<Domain>,
        /// For how long some switch had been without one.
        #[serde(rename = "gap_ms", serialize_with = "milliseconds")]
        gap: Duration,
    },
    /// As its winner saw it. The entry's time is that of detection, and these count from it.
    Failover {
        from: Option<NodeId>,
        to: NodeId,
        cause: Cause,
        #[serde(rename = "elected_ms", serialize_with = "milliseconds")]
        elected: Duration,
        #[serde(rename = "claimed_ms", serialize_with = "milliseconds")]
        claimed: Duration,
    },
}

/// Frames whose hosts had a path between them when they were sent.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Delivery {
    pub running_flows: Count,
    pub random_pairs: Count,
    /// Counted once for each host that they should reach.
    pub broadcasts: Count,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Count {
    pub sent: u64,
    pub delivered: u64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct LinkTraffic {
    /// Over the links that carried any.
    pub mean: Rates,
    pub busiest: Rates,
}

/// Bytes a second, in both directions together.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rates {
    pub hails: f64,
    pub peers: f64,
    pub switches: f64,
}

/// Tmax is in milliseconds, and Oavg in PACKET_INs a second times hops.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Placement {
    #[serde(rename = "at_s", serialize_with = "seconds")]
    pub at: Duration,
    #[serde(flatten)]
    pub measures: Measures,
}

fn seconds<S: Serializer>(time: &Duration, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_f64(time.as_micros() as f64 / 1e6)
}

fn milliseconds<S: Serializer>(time: &Duration, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_f64(time.as_micros() as f64 / 1e3)
}

fn breach<S: Serializer>(breach: &Option<Breach>, to: S) -> Result<S::Ok, S::Error> {
    breach.as_ref().map(Breach::to_string).serialize(to)
}
