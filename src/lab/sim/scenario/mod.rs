//! One fleet under traffic, movement and scripted faults, with a report of what happened.

pub mod report;
mod script;
mod traffic;
mod watch;

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

pub use script::{Action, Cue, Target};

use self::report::Report;
use self::traffic::Traffic;
use self::watch::Watch;
use super::{Breach, Control, Fault, Layout, World};
use crate::lab::mobility::Mobility;
use crate::lab::topology::Topology;

/// How often hosts send. Settling glances as often.
const TICK: Duration = Duration::from_millis(10);
const MOVEMENT_STEP: Duration = Duration::from_millis(100);
const SECOND: Duration = Duration::from_secs(1);
/// The end of a gap is timed to this, if it comes within a second.
const FINE_STEP: Duration = Duration::from_micros(100);
/// Traffic starts by then, even if the masters have never been steady.
const LATEST_START: Duration = Duration::from_secs(20);

#[derive(Clone, Debug)]
pub struct Scenario {
    /// With movement, its topology is [`Movement::topology`].
    pub layout: Layout,
    pub movement: Option<Movement>,
    /// The PACKET_INs a second that each host causes, besides its share of the test traffic.
    pub loads: Vec<f64>,
    pub script: Vec<Cue>,
    pub duration: Duration,
    pub seed: u64,
}

#[derive(Clone, Debug)]
pub struct Movement {
    pub mobility: Mobility,
    /// Of the radios, in metres.
    pub range: f64,
}

impl Movement {
    /// Every link that comes into range during a scenario.
    pub fn topology(&self, duration: Duration) -> Topology {
        self.mobility
            .ever_in_range(Self::steps(duration), self.range)
    }

    /// The times at which positions advance.
    pub fn steps(duration: Duration) -> impl Iterator<Item = Duration> {
        let times = (0..).map(|step| MOVEMENT_STEP * step);
        times.take_while(move |&at| at <= duration)
    }

    fn apply(&self, world: &mut World) {
        let links = world.layout().topology.links.iter();
        let mut delays: BTreeMap<_, _> = links.map(|it| ((it.a, it.b), None)).collect();
        for link in self.mobility.links(world.now(), self.range) {
            delays.insert((link.a, link.b), Some(link.delay));
        }
        world.move_links(delays.into_iter().map(|((a, b), delay)| (a, b, delay)));
    }
}

/// Something that the script has yet to do.
enum Step {
    Cue(Cue),
    Remedy(Fault),
    /// Injects the first fault, and a period later the second, for ever.
    Flap([Fault; 2], Duration),
}

struct Run<'a> {
    scenario: &'a Scenario,
    world: World,
    random: Rng,
    watch: Watch,
    traffic: Option<Traffic>,
    traffic_since: Option<Duration>,
    agenda: BTreeMap<Duration, Vec<Step>>,
}

impl Scenario {
    /// Runs to the end or to the first breach. `progress` hears of each simulated second.
    pub fn run(&self, progress: impl FnMut(Duration)) -> Report {
        let mut random = Rng::with_seed(self.seed);
        let mut run = Run {
            scenario: self,
            world: World::new(self.layout.clone(), random.u64(..)),
            random,
            watch: Watch::new(),
            traffic: None,
            traffic_since: None,
            agenda: BTreeMap::new(),
        };
        for cue in &self.script {
            run.plan(cue.at, Step::Cue(cue.clone()));
        }
        let outcome = run.play(progress);
        run.watch.report.peer_messages = run.world.peer_messages();
        let counted = run
            .traffic_since
            .filter(|_| self.layout.control == Control::Radio);
        run.watch.report.link_bytes_per_s =
            counted.and_then(|since| run.world.airtime.over(run.world.now() - since));
        let outcome = outcome.and_then(|()| run.check_at_rest());
        run.finish(outcome)
    }

    /// Whether any one node could carry the whole fleet with room to spare.
    fn has_ample_capacity(&self) -> bool {
        const TEST_TRAFFIC: f64 = 500.0;
        let load = self.loads.iter().sum::<f64>() + TEST_TRAFFIC;
        self.layout.capacities.iter().all(|&it| it >= 2.0 * load)
    }
}

fn is_multiple(time: Duration, period: Duration) -> bool {
    time.as_nanos().is_multiple_of(period.as_nanos())
}

