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
    /// Where a path across domains starts. It may join an old one upstream, and would be a loop if
    /// that were not rewritten. So the first stretch waits until all the others are in.
    pub start: Option<Place>,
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
            start: None,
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
        let must_wait = journey.start == Some(ingress);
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
                // Nobody could rewrite the rest, and the old flows there might lead back here.
                Some(_) => break,
                None => break self.finish(cx, journey, Place { port, ..ingress }),
            }
        }
        true
    }

    #[inline]
    fn finish(&self, cx: &mut dyn Context, journey: Journey, exit: Place) {
        if journey.deliver {
            emit_at(cx, exit, journey.frame);
        }
        if let Some(start) = journey.start {
            let go_ahead = Journey {
                deliver: false,
                start: None,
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
                start: journey.start.map(Into::into),
                hops_left,
            };

            send_errand(cx, holder, journey.frame, Task::Stretch(stretch));
        }
    }

    /// Begins a path at a held switch. False if there is no way to `egress`.
    #[inline]
    pub(super) fn begin(&self, cx: &mut dyn Context, mut journey: Journey, egress: Place) -> bool {
        if self.held.len() < self.topology.switches().len() {
            let hops = self.topology.path(journey.ingress.dpid, egress.dpid);
            let mut switches = hops.into_iter().flatten().map(|hop| hop.next.dpid);
            let crosses = switches.any(|dpid| !self.held.contains_key(&dpid));
            journey.start = crosses.then_some(journey.ingress);
        }
        self.set_up(cx, journey, egress)
    }
}
