//! Runs a single scenario, and prints its report.

use std::env;

use anyhow::{Context, bail};
use serde::Serialize;

use super::options::Args;
use super::{REPLAY, counted, name_of, progress_bar, start_logging};
use crate::cli::{print, table};
use crate::election::{Domain, Measures};
use crate::lab::sim::platform_of;
use crate::lab::sim::scenario::report::{
    Count, Entry, Event, LinkTraffic, Placement, Rates, Report,
};
use crate::lab::sim::scenario::{Movement, Scenario};
use crate::node::Cause;

#[derive(Serialize)]
struct Json<'a> {
    /// Their names, in order of id.
    nodes: Vec<&'a str>,
    links: usize,
    control: String,
    election: String,
    #[serde(flatten)]
    report: &'a Report,
    replay: &'a str,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (scenario, replay) = (args.scenario()?, replay_command());
    if args.print_links {
        return print_links(&scenario);
    }
    if args.log {
        start_logging()?;
    }
    REPLAY.set(Some(replay.clone()));
    let bar = progress_bar(scenario.duration.as_secs(), "simulated seconds", args.log);
    let report = scenario.run(|now| bar.set_position(now.as_secs()));
    bar.finish_and_clear();

    let (layout, topology) = (&scenario.layout, &scenario.layout.topology);
    print(match args.json {
        true => serde_json::to_string_pretty(&Json {
            nodes: topology.nodes.iter().map(|it| it.name.as_str()).collect(),
            links: topology.links.len(),
            control: name_of(layout.control),
            election: name_of(layout.election),
            report: &report,
            replay: &replay,
        })?,
        false => describe(&scenario, &report, args.topology.is_some()),
    })?;
    if let Some(breach) = report.breach {
        bail!("{breach}\nreplay: {replay}");
    }
    Ok(())
}

/// Nothing but the arguments decides what happens.
fn replay_command() -> String {
    let quote = |word: String| shlex::try_quote(&word).map_or(word.clone(), String::from);
    let words = env::args_os().skip(1);
    let words: Vec<_> = words.map(|it| quote(it.display().to_string())).collect();
    format!("greylag {}", words.join(" "))
}

fn describe(scenario: &Scenario, report: &Report, has_names: bool) -> String {
    let (layout, topology) = (&scenario.layout, &scenario.layout.topology);
    let domain = |Domain { master, members }: &Domain| {
        let name = has_names.then(|| format!(" ({})", topology.nodes[platform_of(*master)].name));
        let (name, count) = (name.unwrap_or_default(), members.len());
        let plural = if count == 1 { "" } else { "es" };
        format!("node {master}{name} has {count} switch{plural}")
    };
    let entry = |Entry { at, event }: &Entry| {
        format!("{:>10.4} s  {}", at.as_secs_f64(), narrate(event, domain))
    };
    let mut lines = vec![format!(
        "{} and {}{}, with {} control and the {} election.\n",
        counted(layout.platforms(), "node"),
        counted(topology.links.len(), "link"),
        scenario.movement.as_ref().map_or("", |_| " ever in range"),
        name_of(layout.control),
        name_of(layout.election),
    )];
    lines.extend(report.timeline.iter().map(entry));
    lines.push(format!("\n{}", delivery(report)));
    lines.extend(placement(&report.placement).map(|table| format!("\n{table}")));
    lines.extend(
        report
            .link_bytes_per_s
            .map(|it| format!("\n{}", link_traffic(it))),
    );
    let seconds = report.simulated.min(scenario.duration).as_secs_f64();
    let rate = report.peer_messages as f64 / seconds / layout.platforms() as f64;
    lines.push(format!(
        "\n{} of masters. {} peer messages, {rate:.1} a second from each node.",
        counted(report.master_changes, "change"),
        report.peer_messages,
    ));
    if report.overloaded_s > 0 {
        lines.push(format!(
            "A master was overloaded for {} s.",
            report.overloaded_s
        ));
    }
    lines.extend(report.breach.is_none().then(|| "No promise broke.".into()));
    lines.join("\n")
}

