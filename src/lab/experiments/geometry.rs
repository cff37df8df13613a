//! The random networks that the experiments run on.

use std::fmt;

use fastrand::Rng;

use crate::election::{Graph, Node};
use crate::lab::mobility::{Area, NeverConnected};
use crate::lab::sim::node_id;
use crate::lab::topology::Topology;

/// A square, and the range of the radios in it, in metres.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub side: f64,
    pub range: f64,
}

impl Geometry {
    pub const NEAR: Self = Self::kilometres(50.0, 20.0);
    pub const USUAL: Self = Self::kilometres(500.0, 200.0);
    pub const WIDE: Self = Self::kilometres(1000.0, 200.0);

    const fn kilometres(side: f64, range: f64) -> Self {
        Self {
            side: side * 1e3,
            range: range * 1e3,
        }
    }

    /// A connected network of nodes that stand still.
    pub fn scatter(self, nodes: usize, random: &mut Rng) -> Result<Topology, NeverConnected> {
        Topology::random_geometric(nodes, Area::square(self.side), self.range, random)
    }
}

impl fmt::Display for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (side, range) = (self.side / 1e3, self.range / 1e3);
        write!(f, "{side} km square, {range} km range")
    }
}

/// As in the paper: loads from 0 to 2 packets a millisecond, and capacities from 20 to 30.
pub fn random_nodes(count: usize, random: &mut Rng) -> Vec<Node> {
    let node = |platform| Node {
        id: node_id(platform),
        load: 2.0 * random.f64(),
        capacity: 20.0 + 10.0 * random.f64(),
        fitness: 1,
    };
    (0..count).map(node).collect()
}

pub fn graph_of(nodes: &[Node], topology: &Topology) -> Graph {
    let mut graph = Graph::new();
    nodes.iter().for_each(|&node| graph.add_node(node));
    for link in &topology.links {
        let delay = link.delay.as_secs_f64() * 1e3;
        graph.add_link(node_id(link.a), node_id(link.b), delay);
    }
    graph
}

pub fn random_graph(
    geometry: Geometry,
    count: usize,
    random: &mut Rng,
) -> Result<Graph, NeverConnected> {
    let topology = geometry.scatter(count, random)?;
    Ok(graph_of(&random_nodes(count, random), &topology))
}
