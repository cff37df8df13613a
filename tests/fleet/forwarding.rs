//! Where frames go.

use greylag::lab::network::{HostId, LinkState, TestFrame};
use greylag::lab::sim::{Fault, dpid};
use greylag::lab::switch::{ConnectionId, Direction};
use greylag::wire::frame::{Mac, Vlan};
use greylag::wire::openflow::{FlowMod, Hello, Match, Message, PortNo, Version};

use super::*;

fn receivers(world: &mut World, tag: u64) -> Vec<usize> {
    world.run_for(ms(200));
    world.verdict().unwrap();
    let hosts = 0..world.network().hosts().len();
    hosts.filter(|&it| world.has_arrived(tag, it)).collect()
}

fn path_flows(world: &World) -> usize {
    let flows = world.network().switches().flat_map(|it| it.flows());
    flows.filter(|it| it.idle_timeout > 0).count()
}

fn set_link(world: &mut World, index: usize, state: LinkState) {
    let (end, ..) = world.network().links().nth(index).unwrap();
    world.with_network(|network, _| network.set_link(end, state));
}

#[test]
fn a_broadcast_reaches_every_other_host_once() {
    let mut world = settled(Layout::new(Topology::full_mesh(5), Control::Flat));
    let tag = world.broadcast(2);
    assert_eq!(receivers(&mut world, tag), [0, 1, 3, 4]);
}

#[test]
fn a_frame_sent_before_any_port_is_probed_is_not_lost() {
    let mut world = World::new(Layout::new(Topology::full_mesh(3), Control::Flat), 1);
    world
        .run_until(ms(500), |world| has_new_master(world, usize::MAX))
        .unwrap();
    world.run_for(ms(2));
    let tag = world.unicast(0, 2);
    assert_eq!(receivers(&mut world, tag), [1, 2]);
}

#[test]
fn a_flow_takes_a_shortest_path() {
    let mut world = ring(8, Control::Flat);
    // The ring would take four switches, and the chord from 0 to 4 takes three.
    let tag = world.unicast(0, 3);
    assert_eq!(receivers(&mut world, tag), [3]);
    assert_eq!(path_flows(&world), 3);
}

#[test]
fn frames_do_not_jump_between_networks_that_no_link_joins() {
    let mut topology = Topology::line(4);
    topology.links.remove(1);
    let mut world = settled(Layout::new(topology, Control::Flat));
    for tag in [world.broadcast(0), world.unicast(0, 3)] {
        assert_eq!(receivers(&mut world, tag), [1]);
    }
}

#[test]
fn a_running_flow_is_repaired_when_its_link_goes() {
    for (state, within) in [(LinkState::Down, 1), (LinkState::Silent, 6000)] {
        let mut world = ring(6, Control::Flat);
        assert!(delivers(&mut world, 0, 1));
        set_link(&mut world, 0, state);
        world.run_for(ms(within));
        assert!(delivers(&mut world, 0, 1), "{state:?}");
        assert_eq!(world.node(0).unwrap().status().links, 7);
    }
}

#[test]
fn a_running_flow_is_repaired_when_a_switch_goes() {
    let mut topology = Topology::ring_with_chords(6);
    topology.links.retain(|link| link.b - link.a != 3);
    let mut world = settled(Layout::new(topology, Control::Flat));
    assert!(delivers(&mut world, 0, 2));
    world.with_network(|network, _| network.set_powered(dpid(1), false));
    world.run_for(ms(1));
    assert!(delivers(&mut world, 0, 2));
}

#[test]
fn a_link_that_went_down_with_no_master_is_mended_by_the_next() {
    let mut world = ring(6, Control::Flat);
    assert!(delivers(&mut world, 0, 1));
    let old = the_master(&world);
    world.inject(&Fault::Freeze(old));
    set_link(&mut world, 0, LinkState::Down);
    world.run_for(ms(150));
    assert!(delivers(&mut world, 0, 1));
}

#[test]
fn a_link_that_appears_unannounced_starts_no_storm() {
    let mut world = World::new(Layout::new(Topology::full_mesh(4), Control::Flat), 1);
    set_link(&mut world, 0, LinkState::Silent);
    world.run_for(ms(3500));
    set_link(&mut world, 0, LinkState::Up);
    let tag = world.broadcast(3);
    assert_eq!(receivers(&mut world, tag), [0, 1, 2]);
    assert_eq!(world.node(0).unwrap().status().links, 6);
}

#[test]
fn a_running_flow_follows_a_host_that_moves() {
    let mut world = ring(6, Control::Flat);
    assert_all_reach(&mut world, &[0, 2]);
    // Its old port stays up, as an access point's does.
    let roamer = HostId(2).mac();
    let reply = world.send(4, TestFrame::unicast(roamer, HostId(0).mac(), 0));
    assert_eq!(receivers(&mut world, reply), [0]);

    let tag = world.unicast(0, 2);
    assert_eq!(receivers(&mut world, tag), [4]);
}

#[test]
fn one_address_is_a_different_host_on_each_vlan() {
    let mut world = ring(4, Control::Flat);
    let (shared, vlan) = (HostId(1).mac(), Vlan::tagged(7));
    world.send(2, TestFrame::broadcast(shared, 0).on(vlan));
    world.run_for(ms(100));

    let frame = TestFrame::unicast(HostId(0).mac(), shared, 0);
    let (untagged, tagged) = (world.send(0, frame), world.send(0, frame.on(vlan)));
    assert_eq!(receivers(&mut world, untagged), [1]);
    assert_eq!(receivers(&mut world, tagged), [2]);
}

