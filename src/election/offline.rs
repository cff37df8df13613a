//! Whole elections on a known graph, by the same steps that live nodes take.

use std::collections::{BTreeMap, BTreeSet};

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
pub fn dcne(graph: &Graph, initiator: Option<NodeId>, gate_divisor: f64) -> Vec<Domain> {
    let mut domains = Vec::new();
    let mut lost = graph.clone();
    let mut weights = Weights::of(graph);
    let mut changed: BTreeSet<_> = graph.nodes().map(|node| node.id).collect();
    let (mut order, mut places) = (BTreeSet::new(), BTreeMap::new());
    let mut initiator = initiator.filter(|&id| graph.contains(id));
    loop {
        for id in changed {
            if let Some(place) = places.remove(&id) {
                order.remove(&place);
            }
            if let Some(place) = weights.get(id).map(|it| it.precedence(gate_divisor)) {
                places.insert(id, place);
                order.insert(place);
            }
        }
        let starter = initiator.take().or(order.last().map(|(_, rank)| rank.id));
        let Some(Walk { outcome, .. }) =
            starter.and_then(|starter| walk(&lost, &weights, starter, Backtrack::Parent))
        else {
            return domains;
        };
        // Only lost nodes count as neighbours, so those near the new domain get new weights.
        changed = weights.remove(&mut lost, &outcome.members);
        changed.extend(&outcome.members);
        domains.push(outcome.into_domain());
    }
}
