//! Where nodes are in a plane over time, and which of them hear each other. Lengths are in metres.

mod trace;
mod track;
mod waypoint;

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

pub use trace::TraceError;
pub use waypoint::{Waypoint, WaypointError};

use self::track::Track;
use super::topology::{Link, Topology};

const SPEED_OF_LIGHT: f64 = 299_792_458.0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

/// A rectangle with a corner at the origin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Area {
    pub width: f64,
    pub height: f64,
}

/// The movements of some nodes. After its last one, a node stays where it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Mobility {
    tracks: Vec<Track>,
}

/// No draw of [`Topology::random_geometric`] was connected.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error(
    "none of {draws} random placements of {nodes} nodes was connected at a range of {range} m; \
     raise the range or shrink the area"
)]
pub struct NeverConnected {
    draws: usize,
    nodes: usize,
    range: f64,
}

impl Point {
    pub fn distance_to(self, other: Self) -> f64 {
        // Unlike `hypot`, this gives the same bits on every platform.
        let (across, up) = (self.x - other.x, self.y - other.y);
        (across * across + up * up).sqrt()
    }
}

impl Area {
    pub fn square(side: f64) -> Self {
        Self {
            width: side,
            height: side,
        }
    }

    pub fn random_point(self, random: &mut Rng) -> Point {
        Point {
            x: self.width * random.f64(),
            y: self.height * random.f64(),
        }
    }
}

impl Mobility {
    pub fn still(places: impl IntoIterator<Item = Point>) -> Self {
        Self {
            tracks: places.into_iter().map(Track::starting_at).collect(),
        }
    }

    pub fn nodes(&self) -> usize {
        self.tracks.len()
    }

    pub fn positions(&self, at: Duration) -> Vec<Point> {
        let position = |track: &Track| track.position(at.as_secs_f64());
        self.tracks.iter().map(position).collect()
    }

    /// The pairs that are at most `range` apart, in order, each with the time that light takes.
    pub fn links(&self, at: Duration, range: f64) -> Vec<Link> {
        let positions = self.positions(at);
        let mut links = Vec::new();
        for (a, here) in positions.iter().enumerate() {
            for (b, &there) in positions.iter().enumerate().skip(a + 1) {
                let distance = here.distance_to(there);
                if distance <= range {
                    let delay = Duration::from_secs_f64(distance / SPEED_OF_LIGHT);
                    links.push(Link { a, b, delay });
                }
            }
        }
        links
    }

    /// The network at one moment.
    pub fn topology(&self, at: Duration, range: f64) -> Topology {
        Topology::numbered(self.nodes(), self.links(at, range))
    }

    /// Every pair that is in range at any of these times, with its delay at the first such time.
    pub fn ever_in_range(&self, times: impl IntoIterator<Item = Duration>, range: f64) -> Topology {
        let mut links = BTreeMap::new();
        for link in times.into_iter().flat_map(|at| self.links(at, range)) {
            links.entry((link.a, link.b)).or_insert(link);
        }
        Topology::numbered(self.nodes(), links.into_values().collect())
    }
}

impl Topology {
    /// Scatters nodes evenly over an area, again and again until their radios join them all.
    pub fn random_geometric(
        nodes: usize,
        area: Area,
        range: f64,
        random: &mut Rng,
    ) -> Result<Self, NeverConnected> {
        const DRAWS: usize = 1000;
        let draw = |_| {
            let places = (0..nodes).map(|_| area.random_point(random));
            Mobility::still(places).topology(Duration::ZERO, range)
        };
        let connected = (0..DRAWS).map(draw).find(|it| it.components().len() <= 1);
        connected.ok_or(NeverConnected {
            draws: DRAWS,
            nodes,
            range,
        })
    }
}
