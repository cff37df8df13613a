//! Checks a switch's flows against what is known, since no record is kept of each one.
//!
//! A flow is removed only if there is a better way for its packets, or none through that port.

use std::time::Duration;

use tracing::{debug, warn};

use super::Forwarding;
use super::app::{Context, Place};
use super::flows::{
    Inlet, Kind, PathFlow, delete_exactly, install_base, install_guard, install_radio_flow,
    request_flows,
};
use super::hosts::Host;
use super::timers::Timer;
use super::topology::DOUBTED_COST;
use crate::wire::openflow::{Dpid, FlowRemoved, FlowStats, List};

/// Time for the links and hosts to be found, after a start, and between audits that left doubts.
const PAUSE: Duration = Duration::from_secs(2);
const STAGGER: Duration = Duration::from_millis(15);
const PAUSE_PER_FLOW: Duration = Duration::from_micros(200);
/// On a moving mesh there are always new links, and the flows are read over the radios.
const SHORTCUT_PAUSE_PER_FLOW: Duration = Duration::from_millis(2);
/// The reroutes that one audit may start. The rest are left to the next.
const MOST_REROUTES: usize = 256;

#[derive(Debug, Default)]
pub struct Audit {
    flows_seen: u32,
    flows_last_seen: u32,
    reroutes: usize,
    has_doubts: bool,
    /// What was known at the last audit. Another can find nothing new until that changes.
    revision: Option<u64>,
}

enum Verdict {
    Right,
    /// It starts a path that works, but there is now a shorter one.
    Roundabout,
    Wrong,
    Doubtful,
}

/// Reading its flows holds a switch up, and many bridges may share one process.
fn first_pause(dpid: Dpid) -> Duration {
    PAUSE + STAGGER * (dpid.0 % 64) as u32
}

impl Forwarding {
    pub(super) fn schedule_audit(&mut self, cx: &mut dyn Context, dpid: Dpid) {
        self.timers
            .set(Timer::Audit(dpid), cx.now() + first_pause(dpid));
    }

    pub(super) fn schedule_shortcuts(&mut self, cx: &mut dyn Context) {
        self.timers.set(Timer::Shortcuts, cx.now() + STAGGER);
    }

    pub(super) fn seek_shortcuts(&mut self, cx: &mut dyn Context) {
        for (&dpid, held) in &self.held {
            let pause = first_pause(dpid) + SHORTCUT_PAUSE_PER_FLOW * held.audit.flows_last_seen;
            self.timers.set(Timer::Origins(dpid), cx.now() + pause);
        }
    }

    /// A host has left a switch. Frames that cannot get there will not miss there, and so be sent on.
    pub(super) fn audit_around(&mut self, cx: &mut dyn Context, dpid: Dpid) {
        for link in self.topology.sightings_on(dpid) {
            if self.topology.is_doubted(link) || !self.topology.is_usable(link) {
                self.timers.set(Timer::Audit(link.from.dpid), cx.now());
            }
        }
    }

    /// Notes that a switch's flows to a host must be checked once that is found.
    pub(super) fn strand(&mut self, dpid: Dpid, host: Host) {
        self.stranded.entry(dpid).or_default().insert(host.plain());
    }

    /// A host has been found, to which some flows seemed to lead nowhere.
    pub(super) fn audit_stranded(&mut self, cx: &mut dyn Context, host: Host) {
        for (&dpid, _) in self.stranded.iter().filter(|(_, it)| it.contains(&host)) {
            self.timers.set(Timer::Audit(dpid), cx.now());
        }
    }

    /// Puts back a flow that should have stayed, but that someone removed, as `ovs-ofctl del-flows` does.
    pub(super) fn restore(&mut self, cx: &mut dyn Context, dpid: Dpid, removed: &FlowRemoved) {
        match (Kind::of(removed.cookie), Inlet::of(dpid, removed.fields)) {
            (Some(Kind::Base), _) => {
                let (table, priority) = (removed.table, removed.priority);
                warn!(
                    table,
                    priority, "restoring a flow that was removed from switch {dpid}"
                );
                self.own_radios(dpid)
                    .into_iter()
                    .for_each(|it| install_radio_flow(cx, it.into()));
                install_base(cx, dpid);
            }
            (Some(Kind::Guard), Some(inlet)) => install_guard(cx, inlet),
            (Some(Kind::Radio), Some(inlet)) if self.is_radio_flow_wanted(inlet) => {
                install_radio_flow(cx, inlet)
            }
            _ => {}
        }
    }

