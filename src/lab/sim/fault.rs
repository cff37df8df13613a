//! What can go wrong, and be put right.

use std::fmt;

use super::World;
use super::layout::{Control, platform_of_switch};
use super::machine::Input;
use crate::lab::network::{LinkState, dpid};

/// Nodes are named by platform, from 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// SIGTERM.
    Stop(usize),
    /// SIGKILL: the kernel closes its connections.
    Kill(usize),
    /// Its machine dies without a word. Its switch lives on.
    PowerOff(usize),
    Start(usize),
    Freeze(usize),
    Thaw(usize),
    CutFromPeers(usize),
    CutFromSwitches(usize),
    /// Nothing passes from one platform to the other.
    CutOneWay(usize, usize),
    Cut(usize, usize),
    Mend(usize, usize),
    /// Cuts these platforms off from the rest, data links included.
    Partition(Vec<usize>),
    /// The switch forgets its flows and its generation id.
    RestartSwitch(usize),
    /// Asks this node to have its master hand over.
    HandOver(usize),
    /// Mends every cut.
    Heal,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stop(it) => write!(f, "stop node {}", it + 1),
            Self::Kill(it) => write!(f, "kill node {}", it + 1),
            Self::PowerOff(it) => write!(f, "power off node {}", it + 1),
            Self::Start(it) => write!(f, "start node {}", it + 1),
            Self::Freeze(it) => write!(f, "freeze node {}", it + 1),
            Self::Thaw(it) => write!(f, "thaw node {}", it + 1),
            Self::CutFromPeers(it) => write!(f, "cut node {} from its peers", it + 1),
            Self::CutFromSwitches(it) => write!(f, "cut node {} from the switches", it + 1),
            Self::CutOneWay(a, b) => write!(f, "cut the way from {} to {}", a + 1, b + 1),
            Self::Cut(a, b) => write!(f, "cut the link between {} and {}", a + 1, b + 1),
            Self::Mend(a, b) => write!(f, "mend the link between {} and {}", a + 1, b + 1),
            Self::Partition(side) => {
                let ids: Vec<_> = side.iter().map(|it| it + 1).collect();
                write!(f, "cut off platforms {ids:?}")
            }
            Self::RestartSwitch(it) => write!(f, "restart switch {}", it + 1),
            Self::HandOver(it) => write!(f, "ask node {} for a handover", it + 1),
            Self::Heal => write!(f, "mend every cut"),
        }
    }
}

impl World {
    pub fn inject(&mut self, fault: &Fault) {
        tracing::info!(at = ?self.now, "{fault}");
        match *fault {
            Fault::Stop(it) => self.deliver(it, Input::Leave),
            Fault::Kill(it) => self.end(it),
            Fault::PowerOff(it) => {
                self.machines[it].is_powered = false;
                self.fabric.routes[it].clear();
                self.end(it);
            }
            Fault::Start(it) => self.start(it),
            Fault::Freeze(it) if self.machines[it].node.is_some() => {
                self.machines[it].frozen.get_or_insert_default();
                self.fabric.set_absent(it, true);
            }
            Fault::Freeze(_) => {}
            Fault::Thaw(it) => self.thaw(it),
            Fault::CutFromPeers(it) => self.fabric.cut_from_peers(it),
            Fault::CutFromSwitches(it) => _ = self.fabric.cut_from_switches.insert(it),
            Fault::CutOneWay(from, to) => self.fabric.set_cut(from, to, true),
            Fault::Cut(a, b) => self.set_cut(a, b, true),
            Fault::Mend(a, b) => self.set_cut(a, b, false),
            Fault::Partition(ref side) => {
                for outside in (0..self.layout.platforms()).filter(|it| !side.contains(it)) {
                    side.iter()
                        .for_each(|&inside| self.set_cut(inside, outside, true));
                }
            }
            Fault::RestartSwitch(it) => {
                self.promises.note_disturbance();
                self.network.restart_switch(dpid(it));
            }
            Fault::HandOver(it) => _ = self.hand_over(it, None),
            Fault::Heal => self.fabric.heal(),
        }
        // A master that has lost one switch cannot know that it still forwards, and routes round it.
        if matches!(fault, Fault::Cut(..) | Fault::CutOneWay(..)) {
            self.promises.note_disturbance();
        }
        if let Fault::Stop(it)
        | Fault::Kill(it)
        | Fault::PowerOff(it)
        | Fault::Freeze(it)
        | Fault::CutFromPeers(it) = *fault
            && self.layout.control == Control::Radio
        {
            self.promises
                .excuse_paths_through(self.network.switch(dpid(it)));
        }
        // On a management network, only a partition reaches the data links.
        let is_whole = matches!(fault, Fault::Partition(_) | Fault::Heal);
        if is_whole || self.layout.control.is_in_band() {
            self.update_data_links();
        }
        self.drain_network();
    }

    fn set_cut(&mut self, a: usize, b: usize, is_cut: bool) {
        self.fabric.set_cut(a, b, is_cut);
        self.fabric.set_cut(b, a, is_cut);
    }

    /// A link that is cut goes silent, with no word from its ports. A cable out of range goes down.
    pub(super) fn update_data_links(&mut self) {
        let is_radio = self.layout.control == Control::Radio;
        for (near, far, before) in self.network.links().collect::<Vec<_>>() {
            let [a, b] = [near, far].map(|end| platform_of_switch(end.switch));
            let state = match (self.fabric.is_in_range(a, b), self.fabric.is_cut(a, b)) {
                (false, _) => LinkState::Down,
                (true, true) => LinkState::Silent,
                (true, false) => LinkState::Up,
            };
            if state != before {
                self.promises.note_disturbance();
                match is_radio {
                    true => self.network.set_radio_link(near, far, state),
                    false => self.network.set_link(near, state),
                }
            }
        }
    }
}
