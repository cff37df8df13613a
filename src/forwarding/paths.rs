//! Installs a frame's path. Each master installs its own stretch, and asks the next to go on.

use super::app::{Context, Place};
use super::errands::send_errand;
use super::flows::{Inlet, Label, PathFlow, emit_at, install_guard};
use super::hosts::Host;
use super::topology::Topology;
use super::{Forwarding, Held};
use crate::wire::openflow::Dpid;
use crate::wire::peer::proto::errand::{Stretch, Task};

/// Ends an errand that goes round while masters disagree on the way.
pub const MOST_STRETCHES: u32 = 64;

/// A frame on its way, and where it has got to.
#[derive(Clone, Copy, Debug)]
pub struct Journey<'a> {
    pub ingress: Inlet,
    pub from_link: bool,
    /// Its source and its destination.
    pub hosts: [Host; 2],
    pub frame: &'a [u8],
    /// False if only the flows are wanted.
    pub deliver: bool,
    pub hops_left: u32,
    /// The switches that earlier masters have written for it.
    pub passed: &'a [u64],
}

impl<'a> Journey<'a> {
    #[inline]
    pub fn new(ingress: Inlet, hosts: [Host; 2], frame: &'a [u8]) -> Self {
        Self {
            ingress,
            from_link: false,
            hosts,
            frame,
            deliver: true,
            hops_left: MOST_STRETCHES,
            passed: &[],
        }
    }
}

/// The flow for each switch of the best path, in order.
#[inline]
pub fn flows_along(
    topology: &Topology,
    hosts: [Host; 2],
    ingress: Inlet,
    from_link: bool,
    egress: Place,
) -> Option<impl Iterator<Item = PathFlow>> {
    let mut hops = topology.path(ingress.place.dpid, egress.dpid)?;
    let mut next = Some((ingress, from_link));
    Some(std::iter::from_fn(move || {
        let ((ingress, from_link), hop) = (next?, hops.next());
        next = hop.map(|hop| (hop.next, true));
        Some(PathFlow {
            ingress,
            hosts,
            out: Some(hop.map_or(egress.port, |hop| hop.out)),
            out_label: hop.map_or(Label::NONE, |hop| hop.next.label),
            from_link,
            to_link: hop.is_some(),
            cost: hop.map_or(0, |hop| hop.cost),
        })
    }))
}

impl Held {
    #[inline]
    pub(super) fn install(&mut self, cx: &mut dyn Context, flow: &PathFlow) {
        if flow.to_link && self.guarded.insert(flow.ingress) {
            install_guard(cx, flow.ingress);
        }
        flow.install(cx);
    }
}

impl Forwarding {
    /// Installs a path, or has it installed. False if there is no way to `egress`.
    #[inline]
    pub(super) fn set_up(&mut self, cx: &mut dyn Context, journey: Journey, egress: Place) -> bool {
        let Journey {
            hosts,
            ingress,
            from_link,
            ..
        } = journey;
        let Some(flows) = flows_along(&self.topology, hosts, ingress, from_link, egress) else {
            return false;
        };
        for (written, flow) in flows.enumerate() {
            let dpid = flow.ingress.place.dpid;
            if journey.passed.contains(&dpid.0) {
                // Two masters disagree on the way, and would close a ring between them.
                return true;
            }
            let Some(held) = self.held.get_mut(&dpid) else {
                let own = flows_along(&self.topology, hosts, ingress, from_link, egress)
                    .into_iter()
                    .flatten();
                let own = own.take(written).map(|it| it.ingress.place.dpid.0);
                let passed: Vec<_> = journey.passed.iter().copied().chain(own).collect();
                self.hand_on(
                    cx,
                    Journey {
                        passed: &passed,
                        ..journey
                    },
                    flow.ingress,
                );
                return true;
            };
            held.install(cx, &flow);
        }
        if journey.deliver {
            emit_at(cx, egress, journey.frame);
        }
        true
    }

    /// The other node that holds a switch, if it is in touch.
    pub(super) fn holder_elsewhere(&self, cx: &dyn Context, dpid: Dpid) -> Option<u16> {
        let holder = self.topology.switches().get(&dpid)?.holder;
        (holder != cx.node() && cx.is_reachable(holder)).then_some(holder)
    }

    /// Asks the holder of a switch to go on from there.
    pub(super) fn hand_on(&self, cx: &mut dyn Context, journey: Journey, next: Inlet) {
        let holder = self.holder_elsewhere(cx, next.place.dpid);
        if let Some((holder, hops_left)) = holder.zip(journey.hops_left.checked_sub(1)) {
            let stretch = Stretch {
                dpid: next.place.dpid.0,
                port: next.place.port.0,
                label: next.label.0.into(),
                deliver: journey.deliver,
                passed: journey.passed.to_vec(),
                hops_left,
            };
            send_errand(cx, holder, journey.frame, Task::Stretch(stretch));
        }
    }
}
