//! How well a neighbour's hails come in, and so whether a link to it is worth having.

use std::time::{Duration, Instant};

/// A hail that comes scores a point and one that is missed costs this, so that a score rises only
/// while two in three come.
const MISS_COST: u64 = 2;
/// The score at which a link is tried. It doubles each time that a link is short-lived.
pub const FIRST_BAR: u64 = 5;
const HIGHEST_BAR: u64 = 160;
const SHORT_LIFE: Duration = Duration::from_secs(5);
/// The bar halves again after this long.
const PARDON: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub struct Signal {
    boot: u64,
    serial: u64,
    /// The neighbour's pause between hails.
    pub interval: Duration,
    /// When the last hail came, or an ack in its stead.
    pub heard: Instant,
    score: u64,
    bar: u64,
    is_steady: bool,
    /// When it last became steady, fell or was pardoned.
    since: Instant,
}

impl Signal {
    pub fn new(now: Instant) -> Self {
        Self {
            boot: 0,
            serial: 0,
            interval: Duration::ZERO,
            heard: now,
            score: 0,
            bar: FIRST_BAR,
            is_steady: false,
            since: now,
        }
    }

    pub fn is_steady(&self) -> bool {
        self.is_steady
    }

    /// Takes a hail. False if it is older than the last, of which another interface may bring a copy.
    pub fn hear(&mut self, now: Instant, boot: u64, serial: u64, interval: Duration) -> bool {
        if boot == self.boot && serial <= self.serial {
            return serial == self.serial;
        }
        if boot != self.boot {
            // It was a restart that ended the last link, and not a poor signal.
            (self.bar, self.score, self.serial) = (FIRST_BAR, 0, 0);
        }
        let missed = serial.saturating_sub(self.serial + 1);
        (self.boot, self.serial, self.interval, self.heard) = (boot, serial, interval, now);
        if !self.is_steady {
            while self.bar > FIRST_BAR && now >= self.since + PARDON {
                (self.bar, self.since) = (self.bar / 2, self.since + PARDON);
            }
            self.score = self.score.saturating_sub(missed.saturating_mul(MISS_COST)) + 1;
            if self.score >= self.bar {
                (self.is_steady, self.since) = (true, now);
            }
        }
        true
    }

    /// The link has failed, and must earn its place again.
    pub fn fall(&mut self, now: Instant) {
        self.bar = match now < self.since + SHORT_LIFE {
            true => (self.bar * 2).min(HIGHEST_BAR),
            false => FIRST_BAR,
        };
        self.since = now;
        self.fade();
    }

    /// The hails have stopped, before any link came of them.
    pub fn fade(&mut self) {
        (self.is_steady, self.score) = (false, 0);
    }
}
