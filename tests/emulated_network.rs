//! The emulated network's links, hosts and loop report.

use std::time::{Duration, Instant};

use greylag::lab::network::{Endpoint, Event, HostId, LinkState, Network, TestFrame};
use greylag::lab::switch::{Config, ConnectionId, Direction};
use greylag::wire::frame::Mac;
use greylag::wire::openflow::*;

const CONTROLLER: ConnectionId = ConnectionId(1);

/// Switches 1 to n that flood everything, with host n - 1 on port 1 of switch n.
struct Lab {
    network: Network,
    now: Instant,
}

impl Lab {
    fn new(switches: u64, links: &[(u64, u64)]) -> Self {
        let mut lab = Self {
            network: Network::new(),
            now: Instant::now(),
        };
        let flood = InstructionsBuf::new().apply(ActionsBuf::new().output(PortNo::FLOOD).view());
        for dpid in 1..=switches {
            lab.network.add_switch(Config::new(Dpid(dpid)));
            lab.network.add_host(Endpoint::new(dpid, 1));
            lab.network
                .connect(lab.now, Dpid(dpid), CONTROLLER, Direction::Active);
            lab.tell(dpid, Message::Hello(Hello::BARE));
            lab.tell(
                dpid,
                Message::FlowMod(FlowMod::add(Match::ANY, flood.view())),
            );
        }
        for &(a, b) in links {
            lab.network.add_link(
                lab.network.free_port(Dpid(a)),
                lab.network.free_port(Dpid(b)),
            );
        }
        lab.events();
        lab
    }

    fn tell(&mut self, dpid: u64, message: Message<'_>) {
        self.network.receive(
            self.now,
            Dpid(dpid),
            CONTROLLER,
            &message.to_vec(Version::V1_4, 0).unwrap(),
        );
    }

    fn events(&mut self) -> Vec<Event> {
        std::iter::from_fn(|| self.network.poll_event()).collect()
    }

    /// The hosts that a frame from host 0 reaches.
    fn reached(&mut self, dst: Mac) -> Vec<usize> {
        let sent = TestFrame::unicast(HostId(0).mac(), dst, 42);
        self.network.send(self.now, HostId(0), &sent.to_vec());
        let receiver = |event| match event {
            Event::Delivered { host, frame } if TestFrame::parse(&frame) == Some(sent) => host.0,
            other => panic!("{other:?}"),
        };
        self.events().into_iter().map(receiver).collect()
    }

    /// The first PORT_STATUS of each write, as (switch, port, is up).
    fn port_changes(&mut self) -> Vec<(u64, u32, bool)> {
        let change = |event| {
            let Event::Bytes { switch, bytes, .. } = event else {
                return None;
            };
            match Message::decode(next_message(&bytes).unwrap()?).unwrap().1 {
                Message::PortStatus(status) => {
                    Some((switch.0, status.port.number.0, status.port.is_up()))
                }
                other => panic!("{other:?}"),
            }
        };
        self.events().into_iter().filter_map(change).collect()
    }
}

#[test]
fn a_long_line_is_not_a_loop() {
    let links: Vec<_> = (1..300).map(|dpid| (dpid, dpid + 1)).collect();
    assert_eq!(
        Lab::new(300, &links).reached(Mac::BROADCAST),
        Vec::from_iter(1..300)
    );
}

#[test]
fn a_storm_is_reported_and_ends() {
    let mesh: Vec<_> = (1..=6).flat_map(|a| (1..a).map(move |b| (a, b))).collect();
    let mut lab = Lab::new(6, &mesh);
    lab.network.send(
        lab.now,
        HostId(0),
        &TestFrame::broadcast(HostId(0).mac(), 1).to_vec(),
    );
    let events = lab.events();
    assert!(
        events
            .iter()
            .any(|event| matches!(event, Event::Loop { .. }))
    );
    assert!(events.len() < 1000, "{}", events.len());
}

#[test]
fn links_are_cut_with_or_without_port_status() {
    let mut lab = Lab::new(3, &[(1, 2), (2, 3)]);
    for (state, changes, reached) in [
        (LinkState::Silent, &[][..], &[1][..]),
        (LinkState::Down, &[(3, 2, false), (2, 3, false)], &[1]),
        (LinkState::Up, &[(3, 2, true), (2, 3, true)], &[1, 2]),
    ] {
        lab.network.set_link(Endpoint::new(3, 2), state);
        assert_eq!(lab.port_changes(), changes);
        assert_eq!(lab.reached(Mac::BROADCAST), reached);
    }
}

#[test]
fn a_moved_host_is_reached_at_its_new_port() {
    let mut lab = Lab::new(2, &[]);
    assert_eq!(lab.reached(Mac::BROADCAST), [0usize; 0]);
    lab.network.move_host(HostId(1), Endpoint::new(1, 5));
    assert_eq!(lab.port_changes(), [(2, 1, false), (1, 5, true)]);
    assert_eq!(lab.reached(Mac::BROADCAST), [1]);
}

#[test]
fn a_switch_that_is_off_refuses_connections_and_comes_back_empty() {
    let mut lab = Lab::new(2, &[(1, 2)]);
    lab.network.set_powered(Dpid(2), false);
    assert_eq!(lab.port_changes(), [(1, 2, false)]);
    lab.network
        .connect(lab.now, Dpid(2), CONTROLLER, Direction::Passive);
    assert_eq!(
        lab.events(),
        [Event::Closed {
            switch: Dpid(2),
            connection: CONTROLLER
        }]
    );

    lab.network.set_powered(Dpid(2), true);
    assert_eq!(lab.port_changes(), [(1, 2, true)]);
    assert_eq!(lab.network.switch(Dpid(2)).flows().len(), 0);
}

#[test]
fn only_deletes_count_as_deleted() {
    let mut lab = Lab::new(1, &[]);
    let brief = FlowMod {
        priority: 1,
        hard_timeout: 2,
        ..FlowMod::add(Match::ANY, Instructions::NONE)
    };
    lab.tell(1, Message::FlowMod(brief));
    lab.tell(1, Message::FlowMod(brief));
    let deadline = lab.now + Duration::from_secs(2);
    assert_eq!(lab.network.next_deadline(), Some(deadline));
    lab.network.handle_timeout(deadline);
    let counts = |lab: &Lab| {
        let switch = lab.network.switch(Dpid(1));
        (switch.flows().len(), switch.flows_deleted())
    };
    assert_eq!(counts(&lab), (1, 0));
    lab.tell(1, Message::FlowMod(FlowMod::delete(Match::ANY)));
    assert_eq!(counts(&lab), (0, 1));
}

#[test]
fn fifty_thousand_flows_are_each_found() {
    let mut lab = Lab::new(1, &[]);
    for port in 2..=4 {
        lab.network.add_host(Endpoint::new(1, port));
    }
    let host_for = |address: u64| 1 + address as usize % 3;
    for address in 0..50_000 {
        let fields = MatchBuf::new().eth_dst(Mac::from_u64(address));
        let port = PortNo(host_for(address) as u32 + 1);
        let instructions = InstructionsBuf::new().apply(ActionsBuf::new().output(port).view());
        lab.tell(
            1,
            Message::FlowMod(FlowMod {
                priority: 1,
                ..FlowMod::add(fields.view(), instructions.view())
            }),
        );
    }
    lab.events();
    for address in 0..50_000 {
        assert_eq!(lab.reached(Mac::from_u64(address)), [host_for(address)]);
    }
}
