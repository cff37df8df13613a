//! What the shared records say of the fleet: who is reachable, who follows whom, who holds what.

mod links;
mod loads;
mod mesh;
mod station;

pub use mesh::Routes;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use prost::Message;

use super::profile::{Holdings, Profile};
use super::settings::{Lead, Peer};
use super::standing::{Announcement, Reign};
use crate::election::NodeId;
use crate::wire::openflow::Dpid;
use crate::wire::peer::proto::{LoadRecord, Record};

/// The first byte of a record's key.
pub mod kind {
    pub const NODE: u8 = b'n';
    pub const LOAD: u8 = b'l';
    pub const APP: u8 = b'a';
    pub const RULE: u8 = b'r';
    pub const VITALS: u8 = b'v';
    pub const SUCCESSION: u8 = b'f';
}

pub fn key(kind: u8, rest: &[u8]) -> Vec<u8> {
    [&[kind], rest].concat()
}

#[derive(Debug)]
pub struct Directory {
    id: NodeId,
    fleet: BTreeMap<NodeId, Peer>,
    /// The nodes of the fleet file, whose entries there stand.
    listed: BTreeSet<NodeId>,
    stations: BTreeSet<NodeId>,
    owners: BTreeMap<Dpid, NodeId>,
    dialable: BTreeMap<Dpid, SocketAddr>,
    /// Each node's profile, and the logical time at which it was written.
    profiles: BTreeMap<NodeId, (Profile, u64)>,
    loads: BTreeMap<Dpid, f64>,
    /// Announcements so fresh that their members' profiles may not show them yet.
    announced: Vec<(Announcement, Instant)>,
    /// The first hop to each reachable node, and how many hops there are.
    routes: OnceCell<BTreeMap<NodeId, (NodeId, u32)>>,
    homes: OnceCell<BTreeMap<Dpid, NodeId>>,
    span: OnceCell<Duration>,
    dialable_now: OnceCell<BTreeSet<Dpid>>,
    revision: u64,
    link_changes: u64,
    link_losses: u64,
}

impl Directory {
    pub fn new(id: NodeId, fleet: BTreeMap<NodeId, Peer>) -> Self {
        let mut directory = Self {
            id,
            listed: fleet.keys().copied().collect(),
            fleet: BTreeMap::new(),
            stations: BTreeSet::new(),
            owners: BTreeMap::new(),
            dialable: BTreeMap::new(),
            profiles: BTreeMap::new(),
            loads: BTreeMap::new(),
            announced: Vec::new(),
            routes: OnceCell::new(),
            homes: OnceCell::new(),
            span: OnceCell::new(),
            dialable_now: OnceCell::new(),
            revision: 0,
            link_changes: 0,
            link_losses: 0,
        };
        for (id, peer) in fleet {
            directory.enrol(id, peer);
        }
        directory
    }

    pub fn id(&self) -> NodeId {
        self.id
    }

    /// Takes the nodes of a changed fleet file, and yields those that it no longer lists.
    pub fn relist(&mut self, fleet: &BTreeMap<NodeId, Peer>) -> Vec<NodeId> {
        let before = std::mem::replace(&mut self.listed, fleet.keys().copied().collect());
        let removed: Vec<_> = before.difference(&self.listed).copied().collect();
        removed.iter().for_each(|&id| self.forget(id));
        for (&id, peer) in fleet {
            self.enrol(id, peer.clone());
        }
        self.homes.take();
        self.revision += 1;
        removed
    }

    fn forget(&mut self, id: NodeId) {
        if self.profiles.contains_key(&id) {
            let peer = self.fleet[&id].clone();
            self.set_profile(
                id,
                Profile {
                    peer,
                    ..Profile::default()
                },
                0,
            );
            self.profiles.remove(&id);
        }
        if !self.listed.contains(&id) {
            self.disenrol(id);
        }
    }

    fn disenrol(&mut self, id: NodeId) {
        let former = self.fleet.remove(&id).and_then(|it| it.switch);
        if let Some(dpid) = former.filter(|&it| self.owner(it) == Some(id)) {
            self.owners.remove(&dpid);
            self.dialable.remove(&dpid);
            self.dialable_now.take();
        }
        self.stations.remove(&id);
    }

    fn enrol(&mut self, id: NodeId, peer: Peer) {
        self.disenrol(id);
        self.stations.extend(peer.is_station.then_some(id));
        self.fleet.insert(id, peer);
        self.give_switch_to(id);
        self.link_changes += 1;
    }

