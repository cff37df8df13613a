//! The PACKET_IN path: learn the source, then set up a path or flood.

use super::Forwarding;
use super::app::{Context, Handled, Place};
use super::flows::{PathFlow, emit_at};
use super::hosts::Host;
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
        ingress: Place,
        bytes: &[u8],
        vouched: bool,
    ) -> Handled {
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

        if origin != Some(ingress) {
            if self.topology.sightings_at(ingress).next().is_some() {
                return self.forward_in_transit(cx, ingress, bytes, [src, dst]);
            }
            // What looks like a move may be our own flood, back over a link that is not yet known.
            let is_routable = |to: Place| self.topology.path(ingress.dpid, to.dpid).is_some();
            let may_be_echo = origin.is_some() && !egress.is_some_and(is_routable) && !vouched;
            if may_be_echo || !self.is_own_edge(ingress) {
                self.hold(cx, ingress, bytes);
                return Handled::Otherwise;
            }
            if !self.learn(cx, src, ingress) {
                return Handled::Otherwise;
            }
        }
        if egress == Some(ingress) {
            // The two share a port, so the frame has arrived already.
            PathFlow {
                ingress,
                src,
                dst,
                out: None,
                from_link: false,
                to_link: false,
            }
            .install(cx);
            return Handled::FlowSetUp;
        }
        match egress.and_then(|egress| self.install_path(cx, (ingress, false), egress, [src, dst]))
        {
            Some(exit) => {
                emit_at(cx, exit, bytes);
                Handled::FlowSetUp
            }
            None => {
                self.flood(cx, ingress.dpid, Some(ingress), bytes);
                Handled::Otherwise
            }
        }
    }

    /// Takes a frame from a link: it overtook its flow, lost it, or comes from another domain.
    fn forward_in_transit(
        &mut self,
        cx: &mut dyn Context,
        ingress: Place,
        bytes: &[u8],
        hosts @ [src, dst]: [Host; 2],
    ) -> Handled {
        if dst.mac().is_multicast() || !self.topology.has_link_at(ingress) {
            return Handled::Otherwise;
        }
        let egress = self.hosts.place(dst);
        if egress.is_some_and(|egress| self.could_loop(cx, ingress, egress)) {
            return Handled::Otherwise;
        }
        let Some(exit) =
            egress.and_then(|egress| self.install_path(cx, (ingress, true), egress, hosts))
        else {
            let origin = self.hosts.place(src);
            self.flood(cx, ingress.dpid, origin, bytes);
            return Handled::Otherwise;
        };
        emit_at(cx, exit, bytes);
        // After a repair, the way through here may be a detour.
        if let Some((origin, egress)) = self.hosts.place(src).zip(egress)
            && origin != egress
        {
            self.install_path(cx, (origin, false), egress, hosts);
        }
        Handled::FlowSetUp
    }

    /// Whether a frame would pass between other masters' switches, one of whose holders is out of
    /// touch. That one's view may differ from ours for good, and it may send the frame back.
    fn could_loop(&self, cx: &dyn Context, ingress: Place, egress: Place) -> bool {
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
        let is_stale = |place: Place| self.is_vacant(cx, place.dpid);
        entry.is_some() && onward.peek().is_some() && entry.into_iter().chain(onward).any(is_stale)
    }

    /// Installs a path as far as this node holds it, and yields the port where that stretch ends.
    #[inline]
    fn install_path(
        &self,
        cx: &mut dyn Context,
        (mut ingress, mut from_link): (Place, bool),
        egress: Place,
        [src, dst]: [Host; 2],
    ) -> Option<Place> {
        let mut hops = self.topology.path(ingress.dpid, egress.dpid)?;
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
            match hop.filter(|hop| self.held.contains_key(&hop.next.dpid)) {
                Some(hop) => (ingress, from_link) = (hop.next, true),
                None => return Some(Place { port, ..ingress }),
            }
        }
    }
}
