//! How what is known of the network changes: by this node's own findings, and by others' records.
//!
//! A switch's holder has the last word on the switch, on the probes that reach it and on its hosts.

use std::time::Duration;

use serde_json::json;
use tracing::{info, trace, warn};

use super::app::{Context, Place, PortState};
use super::flows::{
    Inlet, Label, delete_of, delete_radio_flow, install_base, install_radio_flow, request_flows,
};
use super::hosts::Host;
use super::records::Fact;
use super::timers::Timer;
use super::topology::{Seen, Sighting, Switch};
use super::{Forwarding, Held};
use crate::wire::openflow::{Dpid, PortNo};

const HOSTS_PER_PORT: usize = 16_384;
const HOSTS_IN_ALL: usize = 500_000;
/// How long after a host is turned away room is made.
const CROWDED_RELEARN: Duration = Duration::from_secs(300);
/// Time for another master to take up a switch that this node lost, before paths avoid it.
const HANDOVER_GRACE: Duration = Duration::from_millis(500);
/// The same for a switch whose holder is out of touch. Open vSwitch may take 8 s to redial.
const VACANCY_GRACE: Duration = Duration::from_secs(10);
/// Spaces out two nodes' corrections of each other, while both believe that they hold a switch.
const CORRECTION_PAUSE: Duration = Duration::from_millis(100);

impl Forwarding {
    pub(super) fn gain(&mut self, cx: &mut dyn Context, dpid: Dpid, ports: &[(PortNo, PortState)]) {
        // What the last holder found out still holds, so a takeover probes no port again.
        let known = self.topology.switches().get(&dpid);
        let switch = Switch {
            holder: cx.node(),
            ports: known.map(|it| it.ports.clone()).unwrap_or_default(),
        };
        let mut vanished = switch.ports.clone();
        let is_new = known.is_none();
        self.held.insert(
            dpid,
            Held {
                switch,
                ..Held::default()
            },
        );
        self.timers.cancel(Timer::Forget(dpid));

        if is_new {
            // Its flows may have outlived every controller, and show which of its ports are links.
            request_flows(cx, dpid);
        }
        for &(port, _) in ports.iter().filter(|(_, it)| it.is_radio) {
            // Before the table miss, which would bring in all that the radio overhears.
            install_radio_flow(cx, Place { dpid, port }.into());
        }
        self.begin_rules(cx, dpid);
        install_base(cx, dpid);
        for &(port, state) in ports {
            vanished.remove(&port);
            self.port_up(cx, Place { dpid, port }, state);
        }
        for &port in vanished.keys() {
            self.port_down(cx, Place { dpid, port });
        }
        self.publish(cx, dpid);
        self.schedule_probes(cx, dpid);
        self.schedule_audit(cx, dpid);
        if self.is_hearing_stale {
            self.review_hearing(cx);
        }
        for link in self
            .topology
            .sightings_on(dpid)
            .filter(|&it| self.topology.is_doubted(it))
        {
            self.leave_link(cx, link);
        }
        self.timers.set(Timer::Sweep, cx.now() + VACANCY_GRACE);
    }

    pub(super) fn release(&mut self, cx: &mut dyn Context, dpid: Dpid, taken: bool) {
        let trials = self.held.get(&dpid).into_iter().flat_map(|it| &it.trials);
        for port in trials.map(|(&port, _)| port).collect::<Vec<_>>() {
            self.remove_trial(Place { dpid, port });
        }
        self.held.remove(&dpid);
        self.stranded.remove(&dpid);
        // The taker's record may have come first.
        if !self.is_vacant(cx, dpid) {
            return;
        }
        // When no switch is left, the fault is likelier this node's than theirs.
        let may_forward_on = taken || self.held.is_empty();
        let grace = if may_forward_on {
            VACANCY_GRACE
        } else {
            HANDOVER_GRACE
        };
        self.timers.set(Timer::Forget(dpid), cx.now() + grace);
    }

    pub(super) fn publish(&mut self, cx: &mut dyn Context, dpid: Dpid) {
        if let Some(held) = self.held.get(&dpid) {
            self.assert(cx, Fact::Switch(dpid, Some(held.switch.clone())));
        }
    }

    fn is_vacant(&self, cx: &dyn Context, dpid: Dpid) -> bool {
        self.topology.switches().contains_key(&dpid)
            && !self.held.contains_key(&dpid)
            && self.holder_elsewhere(cx, dpid).is_none()
    }

    pub(super) fn sweep(&mut self, cx: &mut dyn Context) {
        if !self.held.is_empty() {
            let next = cx.now() + VACANCY_GRACE;
            for &dpid in self.topology.switches().keys() {
                if self.is_vacant(cx, dpid) {
                    self.timers.set(Timer::Forget(dpid), next);
                }
            }
            self.timers.set(Timer::Sweep, next);
        }
    }

