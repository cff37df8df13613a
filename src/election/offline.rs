//! Whole elections on a known graph, by the same steps that live nodes take.

use super::{Backtrack, Domain, Graph, NodeId, Outcome, Step, Token, Weights};

/// One finished walk.
#[derive(Clone, Debug, PartialEq)]
pub struct Walk {
    /// The nodes that held the token, in order.
    pub route: Vec<NodeId>,
    pub outcome: Outcome,
}

/// Walks one token to its end. `None` if `weights`, which should be the graph's own, lack `initiator`.
pub fn walk(
    graph: &Graph,
    weights: &Weights,
    initiator: NodeId,
    backtrack: Backtrack,
) -> Option<Walk> {
    let mut token = Token::start(weights.get(initiator)?.candidate());
    let mut route = Vec::new();
    let mut here = initiator;
    loop {
        route.push(here);
        let neighbours: Vec<_> = graph
            .neighbours(here)
            .into_iter()
            .filter_map(|id| weights.rank(id))
            .collect();
        match token.step(weights.get(here)?.candidate(), &neighbours, backtrack) {
            Step::Forward(next) => here = next,
            Step::Finished(outcome) => return Some(Walk { route, outcome }),
        }
    }
}

/// Repeats the repaired walk among the nodes left out, until every node has a master.
///
/// The first walk starts at `initiator`, if that is in the graph, and every other at the head of
/// the start order. Domains are in the order of their election.
pub fn dcne(graph: &Graph, mut initiator: Option<NodeId>, gate_divisor: f64) -> Vec<Domain> {
    let mut domains = Vec::new();
    let mut lost = graph.clone();
    loop {
        // Only lost nodes count as neighbours, so each round has weights of its own.
        let weights = Weights::of(&lost);
        let mut starters = initiator
            .take()
            .into_iter()
            .chain(weights.start_order(gate_divisor));
        let Some(Walk { outcome, .. }) =
            starters.find_map(|starter| walk(&lost, &weights, starter, Backtrack::Parent))
        else {
            return domains;
        };
        lost = lost.induced(|id| !outcome.members.contains(&id));
        domains.push(outcome.into_domain());
    }
}
