//! Turns a topology into switches, hosts and nodes.

use anyhow::{bail, ensure};

use super::fleet::Mesh;
use crate::election::NodeId;
use crate::lab::network::{HostId, Network, dpid};
use crate::lab::switch::Config;
use crate::lab::topology::Topology;
use crate::wire::openflow::Dpid;

/// The most nodes that a drill runs. Every switch connects to each, so a larger topology gets fewer.
pub const MOST_NODES: usize = 50;
const MOST_CONNECTIONS: usize = MOST_NODES * MOST_NODES;
const MOST_SWITCHES: usize = 500;

pub struct Layout {
    pub switches: usize,
    pub links: usize,
    pub mesh: Mesh,
    pub sender: HostId,
    /// As far from the sender as any host is.
    pub receiver: HostId,
}

impl Layout {
    pub fn of(topology: &Topology) -> anyhow::Result<Self> {
        let switches = topology.nodes.len();
        ensure!(
            (2..=MOST_SWITCHES).contains(&switches),
            "a drill needs from 2 to {MOST_SWITCHES} nodes, and the topology has {switches}"
        );
        if let parts @ [first, second, ..] = &topology.components()[..] {
            let [first, second] = [first, second].map(|part| &topology.nodes[part[0]].name);
            bail!(
                "a drill needs a connected topology, and this one is in {} parts: \
                 no path joins {first:?} to {second:?}",
                parts.len()
            );
        }
        let by_distance = breadth_first(topology);
        let nodes = &by_distance[..switches.min(MOST_CONNECTIONS / switches)];
        let id = |index: usize| NodeId(index as u16 + 1);
        let with_neighbours = |&node: &usize| {
            let neighbours = topology.neighbours(node).into_iter();
            let neighbours = neighbours.filter(|it| nodes.contains(it));
            (id(node), neighbours.map(id).collect())
        };
        Ok(Self {
            switches,
            links: topology.links.len(),
            mesh: nodes.iter().map(with_neighbours).collect(),
            sender: HostId(0),
            receiver: HostId(by_distance[switches - 1]),
        })
    }

    /// Makes every node a neighbour of every other.
    pub fn join_all(&mut self) {
        let all: Vec<_> = self.mesh.keys().copied().collect();
        for (id, neighbours) in &mut self.mesh {
            *neighbours = all.iter().copied().filter(|it| it != id).collect();
        }
    }

    pub fn dpids(&self) -> impl Iterator<Item = Dpid> + use<> {
        (0..self.switches).map(dpid)
    }
}

fn breadth_first(topology: &Topology) -> Vec<usize> {
    let mut order = vec![0];
    for visited in 0..topology.nodes.len() {
        let mut next = topology.neighbours(order[visited]);
        next.retain(|node| !order.contains(node));
        order.extend(next);
    }
    order
}

/// A switch for each node, with dpids from 1, and a host on port 1 of each.
pub fn network(topology: &Topology, config: impl Fn(Dpid) -> Config) -> Network {
    let mut network = Network::new();
    for dpid in (0..topology.nodes.len()).map(dpid) {
        network.add_switch(config(dpid));
        network.add_host(network.free_port(dpid));
    }
    for link in &topology.links {
        let [a, b] = [link.a, link.b].map(|end| network.free_port(dpid(end)));
        network.add_link(a, b);
    }
    network
}