    pub(super) fn forget_if_vacant(&mut self, cx: &mut dyn Context, dpid: Dpid) {
        if cx.is_master() && self.is_vacant(cx, dpid) {
            let ports = self.topology.switches()[&dpid].ports.clone();
            for port in ports.into_keys() {
                self.forget_hosts(cx, Place { dpid, port });
            }
            for sighting in self.topology.sightings_on(dpid).collect::<Vec<_>>() {
                self.make_dormant(cx, sighting);
            }
            self.assert(cx, Fact::Rules(dpid, None));
            self.assert(cx, Fact::Switch(dpid, None));
        }
    }

    pub(super) fn forget_port(&mut self, cx: &mut dyn Context, place: Place) {
        for sighting in self.topology.sightings_at(place).collect::<Vec<_>>() {
            self.forget_link(cx, sighting);
        }
        self.forget_hosts(cx, place);
    }

    pub(super) fn forget_link(&mut self, cx: &mut dyn Context, sighting: Sighting) {
        self.assert(cx, Fact::Sighting(sighting, None));
        self.assert(cx, Fact::Sighting(sighting.reversed(), None));
    }

    pub(super) fn make_dormant(&mut self, cx: &mut dyn Context, sighting: Sighting) {
        if let Some(seen) = self.topology.seen(sighting).filter(|seen| !seen.dormant) {
            let seen = Seen {
                dormant: true,
                ..seen
            };
            self.assert(cx, Fact::Sighting(sighting, Some(seen)));
        }
    }

    pub(super) fn forget_hosts(&mut self, cx: &mut dyn Context, place: Place) {
        for host in self.hosts.at(place).collect::<Vec<_>>() {
            self.assert(cx, Fact::Host(host, None));
        }
    }

    /// False if there is no room for the host.
    pub(super) fn learn(&mut self, cx: &mut dyn Context, host: Host, place: Place) -> bool {
        let adds = self.hosts.place(host).is_none();
        let is_full = adds && self.hosts.count() >= HOSTS_IN_ALL;
        if self.hosts.count_at(place) < HOSTS_PER_PORT && !is_full {
            self.assert(cx, Fact::Host(host.plain(), Some(place)));
            return true;
        }
        self.hosts_refused += 1;
        if !std::mem::replace(&mut self.is_crowded, true) {
            let Place { dpid, port } = place;
            warn!(
                "ignoring new hosts, first on port {port} of switch {dpid}: \
                 the limits are {HOSTS_PER_PORT} on a port and {HOSTS_IN_ALL} in all"
            );
            self.timers.set(Timer::Relearn, cx.now() + CROWDED_RELEARN);
        }
        false
    }

    /// Forgets the hosts of the fullest port, since many of them may be long gone.
    pub(super) fn relearn_fullest(&mut self, cx: &mut dyn Context) {
        self.is_crowded = false;
        let own = self
            .hosts
            .places()
            .filter(|it| self.held.contains_key(&it.dpid));
        let is_full = |&place: &Place| {
            self.hosts.count_at(place) >= HOSTS_PER_PORT || self.hosts.count() >= HOSTS_IN_ALL
        };
        if let Some(place) = own
            .max_by_key(|&it| self.hosts.count_at(it))
            .filter(is_full)
        {
            self.forget_hosts(cx, place);
            self.timers.set(Timer::Audit(place.dpid), cx.now());
        }
    }

    /// Makes a finding of this node's known to all.
    pub(super) fn assert(&mut self, cx: &mut dyn Context, fact: Fact) {
        trace!(?fact, "found");
        fact.write(cx);
        if let Fact::Host(host, place) = fact
            && self.hosts.place(host) != place
        {
            let (switch, port) = (place.map(|it| it.dpid), place.map(|it| it.port.0));
            cx.report("host", &|| {
                (
                    host.to_string(),
                    json!({ "switch": switch.map(|it| it.to_string()), "port": port }),
                )
            });
        }
        self.apply(cx, fact);
    }

