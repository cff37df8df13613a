//! Installs a frame's path. Each master installs its own stretch, and asks the next to go on.

use super::Forwarding;
use super::app::{Context, Place};
use super::errands::send_errand;
use super::flows::{PathFlow, emit_at, install_guard};
use super::hosts::Host;
use crate::wire::peer::proto::errand::{Stretch, Task};

/// Ends an errand that goes round while masters disagree on the way.
const MOST_STRETCHES: u32 = 64;

/// A frame on its way, and where it has got to.
#[derive(Clone, Copy, Debug)]
pub struct Journey<'a> {
    pub ingress: Place,
    pub from_link: bool,
    /// Its source and its destination.
    pub hosts: [Host; 2],
    pub frame: &'a [u8],
    /// False if only the flows are wanted.
    pub deliver: bool,
    pub hops_left: u32,
}

impl<'a> Journey<'a> {
    #[inline]
    pub fn new(ingress: Place, hosts: [Host; 2], frame: &'a [u8]) -> Self {
        Self {
            ingress,
            from_link: false,
            hosts,
            frame,
            deliver: true,
            hops_left: MOST_STRETCHES,
        }
    }
}

impl Forwarding {
    /// Installs a path from a held switch on. False if there is no way to `egress`.
    #[inline]
    pub(super) fn set_up(&mut self, cx: &mut dyn Context, journey: Journey, egress: Place) -> bool {
        let [src, dst] = journey.hosts;
        let Some(hops) = self.topology.path(journey.ingress.dpid, egress.dpid) else {
            return false;
        };
        let mut flow = PathFlow {
            ingress: journey.ingress,
            src,
            dst,
            out: Some(egress.port),
            from_link: journey.from_link,
            to_link: false,
        };
        for hop in hops {
            let Some(held) = self.held.get_mut(&flow.ingress.dpid) else {
                break;
            };
            if held.guarded.insert(flow.ingress.port) {
                install_guard(cx, flow.ingress);
            }
            let (out, to_link) = (Some(hop.out), true);
            PathFlow {
                out,
                to_link,
                ..flow
            }
            .install(cx);
            (flow.ingress, flow.from_link) = (hop.next, true);
        }
        if self.held.contains_key(&flow.ingress.dpid) {
            flow.install(cx);
            if journey.deliver {
                emit_at(cx, egress, journey.frame);
            }
        } else {
            self.hand_on(cx, journey, flow.ingress);
        }
        true
    }

    /// Asks the holder of a switch to go on from there, unless it has none that is in touch.
    pub(super) fn hand_on(&self, cx: &mut dyn Context, journey: Journey, next: Place) {
        let holder = self.topology.switches().get(&next.dpid).map(|it| it.holder);
        let holder = holder.filter(|_| !self.is_vacant(cx, next.dpid));
        if let Some((holder, hops_left)) = holder.zip(journey.hops_left.checked_sub(1)) {
            let stretch = Stretch {
                dpid: next.dpid.0,
                port: next.port.0,
                deliver: journey.deliver,

                hops_left,
            };

            send_errand(cx, holder, journey.frame, Task::Stretch(stretch));
        }
    }
}
