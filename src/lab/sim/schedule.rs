//! Random fleets under random faults, with every promise checked.

use std::time::Duration;

use fastrand::Rng;

use super::{Breach, Control, Fault, Impairment, Layout, Promise, World};
use crate::election::Election;
use crate::lab::topology::Topology;
use crate::node::Lead;
use crate::station::State;

const TRAFFIC_PERIOD: Duration = Duration::from_millis(10);
const OUT_OF_TOUCH: Duration = Duration::from_millis(600);
const RUNNING_FLOWS: usize = 3;
/// In a fleet that is short of capacity, a node can carry any one switch, but only a few together.
const TIGHT_CAPACITY: f64 = 250.0;
const MOST_LOAD: f64 = 120.0;

/// A fleet with a random shape, size and network.
pub fn random_layout(random: &mut Rng) -> Layout {
    // Small fleets meet the awkward cases sooner, and cost less.
    let nodes = 3 + (random.f64().powi(10) * 48.0) as usize;
    let topology = match random.u8(..4) {
        0 if nodes <= 12 => Topology::line(nodes),
        1 if nodes <= 12 => Topology::full_mesh(nodes),
        _ => Topology::ring_with_chords(nodes),
    };
    // Where every switch lists every node, the cost grows with the square of the size.
    let control = match random.u8(..if nodes <= 16 { 4 } else { 12 }) {
        0 => Control::Flat,
        1 => Control::Narrowed,
        kind if kind % 2 == 0 => Control::Radio,
        _ => Control::Mesh,
    };
    let election = Election::ALL[random.usize(..2)];
    let mut layout = Layout::new(topology, control);
    if random.u8(..4) == 0 {
        layout
            .capacities
            .fill_with(|| TIGHT_CAPACITY * (1.0 + random.f64()));
    }
    if random.u8(..8) == 0 {
        layout.leads[random.usize(..nodes)] = [Lead::Never, Lead::Prefer][random.usize(..2)];
    }
    // The first two have a link in every shape. With radios, partners would have to be listed.
    if random.u8(..8) == 0 && control != Control::Radio {
        layout.pair = Some([0, 1]);
    }
    let mut sometimes = |most: f64| most * random.f64() * f64::from(random.u8(..2));
    Layout {
        impairment: Impairment {
            loss: sometimes(0.05),
            duplication: sometimes(0.05),
            jitter: Duration::from_secs_f64(sometimes(0.002)),
            drift: sometimes(0.001),
        },
        election,
        ..layout
    }
}

/// Runs one schedule of faults: settles the fleet, breaks it, lets it settle broken, mends it, and
/// lets it settle again. Yields the simulated time that this took.
pub fn run(layout: Layout, random: &mut Rng) -> Result<Duration, Breach> {
    let mut run = Run::start(layout, random)?;
    // Where capacity or preference decides, a follower's trouble may rightly move the master.
    let layout = run.world.layout();
    let is_plain =
        !is_tight(layout) && !layout.leads.contains(&Lead::Prefer) && layout.pair.is_none();
    match run.random.u8(..4) {
        0 if is_plain => run.trouble_a_follower()?,
        _ => run.break_anything()?,
    }
    run.mend()?;
    Ok(run.world.now())
}

fn is_tight(layout: &Layout) -> bool {
    layout
        .capacities
        .iter()
        .any(|&it| it <= TIGHT_CAPACITY * 2.0)
}

struct Run {
    world: World,
    random: Rng,
    traffic: Traffic,
}

struct Traffic {
    random: Rng,
    running: Vec<(usize, usize)>,
    /// When every master last had a chain of neighbours to every other.
    in_touch: Duration,
}

impl Traffic {
    fn pair(&mut self, world: &World) -> (usize, usize) {
        let hosts = world.layout().platforms();
        let from = self.random.usize(..hosts);
        (from, (from + self.random.usize(1..hosts)) % hosts)
    }

