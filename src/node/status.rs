//! A node's account of itself, for the API and the metrics.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Complaint, ControllerState, Failover, Node};
use crate::cluster::Role;
use crate::election::NodeId;
use crate::forwarding::RuleState;
use crate::station::{Mode, Service, State};
use crate::wire::openflow::{Dpid, Generation, Version};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum NodeRole {
    Master,
    Follower,
    Lost,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Status {
    pub node: NodeId,
    pub role: NodeRole,
    pub master: Option<NodeId>,
    pub term: Option<u64>,
    /// The nodes of this node's domain that it can reach.
    pub members: Vec<NodeId>,
    /// The nodes to which it has a link that works both ways.
    pub neighbours: Vec<NodeId>,
    /// C(v), in PACKET_INs a second.
    pub capacity: f64,
    /// The load of this node's domain, and whether that is more than its master's capacity.
    pub load: f64,
    pub overloaded: bool,
    /// The masters that this node can reach, its own included.
    pub masters: Vec<NodeId>,
    /// The switches that are attached to this node, by dpid.
    pub switches: Vec<SwitchStatus>,
    pub links: usize,
    pub hosts: usize,
    /// The latest failover that this node won.
    pub failover: Option<Failover<f64>>,
    pub counters: Counters,
    pub over_limit: OverLimit,
    /// The reports that the ground station has yet to acknowledge.
    pub reports_waiting: usize,
    pub station: Option<StationStatus>,
    /// That of the relayed controller, on a node that has one.
    pub controller: Option<ControllerState>,
    pub rules: RuleCounts,
    /// The nodes in reach whose files have other rules, so that a failover would change what is enforced.
    pub other_rules: Vec<NodeId>,
    /// The nodes that it knows of and cannot reach.
    pub unreachable: Vec<NodeId>,
    /// While the key is being changed, the nodes that have yet to be given the new one.
    pub key_awaited: Vec<NodeId>,
    pub complaints: Vec<Complaint>,
    /// Why the fleet file was refused, if the last reload failed.
    pub reload_error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RuleCounts {
    pub all: usize,
    /// Those that some switch has rejected.
    pub rejected: usize,
    /// Those from the API that no other node has on disk.
    pub single_copy: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SwitchStatus {
    pub dpid: Dpid,
    /// This node's OpenFlow role there.
    #[schema(value_type = String)]
    pub role: Cow<'static, str>,
    /// The id last read. It is text, since JSON's numbers cannot hold 64 bits.
    pub generation: Option<Generation>,
    #[schema(value_type = String)]
    pub version: Cow<'static, str>,
    /// False while it leaves echoes unanswered.
    pub reached: bool,
    /// l(v), in PACKET_INs a second.
    pub load: f64,
    /// Those that this node has taken from it as master, on this connection.
    pub packet_ins: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StationStatus {
    pub state: State,
    /// In Unix seconds.
    pub since: f64,
    /// The partner's node, if it is a Greylag, and its state, unless it is silent.
    pub partner: Option<u16>,
    pub partner_state: Option<State>,
    /// Each is `active`, `standby`, or what keeps it from that.
    pub services: BTreeMap<String, String>,
    /// Why this machine is unhealthy.
    pub troubles: Vec<String>,
    /// The journal's entries, and those of them that the partner lacks.
    pub entries: u64,
    pub single_copy: u64,
}

impl Node {
    pub(super) fn station_status(&self) -> Option<StationStatus> {
        let station = self.station()?;
        let describe = |(name, service): (&String, &Service)| {
            let text = match service {
                Service::Running(Mode::Active) => "active".to_owned(),
                Service::Running(Mode::Standby) => "standby".to_owned(),
                Service::Changing(what) => what.clone(),
                Service::Failed(reason) => format!("failed: {reason}"),
            };
            (name.clone(), text)
        };
        let condition = station.condition();
        Some(StationStatus {
            state: station.stand().state,
            since: self.unix_time(station.since()),
            partner: station.settings.partner,
            partner_state: station.partner().map(|it| it.state),
            services: condition.services.iter().map(describe).collect(),
            troubles: condition.troubles().collect(),
            entries: station.tally.entries,
            single_copy: station.tally.single_copy,
        })
    }
}

/// Counts since the node started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Counters {
    /// The elections that this node took part in.
    pub elections: u64,
    pub packet_ins_dropped: u64,
    pub switch_errors: u64,
    pub connections_refused: u64,
    pub peer_messages_rejected: u64,
    pub reports_dropped: u64,
}

/// How often each limit has refused something, since the node started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct OverLimit {
    pub switches: u64,
    pub handshakes: u64,
    pub hosts: u64,
    pub waiting_frames: u64,
    pub rules: u64,
    pub peer_streams: u64,
    pub peer_message: u64,
    pub peer_backlog: u64,
    pub http_connections: u64,
    pub http_request: u64,
}

impl Node {
    pub fn role(&self) -> NodeRole {
        match self.cluster.role() {
            Role::Master(_) => NodeRole::Master,
            Role::Follower(_) => NodeRole::Follower,
            Role::Lost(_) | Role::Leaving => NodeRole::Lost,
        }
    }

    pub fn master(&self) -> Option<NodeId> {
        self.cluster.live_reign().map(|reign| reign.master)
    }

    /// The masters that this node can reach.
    pub fn masters(&self) -> impl Iterator<Item = NodeId> {
        self.cluster.directory().masters().map(|(it, _)| it.master)
    }

    /// Whether every switch that this node's master should have has confirmed it, as far as is known here.
    pub fn is_settled(&self) -> bool {
        let directory = self.cluster.directory();
        let master = self.cluster.live_reign().and_then(|it| {
            directory
                .profile(it.master)
                .filter(|master| master.reign == Some(it))
        });
        let rivals = self.rivals();
        master.is_some_and(|master| {
            let is_taken = |dpid| master.holdings.held.contains(dpid) || rivals.hold(*dpid, None);
            master.holdings.reached.iter().all(is_taken)
        })
    }

    pub fn status(&self) -> Status {
        let (directory, reign) = (self.cluster.directory(), self.cluster.live_reign());
        let switches = self.switches.attached().map(|(_, dpid, connection)| {
            let roles = connection.session.roles();
            let generation = Some(roles.generation).filter(|&id| id != Generation::UNSET);
            SwitchStatus {
                dpid,
                role: roles.role.name().into(),
                generation,
                version: if connection.session.version() == Version::V1_3 {
                    "1.3"
                } else {
                    "1.4"
                }
                .into(),
                reached: connection.custody.is_reached(),
                load: directory.switch_load(dpid),
                packet_ins: connection.packet_ins,
            }
        });
        let mut switches: Vec<_> = switches.collect();
        switches.sort_by_key(|it| it.dpid);
        let rules = self
            .forwarding()
            .map(|it| it.rule_progress(None))
            .unwrap_or_default();
        let census = self.census();
        let members = reign.map(|it| directory.members(it)).unwrap_or_default();
        let master = reign.and_then(|it| directory.profile(it.master));
        let load = master.map_or(0.0, |it| directory.carried(it));
        Status {
            node: self.cluster.id(),
            role: self.role(),
            master: self.master(),
            term: reign.map(|reign| reign.term),
            members: members.into_iter().collect(),
            neighbours: self.cluster.profile().links.keys().copied().collect(),
            load,
            overloaded: master.is_some_and(|it| load > it.capacity),
            masters: self.masters().collect(),
            capacity: self.cluster.profile().capacity,
            switches,
            links: census.links_up,
            hosts: census.hosts,
            failover: self
                .failover()
                .map(|it| it.map_times(|at| self.unix_time(at))),
            counters: Counters {
                reports_dropped: self.reporter.dropped,
                ..self.counters
            },
            over_limit: OverLimit {
                hosts: self.forwarding().map_or(0, |it| it.hosts_refused),
                waiting_frames: self.forwarding().map_or(0, |it| it.frames_not_kept),
                ..self.over_limit
            },
            reports_waiting: self.reporter.waiting(),
            station: self.station_status(),
            controller: self.controller_state(),
            rules: RuleCounts {
                all: rules.len(),
                rejected: rules
                    .values()
                    .filter(|it| it.state == RuleState::Rejected)
                    .count(),
                single_copy: self.single_copy_rules(),
            },
            unreachable: directory
                .fleet()
                .keys()
                .copied()
                .filter(|&it| !directory.is_reachable(it))
                .collect(),
            other_rules: self.other_file_rules(),
            key_awaited: self.key_awaited(),
            complaints: self.complaints.list(),
            reload_error: None,
        }
    }
}
