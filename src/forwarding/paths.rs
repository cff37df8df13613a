//! Installs a frame's path. Each master installs its own stretch and asks the next to go on, so a
//! new path is written from end to end and cannot run into an old one.

use super::Forwarding;
use super::app::{Context, Place};
use super::errands::send_errand;
use super::flows::{PathFlow, emit_at};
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
    /// False if there is no way to `egress`.
    #[inline]
    pub(super) fn set_up(&self, cx: &mut dyn Context, journey: Journey, egress: Place) -> bool {
        let Journey {
            mut ingress,
            mut from_link,
            hosts: [src, dst],
            ..
        } = journey;
        let Some(mut hops) = self.topology.path(ingress.dpid, egress.dpid) else {
            return false;
        };
        loop {
            let hop = hops.next();
            let port = hop.map_or(egress.port, |hop| hop.out);
            let (out, to_link) = (Some(port), hop.is_some());
            PathFlow {
                ingress,
                src,
                dst,
                out,
                from_link,
                to_link,
            }
            .install(cx);
            match hop.map(|hop| hop.next) {
                Some(next) if self.held.contains_key(&next.dpid) => {
                    (ingress, from_link) = (next, true)
                }
                Some(next) if !self.is_vacant(cx, next.dpid) => {
                    break self.hand_on(cx, journey, next);
                }
                _ if journey.deliver => {
                    break emit_at(cx, Place { port, ..ingress }, journey.frame);
                }
                _ => break,
            }
        }
        true
    }

    pub(super) fn hand_on(&self, cx: &mut dyn Context, journey: Journey, next: Place) {
        let holder = self.topology.switches().get(&next.dpid).map(|it| it.holder);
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

    /// Whether a frame would pass between other masters' switches, one of whose holders is out of
    /// touch. It may see another way and send the frame back, and two such flows would be a loop.
    pub(super) fn could_loop(&self, cx: &dyn Context, ingress: Place, egress: Place) -> bool {
        let is_foreign = |place: &Place| !self.held.contains_key(&place.dpid);
        let entry = self
            .topology
            .sightings_at(ingress)
            .map(|it| it.from)
            .find(is_foreign);
        let onward = self
            .topology
            .path(ingress.dpid, egress.dpid)
            .into_iter()
            .flatten();
        let mut onward = onward.map(|hop| hop.next).filter(is_foreign).peekable();
        let is_out_of_touch = |place: Place| self.is_vacant(cx, place.dpid);
        entry.is_some()
            && onward.peek().is_some()
            && entry.into_iter().chain(onward).any(is_out_of_touch)
    }
}
