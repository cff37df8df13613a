//! The ground station, with no network: its state machine, its journal and its place in a fleet.

mod file;
mod fleet;
mod journal;
mod machine;
mod model;
#[path = "../support/mod.rs"]
mod support;
mod vrrp;

use std::time::Duration;

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}
