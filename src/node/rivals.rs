//! What says that a switch is another master's. Where peers hear each other, their profiles do;
//! where they do not, heartbeats and generation ids do.

use std::time::Instant;

use super::Node;
use super::custody::Custody;
use crate::cluster::{Holdings, Reign, Reigning, Role};
use crate::election::NodeId;
use crate::wire::openflow::Dpid;

/// A sign that another master has a switch.
#[derive(Clone, Copy, Debug)]
pub struct Occupant {
    /// `None` for a controller outside the fleet.
    pub node: Option<NodeId>,
    source: Source,
    /// A profile that the node wrote after this logical time overrules it.
    clock: u64,
    until: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Source {
    Heartbeat(Reign),
    /// The switch's generation id names the node.
    Generation,
    /// It took the switch from this node, or does not belong to the fleet.
    Force,
}

impl Occupant {
    pub fn of_heartbeat(reign: Reign, clock: u64, until: Instant) -> Self {
        Self {
            node: Some(reign.master),
            source: Source::Heartbeat(reign),
            clock,
            until,
        }
    }

    pub fn unknown(until: Instant) -> Self {
        Self {
            node: None,
            source: Source::Force,
            clock: u64::MAX,
            until,
        }
    }

    /// The node that a generation id names. One that has just changed is newer than any profile,
    /// but the first that a connection reads may be ancient.
    pub fn of_generation(node: Option<NodeId>, is_first: bool, until: Instant) -> Self {
        Self {
            node,
            source: Source::Generation,
            clock: if is_first { 0 } else { u64::MAX },
            until,
        }
    }

    /// A controller that took the switch from this node.
    pub fn by_force(node: Option<NodeId>, until: Instant) -> Self {
        Self {
            node,
            ..Self::unknown(until)
        }
    }

    /// A node that has given the switch up, although the generation id is still its own.
    pub fn departed(node: Option<NodeId>, now: Instant) -> Self {
        Self::by_force(node, now)
    }

    fn is_of(&self, reign: Reign) -> bool {
        match self.source {
            Source::Heartbeat(seen) => seen == reign,
            Source::Generation => self.node == Some(reign.master),
            Source::Force => false,
        }
    }
}

/// The other masters, worked out once for all the switches.
pub struct Rivals<'a>(Vec<(Reign, &'a Holdings)>);

impl Rivals<'_> {
    pub fn hold(&self, dpid: Dpid, except: Option<Reign>) -> bool {
        let mut others = self.0.iter().filter(|&&(reign, _)| Some(reign) != except);
        others.any(|(_, holdings)| holdings.held.contains(&dpid))
    }

    pub fn any(&self, mut test: impl FnMut(&Holdings) -> bool) -> bool {
        self.0.iter().any(|(_, holdings)| test(holdings))
    }
}

impl Node {
    pub(super) fn reigning(&self) -> Option<&Reigning> {
        match self.cluster.role() {
            Role::Master(reigning) => Some(reigning),
            _ => None,
        }
    }

    pub(super) fn rivals(&self) -> Rivals<'_> {
        let masters = self.cluster.directory().masters();
        let others = masters.filter(|(reign, _)| reign.master != self.cluster.id());
        Rivals(others.map(|(reign, it)| (reign, &it.holdings)).collect())
    }

    /// Whether there is a sign of another master on the switch, `except` for that reign's.
    pub(super) fn is_occupied(
        &self,
        now: Instant,
        custody: &Custody,
        except: Option<Reign>,
    ) -> bool {
        custody.occupant.is_some_and(|occupant| {
            let directory = self.cluster.directory();
            let overruled = |node| directory.has_spoken_since(node, occupant.clock);
            now < occupant.until
                && !occupant.node.is_some_and(overruled)
                && !except.is_some_and(|reign| occupant.is_of(reign))
        })
    }

    /// Whether the master of a switch's home can take it at once too. If it did not outlive the
    /// last holder, it would wait for the heartbeats to run out, so this node stands in meanwhile.
    pub(super) fn is_home_free_to_take(&self, dpid: Dpid, outlived: Option<Reign>) -> bool {
        let directory = self.cluster.directory();
        outlived.and(directory.home(dpid)).is_none_or(|home| {
            let reign = directory.reign_of(home);
            let master = reign.and_then(|it| directory.profile(it.master));
            reign == outlived
                || directory.appointment(home).is_some()
                || master.is_some_and(|it| it.predecessor == outlived)
        })
    }

    /// Whether the switch's home node follows another master, which reaches it.
    pub(super) fn belongs_elsewhere(&self, rivals: &Rivals, dpid: Dpid) -> bool {
        let directory = self.cluster.directory();
        let outlived = self.reigning().and_then(Reigning::outlived);
        let owner = rivals.0.first().and_then(|_| directory.home(dpid));
        let reign = owner.and_then(|owner| {
            let is_lost_master = outlived.is_some_and(|it| it.master == owner);
            directory.reign_of(owner).filter(|_| !is_lost_master)
        });
        let mut theirs = rivals.0.iter().filter(|&&(it, _)| Some(it) == reign);
        // One that has only just been appointed has yet to dial.
        let is_about_to = |reign: &Reign, holdings| {
            outlived.is_none()
                && directory.appointment(reign.master).is_some()
                && directory.could_reach(holdings, dpid)
        };
        theirs.any(|(reign, holdings)| {
            holdings.reached.contains(&dpid) || is_about_to(reign, holdings)
        })
    }
}