    fn give_switch_to(&mut self, id: NodeId) {
        self.dialable_now.take();
        if let Peer {
            switch: Some(dpid),
            dial,
            ..
        } = self.fleet[&id]
        {
            self.owners.insert(dpid, id);
            self.dialable.remove(&dpid);
            self.dialable.extend(dial.map(|dial| (dpid, dial)));
        }
    }

    /// How often any node's neighbours have changed.
    pub fn link_changes(&self) -> u64 {
        self.link_changes
    }

    /// How often any node has lost a neighbour.
    pub fn link_losses(&self) -> u64 {
        self.link_losses
    }

    /// Rises with every change, so that what was worked out from the directory can be kept.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Takes note of a record, if it is a node's or a load.
    pub fn apply(&mut self, record: &Record) -> Option<()> {
        let value = record.value.as_deref();
        match record.key.split_first()? {
            (&kind::NODE, id) => {
                let id = NodeId(u16::from_be_bytes(id.try_into().ok()?));
                // This node knows itself better than a record from an earlier run does.
                match value {
                    _ if id == self.id => {}
                    Some(value) => self.set_profile(id, Profile::decode(value)?, record.clock),
                    None => self.forget(id),
                }
            }
            (&kind::LOAD, dpid) => {
                let dpid = Dpid(u64::from_be_bytes(dpid.try_into().ok()?));
                match value.and_then(|value| LoadRecord::decode(value).ok()) {
                    Some(load) => self.loads.insert(dpid, load.per_second.into()),
                    None => self.loads.remove(&dpid),
                };
                self.homes.take();
                self.revision += 1;
            }
            _ => {}
        }
        Some(())
    }

    pub fn set_profile(&mut self, id: NodeId, profile: Profile, clock: u64) {
        if !self.listed.contains(&id) && self.fleet.get(&id) != Some(&profile.peer) {
            self.enrol(id, profile.peer.clone());
        }
        // A node may have been replaced by one with another id, whose profile is then the later.
        let owner = self.fleet[&id].switch.and_then(|it| self.owner(it));
        let is_former =
            |it: NodeId| it != id && self.profiles.get(&it).is_some_and(|&(_, at)| at < clock);
        if owner.is_some_and(is_former) {
            self.give_switch_to(id);
        }
        let (old, _) = self
            .profiles
            .insert(id, (profile, clock))
            .unwrap_or_default();
        let links = &self.profiles[&id].0.links;
        if old.links != *links {
            self.span.take();
        }
        if !old.links.keys().eq(links.keys()) {
            self.routes.take();
            self.dialable_now.take();
            self.link_changes += 1;
            self.link_losses += u64::from(old.links.keys().any(|it| !links.contains_key(it)));
        }
        self.homes.take();
        self.revision += 1;
    }

    pub fn profile(&self, id: NodeId) -> Option<&Profile> {
        self.profiles.get(&id).map(|(profile, _)| profile)
    }

    /// Whether a node has a profile, and is not shutting down.
    pub fn is_staying(&self, id: NodeId) -> bool {
        self.profile(id).is_some_and(|it| !it.leaving)
    }

    /// Whether a node is reachable, and has written its profile since this logical time.
    pub fn has_spoken_since(&self, id: NodeId, clock: u64) -> bool {
        let written = self.profiles.get(&id).map(|&(_, written)| written);
        self.is_reachable(id) && written.is_some_and(|written| written > clock)
    }

    /// Remembers an announcement until `expiry`. False if it is known already.
    pub fn note(&mut self, announcement: &Announcement, expiry: Instant) -> bool {
        let new = self.announced.iter().all(|(it, _)| it != announcement);
        if new {
            self.announced.push((announcement.clone(), expiry));
            self.revision += 1;
        }
        new
    }

    pub fn expire(&mut self, now: Instant) {
        let before = self.announced.len();
        self.announced.retain(|&(_, expiry)| now < expiry);
        self.revision += u64::from(self.announced.len() != before);
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.announced.iter().map(|&(_, expiry)| expiry).min()
    }

    /// The reign that a node leads, follows or last followed.
    pub fn reign_of(&self, id: NodeId) -> Option<Reign> {
        let appointment = self.appointment(id).filter(|_| id != self.id);
        appointment.or_else(|| self.profile(id)?.reign)
    }

