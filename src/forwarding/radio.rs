//! Radio ports, which may reach several neighbours at once.
//!
//! Each direction of a radio link has a *label*, chosen by the holder of the switch that hears. A
//! frame crosses with the label as an outer VLAN tag. That switch removes it, and every other drops
//! the frame.

use std::collections::BTreeMap;

use super::Forwarding;
use super::app::{Context, Place};
use super::flows::{Inlet, Label, PathFlow, delete_radio_flow, install_radio_flow};
use super::records::Fact;
use super::topology::{Seen, Sighting, Topology};
use crate::wire::openflow::{Dpid, PortNo};

/// Whether a link is a radio's whose nodes' hails would show its loss. They would not if the two
/// switches have a second link, since hails on that would hide it.
pub fn is_hailed(topology: &Topology, cx: &dyn Context, link: Sighting) -> bool {
    topology.port(link.at).is_some_and(|it| it.radio)
        && topology.is_usable(link)
        && !topology.is_doubted(link)
        && topology
            .sightings_on(link.at.dpid)
            .filter(|it| it.from.dpid == link.from.dpid)
            .count()
            == 1
        && [link.at, link.from]
            .iter()
            .all(|it| cx.within_hearing(it.dpid).is_some())
}

/// Whether two switches' nodes, given whom each hears, are both in a mesh and do not hear each other.
fn are_apart(near: Option<&Vec<Dpid>>, far: Option<&Vec<Dpid>>, far_dpid: Dpid) -> bool {
    far.and(near).is_some_and(|near| !near.contains(&far_dpid))
}

impl Forwarding {
    pub(super) fn is_own_radio(&self, place: Place) -> bool {
        self.own_port(place).is_some_and(|port| port.radio)
    }

    pub(super) fn own_radios(&self, dpid: Dpid) -> Vec<Place> {
        let ports = self
            .held
            .get(&dpid)
            .into_iter()
            .flat_map(|it| &it.switch.ports);
        let radios = ports.filter(|(_, port)| port.radio);
        radios.map(|(&port, _)| Place { dpid, port }).collect()
    }

    /// Installs a radio port's own flows. Until then the master would be sent all that the port
    /// overhears, and that includes the master being sent it.
    pub(super) fn open_radio(&mut self, cx: &mut dyn Context, place: Place) {
        self.remove_trial(place);
        self.set_edge(cx, place, false);
        install_radio_flow(cx, place.into());
        for sighting in self.topology.sightings_at(place).collect::<Vec<_>>() {
            let inlet = self.topology.inlet(sighting);
            if let Some(inlet) = inlet.filter(|it| it.label != Label::NONE) {
                install_radio_flow(cx, inlet);
            }
            self.review_label(cx, sighting);
        }
    }

    /// A port that hears two switches, or another's radio, shares its medium, whatever its name.
    /// It stays a radio until they are all forgotten.
    pub(super) fn detect_radio(&mut self, cx: &mut dyn Context, place: Place) {
        let sightings = self.topology.sightings_at(place);
        let mut senders = sightings
            .filter(|&it| self.topology.is_live(it))
            .map(|it| it.from);
        let is_shared = senders.next().is_some_and(|first| {
            senders.next().is_some() || self.topology.port(first).is_some_and(|it| it.radio)
        });
        drop(senders);
        let is_alone = self.topology.sightings_at(place).next().is_none();
        let Some(held) = self.held.get_mut(&place.dpid) else {
            return;
        };
        let may_end = is_alone && !held.named_radios.contains(&place.port);
        match held.switch.ports.get_mut(&place.port) {
            Some(port) if is_shared && !port.radio => {
                port.radio = true;
                self.open_radio(cx, place);
            }
            Some(port) if may_end && port.radio => {
                port.radio = false;
                delete_radio_flow(cx, place.into());
                self.start_trial(cx, place);
            }
            _ => {}
        }
    }

    /// Whether a held switch should have the radio flow for this inlet.
    pub(super) fn is_radio_flow_wanted(&self, inlet: Inlet) -> bool {
        self.is_own_radio(inlet.place)
            && (inlet.label == Label::NONE || self.topology.sightings_of(inlet).next().is_some())
    }

