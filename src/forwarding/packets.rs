//! The PACKET_IN path: learn the source, then set up a path or flood.

use super::Forwarding;
use super::app::{Context, Handled, Place};
use super::flows::{Inlet, Label, PathFlow};
use super::hosts::Host;
use super::paths::Journey;
use super::topology::Port;
use crate::wire::beacon::BEACON_GROUP;
use crate::wire::frame::{Ethernet, Mac};

/// No bridge passes on 01:80:c2:00:00:00 to 0f, which carry STP, LACP and LLDP.
fn is_link_local(mac: Mac) -> bool {
    mac.to_u64() >> 4 == 0x0180_c200_0000 >> 4
}

impl Forwarding {
    /// `vouched` says that the ingress port has been probed since the frame came in.
    #[inline]
    pub(super) fn forward(
        &mut self,
        cx: &mut dyn Context,
        inlet: Inlet,
        bytes: &[u8],
        vouched: bool,
    ) -> Handled {
        let ingress = inlet.place;
        let Some(frame) = Ethernet::parse(bytes) else {
            return Handled::Otherwise;
        };
        if frame.dst == BEACON_GROUP {
            self.take_probe(cx, ingress, &frame);
            return Handled::Probe;
        }
        if frame.src.is_multicast() || is_link_local(frame.dst) {
            return Handled::Otherwise;
        }
        let [src, dst] = [frame.src, frame.dst].map(|mac| Host::new(frame.vlan, mac));
        let (origin, egress) = (self.hosts.place(src), self.hosts.place(dst));

        let is_usual = origin == Some(ingress) && egress.is_some();
        // A bridge takes the address of one of its ports, and is then a host like any other.
        let is_for_port = |it: &Port| it.mac == frame.dst && (it.radio || egress.is_none());
        if !is_usual
            && inlet.label == Label::NONE
            && self.own_port(ingress).is_some_and(is_for_port)
        {
            // It is for the switch's own machine, and may be OpenFlow itself, which would feed on this.
            PathFlow::dropping(ingress, [src, dst]).install(cx);
            self.strand(ingress.dpid, dst);
            return Handled::FlowSetUp;
        }
        if origin != Some(ingress) {
            if self.topology.sightings_at(ingress).next().is_some() || self.is_own_radio(ingress) {
                return self.forward_in_transit(cx, Journey::new(inlet, [src, dst], bytes));
            }
            // What looks like a move or a repeat may be our own flood, back over an unknown link.
            let is_routable = |to: Place| self.topology.path(ingress.dpid, to.dpid).is_some();
            let is_odd_move = || origin.is_some() && !egress.is_some_and(is_routable);
            let may_be_echo =
                !vouched && (is_odd_move() || self.recent_floods.age(cx.now(), bytes).is_some());
            if may_be_echo || !self.is_own_edge(ingress) {
                self.keep_for_trial(cx, ingress, bytes);
                return Handled::Otherwise;
            }
            if !self.learn(cx, src, ingress) {
                return Handled::Otherwise;
            }
        }
        if egress == Some(ingress) {
            // The two share a port, so the frame has arrived already.
            PathFlow::dropping(ingress, [src, dst]).install(cx);
            return Handled::FlowSetUp;
        }
        let journey = Journey::new(inlet, [src, dst], bytes);
        if egress.is_some_and(|egress| self.set_up(cx, journey, egress)) {
            return Handled::FlowSetUp;
        }
        self.flood(cx, ingress.dpid, Some(ingress), bytes);
        Handled::Otherwise
    }

    /// Takes a frame from a link: it overtook its flow, lost it, or comes from another domain.
    fn forward_in_transit(&mut self, cx: &mut dyn Context, journey: Journey) -> Handled {
        let Journey {
            ingress,
            hosts: [src, dst],
            ..
        } = journey;
        let has_link = self
            .topology
            .sightings_of(ingress)
            .any(|it| self.topology.is_usable(it));
        if dst.mac().is_multicast() || !has_link {
            return Handled::Otherwise;
        }
        let (origin, egress) = (self.hosts.place(src), self.hosts.place(dst));
        let onward = Journey {
            from_link: true,
            ..journey
        };
        let Some(egress) = egress.filter(|&egress| self.set_up(cx, onward, egress)) else {
            self.flood(cx, ingress.place.dpid, origin, journey.frame);
            return Handled::Otherwise;
        };
        // After a repair, the way through here may be a detour.
        if let Some(origin) = origin.filter(|&it| it != egress) {
            self.set_up(
                cx,
                Journey {
                    ingress: origin.into(),
                    deliver: false,
                    ..journey
                },
                egress,
            );
        }
        Handled::FlowSetUp
    }
}
