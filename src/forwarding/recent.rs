//! The frames that were flooded lately, by which to know one that comes back.

use std::collections::{HashMap, VecDeque};
use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use foldhash::fast::FixedState;

/// A link that takes longer than this to cross cannot be told from a host that has moved.
const MEMORY: Duration = Duration::from_secs(2);
const MOST_FRAMES: usize = 1 << 16;

#[derive(Debug, Default)]
pub struct RecentFloods {
    times: HashMap<u64, Instant, FixedState>,
    /// Oldest first.
    order: VecDeque<u64>,
}

impl RecentFloods {
    pub fn note(&mut self, now: Instant, frame: &[u8]) {
        while let Some(oldest) = self.order.front()
            && (self.order.len() >= MOST_FRAMES || now - self.times[oldest] >= MEMORY)
        {
            self.times.remove(oldest);
            self.order.pop_front();
        }
        let hash = self.times.hasher().hash_one(frame);
        self.times.entry(hash).or_insert_with(|| {
            self.order.push_back(hash);
            now
        });
    }

    /// How long ago this very frame was flooded.
    pub fn age(&self, now: Instant, frame: &[u8]) -> Option<Duration> {
        let flooded = self.times.get(&self.times.hasher().hash_one(frame))?;
        Some(now - *flooded).filter(|&age| age < MEMORY)
    }
}
