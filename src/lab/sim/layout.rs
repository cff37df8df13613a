//! What is to be simulated: the platforms, how they are joined, and how bad the network is.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use crate::election::{Election, NodeId};
use crate::lab::network::{Endpoint, dpid};
use crate::lab::topology::Topology;
use crate::node::{AppMaker, Lead, Peer, Settings, Timing, tiebreak};
use crate::station;
use crate::wire::openflow::Dpid;
use crate::wire::peer::Key;
use crate::wire::vrrp::Advert;

/// What carries the control traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Control {
    /// A management network. Every node is a neighbour, and every switch lists every controller.
    Flat,
    /// The same, but `neighbours` follow the topology.
    Narrowed,
    /// The topology's own links. A switch lists its own controller, and the master dials it.
    Mesh,
    /// The same, by one shared radio port each. Nodes find their neighbours, and make the routes.
    Radio,
}

impl Control {
    pub fn is_in_band(self) -> bool {
        matches!(self, Self::Mesh | Self::Radio)
    }
}

/// What happens to packets on every link.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Impairment {
    /// The chance that a packet is lost.
    pub loss: f64,
    /// The chance that a datagram comes twice.
    pub duplication: f64,
    /// The most that a packet is delayed further, which reorders datagrams.
    pub jitter: Duration,
    /// The most that a node's clock gains or loses, as a fraction.
    pub drift: f64,
}

/// Platform `i` has node `i + 1`, switch `i + 1` and host `i`.
#[derive(Clone, Debug)]
pub struct Layout {
    pub topology: Topology,
    pub control: Control,
    /// Each node's C(v), in PACKET_INs a second.
    pub capacities: Vec<f64>,
    pub leads: Vec<Lead>,
    pub election: Election,
    pub timing: Timing,
    pub impairment: Impairment,
    /// The two machines of a ground station, whose own switches are the ground's.
    pub pair: Option<[usize; 2]>,
    pub app: AppMaker,
}

pub fn node_id(platform: usize) -> NodeId {
    NodeId(platform as u16 + 1)
}

pub fn platform_of(NodeId(id): NodeId) -> usize {
    usize::from(id) - 1
}

pub fn platform_of_switch(Dpid(dpid): Dpid) -> usize {
    dpid as usize - 1
}

fn address(platform: usize) -> IpAddr {
    Ipv4Addr::from_bits(10 << 24 | (platform as u32 + 1)).into()
}

pub fn platform_at(address: IpAddr) -> usize {
    match address {
        IpAddr::V4(it) => (it.to_bits() & 0xff_ffff) as usize - 1,
        IpAddr::V6(_) => unreachable!("every platform has an IPv4 address"),
    }
}

/// The port after the host's.
pub fn radio(platform: usize) -> Endpoint {
    Endpoint::new(dpid(platform).0, 2)
}

impl Layout {
    /// Default settings, ample capacity and a perfect network.
    pub fn new(topology: Topology, control: Control) -> Self {
        Self {
            capacities: vec![1e6; topology.nodes.len()],
            leads: vec![Lead::Auto; topology.nodes.len()],
            topology,
            control,
            election: Election::default(),
            timing: Timing::DEFAULT,
            impairment: Impairment::default(),
            pair: None,
            app: AppMaker::default(),
        }
    }

    pub fn platforms(&self) -> usize {
        self.topology.nodes.len()
    }

    /// The nodes that a platform's switch connects to.
    pub(super) fn controllers(&self, platform: usize) -> std::ops::Range<usize> {
        match self.control {
            Control::Flat | Control::Narrowed => 0..self.platforms(),
            Control::Mesh | Control::Radio => platform..platform + 1,
        }
    }

    pub fn neighbours(&self, platform: usize) -> Vec<usize> {
        match self.control {
            Control::Flat => (0..self.platforms()).filter(|&it| it != platform).collect(),
            _ => self.topology.neighbours(platform),
        }
    }

    /// Whether the other platforms are still joined without this one.
    pub(super) fn holds_together_without(&self, platform: usize) -> bool {
        let mut rest = self.topology.clone();
        rest.links
            .retain(|link| link.a != platform && link.b != platform);
        self.control == Control::Flat || rest.components().len() <= 2
    }

    fn partner(&self, platform: usize) -> Option<usize> {
        let [a, b] = self.pair.filter(|it| it.contains(&platform))?;
        Some(a + b - platform)
    }

    /// A simulated station has no services or checks of its own.
    pub(super) fn station(&self, platform: usize) -> Option<station::Settings> {
        Some(station::Settings {
            partner: Some(node_id(self.partner(platform)?).0),
            advert: Advert {
                vrid: 1,
                priority: 100,
                interval: self.timing.echo_interval,
                addresses: Vec::new(),
            },
            switches: self.pair?.map(dpid).into(),
            services: Vec::new(),
            checks: Vec::new(),
            freshness: 0,
            tiebreak: tiebreak(node_id(platform)),
        })
    }

    pub fn settings(&self, platform: usize, boot: u64) -> Settings {
        let is_radio = self.control == Control::Radio;
        let peer = |platform| Peer {
            switch: Some(dpid(platform)),
            dial: self
                .control
                .is_in_band()
                .then(|| (address(platform), 6654).into()),
            radios: Vec::from_iter(
                is_radio.then(|| format!("s{}-eth{}", platform + 1, radio(platform).port)),
            ),
            is_dial_tls: false,
            lead: self.leads[platform],
            address: Some(address(platform)),
            is_in_mesh: is_radio,
            is_station: self.partner(platform).is_some(),
        };
        // With radios, a node's file names only itself.
        let listed = (0..self.platforms()).filter(|&it| !is_radio || it == platform);
        let neighbours = self.neighbours(platform).into_iter().filter(|_| !is_radio);
        Settings {
            id: node_id(platform),
            fleet: listed.map(|it| (node_id(it), peer(it))).collect(),
            neighbours: neighbours.map(node_id).collect(),
            partner: self.partner(platform).map(node_id),
            capacity: self.capacities[platform],
            is_capacity_auto: false,
            relay: None,
            election: self.election,
            timing: self.timing,
            key: Key::new(b"simulated"),
            boot,
        }
    }
}
