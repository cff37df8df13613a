//! The `optimal` election: masters and domains worked out from the graph.
//!
//! Every lost node runs it and all must agree, so the result depends on nothing but the graph: no
//! random number, no clock, and only arithmetic that is the same on every machine.

mod group;
mod minimax;
mod partition;
mod regroup;
mod split;

use self::group::Group;
use self::minimax::{Capacity, Region, regret};
use self::split::{Search, Split};
use super::{Domain, Graph, NodeId, quantise};

/// A domain is added when capacity forces the masters more than this much worse than the best.
const TOLERATED_REGRET: f64 = 1.15;

/// Connected domains that cover the graph, in order of their lowest members.
///
/// A domain's master is the best placed of the fittest members that can carry it. A node of fitness
/// 0 leads only where there is no fitter one, or where that lessens an overload. A domain that is
/// left overloaded comes back unchanged if it is elected again on its own.
pub fn optimal(graph: &Graph) -> Vec<Domain> {
    let mut domains = Vec::new();
    for group in Group::all_of(graph) {
        let Split { regions, .. } = divide(&group);
        for region in &regions {
            let domain = Domain {
                master: group.nodes[region.master].id,
                members: (region.members.iter().map(|&it| group.nodes[it].id)).collect(),
            };
            if regions.len() > 1 && domain.members.len() > 1 && region.excess(&group) > 0.0 {
                domains.extend(optimal(&graph.induced(|id| domain.members.contains(&id))));
            } else {
                domains.push(domain);
            }
        }
    }
    domains.sort_by_key(|domain| domain.members.first().copied());
    domains
}

/// The master that [`optimal`] would give the graph if it had to stay one domain. If no node can
/// carry it, that is the one of greatest capacity. `None` unless the graph is one connected group.
pub fn best_master(graph: &Graph) -> Option<NodeId> {
    let [group] = &Group::all_of(graph)[..] else {
        return None;
    };
    let region = Region::elect(group, (0..group.len()).collect(), Capacity::Binding);
    Some(group.nodes[region.master].id)
}

fn divide(group: &Group) -> Split {
    let whole = Split::elect(group, vec![(0..group.len()).collect()], Capacity::Binding);
    let fitnesses = || group.nodes.iter().map(|node| node.fitness);
    let least_fitness = u32::from(fitnesses().any(|it| it > 0));
    let search = Search::new(group, least_fitness);

    if whole.excess == 0.0 && group.nodes[whole.regions[0].master].fitness >= least_fitness {
        return relieve(group, &search, whole);
    }
    let split = search.run();
    if split.excess == 0.0 {
        return relieve(group, &search, split);
    }
    // Elected afresh, since a node of fitness 0 may now take a domain that it overloads less.
    let mut best = whole.or_better(Split::elect(group, split.parts(), Capacity::Binding));
    if best.excess > 0.0 && fitnesses().any(|it| it < least_fitness) {
        best = best.or_better(Search::new(group, 0).run());
    }
    best
}

/// Adds a domain if capacity alone keeps the masters far from the best, and one more mends that.
fn relieve(group: &Group, search: &Search, split: Split) -> Split {
    let load: f64 = group.nodes.iter().map(|node| node.load).sum();
    if group.nodes.iter().all(|node| load <= node.capacity) {
        return split;
    }
    let ideal = Split::elect(group, split.parts(), Capacity::Ignored).measures;
    let is_tolerable = |it: &Split| regret(it.measures, ideal).0 <= quantise(TOLERATED_REGRET);
    if is_tolerable(&split) {
        return split;
    }
    let wider = search.with_domains(split.regions.len() + 1);
    if wider.excess == 0.0 && is_tolerable(&wider) {
        wider
    } else {
        split
    }
}
