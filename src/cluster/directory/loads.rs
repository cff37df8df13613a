//! Each switch's load, and the node that it counts for.

use std::collections::{BTreeMap, BTreeSet};

use super::Directory;
use crate::cluster::profile::Profile;
use crate::election::NodeId;
use crate::wire::openflow::Dpid;

impl Directory {
    /// The node whose domain a switch belongs to, and whose load it counts as.
    pub fn home(&self, dpid: Dpid) -> Option<NodeId> {
        let owner = self.owner(dpid).filter(|&it| self.is_reachable(it));
        owner.or_else(|| self.homes().get(&dpid).copied())
    }

    fn homes(&self) -> &BTreeMap<Dpid, NodeId> {
        self.homes.get_or_init(|| self.homes_without(None))
    }

    /// The home of each switch that has a load. One with no live node of its own is shared out
    /// among those that reach it, so that its load can be moved too.
    fn homes_without(&self, gone: Option<NodeId>) -> BTreeMap<Dpid, NodeId> {
        let live = self.reachable().filter(|&id| Some(id) != gone);
        let live: BTreeMap<_, _> = live
            .filter_map(|id| Some((id, self.profile(id)?)))
            .collect();
        let is_in_use = |dpid| {
            let mut profiles = self.reachable().filter_map(|id| self.profile(id));
            let last = gone.and_then(|id| self.profile(id));
            let reaches = |it: &Profile| it.holdings.reached.contains(&dpid);
            last.is_some_and(reaches) || profiles.any(reaches)
        };
        let home = |&dpid: &Dpid| {
            let owner = self.owners.get(&dpid);
            if let Some(&owner) = owner.filter(|it| live.contains_key(it)) {
                return Some((dpid, owner));
            }
            let able = live
                .iter()
                .filter(|(_, it)| self.could_reach(&it.holdings, dpid));
            let able: Vec<_> = able.map(|(&id, _)| id).collect();
            let turn = dpid
                .0
                .checked_rem(able.len() as u64)
                .filter(|_| is_in_use(dpid))?;
            Some((dpid, able[turn as usize]))
        };
        self.loads.keys().filter_map(home).collect()
    }

    /// l(v) of each node that has any, were one of them `gone`.
    pub fn node_loads(&self, gone: Option<NodeId>) -> BTreeMap<NodeId, f64> {
        let mut loads = BTreeMap::new();
        for (dpid, id) in self.homes_without(gone) {
            *loads.entry(id).or_default() += self.switch_load(dpid);
        }
        loads
    }

    /// l(v) of a switch, in PACKET_INs a second.
    pub fn switch_load(&self, dpid: Dpid) -> f64 {
        self.loads.get(&dpid).copied().unwrap_or(0.0)
    }

    /// The load of the switches whose homes are among these nodes.
    pub fn load_of(&self, nodes: &BTreeSet<NodeId>) -> f64 {
        let homes = self.homes().iter().filter(|(_, id)| nodes.contains(id));
        homes.fold(0.0, |total, (&dpid, _)| total + self.switch_load(dpid))
    }

    /// The load of the switches that a master holds.
    pub fn carried(&self, master: &Profile) -> f64 {
        let held = master.holdings.held.iter();
        held.fold(0.0, |total, &dpid| total + self.switch_load(dpid))
    }
}
