//! `greylag run`.

use std::io::{IsTerminal, stderr};
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Context;

use tracing::warn;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::EnvFilter;

use super::address;
use crate::daemon::fleet::Fleet;
use crate::daemon::{self, Plan};
use crate::election::NodeId;
use crate::lab::drill::process::die_with;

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
    /// Where status and metrics are served [default: the node's `http`, or 127.0.0.1:9653]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    http: Option<SocketAddr>,
    /// A folder that keeps hosts, links and loads across a restart of the whole fleet, and a
    /// station's journal and databases [default on a station: /var/lib/greylag]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// The drill or test that started this node, which it must not outlive
    #[arg(long, value_name = "PID", hide = true)]
    parent: Option<u32>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    args.parent.map(die_with).transpose()?;
    let _flushes_on_drop = start_logging()?;
    let mut plan = match args.config.as_ref().zip(args.node) {
        Some((path, id)) => {
            let fleet = Fleet::load(path)?;
            let plan = Plan::of(&fleet, NodeId(id))?;
            fleet
                .warnings()
                .iter()
                .for_each(|warning| warn!("{warning}"));
            plan
        }
        None => Plan::alone()?,
    };
    plan.openflow = args.listen.unwrap_or(plan.openflow);
    plan.http = args.http.or(plan.http);
    plan.state_dir = args.state_dir.clone().or(plan.state_dir);
    daemon::run(&plan)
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
