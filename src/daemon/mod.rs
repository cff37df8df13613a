//! The running controller: files, sockets, HTTP and metrics around one node.
//!
//! One thread owns the node and its sockets. A second serves HTTP, takes signals, sets routes and writes to disk,
//! and reaches the node only by asking the first.

mod capacity;
pub mod client;
mod descriptors;
mod event_loop;
pub mod fleet;
pub mod http;
mod interfaces;
mod launch;
mod metrics;
mod peer_sockets;
mod peer_streams;
mod plan;
mod pulse;
mod reload;
mod routes;
mod saving;
mod side_thread;
mod socket;
mod state;
pub mod station;
mod switch_sockets;
mod switch_stream;
mod tls;
pub mod user_file;

use std::sync::Arc;
use std::time::Instant;

pub use descriptors::raise_descriptor_limit;
pub use launch::Launch;
pub use plan::{DEFAULT_HTTP, DEFAULT_OPENFLOW, Plan};
pub(crate) use socket::write_some;
use tokio::sync::{mpsc, watch};
use tracing::info;

use self::descriptors::Shares;
use self::event_loop::{EventLoop, Outlets};
use self::reload::Reloader;
use self::routes::{Router, Routing};
use self::state::State;
use crate::node::{AppMaker, Node};

/// Runs a node until it is told to stop.
pub fn run(launch: Launch, app: &AppMaker) -> anyhow::Result<()> {
    let plan = Arc::new(launch.plan()?);
    let shares = Shares::of(raise_descriptor_limit()?, &plan)?;

    let state = State::open(&plan)?;
    let station = plan.station.as_ref().zip(plan.state_dir.as_deref());
    let (id, key) = (plan.settings.id, &plan.settings.key);
    let (settings, controls, parts) = match station
        .map(|(it, folder)| station::open(it, id, key, folder))
        .transpose()?
    {
        Some((settings, controls, parts)) => (Some(settings), Some(controls), Some(parts)),
        None => (None, None, None),
    };
    let now = Instant::now();
    let mut node = Node::with_app(now, &plan.settings, settings, app);
    node.room = shares.openflow;
    pulse::set_wall_clock(&mut node);
    node.restore(now, state.load()?);

    let (routes, wanted) = watch::channel(Default::default());
    let ((rules, unsaved), (trouble, saving_trouble)) =
        (watch::channel(Default::default()), watch::channel(None));
    let (calls, incoming_calls) = mpsc::unbounded_channel();
    let outlets = Outlets {
        rules,
        calls,
        station: controls,
    };
    let (event_loop, handle) = EventLoop::new(node, &plan, routes, outlets)?;
    let reloader = Arc::new(Reloader::new(launch, plan.clone(), handle.clone()));

    let side = side_thread::runtime()?;
    http::start(
        &side,
        http::Api::new(handle.clone(), reloader.clone(), saving_trouble),
        incoming_calls,
        shares.http,
    )?;
    if let Some(own) = plan.settings.own().address.filter(|_| plan.routes) {
        let routing = Routing {
            wanted,
            timing: plan.settings.timing,
        };
        side.spawn(side.block_on(Router::new(own))?.follow(routing));
    }
    side_thread::take_signals(&side, &handle, reloader)?;
    side.spawn(pulse::keep_beating(handle.clone()));
    side.spawn(saving::keep_saving_rules(
        handle.clone(),
        state.rules.clone(),
        unsaved,
        trouble,
    ));
    if let Some(store) = state.store.clone() {
        side.spawn(saving::keep_saving_store(handle.clone(), store));
    }
    let ending = parts.map(|it| it.start(&handle, &side)).transpose()?;
    side_thread::run("side", side)?;

    interfaces::warn_of_small_mtus(&plan.settings.own().radios);
    let capacity = plan.settings.capacity;
    let http = plan.http.map(tracing::field::display);
    info!(openflow = %plan.openflow, http, capacity, "node {id} started");
    let node = event_loop.run()?;
    let parts = (0..).map_while(|part| node.lasting_records(part));
    let saved = state
        .store
        .map_or(Ok(()), |store| store.save(parts.flatten().collect()));
    if let Some(ending) = ending {
        ending.wait();
    }
    saved
}
