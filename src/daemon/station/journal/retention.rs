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

#[cfg(test)]
mod tests {
    use super::*;

    const DAY_MS: i64 = 86_400_000;

    #[test]
    fn a_wall_clock_that_jumps_ahead_ages_no_entry() {
        let (start, day) = (Instant::now(), Duration::from_millis(DAY_MS as u64));
        let mut retention = Retention::new(day * 30, start, 1000 * DAY_MS);
        let mut cutoff =
            |passed, clock| retention.cutoff(start + day * passed, clock * DAY_MS) / DAY_MS;

        assert_eq!(cutoff(1, 1001), 971);
        assert_eq!(cutoff(2, 9000), 972);
        assert_eq!(cutoff(3, 1003), 973);
        assert_eq!(cutoff(4, 500), 470);
        // This jump lasts, as when a machine that booted with no clock is told the time.
        assert_eq!(cutoff(5, 9005), 975);
        assert_eq!(cutoff(33, 9033), 1003);
        assert_eq!(cutoff(34, 9034), 9004);
    }
}
