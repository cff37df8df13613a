//! Which of two masters that have met takes both domains.

use std::collections::BTreeSet;

use super::directory::Directory;
use super::profile::Profile;
use super::standing::Reign;
use crate::election::{Claim, NodeId, Rank, Weights, merge};

/// Domains merge only with room to spare, so that the next small rise in load does not part them.
pub const HEADROOM: f64 = 0.9;

struct Side<'a> {
    reign: Reign,
    profile: &'a Profile,
    members: BTreeSet<NodeId>,
    load: f64,
}

impl<'a> Side<'a> {
    fn of(directory: &Directory, (reign, profile): (Reign, &'a Profile)) -> Self {
        let members = directory.members(reign);
        Self {
            reign,
            profile,
            load: directory.load_of(&members),
            members,
        }
    }

    fn could_serve(&self, other: &Self, directory: &Directory) -> bool {
        let mut switches = other.profile.holdings.held.iter();
        switches.all(|&dpid| directory.could_reach(&self.profile.holdings, dpid))
    }

    /// The most load that this side will merge into.
    fn capacity_beside(&self, other: &Self) -> f64 {
        // A side that brings no load adds no overload.
        match other.load == 0.0 {
            true => f64::INFINITY,
            false => self.profile.capacity * HEADROOM,
        }
    }

    /// What counts before NW. The side with more to disturb stays, so that a node that was cut off
    /// or frozen does not come back and depose a healthy master.
    fn seniority(&self, other: &Self) -> impl Ord + use<> {
        let (own, others) = (&self.profile.holdings.held, &other.profile.holdings.held);
        (
            self.load + other.load <= self.capacity_beside(other),
            own.difference(others).count(),
            self.members.len(),
            self.profile.predecessor == Some(other.reign),
        )
    }
}

/// The neighbouring reign that should take this one's domain. One that `own` has `outlived` cannot.
pub fn absorber(directory: &Directory, own: Reign, outlived: Option<Reign>) -> Option<Reign> {
    let rivals = directory.masters();
    let mut rivals = rivals
        .filter(|&(reign, _)| reign != own && Some(reign) != outlived)
        .peekable();
    rivals.peek()?;

    let own = Side::of(directory, (own, directory.profile(own.master)?));
    let links = own.members.iter().flat_map(|&id| directory.links_of(id));
    let bordering: BTreeSet<_> = links.map(|(id, _)| id).collect();
    let weights = Weights::of(&directory.graph(None, |_| true));
    let claim = |side: &Side, other: &Side| {
        let senior = side.seniority(other) > other.seniority(side);
        Some(Claim {
            rank: Rank {
                fitness: senior.into(),
                ..weights.rank(side.reign.master)?
            },
            capacity: side.capacity_beside(other),
            load: side.load,
        })
    };
    rivals
        .map(|rival| Side::of(directory, rival))
        .filter(|rival| !rival.members.is_disjoint(&bordering))
        .filter(|rival| rival.could_serve(&own, directory))
        .filter(|rival| {
            let claims = claim(&own, rival).zip(claim(rival, &own));
            claims.and_then(|(own, rival)| merge(own, rival)) == Some(rival.reign.master)
        })
        // The strongest is the least likely to be giving way itself.
        .max_by_key(|rival| {
            let size = (rival.profile.holdings.held.len(), rival.members.len());
            (size, weights.rank(rival.reign.master))
        })
        .map(|rival| rival.reign)
}

/// How many switches a master has, as its heartbeats say.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub held: usize,
    pub reached: usize,
}

/// Whether to give way to a master that shares a switch with this one, but no chain of neighbours.
/// Two such domains cannot forward to each other, so they merge whatever the load.
pub fn yields_unheard(directory: &Directory, own: Reign, other: Reign, theirs: Extent) -> bool {
    let Some(Profile { holdings, .. }) = directory.profile(own.master) else {
        return false;
    };
    // Its last profile may be old, or missing, so it must also reach as many switches as this node.
    let known = directory.profile(other.master).map(|it| &it.holdings);
    let could_serve = |&dpid| known.is_none_or(|known| directory.could_reach(known, dpid));
    let is_junior = (holdings.held.len(), own) < (theirs.held, other)
        && holdings.reached.len() <= theirs.reached
        && holdings.held.iter().all(could_serve);
    !directory.is_reachable(other.master) && (holdings.held.is_empty() || is_junior)
}
