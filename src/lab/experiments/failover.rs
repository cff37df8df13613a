//! What a failover costs in time and in messages, with the daemon's own nodes in the simulator.

use std::time::Duration;

use anyhow::{Context, bail};
use fastrand::Rng;

use super::geometry::{Geometry, graph_of, random_nodes};
use super::{Column, Sheet, Trials, pairs};
use crate::election::{Election, Graph};
use crate::lab::sim::{Control, Fault, Layout, MANAGEMENT_NETWORK, World, node_id};
use crate::lab::topology::Topology;

type FaultOf = fn(usize) -> Fault;

const CONTROLS: [(Control, &str); 2] = [(Control::Mesh, "mesh"), (Control::Narrowed, "narrowed")];
const SIZES: [usize; 3] = [15, 25, 35];
const METHODS: [(&str, Election, FaultOf); 4] = [
    ("optimal power cut", Election::Optimal, Fault::PowerOff),
    ("dcne power cut", Election::Dcne, Fault::PowerOff),
    ("optimal kill", Election::Optimal, Fault::Kill),
    ("dcne kill", Election::Dcne, Fault::Kill),
];
const COLUMNS: &[Column] = &[
    Column::mean("Election ms", 1),
    Column::mean("Takeover ms", 1).charted(),
    Column::maximum("Worst ms", 1),
    Column::mean("Bound ms", 1),
    Column::mean("In bound %", 0),
    Column::mean("Outage ms", 1).charted(),
    Column::mean("Messages", 0).charted(),
];
/// A whole number of the periods of everything that idle nodes send.
const WINDOW: Duration = Duration::from_secs(3);

pub fn run(trials: &Trials) -> anyhow::Result<Vec<Sheet>> {
    let mut sheets = CONTROLS.map(|(_, name)| {
        let title = format!("Failover, {name} control: {}", Geometry::USUAL);
        Sheet::new(format!("failover-{name}"), title, "Nodes", COLUMNS)
    });
    trials.repeat(pairs(0..CONTROLS.len(), &SIZES), |(index, size), random| {
        let control = CONTROLS[index].0;
        let nodes = random_nodes(size, random);
        let mut topology = without_cut_nodes(size, random)?;
        if control == Control::Narrowed {
            let links = topology.links.iter_mut();
            links.for_each(|link| link.delay = MANAGEMENT_NETWORK);
        }
        let bound = 3.0 * diameter(&graph_of(&nodes, &topology)) + 10.0;
        let (mut layout, seed) = (Layout::new(topology, control), random.u64(..));
        layout.capacities = nodes.iter().map(|node| node.capacity * 1e3).collect();
        for (method, election, fault) in METHODS {
            layout.election = election;
            let cost = Cost::of(World::new(layout.clone(), seed), fault)
                .with_context(|| format!("{method}, {size} nodes"))?;
            let in_bound = if cost.takeover <= bound { 100.0 } else { 0.0 };
            let Cost {
                election,
                takeover,
                outage,
                messages,
            } = cost;
            let values = [
                election, takeover, takeover, bound, in_bound, outage, messages,
            ];
            sheets[index].record(size, method, values);
        }
        Ok(())
    })?;
    Ok(sheets.into())
}

/// Times are in milliseconds.
struct Cost {
    /// From the winner's detecting the loss to its winning.
    election: f64,
    /// From its detecting the loss to its claiming the last switch.
    takeover: f64,
    /// From the fault to that.
    outage: f64,
    /// Those sent beyond what the survivors send at rest.
    messages: f64,
}

impl Cost {
    fn of(mut world: World, fault: FaultOf) -> anyhow::Result<Self> {
        world.settle()?;
        let failed_at = world.now();
        world.inject(&fault(only_master(&world)?));
        let [busy, idle] = [(); 2].map(|()| {
            let before = world.peer_messages();
            world.run_for(WINDOW);
            (world.peer_messages() - before) as f64
        });
        world.verdict()?;
        if let Some(amiss) = world.masterless() {
            bail!(amiss);
        }

        let winner = only_master(&world)?;
        let failover = world.node(winner).and_then(|node| node.failover());
        let failover = failover.context("the new master recorded no failover")?;
        let times = failover.map_times(|it| world.time_of(winner, it).as_secs_f64() * 1e3);
        let (elected, claimed) = (times.elected.zip(times.claimed))
            .context("the new master has not finished claiming")?;
        Ok(Self {
            election: elected - times.detected,
            takeover: claimed - times.detected,
            outage: claimed - failed_at.as_secs_f64() * 1e3,
            messages: busy - idle,
        })
    }
}

fn only_master(world: &World) -> anyhow::Result<usize> {
    match world.masters()[..] {
        [master] => Ok(master),
        ref masters => bail!("the fleet has {} masters", masters.len()),
    }
}

/// A network that stays in one piece whichever node is master and fails.
fn without_cut_nodes(size: usize, random: &mut Rng) -> anyhow::Result<Topology> {
    let nodes = random_nodes(size, random);
    loop {
        let topology = Geometry::USUAL.scatter(size, random)?;
        let graph = graph_of(&nodes, &topology);
        let holds_without = |it| graph.induced(|id| id != node_id(it)).components().len() == 1;
        if (0..size).all(holds_without) {
            return Ok(topology);
        }
    }
}

/// The longest of the shortest delays, in milliseconds.
fn diameter(graph: &Graph) -> f64 {
    let delays = graph.nodes().map(|node| graph.delays_from(node.id));
    delays.flat_map(|it| it.into_values()).fold(0.0, f64::max)
}
