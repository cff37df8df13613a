//! What one master asks of another.

use prost::Message;

use super::Forwarding;
use super::app::{Context, Place};
use super::flows::{Inlet, Label};
use super::hosts::Host;
use super::paths::Journey;
use super::reroute::Reroute;
use crate::wire::frame::Ethernet;
use crate::wire::openflow::{Dpid, PortNo};
use crate::wire::peer::proto::Errand;
use crate::wire::peer::proto::errand::{Stretch, Task};

pub fn send_errand(cx: &mut dyn Context, node: u16, frame: &[u8], task: Task) {
    let (frame, task) = (frame.to_vec(), Some(task));
    cx.tell(node, Errand { frame, task }.encode_to_vec());
}

impl Forwarding {
    pub(super) fn run_errand(&mut self, cx: &mut dyn Context, bytes: &[u8]) {
        let Errand { frame, task } = Errand::decode(bytes).unwrap_or_default();
        match task {
            Some(Task::Flood(flood)) => {
                self.recent_floods.note(cx.now(), &frame);
                for dpid in flood.switches {
                    self.flood_switch(cx, Dpid(dpid), None, &frame);
                }
            }
            Some(Task::Stretch(stretch)) => _ = self.run_stretch(cx, stretch, &frame),
            Some(Task::Reroute(task)) => {
                let (hosts, hops_left) = ([task.src, task.dst].map(Host), task.hops_left);
                self.reroute_at(cx, Dpid(task.dpid), Reroute { hosts, hops_left });
            }
            None => {}
        }
    }

    fn run_stretch(&mut self, cx: &mut dyn Context, stretch: Stretch, frame: &[u8]) -> Option<()> {
        let header = Ethernet::parse(frame)?;
        let (dpid, port) = (Dpid(stretch.dpid), PortNo(stretch.port));
        let ingress = Inlet {
            place: Place { dpid, port },
            label: Label(stretch.label as u16),
        };
        let hosts = [header.src, header.dst].map(|mac| Host::new(header.vlan, mac));
        let journey = Journey {
            from_link: !self.is_own_edge(ingress.place),
            deliver: stretch.deliver,
            hops_left: stretch.hops_left,
            passed: &stretch.passed,
            ..Journey::new(ingress, hosts, frame)
        };
        let [origin, egress] = hosts.map(|host| self.hosts.place(host));
        if !self.held.contains_key(&dpid) {
            // The switch has changed hands since the errand was sent.
            self.hand_on(cx, journey, ingress);
        } else if !egress.is_some_and(|egress| self.set_up(cx, journey, egress)) && journey.deliver
        {
            self.flood(cx, dpid, origin, frame);
        }
        Some(())
    }
}