    /// Takes another node's record, and corrects it if it is wrong about a switch held here.
    pub(super) fn take_fact(&mut self, cx: &mut dyn Context, fact: Fact) {
        let correction = match fact {
            Fact::Switch(dpid, None) if self.held.contains_key(&dpid) => {
                return self.publish(cx, dpid);
            }
            Fact::Switch(dpid, Some(_)) if self.held.contains_key(&dpid) => {
                self.timers
                    .set(Timer::Publish(dpid), cx.now() + CORRECTION_PAUSE);
                None
            }
            Fact::Sighting(sighting, Some(Seen { dormant: true, .. }))
                if self.held.contains_key(&sighting.at.dpid) =>
            {
                let live = self.topology.seen(sighting).filter(|seen| !seen.dormant);
                live.map(|seen| Fact::Sighting(sighting, Some(seen)))
            }
            Fact::Host(host, None) => {
                let place = self.hosts.place(host).filter(|&it| self.is_own_edge(it));
                place.map(|place| Fact::Host(host, Some(place)))
            }
            Fact::Host(host, Some(place)) if self.held.contains_key(&place.dpid) => {
                (!self.is_own_edge(place)).then_some(Fact::Host(host, None))
            }
            _ => None,
        };
        match correction {
            Some(correction) => self.assert(cx, correction),
            None => self.apply(cx, fact),
        }
    }

    /// Changes the view, and mends the flows that this makes wrong on the switches held here.
    fn apply(&mut self, cx: &mut dyn Context, fact: Fact) {
        self.revision += 1;
        match fact {
            Fact::Switch(dpid, switch) => {
                // Another master has taken it up, so a later gap in its holder's links starts afresh.
                if switch.as_ref().is_some_and(|it| it.holder != cx.node()) {
                    self.timers.cancel(Timer::Forget(dpid));
                }
                // Its links may have been heard of first, and become usable only now.
                if switch.is_some() && !self.topology.switches().contains_key(&dpid) {
                    self.schedule_shortcuts(cx);
                }
                self.topology.set_switch(dpid, switch);
            }
            Fact::Sighting(sighting, seen) => self.apply_sighting(cx, sighting, seen),
            Fact::Rules(dpid, Some(receipt)) => _ = self.ruleset.receipts.insert(dpid, receipt),
            Fact::Rules(dpid, None) => _ = self.ruleset.receipts.remove(&dpid),
            Fact::Host(host, place) => {
                // Old paths still lead to the old switch, miss there, and are given new ones.
                let before = self.hosts.set(host, place);
                if let Some(before) = before.filter(|&it| place.is_some_and(|now| now != it)) {
                    delete_of(cx, before.dpid, host);
                }
                if let Some(before) = before.filter(|&it| place != Some(it)) {
                    self.audit_around(cx, before.dpid);
                }
                if place.is_some() {
                    self.audit_stranded(cx, host);
                }
            }
        }
    }

    fn apply_sighting(&mut self, cx: &mut dyn Context, sighting: Sighting, seen: Option<Seen>) {
        let (before, was_usable) = (
            self.topology.seen(sighting),
            self.topology.is_usable(sighting),
        );
        let old_inlet = self.topology.inlet(sighting);
        self.topology.set_sighting(sighting, seen);
        self.review_doubt(cx, sighting);
        let new_inlet = self.topology.inlet(sighting);
        if old_inlet != new_inlet && self.is_own_radio(sighting.at) {
            let is_labelled = |it: &Inlet| it.label != Label::NONE;
            if let Some(inlet) = old_inlet.filter(is_labelled) {
                delete_radio_flow(cx, inlet);
            }
            if let Some(inlet) = new_inlet.filter(is_labelled) {
                install_radio_flow(cx, inlet);
            }
        }
        let (Sighting { at, from }, is_usable) = (sighting, self.topology.is_usable(sighting));
        if is_usable != was_usable && self.held.contains_key(&at.dpid) {
            let state = if is_usable { "up" } else { "down" };
            info!("the link between {at:?} and {from:?} is {state}");
        }
        if is_usable != was_usable && [at, from].iter().any(|it| self.held.contains_key(&it.dpid)) {
            cx.report("link", &|| {
                (
                    format!("{:?}-{:?}", at.min(from), at.max(from)),
                    json!({ "up": is_usable }),
                )
            });
        }
        if is_usable && !was_usable {
            self.schedule_shortcuts(cx);
        }

        if seen.is_some() {
            self.set_edge(cx, sighting.at, false);
        } else if before.is_some()
            && let Some(held) = self.held.get_mut(&sighting.at.dpid)
        {
            held.heard.remove(&sighting);
            self.start_trial(cx, sighting.at);
        }
        if before.is_some_and(|it| !it.dormant)
            && (!self.topology.is_live(sighting) || old_inlet != new_inlet)
        {
            for end in [sighting.at, sighting.from] {
                if self.own_port(end).is_some() {
                    // The far end's holder may be about to correct it.
                    self.timers
                        .set(Timer::Audit(end.dpid), cx.now() + CORRECTION_PAUSE * 2);
                }
            }
        }
    }
}
