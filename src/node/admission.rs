//! Room for a switch's new connection, which strangers who connect and say nothing must not use up.

use std::time::{Duration, Instant};

use super::{ConnectionId, Node};

const MOST_HANDSHAKES: usize = 1024;
/// A handshake is not cut short for another until it has had this long.
const FAIR_CHANCE: Duration = Duration::from_secs(1);

/// What it takes to accept one more connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    Free,
    /// Handshakes that have just begun fill it.
    Soon,
    /// This unfinished handshake must go.
    Instead(ConnectionId),
    /// Switches that are served fill it, so the newcomer must go.
    Full,
}

impl Node {
    /// `is_full` says that the driver has as many connections as it may.
    pub fn room(&self, now: Instant, is_full: bool) -> Room {
        let handshakes = self.switches.handshakes();
        match handshakes.first() {
            _ if !is_full && handshakes.len() < MOST_HANDSHAKES => Room::Free,
            Some(&(since, _)) if now < since + FAIR_CHANCE => Room::Soon,
            Some(&(_, oldest)) => Room::Instead(oldest),
            None => Room::Full,
        }
    }
}
