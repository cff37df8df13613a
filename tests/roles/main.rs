//! How a node comes to be lost, a follower or a master.

mod fleet;
mod joining;
mod losing;
mod starting;

use std::time::Duration;

use greylag::cluster::{Event, Reason, Timing};
use greylag::election::NodeId;

use self::fleet::Fleet;

const TIMING: Timing = Timing::DEFAULT;

const PAIR: &[(u16, u16)] = &[(1, 2)];
const LINE: &[(u16, u16)] = &[(1, 2), (2, 3)];
const TRIANGLE: &[(u16, u16)] = &[(1, 2), (1, 3), (2, 3)];
const SQUARE: &[(u16, u16)] = &[(1, 2), (1, 3), (2, 4), (3, 4)];

impl Fleet {
    /// Tells a node that node 1's process has ended, whether it has or not.
    fn prove_death_to(&mut self, id: u16) {
        self.act(id, |it, now| it.neighbour_died(now, NodeId(1)));
    }

    /// Runs until a node is lost. Yields why, and how long that took.
    #[track_caller]
    fn run_until_lost(&mut self, id: u16) -> (Reason, Duration) {
        let time = self.run_until(|it| it.reign(id).is_none());
        match self.events(id)[..] {
            [.., Event::Lost(loss)] => (loss.reason, time),
            ref events => panic!("{events:?}"),
        }
    }
}
