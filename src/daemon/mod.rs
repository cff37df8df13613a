//! The running controller: files, sockets, HTTP and metrics around one node.
//!
//! One thread owns the node and its sockets. A second serves HTTP, takes signals, sets routes and writes to disk,
//! and reaches the node only by asking the first.

mod capacity;
pub mod client;
mod event_loop;
pub mod fleet;
mod http;
mod interfaces;
mod metrics;
mod peer_sockets;
mod peer_streams;
mod plan;
mod routes;
mod side_thread;
mod socket;
mod state;
pub mod station;
mod switch_sockets;

use std::time::{Duration, Instant};

use anyhow::Context;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
pub use plan::{DEFAULT_HTTP, DEFAULT_OPENFLOW, Plan};
use tokio::sync::watch;
use tracing::info;

use self::event_loop::EventLoop;
use self::http::Api;
use self::routes::Routing;
use self::state::StateDir;
use crate::node::Node;

const LAST_NOTIFY_LIMIT: Duration = Duration::from_secs(10);

/// Runs a node until it is told to stop.
pub fn run(plan: &Plan) -> anyhow::Result<()> {
    // Each switch and each peer takes a descriptor, and the usual soft limit is 1,024.
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;

    let state = plan.state_dir.as_deref().map(StateDir::open).transpose()?;
    let station = plan.station.as_ref().zip(plan.state_dir.as_deref());
    let journal = station.map(|(_, folder)| folder.join(station::journal::FILE));
    let (id, key) = (plan.settings.id, &plan.settings.key);
    let (settings, controls, parts) = match station
        .map(|(it, folder)| station::open(it, id, key, folder))
        .transpose()?
    {
        Some((settings, controls, parts)) => (Some(settings), Some(controls), Some(parts)),
        None => (None, None, None),
    };
    let now = Instant::now();
    let mut node = Node::new(now, &plan.settings, settings);
    if let Some(state) = &state {
        node.restore(now, state.load()?);
    }
    let (routes, wanted) = watch::channel(Default::default());
    let (event_loop, handle) = EventLoop::new(node, plan, routes, controls)?;
    let http = plan.http.map(|address| {
        let listener = socket::listen(address, plan.is_vip(address));
        listener.with_context(|| format!("cannot listen for HTTP on {address}"))
    });
    let routing = plan
        .settings
        .own()
        .address
        .filter(|_| plan.routes)
        .map(|own| Routing {
            own,
            wanted,
            timing: plan.settings.timing,
        });
    let side = side_thread::runtime()?;
    let api = Api {
        node: handle.clone(),
        journal,
    };
    side_thread::fill(&side, api, http.transpose()?, state.clone(), routing)?;
    let has_notified = parts.map(|it| it.start(&handle, &side)).transpose()?;
    side_thread::run("side", side)?;

    interfaces::warn_of_small_mtus(&plan.settings.own().radios);
    let capacity = plan.settings.capacity;
    let http = plan.http.map(tracing::field::display);
    info!(openflow = %plan.openflow, http, capacity, "node {id} started");
    let node = event_loop.run()?;
    has_notified.map(|it| it.recv_timeout(LAST_NOTIFY_LIMIT));
    let parts = (0..).map_while(|part| node.lasting_records(part));
    state.map_or(Ok(()), |state| state.save(parts.flatten().collect()))
}
