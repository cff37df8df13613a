//! Link discovery: which ports lead to switches, and which are *edges* and lead to hosts.

use std::time::Duration;

use super::Forwarding;
use super::app::{Context, Place, PortState};
use super::flows::{Label, delete_radio_flow, delete_through, emit_at};
use super::radio::is_hailed;
use super::records::Fact;
use super::timers::Timer;
use super::topology::{Port, Seen, Sighting};
use crate::wire::beacon::Probe;
use crate::wire::frame::Ethernet;
use crate::wire::openflow::{Dpid, PortNo};

const PROBE_PERIOD: Duration = Duration::from_secs(1);
/// Rounds are counted, rather than time, so that a stall of this node loses no link.
const ROUNDS_TO_DORMANT: u8 = 4;
const ROUNDS_TO_FORGOTTEN: u8 = 120;
/// Every probe that a radio hears goes to the master, so where hails watch a link, probes are rare.
const ROUNDS_IF_HAILED: u64 = 5;
const ROUNDS_TO_ATTACH: u8 = 10;

/// How lately a link's probes came.
#[derive(Clone, Copy, Debug, Default)]
pub struct Heard {
    missed: u8,
    boot: u64,
    serial: u64,
}

impl Forwarding {
    pub(super) fn is_own_edge(&self, place: Place) -> bool {
        self.own_port(place).is_some_and(|port| port.edge)
    }

    pub(super) fn own_port(&self, place: Place) -> Option<&Port> {
        self.held.get(&place.dpid)?.switch.ports.get(&place.port)
    }

    pub(super) fn port_up(&mut self, cx: &mut dyn Context, place: Place, state: PortState) {
        // A bridge that is made again may number its ports afresh.
        if self.own_port(place).is_some_and(|it| it.name != state.name) {
            self.port_down(cx, place);
        }
        let Some(held) = self.held.get_mut(&place.dpid) else {
            return;
        };
        let (mac, name, edge, radio) = (state.mac, state.name, false, false);
        let port = held.switch.ports.entry(place.port).or_insert(Port {
            mac,
            name,
            edge,
            radio,
        });
        (port.mac, port.name) = (mac, name);
        port.radio |= state.is_radio;
        held.named_radios
            .extend(state.is_radio.then_some(place.port));
        port.edge &= self.topology.sightings_at(place).next().is_none();
        let Port { edge, radio, .. } = *port;
        let is_another = |it| self.topology.seen(it).is_some_and(|seen| seen.mac != mac);
        if self.topology.sightings_at(place).any(is_another) {
            self.forget_port(cx, place);
        }
        if radio {
            self.open_radio(cx, place);
            self.probe(cx, place);
        } else if !edge {
            self.start_trial(cx, place);
        }
        self.timers.set(Timer::Publish(place.dpid), cx.now());
    }

    pub(super) fn port_down(&mut self, cx: &mut dyn Context, place: Place) {
        let Some(held) = self.held.get_mut(&place.dpid) else {
            return;
        };
        if held
            .switch
            .ports
            .remove(&place.port)
            .is_some_and(|it| it.radio)
        {
            delete_radio_flow(cx, place.into());
        }
        held.named_radios.remove(&place.port);
        self.remove_trial(place);
        self.forget_port(cx, place);
        self.publish(cx, place.dpid);
        // The next packet of each path misses here, and is given a new one.
        delete_through(cx, place);
    }

    pub(super) fn probe(&mut self, cx: &mut dyn Context, place: Place) {
        self.probes_sent += 1;
        let probe = Probe {
            dpid: place.dpid,
            port: place.port,
            boot: self.boot,
            serial: self.probes_sent,
        };
        let frame = probe.encode(cx.key());
        emit_at(cx, place, &frame);
    }

    pub(super) fn schedule_probes(&mut self, cx: &mut dyn Context, dpid: Dpid) {
        self.timers.set(Timer::Probe(dpid), cx.now() + PROBE_PERIOD);
    }

