//! The best that any one master can do, found by trying each. It rounds nothing and shares no code
//! with `optimal`, for which it is the yardstick.

use std::collections::BTreeSet;

use super::{Domain, Graph, Measures, NodeId, fits, quantise};

/// The master of lowest Tmax and that of lowest Oavg, which often differ, each with its measures.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Optima {
    pub t_max: (NodeId, Measures),
    pub o_avg: (NodeId, Measures),
}

/// Tries the members that can carry them all, or every member if none can. The lower id wins a tie.
/// Paths may leave `members`. `None` if none of them is in the graph.
pub fn brute_force(graph: &Graph, members: &BTreeSet<NodeId>) -> Option<Optima> {
    let load = graph.load_of(members.iter().copied());
    let nodes = || members.iter().filter_map(|&id| graph.node(id));
    let none_can = !nodes().any(|node| fits(load, node.capacity));
    let placements: Vec<_> = nodes()
        .filter(|node| none_can || fits(load, node.capacity))
        .map(|node| {
            let domain = Domain {
                master: node.id,
                members: members.clone(),
            };
            (node.id, Measures::of(graph, &[domain]))
        })
        .collect();
    let least = |measure: fn(&Measures) -> f64| {
        let placements = placements.iter().copied();
        placements.min_by(|(_, a), (_, b)| quantise(measure(a)).total_cmp(&quantise(measure(b))))
    };
    Some(Optima {
        t_max: least(|it| it.t_max)?,
        o_avg: least(|it| it.o_avg)?,
    })
}
