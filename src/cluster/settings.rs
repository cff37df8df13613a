//! What a node is told of its fleet, and the times that follow from it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use crate::election::{Election, NodeId};
use crate::wire::openflow::Dpid;
use crate::wire::peer::Key;

/// One node's view of the fleet file.
#[derive(Clone, Debug)]
pub struct Settings {
    pub id: NodeId,
    /// The nodes that the file lists, this one included. Others describe themselves.
    pub fleet: BTreeMap<NodeId, Peer>,
    /// The nodes that this one sends hellos to, besides those that hail it.
    pub neighbours: BTreeSet<NodeId>,
    /// The other machine of its ground station, which is watched as closely as a master.
    pub partner: Option<NodeId>,
    /// C(v), in PACKET_INs a second.
    pub capacity: f64,
    /// Whether that was measured, rather than given.
    pub is_capacity_auto: bool,
    /// The controller that its switches are handed to.
    pub relay: Option<SocketAddr>,
    pub election: Election,
    pub timing: Timing,
    pub key: Key,
    /// Tells this run of the node from every other, so it must be random.
    pub boot: u64,
}

impl Settings {
    /// A single controller, with no limit to its capacity and the empty key.
    pub fn alone(boot: u64) -> Self {
        let id = NodeId(1);
        Self {
            id,
            fleet: BTreeMap::from([(id, Peer::default())]),
            neighbours: BTreeSet::new(),
            partner: None,
            capacity: f64::from(u32::MAX),
            is_capacity_auto: true,
            relay: None,
            election: Election::default(),
            timing: Timing::DEFAULT,
            key: Key::new(&[]),
            boot,
        }
    }

    pub fn own(&self) -> &Peer {
        &self.fleet[&self.id]
    }
}

/// What the fleet file says of any node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Peer {
    /// Its own switch.
    pub switch: Option<Dpid>,
    /// Where that switch listens for a master.
    pub dial: Option<SocketAddr>,
    pub is_dial_tls: bool,
    /// The names of that switch's ports that may reach several neighbours.
    pub radios: Vec<String>,
    pub lead: Lead,
    /// That of its `peer`.
    pub address: Option<IpAddr>,
    /// Whether it finds its neighbours by itself.
    pub is_in_mesh: bool,
    pub is_station: bool,
}

/// How willing a node is to be master.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
    utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Lead {
    /// Only where a switch would otherwise have no master, or an overloaded one.
    Never,
    #[default]
    Auto,
    /// Whenever it reaches the switches and can carry their load.
    Prefer,
}

/// How fast a silence is noticed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    pub echo_interval: Duration,
    /// The intervals of silence after which a follower is lost.
    pub echo_misses: u32,
}

impl Timing {
    pub const DEFAULT: Self = Self {
        echo_interval: Duration::from_millis(30),
        echo_misses: 3,
    };

    /// The same timing, with an interval of at least `floor`.
    pub fn at_least(self, floor: Duration) -> Self {
        Self {
            echo_interval: self.echo_interval.max(floor),
            ..self
        }
    }

    /// The silence after which a follower is lost.
    pub fn timeout(self) -> Duration {
        self.echo_interval * self.echo_misses
    }

    /// How long a hello may go unanswered: the timeout, less the interval before it was sent.
    pub fn patience(self) -> Duration {
        self.echo_interval * self.echo_misses.saturating_sub(1).max(1)
    }

    /// The wait before an unanswered hello is resent. At 10% loss each way, the twelve tries that
    /// fit in the default patience all fail once in 450 million.
    pub fn resend(self) -> Duration {
        self.echo_interval / 6
    }
}
