//! Which entries are old. A wall clock that jumps must not empty the journal.

use std::time::Duration;

/// A smaller step is a clock being set right.
pub const SLACK_MS: i64 = 60_000;

/// The time by which entries age. It is kept with them, and stands still while nothing runs.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub unix_ms: i64,
    /// How long the wall clock has disagreed.
    pub doubted_ms: i64,
}

fn in_ms(time: Duration) -> i64 {
    time.as_millis().try_into().unwrap_or(i64::MAX)
}

impl Clock {
    /// For a journal that has none. `newest_ms` is its newest entry's time, or 0 if it is empty.
    pub fn first(newest_ms: i64, wall_ms: i64) -> Self {
        Self::at(if newest_ms > 0 { newest_ms } else { wall_ms })
    }

    fn at(unix_ms: i64) -> Self {
        Self {
            unix_ms,
            doubted_ms: 0,
        }
    }

    /// A jump is believed once it has lasted a whole retention, by when all that came before it is
    /// old by any clock.
    pub fn after(self, passed: Duration, wall_ms: i64, retention: Duration) -> Self {
        let [unix_ms, doubted_ms] = [self.unix_ms, self.doubted_ms].map(|it| it + in_ms(passed));
        match (wall_ms - unix_ms).abs() <= SLACK_MS || doubted_ms >= in_ms(retention) {
            true => Self::at(wall_ms),
            false => Self {
                unix_ms,
                doubted_ms,
            },
        }
    }

    /// Entries from before this time are old by both clocks.
    pub fn cutoff_ms(self, wall_ms: i64, retention: Duration) -> i64 {
        let now_ms = self.unix_ms.min(wall_ms);
        now_ms.saturating_sub(in_ms(retention)).max(0)
    }
}
