//! A port is on *trial* from when it is probed until the probe has had time to be heard. Its
//! frames wait meanwhile, since a broadcast taken from a link would start a storm.

use std::time::Duration;

use super::Forwarding;
use super::app::{Context, Place};
use super::flows::emit_at;
use super::timers::Timer;
use crate::wire::openflow::{Dpid, Message};

/// What a probe is allowed for crossing a link, besides the round trips to the switches.
const CROSSING: Duration = Duration::from_millis(30);
/// Frames beyond these limits are dropped rather than kept for a trial's end.
const WAITING_FRAMES: usize = 1024;
const WAITING_BYTES: usize = 16 << 20;

#[derive(Debug, Default)]
pub struct Trial {
    /// The barrier that shows when the switch has sent the probe.
    barrier: Option<u32>,
    /// What the probe is allowed beyond the usual.
    extra: Duration,
    waiting: Vec<(Vec<u8>, Waiting)>,
}

/// Why a frame waits for a trial's end.
#[derive(Clone, Copy, Debug)]
pub enum Waiting {
    /// It came in at the port, before or after the probe went out.
    Ingress { before_probe: bool },
    /// It is being flooded.
    Egress,
}

impl Trial {
    pub fn waiting_bytes(&self) -> usize {
        self.waiting.iter().map(|(frame, _)| frame.len()).sum()
    }
}

impl Forwarding {
    /// True if a trial began, rather than being under way already.
    pub(super) fn start_trial(&mut self, cx: &mut dyn Context, place: Place) -> bool {
        let is_open = |held: &super::Held| held.trials.contains_key(&place.port);
        if self.own_port(place).is_none_or(|it| it.radio)
            || self.held.get(&place.dpid).is_some_and(is_open)
        {
            return false;
        }
        self.probe(cx, place);
        let trial = Trial {
            barrier: cx.send(place.dpid, &Message::BarrierRequest),
            ..Trial::default()
        };
        let held = self.held.get_mut(&place.dpid).expect("the port is held");
        held.trials.insert(place.port, trial);
        true
    }

    /// Puts a port on trial, and keeps a frame that came in there until that is over.
    pub(super) fn keep_for_trial(&mut self, cx: &mut dyn Context, place: Place, frame: &[u8]) {
        let before_probe = self.start_trial(cx, place);
        let held = self.held.get_mut(&place.dpid).filter(|_| before_probe);
        if let Some(trial) = held.and_then(|held| held.trials.get_mut(&place.port)) {
            // If this is a flood come back, a probe will take as long over that link.
            trial.extra = self.recent_floods.age(cx.now(), frame).unwrap_or_default() * 3 / 2;
            self.probe_all_edges(cx);
        }
        self.keep(place, frame, Waiting::Ingress { before_probe });
    }

    pub(super) fn keep(&mut self, place: Place, frame: &[u8], why: Waiting) {
        let held = self.held.get_mut(&place.dpid);
        let Some(trial) = held.and_then(|held| held.trials.get_mut(&place.port)) else {
            return;
        };
        if trial.waiting.len() < WAITING_FRAMES && self.waiting_bytes + frame.len() <= WAITING_BYTES
        {
            self.waiting_bytes += frame.len();
            trial.waiting.push((frame.to_vec(), why));
        } else {
            self.frames_not_kept += 1;
        }
    }

    /// A link that works one way shows only to a probe from its far end, wherever that is.
    fn probe_all_edges(&mut self, cx: &mut dyn Context) {
        if self.next_full_probe.is_some_and(|next| cx.now() < next) {
            return;
        }
        let mut edges = Vec::new();
        for (&dpid, held) in &self.held {
            let ports = held.switch.ports.iter().filter(|(_, port)| port.edge);
            edges.extend(ports.map(|(&port, _)| Place { dpid, port }));
        }
        // The pause grows with the work, so that a flapping host cannot make it the only work.
        let pause = Duration::from_micros(100) * edges.len() as u32;
        self.next_full_probe = Some(cx.now() + pause);
        for place in edges {
            self.probe(cx, place);
        }
    }

    pub(super) fn take_barrier(&mut self, cx: &mut dyn Context, dpid: Dpid, xid: u32) {
        let trials = self.held.get(&dpid).into_iter().flat_map(|it| &it.trials);
        let mut sent = trials.filter(|(_, trial)| trial.barrier == Some(xid));
        if let Some((&port, trial)) = sent.next() {
            let verdict = cx.now() + CROSSING + trial.extra + cx.longest_round_trip() * 2;
            self.timers
                .set(Timer::Verdict(Place { dpid, port }), verdict);
        }
    }

    pub(super) fn remove_trial(&mut self, place: Place) -> Option<Trial> {
        self.timers.cancel(Timer::Verdict(place));
        let trial = self.held.get_mut(&place.dpid)?.trials.remove(&place.port)?;
        self.waiting_bytes -= trial.waiting_bytes();
        Some(trial)
    }

    pub(super) fn end_trial(&mut self, cx: &mut dyn Context, place: Place) {
        let edge = self.topology.sightings_at(place).next().is_none();
        self.set_edge(cx, place, edge);
        for (frame, why) in self.remove_trial(place).unwrap_or_default().waiting {
            match why {
                Waiting::Ingress { before_probe } => {
                    _ = self.forward(cx, place.into(), &frame, before_probe)
                }
                Waiting::Egress if edge => emit_at(cx, place, &frame),
                Waiting::Egress => {}
            }
        }
    }
}
