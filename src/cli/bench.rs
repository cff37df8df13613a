//! `greylag bench`.

use std::io::{Write, stderr};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::value_parser;

use super::{
    Spoken, address, command_with_port, make_folder, or_dash, print, show, table, this_executable,
    versions,
};
use crate::daemon::DEFAULT_OPENFLOW;
use crate::lab::bench::compare::{Comparison, Entrant};
use crate::lab::bench::{Bench, Load, Pace, Shape, Times, Wiring, Work, journal, reflector};
use crate::lab::experiments::percentile_chart;

const MOST_HOSTS: u64 = 10_000_000;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// How many PACKET_INs a second are answered with a flow and the frame, and how soon
    Flows(Flows),
    /// How soon a ring's links are all probed, and a flow leads round one that fails
    Discovery(Switches),
    /// How many switches can be connected at once
    Sessions(Switches),
    /// How long new flows stop for when the master of several controllers fails
    Failover {
        #[command(flatten)]
        switches: Switches,
        /// The shell command that breaks the master, with its {address}, {port} or {index} from 1
        #[arg(long, value_name = "COMMAND")]
        fault: String,
        /// The new flows a second [default: 100 for each switch]
        #[arg(long, value_name = "N", value_parser = rate)]
        rate: Option<f64>,
        /// How long to watch for, with the fault after a quarter of it
        #[arg(long, value_name = "TIME", default_value = "4s", value_parser = duration)]
        duration: Duration,
    },
    /// Measure Greylag, the socket limit, ovs-testcontroller and os-ken on this machine
    Compare {
        /// Another controller, as NAME=COMMAND with {port} where it is told its OpenFlow port
        #[arg(long = "with", value_name = "NAME=COMMAND", value_parser = entrant)]
        others: Vec<Entrant>,
        /// The numbers of switches to measure with
        #[arg(long, value_name = "N,N", value_delimiter = ',', default_value = "1,4,16,64", value_parser = value_parser!(u32).range(1..=10_000))]
        switches: Vec<u32>,
        /// Of each measurement
        #[arg(long, value_name = "TIME", default_value = "2s", value_parser = duration)]
        duration: Duration,
        /// The measurements that each figure is the mean of
        #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
        runs: u32,
        /// A folder to write the table and the chart to
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// How many entries a second a station pair acknowledges on a disk, and how soon it reads an hour's
    Journal {
        /// A folder on that disk. It needs 300 bytes for each entry, until the end
        #[arg(value_name = "DIR", default_value = ".")]
        folder: PathBuf,
        /// How many reports, each made once the last is acknowledged
        #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
        batches: u32,
        /// The entries in each
        #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u32).range(1..=1000))]
        batch_size: u32,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Be the socket limit: answer the benchmark's requests, and decide nothing
    Reflect {
        #[arg(value_name = "ADDR", value_parser = address)]
        listen: SocketAddr,
    },
}

#[derive(clap::Args)]
struct Switches {
    /// Where the controller listens. Given several times, each switch connects to all
    #[arg(long = "controller", value_name = "ADDR", default_values_t = [DEFAULT_OPENFLOW], value_parser = address)]
    controllers: Vec<SocketAddr>,
    /// How many switches
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = value_parser!(u32).range(1..=100_000))]
    switches: u32,
    /// The only version that they offer [default: both]
    #[arg(long, value_name = "VERSION", value_enum)]
    openflow: Option<Spoken>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
struct Flows {
    #[command(flatten)]
    switches: Switches,
    /// The hosts on each switch
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = value_parser!(u32).range(2..=65_536))]
    hosts: u32,
    /// The switches of each path. They are wired in lines of so many
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    hops: u32,
    /// The bytes of each frame
    #[arg(long, value_name = "BYTES", default_value_t = 64, value_parser = value_parser!(u16).range(64..=9216))]
    frame_size: u16,
    /// The requests that each switch keeps open
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = value_parser!(u32).range(1..=100_000))]
    in_flight: u32,
    /// Offer so many a second in all instead, whether or not they are answered
    #[arg(long, value_name = "N", conflicts_with = "in_flight", value_parser = rate)]
    rate: Option<f64>,
    /// Have the first switch keep so many open, and measure only the others
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000))]
    flood: Option<u32>,
    /// How long to measure for
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = duration)]
    duration: Duration,
    /// Draw the percentiles, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

fn rate(text: &str) -> anyhow::Result<f64> {
    text.parse()
        .ok()
        .filter(|it| (1.0..=1e8).contains(it))
        .context("expected a number from 1 to 1e8")
}

fn duration(text: &str) -> anyhow::Result<Duration> {
    let allowed = Duration::from_millis(10)..=Duration::from_secs(86_400);
    Some(humantime::parse_duration(text)?)
        .filter(|it| allowed.contains(it))
        .context("expected a time from 10ms to 1day")
}

fn entrant(text: &str) -> anyhow::Result<Entrant> {
    let (name, command) = text.split_once('=').context("expected NAME=COMMAND")?;
    Ok(Entrant {
        name: name.into(),
        command: command_with_port(command)?,
        is_relayed: false,
    })
}

impl Switches {
    fn bench(&self, wiring: Wiring, hosts_each: u32) -> Bench {
        Bench {
            controllers: self.controllers.clone(),
            versions: versions(self.openflow),
            shape: Shape {
                switches: self.switches,
                hosts_each,
                wiring,
            },
            frame_size: 64,
        }
    }
}

