//! One node's movements, as straight legs at steady speeds. Times are in seconds.

use super::Point;

#[derive(Clone, Debug, PartialEq)]
pub struct Track {
    start: Point,
    /// In order of departure. Each cuts the one before it short.
    legs: Vec<Leg>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Leg {
    departure: f64,
    from: Point,
    to: Point,
    speed: f64,
}

impl Track {
    pub fn starting_at(start: Point) -> Self {
        Self {
            start,
            legs: Vec::new(),
        }
    }

    /// Sets off from wherever the node then is. At a speed of zero it stops there.
    /// Calls to this and to [`jump`](Self::jump) come in order of time.
    pub fn head_for(&mut self, departure: f64, to: Point, speed: f64) {
        self.legs.push(Leg {
            departure,
            from: self.position(departure),
            to,
            speed,
        });
    }

    /// Puts the node somewhere else at once, where it stays.
    pub fn jump(&mut self, at: f64, to: Point) {
        self.legs.push(Leg {
            departure: at,
            from: to,
            to,
            speed: 0.0,
        });
    }

    pub fn position(&self, at: f64) -> Point {
        let begun = self.legs.partition_point(|leg| leg.departure <= at);
        let Some(&Leg {
            departure,
            from,
            to,
            speed,
        }) = self.legs[..begun].last()
        else {
            return self.start;
        };
        let (covered, length) = (speed * (at - departure), from.distance_to(to));
        if covered >= length {
            return to;
        }
        Point {
            x: from.x + (to.x - from.x) * covered / length,
            y: from.y + (to.y - from.y) * covered / length,
        }
    }
}
