//! Which entries are old. A wall clock that jumps ahead must not empty the journal.

use std::time::{Duration, Instant};

/// A smaller step is a clock being set right.
pub const SLACK_MS: i64 = 60_000;

pub struct Retention {
    period: Duration,
    /// A moment, and the Unix time in milliseconds that it is believed to have been.
    anchor: (Instant, i64),
    /// When the wall clock last agreed with that.
    agreed_at: Instant,
}

impl Retention {
    /// Start from the newest entry's time, since the clock may have jumped while nothing ran.
    pub fn new(period: Duration, now: Instant, unix_ms: i64) -> Self {
        Self {
            period,
            anchor: (now, unix_ms),
            agreed_at: now,
        }
    }

    /// The time before which entries may go. A jump is believed once it has lasted a whole period,
    /// by when all that came before it is old by any clock.
    pub fn cutoff(&mut self, now: Instant, unix_ms: i64) -> i64 {
        if now - self.agreed_at >= self.period {
            self.anchor = (now, unix_ms);
        }
        let steady_ms = self.anchor.1 + (now - self.anchor.0).as_millis() as i64;
        let is_believed = unix_ms <= steady_ms + SLACK_MS;
        if is_believed {
            self.agreed_at = now;
        }
        let believed_ms = if is_believed { unix_ms } else { steady_ms };
        believed_ms.saturating_sub_unsigned(self.period.as_millis() as u64)
    }
}
