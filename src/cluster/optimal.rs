//! The `optimal` election between live nodes. Each works the result out from the graph that it
//! already holds, and a winner announces itself with no round trip.

use std::collections::BTreeSet;
use std::time::Instant;

use super::electorate::Electorate;
use crate::election::{Domain, Node, NodeId, optimal};

/// One lost node's part in it.
#[derive(Debug, Default)]
pub struct Chooser {
    /// The domain that this node expects to be in, and when to stop waiting for its master.
    expected: Option<(Domain, Instant)>,
    /// Winners that did not announce themselves. Their view differs, or they are dead.
    passed_over: BTreeSet<NodeId>,
}

impl Chooser {
    /// Drops a result that another announcement has overtaken.
    pub fn hear_of(&mut self, taken: &BTreeSet<NodeId>) {
        self.expected
            .take_if(|(domain, _)| !domain.members.is_disjoint(taken));
    }

    /// Yields the domain to announce, if this node is its master.
    pub fn step(&mut self, now: Instant, ready: bool, all: &Electorate) -> Option<Domain> {
        let is_absent = |id| !all.directory.is_reachable(id);
        let overdue = self
            .expected
            .take_if(|(domain, until)| now >= *until || is_absent(domain.master));
        self.passed_over
            .extend(overdue.map(|(domain, _)| domain.master));
        if self.expected.is_some() || !ready || all.has_holdouts() {
            return None;
        }
        let mut group = all.group();
        for &id in &self.passed_over {
            if let Some(&node) = group.node(id) {
                group.add_node(Node {
                    fitness: 0,
                    capacity: 0.0,
                    ..node
                });
            }
        }
        let domain = optimal(&group)
            .into_iter()
            .find(|it| it.members.contains(&all.id))?;
        if domain.master == all.id {
            return Some(domain);
        }
        // The winner may notice the loss an interval later, and then wait for its neighbours.
        let patience = all.timing.patience() + all.hop_time() + all.directory.span() * 2;
        self.expected = Some((domain, now + patience));
        None
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.expected.as_ref().map(|&(_, until)| until)
    }
}
