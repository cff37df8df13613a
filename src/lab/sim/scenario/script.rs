//! Faults at set times, as they are written on the command line.

use std::str::FromStr;
use std::time::Duration;

use crate::lab::sim::{Fault, Layout, World};

/// A fault and its time, written `TIME:ACTION[:NODES][:DURATION]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cue {
    pub at: Duration,
    pub action: Action,
    pub targets: Vec<Target>,
    /// When the fault is undone. For a flapping link, how long it stays down, and then up.
    pub lasts: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Stop,
    Kill,
    PowerOff,
    Start,
    Freeze,
    Thaw,
    CutPeers,
    CutSwitches,
    RestartSwitch,
    HandOver,
    Cut,
    CutOneWay,
    Mend,
    Flap,
    Partition,
    Heal,
}

/// A node, by number or by what it is when the fault comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Platform(usize),
    /// The one with the most switches.
    Master,
    /// The first that is running.
    Follower,
    /// The first that has a link to the node named before it.
    Neighbour,
}

const ACTIONS: [(&str, Action); 17] = [
    ("stop", Action::Stop),
    ("kill", Action::Kill),
    ("power-off", Action::PowerOff),
    ("start", Action::Start),
    ("freeze", Action::Freeze),
    ("stall", Action::Freeze),
    ("thaw", Action::Thaw),
    ("cut-peers", Action::CutPeers),
    ("cut-switches", Action::CutSwitches),
    ("restart-switch", Action::RestartSwitch),
    ("handover", Action::HandOver),
    ("cut", Action::Cut),
    ("cut-one-way", Action::CutOneWay),
    ("mend", Action::Mend),
    ("flap", Action::Flap),
    ("partition", Action::Partition),
    ("heal", Action::Heal),
];

impl FromStr for Cue {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let fields: Vec<_> = text.split(':').map(str::trim).collect();
        let (at, name, targets, lasts) = match fields[..] {
            [at, name] => (at, name, None, None),
            [at, name, targets] => (at, name, Some(targets), None),
            [at, name, targets, lasts] => (at, name, Some(targets), Some(lasts)),
            _ => return Err("expected TIME:ACTION[:NODES][:TIME], such as 20s:kill:master".into()),
        };
        let time = |text| humantime::parse_duration(text).map_err(|it| format!("{text:?}: {it}"));
        let known = ACTIONS.iter().find(|it| it.0 == name).ok_or_else(|| {
            let names = ACTIONS.map(|it| it.0).join(", ");
            format!("there is no action {name:?}; there are {names}")
        });
        let targets = targets.into_iter().flat_map(|it| it.split(','));
        let cue = Self {
            at: time(at)?,
            action: known?.1,
            targets: targets.map(str::parse).collect::<Result<_, _>>()?,
            lasts: lasts.map(time).transpose()?,
        };
        match cue.flaw(name == "stall") {
            Some(flaw) => Err(format!("{name} {flaw}")),
            None => Ok(cue),
        }
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text.trim(), text.trim().parse::<usize>()) {
            (_, Ok(id @ 1..)) => Ok(Self::Platform(id - 1)),
            ("master", _) => Ok(Self::Master),
            ("follower", _) => Ok(Self::Follower),
            ("neighbour" | "neighbor", _) => Ok(Self::Neighbour),
            _ => Err(format!(
                "expected a node's number from 1, master, follower or neighbour, not {text:?}"
            )),
        }
    }
}

impl Action {
    fn is_on_a_link(self) -> bool {
        matches!(self, Self::Cut | Self::CutOneWay | Self::Mend | Self::Flap)
    }
}

impl Cue {
    /// Kills the master every `period` before `end`, and restarts it half a period later.
    pub fn kill_master_every(period: Duration, end: Duration) -> impl Iterator<Item = Self> {
        let times = (1..).map(move |count| period * count);
        times.take_while(move |&at| at < end).map(move |at| Self {
            at,
            action: Action::Kill,
            targets: vec![Target::Master],
            lasts: Some(period / 2),
        })
    }

