//! Which node is master, and moving it on purpose.

use greylag::lab::sim::{Fault, node_id};
use greylag::node::{HandoverError, Lead};
use petgraph::algo::dijkstra;
use petgraph::graphmap::UnGraphMap;

use super::*;

fn line(nodes: usize) -> World {
    settled(Layout::new(Topology::line(nodes), Control::Mesh))
}

#[test]
fn the_middle_of_a_line_is_elected() {
    assert_eq!(the_master(&line(7)), 3);
}

#[test]
fn a_handover_leaves_no_switch_unserved() {
    for control in BOTH {
        let mut world = ring(5, control);
        let old = the_master(&world);
        let (asked, heir) = ((old + 1) % 5, (old + 2) % 5);
        assert_eq!(world.hand_over(asked, Some(heir)), Ok(heir));
        let took = world.run_until(ms(100), |world| {
            assert!((0..5).all(|switch| world.master_of(switch).is_some()));
            has_new_master(world, old)
        });
        assert!(took.is_some());
        world.settle().unwrap();
        assert_eq!((the_master(&world), flows_deleted(&world)), (heir, 0));
    }
}

#[test]
fn a_handover_that_cannot_work_says_why() {
    let mut layout = Layout::new(Topology::ring_with_chords(5), Control::Flat);
    layout.leads[..2].copy_from_slice(&[Lead::Prefer, Lead::Never]);
    layout.capacities[2] = 10.0;
    let mut world = settled(layout);
    world.set_load(0, 100.0);
    world.inject(&Fault::Kill(3));
    world.inject(&Fault::CutFromSwitches(4));
    world.run_for(ms(5000));

    let errors = [1, 2, 3, 4].map(|to| world.hand_over(0, Some(to)).unwrap_err());
    use HandoverError::*;
    let expected = [
        Unwilling(node_id(1)),
        TooSmall(node_id(2)),
        NotMember(node_id(3)),
        OutOfReach(node_id(4)),
    ];
    assert_eq!(errors, expected);
    assert_eq!(the_master(&world), 0);
}

#[test]
fn a_master_chosen_by_hand_stays_for_ten_minutes() {
    let mut world = line(7);
    world.hand_over(3, Some(0)).unwrap();
    world.run_for(ms(590_000));
    assert_eq!(the_master(&world), 0);
    // Naming the master itself starts the time again.
    world.hand_over(3, Some(0)).unwrap();
    world.run_for(ms(590_000));
    assert_eq!(the_master(&world), 0);
    world.run_for(ms(30_000));
    assert_eq!(the_master(&world), 3);
}

#[test]
fn the_master_follows_the_network_but_not_a_passing_change() {
    let mut world = line(7);
    let stretch = |world: &mut World, delay| {
        world.move_links([(0, 1, Some(ms(delay))), (1, 2, Some(ms(delay)))])
    };
    for _ in 0..5 {
        stretch(&mut world, 10);
        world.run_for(ms(6000));
        stretch(&mut world, 1);
        world.run_for(ms(6000));
    }
    assert_eq!(the_master(&world), 3);

    let before = flows_deleted(&world);
    world.move_links([
        (0, 1, Some(ms(12))),
        (1, 2, Some(ms(12))),
        (2, 3, Some(ms(12))),
    ]);
    world.run_for(ms(30_000));
    assert!(the_master(&world) < 3);
    assert_eq!(flows_deleted(&world), before);
}

#[test]
fn the_master_moves_towards_the_load_in_a_mesh_but_not_on_a_flat_network() {
    for (control, moves) in [(Control::Mesh, true), (Control::Flat, false)] {
        let mut topology = Topology::ring_with_chords(8);
        topology.links.retain(|link| link.b - link.a != 4);
        let mut world = settled(Layout::new(topology, control));
        let old = the_master(&world);
        let busy = (old + 4) % 8;
        world.set_load(busy, 100.0);
        world.run_for(ms(30_000));
        assert_eq!(the_master(&world), if moves { busy } else { old });
    }
}

#[test]
fn lead_prefers_and_excludes_under_both_elections() {
    for election in Election::ALL {
        let mut world = settled(Layout {
            election,
            leads: vec![Lead::Never, Lead::Auto, Lead::Prefer],
            ..Layout::new(Topology::ring_with_chords(3), Control::Flat)
        });
        assert_eq!(the_master(&world), 2);
        // The last step shows that an unwilling node still serves when it must, and no longer.
        for (fault, master) in [
            (Fault::Kill(2), 1),
            (Fault::Start(2), 2),
            (Fault::Kill(1), 2),
            (Fault::Kill(2), 0),
            (Fault::Start(1), 1),
        ] {
            world.inject(&fault);
            world.run_for(ms(6000));
            assert_eq!(the_master(&world), master, "{election}: {fault}");
        }
    }
}

#[test]
fn optimal_takes_over_within_three_crossings_of_the_network() {
    for seed in 0..15 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (fault, longest) = [
            (Fault::Kill as fn(usize) -> Fault, 20),
            (Fault::PowerOff, 7),
            (Fault::PowerOff, 20),
        ][seed as usize % 3];
        let mut topology = Topology::ring_with_chords(random.usize(5..=18));
        topology
            .links
            .iter_mut()
            .for_each(|link| link.delay = ms(random.u64(1..=longest)));
        let mut world = World::new(Layout::new(topology.clone(), Control::Mesh), seed);
        world.run_for(ms(30_000));
        let old = the_master(&world);

        world.inject(&fault(old));
        let mut followed_until = vec![Duration::ZERO; topology.nodes.len()];
        let is_over = |world: &World| {
            for (node, until) in followed_until.iter_mut().enumerate() {
                if world.node(node).and_then(|it| it.master()) == Some(node_id(old)) {
                    *until = world.now();
                }
            }
            has_new_master(world, old)
        };
        world.run_until(ms(2000), is_over).unwrap();
        let (claimed, new) = (world.now(), world.master_of(0).unwrap());
        let mut detected = followed_until[new];
        if seed % 3 == 2 {
            // Such links stretch the echo interval, and the winner must await its neighbours' verdicts.
            let verdicts = topology
                .neighbours(new)
                .into_iter()
                .map(|it| followed_until[it]);
            detected = verdicts.fold(detected, Duration::max);
        }

        let links = topology.links.iter().map(|it| (it.a, it.b, it.delay));
        let graph = UnGraphMap::<_, _>::from_edges(links);
        let farthest = |from| {
            dijkstra(&graph, from, None, |(.., &it)| it)
                .into_values()
                .max()
        };
        let diameter = graph.nodes().filter_map(farthest).max().unwrap();
        let took = claimed - detected;
        assert!(
            took <= diameter * 3 + ms(10),
            "seed {seed}: {took:?}, across {diameter:?}"
        );
    }
}
