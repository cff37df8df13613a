//! Which of the controller's transaction ids each of the node's own stands for.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Any message may draw an error, and nothing says when one no longer can.
const MEMORY: Duration = Duration::from_secs(60);
const MOST_RUNS: usize = 65_536;

/// Most controllers count up, as the node does, so many messages make one run.
#[derive(Clone, Copy, Debug)]
struct Run {
    ours: u32,
    theirs: u32,
    count: u32,
    last: Instant,
}

#[derive(Debug, Default)]
pub struct Xids(VecDeque<Run>);

impl Xids {
    /// `ours` is later than any before.
    pub fn note(&mut self, now: Instant, ours: u32, theirs: u32) {
        match self.0.back_mut() {
            Some(run)
                if [ours.wrapping_sub(run.ours), theirs.wrapping_sub(run.theirs)]
                    == [run.count; 2] =>
            {
                (run.count, run.last) = (run.count + 1, now);
            }
            _ => {
                while self
                    .0
                    .front()
                    .is_some_and(|it| now > it.last + MEMORY || self.0.len() >= MOST_RUNS)
                {
                    self.0.pop_front();
                }
                self.0.push_back(Run {
                    ours,
                    theirs,
                    count: 1,
                    last: now,
                });
            }
        }
    }

    pub fn theirs(&self, ours: u32) -> Option<u32> {
        let age = |xid: u32| xid.wrapping_sub(self.0[0].ours);
        let run = self.0[self
            .0
            .partition_point(|it| age(it.ours) <= age(ours))
            .checked_sub(1)?];
        let offset = ours.wrapping_sub(run.ours);
        (offset < run.count).then(|| run.theirs.wrapping_add(offset))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_id_leads_back_and_the_nodes_own_do_not_across_a_wrap() {
        let (now, mut random, mut xids) =
            (Instant::now(), fastrand::Rng::with_seed(1), Xids::default());
        let (mut theirs, mut sent) = (u32::MAX - 9, Vec::new());
        for ours in (0..2000).map(|it: u32| it.wrapping_sub(1000)) {
            theirs = if random.u8(..10) == 0 {
                random.u32(..)
            } else {
                theirs.wrapping_add(1)
            };
            let relayed = (random.u8(..10) > 0).then_some(theirs);
            relayed.inspect(|&it| xids.note(now, ours, it));
            sent.push((ours, relayed));
        }
        assert!(
            sent.iter()
                .all(|&(ours, relayed)| xids.theirs(ours) == relayed)
        );
        assert_eq!([1000, u32::MAX - 1000].map(|it| xids.theirs(it)), [None; 2]);
        assert!(xids.0.len() < 500);
    }
}