#[test]
fn link_local_frames_go_nowhere() {
    let mut world = ring(3, Control::Flat);
    let spanning_tree = Mac([0x01, 0x80, 0xc2, 0, 0, 0]);
    let tag = world.send(0, TestFrame::unicast(HostId(0).mac(), spanning_tree, 0));
    assert_eq!(receivers(&mut world, tag), [0; 0]);
}

#[test]
fn a_switch_that_restarts_empty_forwards_again() {
    let mut world = ring(5, Control::Flat);
    assert_all_reach(&mut world, &[0, 1, 2]);
    world.inject(&Fault::RestartSwitch(1));
    world.settle().unwrap();
    assert_all_reach(&mut world, &[0, 1, 2]);
}

#[test]
fn hosts_are_learned_from_flows_that_outlived_every_controller() {
    let mut world = ring(5, Control::Flat);
    assert_all_reach(&mut world, &[0, 2]);
    for fault in [Fault::Kill, Fault::Start] {
        (0..5).for_each(|node| world.inject(&fault(node)));
    }
    world.settle().unwrap();
    world.run_for(ms(3000));
    assert_eq!(
        (world.node(0).unwrap().status().hosts, flows_deleted(&world)),
        (2, 0)
    );
}

#[test]
fn a_switch_whose_flows_are_wiped_by_hand_forwards_again() {
    let mut world = ring(3, Control::Flat);
    world.with_network(|network, now| {
        let tool = ConnectionId(u64::MAX);
        network.connect(now, dpid(0), tool, Direction::Passive);
        for message in [
            Message::Hello(Hello::BARE),
            Message::FlowMod(FlowMod::delete(Match::ANY)),
        ] {
            network.receive(
                now,
                dpid(0),
                tool,
                &message.to_vec(Version::V1_4, 0).unwrap(),
            );
        }
        assert_eq!(network.switch(dpid(0)).flows().count(), 0);
    });
    world.run_for(ms(5));
    assert_all_reach(&mut world, &[0, 1]);
}

#[test]
fn a_flood_that_comes_back_over_a_slow_new_link_is_not_flooded_again() {
    const DELAY: u64 = 300;
    let mut world = ring(3, Control::Flat);
    // Two spare hosts' ports stand in for the ends of a slow link, and the test carries its frames.
    let ends = world
        .with_network(|network, _| [0, 1].map(|it| network.add_host(network.free_port(dpid(it)))));
    world.run_for(ms(1100));
    world.tap(ends);

    let mut carried = std::collections::VecDeque::new();
    let tag = world.broadcast(2);
    for tick in 0..2000 {
        for (host, frame) in world.take_tapped() {
            carried.push_back((tick + DELAY, ends[usize::from(host == ends[0])], frame));
        }
        while carried.front().is_some_and(|(at, ..)| *at <= tick) {
            let (_, host, frame) = carried.pop_front().unwrap();
            world.with_network(|network, now| network.send(now, host, &frame));
        }
        world.run_for(ms(1));
    }
    assert_eq!(receivers(&mut world, tag), [0, 1]);
    assert_eq!(world.node(0).unwrap().status().links, 4);
}

#[test]
fn frames_for_a_ports_own_machine_are_dropped_in_the_switch() {
    let mut world = ring(3, Control::Flat);
    let own = world.network().switch(dpid(0)).port_address(PortNo(1));
    let asked =
        |world: &World| world.node(the_master(world)).unwrap().status().switches[0].packet_ins;
    let before = asked(&world);
    for _ in 0..3 {
        let tag = world.send(0, TestFrame::unicast(HostId(0).mac(), own, 0));
        assert_eq!(receivers(&mut world, tag), [0; 0]);
    }
    assert_eq!(asked(&world), before + 1);
}

#[test]
fn a_host_that_has_a_ports_address_is_reached_once_it_has_spoken() {
    let mut world = ring(3, Control::Flat);
    let bridge = world.with_network(|network, _| network.add_host(network.free_port(dpid(0))));
    let address = world.network().switch(dpid(0)).port_address(PortNo(1));
    world.run_for(ms(100));
    let frame = TestFrame::unicast(HostId(0).mac(), address, 0);
    let tag = world.send(0, frame);
    assert_eq!(receivers(&mut world, tag), [0; 0]);

    world.send(bridge.0, TestFrame::broadcast(address, 0));
    world.run_for(ms(10));
    for _ in 0..2 {
        let tag = world.send(0, frame);
        assert_eq!(receivers(&mut world, tag), [bridge.0]);
    }
}

#[test]
fn a_frame_with_only_a_priority_goes_to_the_untagged_host_alone() {
    let mut world = ring(4, Control::Flat);
    let frame = TestFrame::unicast(HostId(0).mac(), HostId(2).mac(), 0).on(Vlan::tagged(0));
    let tag = world.send(0, frame);
    assert_eq!(receivers(&mut world, tag), [2]);
    let tag = world.send(0, frame);
    assert!(world.has_arrived(tag, 2));
    assert_eq!(world.node(0).unwrap().status().hosts, 4);

    world.send(3, TestFrame::unicast(HostId(2).mac(), HostId(0).mac(), 0));
    world.run_for(ms(10));
    let tag = world.send(0, frame);
    assert_eq!(receivers(&mut world, tag), [3]);
}
