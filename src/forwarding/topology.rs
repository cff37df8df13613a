//! The switches and links of the whole network, and the shortest paths through it.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::RangeInclusive;

use foldhash::fast::FixedState;

use super::app::Place;
use crate::wire::frame::Mac;
use crate::wire::openflow::{Dpid, PortNo};

/// A switch, as its holder describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Switch {
    pub holder: u16,
    /// The ports that are up.
    pub ports: BTreeMap<PortNo, Port>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port {
    pub mac: Mac,
    /// Probed, and found to lead to no switch. Only such a port has hosts and gets broadcasts.
    pub edge: bool,
}

/// One direction of a link: probes sent `from` one port come in `at` another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sighting {
    pub at: Place,
    pub from: Place,
}

/// What is known of a sighting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seen {
    /// The address that the hearing port had. With another, it is not the same port.
    pub mac: Mac,
    /// The probes have stopped, so the link is not used. The port is still no edge, since a switch
    /// that has lost its controller goes on forwarding, and a radio link comes back unannounced.
    pub dormant: bool,
}

impl Sighting {
    pub fn reversed(self) -> Self {
        Self {
            at: self.from,
            from: self.at,
        }
    }

    fn between(first: Place, last: Place) -> RangeInclusive<Self> {
        let place = |dpid, port| Place {
            dpid: Dpid(dpid),
            port: PortNo(port),
        };
        let sighting = |at, from| Self { at, from };
        sighting(first, place(0, 0))..=sighting(last, place(u64::MAX, u32::MAX))
    }
}

/// A step along a path: out of this port, and in at the next switch.
#[derive(Clone, Copy, Debug)]
pub struct Hop {
    pub out: PortNo,
    pub next: Place,
}

#[derive(Clone, Copy, Debug)]
struct Step {
    out: PortNo,
    next: usize,
    next_port: PortNo,
}

/// The usable links, indexed for path finding.
#[derive(Debug)]
struct Routes {
    dpids: Vec<Dpid>,
    indices: HashMap<Dpid, usize, FixedState>,
    steps: Vec<Vec<Step>>,
    /// For each destination, which of its `steps` each switch takes towards it.
    trees: Vec<OnceCell<Box<[u32]>>>,
}

const NO_WAY: u32 = u32::MAX;
const ARRIVED: u32 = u32::MAX - 1;

#[derive(Debug, Default)]
pub struct Topology {
    switches: BTreeMap<Dpid, Switch>,
    sightings: BTreeMap<Sighting, Seen>,
    routes: OnceCell<Routes>,
}

impl Topology {
    pub fn switches(&self) -> &BTreeMap<Dpid, Switch> {
        &self.switches
    }

    pub fn set_switch(&mut self, dpid: Dpid, switch: Option<Switch>) {
        let (before, after) = (self.switches.get(&dpid), switch.as_ref());
        let pair = before.zip(after);
        if !pair.is_some_and(|(before, after)| before.ports.keys().eq(after.ports.keys())) {
            self.routes.take();
        }
        match switch {
            Some(switch) => self.switches.insert(dpid, switch),
            None => self.switches.remove(&dpid),
        };
    }

    pub fn port(&self, place: Place) -> Option<&Port> {
        self.switches.get(&place.dpid)?.ports.get(&place.port)
    }

    pub fn seen(&self, sighting: Sighting) -> Option<Seen> {
        self.sightings.get(&sighting).copied()
    }

    pub fn is_live(&self, sighting: Sighting) -> bool {
        self.seen(sighting).is_some_and(|seen| !seen.dormant)
    }

    pub fn set_sighting(&mut self, sighting: Sighting, seen: Option<Seen>) {
        let before = match seen {
            Some(seen) => self.sightings.insert(sighting, seen),
            None => self.sightings.remove(&sighting),
        };
        if before != seen {
            self.routes.take();
        }
    }

