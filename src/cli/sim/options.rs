//! The options of a single scenario, and the scenario that they describe.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use fastrand::Rng;

use super::values::{self, Spread, spread, time_from};
use crate::election::Election;
use crate::lab::mobility::{Area, Mobility, Waypoint};
use crate::lab::sim::scenario::{Cue, Movement, Scenario};
use crate::lab::sim::{Control, Impairment, Layout};
use crate::lab::topology::{MOST_NODES, Topology};
use crate::node::Timing;

const AIRBORNE_RANGE: f64 = 20_000.0;
/// That of ns-2's own radio, for which traces are usually made.
const TRACE_RANGE: f64 = 250.0;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Shape {
    /// A ring with chords
    Ring,
    Line,
    /// Every pair is linked
    Mesh,
    /// Scattered over --area, linked within --range, and connected
    Geometric,
}

#[derive(clap::Args)]
#[group(skip)]
#[command(group(clap::ArgGroup::new("network").args(["shape", "topology", "waypoint", "trace"])))]
pub struct Args {
    /// Fixes everything that is random
    #[arg(long, value_name = "S", default_value_t = 1)]
    seed: u64,
    /// How long to simulate, before the checks at rest
    #[arg(long, value_name = "TIME", default_value = "60s")]
    #[arg(value_parser = time_from(Duration::from_secs(1)))]
    duration: Duration,
    /// Print only the result, as JSON
    #[arg(long)]
    pub json: bool,
    /// Show the nodes' logs on standard error
    #[arg(long)]
    pub log: bool,
    /// Simulate nothing, but print the positions and links of each 100 ms as a line of JSON
    #[arg(long)]
    pub print_links: bool,

    /// How many nodes, each with a switch and a host
    #[arg(long, value_name = "N", default_value_t = 7, help_heading = "Network")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=MOST_NODES as i64))]
    #[arg(conflicts_with_all = ["topology", "trace"])]
    nodes: u16,
    /// How they are linked
    #[arg(long, value_enum, default_value_t = Shape::Ring, help_heading = "Network")]
    shape: Shape,
    /// Take the nodes and links from a GraphML file
    #[arg(long, value_name = "FILE", help_heading = "Network")]
    pub topology: Option<PathBuf>,
    /// Move the nodes over --area by random waypoint
    #[arg(long, help_heading = "Network")]
    waypoint: bool,
    /// Take the nodes and their movements from an ns-2 trace, of up to 64 MiB
    #[arg(long, value_name = "FILE", help_heading = "Network")]
    trace: Option<PathBuf>,
    /// How far a radio carries [default: 20km, or 250m with --trace]
    #[arg(long, value_name = "LENGTH", value_parser = values::length, help_heading = "Network")]
    range: Option<f64>,
    /// The side of a square, or WIDTHxHEIGHT [default: 50km]
    #[arg(long, value_name = "LENGTH", value_parser = values::area, help_heading = "Network")]
    area: Option<Area>,
    /// Speeds between waypoints, in metres a second [default: 200..300]
    #[arg(long, value_name = "LOW..HIGH", help_heading = "Network")]
    #[arg(value_parser = spread(0.0..=1e5))]
    speed: Option<Spread>,
    /// The wait at each waypoint [default: 0s]
    #[arg(long, value_name = "TIME", help_heading = "Network")]
    #[arg(value_parser = time_from(Duration::ZERO))]
    pause: Option<Duration>,

    /// What carries the control traffic
    #[arg(long, value_enum, default_value_t = Control::Mesh, help_heading = "Fleet")]
    control: Control,
    /// How lost nodes choose a master
    #[arg(long, value_enum, default_value_t, help_heading = "Fleet")]
    election: Election,
    /// How often a follower checks on its master, and a radio hails
    #[arg(long, value_name = "TIME", default_value = "30ms")]
    #[arg(value_parser = time_from(Duration::from_millis(1)), help_heading = "Fleet")]
    echo_interval: Duration,
    /// Each host's PACKET_INs a second: one number, or a range to draw from
    #[arg(long, value_name = "LOW..HIGH", default_value = "0..20")]
    #[arg(value_parser = spread(0.0..=1e4), help_heading = "Fleet")]
    load: Spread,
    /// The PACKET_INs a second that each node can answer, likewise
    #[arg(long, value_name = "LOW..HIGH", default_value = "1000000")]
    #[arg(value_parser = spread(1.0..=1e9), help_heading = "Fleet")]
    capacity: Spread,

