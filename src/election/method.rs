//! The choice between the elections.

use std::fmt;
use std::str::FromStr;

use super::{Domain, GATE_DIVISOR, Graph, dcne, optimal};

/// How lost nodes choose their masters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Election {
    /// The best-placed node, worked out from the graph with no round trip
    #[default]
    Optimal,
    /// The published token walk, repaired so that every node gets a master
    Dcne,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected \"optimal\" or \"dcne\", not {0:?}")]
pub struct UnknownElection(String);

impl Election {
    pub const ALL: [Self; 2] = [Self::Optimal, Self::Dcne];

    pub fn name(self) -> &'static str {
        match self {
            Self::Optimal => "optimal",
            Self::Dcne => "dcne",
        }
    }

    /// The domains that this election makes of a graph.
    pub fn run(self, graph: &Graph) -> Vec<Domain> {
        match self {
            Self::Optimal => optimal(graph),
            Self::Dcne => dcne(graph, None, GATE_DIVISOR),
        }
    }
}

impl fmt::Display for Election {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Election {
    type Err = UnknownElection;

    fn from_str(name: &str) -> Result<Self, UnknownElection> {
        let known = Self::ALL.into_iter().find(|it| it.name() == name);
        known.ok_or_else(|| UnknownElection(name.to_owned()))
    }
}