    pub(super) fn start_audit(&mut self, cx: &mut dyn Context, dpid: Dpid) {
        let Some(held) = self.held.get_mut(&dpid) else {
            return;
        };
        if held.audit.revision.replace(self.revision) == Some(self.revision) {
            self.schedule_audit(cx, dpid);
        } else {
            self.stranded.remove(&dpid);
            request_flows(cx, dpid);
        }
    }

    pub(super) fn audit<'a>(
        &mut self,
        cx: &mut dyn Context,
        dpid: Dpid,
        flows: List<'a, FlowStats<'a>>,
        more: bool,
    ) {
        let Some(held) = self.held.get_mut(&dpid) else {
            return;
        };
        let mut audit = std::mem::take(&mut held.audit);
        for stats in flows.iter() {
            let flow = PathFlow::read(dpid, &stats);
            let verdict = match (flow, Inlet::of(dpid, stats.fields)) {
                (Some(flow), _) => {
                    self.learn_from(cx, &flow);
                    self.judge(&flow)
                }
                (None, Some(inlet)) if !self.is_radio_flow_wanted(inlet) => Verdict::Wrong,
                (None, _) => Verdict::Right,
            };
            match (verdict, flow) {
                // The look at a new switch's flows comes before its links have been found.
                _ if audit.revision.is_none() => {}
                (Verdict::Wrong, _) => {
                    debug!(?stats, "removing");
                    delete_exactly(cx, dpid, &stats);
                }
                (Verdict::Roundabout, Some(flow)) if audit.reroutes < MOST_REROUTES => {
                    audit.reroutes += 1;
                    self.begin_reroute(cx, flow.hosts);
                }
                (Verdict::Roundabout, _) => {
                    self.revision += 1;
                    audit.has_doubts = true;
                }
                (Verdict::Doubtful, Some(flow)) => {
                    self.strand(dpid, flow.hosts[1]);
                    audit.has_doubts = true;
                }
                _ => {}
            }
            audit.flows_seen = audit.flows_seen.saturating_add(1);
        }
        if !more {
            let pause = PAUSE.max(PAUSE_PER_FLOW * audit.flows_seen);
            if audit.has_doubts {
                self.timers.set(Timer::Audit(dpid), cx.now() + pause);
            }
            audit = Audit {
                revision: audit.revision,
                flows_last_seen: audit.flows_seen,
                ..Audit::default()
            };
        }
        self.held
            .get_mut(&dpid)
            .expect("an audit releases nothing")
            .audit = audit;
    }

    /// A flow may have outlived every controller, and be all that shows a link or a host.
    fn learn_from(&mut self, cx: &mut dyn Context, flow: &PathFlow) {
        let (ingress, [src, _]) = (flow.ingress.place, flow.hosts);
        let exit = flow.out.filter(|_| flow.to_link);
        for port in exit
            .into_iter()
            .chain(flow.from_link.then_some(ingress.port))
        {
            self.suspect_link(cx, Place { port, ..ingress });
        }
        if !flow.from_link && self.hosts.place(src).is_none() && self.is_own_edge(ingress) {
            self.learn(cx, src, ingress);
        }
    }

    fn judge(&self, flow: &PathFlow) -> Verdict {
        let (ingress, [origin, egress]) = (
            flow.ingress.place,
            flow.hosts.map(|it| self.hosts.place(it)),
        );
        let port = flow.out.unwrap_or(ingress.port);
        let exit = Place { port, ..ingress };
        let source_left = origin.is_some_and(|it| it != ingress);
        if self.own_port(exit).is_none() || source_left && !flow.from_link {
            return Verdict::Wrong;
        }
        let way = egress.and_then(|it| self.topology.path(ingress.dpid, it.dpid));
        let best = way.map(|mut hops| hops.next());
        let link = flow
            .out
            .and_then(|_| self.topology.link_from(exit, flow.out_label));
        match (link, best) {
            (Some(link), best) if !self.topology.is_doubted(link) => {
                let cost = best.flatten().map(|hop| hop.cost);
                match !flow.from_link && cost.is_some_and(|it| it < flow.cost.min(DOUBTED_COST)) {
                    true => Verdict::Roundabout,
                    false => Verdict::Right,
                }
            }
            (Some(link), Some(Some(hop))) if hop.next.place == link.at => Verdict::Doubtful,
            // The switch beyond has yet to attach.
            _ if flow.to_link && self.is_own_edge(exit) => Verdict::Doubtful,
            _ if egress == Some(exit) => Verdict::Right,
            (_, Some(_)) => Verdict::Wrong,
            (_, None) => Verdict::Doubtful,
        }
    }
}
