//! The nodes that take part in an election, and the links between them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use petgraph::algo::dijkstra;
use petgraph::algo::dijkstra::with_dynamic_goal;
use petgraph::graphmap::UnGraphMap;
use serde::{Deserialize, Serialize};

/// A node's number, unique in its fleet.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
)]
#[serde(transparent)]
#[schema(maximum = 65_535)]
pub struct NodeId(pub u16);

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What an election knows of one node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Node {
    pub id: NodeId,
    /// l(v): the PACKET_INs that its switch sends, per millisecond.
    pub load: f64,
    /// C(v): the PACKET_INs that its controller can answer, per millisecond.
    pub capacity: f64,
    /// Outranks any weight, so that a node that cannot reach the switches loses to one that can.
    pub fitness: u32,
}

/// An undirected graph. Everything that it yields is in order of id, however it was built.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    nodes: BTreeMap<NodeId, Node>,
    links: UnGraphMap<NodeId, f64>,
}

impl Graph {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a node, or replaces the one with the same id and keeps its links.
    pub fn add_node(&mut self, node: Node) {
        self.links.add_node(node.id);
        self.nodes.insert(node.id, node);
    }

    /// Removes a node and its links.
    pub fn remove_node(&mut self, id: NodeId) {
        self.links.remove_node(id);
        self.nodes.remove(&id);
    }

    /// Adds a link with a delay in milliseconds. Of parallel links the fastest counts.
    /// A self-loop, or a link to a node that is not in the graph, is ignored.
    pub fn add_link(&mut self, a: NodeId, b: NodeId, delay: f64) {
        if a != b && self.contains(a) && self.contains(b) {
            let fastest = self
                .links
                .edge_weight(a, b)
                .map_or(delay, |known| known.min(delay));
            self.links.add_edge(a, b, fastest);
        }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn contains(&self, id: NodeId) -> bool {
        self.nodes.contains_key(&id)
    }

    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(&id)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values()
    }

    pub fn neighbours(&self, id: NodeId) -> Vec<NodeId> {
        let mut neighbours: Vec<_> = self.links.neighbors(id).collect();
        neighbours.sort_unstable();
        neighbours
    }

    /// Each link once, with its delay. Unlike all else here, they come in the order of their adding.
    pub fn links(&self) -> impl Iterator<Item = (NodeId, NodeId, f64)> {
        self.links.all_edges().map(|(a, b, &delay)| (a, b, delay))
    }

    /// The total load of those of `ids` that are in the graph.
    pub fn load_of(&self, ids: impl IntoIterator<Item = NodeId>) -> f64 {
        let nodes = ids.into_iter().filter_map(|id| self.node(id));
        nodes.fold(0.0, |total, node| total + node.load)
    }

    /// The nodes that `keep` accepts, with the links among them.
    pub fn induced(&self, mut keep: impl FnMut(NodeId) -> bool) -> Self {
        let mut subgraph = Self::new();
        for node in self.nodes().filter(|node| keep(node.id)) {
            subgraph.add_node(*node);
        }
        for (a, b, &delay) in self.links.all_edges() {
            subgraph.add_link(a, b, delay);
        }
        subgraph
    }

    /// The connected components, in order of their lowest ids.
    pub fn components(&self) -> Vec<BTreeSet<NodeId>> {
        let mut seen = BTreeSet::new();
        let mut components = Vec::new();
        for &id in self.nodes.keys() {
            if !seen.contains(&id) {
                let component: BTreeSet<_> = self.hops_from(id).into_keys().collect();
                seen.extend(component.iter().copied());
                components.push(component);
            }
        }
        components
    }

    /// The shortest delay to each node that `origin` can reach, itself included.
    pub fn delays_from(&self, origin: NodeId) -> BTreeMap<NodeId, f64> {
        if !self.contains(origin) {
            return BTreeMap::new();
        }
        dijkstra(&self.links, origin, None, |(_, _, &delay)| delay)
            .into_iter()
            .collect()
    }

    /// The shortest delay and the fewest hops to each of `ids`, in their order, unless one is out of
    /// reach. The search goes no further than it must.
    pub fn distances(&self, origin: NodeId, ids: &BTreeSet<NodeId>) -> Option<Vec<(f64, f64)>> {
        let search = |cost: fn(f64) -> f64| {
            let mut left = ids.len();
            let is_last = |id: &NodeId| {
                left -= usize::from(ids.contains(id));
                left == 0
            };
            with_dynamic_goal(&self.links, origin, is_last, |(_, _, &delay)| cost(delay)).scores
        };
        let (delays, hops) = (search(|delay| delay), search(|_| 1.0));
        ids.iter()
            .map(|id| Some((*delays.get(id)?, *hops.get(id)?)))
            .collect()
    }

    /// The fewest hops to each node that `origin` can reach, which need not be on the fastest path.
    pub fn hops_from(&self, origin: NodeId) -> BTreeMap<NodeId, u32> {
        if !self.contains(origin) {
            return BTreeMap::new();
        }
        dijkstra(&self.links, origin, None, |_| 1)
            .into_iter()
            .collect()
    }
}
