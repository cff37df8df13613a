//! Attaches emulated switches and hosts to any controller, and pings between all the hosts.

mod findings;
mod host;
mod ping;
mod plan;

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::driver::{Backoff, Driver, Seen};
use crate::wire::openflow::Versions;
use findings::Findings;
use host::Heard;
use ping::PingAll;
pub use ping::Progress;
pub use plan::Plan;

/// The controller may be starting, and should not be kept waiting once it has.
const REDIAL: Backoff = Backoff {
    first: Duration::from_millis(100),
    longest: Duration::from_millis(250),
};

pub struct Emulation {
    pub plan: Plan,
    pub controllers: Vec<SocketAddr>,
    pub versions: Versions,
    pub timeout: Duration,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub passed: bool,
    pub switches: usize,
    pub hosts: usize,
    pub pairs: usize,
    pub answered: usize,
    pub elapsed_ms: u128,
    pub failed: Vec<Failure>,
    /// What else went wrong, in words. A run can pass in spite of it.
    pub findings: Vec<String>,
}

/// A ping that got no answer. Hosts are numbered from 1.
#[derive(Debug, Serialize)]
pub struct Failure {
    pub from: usize,
    pub to: usize,
    pub reason: Progress,
}

impl Emulation {
    /// Returns once every pair has answered, or the time is up.
    pub fn run(&self) -> io::Result<Report> {
        let (start, hosts) = (Instant::now(), self.plan.hosts.len());
        let network = self.plan.build(self.versions);
        let switches = network.switches().map(|it| it.dpid()).collect();
        let (driver, mut pump) = Driver::with_pump(network, REDIAL)?;
        self.controllers.iter().for_each(|&it| driver.attach(it));
        let mut findings = Findings::new(&self.controllers, self.versions, switches);
        let mut pings = PingAll::new(start, hosts);
        let mut wait = Duration::ZERO;
        while pings.unanswered().next().is_some() && start.elapsed() < self.timeout {
            pump.turn(wait);
            let mut frames = Vec::new();
            for (_, seen) in driver.take_seen() {
                match seen {
                    Seen::Frame { host, frame } => match host::hear(host, &frame) {
                        Some(Heard::Itself) => findings.note_return(host),
                        Some(heard) => frames.extend(pings.hear(host, heard).map(|it| (host, it))),
                        None => {}
                    },
                    other => findings.note(other),
                }
            }
            if findings.has_controller() {
                frames.extend(pings.begin_due(Instant::now()));
            }
            // Where the flows are in place, a frame has arrived as soon as it is sent.
            wait = if frames.is_empty() {
                Duration::MAX
            } else {
                Duration::ZERO
            };
            for (host, frame) in frames {
                driver.with(|network, now| network.send(now, host, &frame));
            }
        }
        let failed: Vec<_> = (pings.unanswered())
            .map(|(from, to, reason)| Failure {
                from: from.0 + 1,
                to: to.0 + 1,
                reason,
            })
            .collect();
        let pairs = hosts * (hosts - 1);
        Ok(Report {
            passed: failed.is_empty(),
            switches: self.plan.switches,
            hosts,
            pairs,
            answered: pairs - failed.len(),
            elapsed_ms: start.elapsed().as_millis(),
            failed,
            findings: findings.describe(),
        })
    }
}
