//! `greylag station`.

use std::io::{Write, stderr};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Context;
use ureq::http::Method;

use super::target::Target;
use super::{print, table};
use crate::daemon::client::Client;
use crate::daemon::http::{DEFAULT_HISTORY, HistoryQuery, MOST_HISTORY, Note, Switchover};
use crate::daemon::station::journal::{self, Line, unix_ms};
use crate::node::StationStatus;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show a machine's state, its services and its partner's state
    Status,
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
}

fn unix_time(text: &str) -> anyhow::Result<f64> {
    let ago = humantime::parse_duration(text)
        .ok()
        .map(|it| (unix_ms() as f64 / 1e3 - it.as_secs_f64()).max(0.0));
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

pub fn run(Args { command, target }: &Args) -> anyhow::Result<()> {
    let client = target.client()?;
    match command {
        Command::Status => {
            let status = client.status()?;
            let station = status
                .station
                .context("this node is not a station; ask one of the pair")?;
            target.show(&station, |it| {
                format!("Node {} {}", status.node, describe(it))
            })
        }
        Command::History(history) => history.run(&client, target),
        Command::Switchover => {
            let done: Switchover =
                client.write(Method::POST, "station/switchover", &Switchover {})?;
            target.show(&done, |_| "The machines have changed places.".to_owned())
        }
        Command::Note { text } => client
            .write::<Note>(Method::POST, "station/notes", &Note { text: text.clone() })
            .map(drop),
    }
}

fn describe(station: &StationStatus) -> String {
    let lasted = Duration::from_secs((unix_ms() as f64 / 1e3 - station.since) as u64);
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
    fn run(&self, client: &Client, target: &Target) -> anyhow::Result<()> {
        let Self {
            since,
            until,
            node,
            limit,
            ..
        } = *self;
        let lines: Vec<Line> = client.get(
            "station/history",
            &HistoryQuery {
                since,
                until,
                node,
                kind: self.kind.clone(),
                limit: Some(limit),
                csv: false,
            },
        )?;
        if lines.len() == limit as usize {
            let _ = writeln!(
                stderr(),
                "These are the newest {limit}; --limit shows more."
            );
        }
        print(if target.json {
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
