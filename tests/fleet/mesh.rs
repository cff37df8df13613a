//! Platforms that find each other by radio, and make their own routes.

use greylag::lab::network::{HostId, LinkState, TestFrame};
use greylag::lab::sim::{Fault, Impairment, dpid, node_id};
use greylag::lab::topology::Link;
use greylag::wire::frame::Vlan;

use super::*;

fn plain_ring(nodes: usize) -> Topology {
    let mut topology = Topology::line(nodes);
    let closing = Link {
        a: 0,
        b: nodes - 1,
        ..topology.links[0]
    };
    topology.links.push(closing);
    topology
}

fn radios(topology: Topology) -> World {
    settled(Layout::new(topology, Control::Radio))
}

fn are_neighbours(world: &World, a: usize, b: usize) -> bool {
    let lists = |a, b| {
        world
            .node(a)
            .unwrap()
            .status()
            .neighbours
            .contains(&node_id(b))
    };
    lists(a, b) || lists(b, a)
}

/// Sends a frame each millisecond, and yields how many of them missed their flows and were lost.
fn stream(world: &mut World, from: usize, to: usize, frames: u64) -> (usize, usize) {
    let mut missed = Vec::new();
    for _ in 0..frames {
        let tag = world.unicast(from, to);
        missed.extend((!world.has_arrived(tag, to)).then_some(tag));
        world.run_for(ms(1));
    }
    world.run_for(ms(100));
    world.verdict().unwrap();
    let lost = missed.iter().filter(|&&it| !world.has_arrived(it, to));
    (missed.len(), lost.count())
}

/// The platforms whose switches one frame passes.
fn path(world: &mut World, from: usize, to: usize) -> Vec<usize> {
    let counts = |world: &World| -> Vec<u64> {
        let flows = |it| {
            world
                .network()
                .switch(dpid(it))
                .flows()
                .filter(|it| it.idle_timeout > 0)
        };
        (0..world.layout().platforms())
            .map(|it| flows(it).map(|it| it.packets).sum())
            .collect()
    };
    let before = counts(world);
    let tag = world.unicast(from, to);
    assert!(world.has_arrived(tag, to), "the frame missed a flow");
    let after = counts(world);
    (0..after.len())
        .filter(|&it| after[it] > before[it])
        .collect()
}

#[test]
fn nodes_that_list_nobody_form_one_domain_with_shortest_routes() {
    let mut world = radios(plain_ring(7));
    assert_eq!(
        world
            .node(the_master(&world))
            .unwrap()
            .status()
            .members
            .len(),
        7
    );
    assert_eq!(world.route(0, 3), Some(vec![1, 2, 3]));
    assert_eq!(world.route(0, 4), Some(vec![6, 5, 4]));
    assert_all_reach(&mut world, &[0, 1, 2, 3, 4, 5, 6]);
}

#[test]
fn routes_are_mended_as_soon_as_a_link_is_missed() {
    let mut world = radios(plain_ring(7));
    world.inject(&Fault::Cut(1, 2));
    world.run_for(ms(125));
    assert_eq!(world.route(0, 3), Some(vec![6, 5, 4, 3]));
}

#[test]
fn a_link_that_works_one_way_does_not_count() {
    let mut world = World::new(Layout::new(plain_ring(4), Control::Radio), 1);
    world.inject(&Fault::CutOneWay(0, 1));
    assert_eq!(
        world.run_until(ms(3000), |world| are_neighbours(world, 0, 1)),
        None
    );
    assert_eq!(world.route(0, 1), Some(vec![3, 2, 1]));
}

#[test]
fn a_flapping_link_is_soon_left_out_and_returns_once_it_is_steady() {
    let mut world = radios(plain_ring(5));
    let mut returns = 0;
    for _ in 0..40 {
        world.inject(&Fault::Cut(1, 2));
        world.run_for(ms(300));
        world.inject(&Fault::Mend(1, 2));
        world.run_for(ms(400));
        returns += usize::from(are_neighbours(&world, 1, 2));
    }
    assert!((1..=3).contains(&returns), "it returned {returns} times");
    world
        .run_until(ms(5000), |world| are_neighbours(world, 1, 2))
        .unwrap();
}

#[test]
fn a_link_that_loses_half_its_packets_seldom_changes_and_one_that_loses_a_tenth_never() {
    for (loss, most) in [(0.5, 6), (0.1, 1)] {
        let impairment = Impairment {
            loss,
            ..Impairment::default()
        };
        let layout = Layout::new(Topology::line(2), Control::Radio);
        let mut world = World::new(
            Layout {
                impairment,
                ..layout
            },
            1,
        );
        let (mut was_up, mut rises) = (false, 0);
        for _ in 0..6000 {
            world.run_for(ms(20));
            let is_up = are_neighbours(&world, 0, 1);
            rises += usize::from(is_up && !std::mem::replace(&mut was_up, is_up));
            was_up = is_up;
        }
        assert!((1..=most).contains(&rises), "{rises} rises at {loss}");
    }
}

