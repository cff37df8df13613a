//! The switches and links of the whole network, and the shortest paths through it.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;

use super::app::{Place, PortName};
use super::flows::{Inlet, Label};
use super::trees::{Hop, Trees};
use crate::wire::frame::Mac;
use crate::wire::openflow::{Dpid, PortNo};

/// What a doubted link costs, where any other costs 1.
pub const DOUBTED_COST: u32 = 1024;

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
    pub name: PortName,
    /// Probed, and found to lead to no switch. Only such a port has hosts and gets broadcasts.
    pub edge: bool,
    /// It may reach several switches. It is then never an edge.
    pub radio: bool,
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
    pub label: Label,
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

#[derive(Debug, Default)]
pub struct Topology {
    switches: BTreeMap<Dpid, Switch>,
    sightings: BTreeMap<Sighting, Seen>,
    labels: BTreeMap<Label, BTreeSet<Sighting>>,
    /// The radio links between switches whose nodes do not hear each other.
    doubted: BTreeSet<Sighting>,
    trees: OnceCell<Trees>,
}

impl Topology {
    pub fn switches(&self) -> &BTreeMap<Dpid, Switch> {
        &self.switches
    }

    pub fn set_switch(&mut self, dpid: Dpid, switch: Option<Switch>) {
        let (before, after) = (self.switches.get(&dpid), switch.as_ref());
        let pair = before.zip(after);
        let kind = |(&number, port): (&PortNo, &Port)| (number, port.radio);
        if !pair.is_some_and(|(before, after)| {
            before
                .ports
                .iter()
                .map(kind)
                .eq(after.ports.iter().map(kind))
        }) {
            self.trees.take();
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
            self.trees.take();
        }
        if let Some(users) = before.and_then(|it| self.labels.get_mut(&it.label)) {
            users.remove(&sighting);
        }
        match seen.filter(|it| it.label != Label::NONE) {
            Some(seen) => self.labels.entry(seen.label).or_default().insert(sighting),
            None => self.doubted.remove(&sighting),
        };
    }

    /// The sightings that have a label.
    pub fn labelled(&self, label: Label) -> impl Iterator<Item = Sighting> {
        self.labels.get(&label).into_iter().flatten().copied()
    }

    /// Where a sighting's frames come in.
    pub fn inlet(&self, sighting: Sighting) -> Option<Inlet> {
        let (place, label) = (sighting.at, self.seen(sighting)?.label);
        Some(Inlet { place, label })
    }

    pub fn sightings_of(&self, inlet: Inlet) -> impl Iterator<Item = Sighting> {
        self.sightings_at(inlet.place)
            .filter(move |&it| self.inlet(it) == Some(inlet))
    }

    /// The usable link that takes what leaves a port with this label, as the far end sights it.
    pub fn link_from(&self, exit: Place, label: Label) -> Option<Sighting> {
        let mut links = self.sightings_at(exit).map(Sighting::reversed);
        links.find(|&it| self.is_usable(it) && self.seen(it).is_some_and(|it| it.label == label))
    }

    /// True if this changes anything. Only a radio link is ever doubted.
    pub fn set_doubt(&mut self, sighting: Sighting, is_doubted: bool) -> bool {
        let is_radio = self
            .seen(sighting)
            .is_some_and(|it| it.label != Label::NONE);
        let has_changed = match is_doubted && is_radio {
            true => self.doubted.insert(sighting),
            false => self.doubted.remove(&sighting),
        };
        if has_changed {
            self.trees.take();
        }
        has_changed
    }

    pub fn is_doubted(&self, sighting: Sighting) -> bool {
        self.doubted.contains(&sighting) || self.doubted.contains(&sighting.reversed())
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
        // Whether the end that hears is a radio, if this direction works.
        let kind = |it: Sighting| {
            let (seen, port) = (self.seen(it)?, self.port(it.at)?);
            (!seen.dormant && port.radio == (seen.label != Label::NONE)).then_some(port.radio)
        };
        sighting.at != sighting.from
            && kind(sighting).is_some_and(|it| kind(sighting.reversed()) == Some(it))
    }

    /// The hops of the cheapest path.
    #[inline]
    pub fn path(&self, from: Dpid, to: Dpid) -> Option<impl Iterator<Item = Hop>> {
        let mut hops = None;
        if from != to {
            hops = Some(self.trees().path(from, to)?);
        }
        Some(std::iter::from_fn(move || hops.as_mut()?.next()))
    }

    /// The switches that links join to this one, itself included.
    pub fn joined_to(&self, dpid: Dpid) -> &[Dpid] {
        self.trees().joined_to(dpid)
    }

    fn trees(&self) -> &Trees {
        let hop = |link: Sighting| {
            Some(Hop {
                out: link.at.port,
                next: self
                    .inlet(link.reversed())
                    .filter(|_| self.is_usable(link))?,
                cost: if self.is_doubted(link) {
                    DOUBTED_COST
                } else {
                    1
                },
            })
        };
        self.trees.get_or_init(|| {
            let mut links = HashMap::<_, Vec<_>, _>::default();
            for &link in self.sightings.keys() {
                links.entry(link.at.dpid).or_default().extend(hop(link));
            }
            Trees::new(self.switches.keys().copied(), links)
        })
    }
}
