//! How long `optimal` takes to work out, which every lost node spends before a failover can go on.

use std::hint::black_box;
use std::time::Instant;

use super::geometry::{Geometry, graph_of, random_nodes};
use super::{Column, Sheet, Trials, pairs};
use crate::election::{Node, optimal};
use crate::lab::topology::Topology;

const SIZES: [usize; 4] = [18, 100, 300, 1000];
const COLUMNS: &[Column] = &[
    Column::mean("Mean ms", 3).charted(),
    Column::maximum("Worst ms", 3).charted(),
    Column::mean("Domains", 1),
];

pub fn run(trials: &Trials) -> anyhow::Result<Vec<Sheet>> {
    let title = "The time to work out the optimal election";
    let mut sheet = Sheet::new("speed", title, "Nodes", COLUMNS);
    let shapes = [("mesh", "idle mesh"), ("flat", "idle flat")];
    trials.repeat(pairs(SIZES, &shapes), |(size, names), random| {
        let topology = if names == shapes[0] {
            // As dense at each size as 100 nodes in the wide square.
            let side = Geometry::WIDE.side * (size as f64 / 100.0).sqrt();
            Geometry {
                side,
                ..Geometry::WIDE
            }
            .scatter(size, random)?
        } else {
            Topology::full_mesh(size)
        };
        let loaded = random_nodes(size, random);
        let idle = loaded.iter().map(|&it| Node { load: 0.0, ..it }).collect();
        for (name, nodes) in [(names.0, loaded), (names.1, idle)] {
            let graph = graph_of(&nodes, &topology);
            let start = Instant::now();
            let domains = black_box(optimal(&graph)).len();
            let took = start.elapsed().as_secs_f64() * 1e3;
            sheet.record(size, name, [took, took, domains as f64]);
        }
        Ok(())
    })?;
    Ok(vec![sheet])
}