    fn flaw(&self, must_end: bool) -> Option<&'static str> {
        let is_final = matches!(
            self.action,
            Action::Start | Action::Thaw | Action::Mend | Action::RestartSwitch | Action::HandOver
        );
        match (self.action, &self.targets[..], self.lasts) {
            (Action::Heal, [], _) => None,
            (Action::Heal, ..) => Some("takes no nodes"),
            (action, targets, _) if action.is_on_a_link() && targets.len() != 2 => {
                Some("takes the two ends of a link, such as 1,2")
            }
            (_, [], _) => Some("takes nodes, such as master or 1,2"),
            (_, [Target::Neighbour, ..], _) => Some("needs a node before `neighbour`"),
            (.., None) if must_end || self.action == Action::Flap => {
                Some("needs a time after its nodes, such as :500ms")
            }
            (.., Some(_)) if is_final => Some("takes no time after its nodes"),
            (.., Some(lasts)) if lasts < Duration::from_millis(1) => Some("must last 1ms or more"),
            _ => None,
        }
    }

    /// Refuses nodes and links that the layout does not have.
    pub fn check(&self, layout: &Layout) -> Result<(), String> {
        let count = layout.platforms();
        for target in &self.targets {
            if let &Target::Platform(it) = target
                && it >= count
            {
                return Err(format!("there is no node {}; the last is {count}", it + 1));
            }
        }
        match self.targets[..] {
            [Target::Platform(a), Target::Platform(b)]
                if self.action.is_on_a_link() && !has_link(layout, a, b) =>
            {
                Err(format!("nodes {} and {} have no link", a + 1, b + 1))
            }
            _ => Ok(()),
        }
    }

    /// The faults to inject now, each with what undoes it, unless a target does not exist just now.
    pub(super) fn faults(&self, world: &World) -> Option<Vec<(Fault, Option<Fault>)>> {
        let mut nodes = Vec::new();
        for target in &self.targets {
            nodes.push(target.find(world, nodes.last().copied())?);
        }
        if self.action.is_on_a_link() && !has_link(world.layout(), nodes[0], nodes[1]) {
            return None;
        }
        let each = |fault: fn(usize) -> Fault, remedy: fn(usize) -> Option<Fault>| {
            nodes.iter().map(|&it| (fault(it), remedy(it))).collect()
        };
        let link = |fault: fn(usize, usize) -> Fault| {
            let (a, b) = (nodes[0], nodes[1]);
            vec![(fault(a, b), Some(Fault::Mend(a, b)))]
        };
        let restart = |it| Some(Fault::Start(it));
        Some(match self.action {
            Action::Stop => each(Fault::Stop, restart),
            Action::Kill => each(Fault::Kill, restart),
            Action::PowerOff => each(Fault::PowerOff, restart),
            Action::Start => each(Fault::Start, |_| None),
            Action::Freeze => each(Fault::Freeze, |it| Some(Fault::Thaw(it))),
            Action::Thaw => each(Fault::Thaw, |_| None),
            Action::CutPeers => each(Fault::CutFromPeers, |_| Some(Fault::Heal)),
            Action::CutSwitches => each(Fault::CutFromSwitches, |_| Some(Fault::Heal)),
            Action::RestartSwitch => each(Fault::RestartSwitch, |_| None),
            Action::HandOver => each(Fault::HandOver, |_| None),
            Action::Cut | Action::Flap => link(Fault::Cut),
            Action::CutOneWay => link(Fault::CutOneWay),
            Action::Mend => link(Fault::Mend),
            Action::Partition => vec![(Fault::Partition(nodes), Some(Fault::Heal))],
            Action::Heal => vec![(Fault::Heal, None)],
        })
    }
}

/// A management network joins every pair, whatever the topology.
fn has_link(layout: &Layout, a: usize, b: usize) -> bool {
    a != b && (!layout.control.is_in_band() || layout.neighbours(a).contains(&b))
}

impl Target {
    fn find(self, world: &World, previous: Option<usize>) -> Option<usize> {
        let (platforms, masters) = (0..world.layout().platforms(), world.masters());
        match self {
            Self::Platform(it) => Some(it),
            Self::Master => masters.into_iter().rev().max_by_key(|&master| {
                let is_held = |&it: &usize| world.master_of(it) == Some(master);
                platforms.clone().filter(is_held).count()
            }),
            Self::Follower => platforms
                .into_iter()
                .find(|&it| world.node(it).is_some() && !masters.contains(&it)),
            Self::Neighbour => {
                let node = previous?;
                let mut neighbours = world.layout().neighbours(node).into_iter();
                neighbours.find(|&it| world.fabric.datagram_way(node, it).is_some())
            }
        }
    }
}
