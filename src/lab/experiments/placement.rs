//! How well one master is placed, when capacity rules nobody out.

use anyhow::Context;

use super::geometry::{Geometry, random_graph};
use super::{Column, Sheet, Trials};
use crate::election::{Domain, Graph, Measures, Node, NodeId, Weights, brute_force, optimal};

const SIZES: [usize; 4] = [15, 18, 25, 35];
const COLUMNS: &[Column] = &[
    Column::mean("Tmax ms", 3),
    Column::mean("Oavg", 3),
    Column::mean("Tmax % over best", 2).charted(),
    Column::mean("Oavg % over best", 2).charted(),
];

pub fn run(trials: &Trials) -> anyhow::Result<Vec<Sheet>> {
    let title = format!("Placement of one master: {}", Geometry::USUAL);
    let mut sheet = Sheet::new("placement", title, "Nodes", COLUMNS);
    trials.repeat(SIZES, |size, random| {
        let mut graph = random_graph(Geometry::USUAL, size, random)?;
        // Capacity is part of the weight. A walk that it never stops finds the heaviest node.
        let heaviest = Weights::of(&graph).iter().map(|it| it.rank()).max();
        let heaviest = heaviest.context("there are no nodes")?.id;
        let capacity = graph.load_of(graph.nodes().map(|node| node.id));
        for &node in graph.clone().nodes() {
            graph.add_node(Node { capacity, ..node });
        }

        let best = best_possible(&graph).context("there are no nodes")?;
        for (method, Measures { t_max, o_avg }) in [
            ("optimal", Measures::of(&graph, &optimal(&graph))),
            ("dcne", led_by(&graph, heaviest)),
            ("brute force", best),
            ("highest id", led_by(&graph, NodeId(size as u16))),
        ] {
            let over = |value: f64, best: f64| 100.0 * (value / best - 1.0);
            let (t_over, o_over) = (over(t_max, best.t_max), over(o_avg, best.o_avg));
            sheet.record(size, method, [t_max, o_avg, t_over, o_over]);
        }
        Ok(())
    })?;
    Ok(vec![sheet])
}

/// The measures of the whole graph under one master.
pub fn led_by(graph: &Graph, master: NodeId) -> Measures {
    let members = graph.nodes().map(|node| node.id).collect();
    Measures::of(graph, &[Domain { master, members }])
}

/// The least of each measure under one master, though no one master may reach both.
pub fn best_possible(graph: &Graph) -> Option<Measures> {
    let optima = brute_force(graph, &graph.nodes().map(|node| node.id).collect())?;
    Some(Measures {
        t_max: optima.t_max.1.t_max,
        o_avg: optima.o_avg.1.o_avg,
    })
}
