//! Keeps the timeline of masters and failovers, and measures how well the masters are placed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::report::{Entry, Event, Placement, Report};
use crate::election::{self, Domain, Graph, Measures};
use crate::lab::sim::{Promise, World, node_id, platform_of};
use crate::node::{Cause, NodeRole};

pub struct Watch {
    pub report: Report,
    /// Each switch's master, when last all had one.
    switch_masters: Vec<Option<usize>>,
    masters: BTreeSet<usize>,
    changed_at: Duration,
    /// Since when some switch in reach has had no master.
    gap_since: Option<Duration>,
    /// When each node detected the last failover of its that is on the timeline.
    failovers: BTreeMap<usize, Instant>,
    /// Since when nothing has happened that could rightly depose a master.
    pub calm_since: Option<Duration>,
}

/// Each switch's master, unless one that a node could reach has none.
fn switch_masters(world: &World) -> Option<Vec<Option<usize>>> {
    let platforms = 0..world.layout().platforms();
    let master_of = |switch| {
        let is_serving = |&node: &usize| {
            world.talks_to(node, switch)
                && world.node(node).map(|it| it.role()) == Some(NodeRole::Master)
        };
        let master = world.master_of(switch).filter(is_serving);
        let is_in_reach = || platforms.clone().any(|node| world.reaches(node, switch));
        (master.is_some() || !is_in_reach()).then_some(master)
    };
    platforms.clone().map(master_of).collect()
}

impl Watch {
    pub fn new() -> Self {
        Self {
            report: Report::default(),
            switch_masters: Vec::new(),
            masters: BTreeSet::new(),
            changed_at: Duration::ZERO,
            gap_since: Some(Duration::ZERO),
            failovers: BTreeMap::new(),
            calm_since: None,
        }
    }

    pub fn note(&mut self, world: &World, what: impl ToString) {
        let (at, what) = (world.now(), what.to_string());
        let event = Event::Script { what };
        self.report.timeline.push(Entry { at, event });
    }

    /// For how long some switch has been without a master.
    pub fn gap(&self, world: &World) -> Option<Duration> {
        self.gap_since.map(|since| world.now() - since)
    }

    /// For how long every switch has had the master that it has.
    pub fn steady_for(&self, world: &World) -> Duration {
        let since = self.gap_since.map_or(self.changed_at, |_| world.now());
        world.now() - since
    }

    /// Yields whether there are other masters than before.
    pub fn glance(&mut self, world: &mut World) -> bool {
        let Some(switch_masters) = switch_masters(world) else {
            self.gap_since.get_or_insert(world.now());
            return false;
        };
        let gap = self.gap(world);
        if gap.is_none() && switch_masters == self.switch_masters {
            return false;
        }
        let masters = switch_masters.iter().flatten().copied().collect();
        let has_changed = masters != self.masters;
        (self.switch_masters, self.masters) = (switch_masters, masters);
        (self.changed_at, self.gap_since) = (world.now(), None);
        self.report.timeline.push(Entry {
            at: world.now(),
            event: Event::Masters {
                domains: self.domains(),
                gap: gap.unwrap_or_default(),
            },
        });
        self.collect_failovers(world);
        has_changed
    }

    fn domains(&self) -> Vec<Domain> {
        let domain = |&master: &usize| {
            let held = (0..self.switch_masters.len())
                .filter(|&it| self.switch_masters[it] == Some(master));
            Domain {
                master: node_id(master),
                members: held.map(node_id).collect(),
            }
        };
        self.masters.iter().map(domain).collect()
    }

    /// Asks each master about the last failover that it won.
    pub fn collect_failovers(&mut self, world: &mut World) {
        let masters = world.masters();
        for &master in &masters {
            let failover = world.node(master).and_then(|it| it.failover());
            let Some(failover) = failover else { continue };
            let Some((elected, claimed)) = failover.elected.zip(failover.claimed) else {
                continue;
            };
            if self.failovers.insert(master, failover.detected) == Some(failover.detected) {
                continue;
            }
            let at = world.time_of(master, failover.detected);
            if let Some(from) = failover.from
                && failover.cause == Cause::Silent
                && self.calm_since.is_some_and(|since| since <= at)
                && !masters.contains(&platform_of(from))
            {
                let how = format!("node {} deposed node {from}, with no fault", master + 1);
                world.report(Promise::Calm, how);
            }
            let event = Event::Failover {
                from: failover.from,
                to: node_id(master),
                cause: failover.cause,
                elected: elected - failover.detected,
                claimed: claimed - failover.detected,
            };
            self.report.timeline.push(Entry { at, event });
        }
    }

    /// Takes Tmax and Oavg over the control network as it is now.
    pub fn measure(&mut self, world: &World, loads: &[f64]) {
        self.report.overloaded_s += u64::from(world.overloaded().is_some());
        let mut graph = Graph::new();
        for (platform, &load) in loads.iter().enumerate() {
            graph.add_node(election::Node {
                id: node_id(platform),
                load,
                capacity: world.layout().capacities[platform],
                fitness: 0,
            });
        }
        for a in 0..loads.len() {
            for b in world.layout().neighbours(a) {
                if let Some(way) = world.fabric.stream_way(a, b) {
                    graph.add_link(node_id(a), node_id(b), way.delay.as_secs_f64() * 1e3);
                }
            }
        }
        let (at, measures) = (world.now(), Measures::of(&graph, &self.domains()));
        if self.gap_since.is_none() && !self.masters.is_empty() && measures.t_max.is_finite() {
            self.report.placement.push(Placement { at, measures });
        }
    }
}