    fn send(&mut self, world: &mut World) {
        // A master routes round the switches of one that it cannot talk to, so paths rightly change.
        let masters = world.masters();
        let knows_all = |&it: &usize| {
            world
                .node(it)
                .is_some_and(|it| it.masters().count() >= masters.len())
        };
        if masters.iter().all(knows_all) {
            self.in_touch = world.now();
        } else if world.now() > self.in_touch + OUT_OF_TOUCH {
            world.promises.note_disturbance();
        }
        for &(from, to) in &self.running {
            let tag = world.unicast(from, to);
            // Frames cross the data plane in no time, so one that has a flow is there already.
            if !world.has_arrived(tag, to) {
                world.note_miss(from, to);
            }
        }
        match (self.pair(world), self.random.u8(..10)) {
            ((from, _), 0) => _ = world.broadcast(from),
            ((from, to), 1..4) => _ = world.unicast(from, to),
            _ => {}
        }
    }
}

impl Run {
    fn start(layout: Layout, random: &mut Rng) -> Result<Self, Breach> {
        let mut world = World::new(layout, random.u64(..));
        if is_tight(world.layout()) {
            for host in 0..world.layout().platforms() {
                world.set_load(host, MOST_LOAD * random.f64());
            }
            world.run_for(Duration::from_secs(5));
        }
        world.settle_while(World::misshapen, |_| ())?;
        for host in 0..world.layout().platforms() {
            world.broadcast(host);
        }
        world.run_for(Duration::from_millis(500));
        let mut traffic = Traffic {
            random: random.fork(),
            running: Vec::new(),
            in_touch: world.now(),
        };
        traffic.running = (0..RUNNING_FLOWS).map(|_| traffic.pair(&world)).collect();
        let mut run = Self {
            world,
            random: random.fork(),
            traffic,
        };
        run.check_reach(run.traffic.running.clone())?;
        Ok(run)
    }

    fn check_reach(&mut self, pairs: Vec<(usize, usize)>) -> Result<(), Breach> {
        const TRIES: u32 = 200;
        let pause = |world: &mut World| world.run_for(Duration::from_millis(50));
        self.world.check_reach(pairs, TRIES, pause)
    }

    /// Anything from no time at all to a few seconds, with every scale as likely.
    fn pause(&mut self) -> Duration {
        Duration::from_secs_f64(1e-4 * 30_000_f64.powf(self.random.f64()))
    }

    fn run_with_traffic(&mut self, mut time: Duration, mut watch: impl FnMut(&mut World)) {
        while !time.is_zero() {
            let slice = time.min(TRAFFIC_PERIOD);
            self.traffic.send(&mut self.world);
            self.world.run_for(slice);
            watch(&mut self.world);
            time -= slice;
        }
    }

    fn settle(&mut self, also: fn(&World) -> Option<String>) -> Result<(), Breach> {
        self.world
            .settle_while(also, |world| self.traffic.send(world))
    }

    fn break_anything(&mut self) -> Result<(), Breach> {
        let platforms = self.world.layout().platforms();
        for _ in 0..self.random.usize(1..=6) {
            let any = self.random.usize(..platforms);
            let master = self.random.choice(self.world.masters());
            let node = master.filter(|_| self.random.bool()).unwrap_or(any);
            let other = self
                .random
                .choice(self.world.layout().neighbours(node))
                .unwrap_or(any);
            let fault = match self.random.u8(..15) {
                0 => Fault::Stop(node),
                1 | 2 => Fault::Kill(node),
                3 => Fault::PowerOff(node),
                4 => Fault::Freeze(node),
                5 => Fault::CutFromPeers(node),
                6 => Fault::CutFromSwitches(node),
                7 if self.random.bool() => Fault::CutOneWay(node, other),
                7 => Fault::CutOneWay(other, node),
                8 => Fault::Cut(node, other),
                9 => Fault::Partition((0..platforms).filter(|_| self.random.bool()).collect()),
                10 => Fault::RestartSwitch(node),
                11 => Fault::Heal,
                12 => Fault::HandOver(node),
                _ => {
                    self.revive_all();
                    continue;
                }
            };
            self.world.inject(&fault);
            let pause = self.pause();
            self.run_with_traffic(pause, |_| ());
        }
        self.settle(|_| None)
    }

