//! Shortest-path trees over the usable links, each worked out when it is first needed.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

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

/// Which of its links a switch takes towards a destination, and the cost of the whole way.
#[derive(Clone, Copy, Debug)]
struct Way {
    link: u32,
    cost: u32,
}

const NO_WAY: Way = Way {
    link: u32::MAX,
    cost: u32::MAX,
};

#[derive(Debug)]
pub struct Trees {
    dpids: Vec<Dpid>,
    indices: HashMap<Dpid, usize, FixedState>,
    /// Each switch's links, with the index of the switch beyond.
    links: Vec<Vec<(usize, Hop)>>,
    trees: Vec<OnceCell<Box<[Way]>>>,
}

impl Trees {
    /// Every link must be given in both directions.
    pub fn new<L: Iterator<Item = Hop>>(dpids: Vec<Dpid>, links_of: impl Fn(Dpid) -> L) -> Self {
        let indices: HashMap<_, _, FixedState> = dpids.iter().copied().zip(0..).collect();
        let indexed = |hop: Hop| (indices[&hop.next.place.dpid], hop);
        Self {
            links: dpids
                .iter()
                .map(|&it| links_of(it).map(indexed).collect())
                .collect(),
            trees: vec![OnceCell::new(); dpids.len()],
            dpids,
            indices,
        }
    }

    pub fn path(&self, from: Dpid, to: Dpid) -> Option<impl Iterator<Item = Hop>> {
        let (&(mut here), tree) = (self.indices.get(&from)?, self.tree(to)?);
        (tree[here].cost != NO_WAY.cost).then_some(std::iter::from_fn(move || {
            let Way { link, cost } = tree[here];
            let &(next, hop) = self.links[here].get(link as usize)?;
            here = next;
            Some(Hop { cost, ..hop })
        }))
    }

    /// The switches that links join to this one, itself included.
    pub fn joined_to(&self, dpid: Dpid) -> impl Iterator<Item = Dpid> {
        let ways = self.dpids.iter().zip(self.tree(dpid).unwrap_or(&[]));
        ways.filter(|(_, way)| way.cost != NO_WAY.cost)
            .map(|(&it, _)| it)
    }

    fn tree(&self, root: Dpid) -> Option<&[Way]> {
        let &root = self.indices.get(&root)?;
        Some(self.trees[root].get_or_init(|| {
            let mut tree = vec![NO_WAY; self.dpids.len()].into_boxed_slice();
            tree[root].cost = 0;
            let mut frontier = BinaryHeap::from([Reverse((0, root))]);
            while let Some(Reverse((so_far, nearer))) = frontier.pop() {
                for &(farther, hop) in &self.links[nearer] {
                    let cost = so_far + hop.cost;
                    if cost < tree[farther].cost {
                        let is_reverse = |&(beyond, it): &(usize, Hop)| {
                            beyond == nearer
                                && it.next.place.port == hop.out
                                && it.out == hop.next.place.port
                        };
                        let back = self.links[farther].iter().position(is_reverse);
                        let link = back.expect("a usable link goes both ways") as u32;
                        tree[farther] = Way { link, cost };
                        frontier.push(Reverse((cost, farther)));
                    }
                }
            }
            tree
        }))
    }
}