    pub fn sightings_at(&self, place: Place) -> impl Iterator<Item = Sighting> {
        let range = Sighting::between(place, place);
        self.sightings.range(range).map(|(&sighting, _)| sighting)
    }

    pub fn sightings_on(&self, dpid: Dpid) -> impl Iterator<Item = Sighting> {
        let [first, last] = [PortNo(0), PortNo::ANY].map(|port| Place { dpid, port });
        let range = Sighting::between(first, last);
        self.sightings.range(range).map(|(&sighting, _)| sighting)
    }

    /// A link carries traffic only once probes have crossed it both ways, so that a host cannot
    /// make one by replaying a probe.
    pub fn is_usable(&self, sighting: Sighting) -> bool {
        let works = |it: Sighting| self.is_live(it) && self.port(it.at).is_some();
        works(sighting) && works(sighting.reversed())
    }

    pub fn has_link_at(&self, place: Place) -> bool {
        self.sightings_at(place).any(|it| self.is_usable(it))
    }

    pub fn link_count(&self) -> usize {
        let one_way = self.sightings.keys().filter(|it| it.at < it.from);
        one_way.filter(|&&it| self.is_usable(it)).count()
    }

    /// The hops of a shortest path. All paths to one switch lie on one tree, so they cannot loop.
    #[inline]
    pub fn path(&self, from: Dpid, to: Dpid) -> Option<impl Iterator<Item = Hop>> {
        let mut way = None;
        if from != to {
            let routes = self.routes();
            let (&here, tree) = (routes.indices.get(&from)?, routes.tree(to)?);
            way = Some((tree[here] != NO_WAY).then_some((routes, tree, here))?);
        }
        Some(std::iter::from_fn(move || {
            let (routes, tree, here) = way.as_mut()?;
            let step = routes.steps[*here].get(tree[*here] as usize)?;
            *here = step.next;
            let next = Place {
                dpid: routes.dpids[step.next],
                port: step.next_port,
            };
            Some(Hop {
                out: step.out,
                next,
            })
        }))
    }

    /// The switches that links join to this one, itself included.
    pub fn joined_to(&self, dpid: Dpid) -> impl Iterator<Item = Dpid> {
        let routes = self.routes();
        let ways = routes.dpids.iter().zip(routes.tree(dpid).unwrap_or(&[]));
        ways.filter(|&(_, &way)| way != NO_WAY).map(|(&it, _)| it)
    }

    fn routes(&self) -> &Routes {
        self.routes.get_or_init(|| {
            let dpids: Vec<_> = self.switches.keys().copied().collect();
            let indices: HashMap<_, _, FixedState> = dpids.iter().copied().zip(0..).collect();
            let steps_from = |&dpid| {
                let links = self.sightings_on(dpid).filter(|&it| self.is_usable(it));
                let step = |link: Sighting| Step {
                    out: link.at.port,
                    next: indices[&link.from.dpid],
                    next_port: link.from.port,
                };
                links.map(step).collect()
            };
            Routes {
                steps: dpids.iter().map(steps_from).collect(),
                trees: vec![OnceCell::new(); dpids.len()],
                dpids,
                indices,
            }
        })
    }
}

impl Routes {
    fn tree(&self, root: Dpid) -> Option<&[u32]> {
        let &root = self.indices.get(&root)?;
        Some(self.trees[root].get_or_init(|| {
            let mut tree = vec![NO_WAY; self.dpids.len()].into_boxed_slice();
            tree[root] = ARRIVED;
            let mut frontier = VecDeque::from([root]);
            while let Some(nearer) = frontier.pop_front() {
                for &Step { next: farther, .. } in &self.steps[nearer] {
                    if tree[farther] == NO_WAY {
                        let back = self.steps[farther].iter().position(|it| it.next == nearer);
                        tree[farther] = back.expect("a usable link goes both ways") as u32;
                        frontier.push_back(farther);
                    }
                }
            }
            tree
        }))
    }
}
