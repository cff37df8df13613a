//! Node weights by the entropy method, the gate, and the order that they put nodes in.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet};

use super::{Candidate, Graph, Node, NodeId, quantise};

/// The paper's k: a node passes the gate when L(v) > C(v)/k.
pub const GATE_DIVISOR: f64 = 3.0;

/// A node's standing in an election. The greater rank is the better: the higher fitness, then the
/// higher weight, then the lower id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rank {
    pub fitness: u32,
    /// NW(v), in billionths.
    pub weight: u64,
    pub id: NodeId,
}

impl Rank {
    pub fn new(id: NodeId, fitness: u32, node_weight: f64) -> Self {
        Self {
            fitness,
            weight: quantise(node_weight) as u64,
            id,
        }
    }
}

impl Ord for Rank {
    fn cmp(&self, other: &Self) -> Ordering {
        let key = |rank: &Self| (rank.fitness, rank.weight, Reverse(rank.id));
        key(self).cmp(&key(other))
    }
}

impl PartialOrd for Rank {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// One node's weight, and the terms that it is made of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weight {
    pub node: Node,
    /// N(v): how many neighbours it has.
    pub degree: usize,
    /// L(v): its own load and its neighbours'.
    pub local_load: f64,
    /// w: how much N, L and C count, in that order. They sum to 1.
    pub shares: [f64; 3],
    /// NW(v).
    pub value: f64,
}

impl Weight {
    pub fn rank(&self) -> Rank {
        Rank::new(self.node.id, self.node.fitness, self.value)
    }

    /// What this node brings to a walk.
    pub fn candidate(&self) -> Candidate {
        Candidate {
            rank: self.rank(),
            load: self.node.load,
            capacity: self.node.capacity,
        }
    }

    pub fn passes_gate(&self, divisor: f64) -> bool {
        quantise(self.local_load) > quantise(self.node.capacity / divisor)
    }

    /// The greater starts a walk sooner.
    pub fn precedence(&self, gate_divisor: f64) -> (bool, Rank) {
        (self.passes_gate(gate_divisor), self.rank())
    }

    fn parameters(&self) -> [f64; 3] {
        [self.degree as f64, self.local_load, self.node.capacity]
    }
}

/// The weight of every node of a graph, which should hold only the nodes that take part.
#[derive(Clone, Debug, PartialEq)]
pub struct Weights(BTreeMap<NodeId, Weight>);

impl Weights {
    pub fn of(graph: &Graph) -> Self {
        let mut weights = Self(BTreeMap::new());
        let all = graph.nodes().map(|node| node.id).collect();
        weights.renew(graph, &all, &all);
        weights
    }

    /// Takes `gone` out of the graph and its weights, and returns the nodes whose weights changed.
    pub fn remove(&mut self, graph: &mut Graph, gone: &BTreeSet<NodeId>) -> BTreeSet<NodeId> {
        let around = |graph: &Graph, ids: &BTreeSet<NodeId>| -> BTreeSet<_> {
            ids.iter()
                .flat_map(|&id| neighbourhood(graph, id))
                .collect()
        };
        let bereft = &around(graph, gone) - gone;
        for id in gone {
            graph.remove_node(*id);
            self.0.remove(id);
        }
        let changed = around(graph, &bereft);
        self.renew(graph, &bereft, &changed);
        changed
    }

    /// Works out the parameters of `relinked`, and then the weights of `affected`, which holds
    /// those and their neighbours.
    fn renew(&mut self, graph: &Graph, relinked: &BTreeSet<NodeId>, affected: &BTreeSet<NodeId>) {
        for node in relinked.iter().filter_map(|&id| graph.node(id)) {
            let around = neighbourhood(graph, node.id);
            let weight = Weight {
                node: *node,
                degree: around.len() - 1,
                local_load: graph.load_of(around),
                shares: [0.0; 3],
                value: 0.0,
            };
            self.0.insert(node.id, weight);
        }
        for &id in affected {
            let around: Vec<_> = neighbourhood(graph, id)
                .iter()
                .map(|id| self.0[id].parameters())
                .collect();
            let weight = self.0.get_mut(&id).expect("every node has parameters");
            weight.shares = entropy_shares(&around);
            let terms = weight.shares.iter().zip(weight.parameters());
            weight.value = terms.map(|(share, parameter)| share * parameter).sum();
        }
    }

    pub fn get(&self, id: NodeId) -> Option<&Weight> {
        self.0.get(&id)
    }

    pub fn rank(&self, id: NodeId) -> Option<Rank> {
        self.get(id).map(Weight::rank)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Weight> {
        self.0.values()
    }

    /// The order in which nodes may start a walk: those that pass the gate, then the others, each
    /// by rank. As published only the former may start, which leaves an idle network masterless.
    pub fn start_order(&self, gate_divisor: f64) -> Vec<NodeId> {
        let mut order: Vec<_> = self.iter().collect();
        order.sort_by_key(|weight| Reverse(weight.precedence(gate_divisor)));
        order.into_iter().map(|weight| weight.node.id).collect()
    }
}

/// A node and its neighbours, by id, so that every node sums them in the same order.
fn neighbourhood(graph: &Graph, id: NodeId) -> Vec<NodeId> {
    let mut ids = graph.neighbours(id);
    ids.insert(ids.partition_point(|&other| other < id), id);
    ids
}

/// A parameter that varies more over the neighbourhood gets the larger share.
fn entropy_shares(neighbourhood: &[[f64; 3]]) -> [f64; 3] {
    let divergences =
        [0, 1, 2].map(|column| divergence(neighbourhood.iter().map(|row| row[column])));
    let total: f64 = divergences.iter().sum();
    if total > 0.0 {
        divergences.map(|divergence| divergence / total)
    } else {
        [1.0 / 3.0; 3]
    }
}

/// One minus the normalised entropy: 0 when the values are all alike.
fn divergence(values: impl ExactSizeIterator<Item = f64> + Clone) -> f64 {
    const ROUNDING_NOISE: f64 = 1e-12;

    let count = values.len();
    let total: f64 = values.clone().sum();
    if count < 2 || total <= 0.0 {
        return 0.0;
    }
    let proportions = values.map(|value| value / total).filter(|&p| p > 0.0);
    let entropy = -proportions.map(|p| p * p.ln()).sum::<f64>() / (count as f64).ln();
    if 1.0 - entropy < ROUNDING_NOISE {
        0.0
    } else {
        1.0 - entropy
    }
}
