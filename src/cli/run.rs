//! `greylag run`.

use std::io::{IsTerminal, stderr};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::Context;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::EnvFilter;

use super::address;
use crate::daemon::fleet::resolve_relay;
use crate::daemon::{self, Launch};
use crate::election::NodeId;
use crate::lab::drill::process::die_with;
use crate::node::AppMaker;

#[derive(clap::Args)]
pub struct Args {
    /// The fleet file; without it, this is a single controller
    #[arg(long, value_name = "FILE", requires = "node")]
    config: Option<PathBuf>,
    /// Which of the fleet's nodes this is
    #[arg(long, value_name = "ID", requires = "config")]
    node: Option<u16>,
    /// Where switches connect [default: the node's `openflow`, or 127.0.0.1:6653]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
    /// Where the dashboard, the API and the metrics are served [default: the node's `http`, or 127.0.0.1:9653]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    http: Option<SocketAddr>,
    /// The file that holds the API's token, which it needs off loopback [default: the fleet's `token_file`]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// A folder that keeps rules, hosts, links and loads across a restart of the whole fleet, and a
    /// station's journal and databases [default: rules alone, under ~/.local/state/greylag; on a station, /var/lib/greylag]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Hand the switches to the controller here, instead of forwarding [default: the node's `relay`]
    #[arg(long, value_name = "ADDR", value_parser = resolve_relay)]
    relay: Option<SocketAddr>,
    /// The drill or test that started this node, which it must not outlive
    #[arg(long, value_name = "PID", hide = true)]
    parent: Option<u32>,
}

pub fn run(args: &Args, app: &AppMaker) -> anyhow::Result<()> {
    args.parent.map(die_with).transpose()?;
    let log = start_logging()?;
    let outcome = daemon::run(
        Launch {
            fleet: args.config.clone().zip(args.node.map(NodeId)),
            listen: args.listen,
            http: args.http,
            token_file: args.token_file.clone(),
            state_dir: args.state_dir.clone(),
            relay: args.relay,
        },
        app,
    );
    finish_logging(log);
    outcome
}

/// The library's flush blocks for good if nobody reads the log, so it gets a thread to block.
fn finish_logging(log: WorkerGuard) {
    let (flushing, flushed) = mpsc::channel::<()>();
    thread::spawn(move || drop((log, flushing)));
    let _ = flushed.recv_timeout(Duration::from_secs(1));
}

/// Lines go through a queue that drops them when full, so that a slow reader cannot stall the node.
fn start_logging() -> anyhow::Result<WorkerGuard> {
    // What is meant for another program must not silence this one.
    let directives = format!("info,{}", std::env::var("RUST_LOG").unwrap_or_default());
    let filter = EnvFilter::try_new(directives).context("RUST_LOG is not a filter")?;
    let queue = NonBlockingBuilder::default().buffered_lines_limit(8192);
    let (writer, guard) = queue.finish(stderr());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(writer)
        .with_ansi(stderr().is_terminal())
        .with_target(false)
        .init();
    Ok(guard)
}