fn time(milliseconds: Option<f64>) -> String {
    or_dash(milliseconds.map(|it| format!("{it:.1} ms")))
}

fn discovery(switches: &Switches) -> anyhow::Result<()> {
    ensure!(switches.switches >= 3, "a ring needs at least 3 switches");
    let found = switches.bench(Wiring::Ring, 2).discovery()?;
    show(switches.json, &found, |found| {
        format!(
            "every link probed       {}\nflow round a dead link  {}",
            time(Some(found.discovery_ms)),
            time(found.repair_ms)
        )
    })?;
    ensure!(
        found.repair_ms.is_some(),
        "no flow led over the link, and then round it"
    );
    Ok(())
}

fn sessions(switches: &Switches) -> anyhow::Result<()> {
    let held = switches.bench(Wiring::Lines(1), 2).sessions()?;
    let limit = held
        .limit
        .as_ref()
        .map_or("That is all that were tried.".to_owned(), |it| {
            format!("There were no more: {it}")
        });
    show(switches.json, &held, |held| {
        format!(
            "{} switches stayed connected, after {}.\n{limit}",
            held.sessions,
            time(Some(held.connect_ms))
        )
    })
}

fn failover(
    switches: &Switches,
    fault: &str,
    rate: Option<f64>,
    duration: Duration,
) -> anyhow::Result<()> {
    ensure!(
        switches.controllers.len() > 1,
        "give --controller for each of at least two"
    );
    let rate = rate.unwrap_or(f64::from(switches.switches) * 100.0);
    let found = switches
        .bench(Wiring::Lines(1), 16)
        .failover(rate, duration, fault)?;
    let rows = [
        ("longest gap, with no fault", Some(found.usual_gap_ms)),
        ("longest gap, across it", Some(found.gap_ms)),
        ("first switch claimed", found.first_claim_ms),
        ("last switch claimed", found.last_claim_ms),
    ];
    show(switches.json, &found, |_| {
        rows.map(|(name, value)| format!("{name:<28}{}", time(value)))
            .join("\n")
    })?;
    ensure!(
        found.last_claim_ms.is_some(),
        "some switch had no new master"
    );
    Ok(())
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    match &args.command {
        Command::Flows(flows) => flows.run(),
        Command::Discovery(switches) => discovery(switches),
        Command::Sessions(switches) => sessions(switches),
        Command::Failover {
            switches,
            fault,
            rate,
            duration,
        } => failover(switches, fault, *rate, *duration),
        Command::Compare {
            switches,
            others,
            duration,
            runs,
            out,
        } => {
            if let Some(folder) = out {
                make_folder(folder)?;
            }
            let greylag = &this_executable()?;
            let comparison = Comparison {
                greylag,
                switches,
                others,
                duration: *duration,
                runs: *runs,
            };
            let sheet = comparison.run(|note| _ = writeln!(stderr(), "{note}"))?;
            print(super::experiment::table(&sheet))?;
            out.as_ref().map_or(Ok(()), |folder| sheet.save(folder))
        }
        Command::Journal {
            folder,
            batches,
            batch_size,
            json,
        } => {
            let found = journal::measure(folder, (*batches).into(), (*batch_size).into())?;
            show(*json, &found, |found| {
                format!(
                    "{} entries a second were acknowledged, where the disk's limit is {}.\nAn hour's {} were read in {}.",
                    found.acknowledged_per_second,
                    found.disk_limit_per_second,
                    found.history_entries,
                    time(Some(found.history_ms))
                )
            })
        }
        Command::Reflect { listen } => {
            let Err(error) = reflector::serve(*listen);
            Err(error).with_context(|| format!("cannot serve at {listen}"))
        }
    }
}

impl Flows {
    fn run(&self) -> anyhow::Result<()> {
        let count = self.switches.switches;
        ensure!(
            count.is_multiple_of(self.hops),
            "{count} switches do not make lines of {}",
            self.hops
        );
        ensure!(
            u64::from(count) * u64::from(self.hosts) <= MOST_HOSTS,
            "there may be {MOST_HOSTS} hosts in all"
        );
        ensure!(
            self.flood.is_none() || count > 1,
            "--flood needs a second switch to measure"
        );
        let bench = Bench {
            frame_size: self.frame_size.into(),
            ..self.switches.bench(Wiring::Lines(self.hops), self.hosts)
        };
        let pace = self
            .rate
            .map_or(Pace::InFlight(self.in_flight), Pace::PerSecond);
        let work = bench.work(&Load {
            pace,
            flood: self.flood,
            duration: self.duration,
        })?;
        show(self.switches.json, &work, describe)?;
        if let Some(path) = &self.chart {
            std::fs::write(path, percentile_chart(&work.nanoseconds)?)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        work.check()
    }
}

fn describe(work: &Work) -> String {
    let Times {
        mean,
        p50,
        p90,
        p99,
        p999,
        max,
    } = work.microseconds;
    let times = table(
        ["MEAN", "P50", "P90", "P99", "P99.9", "MAX"],
        [[mean, p50, p90, p99, p999, max].map(|it| format!("{it:.1} µs"))],
    );
    let Work {
        set_ups_per_second,
        flow_mods_per_second,
        set_ups,
        flooded,
        lost,
        ..
    } = work;
    format!(
        "{set_ups_per_second} set-ups and {flow_mods_per_second} FLOW_MODs a second.\n{set_ups} delivered, {flooded} flooded, {lost} lost.\n\n{times}"
    )
}
