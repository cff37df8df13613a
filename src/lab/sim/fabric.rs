//! Which control packets can get where, and how long they take.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use petgraph::algo::dijkstra;
use petgraph::graphmap::UnGraphMap;

use super::layout::{Control, Layout};

const SAME_MACHINE: Duration = Duration::from_micros(20);
/// The delay between any two machines on a management network.
pub const MANAGEMENT_NETWORK: Duration = Duration::from_micros(100);

/// A way between two platforms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Way {
    pub delay: Duration,
    pub links: u32,
}

impl std::ops::Add for Way {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            delay: self.delay + other.delay,
            links: self.links + other.links,
        }
    }
}

/// With radios, TCP follows the nodes' own routes. In any other mesh it takes the fastest way that
/// works, as if routing were instant.
#[derive(Debug)]
pub struct Fabric {
    control: Control,
    /// The topology's links that are in range, lower platform first.
    delays: BTreeMap<(usize, usize), Duration>,
    /// Nothing passes from the first platform to the second.
    cuts: BTreeSet<(usize, usize)>,
    /// Nodes that hear no peer, and nodes that reach no switch.
    cut_from_peers: BTreeSet<usize>,
    pub cut_from_switches: BTreeSet<usize>,
    /// The nodes that are not running, or are frozen.
    absent: BTreeSet<usize>,
    /// Each platform's next hop to the others.
    pub routes: Vec<BTreeMap<usize, usize>>,
    ways: Vec<OnceCell<Vec<Option<Way>>>>,
}

impl Fabric {
    pub fn new(layout: &Layout) -> Self {
        let links = layout.topology.links.iter();
        Self {
            control: layout.control,
            delays: links.map(|link| ((link.a, link.b), link.delay)).collect(),
            cuts: BTreeSet::new(),
            cut_from_peers: BTreeSet::new(),
            cut_from_switches: BTreeSet::new(),
            absent: BTreeSet::new(),
            routes: vec![BTreeMap::new(); layout.platforms()],
            ways: vec![OnceCell::new(); layout.platforms()],
        }
    }

    /// Changes a link's delay. `None` puts it out of range.
    pub fn set_delay(&mut self, a: usize, b: usize, delay: Option<Duration>) {
        match delay {
            Some(delay) => self.delays.insert((a.min(b), a.max(b)), delay),
            None => self.delays.remove(&(a.min(b), a.max(b))),
        };
        self.ways.fill(OnceCell::new());
    }

    pub fn set_cut(&mut self, from: usize, to: usize, is_cut: bool) {
        match is_cut {
            true => self.cuts.insert((from, to)),
            false => self.cuts.remove(&(from, to)),
        };
        self.ways.fill(OnceCell::new());
    }

    pub fn cut_from_peers(&mut self, node: usize) {
        self.cut_from_peers.insert(node);
        self.ways.fill(OnceCell::new());
    }

    pub fn set_absent(&mut self, node: usize, is_absent: bool) {
        match is_absent {
            true => self.absent.insert(node),
            false => self.absent.remove(&node),
        };
        self.ways.fill(OnceCell::new());
    }

    pub fn heal(&mut self) {
        self.cuts.clear();
        self.cut_from_peers.clear();
        self.cut_from_switches.clear();
        self.ways.fill(OnceCell::new());
    }

    pub fn is_cut(&self, a: usize, b: usize) -> bool {
        self.cuts.contains(&(a, b)) || self.cuts.contains(&(b, a))
    }

    pub fn is_in_range(&self, a: usize, b: usize) -> bool {
        self.delays.contains_key(&(a.min(b), a.max(b)))
    }

    fn link(&self, a: usize, b: usize) -> Option<Way> {
        let delay = match self.control {
            Control::Flat | Control::Narrowed => MANAGEMENT_NETWORK,
            Control::Mesh | Control::Radio => *self.delays.get(&(a.min(b), a.max(b)))?,
        };
        Some(Way { delay, links: 1 })
    }

    pub fn datagram_way(&self, from: usize, to: usize) -> Option<Way> {
        let is_cut = [from, to].iter().any(|it| self.cut_from_peers.contains(it));
        self.link(from, to)
            .filter(|_| !is_cut && !self.cuts.contains(&(from, to)))
    }

    /// TCP needs both directions.
    pub fn stream_way(&self, from: usize, to: usize) -> Option<Way> {
        self.datagram_way(to, from).and(self.datagram_way(from, to))
    }

    /// The links that the routes lead a packet over, unless it is lost on the way.
    pub fn routed(&self, from: usize, to: usize) -> Option<Vec<(usize, usize, Way)>> {
        let (mut here, mut links) = (from, Vec::new());
        while here != to {
            let &next = self.routes[here]
                .get(&to)
                .filter(|_| links.len() < self.routes.len())?;
            links.push((
                here,
                next,
                self.link(here, next)
                    .filter(|_| !self.cuts.contains(&(here, next)))?,
            ));
            here = next;
        }
        Some(links)
    }

    /// The best way. With radios it is one that the nodes can find: all on it run, and hear their peers.
    pub fn switch_way(&self, node: usize, switch: usize) -> Option<Way> {
        match self.control {
            _ if self.cut_from_switches.contains(&node) => None,
            _ if node == switch => Some(Way {
                delay: SAME_MACHINE,
                links: 0,
            }),
            Control::Flat | Control::Narrowed => self
                .link(node, switch)
                .filter(|_| !self.is_cut(node, switch)),
            Control::Mesh | Control::Radio => {
                self.ways[node].get_or_init(|| self.ways_from(node))[switch]
            }
        }
    }

    fn ways_from(&self, origin: usize) -> Vec<Option<Way>> {
        let is_silent = |it| {
            self.control == Control::Radio
                && (self.absent.contains(&it) || self.cut_from_peers.contains(&it))
        };
        let working = self
            .delays
            .iter()
            .filter(|&(&(a, b), _)| !self.is_cut(a, b) && !is_silent(a) && !is_silent(b));
        let edges = working.map(|(&(a, b), &delay)| (a, b, Way { delay, links: 1 }));
        let mut graph = UnGraphMap::<usize, Way>::from_edges(edges);
        graph.add_node(origin);
        let ways = dijkstra(&graph, origin, None, |(_, _, &way)| way);
        (0..self.ways.len())
            .map(|to| ways.get(&to).copied())
            .collect()
    }
}
