//! A drill's result, which is also its JSON.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Fault;
use crate::election::NodeId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Promise {
    OneWriter,
    AlwaysAMaster,
    NoFlowCleared,
    RunningFlowLossless,
    NoStorm,
    Calm,
    NoCrash,
}

impl Promise {
    pub const ALL: [Self; 7] = [
        Self::OneWriter,
        Self::AlwaysAMaster,
        Self::NoFlowCleared,
        Self::RunningFlowLossless,
        Self::NoStorm,
        Self::Calm,
        Self::NoCrash,
    ];

    pub const fn statement(self) -> &'static str {
        match self {
            Self::OneWriter => "one writer per switch",
            Self::AlwaysAMaster => "always a master",
            Self::NoFlowCleared => "no flow is cleared",
            Self::RunningFlowLossless => "a running flow loses nothing",
            Self::NoStorm => "no duplicate and no storm",
            Self::Calm => "nobody deposes a healthy master",
            Self::NoCrash => "no node crashes",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub fault: Fault,
    pub nodes: usize,
    pub switches: usize,
    pub links: usize,
    pub old_master: NodeId,
    /// The node that ended up with the sender's switch.
    pub new_master: Option<NodeId>,
    pub timeline_ms: Timeline,
    pub longest_gap_ms: Gaps,
    pub packets: Packets,
    /// Each broken promise, with the first sign of it.
    pub broken: BTreeMap<Promise, String>,
    /// The end of each node's log, if a promise broke.
    pub logs: BTreeMap<NodeId, Vec<String>>,
}

/// Milliseconds after the fault. What never happened is absent.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Timeline {
    pub detected: Option<f64>,
    pub elected: Option<f64>,
    pub switches_claimed: Option<f64>,
    pub first_new_flow: Option<f64>,
}

/// The longest waits for a new flow at the receiving host, in milliseconds.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Gaps {
    pub no_fault: f64,
    pub fault: f64,
    /// From the old master's return, if it had a successor to return to.
    pub afterwards: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Packets {
    pub running: Count,
    pub new_flows: Count,
    pub broadcasts: Count,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Count {
    pub sent: usize,
    pub lost: usize,
}
