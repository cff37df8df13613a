//! A few `Cluster`s with no switches, joined by links on a virtual clock.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use greylag::cluster::{Cluster, Event, Lead, Peer, Reign, Settings, Standing, Transmit};
use greylag::election::{Election, NodeId};
use greylag::wire::openflow::Dpid;

pub const LINK_DELAY: Duration = Duration::from_millis(1);
/// Of each node, in PACKET_INs a second.
pub const CAPACITY: u32 = 1000;
/// Far more than any test takes, so that a node that never rests fails it.
const MOST_TURNS: usize = 20_000;

pub struct Fleet {
    pub now: Instant,
    /// These neither run nor receive.
    pub frozen: BTreeSet<u16>,
    nodes: BTreeMap<u16, Cluster>,
    in_flight: VecDeque<(Instant, u16, Vec<u8>)>,
}

impl Fleet {
    /// Nodes that have just started. Each has a switch of its own number, and node 1 prefers to lead.
    pub fn start(election: Election, links: &[(u16, u16)]) -> Self {
        let both_ways = || links.iter().flat_map(|&(a, b)| [(a, b), (b, a)]);
        let peer = |id: u16| Peer {
            switch: Some(Dpid(id.into())),
            lead: if id == 1 { Lead::Prefer } else { Lead::Auto },
            ..Peer::default()
        };
        let fleet: BTreeMap<_, _> = both_ways().map(|(id, _)| (NodeId(id), peer(id))).collect();
        let now = Instant::now();
        let node = |&NodeId(id)| {
            let own_links = both_ways().filter(|&(from, _)| from == id);
            let settings = Settings {
                id: NodeId(id),
                fleet: fleet.clone(),
                neighbours: own_links.map(|(_, to)| NodeId(to)).collect(),
                capacity: CAPACITY.into(),
                election,
                ..Settings::alone(id.into())
            };
            (id, Cluster::new(now, &settings))
        };
        Self {
            now,
            frozen: BTreeSet::new(),
            nodes: fleet.keys().map(node).collect(),
            in_flight: VecDeque::new(),
        }
    }

    /// Nodes that all follow node 1 and know it, with their events taken.
    pub fn settled(links: &[(u16, u16)]) -> Self {
        let mut fleet = Self::start(Election::Optimal, links);
        fleet.run_until(|it| it.all_follow(1));
        fleet.run_for(Duration::from_secs(1));
        for node in fleet.nodes.values_mut() {
            while node.poll_event().is_some() {}
        }
        fleet
    }

    pub fn node(&self, id: u16) -> &Cluster {
        &self.nodes[&id]
    }

    pub fn act<T>(&mut self, id: u16, action: impl FnOnce(&mut Cluster, Instant) -> T) -> T {
        action(self.nodes.get_mut(&id).unwrap(), self.now)
    }

    pub fn standing(&self, id: u16) -> Standing {
        self.node(id).standing(self.now)
    }

    pub fn reign(&self, id: u16) -> Option<Reign> {
        self.node(id).live_reign()
    }

    /// Those since they were last taken.
    pub fn events(&mut self, id: u16) -> Vec<Event> {
        self.act(id, |it, _| std::iter::from_fn(|| it.poll_event()).collect())
    }

    /// Whether every node that runs is in this master's reign.
    pub fn all_follow(&self, master: u16) -> bool {
        let reign = self.reign(master).filter(|it| it.master.0 == master);
        reign.is_some() && self.running().all(|it| it.live_reign() == reign)
    }

    pub fn run_for(&mut self, time: Duration) {
        let end = self.now + time;
        self.run_until(|it| it.next_turn() > end);
        self.now = end;
    }

    /// Yields the time that it took.
    #[track_caller]
    pub fn run_until(&mut self, is_done: impl Fn(&Self) -> bool) -> Duration {
        let start = self.now;
        for _ in 0..MOST_TURNS {
            if is_done(self) {
                return self.now - start;
            }
            self.turn();
        }
        panic!("not done after {:?}", self.now - start);
    }

    fn running(&self) -> impl Iterator<Item = &Cluster> {
        let nodes = self.nodes.values();
        nodes.filter(|it| !self.frozen.contains(&it.id().0))
    }

    fn next_turn(&self) -> Instant {
        let arrival = self.in_flight.front().map(|&(at, ..)| at);
        let times = self.running().map(Cluster::deadline).chain(arrival);
        times.min().unwrap().max(self.now)
    }

    /// As in the daemon, a node is stepped only after a message or at its deadline.
    fn turn(&mut self) {
        self.now = self.next_turn();
        let due = self.in_flight.partition_point(|&(at, ..)| at <= self.now);
        let arrivals: Vec<_> = self.in_flight.drain(..due).collect();
        for (id, node) in &mut self.nodes {
            let mut inbox = arrivals.iter().filter(|(_, to, _)| to == id).peekable();
            if self.frozen.contains(id) || inbox.peek().is_none() && self.now < node.deadline() {
                continue;
            }
            inbox.for_each(|(.., bytes)| _ = node.receive(self.now, bytes).unwrap());
            node.step(self.now);
            while let Some(Transmit::To(NodeId(to), _, bytes)) = node.poll_transmit() {
                self.in_flight.push_back((self.now + LINK_DELAY, to, bytes));
            }
        }
    }
}
