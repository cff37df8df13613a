//! `greylag check`: what a fleet file means, or what is wrong with it.

use std::io::{self, Write};
use std::path::PathBuf;

use super::or_dash;
use crate::daemon::fleet::{Capacity, Fleet, NodeConfig};

#[derive(clap::Args)]
pub struct Args {
    /// The fleet file
    file: PathBuf,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let fleet = Fleet::load(&args.file)?;
    let header = [
        "NODE",
        "SWITCH",
        "OPENFLOW",
        "PEER",
        "HTTP",
        "DIAL",
        "CAPACITY",
        "NEIGHBOURS",
    ];
    super::print(format_args!(
        "{} is valid: {} {}, {} election, {}{}.\nA master is lost after {} x {} without an echo.\n\n{}",
        args.file.display(),
        fleet.nodes.len(),
        if fleet.nodes.len() == 1 {
            "node"
        } else {
            "nodes"
        },
        fleet.election.name(),
        if fleet.key.is_some() {
            "with a key"
        } else {
            "no key (loopback only)"
        },
        match fleet.rules.len() {
            0 => String::new(),
            1 => ", 1 rule".to_owned(),
            count => format!(", {count} rules"),
        },
        fleet.echo_misses,
        humantime::format_duration(fleet.echo_interval),
        super::table(header, fleet.nodes.iter().map(|node| row(&fleet, node))),
    ))?;
    for warning in fleet.warnings() {
        writeln!(io::stderr(), "warning: {warning}")?;
    }
    Ok(())
}

fn row(fleet: &Fleet, node: &NodeConfig) -> [String; 8] {
    let neighbours = fleet.neighbours(node.id);
    [
        node.id.to_string(),
        or_dash(node.switch),
        node.openflow.to_string(),
        node.peer.to_string(),
        or_dash(node.http),
        or_dash(node.dial),
        match node.capacity {
            Capacity::Auto => "auto".to_owned(),
            Capacity::PerSecond(rate) => format!("{rate}/s"),
        },
        match neighbours.len() {
            _ if !node.interfaces.is_empty() => {
                let listed = neighbours.iter().map(|id| format!("{id}, "));
                format!(
                    "{}those on {}",
                    listed.collect::<String>(),
                    super::spaced(&node.interfaces)
                )
            }
            0 => "-".to_owned(),
            count if count + 1 == fleet.nodes.len() => "all".to_owned(),
            _ => super::spaced(neighbours),
        },
    ]
}
