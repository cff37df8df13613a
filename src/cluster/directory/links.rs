//! The graph that the profiles' links make: who is reachable, by which hop, and how far.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use foldhash::fast::FixedState;
use petgraph::algo::dijkstra;
use petgraph::graphmap::DiGraphMap;

use super::Directory;
use crate::election::{Graph, Node, NodeId};

impl Directory {
    pub fn is_reachable(&self, id: NodeId) -> bool {
        self.routes().contains_key(&id)
    }

    /// The nodes joined to this one by links that both ends list, itself included.
    pub fn reachable(&self) -> impl Iterator<Item = NodeId> {
        self.routes().keys().copied()
    }

    pub fn reachable_others(&self) -> impl Iterator<Item = NodeId> {
        self.reachable().filter(|&id| id != self.id)
    }

    pub fn next_hop(&self, to: NodeId) -> Option<NodeId> {
        self.routes().get(&to).map(|&(hop, _)| hop)
    }

    pub fn hops_to(&self, to: NodeId) -> Option<u32> {
        self.routes().get(&to).map(|&(_, hops)| hops)
    }

    /// A node's links that the other end lists too, with the mean of their two delays.
    pub fn links_of(&self, id: NodeId) -> impl Iterator<Item = (NodeId, Duration)> {
        let links = self.profile(id).into_iter().flat_map(|it| &it.links);
        links.filter_map(move |(&other, &there)| {
            let back = *self.profile(other)?.links.get(&id)?;
            Some((other, (there + back) / 2))
        })
    }

    fn routes(&self) -> &BTreeMap<NodeId, (NodeId, u32)> {
        self.routes.get_or_init(|| {
            let mut routes = BTreeMap::from([(self.id, (self.id, 0))]);
            let mut frontier = VecDeque::from([self.id]);
            // On a flat network everyone is found in the first round.
            while routes.len() < self.profiles.len()
                && let Some(here) = frontier.pop_front()
            {
                let (via, hops) = routes[&here];
                for (next, _) in self.links_of(here) {
                    routes.entry(next).or_insert_with(|| {
                        frontier.push_back(next);
                        (if here == self.id { next } else { via }, hops + 1)
                    });
                }
            }
            routes
        })
    }

    /// The reachable nodes that `keep` accepts, in the election's units. The switch of a node that
    /// is `gone` counts as another's, however long its links take to go.
    pub fn graph(&self, gone: Option<NodeId>, mut keep: impl FnMut(NodeId) -> bool) -> Graph {
        let loads = self.node_loads(gone);
        let mut graph = Graph::new();
        let ids: Vec<_> = self.reachable().filter(|&id| keep(id)).collect();
        for &id in &ids {
            graph.add_node(Node {
                id,
                load: loads.get(&id).map_or(0.0, |load| load / 1e3),
                capacity: self.profile(id).map_or(0.0, |it| it.capacity / 1e3),
                fitness: self.fitness(id),
            });
        }
        for &id in &ids {
            for (other, delay) in self.links_of(id).filter(|&(other, _)| other > id) {
                graph.add_link(id, other, delay.as_secs_f64() * 1e3);
            }
        }
        graph
    }

    /// A bound on the delay between any two reachable nodes: twice that to the farthest.
    pub fn span(&self) -> Duration {
        *self.span.get_or_init(|| {
            let links = self.reachable().flat_map(|id| {
                self.links_of(id)
                    .map(move |(other, delay)| (id, other, delay))
            });
            let mut graph = DiGraphMap::<_, Duration, FixedState>::from_edges(links);
            graph.add_node(self.id);
            let delays = dijkstra(&graph, self.id, None, |(.., &delay)| delay);
            delays.into_values().max().unwrap_or_default() * 2
        })
    }
}
