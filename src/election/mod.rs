//! Which node should be master: pure functions of a graph.
//!
//! There are two methods: `optimal`, and DCNE, from
//! Lv, Liu, Chen and Cao, doi:10.3785/j.issn.1008-973X.2019.04.020.
//! Loads and capacities are in packets per millisecond, and delays in milliseconds.

mod brute_force;
mod domain;
mod graph;
mod method;
mod offline;
mod optimal;
mod walk;
mod weight;

pub use brute_force::{Optima, brute_force};
pub use domain::{Claim, Domain, Measures, merge};
pub use graph::{Graph, Node, NodeId};
pub use method::{Election, UnknownElection};
pub use offline::{Walk, dcne, walk};
pub use optimal::{best_master, optimal};
pub use walk::{Backtrack, Candidate, Outcome, Step, Stop, Token};
pub use weight::{GATE_DIVISOR, Rank, Weight, Weights};

/// Rounds to billionths, so that the last bits of a logarithm or of a sum never decide anything.
fn quantise(value: f64) -> f64 {
    (value * 1e9 + 0.5).floor()
}

/// Whether a controller of this capacity can carry this load.
pub fn fits(load: f64, capacity: f64) -> bool {
    quantise(load) <= quantise(capacity)
}
