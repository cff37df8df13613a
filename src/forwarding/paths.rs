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
    /// Where a broken path was taken up. The new way may join the old one upstream, and would be a
    /// loop if that were not rewritten. So the first stretch waits until all the others are in.
    pub repair: Option<Place>,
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
            repair: None,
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
        let must_wait = journey.repair == Some(ingress);
        loop {
            let hop = hops.next();
            let port = hop.map_or(egress.port, |hop| hop.out);
            let (out, to_link) = (Some(port), hop.is_some());
            if !must_wait {
                PathFlow {
                    ingress,
                    src,
                    dst,
                    out,
                    from_link,
                    to_link,
                }
                .install(cx);
            }
            match hop.map(|hop| hop.next) {
                Some(next) if self.held.contains_key(&next.dpid) => {
                    (ingress, from_link) = (next, true)
                }
                Some(next) if !self.is_vacant(cx, next.dpid) => {
                    break self.hand_on(cx, journey, next);
                }
                Some(_) if journey.repair.is_some() => break,
                _ => break self.finish(cx, journey, Place { port, ..ingress }),
            }
        }
        true
    }

    #[inline]
    fn finish(&self, cx: &mut dyn Context, journey: Journey, exit: Place) {
        if journey.deliver {
            emit_at(cx, exit, journey.frame);
        }
        if let Some(start) = journey.repair {
            let go_ahead = Journey {
                deliver: false,
                repair: None,
                ..journey
            };
            self.hand_on(cx, go_ahead, start);
        }
    }

    pub(super) fn hand_on(&self, cx: &mut dyn Context, journey: Journey, next: Place) {
        let holder = self.topology.switches().get(&next.dpid).map(|it| it.holder);
        if let Some((holder, hops_left)) = holder.zip(journey.hops_left.checked_sub(1)) {
            let stretch = Stretch {
                dpid: next.dpid.0,
                port: next.port.0,
                deliver: journey.deliver,
                repair: journey.repair.map(Into::into),
                hops_left,
            };

            send_errand(cx, holder, journey.frame, Task::Stretch(stretch));
        }
    }

    pub(super) fn leaves_domain(&self, ingress: Place, egress: Place) -> bool {
        let mut hops = self
            .topology
            .path(ingress.dpid, egress.dpid)
            .into_iter()
            .flatten();
        hops.any(|hop| !self.held.contains_key(&hop.next.dpid))
    }
}
