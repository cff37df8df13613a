//! When to send a switch an echo, and how long it has left one unanswered.

use std::time::{Duration, Instant};

/// An unanswered echo is followed by a few more. Each lets TCP see a lost segment at once, where
/// it would otherwise wait 200 ms or more.
const REPEAT: Duration = Duration::from_millis(30);
const REPEATS: u32 = 30;
const LONGEST_ROUND_TRIP: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
struct Asked {
    first: Instant,
    repeats: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Liveness {
    heard: Instant,
    asked: Option<Asked>,
    round_trip: Duration,
}

impl Liveness {
    pub fn new(now: Instant) -> Self {
        Self {
            heard: now,
            asked: None,
            round_trip: Duration::ZERO,
        }
    }

    /// Notes that bytes came, or that this node was in no state to see them.
    pub fn hear(&mut self, now: Instant) {
        self.heard = now;
    }

    pub fn round_trip(&self) -> Duration {
        self.round_trip
    }

    /// Whether an echo waits for its reply.
    pub fn is_asking(&self) -> bool {
        self.asked.is_some()
    }

    /// How long the switch has said nothing since it was asked, beyond what its distance explains.
    pub fn silence(&self, now: Instant) -> Duration {
        self.asked.map_or(Duration::ZERO, |asked| {
            (now - asked.first.max(self.heard)).saturating_sub(self.round_trip * 2)
        })
    }

    /// When to send the next echo, if a switch may be quiet for `period`.
    pub fn next_echo(&self, period: Duration) -> Instant {
        match self.asked {
            None => self.heard + period,
            Some(Asked { first, repeats }) => {
                let pause =
                    REPEAT * repeats.min(REPEATS) + period * repeats.saturating_sub(REPEATS);
                first + self.round_trip + REPEAT + pause
            }
        }
    }

    pub(super) fn ask(&mut self, now: Instant) {
        match &mut self.asked {
            Some(asked) => asked.repeats = asked.repeats.saturating_add(1),
            None => {
                self.asked = Some(Asked {
                    first: now,
                    repeats: 0,
                });
            }
        }
    }

    pub(super) fn answer(&mut self, round_trip: Duration) {
        // A stall must not pass for distance, so the estimate can at most double with each echo,
        // however often that was repeated.
        let most = match (self.round_trip, self.asked.take()) {
            (Duration::ZERO, _) => LONGEST_ROUND_TRIP,
            (known, Some(_)) => known * 2,
            (known, None) => known,
        };
        self.round_trip = round_trip.min(most).min(LONGEST_ROUND_TRIP);
    }
}
