//! The fleet file, which every node shares. `docs/configuration.md` is its reference.

mod address;

mod mesh;
mod parse;
mod rules;
mod secret;
mod section;
mod station;
mod tls;
mod warning;

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use address::resolve_relay;
pub use secret::{HOW_TO_MAKE, Secret};
pub use station::{Check, Database, StationConfig};
pub use warning::Warning;

use super::tls::Tls;
use super::user_file::{line_at, read_text};
use crate::election::{Election, NodeId};
use crate::forwarding::Rules;
use crate::node::{Lead, Timing, Website};
use crate::wire::openflow::Dpid;

pub const DEFAULT_ECHO_INTERVAL: Duration = Timing::DEFAULT.echo_interval;
pub const DEFAULT_ECHO_MISSES: u32 = Timing::DEFAULT.echo_misses;

const LARGEST_FILE: u64 = 1 << 20;

/// A fleet file, checked, with its host names resolved and the files that it names read.
#[derive(Clone, Debug)]
pub struct Fleet {
    pub path: PathBuf,
    pub election: Election,
    pub echo_interval: Duration,
    pub echo_misses: u32,
    /// Absent only if every peer address is loopback.
    pub key: Option<Secret>,
    /// Absent only if every HTTP address is loopback.
    pub token: Option<Secret>,
    pub tls: Tls,
    pub rules: Rules,
    /// In order of id, and never empty.
    pub nodes: Vec<NodeConfig>,
}

/// One `[[node]]` table.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeConfig {
    pub id: NodeId,
    /// The node's own switch.
    pub switch: Option<Dpid>,
    pub openflow: SocketAddr,
    pub peer: SocketAddr,
    pub http: Option<SocketAddr>,
    pub capacity: Capacity,
    /// The list as written. [`Fleet::neighbours`] gives what follows from all the lists.
    pub listed_neighbours: Option<Vec<NodeId>>,
    /// Where the node's own switch listens.
    pub dial: Option<SocketAddr>,
    /// The controller that it hands its switches to.
    pub relay: Option<SocketAddr>,
    pub tls: TlsUse,
    pub lead: Lead,
    /// Where it finds neighbours by itself.
    pub interfaces: Vec<String>,
    /// The names of its switch's radio ports.
    pub radios: Vec<String>,
    /// Whether it installs routes to the other nodes of its mesh.
    pub routes: bool,
    pub station: Option<StationConfig>,
}

/// Which of a node's addresses are for TLS.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TlsUse {
    pub openflow: bool,
    pub dial: bool,
    pub http: bool,
}

/// C(v): how many PACKET_INs a node's controller can answer.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Capacity {
    /// Measured at start.
    #[default]
    Auto,
    PerSecond(f64),
}

/// Why a fleet file was refused.
#[derive(Debug, thiserror::Error)]
pub enum FleetError {
    #[error("cannot read {}: {reason}", path.display())]
    Unreadable { path: PathBuf, reason: io::Error },
    #[error("{}: line {line}: {message}", path.display())]
    Invalid {
        path: PathBuf,
        line: usize,
        message: String,
    },
}

/// What is wrong with the text, and at which byte.
struct Mistake {
    offset: usize,
    message: String,
}

impl Fleet {
    /// Blocks while it reads the files and resolves host names.
    pub fn load(path: &Path) -> Result<Self, FleetError> {
        let text = read_text(path, LARGEST_FILE).map_err(|reason| FleetError::Unreadable {
            path: path.to_owned(),
            reason,
        })?;
        parse::fleet(&text, path).map_err(|Mistake { offset, message }| FleetError::Invalid {
            path: path.to_owned(),
            line: line_at(text.as_bytes(), offset),
            message,
        })
    }

    pub fn node(&self, id: NodeId) -> Option<&NodeConfig> {
        self.nodes.iter().find(|node| node.id == id)
    }

    /// The nodes that `id` exchanges hellos with, in order of id. Two nodes are neighbours if
    /// either lists the other, or if neither has a list, so a link need be written only once.
    /// Two nodes with interfaces find each other instead.
    pub fn neighbours(&self, id: NodeId) -> Vec<NodeId> {
        let Some(node) = self.node(id) else {
            return Vec::new();
        };
        let linked = self
            .nodes
            .iter()
            .filter(|other| node.is_neighbour_of(other));
        linked.map(|other| other.id).collect()
    }
}

/// Where others reach what listens at `address`, on the machine that has the address `machine`.
pub fn reachable(address: SocketAddr, machine: std::net::IpAddr) -> SocketAddr {
    match address.ip().is_unspecified() {
        true => (machine, address.port()).into(),
        false => address,
    }
}

impl NodeConfig {
    pub fn reachable(&self, address: SocketAddr) -> SocketAddr {
        reachable(address, self.peer.ip())
    }

    pub fn website(&self) -> Option<Website> {
        Some(Website {
            address: self.reachable(self.http?),
            is_tls: self.tls.http,
        })
    }
    fn is_neighbour_of(&self, other: &Self) -> bool {
        let neither_lists = self.listed_neighbours.is_none() && other.listed_neighbours.is_none();
        self.id != other.id
            && (neither_lists && !self.may_hail(other)
                || self.lists(other.id)
                || other.lists(self.id))
    }

    fn may_hail(&self, other: &Self) -> bool {
        !self.interfaces.is_empty() && !other.interfaces.is_empty()
    }

    fn lists(&self, id: NodeId) -> bool {
        let is_partner = self
            .station
            .as_ref()
            .is_some_and(|it| it.partner == Some(id));
        is_partner
            || self
                .listed_neighbours
                .as_ref()
                .is_some_and(|list| list.contains(&id))
    }
}