    /// The chance that a control packet is lost on each link, such as 10%
    #[arg(long, value_name = "SHARE", default_value = "0")]
    #[arg(value_parser = values::fraction, help_heading = "Faults")]
    loss: f64,
    /// The chance that a datagram comes twice
    #[arg(long, value_name = "SHARE", default_value = "0")]
    #[arg(value_parser = values::fraction, help_heading = "Faults")]
    duplication: f64,
    /// The most that a packet is delayed further, which reorders datagrams
    #[arg(long, value_name = "TIME", default_value = "0s")]
    #[arg(value_parser = time_from(Duration::ZERO), help_heading = "Faults")]
    jitter: Duration,
    /// The most that a node's clock gains or loses, such as 0.1%
    #[arg(long, value_name = "SHARE", default_value = "0")]
    #[arg(value_parser = values::drift, help_heading = "Faults")]
    drift: f64,
    /// A fault, such as 20s:kill:master, 30s:partition:1,2 or 40s:heal; may be repeated
    ///
    /// On nodes: stop, kill, power-off, start, freeze, stall, thaw, cut-peers, cut-switches,
    /// restart-switch, handover, partition. On the two ends of a link: cut, cut-one-way, mend, flap.
    /// And heal. A node is a number, master, follower, or neighbour (of the one before it). A last
    /// time undoes the fault
    /// after so long, as in 20s:stall:3:500ms or 20s:flap:follower,neighbour:200ms.
    #[arg(
        long,
        value_name = "TIME:ACTION[:NODES][:TIME]",
        help_heading = "Faults"
    )]
    fault: Vec<Cue>,
    /// Kill the master this often, and restart it half as long afterwards
    #[arg(long, value_name = "TIME", help_heading = "Faults")]
    #[arg(value_parser = time_from(Duration::from_millis(100)))]
    kill_master_every: Option<Duration>,
}

impl Args {
    pub fn scenario(&self) -> anyhow::Result<Scenario> {
        self.refuse_unused_options()?;
        let mut random = Rng::with_seed(self.seed);
        // Forked first, so that the network's options change no other draw.
        let mut placing = random.fork();
        let movement = self.movement(&mut placing)?;
        let topology = match &movement {
            Some(movement) => movement.topology(self.duration),
            None => self.still_topology(&mut placing)?,
        };
        let (seed, nodes) = (random.u64(..), topology.nodes.len());
        let mut draw = |spread: &Spread| {
            let one = |_| spread.start() + (spread.end() - spread.start()) * random.f64();
            (0..nodes).map(one).collect()
        };
        let layout = Layout {
            election: self.election,
            timing: Timing {
                echo_interval: self.echo_interval,
                ..Timing::DEFAULT
            },
            capacities: draw(&self.capacity),
            impairment: Impairment {
                loss: self.loss,
                duplication: self.duplication,
                jitter: self.jitter,
                drift: self.drift,
            },
            ..Layout::new(topology, self.control)
        };
        Ok(Scenario {
            script: self.script(&layout)?,
            loads: draw(&self.load),
            layout,
            movement,
            duration: self.duration,
            seed,
        })
    }

    fn refuse_unused_options(&self) -> anyhow::Result<()> {
        let is_scattered = self.waypoint || self.shape == Shape::Geometric;
        ensure!(
            self.range.is_none() || is_scattered || self.trace.is_some(),
            "--range needs --waypoint, --trace or --shape geometric"
        );
        ensure!(
            self.area.is_none() || is_scattered,
            "--area needs --waypoint or --shape geometric"
        );
        ensure!(
            self.waypoint || (self.speed.is_none() && self.pause.is_none()),
            "--speed and --pause need --waypoint"
        );
        Ok(())
    }

    fn area(&self) -> Area {
        self.area.unwrap_or(Area::square(50_000.0))
    }

    fn movement(&self, random: &mut Rng) -> anyhow::Result<Option<Movement>> {
        let (mobility, usual_range) = if let Some(path) = &self.trace {
            let trace = Mobility::load_ns2(path).context(path.display().to_string())?;
            (trace, TRACE_RANGE)
        } else if self.waypoint {
            let model = Waypoint {
                area: self.area(),
                speed: self.speed.clone().unwrap_or(200.0..=300.0),
                pause: self.pause.unwrap_or_default(),
            };
            let nodes = self.nodes.into();
            let mobility = Mobility::random_waypoint(nodes, &model, self.duration, random)?;
            (mobility, AIRBORNE_RANGE)
        } else {
            return Ok(None);
        };
        let range = self.range.unwrap_or(usual_range);
        Ok(Some(Movement { mobility, range }))
    }

    fn still_topology(&self, random: &mut Rng) -> anyhow::Result<Topology> {
        if let Some(path) = &self.topology {
            return Topology::load_graphml(path).context(path.display().to_string());
        }
        let (nodes, range) = (self.nodes.into(), self.range.unwrap_or(AIRBORNE_RANGE));
        Ok(match self.shape {
            Shape::Ring => Topology::ring_with_chords(nodes),
            Shape::Line => Topology::line(nodes),
            Shape::Mesh => Topology::full_mesh(nodes),
            Shape::Geometric => Topology::random_geometric(nodes, self.area(), range, random)?,
        })
    }

    fn script(&self, layout: &Layout) -> anyhow::Result<Vec<Cue>> {
        let end = self.duration;
        for cue @ Cue { at, .. } in &self.fault {
            let in_cue = |flaw| anyhow!("the fault at {at:?}: {flaw}");
            cue.check(layout).map_err(in_cue)?;
            ensure!(
                *at < end,
                "the fault at {at:?} never comes in a --duration of {end:?}"
            );
        }
        let mut script = self.fault.clone();
        if let Some(period) = self.kill_master_every {
            ensure!(
                period < end,
                "--kill-master-every {period:?} never comes in a --duration of {end:?}"
            );
            script.extend(Cue::kill_master_every(period, end));
        }
        Ok(script)
    }
}
