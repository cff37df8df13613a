//! What a lost node knows when it takes part in an election.

use std::time::Duration;

use super::directory::Directory;
use super::neighbours::Neighbours;
use super::settings::Timing;
use super::standing::{Reign, Stance};
use crate::election::{Graph, Node, NodeId};

pub struct Electorate<'a> {
    pub id: NodeId,
    /// The reign that this node believes to be over.
    pub lost: Option<Reign>,
    pub timing: Timing,
    pub directory: &'a Directory,
    pub neighbours: &'a mut Neighbours,
}

impl Electorate<'_> {
    pub fn is_lost(&self, id: NodeId) -> bool {
        let standing = self.neighbours.link(id).and_then(|link| link.standing());
        standing.is_some_and(|standing| standing.stance == Stance::Lost)
    }

    /// A neighbour that still follows the lost master. It will either be lost too, or pass on a beat.
    pub fn is_holdout(&self, id: NodeId) -> bool {
        let standing = self.neighbours.link(id).and_then(|link| link.standing());
        standing.is_some_and(|it| it.stance == Stance::Follower && it.reign == self.lost)
    }

    /// Whether some holdout has a way to the master that does not lead through this node.
    pub fn has_holdouts(&self) -> bool {
        let mut standings = self.neighbours.standings();
        standings
            .any(|(id, it)| self.is_holdout(id) && it.upstream.is_some_and(|via| via != self.id))
    }

    /// The nodes that are lost with this one, as far as it can tell, and that it is joined to.
    pub fn group(&self) -> Graph {
        let gone = self.lost.map(|reign| reign.master);
        let graph = self.directory.graph(gone, |id| {
            if id == self.id || self.directory.appointment_after(id, self.lost).is_some() {
                return id == self.id;
            }
            if self.neighbours.is_up(id) {
                return self.is_lost(id) || self.is_holdout(id);
            }
            let reign = self.directory.reign_of(id);
            let leaving = self.directory.profile(id).is_some_and(|it| it.leaving);
            !leaving && reign.is_none_or(|it| Some(it) == self.lost && it.master != id)
        });
        let joined = graph.hops_from(self.id);
        graph.induced(|id| joined.contains_key(&id))
    }

    /// The time that a token may take over one hop, with a resend.
    pub fn hop_time(&self) -> Duration {
        let slowest = self.neighbours.up().map(|(_, link)| link.delay()).max();
        self.timing.resend() + slowest.unwrap_or_default() * 2
    }
}

/// The same node, as one that must not win.
pub fn unfit(node: Node) -> Node {
    Node {
        fitness: 0,
        capacity: 0.0,
        ..node
    }
}
