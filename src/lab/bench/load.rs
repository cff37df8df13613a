//! Requests for new flows, and how fast and how rightly they are answered.

use std::time::{Duration, Instant};

use anyhow::ensure;
use hdrhistogram::Histogram;
use serde::Serialize;

use super::network::{HOST_PORTS, Host};
use super::rig::{Fate, Rig};
use crate::wire::frame::Mac;

/// A switch that has had no answer for this long has lost all that it asked.
const LOST_AFTER: Duration = Duration::from_secs(1);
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
        ensure!(
            self.flow_mods_per_second > 0.0,
            "no flow was added for any destination's MAC address"
        );
        Ok(())
    }
}

/// A switch that makes requests.
#[derive(Clone, Copy)]
struct Source {
    far_end: u32,
    /// The next request's hosts: the source's number, and how far on the destination's is.
    next: (u32, u32),
    open: u32,
    last_answer: Instant,
    last_delivery: Instant,
}

impl Source {
    /// No pair comes again before all have, and none shares a port.
    #[inline]
    fn request(&mut self, rig: &mut Rig, switch: u32, stamp: u64) {
        let (hosts, (number, stride)) = (rig.shape.hosts_each, &mut self.next);
        let [src, dst] = loop {
            let other = *number + *stride;
            let pair = [
                Host {
                    switch,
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
        self.open += 1;
        rig.request(src, dst.mac(), stamp);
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
                rig.losses.0.take().map_or(Ok(()), Err)?;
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
        // Stamps are unique to a run, so that a late answer from the last is told apart.
        let (start, first_stamp, before) = (Instant::now(), getrandom::u64()? >> 1, rig.counts);
        let source = |switch| {
            Some(Source {
                far_end: rig.shape.far_end(switch)?,
                next: (0, 1),
                open: 0,
                last_answer: start,
                last_delivery: start,
            })
        };
        let mut sources: Vec<_> = (0..rig.shape.switches).map(source).collect();
        let is_flooding = |switch| switch == 0 && self.flood.is_some();
        let paced: Vec<_> = (0..rig.shape.switches)
            .filter(|&it| sources[it as usize].is_some() && !is_flooding(it))
            .collect();
        let window = |switch| match self.pace {
            _ if is_flooding(switch) => self.flood.unwrap_or_default(),
            Pace::InFlight(count) => count,
            Pace::Lone => u32::from(switch == 0),
            Pace::PerSecond(_) => 0,
        };
        let mut nanoseconds = Histogram::new(3)?;
        let (mut flooded, mut misdirected, mut lost, mut offered) = (0, 0, 0, 0);
        let (mut now, mut next_review, mut longest_gap) = (start, start, Duration::ZERO);

        while now < start + self.duration {
            let elapsed = (now - start).as_nanos() as u64;
            for index in 0..rig.fates.len() {
                let (request, fate) = rig.fates[index];
                let (switch, age) = (
                    request.src.switch,
                    elapsed.checked_sub(request.stamp.wrapping_sub(first_stamp)),
                );
                let (Some(Some(source)), Some(age)) = (sources.get_mut(switch as usize), age)
                else {
                    continue;
                };
                (source.open, source.last_answer) = (source.open.saturating_sub(1), now);
                match fate {
                    Fate::Delivered if is_flooding(switch) => {}
                    Fate::Delivered => {
                        nanoseconds.record(age)?;
                        longest_gap = longest_gap
                            .max(now - std::mem::replace(&mut source.last_delivery, now));
                    }
                    Fate::Flooded => flooded += 1,
                    Fate::Misdirected => misdirected += 1,
                }
                if source.open < window(switch) {
                    source.request(rig, switch, first_stamp + elapsed);
                }
            }
            if now >= next_review {
                next_review = now + IDLE_TURN;
                for (switch, source) in (0..)
                    .zip(&mut sources)
                    .filter_map(|(switch, it)| Some((switch, it.as_mut()?)))
                {
                    if now >= source.last_answer + LOST_AFTER {
                        lost += u64::from(std::mem::take(&mut source.open))
                            * u64::from(!is_flooding(switch));
                    }
                    if source.open == 0 {
                        source.last_answer = now;
                    }
                    (source.open..window(switch))
                        .for_each(|_| source.request(rig, switch, first_stamp + elapsed));
                }
            }
            let mut patience = IDLE_TURN;
            if let Pace::PerSecond(rate) = self.pace {
                // Each is stamped with when it was due, so that a stall anywhere counts against all that it delays.
                let due = |count: u64| (count as f64 * 1e9 / rate) as u64;
                while due(offered) <= elapsed {
                    let switch = paced[offered as usize % paced.len()];
                    sources[switch as usize]
                        .as_mut()
                        .expect("it is a source")
                        .request(rig, switch, first_stamp + due(offered));
                    offered += 1;
                }
                // The kernel would oversleep anything shorter.
                patience = Duration::from_millis((due(offered) - elapsed) / 1_000_000)
                    .saturating_sub(Duration::from_millis(1))
                    .min(IDLE_TURN);
            }
            now = rig.turn(patience)?;
            meanwhile(rig, now)?;
        }

        let last_deliveries = paced
            .iter()
            .filter_map(|&it| sources[it as usize])
            .map(|it| now - it.last_delivery);
        let (seconds, at) = ((now - start).as_secs_f64(), |quantile| {
            nanoseconds.value_at_quantile(quantile) as f64 / 1e3
        });
        Ok(Work {
            set_ups_per_second: (nanoseconds.len() as f64 / seconds).round(),
            flow_mods_per_second: ((rig.counts.flows - before.flows) as f64 / seconds).round(),
            set_ups: nanoseconds.len(),
            flooded,
            misdirected,
            wrong_flows: rig.counts.wrong_flows - before.wrong_flows,
            lost,
            microseconds: Times {
                mean: nanoseconds.mean().round() / 1e3,
                p50: at(0.5),
                p90: at(0.9),
                p99: at(0.99),
                p999: at(0.999),
                max: at(1.0),
            },
            longest_gap: last_deliveries.fold(longest_gap, Duration::max),
            nanoseconds,
        })
    }
}