fn narrate(event: &Event, describe_domain: impl Fn(&Domain) -> String) -> String {
    match event {
        Event::Script { what } => what.clone(),
        Event::Masters { domains, .. } if domains.is_empty() => {
            "no running node reaches a switch".to_owned()
        }
        Event::Masters { domains, gap } => {
            let domains: Vec<_> = domains.iter().map(describe_domain).collect();
            match gap.is_zero() {
                true => domains.join(", "),
                false => format!("{}, after a gap of {gap:.1?}", domains.join(", ")),
            }
        }
        Event::Failover {
            from,
            to,
            cause,
            elected,
            claimed,
        } => {
            let old = from.map_or("its master".to_owned(), |it| format!("node {it}"));
            let finding = match cause {
                Cause::Silent => format!("finds {old} silent"),
                Cause::Gone => format!("finds {old} gone"),
                Cause::Unreached => "finds a switch with no master".to_owned(),
            };
            format!("node {to} {finding}: elected in {elected:.1?}, all claimed in {claimed:.1?}")
        }
    }
}

fn delivery(Report { delivery, .. }: &Report) -> String {
    let row = |(name, Count { sent, delivered }): (&str, Count)| {
        let lost = sent - delivered;
        [name.to_owned(), sent.to_string(), lost.to_string()]
    };
    let kinds = [
        ("running flows", delivery.running_flows),
        ("random pairs", delivery.random_pairs),
        ("broadcast copies", delivery.broadcasts),
    ];
    table(["TRAFFIC", "SENT", "LOST"], kinds.map(row))
}

fn link_traffic(LinkTraffic { mean, busiest }: LinkTraffic) -> String {
    let row = |(
        name,
        Rates {
            hails,
            peers,
            switches,
        },
    ): (&str, Rates)| {
        let [hails, peers, switches, all] =
            [hails, peers, switches, hails + peers + switches].map(|it| format!("{it:.0}"));
        [name.to_owned(), hails, peers, switches, all]
    };
    let rows = [("mean link", mean), ("busiest link", busiest)].map(row);
    table(
        ["CONTROL (BYTES/S)", "HAILS", "PEERS", "SWITCHES", "ALL"],
        rows,
    )
}

/// For a lab that moves real platforms as the simulator would.
fn print_links(scenario: &Scenario) -> anyhow::Result<()> {
    let movement = scenario.movement.as_ref();
    let Movement { mobility, range } =
        movement.context("--print-links needs --waypoint or --trace")?;
    for at in Movement::steps(scenario.duration) {
        let positions = mobility.positions(at).into_iter().map(|it| [it.x, it.y]);
        let links = mobility.links(at, *range).into_iter();
        let links = links.map(|it| (it.a + 1, it.b + 1, it.delay.as_secs_f64() * 1e3));
        print(serde_json::json!({
            "at_s": at.as_secs_f64(),
            "positions": positions.collect::<Vec<_>>(),
            "links": links.collect::<Vec<_>>(),
        }))?;
    }
    Ok(())
}

fn placement(samples: &[Placement]) -> Option<String> {
    let last = samples.last()?.measures;
    let row = |name: &str, measure: fn(Measures) -> f64| {
        let values = || samples.iter().map(|it| measure(it.measures));
        let mean = values().sum::<f64>() / samples.len() as f64;
        let figures = [mean, values().fold(0.0, f64::max), measure(last)];
        let [mean, worst, last] = figures.map(|it| format!("{it:.3}"));
        [name.to_owned(), mean, worst, last]
    };
    let rows = [
        row("Tmax (ms)", |it| it.t_max),
        row("Oavg (hops/s)", |it| it.o_avg),
    ];
    Some(table(["PLACEMENT", "MEAN", "WORST", "LAST"], rows))
}
