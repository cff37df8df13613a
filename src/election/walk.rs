//! The DCNE token walk, one node's step at a time.

use std::collections::BTreeSet;

use super::{Domain, NodeId, Rank, fits};

/// What the node that holds the token knows of itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate {
    pub rank: Rank,
    pub load: f64,
    pub capacity: f64,
}

/// Where the token goes from a node that has no unvisited neighbour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Backtrack {
    /// To the node that it first came from, which makes the walk visit every node.
    #[default]
    Parent,
    /// As published: to the best-ranked neighbour that is still open. This can miss nodes.
    HighestWeight,
}

/// The Election message.
#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    /// Names the walk. Of two walks that meet, the one with the better initiator goes on.
    pub initiator: Rank,
    /// The best member so far.
    pub best: Rank,
    pub best_capacity: f64,
    /// The nodes visited and admitted.
    pub members: BTreeSet<NodeId>,
    /// The members' total load.
    pub load: f64,
    /// The members that the token may return to (the paper's TRANSFER state), oldest first.
    /// The last is the node that holds the token, or has just sent it.
    pub stack: Vec<NodeId>,
    /// The hops made up to the last node of `stack`.
    pub hops: u32,
}

/// What the node that holds the token must do next.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Forward(NodeId),
    Finished(Outcome),
}

/// The result of one walk, for its last node to announce.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub winner: Rank,
    /// Includes the winner. After [`Stop::Capacity`] it may lack the node where the walk ended.
    pub members: BTreeSet<NodeId>,
    pub load: f64,
    pub stop: Stop,
}

/// Why a walk ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// There was nowhere left to go.
    Exhausted,
    /// The winner could carry no more.
    Capacity,
}

impl Outcome {
    pub fn into_domain(self) -> Domain {
        Domain {
            master: self.winner.id,
            members: self.members,
        }
    }
}

impl Token {
    /// A new walk, held by its initiator, which takes the first [`step`](Self::step).
    pub fn start(initiator: Candidate) -> Self {
        Self {
            initiator: initiator.rank,
            best: initiator.rank,
            best_capacity: initiator.capacity,
            members: BTreeSet::from([initiator.rank.id]),
            load: initiator.load,
            stack: vec![initiator.rank.id],
            hops: 0,
        }
    }

    /// Records the token's arrival at `here`, and says where to send it as it now stands.
    ///
    /// `neighbours` are those that still take part, visited or not. If the chosen one turns out to
    /// be gone, call again without it: a repeated step at one node does not change the token.
    pub fn step(&mut self, here: Candidate, neighbours: &[Rank], backtrack: Backtrack) -> Step {
        // Only an initiator can be a member that overloads the winner: someone must be its master.
        if !self.arrive(here) || !fits(self.load, self.best_capacity) {
            return self.finish(Stop::Capacity);
        }
        let unvisited = neighbours
            .iter()
            .filter(|rank| !self.members.contains(&rank.id))
            .max();
        match unvisited.or_else(|| self.way_back(neighbours, backtrack)) {
            Some(next) => Step::Forward(next.id),
            None => self.finish(Stop::Exhausted),
        }
    }

    /// Puts `here` on top of the stack, unless it is new and its load does not fit.
    fn arrive(&mut self, here: Candidate) -> bool {
        let id = here.rank.id;
        if self.stack.last() == Some(&id) {
            return true;
        }
        if self.members.contains(&id) {
            // The sender is closed here rather than by itself, so that it can repeat its step.
            self.stack.pop();
            self.stack.retain(|&open| open != id);
        } else if !self.admit(here) {
            return false;
        }
        self.stack.push(id);
        self.hops = self.hops.saturating_add(1);
        true
    }

    fn admit(&mut self, newcomer: Candidate) -> bool {
        let (best, capacity) = if newcomer.rank > self.best {
            (newcomer.rank, newcomer.capacity)
        } else {
            (self.best, self.best_capacity)
        };
        let load = self.load + newcomer.load;
        if !fits(load, capacity) {
            return false;
        }
        (self.best, self.best_capacity, self.load) = (best, capacity, load);
        self.members.insert(newcomer.rank.id);
        true
    }

    fn way_back<'a>(&self, neighbours: &'a [Rank], backtrack: Backtrack) -> Option<&'a Rank> {
        let (_here, open) = self.stack.split_last()?;
        let mut neighbours = neighbours.iter();
        match backtrack {
            Backtrack::Parent => neighbours.find(|rank| open.last() == Some(&rank.id)),
            Backtrack::HighestWeight => neighbours.filter(|rank| open.contains(&rank.id)).max(),
        }
    }

    fn finish(&self, stop: Stop) -> Step {
        Step::Finished(Outcome {
            winner: self.best,
            members: self.members.clone(),
            load: self.load,
            stop,
        })
    }
}
