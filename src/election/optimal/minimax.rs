//! Choosing the master of given members, and judging the result.

use super::group::{DELAY_STEP, Group, LOAD_STEP, load_steps};
use crate::election::{Measures, fits, quantise};

/// A domain, by index into its group.
#[derive(Clone, Debug)]
pub struct Region {
    pub master: usize,
    pub members: Vec<usize>,
}

/// Whether a choice of master heeds capacity.
#[derive(Clone, Copy, PartialEq)]
pub enum Capacity {
    Binding,
    Ignored,
}

/// The load that a controller cannot carry.
pub fn excess(load: f64, capacity: f64) -> f64 {
    if load <= capacity || fits(load, capacity) {
        0.0
    } else {
        load - capacity
    }
}

/// How many times worse than `best` a placement is, in its worse measure and in both together.
pub fn regret(measures: Measures, best: Measures) -> (f64, f64) {
    let (delay, overhead) = (measures.t_max / best.t_max, measures.o_avg / best.o_avg);
    (quantise(delay.max(overhead)), quantise(delay + overhead))
}

impl Region {
    /// Elects the master of `members`, of which there is at least one.
    pub fn elect(group: &Group, members: Vec<usize>, capacity: Capacity) -> Self {
        let candidates = candidates(group, &members, capacity);
        let placements: Vec<_> = candidates
            .into_iter()
            .map(|master| (master, measure(group, [(master, &members[..])])))
            .collect();
        let best = least_of(placements.iter().map(|&(_, measures)| measures));
        let order = placements.into_iter().map(|(master, measures)| {
            let spare = load_steps(group.nodes[master].capacity);
            (regret(measures, best), -spare, master)
        });
        let winner = order.reduce(|best, next| if next < best { next } else { best });
        let (.., master) = winner.expect("a domain has a member");
        Self { master, members }
    }

    pub fn excess(&self, group: &Group) -> f64 {
        let capacity = group.nodes[self.master].capacity;
        excess(group.load_of(&self.members), capacity)
    }
}

/// The fittest of the members that can carry them all, or if none can, of those that come nearest.
fn candidates(group: &Group, members: &[usize], capacity: Capacity) -> Vec<usize> {
    let mut candidates = members.to_vec();
    if capacity == Capacity::Binding {
        let load = group.load_of(members);
        let capacity = |it: usize| group.nodes[it].capacity;
        let greatest = members.iter().map(|&it| capacity(it)).fold(0.0, f64::max);
        if fits(load, greatest) {
            candidates.retain(|&it| fits(load, capacity(it)));
        } else {
            let fall_short = |it| load_steps(capacity(it)) < load_steps(greatest);
            candidates.retain(|&it| !fall_short(it));
        }
    }
    let fittest = candidates.iter().map(|&it| group.nodes[it].fitness).max();
    candidates.retain(|&it| Some(group.nodes[it].fitness) == fittest);
    candidates
}

/// The least Tmax and the least Oavg, wherever each is found.
fn least_of(all: impl Iterator<Item = Measures>) -> Measures {
    let least = all.reduce(|a, b| Measures {
        t_max: a.t_max.min(b.t_max),
        o_avg: a.o_avg.min(b.o_avg),
    });
    least.unwrap_or_default()
}

pub fn measure_all(group: &Group, regions: &[Region]) -> Measures {
    measure(group, regions.iter().map(|it| (it.master, &it.members[..])))
}

/// Neither measure goes below one step. A ratio of next to nothing to nothing would otherwise let
/// a trickle of packets in an idle network outweigh any delay.
fn measure<'a>(group: &Group, domains: impl IntoIterator<Item = (usize, &'a [usize])>) -> Measures {
    let (mut followers, mut longest, mut total_delay, mut overhead) = (0, 0, 0.0, 0.0);
    for (master, members) in domains {
        let (delays, hops) = (group.delays_from(master), group.hops_from(master));
        followers += members.len() - 1;
        for &member in members {
            longest = longest.max(delays[member]);
            total_delay += delays[member] as f64;
            overhead += group.rounded_loads[member] * f64::from(hops[member]);
        }
    }
    let followers = followers.max(1) as f64;
    Measures {
        t_max: (longest as f64 + total_delay / followers).max(1.0) * DELAY_STEP,
        o_avg: (overhead / followers).max(1.0) * LOAD_STEP,
    }
}
