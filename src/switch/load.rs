//! l(v): a moving average of a switch's PACKET_INs.

use std::time::{Duration, Instant};

/// The average forgets with this time constant.
const MEMORY: Duration = Duration::from_secs(3);
/// A smaller change is not worth telling the fleet.
const NOTABLE_CHANGE: f64 = 0.05;

#[derive(Clone, Copy, Debug)]
pub struct Load {
    per_second: f64,
    sampled_at: Instant,
    sampled_total: u64,
}

impl Load {
    /// Goes on from the figure that the last master shared, so that an outage does not lower it.
    pub fn resume(now: Instant, total: u64, per_second: f64) -> Self {
        Self {
            per_second,
            sampled_at: now,
            sampled_total: total,
        }
    }

    /// Takes the count of PACKET_INs so far. Yields the average if it is far from the `shared` one.
    pub fn sample(&mut self, now: Instant, total: u64, shared: f64) -> Option<u32> {
        let elapsed = Some(now - self.sampled_at).filter(|elapsed| !elapsed.is_zero())?;
        let rate = (total - self.sampled_total) as f64 / elapsed.as_secs_f64();
        let weight = 1.0 - (-elapsed.div_duration_f64(MEMORY)).exp();
        *self = Self::resume(now, total, self.per_second * (1.0 - weight) + rate * weight);
        let rounded = self.per_second.round();
        ((rounded - shared).abs() > shared * NOTABLE_CHANGE).then_some(rounded as u32)
    }
}