#[test]
fn flows_are_back_within_250_ms_of_the_masters_platform_going_silent() {
    for delay in 0..6 {
        let mut world = radios(plain_ring(6));
        let old = the_master(&world);
        let (from, to) = ((old + 5) % 6, (old + 1) % 6);
        assert!(delivers(&mut world, from, to));
        world.run_for(ms(100 + delay * 7));
        assert!(path(&mut world, from, to).contains(&old));

        world.inject(&Fault::Partition(vec![old]));
        let (_, lost) = stream(&mut world, from, to, 240);
        assert!(lost < 150, "{lost} frames were lost");
        assert_eq!(path(&mut world, from, to).len(), 5);
        assert!(delivers(&mut world, to, from));
    }
}

#[test]
fn a_takeover_does_not_wait_for_connections_that_went_through_the_lost_platform() {
    // Such timing lets TCP back off before the routes change.
    for interval in [30, 200] {
        let mut layout = Layout::new(plain_ring(6), Control::Radio);
        layout.timing.echo_interval = ms(interval);
        let mut world = World::new(layout, 1);
        world.run_for(ms(6000));
        let old = the_master(&world);
        // Its heir is the farthest node, so make that of the neighbour, whose ways pass this one.
        let passed = (old + 4) % 6;
        world.inject(&Fault::Partition(vec![old, passed]));
        let others = || (0..6).filter(|&it| it != old && it != passed);
        let is_served = |world: &World| {
            others().all(|it| {
                world
                    .master_of(it)
                    .is_some_and(|node| world.reaches(node, it))
            })
        };
        let took = world.run_until(ms(5000), is_served).unwrap();
        assert!(took < ms(interval * 4 + 60), "{took:?} at {interval} ms");
    }
}

#[test]
fn each_half_of_a_split_mesh_forwards_and_the_halves_join_again() {
    let mut world = radios(plain_ring(8));
    world.inject(&Fault::Partition(vec![0, 1, 2, 3]));
    world.run_for(ms(250));
    assert_eq!(world.masters().len(), 2);
    assert_all_reach(&mut world, &[0, 1, 2, 3]);
    assert_all_reach(&mut world, &[4, 5, 6, 7]);

    world.run_for(ms(30_000));
    world.inject(&Fault::Heal);
    world
        .run_until(ms(2000), |world| world.masters().len() == 1)
        .unwrap();
    world.settle().unwrap();
    assert_all_reach(&mut world, &[0, 3, 4, 7]);
}

#[test]
fn a_platform_that_returns_does_not_depose_its_successor() {
    for away in [300, 1000, 5000, 15_000] {
        let mut world = radios(plain_ring(6));
        let old = the_master(&world);
        world.inject(&Fault::Partition(vec![old]));
        world.run_for(ms(away));
        let new = world.master_of((old + 1) % 6).unwrap();
        world.inject(&Fault::Heal);
        world.run_for(ms(3000));
        assert_eq!(the_master(&world), new, "after {away} ms");
    }
}

#[test]
fn on_a_shared_medium_only_the_next_hop_takes_a_frame() {
    // Each platform hears the next two, so every frame is overheard.
    let mut topology = Topology::full_mesh(6);
    topology.links.retain(|link| link.b - link.a <= 2);
    let mut world = radios(topology);
    assert_all_reach(&mut world, &[0, 1, 2, 3, 4, 5]);
    let asked = |world: &World| -> u64 {
        let switches = world.node(the_master(world)).unwrap().status().switches;
        switches.iter().map(|it| it.packet_ins).sum()
    };
    let before = asked(&world);
    assert_eq!(stream(&mut world, 0, 5, 10), (0, 0));
    assert_eq!((path(&mut world, 0, 5).len(), asked(&world)), (4, before));
}

#[test]
fn a_hosts_vlan_crosses_a_radio_under_the_label() {
    let mut world = radios(Topology::line(4));
    let (shared, vlan) = (HostId(2).mac(), Vlan::tagged(7));
    world.send(3, TestFrame::broadcast(shared, 0).on(vlan));
    world.run_for(ms(100));
    world.tap([HostId(2), HostId(3)]);

    let frame = TestFrame::unicast(HostId(0).mac(), shared, 0);
    for _ in 0..2 {
        for (frame, host) in [(frame, 2), (frame.on(vlan), 3)] {
            let tag = world.send(0, frame);
            world.run_for(ms(20));
            let taken = world.take_tapped().into_iter();
            let taken: Vec<_> = taken
                .filter_map(|(at, it)| Some((at, TestFrame::parse(&it)?)))
                .collect();
            assert_eq!(taken, [(HostId(host), TestFrame { tag, ..frame })]);
        }
    }
}

