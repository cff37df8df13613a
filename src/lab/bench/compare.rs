//! Greylag beside the socket limit and its peers, each on one core, with the switches on another.

use std::net::TcpStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use super::{Bench, Load, Pace, Shape, Wiring};
use crate::lab::drill::process::{Port, Process};
use crate::lab::drill::wait;
use crate::lab::experiments::{Column, Sheet};
use crate::wire::openflow::Versions;

const LEARNING_SWITCH: &str = include_str!("../../../docs/examples/learning_switch.py");
const START_PATIENCE: Duration = Duration::from_secs(30);

const HOSTS_EACH: u32 = 256;
const IN_FLIGHT: u32 = 64;
const FRAME_SIZE: usize = 64;

const COLUMNS: &[Column] = &[
    Column::mean("Set-ups a second", 0).charted_logarithmically(),
    Column::mean("% of the limit", 2),
    Column::mean("p99, ms", 2),
    Column::mean("Lone request, µs", 1).charted_logarithmically(),
];

/// A controller to measure.
#[derive(Clone, Debug)]
pub struct Entrant {
    pub name: String,
    /// With `{port}` where it is told where to listen.
    pub command: Vec<String>,
    /// Whether the switches reach it through a Greylag that relays.
    pub is_relayed: bool,
}

pub struct Comparison<'a> {
    pub greylag: &'a Path,
    /// Besides the usual ones.
    pub others: &'a [Entrant],
    pub switches: &'a [u32],
    pub duration: Duration,
    pub runs: u32,
}

fn pin(core: usize) -> nix::Result<()> {
    let mut set = CpuSet::new();
    set.set(core)?;
    sched_setaffinity(Pid::from_raw(0), &set)
}

impl Comparison<'_> {
    fn entrants(&self, app: &Path, mut tell: impl FnMut(String)) -> Vec<Entrant> {
        let (greylag, app) = (
            &self.greylag.display().to_string(),
            &app.display().to_string(),
        );
        let os_ken = [
            "osken-manager",
            "--ofp-listen-host",
            "127.0.0.1",
            "--ofp-tcp-listen-port",
            "{port}",
            app,
        ];
        let usual: [(_, &[&str], _); 5] = [
            (
                "socket limit",
                &[greylag, "bench", "reflect", "127.0.0.1:{port}"],
                false,
            ),
            (
                "Greylag",
                &[
                    greylag,
                    "run",
                    "--listen",
                    "127.0.0.1:{port}",
                    "--http",
                    "127.0.0.1:0",
                ],
                false,
            ),
            (
                "ovs-testcontroller",
                &[
                    "ovs-testcontroller",
                    "--unixctl=none",
                    "-O",
                    "OpenFlow13,OpenFlow14",
                    "ptcp:{port}:127.0.0.1",
                ],
                false,
            ),
            ("os-ken", &os_ken, false),
            ("os-ken, relayed", &os_ken, true),
        ];
        let usual = usual.map(|(name, words, is_relayed)| Entrant {
            name: name.into(),
            command: words.iter().map(|&it| it.into()).collect(),
            is_relayed,
        });
        let mut entrants = [&usual, self.others].concat();
        entrants.retain(|it| {
            which::which(&it.command[0])
                .inspect_err(|_| {
                    tell(format!(
                        "{} is left out: {} is not installed",
                        it.name, it.command[0]
                    ))
                })
                .is_ok()
        });
        entrants
    }

    /// `tell` is given what is left out, and why.
    pub fn run(&self, mut tell: impl FnMut(String)) -> anyhow::Result<Sheet> {
        let allowed = sched_getaffinity(Pid::from_raw(0))?;
        let cores: Vec<_> = (0..CpuSet::count())
            .filter(|&it| allowed.is_set(it) == Ok(true))
            .collect();
        ensure!(cores.len() > 1, "the comparison needs two cores");
        // Far apart, since neighbouring numbers may be one core's two threads.
        let cores = [cores[0], cores[cores.len() - 1]];
        let app = tempfile::Builder::new()
            .prefix("learning_switch")
            .suffix(".py")
            .tempfile()?;
        std::fs::write(&app, LEARNING_SWITCH)?;

        let mut sheet = Sheet::new("comparison", "Flow set-up on one core", "Switches", COLUMNS);
        let entrants = self.entrants(app.path(), &mut tell);
        for &switches in self.switches {
            for _ in 0..self.runs {
                let mut limit = None;
                for entrant in &entrants {
                    match self.measure(entrant, switches, cores) {
                        Ok([rate, p99, lone]) => sheet.record(
                            switches as usize,
                            &entrant.name,
                            [rate, 100.0 * rate / *limit.get_or_insert(rate), p99, lone],
                        ),
                        Err(error) if limit.is_none() => return Err(error),
                        Err(error) => tell(format!(
                            "{} fails a run with {switches} switches: {error:#}",
                            entrant.name
                        )),
                    }
                }
            }
        }
        Ok(sheet)
    }

    fn start(&self, words: &[String], port: &Port) -> anyhow::Result<Process> {
        let words = words
            .iter()
            .map(|it| it.replace("{port}", &port.address.port().to_string()));
        let mut process = Process::start_other(self.greylag, words)?;
        let listens = wait(START_PATIENCE, || match process.exit_status() {
            Some(_) => Ok(false),
            None => Ok(TcpStream::connect(port.address).map(|_| true)?),
        });
        ensure!(
            listens.context("it does not listen")?,
            "it ended: {}",
            process.log().trim()
        );
        Ok(process)
    }

    /// Its rate, its p99 at that rate, and its time for a lone request.
    fn measure(
        &self,
        entrant: &Entrant,
        switches: u32,
        [its_core, own_core]: [usize; 2],
    ) -> anyhow::Result<[f64; 3]> {
        let [port, relay_port] = [Port::reserve()?, Port::reserve()?];
        pin(its_core)?;
        let _controller = self.start(&entrant.command, &port)?;
        // The relay shares the switches' core, which a controller slow enough to want it leaves idle.
        pin(own_core)?;
        let relay = [
            &self.greylag.display().to_string(),
            "run",
            "--listen",
            "127.0.0.1:{port}",
            "--http",
            "127.0.0.1:0",
            "--relay",
            &port.address.to_string(),
        ]
        .map(String::from);
        let _relay = entrant
            .is_relayed
            .then(|| self.start(&relay, &relay_port))
            .transpose()?;

        let bench = Bench {
            controllers: vec![if entrant.is_relayed {
                relay_port.address
            } else {
                port.address
            }],
            versions: Versions::SUPPORTED,
            shape: Shape {
                switches,
                hosts_each: HOSTS_EACH,
                wiring: Wiring::Lines(1),
            },
            frame_size: FRAME_SIZE,
        };
        let load = Load {
            pace: Pace::InFlight(IN_FLIGHT),
            flood: None,
            duration: self.duration,
        };
        let (full, lone) = bench.work_and_lone_request(&load)?;
        full.check()?;
        lone.check()?;
        Ok([
            full.set_ups_per_second,
            full.microseconds.p99 / 1e3,
            lone.microseconds.p50,
        ])
    }
}
