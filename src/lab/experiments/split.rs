//! How a network too large for one master is divided.

use super::geometry::{Geometry, random_graph};
use super::{Column, Sheet, Trials};
use crate::election::{Election, Graph, Measures, fits};

const SIZES: [usize; 3] = [75, 100, 150];
const COLUMNS: &[Column] = &[
    Column::mean("Domains", 2).charted(),
    Column::mean("Tmax ms", 2).charted(),
    Column::mean("Oavg", 2).charted(),
    Column::maximum("Fullest master %", 1),
];

pub fn run(trials: &Trials) -> anyhow::Result<Vec<Sheet>> {
    let title = format!("Splitting into domains: {}", Geometry::WIDE);
    let mut sheet = Sheet::new("split", title, "Nodes", COLUMNS);
    trials.repeat(SIZES, |size, random| {
        let graph = random_graph(Geometry::WIDE, size, random)?;
        for election in Election::ALL {
            let domains = election.run(&graph);
            let Measures { t_max, o_avg } = Measures::of(&graph, &domains);
            let fullness = domains.iter().filter_map(|domain| {
                let load = graph.load_of(domain.members.iter().copied());
                Some(100.0 * load / graph.node(domain.master)?.capacity)
            });
            let values = [
                domains.len() as f64,
                t_max,
                o_avg,
                fullness.fold(0.0, f64::max),
            ];
            sheet.record(size, election.name(), values);
        }
        sheet.record(size, "lower bound", [fewest_domains(&graph) as f64]);
        Ok(())
    })?;
    Ok(vec![sheet])
}

/// How many of the greatest capacities it takes to cover the load, wherever they are.
fn fewest_domains(graph: &Graph) -> usize {
    let load = graph.load_of(graph.nodes().map(|node| node.id));
    let mut capacities: Vec<_> = graph.nodes().map(|node| node.capacity).collect();
    capacities.sort_by(|a, b| b.total_cmp(a));
    let is_enough = |&count: &usize| fits(load, capacities[..count].iter().sum());
    (1..graph.len()).find(is_enough).unwrap_or(graph.len())
}
