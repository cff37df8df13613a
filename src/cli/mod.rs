//! The commands, and what they print.

mod bench;
mod check;
mod doctor;
mod drill;
mod elect;
mod emulate;
mod experiment;
mod handover;
mod init;
mod lists;
mod manual;
mod reload;
mod rule;
mod run;
mod run_as;
mod sim;
mod station;
mod status;
mod target;

use std::io::{self, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::{Parser, Subcommand};
use comfy_table::{Row, Table, presets};
use serde::Serialize;

use crate::daemon::http::{EventsQuery, FlowsQuery, HostsQuery, PathQuery, PortsQuery};
use crate::node::AppMaker;
use crate::wire::openflow::{Version, Versions};

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a controller
    Run(run::Args),
    /// Show a running node's role, domain and switches
    Status(status::Args),
    /// List the fleet's nodes, with their roles and loads
    Nodes(lists::Args<lists::All>),
    /// List the network's switches
    Switches(lists::Args<lists::All>),
    /// List the switches' ports
    Ports(lists::Args<PortsQuery>),
    /// List the links between switches
    Links(lists::Args<lists::All>),
    /// List the hosts, and where they are
    Hosts(lists::Args<HostsQuery>),
    /// List a switch's flows
    Flows(lists::Args<FlowsQuery>),
    /// Show the way between two hosts
    Path(lists::Args<PathQuery>),
    /// List the changes of master, and why each node won
    Failovers(lists::Args<lists::All>),
    /// Print each change in the fleet as it happens
    Events(lists::Args<EventsQuery>),
    /// Allow, drop or limit traffic, or add a static flow
    Rule(rule::Args),
    /// Have the nodes read their fleet files again
    Reload(reload::Args),
    /// Look for mistakes in the local Open vSwitch and the fleet, and say how to mend them
    Doctor(doctor::Args),
    /// Move the master to another node, without a gap
    Handover(handover::Args),
    /// Show and drive a ground station's hot-standby pair
    Station(station::Args),
    /// Break a fleet's master under traffic, on emulated switches, and time the failover
    Drill(drill::Args),
    /// Attach emulated switches and hosts to any controller, and ping between all the hosts
    Emulate(emulate::Args),
    /// Measure any OpenFlow controller under load
    Bench(Box<bench::Args>),
    /// Print a fleet file to start from
    Init(init::Args),
    /// Say what a fleet file means, or what is wrong with it
    Check(check::Args),
    /// Run one election offline, on a graph read from a JSON file
    Elect(elect::Args),
    /// Compare the elections on random networks, with tables and charts
    Experiment(experiment::Args),
    /// Simulate a fleet on a virtual clock, and check its promises
    Sim(Box<sim::Args>),
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Write the man pages to a folder
    Man { folder: PathBuf },
    #[command(hide = true)]
    RunAs(run_as::Args),
}

impl Command {
    fn run(self, app: &AppMaker) -> anyhow::Result<()> {
        match self {
            Self::Run(args) => run::run(&args, app),
            Self::Status(args) => status::run(&args),
            Self::Nodes(args) => lists::nodes(&args),
            Self::Switches(args) => lists::switches(&args),
            Self::Ports(args) => lists::ports(&args),
            Self::Links(args) => lists::links(&args),
            Self::Hosts(args) => lists::hosts(&args),
            Self::Flows(args) => lists::flows(&args),
            Self::Path(args) => lists::path(&args),
            Self::Failovers(args) => lists::failovers(&args),
            Self::Events(args) => lists::events(&args),
            Self::Rule(args) => rule::run(&args),
            Self::Reload(args) => reload::run(&args),
            Self::Doctor(args) => doctor::run(&args),
            Self::Completions { shell } => manual::completions(shell),
            Self::Man { folder } => manual::man(&folder),
            Self::Handover(args) => handover::run(&args),
            Self::Station(args) => station::run(&args),
            Self::RunAs(args) => run_as::run(&args),
            Self::Drill(args) => drill::run(&args),
            Self::Emulate(args) => emulate::run(&args),
            Self::Bench(args) => bench::run(&args),
            Self::Init(args) => init::run(&args),
            Self::Check(args) => check::run(&args),
            Self::Elect(args) => elect::run(&args),
            Self::Experiment(args) => experiment::run(&args),
            Self::Sim(args) => sim::run(&args),
        }
    }
}

/// The command line's grammar.
pub fn grammar() -> clap::Command {
    <Cli as clap::CommandFactory>::command()
}

/// Runs the command named on the command line.
pub fn main(app: AppMaker) -> ExitCode {
    match Cli::parse().command.run(&app) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // This form gives the causes on one line, and never a backtrace. If standard error is
            // closed too, the exit code is all that is left to say it with.
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Reads a host and a port, as an option gives them or a browser shows them.
fn address(text: &str) -> anyhow::Result<SocketAddr> {
    let text = text
        .trim_start_matches("tcp:")
        .trim_start_matches("http://")
        .trim_end_matches('/');
    let found = text.to_socket_addrs().into_iter().flatten().min();
    found.context("expected a known host and a port, such as 127.0.0.1:9653")
}

/// Reads the command that starts a controller.
fn command_with_port(text: &str) -> anyhow::Result<Vec<String>> {
    let words = shlex::split(text).context("a quote is not closed")?;
    anyhow::ensure!(
        words.iter().any(|it| it.contains("{port}")),
        "it must have {{port}} where the controller is told its OpenFlow port"
    );
    Ok(words)
}

/// The one version of OpenFlow that emulated switches are to speak.
#[derive(Clone, Copy, clap::ValueEnum)]
enum Spoken {
    #[value(name = "1.3")]
    V1_3,
    #[value(name = "1.4")]
    V1_4,
}

fn versions(only: Option<Spoken>) -> Versions {
    match only {
        Some(Spoken::V1_3) => Versions::only(Version::V1_3),
        Some(Spoken::V1_4) => Versions::only(Version::V1_4),
        None => Versions::SUPPORTED,
    }
}

fn this_executable() -> anyhow::Result<PathBuf> {
    std::env::current_exe().context("cannot find this executable")
}

fn make_folder(folder: &Path) -> anyhow::Result<()> {
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))
}

/// Prints a line. Unlike `println!`, it lets the reader leave early, as `head` does.
fn print(text: impl std::fmt::Display) -> anyhow::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(anyhow::Error::new(error).context("cannot write to standard output"))
        }
        _ => Ok(()),
    }
}

/// Prints a command's result, as JSON or in words.
fn show<T: Serialize>(
    json: bool,
    result: &T,
    describe: impl FnOnce(&T) -> String,
) -> anyhow::Result<()> {
    print(match json {
        true => serde_json::to_string_pretty(result)?,
        false => describe(result),
    })
}

/// Aligned columns with no borders, which `awk` and `grep` can read too.
fn borderless(header: impl Into<Row>, rows: impl IntoIterator<Item = impl Into<Row>>) -> Table {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(header)
        .add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table
}

/// Cells may hold what a switch or a host chose, so control characters are masked.
fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let masked = |row: [String; N]| row.map(|it| it.replace(char::is_control, "?"));
    borderless(header, rows.into_iter().map(masked)).trim_fmt()
}

fn spaced(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(" ")
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

/// A value as the API writes it, without quotes.
fn word(value: &impl Serialize) -> String {
    match serde_json::to_value(value).expect("it came as JSON") {
        serde_json::Value::String(text) => text,
        other => other.to_string(),
    }
}
