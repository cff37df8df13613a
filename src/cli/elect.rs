//! `greylag elect`: one election, offline.

use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::value::RawValue;

use crate::daemon::user_file::{excerpt, lookalike_hint, read_text};
use crate::election::{self, Domain, Election, GATE_DIVISOR, Graph, Measures, Node, NodeId};

const LARGEST_FILE: u64 = 64 << 20;
/// The optimal election keeps ten bytes for each pair of nodes, which is 4 GB for so many.
const MOST_FOR_OPTIMAL: usize = 20_000;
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
struct Input<'a> {
    k: Option<f64>,
    initiator: Option<InputId>,
    #[serde(borrow)]
    nodes: Vec<InputNode<'a>>,
    #[serde(borrow, default)]
    links: Vec<InputLink<'a>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a node, with \"id\", \"l\" and \"C\"")]
struct InputNode<'a> {
    id: InputId,
    #[serde(borrow, rename = "l")]
    load: &'a RawValue,
    #[serde(borrow, rename = "C")]
    capacity: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(expecting = "a link, with \"a\", \"b\" and \"delay\"")]
struct InputLink<'a> {
    a: InputId,
    b: InputId,
    #[serde(borrow)]
    delay: &'a RawValue,
}

/// An id, which a data frame's export may have turned from 1 into 1.0.
#[derive(Clone, Copy)]
struct InputId(NodeId);

impl<'de> Deserialize<'de> for InputId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = <&RawValue>::deserialize(deserializer)?;
        let exact = number(value).filter(|&number| f64::from(number as u16) == number);
        exact
            .map(|number| Self(NodeId(number as u16)))
            .ok_or_else(|| {
                let found = excerpt(value.get());
                de::Error::custom(format!(
                    "a node's id is a whole number from 0 to 65535, not {found}"
                ))
            })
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
    let text = quote_non_finite(read_text(&args.file, LARGEST_FILE).with_context(in_file)?);
    let input = Input::parse(&text).with_context(in_file)?;
    let graph = input.graph(args.election).with_context(in_file)?;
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

impl<'a> Input<'a> {
    fn parse(text: &'a str) -> anyhow::Result<Self> {
        ensure!(!text.trim().is_empty(), "it is empty");
        serde_json::from_str(text).map_err(|error| {
            if error.is_data() {
                return error.into();
            }
            // Column 0 is the end of the line before.
            let line = error.line() - usize::from(error.column() == 0);
            anyhow!("not valid JSON: {error}{}", lookalike_hint(text, line))
        })
    }

    fn graph(&self, election: Election) -> anyhow::Result<Graph> {
        let count = self.nodes.len();
        ensure!(count > 0, "there are no nodes");
        ensure!(
            election != Election::Optimal || count <= MOST_FOR_OPTIMAL,
            "it has {count} nodes, and the optimal election takes up to {MOST_FOR_OPTIMAL}"
        );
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
fn quote_non_finite(mut text: String) -> String {
    for word in ["NaN", "Infinity", "-Infinity"] {
        if !text.contains(word) {
            continue;
        }
        for separator in ["\": ", "\":"] {
            text = text.replace(
                &format!("{separator}{word}"),
                &format!("{separator}\"{word}\""),
            );
        }
    }
    text
}

/// Values stay raw until here, so that a huge list in a number's place takes no memory.
fn number(value: &RawValue) -> Option<f64> {
    serde_json::from_str(value.get()).ok()
}

fn quantity(value: &RawValue) -> anyhow::Result<f64> {
    let number = number(value).filter(|number| (0.0..=LARGEST_NUMBER).contains(number));
    number.with_context(|| {
        let found = excerpt(value.get());
        format!("expected a number from 0 to {LARGEST_NUMBER:e}, not {found}")
    })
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
