//! Reactive forwarding, as the first [`App`]: links, hosts, shortest paths and loop-free broadcast.

mod app;
mod audit;
mod discovery;
mod errands;
mod flood;
mod flows;
mod hosts;
mod inventory;
mod knowledge;
mod packets;
mod paths;
mod radio;
mod recent;
mod records;
mod reroute;
mod rules;
mod timers;
mod topology;
mod trees;
mod trial;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Instant;

use foldhash::fast::FixedState;

pub use app::{App, Context, Event, Handled, Place, PortName, PortState};
pub use flows::{Kind as FlowKind, RULE_TABLE};
pub use inventory::{Census, HostView, LinkEnd, LinkView, PathError, PathStep, PortKind, PortView};
pub use rules::{
    Action, Prefix, Progress, Protocol, Rate, Rejection, Rule, RuleError, RuleState, Rules, digest,
};

use self::audit::Audit;
use self::discovery::Heard;
use self::flows::{Inlet, Label, PathFlow};
use self::hosts::{Host, Hosts};
use self::recent::RecentFloods;
use self::records::Fact;
use self::reroute::Reroute;
use self::rules::{Delivery, Ruleset};
use self::timers::{Timer, Timers};
use self::topology::{Sighting, Switch, Topology};
use self::trial::Trial;
use crate::wire::openflow::{Dpid, Message, PacketIn, PortNo};
use crate::wire::peer::{Key, Purpose};

/// What only a switch's holder knows of it.
#[derive(Debug, Default)]
struct Held {
    /// The truth about the switch. Its record follows this.
    switch: Switch,
    /// The ports whose probe has yet to show whether they lead to a switch.
    trials: BTreeMap<PortNo, Trial>,
    heard: BTreeMap<Sighting, Heard>,
    named_radios: BTreeSet<PortNo>,
    /// The rounds of probes so far.
    rounds: u64,
    /// The inlets whose guards this node has installed.
    guarded: BTreeSet<Inlet>,
    /// By the xid of the reply that each waits for.
    reroutes: BTreeMap<u32, Reroute>,
    audit: Audit,
    delivery: Delivery,
}

#[derive(Debug)]
pub struct Forwarding {
    boot: u64,
    probes_sent: u64,
    topology: Topology,
    hosts: Hosts,
    ruleset: Ruleset,
    held: HashMap<Dpid, Held, FixedState>,
    /// Whether a host has been turned away since room was last made.
    is_crowded: bool,
    pub(crate) hosts_refused: u64,
    timers: Timers,
    recent_floods: RecentFloods,
    /// Counts changes to the topology and the hosts.
    revision: u64,
    census: inventory::CensusCache,
    /// Whether the mesh has changed while this node held no switch.
    is_hearing_stale: bool,
    /// The held switches with flows to these hosts that may lead nowhere.
    stranded: BTreeMap<Dpid, BTreeSet<Host>>,
    /// The bytes of the frames that wait for a trial to end.
    waiting_bytes: usize,
    pub(crate) frames_not_kept: u64,
    /// The earliest time for probing every edge port out of turn.
    next_full_probe: Option<Instant>,
}

impl Forwarding {
    /// `boot` is random, and differs for each run of each node.
    pub fn new(key: &Key, boot: u64) -> Self {
        // Hosts can read `boot` in the probes, but cannot sign it.
        let seed = key.sign(Purpose::Probe, &boot.to_be_bytes());
        Self {
            boot,
            ruleset: Ruleset::default(),
            probes_sent: 0,
            topology: Topology::default(),
            hosts: Hosts::new(u128::from_be_bytes(seed) as u64),
            held: HashMap::default(),
            is_crowded: false,
            hosts_refused: 0,
            timers: Timers::default(),
            recent_floods: RecentFloods::default(),
            revision: 0,
            census: Default::default(),
            is_hearing_stale: true,
            stranded: BTreeMap::new(),
            waiting_bytes: 0,
            frames_not_kept: 0,
            next_full_probe: None,
        }
    }

    fn take_message(&mut self, cx: &mut dyn Context, dpid: Dpid, xid: u32, message: &Message) {
        // A reply may begin with an empty part.
        if let Message::FlowStatsReply { flows, more: true } = message
            && flows.iter().next().is_none()
        {
            return;
        }
        if self.take_rule_reply(cx, dpid, xid, message) {
            return;
        }
        match (*message, self.take_reroute(dpid, xid)) {
            (Message::BarrierReply, Some(reroute)) => _ = self.reroute_upstream(cx, dpid, reroute),
            (Message::BarrierReply, None) => self.take_barrier(cx, dpid, xid),
            (Message::FlowStatsReply { flows, .. }, Some(reroute)) => {
                _ = self.rewrite(cx, dpid, reroute, flows)
            }
            (Message::FlowStatsReply { flows, more }, None) => self.audit(cx, dpid, flows, more),
            (Message::FlowRemoved(flow), _) => self.restore(cx, dpid, &flow),
            (Message::Error(_), _) => {
                // A full table may have turned a guard away.
                self.held.entry(dpid).and_modify(|it| it.guarded.clear());
            }
            _ => {}
        }
    }

    fn run_timers(&mut self, cx: &mut dyn Context) {
        while let Some(timer) = self.timers.pop_due(cx.now()) {
            match timer {
                Timer::Probe(dpid) => self.probe_round(cx, dpid),
                Timer::Verdict(place) => self.end_trial(cx, place),
                Timer::Publish(dpid) => self.publish(cx, dpid),
                Timer::Audit(dpid) => self.start_audit(cx, dpid),
                Timer::Origins(dpid) => PathFlow::request_origins(cx, dpid),
                Timer::Purge(dpid) => self.purge_rules(cx, dpid),
                Timer::Rules(dpid) => self.check_rules(cx, dpid),
                Timer::Shortcuts => self.seek_shortcuts(cx),
                Timer::Forget(dpid) => self.forget_if_vacant(cx, dpid),
                Timer::Relearn => self.relearn_fullest(cx),
                Timer::Sweep => self.sweep(cx),
            }
        }
    }
}

impl App for Forwarding {
    fn packet_in(&mut self, cx: &mut dyn Context, place: Place, packet: &PacketIn) -> Handled {
        let label = Label::carried(packet.fields);
        self.forward(cx, Inlet { place, label }, packet.data, false)
    }

    fn event(&mut self, cx: &mut dyn Context, event: Event) {
        match event {
            Event::Gained { dpid, ports } => self.gain(cx, dpid, ports),
            Event::Released { dpid, taken } => self.release(cx, dpid, taken),
            Event::Port(place, Some(state)) => self.port_up(cx, place, state),
            Event::Port(place, None) => self.port_down(cx, place),
            Event::Mesh => self.review_hearing(cx),
            Event::Message { dpid, xid, message } => self.take_message(cx, dpid, xid, message),
            Event::Record { key, value } => {
                if let Some(fact) = Fact::read(key, value) {
                    self.take_fact(cx, fact);
                }
            }
            Event::Told(bytes) => self.run_errand(cx, bytes),
            Event::Rules { rules, is_complete } => self.set_rules(cx, rules, is_complete),
            Event::Timeout => self.run_timers(cx),
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.timers.deadline()
    }

    fn forwarding(&self) -> Option<&Forwarding> {
        Some(self)
    }
}
