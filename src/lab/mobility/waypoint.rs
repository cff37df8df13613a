//! The random waypoint model.

use std::ops::RangeInclusive;
use std::time::Duration;

use fastrand::Rng;

use super::{Area, Mobility, Track};

/// Of one node.
const MOST_LEGS: usize = 100_000;

/// Each node goes straight to a random point at a random speed, pauses, and does so again.
#[derive(Clone, Debug, PartialEq)]
pub struct Waypoint {
    pub area: Area,
    /// In metres a second.
    pub speed: RangeInclusive<f64>,
    pub pause: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WaypointError {
    #[error("speeds must run from a lower to a higher number, neither of them negative")]
    Speed,
    #[error("a node would turn over {MOST_LEGS} times; lower the speed or widen the area")]
    TooManyLegs,
}

impl Mobility {
    /// Movements that last at least for `duration`. A longer one only adds to the same movements.
    pub fn random_waypoint(
        nodes: usize,
        model: &Waypoint,
        duration: Duration,
        random: &mut Rng,
    ) -> Result<Self, WaypointError> {
        if model.speed.is_empty() || *model.speed.start() < 0.0 || model.speed.end().is_infinite() {
            return Err(WaypointError::Speed);
        }
        let tracks = (0..nodes).map(|_| model.track(duration, &mut random.fork()));
        Ok(Self {
            tracks: tracks.collect::<Result<_, _>>()?,
        })
    }
}

impl Waypoint {
    fn track(&self, duration: Duration, random: &mut Rng) -> Result<Track, WaypointError> {
        let (slowest, fastest) = (*self.speed.start(), *self.speed.end());
        let (mut now, mut here) = (0.0, self.area.random_point(random));
        let mut track = Track::starting_at(here);
        for _ in 0..MOST_LEGS {
            let there = self.area.random_point(random);
            let speed = slowest + (fastest - slowest) * random.f64();
            track.head_for(now, there, speed);
            now += here.distance_to(there) / speed + self.pause.as_secs_f64();
            here = there;
            if speed == 0.0 || now >= duration.as_secs_f64() {
                return Ok(track);
            }
        }
        Err(WaypointError::TooManyLegs)
    }
}
