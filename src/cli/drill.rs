//! `greylag drill`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};

use super::{print, show, this_executable};
use crate::lab::drill::layout::MOST_NODES;
use crate::lab::drill::report::{Count, Promise, Report};
use crate::lab::drill::{Drill, Fault, Step, format_logs};
use crate::lab::topology::Topology;

#[derive(clap::Args)]
pub struct Args {
    /// How many nodes, each with a switch, in a ring with chords
    #[arg(long, value_name = "N", default_value_t = 5)]
    #[arg(value_parser = clap::value_parser!(u16).range(2..=MOST_NODES as i64))]
    nodes: u16,
    /// A GraphML file to take the nodes and links from instead
    #[arg(long, value_name = "FILE", conflicts_with = "nodes")]
    topology: Option<PathBuf>,
    /// What happens to the master
    #[arg(long, value_enum, default_value_t = Fault::Kill)]
    fault: Fault,
    /// How often followers check on the master [default: 30ms]
    #[arg(long, value_name = "TIME", value_parser = echo_interval)]
    echo_interval: Option<Duration>,
    /// Drill another controller: the command that starts one on 127.0.0.1 and {port}, for node {node}.
    /// The switches are then in a line, unless there is a --topology
    #[arg(long, value_name = "COMMAND", value_parser = super::command_with_port)]
    // Spelt in full, so that clap takes one value rather than a list of them.
    relay: Option<::std::vec::Vec<String>>,
    /// Break nothing, and keep the fleet up until Ctrl-C, to be watched on its dashboard
    #[arg(long, conflicts_with_all = ["fault", "json"])]
    keep: bool,
    /// Print only the result, as JSON
    #[arg(long)]
    json: bool,
}

/// Longer ones would outlast the patience of the switches, and of whoever is watching.
fn echo_interval(text: &str) -> anyhow::Result<Duration> {
    let interval = humantime::parse_duration(text)?;
    let allowed = Duration::from_millis(1)..=Duration::from_secs(1);
    ensure!(allowed.contains(&interval), "expected from 1ms to 1s");
    Ok(interval)
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    ensure!(
        args.relay.is_some() || !args.fault.is_of_controller(),
        "that fault needs --relay"
    );
    let drill = Drill {
        greylag: this_executable()?,
        topology: match &args.topology {
            Some(path) => Topology::load_graphml(path).context(path.display().to_string())?,
            None if args.relay.is_some() => Topology::line(args.nodes.into()),
            None => Topology::ring_with_chords(args.nodes.into()),
        },
        fault: args.fault,
        echo_interval: args.echo_interval,
        relay: args.relay.clone(),
    };
    let tell = |step| {
        if !args.json {
            // If standard output has failed, printing the result says so.
            let _ = print(narrate(step, args.fault));
        }
    };
    if args.keep {
        let Err(error) = drill.keep(tell);
        return Err(error);
    }
    let report = drill.run(tell)?;
    show(args.json, &report, |it| describe(it, drill.promises()))?;
    let broken: Vec<_> = report.broken.keys().map(|it| it.statement()).collect();
    ensure!(broken.is_empty(), "a promise broke: {}", broken.join("; "));
    Ok(())
}

fn narrate(step: Step, fault: Fault) -> String {
    match step {
        Step::Starting {
            nodes,
            switches,
            links,
        } => {
            let plural = if links == 1 { "" } else { "s" };
            format!(
                "Starting {nodes} controllers, and {switches} emulated switches \
                 with {links} link{plural}."
            )
        }
        Step::Sending(master) => {
            format!("Node {master} is master. Sending a running flow, new flows and broadcasts.")
        }
        Step::Up {
            node,
            process,
            http,
        } => format!("Node {node} is at http://{http}/ and `kill -9 {process}` fails it for 5 s."),
        Step::Breaking(node) => match fault {
            Fault::Stop => format!("Stopping node {node} (SIGTERM)."),
            Fault::Kill => format!("Killing node {node} (SIGKILL)."),
            Fault::Freeze => format!("Freezing node {node} (SIGSTOP)."),
            Fault::KillController => format!("Killing node {node}'s controller (SIGKILL)."),
            Fault::FreezeController => format!("Freezing node {node}'s controller (SIGSTOP)."),
            Fault::Partition => format!("Cutting node {node} off from its peers and switches."),
        },
        Step::Returning(node) => {
            let verb = match fault {
                Fault::Stop | Fault::Kill => "Restarting",
                Fault::Freeze => "Thawing",
                Fault::Partition => "Reconnecting",
                Fault::KillController => "Restarting the controller of",
                Fault::FreezeController => "Thawing the controller of",
            };
            format!("{verb} node {node}, which should follow its successor.")
        }
    }
}

fn describe(report: &Report, promises: impl Iterator<Item = Promise>) -> String {
    let (timeline, gaps, packets) = (report.timeline_ms, report.longest_gap_ms, report.packets);
    let elected = match report.new_master {
        Some(node) => format!("elected node {node}"),
        None => "elected".to_owned(),
    };
    let mut events = [
        ("detected", timeline.detected),
        (&elected, timeline.elected),
        ("switches claimed", timeline.switches_claimed),
        ("first new flow", timeline.first_new_flow),
    ];
    let order = |time: Option<f64>| time.unwrap_or(f64::INFINITY);
    events.sort_by(|a, b| order(a.1).total_cmp(&order(b.1)));

    let row = |name: &str, value: String| format!("  {name:<24}{value}");
    let time = |(name, time): (&str, Option<f64>)| match time {
        Some(time) => row(name, format!("{time:>7.1} ms")),
        None => row(name, format!("{:>7}", "never")),
    };
    let loss = |name, Count { sent, lost }| row(name, format!("{lost:>7} of {sent}"));
    let verdict = |promise: Promise| match report.broken.get(&promise) {
        Some(detail) => format!("  BROKEN  {}: {detail}", promise.statement()),
        None => format!("  kept    {}", promise.statement()),
    };

    let mut lines = vec!["\nAfter the fault".to_owned()];
    // With a controller's fault there is a handover, and no election.
    lines.extend(
        events
            .into_iter()
            .filter(|it| it.1.is_some() || !report.fault.is_of_controller())
            .map(time),
    );
    lines.push("\nLongest gap in new flows".to_owned());
    lines.push(time(("with no fault", Some(gaps.no_fault))));
    lines.push(time(("across the fault", Some(gaps.fault))));
    if gaps.afterwards.is_some() {
        lines.push(time(("afterwards", gaps.afterwards)));
    }
    lines.push("\nPackets lost".to_owned());
    lines.push(loss("running flow", packets.running));
    lines.push(loss("new flows", packets.new_flows));
    lines.push(loss("broadcasts", packets.broadcasts));
    lines.push("\nPromises".to_owned());
    lines.extend(promises.map(verdict));
    if !report.logs.is_empty() {
        lines.push(format_logs(&report.logs));
    }
    lines.join("\n")
}
