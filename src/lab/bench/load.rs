//! Requests for new flows, and how fast and how rightly they are answered.

use std::time::{Duration, Instant};

use anyhow::ensure;
use hdrhistogram::Histogram;
use serde::Serialize;

use super::network::{HOST_PORTS, Host, Wiring};
use super::rig::{Counts, Fate, Rig};
use super::source::{LOST_AFTER, Source};
use crate::wire::frame::Mac;

/// The most that a run waits, after its last request, for those still open.
const LAST_CALL: Duration = Duration::from_secs(5);
const MOST_OPEN: usize = 1_000_000;
const IDLE_TURN: Duration = Duration::from_millis(10);
const INTRODUCTIONS_AT_ONCE: u32 = 256;
const INTRODUCTION_TRIES: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    /// Each switch keeps so many requests open.
    InFlight(u32),
    /// The first keeps one open, and the rest none.
    Lone,
    /// So many a second in all, whether or not they are answered.
    PerSecond(f64),
}

#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub pace: Pace,
    /// The first switch keeps this many open instead, and its answers are not counted.
    pub flood: Option<u32>,
    pub duration: Duration,
}

#[derive(Clone, Debug, Serialize)]
pub struct Work {
    /// Frames delivered to the right port, and to no other.
    pub set_ups_per_second: f64,
    pub flow_mods_per_second: f64,
    pub set_ups: u64,
    pub flooded: u64,
    pub misdirected: u64,
    pub wrong_flows: u64,
    pub lost: u64,
    /// From a request to its frame's delivery.
    pub microseconds: Times,
    #[serde(skip)]
    pub nanoseconds: Histogram<u64>,
    /// The longest that any switch went without a delivery.
    #[serde(skip)]
    pub longest_gap: Duration,
    /// The flows that a set-up needs.
    #[serde(skip)]
    hops: u32,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Times {
    pub mean: f64,
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

impl Work {
    /// Fails unless the answers were right.
    pub fn check(&self) -> anyhow::Result<()> {
        ensure!(
            self.misdirected == 0,
            "{} frames were sent to a wrong port",
            self.misdirected
        );
        ensure!(
            self.wrong_flows == 0,
            "{} flows led to a wrong port",
            self.wrong_flows
        );
        ensure!(
            self.set_ups > 0,
            "no frame was sent to its destination's port alone"
        );
        // Half, since a flow and its frame may fall on different sides of the run's end.
        let needed = self.set_ups_per_second * f64::from(self.hops);
        ensure!(
            self.flow_mods_per_second >= needed / 2.0,
            "no flow was added for most frames' destination MAC addresses"
        );
        Ok(())
    }
}

/// Lets the controller learn every host of these switches: two by broadcast, and the rest by a frame to one of those.
pub fn introduce(rig: &mut Rig, switches: &[u32]) -> anyhow::Result<()> {
    for numbers in [0..2, 2..rig.shape.hosts_each] {
        let mut unheard: Vec<_> = numbers
            .flat_map(|number| switches.iter().map(move |&switch| Host { switch, number }))
            .collect();
        for _ in 0..INTRODUCTION_TRIES {
            let mut is_heard = vec![false; unheard.len()];
            let (mut sent, mut open, mut last_answer) = (0, 0, Instant::now());
            while (open > 0 || sent < unheard.len()) && last_answer.elapsed() < LOST_AFTER {
                while let Some(&src) = unheard.get(sent).filter(|_| open < INTRODUCTIONS_AT_ONCE) {
                    let known = Host {
                        number: u32::from(src.number % HOST_PORTS == 0),
                        ..src
                    };
                    rig.request(
                        src,
                        if src.number < 2 {
                            Mac::BROADCAST
                        } else {
                            known.mac()
                        },
                        sent as u64,
                    );
                    (sent, open) = (sent + 1, open + 1);
                }
                let now = rig.turn(IDLE_TURN)?;
                for (request, _) in rig
                    .fates
                    .iter()
                    .filter(|(it, _)| unheard.get(it.stamp as usize) == Some(&it.src))
                {
                    open -= u32::from(
                        !std::mem::replace(&mut is_heard[request.stamp as usize], true) && open > 0,
                    );
                    last_answer = now;
                }
                rig.check_connections()?;
            }
            let mut is_heard = is_heard.into_iter();
            unheard.retain(|_| is_heard.next() == Some(false));
        }
        ensure!(
            unheard.is_empty(),
            "the controller sends no PACKET_OUT for the first frames of {} hosts; it must forward reactively",
            unheard.len()
        );
    }
    Ok(())
}

impl Load {
    /// `meanwhile` is called after each turn.
    pub fn run(
        &self,
        rig: &mut Rig,
        mut meanwhile: impl FnMut(&mut Rig, Instant) -> anyhow::Result<()>,
    ) -> anyhow::Result<Work> {
        let (mut run, start) = (Run::new(*self, rig)?, Instant::now());
        let (mut now, mut next_review) = (start, start);
        loop {
            let elapsed = (now - start).as_nanos() as u64;
            run.take_answers(rig, elapsed)?;
            if now >= next_review {
                next_review = now + IDLE_TURN;
                let is_last_call = now >= start + self.duration + LAST_CALL;
                if run.review(rig, elapsed, is_last_call) {
                    return Ok(run.into_work(rig));
                }
            }
            let patience = run.offer_what_is_due(rig, elapsed)?;
            now = rig.turn(patience)?;
            meanwhile(rig, now)?;
        }
    }

    fn is_flooding(&self, switch: u32) -> bool {
        switch == 0 && self.flood.is_some()
    }

    /// How many requests a switch keeps open.
    fn window(&self, switch: u32) -> u32 {
        match self.pace {
            _ if self.is_flooding(switch) => self.flood.unwrap_or_default(),
            Pace::InFlight(count) => count,
            Pace::Lone => u32::from(switch == 0),
            Pace::PerSecond(_) => 0,
        }
    }
}

/// A load that is under way. Times are in nanoseconds from its start.
struct Run {
    load: Load,
    /// By switch.
    sources: Vec<Option<Source>>,
    /// The switches whose answers count.
    measured: Vec<u32>,
    before: Counts,
    is_offering: bool,
    offered: u64,
    nanoseconds: Histogram<u64>,
    flooded: u64,
    misdirected: u64,
    lost: u64,
    longest_gap: u64,
    /// These three are as of the last turn within the duration. Later answers count only for their times.
    length: u64,
    set_ups: u64,
    flows: u64,
}

impl Run {
    fn new(load: Load, rig: &Rig) -> anyhow::Result<Self> {
        // Stamps are unique to a run, so that a late answer from the last is told apart.
        let first_stamp = getrandom::u64()? >> 1;
        let source = |switch| Some(Source::new(switch, rig.shape.far_end(switch)?, first_stamp));
        let sources: Vec<_> = (0..rig.shape.switches).map(source).collect();
        let is_measured = |&it: &u32| sources[it as usize].is_some() && !load.is_flooding(it);
        Ok(Self {
            load,
            measured: (0..rig.shape.switches).filter(is_measured).collect(),
            sources,
            before: rig.counts,
            is_offering: true,
            offered: 0,
            nanoseconds: Histogram::new(3)?,
            flooded: 0,
            misdirected: 0,
            lost: 0,
            longest_gap: 0,
            length: 0,
            set_ups: 0,
            flows: 0,
        })
    }

    /// Tallies the last turn's answers, and makes a new request for each.
    fn take_answers(&mut self, rig: &mut Rig, elapsed: u64) -> anyhow::Result<()> {
        self.is_offering = self.length < self.load.duration.as_nanos() as u64;
        for index in 0..rig.fates.len() {
            let (request, fate) = rig.fates[index];
            let switch = request.src.switch;
            let Some(Some(source)) = self.sources.get_mut(switch as usize) else {
                continue;
            };
            let Some(age) = source.answer(request.stamp, elapsed) else {
                continue;
            };
            match fate {
                Fate::Delivered if self.load.is_flooding(switch) => {}
                Fate::Delivered => {
                    self.nanoseconds.record(age)?;
                    let gap = elapsed - std::mem::replace(&mut source.last_delivery, elapsed);
                    self.longest_gap = self.longest_gap.max(gap);
                }
                Fate::Flooded => self.flooded += 1,
                Fate::Misdirected => self.misdirected += 1,
            }
            if self.is_offering && source.open < self.load.window(switch) {
                source.request(rig, elapsed);
            }
        }
        if self.is_offering {
            (self.length, self.set_ups) = (elapsed, self.nanoseconds.len());
            self.flows = rig.counts.flows - self.before.flows;
        }
        Ok(())
    }

    /// Gives up the requests that are lost, and fills the windows. True if the run is over.
    fn review(&mut self, rig: &mut Rig, elapsed: u64, is_last_call: bool) -> bool {
        let mut has_open = false;
        for (switch, source) in (0..).zip(&mut self.sources) {
            let Some(source) = source else { continue };
            let given_up = source.give_up(elapsed) + if is_last_call { source.open } else { 0 };
            self.lost += u64::from(given_up) * u64::from(!self.load.is_flooding(switch));
            if self.is_offering {
                (source.open..self.load.window(switch)).for_each(|_| source.request(rig, elapsed));
            }
            has_open |= source.open > 0;
        }
        is_last_call || !self.is_offering && !has_open
    }

    /// Keeps up a fixed rate, and yields how long the next turn may wait.
    fn offer_what_is_due(&mut self, rig: &mut Rig, elapsed: u64) -> anyhow::Result<Duration> {
        let (Pace::PerSecond(rate), true) = (self.load.pace, self.is_offering) else {
            return Ok(IDLE_TURN);
        };
        // Each is timed from when it was due, so that a stall anywhere counts against all that it delays.
        let due = |count: u64| (count as f64 * 1e9 / rate) as u64;
        while due(self.offered) <= elapsed.min(self.load.duration.as_nanos() as u64 - 1) {
            let switch = self.measured[self.offered as usize % self.measured.len()];
            let source = self.sources[switch as usize]
                .as_mut()
                .expect("it is a source");
            source.request(rig, due(self.offered));
            self.offered += 1;
            ensure!(
                source.open as usize * self.measured.len() <= MOST_OPEN,
                "{MOST_OPEN} requests are unanswered, so the rate is more than can be carried"
            );
        }
        // The kernel would oversleep anything shorter.
        Ok(
            Duration::from_millis(due(self.offered).saturating_sub(elapsed) / 1_000_000)
                .saturating_sub(Duration::from_millis(1))
                .min(IDLE_TURN),
        )
    }

    fn into_work(self, rig: &Rig) -> Work {
        let measured = self
            .measured
            .iter()
            .filter_map(|&it| self.sources[it as usize].as_ref());
        let last_gaps = measured.map(|it| self.length.saturating_sub(it.last_delivery));
        let per_second = |count: u64| (count as f64 * 1e9 / self.length as f64).round();
        let at = |quantile| self.nanoseconds.value_at_quantile(quantile) as f64 / 1e3;
        Work {
            set_ups_per_second: per_second(self.set_ups),
            flow_mods_per_second: per_second(self.flows),
            set_ups: self.nanoseconds.len(),
            flooded: self.flooded,
            misdirected: self.misdirected,
            wrong_flows: rig.counts.wrong_flows - self.before.wrong_flows,
            lost: self.lost,
            microseconds: Times {
                mean: self.nanoseconds.mean().round() / 1e3,
                p50: at(0.5),
                p90: at(0.9),
                p99: at(0.99),
                p999: at(0.999),
                max: at(1.0),
            },
            longest_gap: Duration::from_nanos(last_gaps.fold(self.longest_gap, u64::max)),
            hops: match rig.shape.wiring {
                Wiring::Lines(hops) => hops,
                Wiring::Ring => 1,
            },
            nanoseconds: self.nanoseconds,
        }
    }
}