#[test]
fn switches_on_one_hub_are_treated_as_radios_although_no_file_says_so() {
    let mut topology = Topology::line(3);
    topology.links.clear();
    let mut world = World::new(Layout::new(topology, Control::Flat), 1);
    world.with_network(|network, _| {
        let ends = [0, 1, 2].map(|it| network.free_port(dpid(it)));
        ends.iter().for_each(|&it| network.add_radio(it));
        for far in [0, 2] {
            network.set_radio_link(ends[1], ends[far], LinkState::Up);
        }
    });
    world.run_for(ms(4000));
    assert_all_reach(&mut world, &[2, 1, 0]);
    assert_eq!(path(&mut world, 0, 2), [0, 1, 2]);
}

#[test]
fn links_whose_first_labels_clash_get_others() {
    let mut topology = Topology::line(67);
    // Platform 0 hears both 1 and 65, and platform 1 is heard by both 0 and 64.
    for (a, b) in [(0, 65), (1, 64)] {
        topology.links.push(Link {
            a,
            b,
            ..topology.links[0]
        });
    }
    let mut world = radios(topology);
    world.run_for(ms(2000));
    let hosts = [0, 1, 2, 64, 65, 66];
    assert_all_reach(&mut world, &hosts);
    assert_eq!(
        (path(&mut world, 1, 0), path(&mut world, 65, 0)),
        (vec![0, 1], vec![0, 65])
    );
}

#[test]
fn a_running_flow_moves_to_a_shorter_path_and_no_frame_misses() {
    for capacity in [1e6, 450.0] {
        let mut topology = Topology::line(8);
        topology.links.push(Link {
            a: 1,
            b: 5,
            ..topology.links[0]
        });
        let mut layout = Layout::new(topology, Control::Radio);
        layout.capacities.fill(capacity);
        let mut world = World::new(layout, 1);
        world.inject(&Fault::Cut(1, 5));
        (0..8).for_each(|host| world.set_load(host, 100.0));
        world.run_for(ms(10_000));
        assert_eq!(world.masters().len() > 1, capacity < 1e6);
        assert!(delivers(&mut world, 7, 0) && delivers(&mut world, 0, 7));
        world.run_for(ms(100));
        assert_eq!(path(&mut world, 0, 7).len(), 8);

        world.inject(&Fault::Mend(1, 5));
        assert_eq!(stream(&mut world, 0, 7, 4000), (0, 0));
        assert_eq!(path(&mut world, 0, 7), [0, 1, 5, 6, 7]);
    }
}

#[test]
fn a_roaming_host_is_reachable_within_100_ms_even_if_its_old_platform_is_gone() {
    for gone_for in [None, Some(200), Some(2000), Some(30_000)] {
        let mut world = radios(plain_ring(6));
        let master = the_master(&world);
        let [caller, old, new] = [5, 2, 3].map(|it| (master + it) % 6);
        assert!(delivers(&mut world, caller, old));
        if let Some(time) = gone_for {
            world.inject(&Fault::Partition(vec![old]));
            for _ in 0..time / 100 {
                world.unicast(caller, old);
                world.run_for(ms(100));
            }
        }
        world.send(new, TestFrame::broadcast(HostId(old).mac(), 0));
        world.run_for(ms(80));
        let tag = world.unicast(caller, old);
        let arrived = world.run_until(ms(20), |world| world.has_arrived(tag, new));
        assert!(arrived.is_some(), "gone for {gone_for:?} ms");
    }
}

#[test]
fn a_switch_outlives_its_node_and_the_flows_through_it_lose_nothing() {
    for topology in [plain_ring(6), Topology::line(3)] {
        let mut world = radios(topology);
        let heir = world.hand_over(0, Some(0)).unwrap();
        world.run_for(ms(1000));
        assert_all_reach(&mut world, &[0, 2]);

        world.inject(&Fault::Kill(1));
        assert_eq!(stream(&mut world, 0, 2, 3000).1, 0);
        assert_eq!(world.master_of(1), Some(heir));
        assert_all_reach(&mut world, &[0, 1]);
    }
}

#[test]
fn a_round_trip_of_200_ms_causes_no_failover() {
    for (loss, slow_links) in [(0.0, 1), (0.05, 1), (0.05, 6)] {
        let mut topology = plain_ring(6);
        topology.links[..slow_links]
            .iter_mut()
            .for_each(|it| it.delay = ms(100));
        let mut layout = Layout::new(topology, Control::Radio);
        (layout.impairment.loss, layout.impairment.jitter) = (loss, ms(10));
        let mut world = World::new(layout, 1);
        world.run_for(ms(40_000));
        let before = (the_master(&world), generations(&world));
        world.run_for(ms(120_000));
        assert_eq!(
            (the_master(&world), generations(&world)),
            before,
            "{slow_links} at {loss}"
        );
        let tag = world.unicast(0, 4);
        world
            .run_until(ms(3000), |world| world.has_arrived(tag, 4))
            .unwrap();
    }
}
