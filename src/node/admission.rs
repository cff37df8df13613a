//! How many switches a node takes. Handshakes have room of their own, so that strangers who connect
//! and say nothing neither take a switch's place nor keep one out.

use std::time::{Duration, Instant};

use super::{ConnectionId, Node};

/// A handshake is not cut short for another until it has had this long.
const FAIR_CHANCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub switches: usize,
    pub handshakes: usize,
}

impl Room {
    pub const MOST: Self = Self {
        switches: 32_768,
        handshakes: 1024,
    };
}

/// What it takes to accept one more connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Now,
    /// Handshakes that have just begun fill the room.
    Soon,
    /// This unfinished handshake must go.
    Instead(ConnectionId),
}

impl Node {
    pub fn admission(&self, now: Instant) -> Admission {
        let handshakes = self.switches.handshakes();
        match handshakes
            .first()
            .filter(|_| handshakes.len() >= self.room.handshakes)
        {
            None => Admission::Now,
            Some(&(since, _)) if now < since + FAIR_CHANCE => Admission::Soon,
            Some(&(_, oldest)) => Admission::Instead(oldest),
        }
    }
}
