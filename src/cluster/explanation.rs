//! Why this node is master, in a sentence for people.

use super::electorate::unfit;
use super::reigning::Origin;
use super::role::Role;
use super::{Cluster, Lead};
use crate::election::{
    Domain, Election, Graph, Measures, Node, NodeId, Weights, best_master, fits,
};

impl Cluster {
    /// It compares the members as they are now, so it should be asked early in a reign.
    pub fn explain_reign(&self) -> Option<String> {
        let Role::Master(reigning) = &self.role else {
            return None;
        };
        let members = self.directory.members(reigning.reign);
        let stays = |id| members.contains(&id) && self.directory.is_staying(id);
        let gone = reigning.outlived().map(|it| it.master);
        let graph = self.directory.graph(gone, stays);
        let joined = graph.hops_from(self.id);
        let graph = graph.induced(|id| joined.contains_key(&id));
        let own = *graph.node(self.id)?;
        Some(match reigning.origin {
            Origin::ByHand => {
                let mut others = graph.clone();
                let former = reigning.predecessor.and_then(|it| graph.node(it.master));
                if let Some(&former) = former {
                    others.add_node(unfit(former));
                }
                match best_master(&others) == Some(self.id) {
                    true => {
                        "A person asked for a handover, and it was the best placed of the others."
                            .to_owned()
                    }
                    false => "A person asked for it by name.".to_owned(),
                }
            }
            _ if self.has_ground_from_partner() => {
                "It leads the ground station now, and its partner stands by.".to_owned()
            }
            Origin::Seceded => "It reaches switches that no master could.".to_owned(),
            Origin::Planned => format!(
                "A master was overloaded, so it takes {:.0} a second of the load, with a capacity of {:.0}. {}",
                self.directory.load_of(&members),
                self.profile.capacity,
                self.explain_choice(graph, own)
            ),
            Origin::Elected | Origin::Appointed => self.explain_choice(graph, own),
        })
    }

    /// Whether this reign began because the station's other machine gave up its switches.
    pub fn has_ground_from_partner(&self) -> bool {
        let Role::Master(reigning) = &self.role else {
            return false;
        };
        let is_unopposed = reigning.origin == Origin::Elected && reigning.predecessor.is_none();
        is_unopposed
            && reigning.reign.term > 1
            && self.profile.station.is_some()
            && self.partner_standing().is_some()
    }

    fn explain_choice(&self, graph: Graph, own: Node) -> String {
        let load = graph.load_of(graph.nodes().map(|it| it.id));
        let rivals = || graph.nodes().filter(|it| it.id != own.id);
        let is_less_fit = |it: &&Node| it.fitness < own.fitness;
        let are_all = |lead| rivals().all(|it| self.directory.lead(it.id) == lead);
        let reason = match rivals().find(|it| !is_less_fit(it)) {
            _ if rivals().next().is_none() => "It was the only node to choose from.",
            None if are_all(Lead::Never) => {
                "The others have lead = \"never\", stand by for it, or have no controller ready."
            }
            None if self.directory.lead(own.id) == Lead::Prefer => "It has lead = \"prefer\".",
            None => "It reaches more switches than any other willing node.",
            Some(_) if fits(load, own.capacity) && rivals().all(|it| !fits(load, it.capacity)) => {
                "Only it has the capacity for the load."
            }
            Some(_) => {
                let comparison = match self.election {
                    Election::Optimal => compare_placement(&graph, own),
                    Election::Dcne => compare_weights(&graph, own.id),
                };
                return comparison
                    .unwrap_or_else(|| "No other node of its domain could lead it.".to_owned());
            }
        };
        reason.to_owned()
    }
}

fn compare_weights(graph: &Graph, own: NodeId) -> Option<String> {
    let weights = Weights::of(graph);
    let next = weights
        .iter()
        .filter(|it| it.node.id != own)
        .max_by_key(|it| it.rank())?;
    Some(format!(
        "The token walk takes the highest weight NW, then the lowest id. It has {:.3}, and node {} has {:.3}.",
        weights.get(own)?.value,
        next.node.id,
        next.value
    ))
}

fn compare_placement(graph: &Graph, own: Node) -> Option<String> {
    let mut without = graph.clone();
    without.add_node(unfit(own));
    let next = *graph.node(best_master(&without).filter(|&it| it != own.id)?)?;
    let [ours, theirs] = [own.id, next.id].map(|master| {
        let members = graph.nodes().map(|it| it.id).collect();
        let Measures { t_max, o_avg } = Measures::of(graph, &[Domain { master, members }]);
        format!("Tmax {t_max:.2} ms and Oavg {o_avg:.2}")
    });
    let id = next.id;
    Some(match ours == theirs {
        true if own.capacity > next.capacity => {
            format!("It is as well placed as node {id}, with {ours}, and has more capacity.")
        }
        true if own.id < id => {
            format!("It is as well placed as node {id}, with {ours}, and has the lower id.")
        }
        _ => format!("It was the best placed, with {ours}. The next, node {id}, has {theirs}."),
    })
}