    /// The label that a sighting at a held port should have.
    pub(super) fn label_for(&self, sighting: Sighting) -> Label {
        if !self.is_own_radio(sighting.at) {
            return Label::NONE;
        }
        let present = self.topology.seen(sighting).map(|seen| seen.label);
        // Two masters may choose a label at once, and then the lesser sighting keeps it.
        let is_kept = |&label: &Label| {
            let mut rivals = self.topology.labelled(label).filter(|&it| it < sighting);
            label != Label::NONE && !rivals.any(|it| self.topology.is_live(it))
        };
        let is_free = |&label: &Label| {
            let mut users = self.topology.labelled(label);
            !users.any(|it| self.topology.is_live(it) || it.at.dpid == sighting.at.dpid)
        };
        // Up to 63 switches in a row never clash, and get the same labels after any restart.
        let first = sighting.at.dpid.0 % 64 * 64 + sighting.from.dpid.0 % 64;
        let label = present
            .filter(is_kept)
            .or_else(|| Label::all_from(first as u16).find(is_free));
        label.unwrap_or(Label::NONE)
    }

    pub(super) fn review_label(&mut self, cx: &mut dyn Context, sighting: Sighting) {
        let Some(seen) = self.topology.seen(sighting) else {
            return;
        };
        if !seen.dormant {
            let label = self.label_for(sighting);
            if label != seen.label {
                self.assert(cx, Fact::Sighting(sighting, Some(Seen { label, ..seen })));
            }
        } else if self
            .topology
            .labelled(seen.label)
            .any(|it| self.topology.is_live(it))
        {
            self.assert(cx, Fact::Sighting(sighting, None));
        }
    }

    /// Probes take seconds to show that a link has gone, and hails a tenth of one. But a node may
    /// die and its switch live, so a link whose nodes are apart is only doubted: it is a last resort.
    pub(super) fn review_hearing(&mut self, cx: &mut dyn Context) {
        self.is_hearing_stale = self.held.is_empty();
        if self.is_hearing_stale {
            return;
        }
        let dpids = self.topology.switches().keys();
        let hearing: BTreeMap<Dpid, Vec<Dpid>> = dpids
            .filter_map(|&it| Some((it, cx.within_hearing(it)?)))
            .collect();
        for (&dpid, near) in &hearing {
            for sighting in self.topology.sightings_on(dpid).collect::<Vec<_>>() {
                let far = sighting.from.dpid;
                self.set_doubt(cx, sighting, are_apart(Some(near), hearing.get(&far), far));
            }
            if !self.is_linked_to_all(dpid, near) {
                self.own_radios(dpid)
                    .into_iter()
                    .for_each(|it| self.probe(cx, it));
            }
        }
    }

    fn is_linked_to_all(&self, dpid: Dpid, others: &[Dpid]) -> bool {
        let links = self
            .topology
            .sightings_on(dpid)
            .filter(|&it| self.topology.is_usable(it));
        let linked: Vec<_> = links.map(|it| it.from.dpid).collect();
        others.iter().all(|it| linked.contains(it))
    }

    /// The radios whose probes could show nothing that the hails do not.
    pub(super) fn ports_vouched_for(&self, cx: &dyn Context, dpid: Dpid) -> Vec<PortNo> {
        let is_whole = cx
            .within_hearing(dpid)
            .is_some_and(|near| self.is_linked_to_all(dpid, &near));
        let is_vouched_for = |&place: &Place| {
            let mut live = self
                .topology
                .sightings_at(place)
                .filter(|&it| self.topology.is_live(it));
            is_whole && live.all(|it| is_hailed(&self.topology, cx, it))
        };
        self.own_radios(dpid)
            .into_iter()
            .filter(is_vouched_for)
            .map(|it| it.port)
            .collect()
    }

    /// Doubts or trusts one sighting, which has changed.
    pub(super) fn review_doubt(&mut self, cx: &mut dyn Context, sighting: Sighting) {
        if !self.is_hearing_stale {
            let [near, far] = [sighting.at, sighting.from].map(|it| cx.within_hearing(it.dpid));
            self.set_doubt(
                cx,
                sighting,
                are_apart(near.as_ref(), far.as_ref(), sighting.from.dpid),
            );
        }
    }

    /// Removes the flows to a doubted link, if its switch has a better one. The next frame of each
    /// misses, and is given a new path.
    pub(super) fn leave_link(&self, cx: &mut dyn Context, link: Sighting) {
        let dpid = link.at.dpid;
        let is_trusted = |it| self.topology.is_usable(it) && !self.topology.is_doubted(it);
        let label = self.topology.seen(link.reversed()).map(|it| it.label);
        if let Some(label) = label.filter(|&it| it != Label::NONE && self.held.contains_key(&dpid))
            && self.topology.sightings_on(dpid).any(is_trusted)
        {
            PathFlow::delete_labelled(cx, dpid, label);
        }
    }

    fn set_doubt(&mut self, cx: &mut dyn Context, sighting: Sighting, are_apart: bool) {
        if self.topology.set_doubt(sighting, are_apart) {
            self.revision += 1;
            match are_apart {
                true => self.leave_link(cx, sighting),
                false => self.schedule_shortcuts(cx),
            }
        }
    }
}
