//! Shortest-path trees over the usable links, each worked out when it is first needed.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::iter::successors;
use std::ops::Range;

use foldhash::fast::FixedState;

use super::flows::Inlet;
use crate::wire::openflow::{Dpid, PortNo};

/// One direction of a link, or a step along a path: out of this port, and in at the next switch.
#[derive(Clone, Copy, Debug)]
pub struct Hop {
    pub out: PortNo,
    pub next: Inlet,
    /// Of a link, its own. Of a step, that of all the rest of the path.
    pub cost: u32,
}

/// A switch's link, and the index of the switch beyond.
type Link = (usize, Hop);

/// For each switch of an island, which of its links leads towards the root. There may be a tree for
/// every switch, so it holds nothing that a walk can work out.
type Tree = Box<[u16]>;

const NO_LINK: u16 = u16::MAX;

/// Switches are numbered island by island, so that a tree and a flood cost what their island does.
#[derive(Debug)]
pub struct Trees {
    dpids: Vec<Dpid>,
    indices: HashMap<Dpid, usize, FixedState>,
    links: Vec<Vec<Link>>,
    /// For each switch, those that links join to it.
    islands: Vec<Range<usize>>,
    trees: Vec<OnceCell<Tree>>,
}

impl Trees {
    /// Every link must be given in both directions.
    pub fn new(
        in_order: impl Iterator<Item = Dpid>,
        mut links: HashMap<Dpid, Vec<Hop>, FixedState>,
    ) -> Self {
        let (mut dpids, mut islands) = (Vec::new(), Vec::new());
        let mut indices = HashMap::<_, _, FixedState>::default();
        for first in in_order {
            let start = dpids.len();
            let mut reached = vec![first];
            while let Some(dpid) = reached.pop() {
                if indices.insert(dpid, 0).is_none() {
                    dpids.push(dpid);
                    let hops = links.get(&dpid).into_iter().flatten();
                    reached.extend(hops.map(|hop| hop.next.place.dpid));
                }
            }
            // Ties between paths go by this order, which every master must share.
            dpids[start..].sort_unstable();
            islands.resize(dpids.len(), start..dpids.len());
        }
        indices.extend(dpids.iter().copied().zip(0..));
        let indexed = |hop: Hop| (indices[&hop.next.place.dpid], hop);
        let links_of = |dpid| {
            links
                .remove(dpid)
                .into_iter()
                .flatten()
                .map(indexed)
                .collect()
        };
        Self {
            links: dpids.iter().map(links_of).collect(),
            trees: vec![OnceCell::new(); dpids.len()],
            dpids,
            indices,
            islands,
        }
    }

    pub fn path(&self, from: Dpid, to: Dpid) -> Option<impl Iterator<Item = Hop>> {
        let (&from, &to) = (self.indices.get(&from)?, self.indices.get(&to)?);
        let island = Some(&self.islands[to]).filter(|it| it.contains(&from))?;
        let tree = self.trees[to].get_or_init(|| self.grow(to));
        let onward =
            move |here: usize| self.links[here].get(usize::from(tree[here - island.start]));
        let hops = successors(onward(from), move |&&(next, _)| onward(next)).map(|&(_, hop)| hop);
        let mut rest: u32 = hops.clone().map(|hop| hop.cost).sum();
        Some(hops.map(move |hop| {
            let cost = rest;
            rest -= hop.cost;
            Hop { cost, ..hop }
        }))
    }

    /// The switches that links join to this one, itself included.
    pub fn joined_to(&self, dpid: Dpid) -> &[Dpid] {
        let island = self.indices.get(&dpid).map(|&it| self.islands[it].clone());
        &self.dpids[island.unwrap_or_default()]
    }

    fn grow(&self, root: usize) -> Tree {
        let Range { start, end } = self.islands[root];
        let mut tree = vec![NO_LINK; end - start].into_boxed_slice();
        let mut costs = vec![u32::MAX; end - start];
        costs[root - start] = 0;
        let mut frontier = BinaryHeap::from([Reverse((0, root))]);
        while let Some(Reverse((so_far, nearer))) = frontier.pop() {
            for &(farther, hop) in &self.links[nearer] {
                let cost = so_far + hop.cost;
                if cost < costs[farther - start] {
                    let is_reverse = |&(beyond, it): &Link| {
                        beyond == nearer
                            && it.next.place.port == hop.out
                            && it.out == hop.next.place.port
                    };
                    let back = self.links[farther].iter().position(is_reverse);
                    let back = back.expect("a usable link goes both ways");
                    tree[farther - start] = back.try_into().unwrap_or(NO_LINK);
                    costs[farther - start] = cost;
                    frontier.push(Reverse((cost, farther)));
                }
            }
        }
        tree
    }
}
