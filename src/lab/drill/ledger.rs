//! What the switches and hosts saw in a drill, and which promises that breaks.
//!
//! It takes no node's word for anything.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::report::{Count, Packets, Promise};
use super::traffic::Kind;
use crate::election::NodeId;
use crate::lab::driver::{Control, Seen};
use crate::lab::network::{HostId, TestFrame};
use crate::wire::openflow::{Dpid, MessageType, Role};

#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub at: Instant,
    pub switch: Dpid,
    pub node: NodeId,
}

pub struct Ledger {
    nodes: BTreeMap<SocketAddr, NodeId>,
    hosts: usize,
    receiver: HostId,
    /// The sender of each tag.
    sent: HashMap<u64, HostId>,
    arrived: HashSet<(u64, HostId)>,
    new_flows: Vec<Instant>,
    claims: Vec<Claim>,
    /// The first breach of each promise. Later ones mostly follow from it.
    breaches: BTreeMap<Promise, String>,
}

impl Ledger {
    /// `nodes` names the node at each controller address.
    pub fn new(nodes: BTreeMap<SocketAddr, NodeId>, hosts: usize, receiver: HostId) -> Self {
        Self {
            nodes,
            hosts,
            receiver,
            sent: HashMap::new(),
            arrived: HashSet::new(),
            new_flows: Vec::new(),
            claims: Vec::new(),
            breaches: BTreeMap::new(),
        }
    }

    pub fn note_sent(&mut self, host: HostId, tag: u64) {
        self.sent.insert(tag, host);
    }

    /// Until traffic starts, the fleet may still be finding its master and its links.
    pub fn note(&mut self, at: Instant, seen: &Seen) {
        let has_traffic = !self.sent.is_empty();
        match *seen {
            Seen::Frame { host, ref frame } => {
                if let Some(frame) = TestFrame::parse(frame) {
                    self.note_arrival(at, host, frame.tag);
                }
            }
            Seen::Loop(end) => {
                let detail = format!("a frame went round a loop through switch {}", end.switch);
                self.breach(Promise::NoStorm, detail);
            }
            // A switch refuses a slave's writes, but nothing fences a connection that has no role.
            Seen::Message {
                by,
                role: Role::Equal,
                ref bytes,
            } if is_write(MessageType(bytes[1])) => {
                let (node, switch) = self.name(by);
                let detail = format!("node {node} wrote to switch {switch} without being master");
                self.breach(Promise::OneWriter, detail);
            }
            Seen::Claimed(by) if has_traffic => {
                let (node, switch) = self.name(by);
                self.claims.push(Claim { at, switch, node });
            }
            Seen::Deleted { by, flows } if has_traffic => {
                let (node, switch) = self.name(by);
                let detail = format!("node {node} deleted flows from switch {switch}: {flows}");
                self.breach(Promise::NoFlowCleared, detail);
            }
            _ => {}
        }
    }

    fn name(&self, control: Control) -> (NodeId, Dpid) {
        (self.nodes[&control.controller], control.switch)
    }

    fn note_arrival(&mut self, at: Instant, host: HostId, tag: u64) {
        let Some(&sender) = self.sent.get(&tag) else {
            return;
        };
        let number = host.0 + 1;
        if host == sender {
            let detail = format!("host {number} got its own frame back");
            self.breach(Promise::NoStorm, detail);
        } else if !self.arrived.insert((tag, host)) {
            self.breach(Promise::NoStorm, format!("host {number} got a frame twice"));
        } else if host == self.receiver && Kind::of(tag) == Some(Kind::New) {
            self.new_flows.push(at);
        }
    }

    pub fn breach(&mut self, promise: Promise, detail: String) {
        self.breaches.entry(promise).or_insert(detail);
    }

    pub fn claims_since(&self, start: Instant) -> impl Iterator<Item = &Claim> {
        self.claims.iter().filter(move |claim| claim.at >= start)
    }

    pub fn first_new_flow(&self, after: Instant) -> Option<Instant> {
        let index = self.new_flows.partition_point(|&at| at < after);
        self.new_flows.get(index).copied()
    }

    /// The longest time without a new flow, of those that end after `start` and begin before `end`.
    pub fn longest_gap(&self, start: Instant, end: Instant) -> Duration {
        let [first, last] = [start, end].map(|it| self.new_flows.partition_point(|&at| at < it));
        let mut previous = self.new_flows[..first].last().copied().unwrap_or(start);
        let arrivals = self.new_flows[first..last].iter().chain([&end]);
        let gaps = arrivals.map(|&at| at - std::mem::replace(&mut previous, at));
        gaps.max().unwrap_or_default()
    }

    /// A broadcast is lost if any host missed it.
    pub fn packets(&self) -> Packets {
        let count = |kind| {
            let sent = self.sent.iter();
            let sent = sent.filter(|&(&tag, _)| Kind::of(tag) == Some(kind));
            let is_lost = |&(&tag, &sender): &(&u64, &HostId)| {
                let missed = |host| host != sender && !self.arrived.contains(&(tag, host));
                match kind {
                    Kind::Broadcast => (0..self.hosts).map(HostId).any(missed),
                    _ => missed(self.receiver),
                }
            };
            Count {
                sent: sent.clone().count(),
                lost: sent.filter(is_lost).count(),
            }
        };
        Packets {
            running: count(Kind::Running),
            new_flows: count(Kind::New),
            broadcasts: count(Kind::Broadcast),
        }
    }

    /// Every breach, given who was master and when it was broken and brought back.
    pub fn judge(
        &mut self,
        master: NodeId,
        broken: Instant,
        returned: Option<Instant>,
    ) -> BTreeMap<Promise, String> {
        let mut holders = HashSet::new();
        for Claim { at, switch, node } in self.claims.clone() {
            let when = if at < broken {
                "while the master was healthy"
            } else if returned.is_some_and(|it| at >= it) {
                "after the old master came back"
            } else if node == master || !holders.insert((switch, node)) {
                "for a second time"
            } else {
                continue;
            };
            let detail = format!("node {node} took switch {switch} {when}");
            self.breach(Promise::Calm, detail);
        }
        if let Count {
            sent,
            lost: lost @ 1..,
        } = self.packets().running
        {
            let detail = format!("it lost {lost} of {sent} packets");
            self.breach(Promise::RunningFlowLossless, detail);
        }
        self.breaches.clone()
    }
}

fn is_write(kind: MessageType) -> bool {
    use MessageType as M;
    matches!(
        kind,
        M::FLOW_MOD
            | M::GROUP_MOD
            | M::PORT_MOD
            | M::TABLE_MOD
            | M::METER_MOD
            | M::PACKET_OUT
            | M::BUNDLE_ADD_MESSAGE
    )
}
