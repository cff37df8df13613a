//! Emulated switches, with a record of all that they and their hosts have seen.

use std::cell::{Cell, Ref, RefCell};
use std::time::{Duration, Instant};

use greylag::forwarding::RULE_TABLE;
use greylag::lab::drill::layout::network;
use greylag::lab::driver::{Backoff, Driver, Seen};
use greylag::lab::network::{HostId, Network, TestFrame};
use greylag::lab::switch::{Config, ConnectionId, Direction, Switch};
use greylag::lab::topology::Topology;
use greylag::wire::openflow::{Dpid, Hello, Instructions, Message, Version};

use crate::support::wait_for;

pub const A: HostId = HostId(0);
pub const B: HostId = HostId(1);
pub const C: HostId = HostId(2);
pub const FIRST: Dpid = Dpid(1);

const EAGER: Backoff = Backoff {
    first: Duration::from_millis(20),
    longest: Duration::from_millis(200),
};

/// One switch, with hosts A, B and C.
pub fn one_switch(config: Config) -> Network {
    let mut network = Network::new();
    network.add_switch(config);
    for _ in [A, B, C] {
        network.add_host(network.free_port(config.dpid));
    }
    network
}

/// Three switches in a loop, with hosts A, B and C on one each.
pub fn triangle() -> Network {
    network(&Topology::full_mesh(3), Config::new)
}

/// Another controller connects to the first switch, says one thing, and goes.
pub fn visit(network: &mut Network, message: Message) {
    let (now, id) = (Instant::now(), ConnectionId(u64::MAX));
    network.connect(now, FIRST, id, Direction::Active);
    for message in [Message::Hello(Hello::BARE), message] {
        network.receive(now, FIRST, id, &message.to_vec(Version::V1_4, 1).unwrap());
    }
    network.disconnect(FIRST, id);
    while network.poll_event().is_some() {}
}

pub fn unicast(from: HostId, to: HostId, tag: u64) -> Vec<u8> {
    TestFrame::unicast(from.mac(), to.mac(), tag).to_vec()
}

pub struct Switches {
    pub driver: Driver,
    seen: RefCell<Vec<Seen>>,
    last_marker: Cell<u64>,
}

impl Switches {
    pub fn start(mut network: Network) -> Self {
        while network.poll_event().is_some() {}
        Self {
            driver: Driver::start(network, EAGER).unwrap(),
            seen: RefCell::default(),
            last_marker: Cell::new(1 << 32),
        }
    }

    pub fn one() -> Self {
        Self::start(one_switch(Config::new(FIRST)))
    }

    /// How many switches and links there are.
    pub fn size(&self) -> (usize, usize) {
        self.driver
            .with(|network, _| (network.switches().len(), network.links().count()))
    }

    /// Until it has its table-miss flows, a switch drops every frame. Any rules hold one of them up.
    pub fn wait_for_flows(&self) {
        let is_ready = |switch: &Switch| {
            let has_miss = |table| {
                switch.flows().any(|it| {
                    it.table == table
                        && it.is_table_miss()
                        && it.instructions() != Instructions::NONE
                })
            };
            has_miss(0) && has_miss(RULE_TABLE)
        };
        wait_for("the table-miss flows", || {
            self.driver
                .with(|network, _| network.switches().all(is_ready).then_some(()))
        });
    }

    pub fn seen(&self) -> Ref<'_, Vec<Seen>> {
        let news = self.driver.take_seen().into_iter().map(|(_, seen)| seen);
        self.seen.borrow_mut().extend(news);
        self.seen.borrow()
    }

    /// How often a controller has become master of a switch.
    pub fn claims(&self) -> usize {
        let seen = self.seen();
        seen.iter()
            .filter(|it| matches!(it, Seen::Claimed(_)))
            .count()
    }

    pub fn send(&self, from: HostId, frame: &[u8]) {
        self.driver
            .with(|network, now| network.send(now, from, frame));
    }

    /// Each host that has got exactly this frame, once for each copy, in order of host.
    pub fn receivers(&self, wanted: &[u8]) -> Vec<HostId> {
        let receiver = |seen: &Seen| match seen {
            Seen::Frame { host, frame } if frame == wanted => Some(*host),
            _ => None,
        };
        let mut hosts: Vec<_> = self.seen().iter().filter_map(receiver).collect();
        hosts.sort();
        hosts
    }

    /// Sends a frame, and yields its [`Self::receivers`] when no more copies can come.
    pub fn deliver(&self, from: HostId, frame: &[u8]) -> Vec<HostId> {
        self.send(from, frame);
        wait_for("the frame to arrive", || self.receivers(frame).pop());
        self.announce(from);
        self.receivers(frame)
    }

    /// Broadcasts, and waits until every other host has heard. The broadcast goes through the
    /// master and down every connection, so all that the master sent earlier has been carried out.
    pub fn announce(&self, from: HostId) {
        self.last_marker.set(self.last_marker.get() + 1);
        let marker = TestFrame::broadcast(from.mac(), self.last_marker.get()).to_vec();
        self.send(from, &marker);
        let others = self.driver.with(|network, _| network.hosts().len()) - 1;
        wait_for("a broadcast to reach every host", || {
            (self.receivers(&marker).len() >= others).then_some(())
        });
    }

    /// Lets the master learn where A, B and C are.
    pub fn introduce(&self) {
        [A, B, C].into_iter().for_each(|host| self.announce(host));
    }

    pub fn assert_forwards(&self, tag: u64) {
        self.introduce();
        assert_eq!(self.deliver(A, &unicast(A, B, tag)), [B]);
    }

    /// Whether the controller has asked each switch for its flows, since the `start`th thing seen.
    pub fn is_audited_since(&self, start: usize) -> bool {
        let seen = self.seen();
        let is_audit_of = |seen: &Seen, dpid| {
            matches!(seen, Seen::Message { by, bytes, .. } if by.switch == dpid
                && matches!(Message::decode(bytes), Ok((_, Message::FlowStatsRequest(_)))))
        };
        let mut dpids = (1..=self.size().0 as u64).map(Dpid);
        dpids.all(|dpid| seen[start..].iter().any(|it| is_audit_of(it, dpid)))
    }
}
