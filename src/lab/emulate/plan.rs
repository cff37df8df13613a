//! Which switches, links and hosts to emulate.

use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, bail, ensure};

use crate::lab::network::{Network, dpid};
use crate::lab::switch::Config;
use crate::lab::topology::Topology;
use crate::wire::openflow::Versions;

/// Every switch takes a socket for each controller, and every pair of hosts a broadcast.
const MOST_HOSTS: usize = 256;

/// Switches are indices, one below their dpids. Ports are given out in order, first to the hosts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub switches: usize,
    /// The switch of each host.
    pub hosts: Vec<usize>,
    pub links: Vec<(usize, usize)>,
}

impl Plan {
    fn with_a_host_each(topology: &Topology) -> Self {
        Self {
            switches: topology.nodes.len(),
            hosts: (0..topology.nodes.len()).collect(),
            links: topology.links.iter().map(|it| (it.a, it.b)).collect(),
        }
    }

    /// Adds a tree in the order that Mininet does, so that the dpids and ports are the same.
    fn add_tree(&mut self, depth: usize, fanout: usize) -> usize {
        let root = self.switches;
        self.switches += 1;
        for _ in 0..fanout {
            if depth == 1 {
                self.hosts.push(root);
            } else {
                let child = self.add_tree(depth - 1, fanout);
                self.links.push((root, child));
            }
        }
        root
    }

    pub fn build(&self, versions: Versions) -> Network {
        let mut network = Network::new();
        for switch in 0..self.switches {
            let config = Config::new(dpid(switch));
            network.add_switch(Config { versions, ..config });
        }
        for &switch in &self.hosts {
            network.add_host(network.free_port(dpid(switch)));
        }
        for &(a, b) in &self.links {
            network.add_link(network.free_port(dpid(a)), network.free_port(dpid(b)));
        }
        network
    }
}

impl FromStr for Plan {
    type Err = anyhow::Error;

    /// Reads a shape, or the GraphML file that `text` names.
    fn from_str(text: &str) -> anyhow::Result<Self> {
        let mut words = text.split(',');
        let shape = words.next().unwrap_or_default();
        let sizes: Result<Vec<usize>, _> = words.map(|word| word.trim().parse()).collect();
        let mut plan = Self::default();
        match (shape, sizes.as_deref()) {
            ("single", Ok(&[hosts])) => _ = plan.add_tree(1, allowed(hosts)?),
            ("tree", Ok(&[depth, fanout])) => {
                allowed(fanout.saturating_pow(depth.try_into().unwrap_or(u32::MAX)))?;
                plan.add_tree(depth, fanout);
            }
            ("line" | "linear", Ok(&[switches])) => {
                plan = Self::with_a_host_each(&Topology::line(allowed(switches)?));
            }
            ("ring", Ok(&[switches])) => {
                ensure!(switches >= 3, "a ring needs at least 3 switches");
                plan = Self::with_a_host_each(&Topology::line(allowed(switches)?));
                plan.links.push((switches - 1, 0));
            }
            _ if text.ends_with(".graphml") || Path::new(text).is_file() => {
                let topology = Topology::load_graphml(Path::new(text));
                plan = Self::with_a_host_each(&topology.context("cannot use the file")?);
                allowed(plan.hosts.len())?;
            }
            _ => bail!(
                "expected single,N or line,N or tree,DEPTH,FANOUT or ring,N or a GraphML file"
            ),
        }
        Ok(plan)
    }
}

fn allowed(hosts: usize) -> anyhow::Result<usize> {
    let is_allowed = (2..=MOST_HOSTS).contains(&hosts);
    ensure!(is_allowed, "expected from 2 to {MOST_HOSTS} hosts in all");
    Ok(hosts)
}
