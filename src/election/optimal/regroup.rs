//! The last resort against overload: break domains up, and merge the pieces while that costs nothing.
//!
//! It is blind to placement, but if every node can carry its own switch it leaves no overload.

use std::collections::VecDeque;

use super::group::Group;
use super::minimax::{Region, excess};
use crate::election::quantise;

struct Piece {
    members: Vec<usize>,
    load: f64,
    /// The greatest of a member that may lead.
    capacity: f64,
}

impl Piece {
    /// The overload that merging would remove. Negative if it would add some.
    fn gain_with(&self, other: &Self) -> f64 {
        let together = excess(self.load + other.load, self.capacity.max(other.capacity));
        quantise(excess(self.load, self.capacity) + excess(other.load, other.capacity) - together)
    }
}

pub fn regroup(group: &Group, may_lead: &[bool], regions: &[Region]) -> Vec<Vec<usize>> {
    let mut piece_of = break_up(group, may_lead, regions);
    let empty = |_| Piece {
        members: Vec::new(),
        load: 0.0,
        capacity: 0.0,
    };
    let mut pieces: Vec<_> = (0..group.len()).map(empty).collect();
    for (index, node) in group.nodes.iter().enumerate() {
        let piece = &mut pieces[piece_of[index]];
        piece.members.push(index);
        piece.load += node.load;
        if may_lead[index] {
            piece.capacity = piece.capacity.max(node.capacity);
        }
    }

    // The most overloaded go first, to have the pick of the spare capacity.
    let mut order: Vec<_> = (0..pieces.len()).collect();
    let overload = |it: usize| excess(pieces[it].load, pieces[it].capacity);
    order.sort_by(|&a, &b| overload(b).total_cmp(&overload(a)));
    for here in order {
        while let Some(other) = best_partner(group, &pieces, &piece_of, here) {
            let absorbed = std::mem::replace(&mut pieces[other], empty(other));
            absorbed.members.iter().for_each(|&it| piece_of[it] = here);
            let piece = &mut pieces[here];
            piece.members.extend(absorbed.members);
            piece.load += absorbed.load;
            piece.capacity = piece.capacity.max(absorbed.capacity);
        }
    }
    let parts = pieces.into_iter().map(|piece| piece.members);
    parts.filter(|members| !members.is_empty()).collect()
}

/// Names each node's piece by a leader in it. Each leader of an overloaded domain gets its own.
fn break_up(group: &Group, may_lead: &[bool], regions: &[Region]) -> Vec<usize> {
    let mut piece_of = vec![None; group.len()];
    let mut frontier = VecDeque::new();
    for region in regions {
        let is_sound = region.excess(group) == 0.0;
        for &node in &region.members {
            if is_sound {
                piece_of[node] = Some(region.master);
            } else if may_lead[node] {
                piece_of[node] = Some(node);
                frontier.push_back(node);
            }
        }
    }
    while let Some(here) = frontier.pop_front() {
        for next in group.neighbours(here) {
            if piece_of[next].is_none() {
                piece_of[next] = piece_of[here];
                frontier.push_back(next);
            }
        }
    }
    let placed = |piece: Option<_>| piece.expect("each domain is connected and has a leader");
    piece_of.into_iter().map(placed).collect()
}

fn best_partner(group: &Group, pieces: &[Piece], piece_of: &[usize], here: usize) -> Option<usize> {
    let mut is_tried = vec![false; pieces.len()];
    is_tried[here] = true;
    let members = pieces[here].members.iter();
    members
        .flat_map(|&member| group.neighbours(member))
        .map(|neighbour| piece_of[neighbour])
        .filter(|&other| !std::mem::replace(&mut is_tried[other], true))
        .map(|other| (pieces[here].gain_with(&pieces[other]), other))
        .filter(|&(gain, _)| gain >= 0.0)
        .min_by(|(a, _), (b, _)| b.total_cmp(a))
        .map(|(_, other)| other)
}
