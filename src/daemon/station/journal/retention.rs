//! Which entries are old. A wall clock that jumps must not empty the journal.

/// A smaller step is a clock being set right.
pub const SLACK_MS: i64 = 60_000;

/// The time by which entries age. It is kept with them, and stands still while nothing runs.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub unix_ms: i64,
    /// How long the wall clock has disagreed.
    pub doubted_ms: i64,
}

impl Clock {
    /// A jump is believed once it has lasted a whole retention, by when all that came before it is
    /// old by any clock.
    pub fn after(self, passed_ms: i64, wall_ms: i64, retention_ms: i64) -> Self {
        let (unix_ms, doubted_ms) = (self.unix_ms + passed_ms, self.doubted_ms + passed_ms);
        match (wall_ms - unix_ms).abs() <= SLACK_MS || doubted_ms >= retention_ms {
            true => Self {
                unix_ms: wall_ms,
                doubted_ms: 0,
            },
            false => Self {
                unix_ms,
                doubted_ms,
            },
        }
    }
}
