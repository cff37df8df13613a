//! What the hosts send during a scenario, and how much of it arrives.

use std::collections::VecDeque;
use std::time::Duration;

use fastrand::Rng;
use petgraph::unionfind::UnionFind;

use super::report::{Count, Delivery};
use crate::lab::network::LinkState;
use crate::lab::sim::World;
use crate::lab::sim::layout::platform_of_switch;

const RUNNING_FLOWS: usize = 3;
const TICKS_PER_RANDOM_PAIR: u64 = 10;
const TICKS_PER_BROADCAST: u64 = 20;
/// A flow that has crossed on the switches' own flows so many times in a row is set up.
const HITS_OF_A_RUNNING_FLOW: u32 = 100;
/// A frame that takes longer is lost.
const PATIENCE: Duration = Duration::from_secs(2);
/// For how long a second copy of a frame is recognised.
const MEMORY: Duration = Duration::from_secs(60);

struct Flow {
    from: usize,
    to: usize,
    hits: u32,
}

struct Sent {
    at: Duration,
    tag: u64,
    hosts: Vec<usize>,
    count: fn(&mut Delivery) -> &mut Count,
}

pub struct Traffic {
    random: Rng,
    ticks: u64,
    flows: Vec<Flow>,
    /// Hosts with the same number have a path between them.
    islands: Vec<usize>,
    awaited: VecDeque<Sent>,
    remembered: VecDeque<(Duration, u64)>,
    delivery: Delivery,
}

impl Traffic {
    /// Has every host announce itself, and start its load.
    pub fn start(world: &mut World, loads: &[f64], random: Rng) -> Self {
        let mut traffic = Self {
            random,
            ticks: 0,
            flows: Vec::new(),
            islands: Vec::new(),
            awaited: VecDeque::new(),
            remembered: VecDeque::new(),
            delivery: Delivery::default(),
        };
        traffic.survey(world);
        let pairs = traffic.pairs(RUNNING_FLOWS).into_iter();
        traffic.flows = pairs.map(|(from, to)| Flow { from, to, hits: 0 }).collect();
        for (host, &load) in loads.iter().enumerate() {
            world.broadcast(host);
            // A rate near zero has a period that no clock can hold.
            world.set_load(host, if load < 1e-6 { 0.0 } else { load });
        }
        traffic
    }

    /// Takes note of the data links as they are now.
    pub fn survey(&mut self, world: &World) {
        let mut islands = UnionFind::new(world.layout().platforms());
        for (a, b, state) in world.network().links() {
            if state == LinkState::Up {
                islands.union(platform_of_switch(a.switch), platform_of_switch(b.switch));
            }
        }
        self.islands = islands.into_labeling();
    }

    fn reach_of(&self, from: usize) -> Vec<usize> {
        let is_joined = |&to: &usize| to != from && self.islands[to] == self.islands[from];
        (0..self.islands.len()).filter(is_joined).collect()
    }

    /// Up to `count` random pairs of hosts that have a path between them.
    pub fn pairs(&mut self, count: usize) -> Vec<(usize, usize)> {
        let pair = |_| {
            let from = self.random.usize(..self.islands.len());
            let reach = self.reach_of(from);
            Some((from, self.random.choice(reach)?))
        };
        (0..count).filter_map(pair).collect()
    }

    /// Sends what is due in one tick.
    pub fn send(&mut self, world: &mut World) {
        self.ticks += 1;
        for index in 0..self.flows.len() {
            self.send_running(world, index);
        }
        if self.ticks.is_multiple_of(TICKS_PER_RANDOM_PAIR) {
            for (from, to) in self.pairs(1) {
                let tag = world.unicast(from, to);
                self.expect(world, tag, vec![to], |it| &mut it.random_pairs);
            }
        }
        if self.ticks.is_multiple_of(TICKS_PER_BROADCAST) {
            let from = self.random.usize(..self.islands.len());
            let tag = world.broadcast(from);
            self.expect(world, tag, self.reach_of(from), |it| &mut it.broadcasts);
        }
        self.count_arrivals(world, PATIENCE);
    }

    fn send_running(&mut self, world: &mut World, index: usize) {
        let Flow { from, to, hits } = &mut self.flows[index];
        let (from, to) = (*from, *to);
        let tag = world.unicast(from, to);
        // Frames cross the data plane in no time, so one that has a flow is there already.
        let is_hit = world.has_arrived(tag, to);
        if !is_hit && *hits >= HITS_OF_A_RUNNING_FLOW {
            world.note_miss(from, to);
        }
        *hits = if is_hit { *hits + 1 } else { 0 };
        if self.islands[from] == self.islands[to] {
            self.expect(world, tag, vec![to], |it| &mut it.running_flows);
        }
    }

    fn expect(
        &mut self,
        world: &World,
        tag: u64,
        hosts: Vec<usize>,
        count: fn(&mut Delivery) -> &mut Count,
    ) {
        self.awaited.push_back(Sent {
            at: world.now(),
            tag,
            hosts,
            count,
        });
    }

    fn count_arrivals(&mut self, world: &mut World, patience: Duration) {
        let now = world.now();
        let due = self.awaited.partition_point(|it| now - it.at >= patience);
        for sent in self.awaited.drain(..due) {
            let count = (sent.count)(&mut self.delivery);
            for host in sent.hosts {
                count.sent += 1;
                count.delivered += u64::from(world.has_arrived(sent.tag, host));
            }
            self.remembered.push_back((sent.at, sent.tag));
        }
        let old = self.remembered.partition_point(|it| now - it.0 >= MEMORY);
        if let Some((_, tag)) = self.remembered.drain(..old).next_back() {
            world.promises.forget_frames_before(tag);
        }
    }

    /// Waits for the frames that are still on their way.
    pub fn finish(mut self, world: &mut World) -> Delivery {
        if world.verdict().is_ok() {
            world.run_for(PATIENCE);
        }
        self.count_arrivals(world, Duration::ZERO);
        self.delivery
    }
}
