//! Checks a switch's flows against what is known, since no record is kept of each one.
//!
//! A flow is removed only if there is a better way for its packets, or none through that port.

use std::time::Duration;

use tracing::debug;

use super::app::{Context, Place};
use super::flows::{PathFlow, delete_exactly, request_paths};
use super::timers::Timer;
use super::{Forwarding, Held};
use crate::wire::openflow::{Dpid, FlowStats, List};

/// Time for the links and hosts to be found, after a start, and between audits that left doubts.
const PAUSE: Duration = Duration::from_secs(2);
const STAGGER: Duration = Duration::from_millis(15);
const PAUSE_PER_FLOW: Duration = Duration::from_micros(200);

#[derive(Debug, Default)]
pub struct Audit {
    flows_seen: u32,
    has_doubts: bool,
    /// What was known at the last audit. Another can find nothing new until that changes.
    revision: Option<u64>,
}

enum Verdict {
    Right,
    Wrong,
    Doubtful,
}

impl Forwarding {
    pub(super) fn schedule_audit(&mut self, cx: &mut dyn Context, dpid: Dpid) {
        // Reading its flows holds a switch up, and many bridges may share one process.
        let turn = STAGGER * (dpid.0 % 64) as u32;
        self.timers.set(Timer::Audit(dpid), cx.now() + PAUSE + turn);
    }

    pub(super) fn start_audit(&mut self, cx: &mut dyn Context, dpid: Dpid) {
        let Some(held) = self.held.get_mut(&dpid) else {
            return;
        };
        if held.audit.revision.replace(self.revision) == Some(self.revision) {
            self.schedule_audit(cx, dpid);
        } else {
            request_paths(cx, dpid);
        }
    }

    pub(super) fn audit<'a>(
        &mut self,
        cx: &mut dyn Context,
        dpid: Dpid,
        flows: List<'a, FlowStats<'a>>,
        more: bool,
    ) {
        let (mut seen, mut has_doubts) = (0, false);
        // The look at a new switch's flows comes before its links have been found.
        let is_survey = self
            .held
            .get(&dpid)
            .is_some_and(|it| it.audit.revision.is_none());
        for stats in flows.iter() {
            let Some(flow) = PathFlow::read(dpid, &stats) else {
                continue;
            };
            let exit = flow.out.filter(|_| flow.to_link);
            for port in exit
                .into_iter()
                .chain(flow.from_link.then_some(flow.ingress.port))
            {
                self.suspect_link(cx, Place { dpid, port });
            }
            // A host whose flows outlived every controller sends no PACKET_IN to be learned from.
            if !flow.from_link
                && self.hosts.place(flow.src).is_none()
                && self.is_own_edge(flow.ingress)
            {
                self.learn(cx, flow.src, flow.ingress);
            }
            match self.judge(&flow) {
                _ if is_survey => {}
                Verdict::Right => {}
                Verdict::Wrong => {
                    debug!(?flow, "removing");
                    delete_exactly(cx, dpid, &stats);
                }
                Verdict::Doubtful => has_doubts = true,
            }
            seen += 1;
        }
        let Some(Held { audit, .. }) = self.held.get_mut(&dpid) else {
            return;
        };
        audit.flows_seen = audit.flows_seen.saturating_add(seen);
        audit.has_doubts |= has_doubts;
        if !more {
            let pause = PAUSE.max(PAUSE_PER_FLOW * std::mem::take(&mut audit.flows_seen));
            if std::mem::take(&mut audit.has_doubts) {
                self.timers.set(Timer::Audit(dpid), cx.now() + pause);
            }
        }
    }

    fn judge(&self, flow: &PathFlow) -> Verdict {
        let ingress = flow.ingress;
        let port = flow.out.unwrap_or(ingress.port);
        let exit = Place { port, ..ingress };
        let source_left = self.hosts.place(flow.src).is_some_and(|it| it != ingress);
        if self.own_port(exit).is_none() || source_left && !flow.from_link {
            return Verdict::Wrong;
        }
        match self.hosts.place(flow.dst) {
            _ if flow.out.is_some() && self.topology.has_link_at(exit) => Verdict::Right,
            // The switch beyond has yet to attach.
            _ if flow.to_link && self.is_own_edge(exit) => Verdict::Doubtful,
            Some(place) if place == exit => Verdict::Right,
            Some(place) if self.topology.path(ingress.dpid, place.dpid).is_some() => Verdict::Wrong,
            _ => Verdict::Doubtful,
        }
    }
}
