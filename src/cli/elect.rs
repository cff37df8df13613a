//! `greylag elect`: one election, offline.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use crate::election::{self, Domain, Election, GATE_DIVISOR, Graph, Measures, Node, NodeId};

/// Weights are compared in billionths, which must fit 64 bits.
const LARGEST_NUMBER: f64 = 1e9;

const INPUT_HELP: &str = r#"The file gives each node's load l and capacity C in packets per millisecond, and each
link's delay in milliseconds. "initiator" (who starts) and "k" (the gate's divisor, 3) are optional,
and only dcne reads them.

  {"nodes": [{"id": 1, "l": 0.5, "C": 20}, {"id": 2, "l": 1.5, "C": 30}],
   "links": [{"a": 1, "b": 2, "delay": 0.75}]}"#;

#[derive(clap::Args)]
#[command(after_help = INPUT_HELP)]
pub struct Args {
    /// The graph
    #[arg(value_name = "FILE.json")]
    file: PathBuf,
    /// How to choose the masters
    #[arg(long, value_enum, default_value_t)]
    election: Election,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "an object with \"nodes\" and \"links\""
)]
struct Input {
    k: Option<f64>,
    initiator: Option<InputId>,
    nodes: Vec<InputNode>,
    #[serde(default)]
    links: Vec<InputLink>,
}

#[derive(Deserialize)]
#[serde(expecting = "a node, with \"id\", \"l\" and \"C\"")]
struct InputNode {
    id: InputId,
    #[serde(rename = "l")]
    load: serde_json::Value,
    #[serde(rename = "C")]
    capacity: serde_json::Value,
}

#[derive(Deserialize)]
#[serde(expecting = "a link, with \"a\", \"b\" and \"delay\"")]
struct InputLink {
    a: InputId,
    b: InputId,
    delay: serde_json::Value,
}

/// An id, which a data frame's export may have turned from 1 into 1.0.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "serde_json::Value")]
struct InputId(NodeId);

impl TryFrom<serde_json::Value> for InputId {
    type Error = String;

    fn try_from(value: serde_json::Value) -> Result<Self, String> {
        let exact = value
            .as_f64()
            .filter(|&number| f64::from(number as u16) == number);
        exact
            .map(|number| Self(NodeId(number as u16)))
            .ok_or_else(|| format!("a node's id is a whole number from 0 to 65535, not {value}"))
    }
}

#[derive(Serialize)]
struct Report {
    domains: Vec<Domain>,
    #[serde(flatten)]
    measures: Measures,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let in_file = || args.file.display().to_string();
    let input = Input::read(&args.file).with_context(in_file)?;
    let graph = input.graph().with_context(in_file)?;
    let initiator = input.initiator.map(|InputId(id)| id);
    let domains = match args.election {
        Election::Optimal => election::optimal(&graph),
        Election::Dcne => election::dcne(&graph, initiator, input.k.unwrap_or(GATE_DIVISOR)),
    };
    let report = Report {
        measures: Measures::of(&graph, &domains),
        domains,
    };
    super::print(if args.json {
        serde_json::to_string(&report)?
    } else {
        report.table(&graph)
    })
}

impl Input {
    fn read(path: &Path) -> anyhow::Result<Self> {
        let text = fs::read_to_string(path)?;
        let text = text.trim_start_matches('\u{feff}');
        match serde_json::from_str(&quote_non_finite(text)) {
            Err(error) if !error.is_data() => Err(error).context("not valid JSON"),
            parsed => Ok(parsed?),
        }
    }

    fn graph(&self) -> anyhow::Result<Graph> {
        ensure!(!self.nodes.is_empty(), "there are no nodes");
        let mut graph = Graph::new();
        for InputNode {
            id: InputId(id),
            load,
            capacity,
        } in &self.nodes
        {
            ensure!(!graph.contains(*id), "node {id} is listed twice");
            graph.add_node(Node {
                id: *id,
                load: quantity(load).with_context(|| format!("node {id}: l"))?,
                capacity: quantity(capacity).with_context(|| format!("node {id}: C"))?,
                fitness: 0,
            });
        }
        for InputLink {
            a: InputId(a),
            b: InputId(b),
            delay,
        } in &self.links
        {
            for end in [a, b] {
                ensure!(graph.contains(*end), "link {a}-{b}: there is no node {end}");
            }
            let delay = quantity(delay).with_context(|| format!("link {a}-{b}: delay"))?;
            graph.add_link(*a, *b, delay);
        }
        if let Some(InputId(id)) = self.initiator {
            ensure!(graph.contains(id), "initiator: there is no node {id}");
        }
        if let Some(k) = self.k {
            ensure!(k > 0.0, "k: expected a number above 0, not {k}");
        }
        Ok(graph)
    }
}

/// Python writes `NaN` and `Infinity` bare, which is not JSON. As strings they get as far as the
/// check that can name their node.
fn quote_non_finite(text: &str) -> String {
    let mut quoted = text.to_owned();
    for word in ["NaN", "Infinity", "-Infinity"] {
        for separator in ["\": ", "\":"] {
            quoted = quoted.replace(
                &format!("{separator}{word}"),
                &format!("{separator}\"{word}\""),
            );
        }
    }
    quoted
}

fn quantity(value: &serde_json::Value) -> anyhow::Result<f64> {
    let number = value
        .as_f64()
        .filter(|number| (0.0..=LARGEST_NUMBER).contains(number));
    number.with_context(|| format!("expected a number from 0 to {LARGEST_NUMBER:e}, not {value}"))
}

impl Report {
    fn table(&self, graph: &Graph) -> String {
        let rows = self.domains.iter().map(|Domain { master, members }| {
            let node = graph
                .node(*master)
                .expect("a master is a node of its graph");
            [
                master.to_string(),
                format!("{:.3}", graph.load_of(members.iter().copied())),
                format!("{:.3}", node.capacity),
                super::spaced(members),
            ]
        });
        let table = super::table(["MASTER", "LOAD", "CAPACITY", "MEMBERS"], rows);
        let Measures { t_max, o_avg } = self.measures;
        format!("{table}\n\nTmax {t_max:.3} ms\nOavg {o_avg:.3} packet-hops/ms")
    }
}
