//! What forwarding knows of the network, as the API lists it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Forwarding;
use super::app::{Place, PortName};
use super::hosts::Host;
use crate::wire::frame::{Mac, Vlan};
use crate::wire::openflow::{Dpid, PortNo};

/// A port that is up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PortView {
    pub switch: Dpid,
    pub port: u32,
    #[schema(value_type = String)]
    pub name: PortName,
    pub mac: Mac,
    pub kind: PortKind,
    pub hosts: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum PortKind {
    Host,
    Link,
    Radio,
    /// It is not yet known whether it leads to a switch.
    Probing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LinkView {
    pub a: LinkEnd,
    pub b: LinkEnd,
    /// Whether probes cross it both ways.
    pub up: bool,
    pub radio: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LinkEnd {
    pub switch: Dpid,
    pub port: u32,
    #[schema(value_type = String)]
    pub name: PortName,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct HostView {
    pub mac: Mac,
    pub vlan: Option<u16>,
    pub switch: Dpid,
    pub port: u32,
}

/// One switch of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PathStep {
    pub switch: Dpid,
    pub in_port: u32,
    pub out_port: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PathError {
    #[error("no host {0} ({1}) is known; a host is learned from the frames that it sends")]
    UnknownHost(Mac, Vlan),
    #[error("no links join switch {0} to switch {1}")]
    NoWay(Dpid, Dpid),
}

/// What is asked for several times a second, and so is kept until something changes.
#[derive(Debug, Default)]
pub struct Census {
    pub hosts: usize,
    /// Each switch's ports and hosts, in order of dpid.
    pub switches: Vec<(Dpid, usize, usize)>,
    pub links: Vec<LinkView>,
    pub links_up: usize,
}

/// As of a revision.
pub(super) type CensusCache = RefCell<(u64, Arc<Census>)>;

impl Forwarding {
    pub fn census(&self) -> Arc<Census> {
        let mut cache = self.census.borrow_mut();
        if cache.0 != self.revision {
            let ports = self.ports(None);
            let of_switch = |ports: &[PortView]| {
                (
                    ports[0].switch,
                    ports.len(),
                    ports.iter().map(|it| it.hosts).sum(),
                )
            };
            let links = self.links();
            let census = Census {
                hosts: self.hosts.count() - self.own_interfaces().len(),
                switches: ports
                    .chunk_by(|a, b| a.switch == b.switch)
                    .map(of_switch)
                    .collect(),
                links_up: links.iter().filter(|it| it.up).count(),
                links,
            };
            *cache = (self.revision, Arc::new(census));
        }
        cache.1.clone()
    }

    /// A switch's own interfaces send IPv6 solicitations, but nobody would count them as hosts.
    fn own_interfaces(&self) -> BTreeSet<Host> {
        let ports = self
            .topology
            .switches()
            .values()
            .flat_map(|it| it.ports.values());
        let own = ports.map(|port| Host::new(Vlan::UNTAGGED, port.mac));
        own.filter(|&it| self.hosts.place(it).is_some()).collect()
    }

    pub fn rule_count(&self) -> usize {
        self.ruleset.rules.len()
    }

    pub fn switch_count(&self) -> usize {
        self.topology.switches().len()
    }

    /// Of one switch, or of all.
    pub fn ports(&self, of: Option<Dpid>) -> Vec<PortView> {
        let mut own = BTreeMap::<_, usize>::new();
        for host in self.own_interfaces() {
            *own.entry(self.hosts.place(host)).or_default() += 1;
        }
        let switches = self
            .topology
            .switches()
            .range(of.unwrap_or(Dpid(0))..=of.unwrap_or(Dpid(u64::MAX)));
        let ports = switches.flat_map(|(&dpid, it)| {
            it.ports
                .iter()
                .map(move |(&port, it)| (Place { dpid, port }, it))
        });
        let views = ports.map(|(place, port)| PortView {
            switch: place.dpid,
            port: place.port.0,
            name: port.name,
            mac: port.mac,
            kind: match self.topology.sightings_at(place).next() {
                _ if port.radio => PortKind::Radio,
                Some(_) => PortKind::Link,
                None if port.edge => PortKind::Host,
                None => PortKind::Probing,
            },
            hosts: self.hosts.count_at(place) - own.get(&Some(place)).unwrap_or(&0),
        });
        views.collect()
    }

    fn links(&self) -> Vec<LinkView> {
        let topology = &self.topology;
        let sightings = topology
            .switches()
            .keys()
            .flat_map(|&it| topology.sightings_on(it));
        let once = sightings.filter(|it| it.at < it.from || topology.seen(it.reversed()).is_none());
        let end = |place: Place| {
            let name = topology.port(place)?.name;
            Some(LinkEnd {
                switch: place.dpid,
                port: place.port.0,
                name,
            })
        };
        let links = once.filter_map(|it| {
            Some(LinkView {
                a: end(it.at)?,
                b: end(it.from)?,
                up: topology.is_usable(it),
                radio: topology.port(it.at)?.radio,
            })
        });
        links.collect()
    }

    /// Of one switch, or of all, in order of switch and port.
    pub fn hosts(&self, of: Option<Dpid>) -> impl Iterator<Item = HostView> {
        let own = self.own_interfaces();
        let places = self
            .hosts
            .places()
            .filter(move |it| of.is_none_or(|dpid| it.dpid == dpid));
        let hosts = places.flat_map(|place| self.hosts.at(place).map(move |host| (host, place)));
        hosts
            .filter(move |(host, _)| !own.contains(host))
            .map(|(host, place)| HostView {
                mac: host.mac(),
                vlan: host.vlan().id(),
                switch: place.dpid,
                port: place.port.0,
            })
    }

    pub fn place_of(&self, vlan: Vlan, mac: Mac) -> Option<Place> {
        self.hosts.place(Host::new(vlan, mac))
    }

    /// The way that a new flow would take.
    pub fn path(&self, vlan: Vlan, hosts: [Mac; 2]) -> Result<Vec<PathStep>, PathError> {
        let [from, to] = hosts.map(|mac| {
            self.place_of(vlan, mac)
                .ok_or(PathError::UnknownHost(mac, vlan))
        });
        let (mut at, to) = (from?, to?);
        let hops = self
            .topology
            .path(at.dpid, to.dpid)
            .ok_or(PathError::NoWay(at.dpid, to.dpid))?;
        let step = |at: Place, out: PortNo| PathStep {
            switch: at.dpid,
            in_port: at.port.0,
            out_port: out.0,
        };
        let mut steps: Vec<_> = hops
            .map(|hop| step(std::mem::replace(&mut at, hop.next.place), hop.out))
            .collect();
        steps.push(step(at, to.port));
        Ok(steps)
    }
}
