//! Forwarding's timers: one enum and one table.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::app::Place;
use crate::wire::openflow::Dpid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// Probe a held switch's ports.
    Probe(Dpid),
    /// A port's probe has had time to be heard.
    Verdict(Place),
    /// Write a held switch's record.
    Publish(Dpid),
    /// Check a held switch's flows.
    Audit(Dpid),
    /// Rid a held switch of the rules that no longer stand.
    Purge(Dpid),
    /// Check that a held switch still has what its rules need.
    Rules(Dpid),
    /// Check every held switch for paths that a new link would shorten.
    Shortcuts,
    /// Do so for one.
    Origins(Dpid),
    /// Drop a switch that nobody has taken up.
    Forget(Dpid),
    /// Look for switches whose holder has gone.
    Sweep,
    /// Make room for hosts.
    Relearn,
}

#[derive(Debug, Default)]
pub struct Timers {
    times: BTreeMap<Timer, Instant>,
    queue: BTreeSet<(Instant, Timer)>,
}

impl Timers {
    /// Sets a timer, unless it is set for sooner.
    pub fn set(&mut self, timer: Timer, at: Instant) {
        if self.times.get(&timer).is_none_or(|&set| at < set) {
            self.cancel(timer);
            self.times.insert(timer, at);
            self.queue.insert((at, timer));
        }
    }

    pub fn cancel(&mut self, timer: Timer) {
        if let Some(at) = self.times.remove(&timer) {
            self.queue.remove(&(at, timer));
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.queue.first().map(|&(at, _)| at)
    }

    pub fn pop_due(&mut self, now: Instant) -> Option<Timer> {
        let &(_, timer) = self.queue.first().filter(|&&(at, _)| at <= now)?;
        self.cancel(timer);
        Some(timer)
    }
}