    /// The reign that a fresh announcement puts a node in, if its profile does not show that yet.
    pub fn appointment(&self, id: NodeId) -> Option<Reign> {
        let recorded = self.profile(id).and_then(|profile| profile.reign);
        let overtakes = |it: &&Announcement| {
            (recorded < Some(it.reign) || recorded == it.predecessor) && it.members.contains(&id)
        };
        let announcement = self.announced.iter().map(|(it, _)| it).find(overtakes);
        announcement.map(|it| it.reign)
    }

    /// A node's appointment, unless it is to the `lost` reign: a master that dies just after it has
    /// won leaves appointments that still look open.
    pub fn appointment_after(&self, id: NodeId, lost: Option<Reign>) -> Option<Reign> {
        self.appointment(id).filter(|&it| Some(it) != lost)
    }

    /// The reachable masters, this node included if it is one.
    pub fn masters(&self) -> impl Iterator<Item = (Reign, &Profile)> {
        self.reachable().filter_map(|id| {
            let reign = self.reign_of(id).filter(|reign| reign.master == id)?;
            Some((reign, self.profile(id).filter(|it| !it.leaving)?))
        })
    }

    /// The reachable nodes of a reign, its master included.
    pub fn members(&self, reign: Reign) -> BTreeSet<NodeId> {
        let members = self.reachable();
        members
            .filter(|&id| self.reign_of(id) == Some(reign))
            .collect()
    }

    /// Whether some master was elected in place of this reign.
    pub fn is_succeeded(&self, reign: Reign) -> bool {
        let mut profiles = self.profiles.values();
        profiles.any(|(profile, _)| profile.predecessor == Some(reign))
    }

    pub fn highest_term(&self) -> u64 {
        let reigns = self.profiles.values().filter_map(|(it, _)| it.reign);
        reigns.map(|reign| reign.term).max().unwrap_or(0)
    }

    pub fn fleet(&self) -> &BTreeMap<NodeId, Peer> {
        &self.fleet
    }

    /// The node whose own switch this is.
    pub fn owner(&self, dpid: Dpid) -> Option<NodeId> {
        self.owners.get(&dpid).copied()
    }

    pub fn dialable(&self) -> &BTreeMap<Dpid, SocketAddr> {
        &self.dialable
    }

    /// Whether a node says that a switch answers it.
    pub fn reaches(&self, id: NodeId, dpid: Dpid) -> bool {
        self.profile(id)
            .is_some_and(|it| it.holdings.reached.contains(&dpid))
    }

    /// Whether a node reaches a switch, or can be expected to by dialling.
    pub fn could_reach(&self, holdings: &Holdings, dpid: Dpid) -> bool {
        holdings.reached.contains(&dpid)
            || self.dialable.contains_key(&dpid) && !holdings.undialled.contains(&dpid)
    }

    /// False while a node's relayed controller is not ready.
    pub fn is_able(&self, id: NodeId) -> bool {
        self.profile(id).is_none_or(|it| !it.unable)
    }

    pub fn lead(&self, id: NodeId) -> Lead {
        match self.stands_by(id) || !self.is_able(id) {
            true => Lead::Never,
            false => self.fleet.get(&id).map_or(Lead::Auto, |peer| peer.lead),
        }
    }

    /// Whether a switch's platform has left a mesh. It counts for no node's fitness, or those that
    /// have tried to reach it would be marked down.
    pub fn has_left(&self, dpid: Dpid) -> bool {
        self.mesh_owner(dpid)
            .is_some_and(|it| !self.is_reachable(it))
    }

    fn dialable_now(&self) -> &BTreeSet<Dpid> {
        self.dialable_now.get_or_init(|| {
            self.dialable
                .keys()
                .copied()
                .filter(|&it| !self.has_left(it))
                .collect()
        })
    }

    /// What outranks placement: how many switches a node could reach, and then its `lead`.
    pub fn fitness(&self, id: NodeId) -> u32 {
        let reach = self.profile(id).map_or(0, |Profile { holdings, .. }| {
            let dialable = self.dialable_now();
            let more = holdings
                .reached
                .iter()
                .filter(|&&it| !dialable.contains(&it) && !self.has_left(it));
            let fewer = holdings
                .undialled
                .difference(&holdings.reached)
                .filter(|it| dialable.contains(it));
            (dialable.len() + more.count() - fewer.count()) as u32
        });
        match self.lead(id) {
            Lead::Never => 0,
            Lead::Auto => reach * 2 + 1,
            Lead::Prefer => reach * 2 + 2,
        }
    }
}
