//! A connected graph as dense tables, with its delays and loads rounded.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use petgraph::unionfind::UnionFind;

use crate::election::{Graph, Node};

/// Delays count in these, in milliseconds.
pub const DELAY_STEP: f64 = 0.01;
/// Loads and capacities are compared in these, in packets per millisecond.
pub const LOAD_STEP: f64 = 0.01;

/// A node is known by its index, and indices are in order of id.
pub struct Group {
    pub nodes: Vec<Node>,
    /// Each node's load in whole `LOAD_STEP`s.
    pub rounded_loads: Vec<f64>,
    /// Each node's links, fastest first.
    links: Vec<Vec<Link>>,
    /// Row by row, from each node to each other.
    delays: Vec<i64>,
    hops: Vec<u16>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Link {
    delay: u32,
    to: u16,
}

pub fn load_steps(load: f64) -> f64 {
    (load / LOAD_STEP).round()
}

impl Group {
    /// The graph's connected components, in order of their lowest ids.
    pub fn all_of(graph: &Graph) -> Vec<Self> {
        let highest_id = graph.nodes().last().map_or(0, |node| node.id.0);
        let ids = usize::from(highest_id) + 1;
        let mut sets = UnionFind::<u32>::new(ids);
        for (a, b, _) in graph.links() {
            sets.union(a.0.into(), b.0.into());
        }

        let mut parts: Vec<(Vec<Node>, Vec<Vec<Link>>)> = Vec::new();
        let mut part_of_root = vec![None; ids];
        let mut places = vec![(0, 0); ids];
        for node in graph.nodes() {
            let root = sets.find_mut(node.id.0.into()) as usize;
            let part = *part_of_root[root].get_or_insert_with(|| {
                parts.push(Default::default());
                parts.len() - 1
            });
            let (nodes, links) = &mut parts[part];
            places[usize::from(node.id.0)] = (part, nodes.len() as u16);
            nodes.push(*node);
            links.push(Vec::new());
        }
        for (a, b, delay) in graph.links() {
            let [(part, a), (_, b)] = [a, b].map(|id| places[usize::from(id.0)]);
            // No link is free, so a shortest path leads strictly nearer at each hop.
            let delay = ((delay / DELAY_STEP + 0.5) as u32).max(1);
            parts[part].1[usize::from(a)].push(Link { delay, to: b });
            parts[part].1[usize::from(b)].push(Link { delay, to: a });
        }
        let groups = parts.into_iter();
        groups
            .map(|(nodes, links)| Self::new(nodes, links))
            .collect()
    }

    fn new(nodes: Vec<Node>, mut links: Vec<Vec<Link>>) -> Self {
        links.iter_mut().for_each(|links| links.sort_unstable());
        let count = nodes.len();
        let mut delays = vec![i64::MAX; count * count];
        let mut hops = vec![u16::MAX; count * count];
        let rows = delays.chunks_mut(count).zip(hops.chunks_mut(count));
        for (origin, (delays, hops)) in rows.enumerate() {
            fill_delays(&links, origin, delays);
            fill_hops(&links, origin, hops);
        }
        Self {
            rounded_loads: nodes.iter().map(|node| load_steps(node.load)).collect(),
            nodes,
            links,
            delays,
            hops,
        }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn neighbours(&self, node: usize) -> impl Iterator<Item = usize> {
        self.links[node].iter().map(|link| link.to.into())
    }

    /// The shortest delay to each node, in whole `DELAY_STEP`s.
    pub fn delays_from(&self, node: usize) -> &[i64] {
        &self.delays[node * self.len()..][..self.len()]
    }

    pub fn hops_from(&self, node: usize) -> &[u16] {
        &self.hops[node * self.len()..][..self.len()]
    }

    pub fn load_of(&self, members: &[usize]) -> f64 {
        members.iter().map(|&it| self.nodes[it].load).sum()
    }

    /// Whether `members` are joined by links among themselves.
    pub fn is_connected(&self, members: impl Iterator<Item = usize>) -> bool {
        let mut unseen: Vec<_> = members.collect();
        let mut frontier = Vec::from_iter(unseen.pop());
        while !unseen.is_empty()
            && let Some(here) = frontier.pop()
        {
            let hops = self.hops_from(here);
            frontier.extend(unseen.extract_if(.., |&mut other| hops[other] == 1));
        }
        unseen.is_empty()
    }
}

/// Dijkstra's algorithm, which skips the links too slow to shorten even the longest path so far.
/// On a flat network that is nearly all of them.
fn fill_delays(links: &[Vec<Link>], origin: usize, delays: &mut [i64]) {
    // The delay above and the node below, in one word, which compares faster than a pair.
    const NODE_BITS: u32 = u16::BITS;

    let mut queue = BinaryHeap::with_capacity(links.len());
    let (mut longest, mut settled) = (i64::MAX, 0_u32);
    delays[origin] = 0;
    queue.push(Reverse(origin as u64));
    while let Some(Reverse(entry)) = queue.pop() {
        let (delay, here) = ((entry >> NODE_BITS) as i64, usize::from(entry as u16));
        if delay > delays[here] {
            continue;
        }
        for link in &links[here] {
            let further = delay + i64::from(link.delay);
            if further >= longest {
                break;
            }
            let known = &mut delays[usize::from(link.to)];
            if further < *known {
                *known = further;
                queue.push(Reverse((further as u64) << NODE_BITS | u64::from(link.to)));
            }
        }
        settled += 1;
        if settled.is_power_of_two() {
            longest = delays.iter().copied().max().unwrap_or(0);
        }
        if delay >= longest {
            return;
        }
    }
}

fn fill_hops(links: &[Vec<Link>], origin: usize, hops: &mut [u16]) {
    let mut found = Vec::with_capacity(links.len());
    let mut visited = 0;
    hops[origin] = 0;
    found.push(origin);
    while found.len() < links.len() {
        let here = found[visited];
        visited += 1;
        for link in &links[here] {
            let next = usize::from(link.to);
            if hops[next] == u16::MAX {
                hops[next] = hops[here] + 1;
                found.push(next);
            }
        }
    }
}
