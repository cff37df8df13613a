//! All that one daemon needs to know in order to start.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::path::PathBuf;

use anyhow::Context;

use super::capacity;
use super::fleet::{self, Capacity, Fleet, Secret};
use super::station::StationPlan;
use super::tls::Tls;
use crate::election::NodeId;
use crate::forwarding::Rules;
use crate::node::{Peer, Settings, Timing, Website};
use crate::wire::peer::Key;

pub const DEFAULT_OPENFLOW: SocketAddr = loopback(6653);
pub const DEFAULT_HTTP: SocketAddr = loopback(9653);

/// A station must keep its journal somewhere.
const STATION_STATE_DIR: &str = "/var/lib/greylag";

const fn loopback(port: u16) -> SocketAddr {
    SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, port))
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub settings: Settings,
    pub openflow: SocketAddr,
    pub is_openflow_tls: bool,
    pub http: Option<SocketAddr>,
    pub token: Option<Secret>,
    /// It has settings for HTTP only if this node is to use them.
    pub tls: Tls,
    pub rules: Rules,
    /// Absent on a single controller.
    pub fleet: Option<Fleet>,
    pub peer: Option<SocketAddr>,
    pub neighbours: BTreeMap<NodeId, SocketAddr>,
    pub interfaces: Vec<String>,
    /// Whether to install routes across a mesh.
    pub routes: bool,
    pub station: Option<StationPlan>,
    pub state_dir: Option<PathBuf>,
}

impl Plan {
    /// A single controller, with no fleet file.
    pub fn alone() -> anyhow::Result<Self> {
        // Nobody else needs the key, so it can be a real secret, and no host can forge a probe.
        let mut secret = [0; 32];
        getrandom::fill(&mut secret)?;
        Ok(Self {
            settings: Settings {
                capacity: capacity::measure()?,
                key: Key::new(&secret),
                ..Settings::alone(getrandom::u64()?)
            },
            openflow: DEFAULT_OPENFLOW,
            is_openflow_tls: false,
            token: None,
            tls: Tls::default(),
            rules: Rules::new(),
            fleet: None,
            http: Some(DEFAULT_HTTP),
            peer: None,
            neighbours: BTreeMap::new(),
            interfaces: Vec::new(),
            routes: false,
            station: None,
            state_dir: None,
        })
    }

    /// Where others reach what this node serves at an address.
    pub fn reachable(&self, address: SocketAddr) -> SocketAddr {
        fleet::reachable(address, self.peer.unwrap_or(DEFAULT_HTTP).ip())
    }

    pub fn website(&self) -> Option<Website> {
        Some(Website {
            address: self.reachable(self.http?),
            is_tls: self.tls.http.is_some(),
        })
    }

    /// The virtual address can be listened on although the other machine has it.
    pub fn is_vip(&self, address: SocketAddr) -> bool {
        self.station
            .as_ref()
            .is_some_and(|it| address.ip() == it.config.vip)
    }

    pub fn of(fleet: &Fleet, id: NodeId) -> anyhow::Result<Self> {
        let own = fleet.node(id).with_context(|| {
            let ids: Vec<_> = fleet.nodes.iter().map(|node| node.id.to_string()).collect();
            format!(
                "the fleet has no node {id}; its nodes are {}",
                ids.join(", ")
            )
        })?;
        let neighbours: BTreeSet<_> = fleet.neighbours(id).into_iter().collect();
        let nodes = || fleet.nodes.iter();
        let peers = nodes().map(|node| {
            let peer = Peer {
                switch: node.switch,
                dial: node.dial,
                is_dial_tls: node.tls.dial,
                radios: node.radios.clone(),
                lead: node.lead,
                address: Some(node.peer.ip()),
                is_in_mesh: !node.interfaces.is_empty(),
                is_station: node.station.is_some(),
            };
            (node.id, peer)
        });
        let partner = own.station.as_ref().and_then(|it| fleet.node(it.partner?));
        let station = own.station.clone().map(|config| StationPlan {
            config,
            partner: partner.and_then(|it| Some((it.peer.ip(), it.station.clone()?))),
        });
        let addresses = nodes().filter(|node| neighbours.contains(&node.id));
        Ok(Self {
            openflow: own.openflow,
            is_openflow_tls: own.tls.openflow,
            token: fleet.token.clone(),
            tls: Tls {
                http: fleet.tls.http.clone().filter(|_| own.tls.http),
                ..fleet.tls.clone()
            },
            rules: fleet.rules.clone(),
            fleet: Some(fleet.clone()),
            http: own.http,
            peer: Some(own.peer),
            neighbours: addresses.map(|node| (node.id, node.peer)).collect(),
            interfaces: own.interfaces.clone(),
            routes: own.routes && !own.interfaces.is_empty(),
            state_dir: station.as_ref().map(|_| STATION_STATE_DIR.into()),
            station,
            settings: Settings {
                id,
                partner: partner.map(|it| it.id),
                fleet: peers.collect(),
                neighbours,
                capacity: match own.capacity {
                    Capacity::PerSecond(capacity) => capacity,
                    Capacity::Auto => capacity::measure()?,
                },
                is_capacity_auto: own.capacity == Capacity::Auto,
                relay: own.relay,
                election: fleet.election,
                timing: Timing {
                    echo_interval: fleet.echo_interval,
                    echo_misses: fleet.echo_misses,
                },
                key: Key::new(fleet.key.as_ref().map_or(&[], |key| key.as_bytes())),
                boot: getrandom::u64()?,
            },
        })
    }
}
