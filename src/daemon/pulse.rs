//! What is done about once a second: the wall clock, the latency that the fleet sees, and systemd's watchdog.

use std::time::{Duration, Instant, UNIX_EPOCH};

use sd_notify::NotifyState;

use super::event_loop::Handle;
use crate::node::Node;

const PERIOD: Duration = Duration::from_secs(1);

pub fn set_wall_clock(node: &mut Node) {
    node.set_wall_clock(Instant::now(), UNIX_EPOCH.elapsed().unwrap_or_default());
}

/// Does nothing unless systemd started this process. If it is not listening, nothing can be done.
pub fn notify(state: NotifyState) {
    let _ = sd_notify::notify(&[state]);
}

/// The watchdog hears only after the node's loop has answered, so a stuck one is restarted.
pub async fn keep_beating(node: Handle) -> Option<()> {
    let period = sd_notify::watchdog_enabled().map_or(PERIOD, |it| PERIOD.min(it / 3));
    let mut before = node
        .ask(|_, _, histograms| histograms.flow_setup.clone())
        .await?;
    notify(NotifyState::Ready);
    loop {
        tokio::time::sleep(period).await;
        before = node
            .ask(move |now, node, histograms| {
                set_wall_clock(node);
                if let Some(latency) = histograms.flow_setup.latency_since(&before) {
                    node.set_latency(now, latency);
                }
                histograms.flow_setup.clone()
            })
            .await?;
        notify(NotifyState::Watchdog);
    }
}
