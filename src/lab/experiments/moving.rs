//! The paper's two experiments: who replaces a failed master among moving nodes.

use std::time::Duration;

use anyhow::{Context, bail};
use fastrand::Rng;

use super::geometry::{Geometry, graph_of, random_nodes};
use super::placement::{best_possible, led_by};
use super::{Column, Sheet, Trials, pairs};
use crate::election::{
    Backtrack, Domain, Election, GATE_DIVISOR, Graph, Measures, Node, NodeId, Weights, best_master,
    walk,
};
use crate::lab::mobility::{Area, Mobility, Waypoint};

const GEOMETRIES: [Geometry; 2] = [Geometry::USUAL, Geometry::NEAR];
const MOVING_NODES: usize = 18;
/// In seconds.
const FAILURES: [u64; 7] = [0, 20, 40, 60, 80, 100, 120];
const LOST_NODES: [usize; 3] = [15, 25, 35];
/// The mean load of 18 nodes, which any one master can carry.
const CONSTANT_LOAD: f64 = 18.0;
const COLUMNS: &[Column] = &[
    Column::mean("Tmax ms", 3).charted(),
    Column::mean("Oavg", 3).charted(),
    Column::mean("Masters", 2),
    Column::mean("Masterless %", 1),
];

/// One failure, which every method faces alike.
struct Failure {
    before: Graph,
    master: NodeId,
    /// The graph without the master.
    lost: Graph,
    /// The node that was best placed to replace this master at time zero.
    backup: NodeId,
}

pub fn over_time(trials: &Trials) -> anyhow::Result<Vec<Sheet>> {
    let mut sheets = sheets("moving", "18 moving nodes", "Time s");
    trials.repeat(0..GEOMETRIES.len(), |index, random| {
        let nodes = random_nodes(MOVING_NODES, random);
        let failures = fly(GEOMETRIES[index], &nodes, &FAILURES, random)?;
        for (time, failure) in FAILURES.into_iter().zip(failures) {
            failure.record(&mut sheets[index], time as usize);
        }
        Ok(())
    })?;
    Ok(sheets)
}

pub fn against_lost_nodes(trials: &Trials) -> anyhow::Result<Vec<Sheet>> {
    let mut sheets = sheets("lost-nodes", "A failure after 20 s of flight", "Lost nodes");
    let cases = pairs(0..GEOMETRIES.len(), &LOST_NODES);
    trials.repeat(cases, |(index, lost), random| {
        let mut nodes = random_nodes(lost + 1, random);
        let scale = CONSTANT_LOAD / nodes.iter().map(|node| node.load).sum::<f64>();
        nodes.iter_mut().for_each(|node| node.load *= scale);
        for failure in fly(GEOMETRIES[index], &nodes, &[20], random)? {
            failure.record(&mut sheets[index], lost);
        }
        Ok(())
    })?;
    Ok(sheets)
}

fn sheets(name: &str, title: &str, axis: &'static str) -> Vec<Sheet> {
    let sheet = |geometry: Geometry| {
        let name = format!("{name}-{}km", geometry.side / 1e3);
        Sheet::new(name, format!("{title}: {geometry}"), axis, COLUMNS)
    };
    GEOMETRIES.map(sheet).into()
}

/// Draws flights until one leaves the survivors of each failure connected.
fn fly(
    geometry: Geometry,
    nodes: &[Node],
    times: &[u64],
    random: &mut Rng,
) -> anyhow::Result<Vec<Failure>> {
    const DRAWS: usize = 10_000;

    let model = Waypoint {
        area: Area::square(geometry.side),
        speed: 200.0..=300.0,
        pause: Duration::ZERO,
    };
    let duration = Duration::from_secs(*times.last().context("there are no failures")?);
    for _ in 0..DRAWS {
        let flight = Mobility::random_waypoint(nodes.len(), &model, duration, random)?;
        let graph_at = |time| {
            graph_of(
                nodes,
                &flight.topology(Duration::from_secs(time), geometry.range),
            )
        };
        if let Some(failures) = fail_in_turn(graph_at, times) {
            return Ok(failures);
        }
    }
    bail!("none of {DRAWS} flights in a {geometry} stayed connected")
}

/// The master that fails is the node that was best placed at the failure before, or at time zero.
/// It is back by the next, so that every failure has as many survivors.
fn fail_in_turn(graph_at: impl Fn(u64) -> Graph, times: &[u64]) -> Option<Vec<Failure>> {
    let start = graph_at(0);
    let mut best_placed = best_master(&start)?;
    let fail = |&time: &u64| {
        let (before, master) = (graph_at(time), best_placed);
        let lost = before.induced(|id| id != master);
        best_placed = best_master(&before)?;
        let backup = best_master(&start.induced(|id| id != master))?;
        let is_connected = lost.components().len() == 1;
        is_connected.then_some(Failure {
            before,
            master,
            lost,
            backup,
        })
    };
    times.iter().map(fail).collect()
}

impl Failure {
    fn record(&self, sheet: &mut Sheet, point: usize) {
        let lost = &self.lost;
        let elected = |domains: &[Domain]| {
            let served: usize = domains.iter().map(|domain| domain.members.len()).sum();
            let measures = (served > 0).then(|| Measures::of(lost, domains));
            (measures, domains.len(), lost.len() - served)
        };
        let single = |measures| (Some(measures), 1, 0);
        for (method, (measures, masters, masterless)) in [
            ("optimal", elected(&Election::Optimal.run(lost))),
            ("dcne repaired", elected(&Election::Dcne.run(lost))),
            ("brute force", (best_possible(lost), 1, 0)),
            ("dcne published", elected(as_published(lost).as_slice())),
            ("backup", single(led_by(lost, self.backup))),
            ("before failure", single(led_by(&self.before, self.master))),
        ] {
            let values = [
                measures.map(|it| it.t_max),
                measures.map(|it| it.o_avg),
                Some(masters as f64),
                Some(100.0 * masterless as f64 / lost.len() as f64),
            ];
            sheet.record(point, method, values);
        }
    }
}

/// One walk, from the best node that passes the gate. It may miss nodes, or never start.
fn as_published(lost: &Graph) -> Option<Domain> {
    let weights = Weights::of(lost);
    let passing = weights.iter().filter(|it| it.passes_gate(GATE_DIVISOR));
    let initiator = passing.map(|it| it.rank()).max()?.id;
    let walk = walk(lost, &weights, initiator, Backtrack::HighestWeight)?;
    Some(walk.outcome.into_domain())
}
