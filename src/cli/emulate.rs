//! `greylag emulate`.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, ensure};

use super::{Spoken, address, print, show, spaced, versions};
use crate::lab::emulate::{Emulation, Plan, Progress, Report};

/// How many of the pairs that failed in one way are named.
const EXAMPLES: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    /// Where a controller listens, as HOST:PORT or tcp:HOST:PORT. Every switch dials each one given
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:6653", value_parser = controller)]
    controller: Vec<SocketAddr>,
    /// single,N or line,N or tree,DEPTH,FANOUT or ring,N or a GraphML file
    #[arg(long, value_name = "SHAPE", default_value = "line,3", value_parser = plan)]
    topology: Plan,
    /// The one version that the switches speak [default: both]
    #[arg(long, value_name = "VERSION", value_enum)]
    openflow: Option<Spoken>,
    /// How long to keep trying, the controller's start included
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Print only the result, as JSON
    #[arg(long)]
    json: bool,
}

fn controller(text: &str) -> anyhow::Result<SocketAddr> {
    let found = address(text).ok();
    found.context("expected a known host and a port, such as 127.0.0.1:6653 or tcp:127.0.0.1:6653")
}

/// Clap shows only an error's first part, so the causes are joined to it.
fn plan(text: &str) -> Result<Plan, String> {
    text.parse().map_err(|error| format!("{error:#}"))
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let emulation = Emulation {
        plan: args.topology.clone(),
        controllers: BTreeSet::from_iter(args.controller.clone())
            .into_iter()
            .collect(),
        versions: versions(args.openflow),
        timeout: args.timeout,
    };
    if !args.json {
        let (switches, hosts) = (emulation.plan.switches, emulation.plan.hosts.len());
        let plural = if switches == 1 { "" } else { "es" };
        let controllers = spaced(&emulation.controllers);
        print(format!(
            "*** Attaching {switches} switch{plural} and {hosts} hosts to {controllers}"
        ))?;
    }
    let report = emulation.run().context("cannot start the switches")?;
    show(args.json, &report, describe)?;
    ensure!(
        report.passed,
        "{} of {} pings got no answer in {}\n  {}",
        report.failed.len(),
        report.pairs,
        humantime::format_duration(args.timeout),
        reasons(&report).join("\n  ")
    );
    Ok(())
}

fn describe(report: &Report) -> String {
    let failed: BTreeSet<_> = report.failed.iter().map(|it| (it.from, it.to)).collect();
    let row = |from| {
        let mark = |to| match failed.contains(&(from, to)) {
            true => "X".to_owned(),
            false => format!("h{to}"),
        };
        let peers = (1..=report.hosts).filter(|&to| to != from);
        format!("h{from} -> {}", spaced(peers.map(mark)))
    };
    let mut lines = vec!["*** Ping: testing ping reachability".to_owned()];
    lines.extend((1..=report.hosts).map(row));
    lines.push(format!(
        "*** Results: {}% dropped ({}/{} received)",
        (100 * failed.len()).div_ceil(report.pairs),
        report.answered,
        report.pairs
    ));
    if report.passed {
        lines.extend(
            report
                .findings
                .iter()
                .map(|it| format!("*** Warning: {it}")),
        );
    }
    lines.join("\n")
}

fn reasons(report: &Report) -> Vec<String> {
    let ways = [
        (Progress::NoArpReply, "no ARP reply"),
        (Progress::NoEchoReply, "an ARP reply, but no echo reply"),
        (Progress::Untried, "never tried"),
    ];
    let pairs = ways.into_iter().filter_map(|(way, words)| {
        let mut failed = report.failed.iter().filter(|it| it.reason == way);
        let named = failed.by_ref().take(EXAMPLES);
        let named = spaced(named.map(|it| format!("h{}->h{}", it.from, it.to)));
        match failed.count() {
            _ if named.is_empty() => None,
            0 => Some(format!("{words}: {named}")),
            more => Some(format!("{words}: {named} and {more} more")),
        }
    });
    report.findings.iter().cloned().chain(pairs).collect()
}
