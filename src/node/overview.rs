//! The whole fleet as this node sees it, for the API and the dashboard.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Latency, Lead, Node, StationStatus, Succession, Website};
use crate::election::NodeId;
use crate::forwarding::{Census, Forwarding, LinkView};
use crate::station::State;
use crate::wire::openflow::Dpid;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Overview {
    /// The node that answered, and its time in Unix seconds.
    pub node: NodeId,
    pub now: f64,
    pub hosts: usize,
    pub rules: usize,
    pub nodes: Vec<NodeView>,
    pub switches: Vec<SwitchView>,
    pub links: Vec<LinkView>,
    pub failovers: Vec<Succession>,
    pub stations: Vec<StationView>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NodeView {
    pub id: NodeId,
    pub role: Presence,
    pub master: Option<NodeId>,
    /// l(v) and C(v), in PACKET_INs a second.
    pub load: f64,
    pub capacity: f64,
    /// On a master, the load of all its switches.
    pub carried: Option<f64>,
    pub lead: Lead,
    pub switch: Option<Dpid>,
    /// Of its dashboard, unless that is on another machine's loopback.
    pub url: Option<String>,
    pub neighbours: Vec<Neighbour>,
    pub flow_setup: Option<Latency>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Presence {
    Master,
    Follower,
    Lost,
    Leaving,
    Unreachable,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Neighbour {
    pub node: NodeId,
    /// One way.
    pub delay_ms: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SwitchView {
    pub dpid: Dpid,
    pub master: Option<NodeId>,
    /// The node whose own switch it is.
    pub node: Option<NodeId>,
    pub load: f64,
    pub ports: usize,
    pub hosts: usize,
}

/// One machine of a ground station. If it is not reachable, the rest is what it last said.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StationView {
    pub node: NodeId,
    pub reachable: bool,
    pub state: State,
    /// In Unix seconds.
    pub since: f64,
    pub partner: Option<u16>,
    pub services: BTreeMap<String, String>,
    pub troubles: Vec<String>,
}

impl Node {
    pub fn forwarding(&self) -> Option<&Forwarding> {
        self.app.forwarding()
    }

    pub(super) fn census(&self) -> Arc<Census> {
        self.forwarding()
            .map(Forwarding::census)
            .unwrap_or_default()
    }

    pub fn overview(&self, now: Instant) -> Overview {
        let census = self.census();
        Overview {
            node: self.cluster.id(),
            now: self.unix_time(now),
            hosts: census.hosts,
            rules: self.forwarding().map_or(0, Forwarding::rule_count),
            nodes: self.nodes(),
            switches: self.switches(),
            links: census.links.clone(),
            failovers: self.successions(),
            stations: self.stations(),
        }
    }

    pub fn nodes(&self) -> Vec<NodeView> {
        let directory = self.cluster.directory();
        let loads = directory.node_loads(None);
        let view = |(&id, peer): (&NodeId, &super::Peer)| {
            let (profile, vitals) = (directory.profile(id), self.vitals_of(id));
            let master = directory
                .reign_of(id)
                .map(|it| it.master)
                .filter(|&it| directory.is_reachable(it));
            let (role, master) = match master {
                _ if !directory.is_reachable(id) => (Presence::Unreachable, None),
                _ if profile.is_some_and(|it| it.leaving) => (Presence::Leaving, None),
                Some(master) if master == id => (Presence::Master, Some(id)),
                Some(master) => (Presence::Follower, Some(master)),
                None => (Presence::Lost, None),
            };
            let neighbour = |(node, delay): (_, std::time::Duration)| Neighbour {
                node,
                delay_ms: delay.as_micros() as f64 / 1e3,
            };
            NodeView {
                id,
                role,
                master,
                load: loads.get(&id).copied().unwrap_or(0.0),
                capacity: profile.map_or(0.0, |it| it.capacity),
                carried: profile
                    .filter(|_| role == Presence::Master)
                    .map(|it| directory.carried(it)),
                lead: peer.lead,
                switch: peer.switch,
                url: self
                    .if_openable(id, vitals.website)
                    .map(|it| it.to_string()),
                neighbours: directory
                    .links_of(id)
                    .filter(|_| role != Presence::Unreachable)
                    .map(neighbour)
                    .collect(),
                flow_setup: vitals.flow_setup.filter(|_| role == Presence::Master),
            }
        };
        directory.fleet().iter().map(view).collect()
    }

    /// The dashboards of the fleet that can be opened where this node's can.
    pub fn websites(&self) -> Vec<Website> {
        let ids = self.cluster.directory().fleet().keys();
        ids.filter_map(|&id| self.if_openable(id, self.vitals_of(id).website))
            .collect()
    }

    /// A node's dashboard, unless it is on another machine's loopback.
    fn if_openable(&self, id: NodeId, website: Option<Website>) -> Option<Website> {
        let machine = |id| {
            self.cluster.directory().fleet()[&id]
                .address
                .filter(|it| !it.is_loopback())
        };
        website.filter(|it| {
            !it.address.ip().is_loopback() || machine(id) == machine(self.cluster.id())
        })
    }

    /// Those that any node in reach is connected to, and those that paths may still cross.
    pub fn switches(&self) -> Vec<SwitchView> {
        let directory = self.cluster.directory();
        let blank = |dpid| SwitchView {
            dpid,
            master: None,
            node: None,
            load: 0.0,
            ports: 0,
            hosts: 0,
        };
        let counted = |&(dpid, ports, hosts)| SwitchView {
            ports,
            hosts,
            ..blank(dpid)
        };
        let mut views: Vec<_> = self.census().switches.iter().map(counted).collect();
        for (id, profile) in directory
            .reachable()
            .filter_map(|id| Some((id, directory.profile(id)?)))
        {
            let pinned: Vec<_> = profile
                .station
                .iter()
                .flat_map(|it| &it.switches)
                .map(|&it| Dpid(it))
                .collect();
            views.extend(profile.holdings.reached.iter().copied().map(blank));
            views.extend(
                profile
                    .holdings
                    .held
                    .iter()
                    .chain(&pinned)
                    .map(|&dpid| SwitchView {
                        master: Some(id),
                        ..blank(dpid)
                    }),
            );
        }
        // The sort merges the runs that are in order already.
        views.sort_by_key(|it| it.dpid);
        views.dedup_by(|later, first| {
            let is_same = later.dpid == first.dpid;
            if is_same {
                first.master = first.master.or(later.master);
            }
            is_same
        });
        for view in &mut views {
            (view.node, view.load) = (directory.owner(view.dpid), directory.switch_load(view.dpid));
        }
        views
    }

    pub fn stations(&self) -> Vec<StationView> {
        let directory = self.cluster.directory();
        let stations = directory.fleet().iter().filter(|(_, it)| it.is_station);
        let view = |(&id, _)| {
            Some(StationView {
                reachable: directory.is_reachable(id),
                ..self.vitals_of(id).station?
            })
        };
        stations.filter_map(view).collect()
    }

    pub(super) fn station_view(&self) -> Option<StationView> {
        let StationStatus {
            state,
            since,
            partner,
            services,
            troubles,
            ..
        } = self.station_status()?;
        // Whole seconds, or each reading of the wall clock would be news.
        Some(StationView {
            node: self.cluster.id(),
            reachable: true,
            state,
            since: since.floor(),
            partner,
            services,
            troubles,
        })
    }

    /// The station's machine that has the journal's newest entries.
    pub fn collector(&self) -> Option<NodeId> {
        self.cluster.directory().collector()
    }

    /// The nodes in reach, this one included.
    pub fn reachable(&self) -> Vec<NodeId> {
        self.cluster.directory().reachable().collect()
    }

    pub fn master_of_node(&self, id: NodeId) -> Option<NodeId> {
        self.cluster.directory().reign_of(id).map(|it| it.master)
    }
}
