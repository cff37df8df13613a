//! What each node says of itself in the shared store.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use prost::Message;

use super::settings::{Lead, Peer};
use super::standing::{Reign, micros, node_id, node_ids, number, numbers};
use crate::election::NodeId;
use crate::wire::openflow::Dpid;
use crate::wire::peer::proto::{self, NodeRecord};

/// Which switches a node can serve.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holdings {
    /// The switches that answer it.
    pub reached: BTreeSet<Dpid>,
    /// Those that it has claimed, or is claiming, and means to keep.
    pub held: BTreeSet<Dpid>,
    /// Those that it dials in vain.
    pub undialled: BTreeSet<Dpid>,
}

/// What a node says of itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub peer: Peer,
    pub capacity: f64,
    /// Its neighbours, and the delay to each.
    pub links: BTreeMap<NodeId, Duration>,
    /// The reign that it leads, follows or last followed.
    pub reign: Option<Reign>,
    pub predecessor: Option<Reign>,
    pub holdings: Holdings,
    pub leaving: bool,
    /// Its relayed controller is not ready.
    pub unable: bool,
    /// The nodes that a master expects to succeed it.
    pub heirs: BTreeSet<NodeId>,
    /// Present on the machine that leads a ground station.
    pub station: Option<proto::StationLead>,
}

impl Profile {
    pub fn encode(&self) -> Vec<u8> {
        let parts = |reign: Option<Reign>| reign.map_or((0, 0), |it| (number(it.master), it.term));
        let dpids = |set: &BTreeSet<Dpid>| set.iter().map(|dpid| dpid.0).collect();
        let link = |(&id, &delay)| proto::node_record::Link {
            neighbour: number(id),
            delay_us: micros(delay),
        };
        let ((master, term), (predecessor, predecessor_term)) =
            (parts(self.reign), parts(self.predecessor));
        let record = NodeRecord {
            capacity: self.capacity,
            links: self.links.iter().map(link).collect(),
            master,
            term,
            predecessor,
            predecessor_term,
            reached: dpids(&self.holdings.reached),
            held: dpids(&self.holdings.held),
            undialled: dpids(&self.holdings.undialled),
            leaving: self.leaving,
            unable: self.unable,
            heirs: numbers(&self.heirs),
            switch: self.peer.switch.map(|dpid| dpid.0),
            dial: self.peer.dial.map(|it| it.to_string()).unwrap_or_default(),
            dial_tls: self.peer.is_dial_tls,
            lead: self.peer.lead as u32,
            address: self
                .peer
                .address
                .map(|it| it.to_string())
                .unwrap_or_default(),
            in_mesh: self.peer.is_in_mesh,
            is_station: self.peer.is_station,
            station: self.station.clone(),
            radios: self.peer.radios.clone(),
        };
        record.encode_to_vec()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let record = NodeRecord::decode(bytes).ok()?;
        let dpids = |list: Vec<u64>| list.into_iter().map(Dpid).collect();
        let link = |link: proto::node_record::Link| {
            let delay = Duration::from_micros(link.delay_us.into());
            Some((node_id(link.neighbour)?, delay))
        };
        Some(Self {
            peer: Peer {
                switch: record.switch.map(Dpid),
                dial: record.dial.parse().ok(),
                is_dial_tls: record.dial_tls,
                radios: record.radios,
                lead: *[Lead::Never, Lead::Auto, Lead::Prefer].get(record.lead as usize)?,
                address: record.address.parse().ok(),
                is_in_mesh: record.in_mesh,
                is_station: record.is_station,
            },
            capacity: Some(record.capacity).filter(|it| it.is_finite() && *it >= 0.0)?,
            links: record.links.into_iter().filter_map(link).collect(),
            reign: Reign::from_parts(record.master, record.term),
            predecessor: Reign::from_parts(record.predecessor, record.predecessor_term),
            holdings: Holdings {
                reached: dpids(record.reached),
                held: dpids(record.held),
                undialled: dpids(record.undialled),
            },
            leaving: record.leaving,
            unable: record.unable,
            heirs: node_ids(&record.heirs),
            station: record.station,
        })
    }
}