impl Run<'_> {
    fn plan(&mut self, at: Duration, step: Step) {
        self.agenda.entry(at).or_default().push(step);
    }

    fn play(&mut self, mut progress: impl FnMut(Duration)) -> Result<(), Breach> {
        let (end, mut next_tick) = (self.scenario.duration, Duration::ZERO);
        while self.world.now() < end {
            let now = self.world.now();
            if now == next_tick {
                self.tick();
                next_tick += TICK;
                if is_multiple(now, SECOND) {
                    progress(now);
                }
            }
            for step in self.agenda.remove(&now).into_iter().flatten() {
                self.take(step);
            }
            self.glance();
            let is_timing = self.watch.gap(&self.world).is_some_and(|it| it < SECOND);
            let stops = self.agenda.keys().next().copied().into_iter();
            let stops = stops.chain(is_timing.then_some(now + FINE_STEP));
            let stop = stops.fold(next_tick.min(end), Duration::min);
            self.world.run_for(stop - now);
            self.world.verdict()?;
        }
        Ok(())
    }

    fn glance(&mut self) {
        if self.watch.glance(&mut self.world) && self.traffic.is_some() {
            self.watch.report.master_changes += 1;
        }
    }

    fn tick(&mut self) {
        let now = self.world.now();
        if let Some(movement) = &self.scenario.movement
            && is_multiple(now, MOVEMENT_STEP)
        {
            movement.apply(&mut self.world);
            self.survey();
        }
        if self.watch.steady_for(&self.world) >= SECOND || now >= LATEST_START {
            self.start_traffic();
        }
        if let Some(traffic) = &mut self.traffic {
            traffic.send(&mut self.world);
            if is_multiple(now, SECOND) {
                self.glance();
                self.watch.collect_failovers(&mut self.world);
                self.watch.measure(&self.world, &self.scenario.loads);
            }
        }
    }

    fn start_traffic(&mut self) {
        if self.traffic.is_none() {
            self.watch.note(&self.world, "traffic starts");
            (self.traffic_since, self.world.airtime) = (Some(self.world.now()), Default::default());
            let is_still = self.scenario.movement.is_none();
            self.watch.calm_since = is_still.then_some(self.world.now());
            let (loads, random) = (&self.scenario.loads, self.random.fork());
            self.traffic = Some(Traffic::start(&mut self.world, loads, random));
        }
    }

    fn survey(&mut self) {
        if let Some(traffic) = &mut self.traffic {
            traffic.survey(&self.world);
        }
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Cue(cue) => self.take_cue(&cue),
            Step::Remedy(remedy) => {
                self.watch.note(&self.world, &remedy);
                self.inject(&remedy);
            }
            Step::Flap([first, second], period) => {
                self.inject(&first);
                let next = self.world.now().saturating_add(period);
                self.plan(next, Step::Flap([second, first], period));
            }
        }
    }

    fn take_cue(&mut self, cue: &Cue) {
        self.start_traffic();
        let Some(faults) = cue.faults(&self.world) else {
            let what = "skipped a fault: its node or link does not exist just now";
            return self.watch.note(&self.world, what);
        };
        if cue.action == Action::Heal {
            for steps in self.agenda.values_mut() {
                steps.retain(|step| !matches!(step, Step::Flap(..)));
            }
        }
        for (fault, remedy) in faults {
            let ending = remedy.zip(cue.lasts);
            if let (Action::Flap, Some((remedy, period))) = (cue.action, &ending) {
                let what = format!("{fault}, mend it after {period:?}, and so on");
                self.watch.note(&self.world, what);
                self.take(Step::Flap([fault, remedy.clone()], *period));
                continue;
            }
            self.watch.note(&self.world, &fault);
            self.inject(&fault);
            if let Some((remedy, lasts)) = ending {
                self.plan(cue.at.saturating_add(lasts), Step::Remedy(remedy));
            }
        }
    }

    fn inject(&mut self, fault: &Fault) {
        // A master that dies takes its account of its own election with it.
        self.watch.collect_failovers(&mut self.world);
        self.watch.calm_since = None;
        self.world.inject(fault);
        self.survey();
    }

    /// Lets the fleet settle as the script left it, and then with everything mended.
    fn check_at_rest(&mut self) -> Result<(), Breach> {
        self.watch.note(&self.world, "the scenario ends");
        if !self.scenario.script.is_empty() {
            self.settle(|_| None)?;
            self.watch.note(&self.world, "mend every cut and node");
            self.inject(&Fault::Heal);
            for node in 0..self.scenario.layout.platforms() {
                self.world.inject(&Fault::Thaw(node));
                self.world.inject(&Fault::Start(node));
            }
        }
        let is_ample = self.scenario.has_ample_capacity();
        self.settle(|world| unmerged_masters(world).filter(|_| is_ample))?;
        self.world.check_flows_kept();
        self.check_reach()
    }

    fn settle(&mut self, also: impl Fn(&World) -> Option<String>) -> Result<(), Breach> {
        self.world.settle_while(also, |world| {
            self.watch.glance(world);
            if let Some(traffic) = &mut self.traffic {
                traffic.send(world);
            }
        })
    }

    fn check_reach(&mut self) -> Result<(), Breach> {
        const PAIRS: usize = 10;
        const TRIES: u32 = 1000;
        self.start_traffic();
        let traffic = self.traffic.as_mut().expect("traffic has been started");
        self.world
            .check_reach(traffic.pairs(PAIRS), TRIES, |world| {
                traffic.send(world);
                world.run_for(TICK);
            })
    }

    fn finish(mut self, outcome: Result<(), Breach>) -> Report {
        self.watch.collect_failovers(&mut self.world);
        let delivery = self.traffic.map(|it| it.finish(&mut self.world));
        let mut report = self.watch.report;
        report.timeline.sort_by_key(|entry| entry.at);
        Report {
            simulated: self.world.now(),
            delivery: delivery.unwrap_or_default(),
            breach: outcome.and(self.world.verdict()).err(),
            ..report
        }
    }
}

/// What is amiss, if one master could serve another's switch.
fn unmerged_masters(world: &World) -> Option<String> {
    let masters = world.masters();
    let mut pairs = masters
        .iter()
        .flat_map(|&a| masters.iter().map(move |&b| (a, b)));
    let (a, b) = pairs.find(|&(a, b)| a < b && world.reaches(a, b))?;
    Some(format!("masters {} and {} do not merge", a + 1, b + 1))
}
