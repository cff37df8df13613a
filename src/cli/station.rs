//! `greylag station`.

use std::io::{Write, stderr};
use std::net::SocketAddr;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Context;

use super::{address, print, table};
use crate::daemon::DEFAULT_HTTP;
use crate::daemon::client::{self, DEFAULT_HISTORY, HistoryQuery, MOST_HISTORY};
use crate::daemon::station::journal::{self, unix_ms};
use crate::node::{StationStatus, SwitchoverError};

#[derive(clap::Args)]
pub struct Args {
    /// The HTTP address of either machine of the pair
    #[arg(long, global = true, value_name = "ADDR", default_value_t = DEFAULT_HTTP, value_parser = address)]
    http: SocketAddr,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show a machine's state, its services and its partner's state
    Status {
        /// Print `station` of /api/v1/status
        #[arg(long)]
        json: bool,
    },
    /// Show what the fleet has reported, oldest first
    History(History),
    /// Make the standby machine the active one
    Switchover,
    /// Add a line of your own to the journal, through any node of the fleet
    Note { text: String },
}

#[derive(clap::Args)]
struct History {
    /// A time ago, such as 2h, or one in UTC, such as "2030-01-31 08:00:00"
    #[arg(long, value_name = "TIME", value_parser = unix_time)]
    since: Option<f64>,
    /// Likewise
    #[arg(long, value_name = "TIME", value_parser = unix_time)]
    until: Option<f64>,
    /// Only what this node reported
    #[arg(long, value_name = "ID")]
    node: Option<u16>,
    /// Only entries of this kind
    #[arg(long, value_parser = journal::KINDS)]
    kind: Option<String>,
    /// Only the newest so many
    #[arg(long, value_name = "N", default_value_t = DEFAULT_HISTORY)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_HISTORY)))]
    limit: u32,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn unix_time(text: &str) -> anyhow::Result<f64> {
    let ago = humantime::parse_duration(text)
        .ok()
        .map(|it| unix_ms(it) as f64 / 1e3);
    let text = &*match text.len() {
        10 => format!("{text} 00:00:00"),
        _ => text.to_owned(),
    };
    let exact = || {
        Some(
            humantime::parse_rfc3339_weak(text)
                .ok()?
                .duration_since(UNIX_EPOCH)
                .ok()?
                .as_secs_f64(),
        )
    };
    ago.or_else(exact)
        .context("expected a time ago, such as 2h, or one in UTC, such as \"2030-01-31 08:00:00\"")
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    match &args.command {
        Command::Status { json } => {
            let status = client::status(args.http)?;
            let station = status.station.ok_or(SwitchoverError::NoStation)?;
            match json {
                true => print(serde_json::to_string_pretty(&station)?),
                false => print(format_args!("Node {} {}", status.node, describe(&station))),
            }
        }
        Command::History(history) => history.run(args.http),
        Command::Switchover => {
            client::switch_over(args.http)?;
            print("The machines have changed places.")
        }
        Command::Note { text } => client::note(args.http, text),
    }
}

fn describe(station: &StationStatus<f64>) -> String {
    let lasted = Duration::from_secs((unix_ms(Duration::ZERO) as f64 / 1e3 - station.since) as u64);
    let partner = station
        .partner
        .map_or("a VRRP router".to_owned(), |id| format!("node {id}"));
    let mut lines = vec![
        format!(
            "has been {} for {}.",
            station.state.name(),
            humantime::format_duration(lasted)
        ),
        format!(
            "partner  {partner}, {}",
            station.partner_state.map_or("silent", |it| it.name())
        ),
        format!(
            "journal  {} entries, {} of them only here",
            station.entries, station.single_copy
        ),
    ];
    lines.extend(station.troubles.iter().map(|it| format!("trouble  {it}")));
    let services = station
        .services
        .iter()
        .map(|(name, state)| [name.clone(), state.clone()]);
    format!(
        "{}\n\n{}",
        lines.join("\n"),
        table(["SERVICE", "STATE"], services)
    )
}

impl History {
    fn run(&self, http: SocketAddr) -> anyhow::Result<()> {
        let Self {
            since,
            until,
            node,
            limit,
            ..
        } = *self;
        let lines = client::history(
            http,
            &HistoryQuery {
                since,
                until,
                node,
                kind: self.kind.clone(),
                limit,
                csv: false,
            },
        )?;
        if lines.len() == limit as usize {
            let _ = writeln!(
                stderr(),
                "These are the newest {limit}; --limit shows more."
            );
        }
        print(if self.json {
            serde_json::to_string(&lines)?
        } else if self.csv {
            journal::csv(&lines).trim_end().to_owned()
        } else {
            let rows = lines.into_iter().map(|it| {
                [
                    it.at,
                    it.node.to_string(),
                    it.kind,
                    it.subject,
                    it.detail.to_string(),
                ]
            });
            table(["AT", "NODE", "KIND", "SUBJECT", "DETAIL"], rows)
        })
    }
}
