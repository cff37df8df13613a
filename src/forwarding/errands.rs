//! What one master asks of another.

use prost::Message;

use super::Forwarding;
use super::app::{Context, Place};
use super::hosts::Host;
use super::paths::Journey;
use crate::wire::frame::Ethernet;
use crate::wire::openflow::{Dpid, PortNo};
use crate::wire::peer::proto::Errand;
use crate::wire::peer::proto::errand::Task;

pub fn send_errand(cx: &mut dyn Context, node: u16, frame: &[u8], task: Task) {
    let (frame, task) = (frame.to_vec(), Some(task));
    cx.tell(node, Errand { frame, task }.encode_to_vec());
}

impl Forwarding {
    pub(super) fn run_errand(&mut self, cx: &mut dyn Context, bytes: &[u8]) {
        let Errand { frame, task } = Errand::decode(bytes).unwrap_or_default();
        match task.zip(Ethernet::parse(&frame)) {
            Some((Task::Flood(flood), _)) => {
                self.recent_floods.note(cx.now(), &frame);
                for dpid in flood.switches {
                    self.flood_switch(cx, Dpid(dpid), None, &frame);
                }
            }
            Some((Task::Stretch(stretch), header)) => {
                let ingress = Place {
                    dpid: Dpid(stretch.dpid),
                    port: PortNo(stretch.port),
                };
                let hosts = [header.src, header.dst].map(|mac| Host::new(header.vlan, mac));
                let journey = Journey {
                    from_link: !self.is_own_edge(ingress),
                    deliver: stretch.deliver,

                    hops_left: stretch.hops_left,
                    ..Journey::new(ingress, hosts, &frame)
                };
                if self.held.contains_key(&ingress.dpid) {
                    self.carry_on(cx, journey);
                } else {
                    // The switch has changed hands since the errand was sent.
                    self.hand_on(cx, journey, ingress);
                }
            }
            _ => {}
        }
    }

    fn carry_on(&mut self, cx: &mut dyn Context, journey: Journey) {
        let [origin, egress] = journey.hosts.map(|host| self.hosts.place(host));
        if !egress.is_some_and(|egress| self.set_up(cx, journey, egress)) && journey.deliver {
            self.flood(cx, journey.ingress.dpid, origin, journey.frame);
        }
    }
}