    pub(super) fn probe_round(&mut self, cx: &mut dyn Context, dpid: Dpid) {
        let vouched = self.ports_vouched_for(cx, dpid);
        let Some(held) = self.held.get_mut(&dpid) else {
            return;
        };
        held.rounds += 1;
        let is_full_round = held.rounds.is_multiple_of(ROUNDS_IF_HAILED);
        let ports = held.switch.ports.keys().copied();
        let ports: Vec<_> = ports
            .filter(|it| is_full_round || !vouched.contains(it))
            .collect();
        let count = |sighting| {
            let heard = held.heard.entry(sighting).or_default();
            heard.missed += u8::from(is_full_round || !is_hailed(&self.topology, cx, sighting));
            (sighting, heard.missed)
        };
        for (sighting, missed) in self
            .topology
            .sightings_on(dpid)
            .map(count)
            .collect::<Vec<_>>()
        {
            if missed > ROUNDS_TO_FORGOTTEN {
                self.forget_link(cx, sighting);
            } else if missed > ROUNDS_TO_DORMANT {
                self.make_dormant(cx, sighting);
            }
            self.review_label(cx, sighting);
        }
        for port in ports {
            self.detect_radio(cx, Place { dpid, port });
            self.probe(cx, Place { dpid, port });
        }
        self.schedule_probes(cx, dpid);
    }

    pub(super) fn take_probe(&mut self, cx: &mut dyn Context, at: Place, frame: &Ethernet) {
        let (probe, port) = (Probe::decode(frame, cx.key()), self.own_port(at).copied());
        let (Some(probe), Some(Port { mac, .. }), Some(held)) =
            (probe, port, self.held.get_mut(&at.dpid))
        else {
            return;
        };
        let Probe {
            dpid,
            port,
            boot,
            serial,
        } = probe;
        let from = Place { dpid, port };
        let sighting = Sighting { at, from };
        let heard = held.heard.entry(sighting).or_default();
        if heard.boot == boot && heard.serial >= serial {
            return;
        }
        let is_new_sender = heard.boot != boot;
        *heard = Heard {
            missed: 0,
            boot,
            serial,
        };
        if is_new_sender || !self.topology.is_live(sighting) {
            let seen = Seen {
                mac,
                dormant: false,
                label: self.label_for(sighting),
            };
            self.assert(cx, Fact::Sighting(sighting, Some(seen)));
            self.detect_radio(cx, at);
            // The other end may have missed this port's probe, and be about to take it for an edge.
            if !self.is_own_radio(at) || !self.topology.is_live(sighting.reversed()) {
                self.probe(cx, at);
            }
        }
    }

    /// Keeps a port that is on its first trial from becoming an edge, until the switch that used to
    /// be beyond it has had time to attach.
    pub(super) fn suspect_link(&mut self, cx: &mut dyn Context, at: Place) {
        let is_unknown = self.topology.sightings_at(at).next().is_none();
        let port = self
            .own_port(at)
            .copied()
            .filter(|port| is_unknown && !port.edge && !port.radio);
        if let (Some(Port { mac, .. }), Some(held)) = (port, self.held.get_mut(&at.dpid)) {
            let from = Place {
                port: PortNo::ANY,
                ..at
            };
            let sighting = Sighting { at, from };
            held.heard.entry(sighting).or_default().missed = ROUNDS_TO_FORGOTTEN - ROUNDS_TO_ATTACH;
            self.assert(
                cx,
                Fact::Sighting(
                    sighting,
                    Some(Seen {
                        mac,
                        dormant: true,
                        label: Label::NONE,
                    }),
                ),
            );
        }
    }

    /// Sets whether a held switch's port is an edge. One that is not has no hosts.
    pub(super) fn set_edge(&mut self, cx: &mut dyn Context, place: Place, edge: bool) {
        let held = self.held.get_mut(&place.dpid);
        if let Some(port) = held.and_then(|held| held.switch.ports.get_mut(&place.port)) {
            port.edge = edge;
            self.timers.set(Timer::Publish(place.dpid), cx.now());
            if !edge {
                self.forget_hosts(cx, place);
            }
        }
    }
}
