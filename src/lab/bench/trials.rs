//! RFC 8456's tests.

use std::net::SocketAddr;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use serde::Serialize;

use super::load::{Load, Pace, Work, introduce};
use super::network::{BACK, Host, ONWARD, Shape};
use super::rig::Rig;
use crate::wire::openflow::Versions;

const TURN: Duration = Duration::from_millis(1);
/// Switches dial this many at a time, since a controller's queue of new connections may be short.
const DIALS_AT_ONCE: u32 = 32;
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(5);
const FLOW_PATIENCE: Duration = Duration::from_secs(5);
const DISCOVERY_PATIENCE: Duration = Duration::from_secs(30);
/// The load runs for this long at a time, until it is answered rightly, before it is measured.
const WARM_UP: Duration = Duration::from_millis(300);
const MOST_WARM_UPS: u32 = 10;
/// Sessions count once they have all lasted this long.
const SESSION_HOLD: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Bench {
    /// Every switch connects to each.
    pub controllers: Vec<SocketAddr>,
    pub versions: Versions,
    pub shape: Shape,
    pub frame_size: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct Discovery {
    /// From the first connection until a probe has crossed every link both ways.
    pub discovery_ms: f64,
    /// From a port's status until a new flow leads round the dead link.
    pub repair_ms: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Sessions {
    pub sessions: u32,
    pub connect_ms: f64,
    /// Why there are no more, if there are fewer than were tried.
    pub limit: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Failover {
    /// The longest that any switch went without a new flow, before the fault and across it.
    pub usual_gap_ms: f64,
    pub gap_ms: f64,
    /// From the start of the fault's command, until the first and the last switch had a new master.
    pub first_claim_ms: Option<f64>,
    pub last_claim_ms: Option<f64>,
}

fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1e3
}

fn insist_on_connections(rig: &mut Rig, _: Instant) -> anyhow::Result<()> {
    rig.check_connections()
}

/// False if the time runs out.
fn wait_until(
    rig: &mut Rig,
    patience: Duration,
    mut is_done: impl FnMut(&mut Rig) -> bool,
) -> anyhow::Result<bool> {
    let start = Instant::now();
    while !is_done(rig) {
        let now = rig.turn(TURN)?;
        rig.check_connections()?;
        if now >= start + patience {
            return Ok(false);
        }
    }
    Ok(true)
}

impl Bench {
    fn rig(&self) -> anyhow::Result<Rig> {
        Rig::new(
            self.shape,
            &self.controllers,
            self.versions,
            self.frame_size,
        )
    }

    fn connect(&self, rig: &mut Rig) -> anyhow::Result<()> {
        while rig.switches.len() < self.shape.switches as usize {
            let count = self
                .shape
                .switches
                .min(rig.switches.len() as u32 + DIALS_AT_ONCE);
            (rig.switches.len() as u32..count).try_for_each(|_| rig.add_switch())?;
            let is_done = wait_until(rig, HANDSHAKE_PATIENCE, |it| it.known() == count)?;
            ensure!(
                is_done,
                "the controller has not asked switch {} for its features after {HANDSHAKE_PATIENCE:?}",
                rig.known() + 1
            );
        }
        Ok(())
    }

    /// Yields a rig whose requests are being answered.
    fn warm_up(&self, load: &Load) -> anyhow::Result<Rig> {
        let mut rig = self.rig()?;
        self.connect(&mut rig)?;
        let sources: Vec<_> = (0..self.shape.switches)
            .filter(|&it| self.shape.far_end(it).is_some())
            .collect();
        introduce(&mut rig, &sources)?;
        for _ in 0..MOST_WARM_UPS {
            let work = Load {
                duration: WARM_UP,
                ..*load
            }
            .run(&mut rig, insist_on_connections)?;
            if work.set_ups > 0 && work.flooded == 0 {
                break;
            }
        }
        Ok(rig)
    }

    /// Sections 5.1.2 to 5.1.6: the rate and the time of answers, and with lines of several switches, of paths.
    pub fn work(&self, load: &Load) -> anyhow::Result<Work> {
        load.run(&mut self.warm_up(load)?, insist_on_connections)
    }

    pub fn work_and_lone_request(&self, load: &Load) -> anyhow::Result<(Work, Work)> {
        let mut rig = self.warm_up(load)?;
        let lone = Load {
            pace: Pace::Lone,
            duration: load.duration / 4,
            ..*load
        }
        .run(&mut rig, insist_on_connections)?;
        Ok((load.run(&mut rig, insist_on_connections)?, lone))
    }

    /// Sections 5.1.1 and 5.4.2, on a ring.
    pub fn discovery(&self) -> anyhow::Result<Discovery> {
        let (mut rig, start) = (self.rig()?, Instant::now());
        self.connect(&mut rig)?;
        let is_found = wait_until(&mut rig, DISCOVERY_PATIENCE, |it| {
            it.switches.iter().all(|it| it.has_probed == [true; 2])
        })?;
        ensure!(
            is_found,
            "the controller has not probed every link after {DISCOVERY_PATIENCE:?}"
        );
        let discovery_ms = milliseconds(start.elapsed());

        introduce(&mut rig, &[0, 1])?;
        let [src, dst] = [0, 1].map(|switch| Host { switch, number: 0 });
        let flow_by = |rig: &mut Rig, port| {
            let mut asked_at = None::<Instant>;
            wait_until(rig, FLOW_PATIENCE, |rig| {
                if asked_at.is_none_or(|at| at.elapsed() >= TURN) {
                    asked_at = Some(Instant::now());
                    rig.request(src, dst.mac(), 0);
                }
                rig.switches[0].last_flow == Some(port)
            })
        };
        if !flow_by(&mut rig, ONWARD)? {
            return Ok(Discovery {
                discovery_ms,
                repair_ms: None,
            });
        }
        rig.cut(0);
        let cut_at = Instant::now();
        let repair_ms = flow_by(&mut rig, BACK)?.then(|| milliseconds(cut_at.elapsed()));
        Ok(Discovery {
            discovery_ms,
            repair_ms,
        })
    }

    /// Section 5.2.1.
    pub fn sessions(&self) -> anyhow::Result<Sessions> {
        let (mut rig, start) = (self.rig()?, Instant::now());
        let connected = self.connect(&mut rig);
        let held_at = Instant::now();
        let connect_ms = milliseconds(rig.last_known_at.unwrap_or(held_at) - start);
        while rig.turn(TURN)? < held_at + SESSION_HOLD {}
        match connected.err().or(rig.disconnection.take()) {
            Some(error) if rig.known() == 0 => Err(error),
            limit => Ok(Sessions {
                sessions: rig.known(),
                connect_ms,
                limit: limit.map(|it| format!("{it:#}")),
            }),
        }
    }

    /// Section 5.4.1. `fault` is a shell command, in which `{address}`, `{port}` and `{index}` are the master's.
    pub fn failover(
        &self,
        per_second: f64,
        duration: Duration,
        fault: &str,
    ) -> anyhow::Result<Failover> {
        let load = Load {
            pace: Pace::PerSecond(per_second),
            flood: None,
            duration,
        };
        let mut rig = self.warm_up(&load)?;
        let usual = Load {
            duration: duration / 2,
            ..load
        }
        .run(&mut rig, insist_on_connections)?;
        usual.check()?;
        let Some(master) = rig.master(0) else {
            bail!("no controller has made itself the first switch's master");
        };
        let address = self.controllers[master];
        let fault = fault
            .replace("{address}", &address.to_string())
            .replace("{port}", &address.port().to_string());
        let mut command = Command::new("sh");
        command.args(["-c", &fault.replace("{index}", &(master + 1).to_string())]);

        let (due, mut started) = (Instant::now() + duration / 4, None);
        let across = load.run(&mut rig, |_, now| {
            if now >= due && started.is_none() {
                started = Some((now, command.spawn().context("cannot run sh")?));
            }
            Ok(())
        })?;
        let (broken_at, mut child) = started.context("the run was too short for a fault")?;
        let Some(status) = child.try_wait()? else {
            child.kill().and_then(|()| child.wait())?;
            bail!("the fault's command had not ended by the end of the run");
        };
        ensure!(status.success(), "the fault's command failed, {status}");
        across.check()?;
        let claims: Option<Vec<_>> = rig
            .switches
            .iter()
            .map(|it| it.claimed_at?.checked_duration_since(broken_at))
            .collect();
        let claims = claims.unwrap_or_default();
        Ok(Failover {
            usual_gap_ms: milliseconds(usual.longest_gap),
            gap_ms: milliseconds(across.longest_gap),
            first_claim_ms: claims.iter().copied().min().map(milliseconds),
            last_claim_ms: claims.iter().copied().max().map(milliseconds),
        })
    }
}
