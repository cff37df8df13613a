//! A switch that makes requests, and which of them are still open.

use std::collections::VecDeque;
use std::time::Duration;

use super::network::Host;
use super::rig::Rig;

/// A request is lost once it is this old, and the controller has either passed it over or been
/// silent for as long. One that only waits in a queue is not.
pub const LOST_AFTER: Duration = Duration::from_secs(1);

/// Times are in nanoseconds from the start of a run.
pub struct Source {
    switch: u32,
    far_end: u32,
    /// The next request's hosts: the source's number, and how far on the destination's is.
    next: (u32, u32),
    /// When each request was made, from the oldest that is open. Its stamp is its place in line.
    asked_at: VecDeque<Option<u64>>,
    first_stamp: u64,
    pub open: u32,
    last_answer: u64,
    last_answered_stamp: u64,
    pub last_delivery: u64,
}

impl Source {
    pub fn new(switch: u32, far_end: u32, first_stamp: u64) -> Self {
        Self {
            switch,
            far_end,
            next: (0, 1),
            asked_at: VecDeque::new(),
            first_stamp,
            open: 0,
            last_answer: 0,
            last_answered_stamp: 0,
            last_delivery: 0,
        }
    }

    /// No pair comes again before all have, and none shares a port.
    #[inline]
    pub fn request(&mut self, rig: &mut Rig, due: u64) {
        let (hosts, (number, stride)) = (rig.shape.hosts_each, &mut self.next);
        let [src, dst] = loop {
            let other = *number + *stride;
            let pair = [
                Host {
                    switch: self.switch,
                    number: *number,
                },
                Host {
                    switch: self.far_end,
                    number: other.checked_sub(hosts).unwrap_or(other),
                },
            ];
            *number += 1;
            if *number == hosts {
                (*number, *stride) = (0, *stride % hosts + 1);
            }
            if pair[0].port() != pair[1].port() {
                break pair;
            }
        };
        rig.request(
            src,
            dst.mac(),
            self.first_stamp + self.asked_at.len() as u64,
        );
        self.asked_at.push_back(Some(due));
        self.open += 1;
    }

    /// Closes a request and yields its age, unless it was not open.
    #[inline]
    pub fn answer(&mut self, stamp: u64, now: u64) -> Option<u64> {
        let place = stamp.checked_sub(self.first_stamp)?;
        let asked_at = self.asked_at.get_mut(place as usize)?.take()?;
        (self.open, self.last_answer, self.last_answered_stamp) = (self.open - 1, now, stamp);
        self.drop_closed();
        Some(now - asked_at)
    }

    /// Closes the requests that are lost, and yields how many.
    pub fn give_up(&mut self, now: u64) -> u32 {
        let is_old = |at| now >= at + LOST_AFTER.as_nanos() as u64;
        let before = self.open;
        while let Some(oldest) = self.asked_at.front_mut()
            && oldest.is_some_and(is_old)
            && (self.first_stamp < self.last_answered_stamp || is_old(self.last_answer))
        {
            *oldest = None;
            self.open -= 1;
            self.drop_closed();
        }
        before - self.open
    }

    #[inline]
    fn drop_closed(&mut self) {
        while self.asked_at.front() == Some(&None) {
            self.asked_at.pop_front();
            self.first_stamp += 1;
        }
    }
}
