//! The thread for all that must not delay the node: signals, HTTP, routes and the disk.

use std::sync::Arc;

use sd_notify::NotifyState;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

use super::event_loop::Handle;
use super::pulse::notify;
use super::reload::Reloader;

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

pub fn take_signals(
    runtime: &Runtime,
    node: &Handle,
    reloader: Arc<Reloader>,
) -> std::io::Result<()> {
    let _context = runtime.enter();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, node) = (signal(kind)?, node.clone());
        tokio::spawn(async move {
            signals.recv().await;
            notify(NotifyState::Stopping);
            node.tell(|now, node| node.leave(now))
        });
    }
    let mut hangups = signal(SignalKind::hangup())?;
    tokio::spawn(async move {
        while hangups.recv().await.is_some() {
            // A failure has been logged.
            let _ = reloader.reload().await;
        }
    });
    Ok(())
}
