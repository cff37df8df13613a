//! The thread for all that must not delay the node: signals, HTTP, routes and the disk.

use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

use tracing::error;

use super::event_loop::Handle;
use super::http::{self, Api};
use super::routes::{Router, Routing};
use super::state::StateDir;

const SAVE_PERIOD: Duration = Duration::from_secs(5);

pub fn runtime() -> std::io::Result<Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}

/// Gives a runtime a thread, for as long as the process lasts.
pub fn run(name: &str, runtime: Runtime) -> std::io::Result<()> {
    let thread = std::thread::Builder::new().name(name.into());
    thread
        .spawn(move || runtime.block_on(std::future::pending::<()>()))
        .map(drop)
}

pub fn fill(
    runtime: &Runtime,
    api: Api,
    http: Option<std::net::TcpListener>,
    state: Option<StateDir>,
    routing: Option<Routing>,
) -> anyhow::Result<()> {
    let node = api.node.clone();
    if let Some(routing) = routing {
        runtime.spawn(runtime.block_on(Router::new(routing.own))?.follow(routing));
    }
    let _context = runtime.enter();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, node) = (signal(kind)?, node.clone());
        tokio::spawn(async move {
            signals.recv().await;
            node.ask(|now, node, _| node.leave(now)).await
        });
    }
    // A closed terminal is no reason for a controller to stop. The handler outlives the stream.
    drop(signal(SignalKind::hangup())?);
    if let Some(listener) = http {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        tokio::spawn(http::serve(listener, api));
    }
    if let Some(state) = state {
        tokio::spawn(keep_saving(node, state));
    }
    Ok(())
}

async fn keep_saving(node: Handle, state: StateDir) -> Option<()> {
    let mut saved = None;
    loop {
        tokio::time::sleep(SAVE_PERIOD).await;
        let digest = Some(node.ask(|_, node, _| node.digest()).await?);
        if digest != saved {
            // A part at a time, so that a large store does not hold the node up.
            let mut records = Vec::new();
            for part in 0.. {
                match node
                    .ask(move |_, node, _| node.lasting_records(part))
                    .await?
                {
                    Some(more) => records.extend(more),
                    None => break,
                }
            }
            let state = state.clone();
            let saving = tokio::task::spawn_blocking(move || state.save(records));
            match saving.await.ok()? {
                Ok(()) => saved = digest,
                Err(error) => error!("{error:#}"),
            }
        }
    }
}
