//! The `optimal` election between live nodes. Each works the result out from the graph that it
//! already holds, and a winner announces itself with no round trip.

use std::collections::BTreeSet;
use std::time::Instant;

use super::electorate::{Electorate, unfit};
use crate::election::{Domain, NodeId, optimal};

/// The result that a node waits for.
#[derive(Debug)]
struct Expected {
    domain: Domain,
    /// When to stop waiting for its master.
    until: Instant,
    /// The directory's revision that it rests on, and the soonest time to work it out again.
    revision: u64,
    stands_until: Instant,
    is_stale: bool,
}

/// One lost node's part in it.
#[derive(Debug, Default)]
pub struct Chooser {
    expected: Option<Expected>,
    /// Winners that did not announce themselves. Their view differs, or they are dead.
    passed_over: BTreeSet<NodeId>,
}

impl Chooser {
    /// Drops a result that another announcement has overtaken.
    pub fn hear_of(&mut self, taken: &BTreeSet<NodeId>) {
        self.expected
            .take_if(|it| !it.domain.members.is_disjoint(taken));
    }

    /// Yields the domain to announce, if this node is its master.
    pub fn step(&mut self, now: Instant, ready: bool, all: &Electorate) -> Option<Domain> {
        let overdue = self.expected.take_if(|it| now >= it.until);
        self.passed_over.extend(overdue.map(|it| it.domain.master));
        // Nodes hear of a second failure at different times, and agree again once all have.
        let revision = all.directory.revision();
        if let Some(expected) = &mut self.expected {
            expected.is_stale = expected.revision != revision;
            if !expected.is_stale || now < expected.stands_until {
                return None;
            }
        }
        let before = self.expected.take();
        if !ready || all.has_holdouts() {
            return None;
        }
        let mut group = all.group();
        for &id in &self.passed_over {
            if let Some(&node) = group.node(id) {
                group.add_node(unfit(node));
            }
        }
        let domain = optimal(&group)
            .into_iter()
            .find(|it| it.members.contains(&all.id))?;
        if domain.master == all.id {
            return Some(domain);
        }
        // The winner may notice the loss an interval later, and then wait for its neighbours.
        let afresh = || now + all.timing.patience() + all.hop_time() + all.directory.span() * 2;
        let before = before.filter(|it| it.domain.master == domain.master);
        self.expected = Some(Expected {
            domain,
            until: before.map_or_else(afresh, |it| it.until),
            revision,
            // Longer than a profile takes to be published, so that all of a burst has come.
            stands_until: now + all.hop_time() + all.timing.resend(),
            is_stale: false,
        });
        None
    }

    pub fn deadline(&self) -> Option<Instant> {
        let expected = self.expected.as_ref()?;
        Some(match expected.is_stale {
            true => expected.until.min(expected.stands_until),
            false => expected.until,
        })
    }
}
