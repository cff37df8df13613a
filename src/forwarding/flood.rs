//! Broadcasts and unknown destinations. They never cross a link: each master sends them straight
//! to the edge ports of its switches.

use std::collections::BTreeMap;

use super::Forwarding;
use super::app::{Context, Place};
use super::errands::send_errand;
use super::flows::emit;
use super::trial::Waiting;
use crate::wire::openflow::{ActionsBuf, Dpid};
use crate::wire::peer::proto::errand::{Flood, Task};

const PACKET_OUT_ROOM: usize = u16::MAX as usize - 24;
const OUTPUT_BYTES: usize = 16;

impl Forwarding {
    /// Sends a frame to every edge port that links join to `ingress`, except its sender's.
    pub(super) fn flood(
        &mut self,
        cx: &mut dyn Context,
        ingress: Dpid,
        sender: Option<Place>,
        frame: &[u8],
    ) {
        self.recent_floods.note(cx.now(), frame);
        // Each switch is named to one master, so none floods twice while it changes hands.
        let mut elsewhere: BTreeMap<u16, Vec<u64>> = BTreeMap::new();
        for dpid in self.topology.joined_to(ingress).to_vec() {
            if self.held.contains_key(&dpid) {
                self.flood_switch(cx, dpid, sender, frame);
            } else if sender.is_none_or(|sender| sender.dpid != dpid) {
                let holder = self.topology.switches()[&dpid].holder;
                elsewhere.entry(holder).or_default().push(dpid.0);
            }
        }
        elsewhere.remove(&cx.node());
        for (holder, switches) in elsewhere {
            send_errand(cx, holder, frame, Task::Flood(Flood { switches }));
        }
    }

    pub(super) fn flood_switch(
        &mut self,
        cx: &mut dyn Context,
        dpid: Dpid,
        sender: Option<Place>,
        frame: &[u8],
    ) {
        let Some(held) = self.held.get(&dpid).filter(|_| !cx.is_backlogged(dpid)) else {
            return;
        };
        let edges = held.switch.ports.iter().filter(|(_, port)| port.edge);
        let ports = edges.map(|(&port, _)| port);
        let mut ports = ports
            .filter(|&port| sender != Some(Place { dpid, port }))
            .peekable();
        // A huge frame leaves room for few outputs in a message.
        let room = (PACKET_OUT_ROOM.saturating_sub(frame.len()) / OUTPUT_BYTES).max(1);
        while ports.peek().is_some() {
            let outputs: ActionsBuf = ports.by_ref().take(room).collect();
            emit(cx, dpid, outputs.view(), frame);
        }
        let on_trial = held.trials.keys().map(|&port| Place { dpid, port });
        let undecided = on_trial.filter(|&it| sender != Some(it) && !self.is_own_edge(it));
        for place in undecided.collect::<Vec<_>>() {
            self.keep(place, frame, Waiting::Egress);
        }
    }
}