    /// Nothing that befalls one follower may depose a master.
    fn trouble_a_follower(&mut self) -> Result<(), Breach> {
        let (masters, layout) = (self.world.masters(), self.world.layout().clone());
        // A follower on which others depend takes them with it, and they may outnumber the rest.
        let followers = (0..layout.platforms()).filter(|it| !masters.contains(it));
        let followers: Vec<_> = followers
            .filter(|&it| layout.holds_together_without(it))
            .collect();
        let Some(node) = self.random.choice(followers) else {
            return Ok(());
        };
        let watch = |world: &mut World| {
            if let Some(deposed) = masters.iter().find(|it| !world.masters().contains(it)) {
                let how = format!("trouble on node {} deposed node {}", node + 1, deposed + 1);
                world.report(Promise::Calm, how);
            }
        };
        for _ in 0..self.random.usize(1..=6) {
            // Among three, a bad link to the master is as much the master's as the follower's.
            let mut others = layout.neighbours(node);
            others.retain(|it| layout.platforms() > 3 || !masters.contains(it));
            let other = self.random.choice(others).unwrap_or(node);
            let (fault, remedy) = match self.random.u8(..7) {
                0 => (Fault::Kill(node), Fault::Start(node)),
                1 => (Fault::Freeze(node), Fault::Thaw(node)),
                2 => (Fault::CutFromPeers(node), Fault::Heal),
                3 => (Fault::CutFromSwitches(node), Fault::Heal),
                4 => (Fault::CutOneWay(other, node), Fault::Heal),
                5 => (Fault::CutOneWay(node, other), Fault::Heal),
                _ => (Fault::Partition(vec![node]), Fault::Heal),
            };
            for fault in [fault, remedy] {
                self.world.inject(&fault);
                let pause = self.pause();
                self.run_with_traffic(pause, watch);
            }
        }
        self.run_with_traffic(Duration::from_secs(3), watch);
        self.world.verdict()
    }

    fn revive_all(&mut self) {
        for node in 0..self.world.layout().platforms() {
            if self.world.machines[node].frozen.is_some() {
                self.world.inject(&Fault::Thaw(node));
            } else if self.world.node(node).is_none() {
                self.world.inject(&Fault::Start(node));
            }
        }
    }

    fn mend(&mut self) -> Result<(), Breach> {
        self.world.inject(&Fault::Heal);
        self.revive_all();
        // A node that was told to stop may only now get round to it.
        self.run_with_traffic(Duration::from_millis(2100), |_| ());
        self.revive_all();
        self.settle(World::misshapen)?;
        self.world.check_flows_kept();
        let pairs: Vec<_> = (0..10).map(|_| self.traffic.pair(&self.world)).collect();
        self.check_reach(pairs)
    }
}

impl World {
    /// What is amiss, unless a whole fleet has one master or, if short of capacity, none overloaded.
    fn misshapen(&self) -> Option<String> {
        let masters = self.masters();
        if let Some(pair) = self.layout().pair {
            let states = pair.map(|it| Some(self.node(it)?.station()?.stand().state));
            if ![State::Active, State::Standby]
                .iter()
                .all(|&it| states.contains(&Some(it)))
            {
                return Some(format!("the station rests at {states:?}"));
            }
        }
        if is_tight(self.layout()) {
            let overloaded = self.overloaded();
            return overloaded.map(|it| format!("master {} stays overloaded", it + 1));
        }
        let ids: Vec<_> = masters.iter().map(|it| it + 1).collect();
        (ids.len() > 1).then(|| format!("masters {ids:?} do not merge"))
    }
}
