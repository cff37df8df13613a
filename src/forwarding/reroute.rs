//! Moves a running flow to a shorter path, make-before-break.
//!
//! The path is written from its end back to its start, each switch once the one after it has
//! confirmed. Where it joins the old path, frames from the old ingress pass for a while longer.

use super::Forwarding;
use super::app::Context;
use super::errands::send_errand;
use super::flows::PathFlow;
use super::hosts::Host;
use super::paths::{MOST_STRETCHES, flows_along};
use super::topology::DOUBTED_COST;
use crate::wire::openflow::{Dpid, FlowStats, List, Message};
use crate::wire::peer::proto::errand::{self, Task};

/// A reroute, which waits for a held switch's reply.
#[derive(Clone, Copy, Debug)]
pub struct Reroute {
    /// The source and the destination.
    pub hosts: [Host; 2],
    /// The masters that it may still pass.
    pub hops_left: u32,
}

impl Forwarding {
    /// The best path as it is now. A reroute is dropped rather than made over a doubted link.
    fn best_path(&self, hosts: [Host; 2]) -> Option<Vec<PathFlow>> {
        let [origin, egress] = hosts.map(|host| self.hosts.place(host));
        let path: Vec<_> =
            flows_along(&self.topology, hosts, origin?.into(), false, egress?)?.collect();
        (path[0].cost < DOUBTED_COST).then_some(path)
    }

    pub(super) fn begin_reroute(&mut self, cx: &mut dyn Context, hosts: [Host; 2]) -> Option<()> {
        let (last, hops_left) = (self.hosts.place(hosts[1])?, MOST_STRETCHES);
        self.reroute_at(cx, last.dpid, Reroute { hosts, hops_left })
    }

    /// Reads a switch's present flow for the pair, or asks its holder to.
    pub(super) fn reroute_at(
        &mut self,
        cx: &mut dyn Context,
        dpid: Dpid,
        reroute: Reroute,
    ) -> Option<()> {
        if let Some(held) = self.held.get_mut(&dpid) {
            let xid = PathFlow::request(cx, dpid, reroute.hosts)?;
            held.reroutes.insert(xid, reroute);
        } else {
            let task = errand::Reroute {
                dpid: dpid.0,
                src: reroute.hosts[0].0,
                dst: reroute.hosts[1].0,
                hops_left: reroute.hops_left.checked_sub(1)?,
            };
            let holder = self.holder_elsewhere(cx, dpid)?;
            send_errand(cx, holder, &[], Task::Reroute(task));
        }
        Some(())
    }

    /// The reroute that waits for the reply with this xid.
    pub(super) fn take_reroute(&mut self, dpid: Dpid, xid: u32) -> Option<Reroute> {
        self.held.get_mut(&dpid)?.reroutes.remove(&xid)
    }

    /// Replaces the flow that has just been read.
    pub(super) fn rewrite<'a>(
        &mut self,
        cx: &mut dyn Context,
        dpid: Dpid,
        reroute: Reroute,
        present: List<'a, FlowStats<'a>>,
    ) -> Option<()> {
        let path = self.best_path(reroute.hosts)?;
        let upstream = path.iter().position(|it| it.ingress.place.dpid == dpid)?;
        let old = present.iter().find_map(|it| PathFlow::read(dpid, &it));
        if let Some(old) = old.filter(|old| old.ingress != path[upstream].ingress) {
            // Each switch that has yet to be written takes two round trips.
            let time = cx.longest_round_trip() * 2 * upstream as u32;
            old.install_grace(cx, time);
        }
        let held = self.held.get_mut(&dpid)?;
        held.install(cx, &path[upstream]);
        if upstream > 0 {
            held.reroutes
                .insert(cx.send(dpid, &Message::BarrierRequest)?, reroute);
        }
        Some(())
    }

    /// Goes on to the switch before one that has confirmed.
    pub(super) fn reroute_upstream(
        &mut self,
        cx: &mut dyn Context,
        dpid: Dpid,
        reroute: Reroute,
    ) -> Option<()> {
        let path = self.best_path(reroute.hosts)?;
        let pair = path
            .windows(2)
            .find(|it| it[1].ingress.place.dpid == dpid)?;
        self.reroute_at(cx, pair[0].ingress.place.dpid, reroute)
    }
}
