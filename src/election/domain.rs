//! Domains: how well their masters are placed, and when two become one.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{Graph, NodeId, Rank, fits};

/// A master and the nodes that it serves, itself among them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Domain {
    pub master: NodeId,
    pub members: BTreeSet<NodeId>,
}

/// The paper's two measures of a placement, over the followers. Lower is better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Measures {
    /// The longest delay from a follower to its master, plus the mean one, in milliseconds.
    #[serde(rename = "Tmax")]
    pub t_max: f64,
    /// The mean of a follower's load times its hops to its master.
    #[serde(rename = "Oavg")]
    pub o_avg: f64,
}

impl Measures {
    const UNREACHED: Self = Self {
        t_max: f64::INFINITY,
        o_avg: f64::INFINITY,
    };

    /// Paths may cross other domains. Both measures are 0 if there is no follower, and infinite if
    /// one cannot reach its master.
    pub fn of(graph: &Graph, domains: &[Domain]) -> Self {
        let mut followers = 0_u32;
        let (mut longest_delay, mut total_delay, mut total_overhead) = (0.0_f64, 0.0, 0.0);
        for Domain { master, members } in domains {
            let Some(distances) = graph.distances(*master, members) else {
                return Self::UNREACHED;
            };
            for (id, (delay, hops)) in members.iter().zip(distances).filter(|it| it.0 != master) {
                let Some(node) = graph.node(*id) else {
                    return Self::UNREACHED;
                };
                followers += 1;
                longest_delay = longest_delay.max(delay);
                total_delay += delay;
                total_overhead += node.load * hops;
            }
        }
        let followers = f64::from(followers.max(1));
        Self {
            t_max: longest_delay + total_delay / followers,
            o_avg: total_overhead / followers,
        }
    }
}

/// What a master says of itself when it meets another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Claim {
    pub rank: Rank,
    pub capacity: f64,
    /// The load of its whole domain.
    pub load: f64,
}

/// The master that takes both domains: the better-ranked, if it can carry them. Otherwise both stay.
pub fn merge(a: Claim, b: Claim) -> Option<NodeId> {
    let better = if a.rank > b.rank { a } else { b };
    fits(a.load + b.load, better.capacity).then_some(better.rank.id)
}
