//! What must not depose a healthy master.

use greylag::lab::sim::{Control, Fault, node_id};
use greylag::node::{Output, Transmit};

use super::*;

fn assert_unmoved(world: &mut World, faults: &[Fault], pause: u64) {
    let (master, before) = (the_master(world), generations(world));
    for fault in faults {
        world.inject(fault);
        world.run_for(ms(pause));
    }
    world.settle().unwrap();
    assert_eq!((the_master(world), generations(world)), (master, before));
    for node in (0..world.layout().platforms()).filter_map(|it| world.node(it)) {
        assert_eq!(node.master(), Some(node_id(master)));
    }
}

#[test]
fn a_master_cut_off_from_its_peers_keeps_its_switches() {
    for control in BOTH {
        let mut world = ring(7, control);
        let master = the_master(&world);
        assert_unmoved(&mut world, &[Fault::CutFromPeers(master)], 30_000);
        assert_all_reach(&mut world, &[0, 3, 5]);
        assert_unmoved(&mut world, &[Fault::Heal], 0);
    }
}

#[test]
fn a_thawed_or_restarted_master_follows_and_changes_no_switch() {
    for control in BOTH {
        for (fault, remedy) in [
            (
                Fault::Freeze as fn(usize) -> Fault,
                Fault::Thaw as fn(usize) -> Fault,
            ),
            (Fault::Kill, Fault::Start),
        ] {
            for away in [200, 20_000] {
                let mut world = ring(5, control);
                let old = the_master(&world);
                world.inject(&fault(old));
                world.run_for(ms(away));
                assert_unmoved(&mut world, &[remedy(old)], 0);
            }
        }
    }
}

#[test]
fn a_stalled_follower_elects_nobody() {
    let mut world = ring(3, Control::Flat);
    let follower = (the_master(&world) + 1) % 3;
    for stall in [50, 100, 400, 5000] {
        assert_unmoved(
            &mut world,
            &[Fault::Freeze(follower), Fault::Thaw(follower)],
            stall,
        );
    }
    assert_eq!(world.node(follower).unwrap().status().counters.elections, 1);
}

#[test]
fn a_follower_that_cannot_hear_the_master_finds_a_way_through_a_neighbour() {
    let mut world = ring(4, Control::Mesh);
    let master = the_master(&world);
    let follower = world.layout().neighbours(master)[0];
    // With no switch to bear witness either.
    world.inject(&Fault::CutFromSwitches(follower));
    assert_unmoved(&mut world, &[Fault::CutOneWay(master, follower)], 5000);
    assert_eq!(world.node(follower).unwrap().status().counters.elections, 1);
}

#[test]
fn long_links_cause_no_false_failover() {
    let mut topology = Topology::ring_with_chords(6);
    topology
        .links
        .iter_mut()
        .for_each(|link| link.delay = ms(100));
    let mut world = World::new(Layout::new(topology, Control::Mesh), 1);
    world.run_for(ms(20_000));
    assert_unmoved(&mut world, &[Fault::Heal], 120_000);
}

#[test]
fn a_follower_that_notices_late_joins_the_winner_rather_than_elect() {
    let mut world = ring(5, Control::Mesh);
    let old = the_master(&world);
    world.inject(&Fault::PowerOff(old));
    world.run_until(ms(1000), |world| {
        assert!(world.masters().len() <= 1);
        false
    });
    assert!(has_new_master(&world, old));
}

#[test]
fn a_machine_that_wakes_from_suspension_deposes_nobody() {
    for control in [Control::Flat, Control::Mesh, Control::Radio] {
        for asleep in [ms(200), ms(60_000)] {
            let mut world = ring(5, control);
            let first = the_master(&world);
            world.suspend(first, asleep);
            let successor = world.master_of((first + 1) % 5).unwrap();
            world.settle().unwrap();
            assert_eq!(the_master(&world), successor, "{control:?}, {asleep:?}");
            assert_ne!(successor, first);

            world.suspend(first, asleep);
            world.settle().unwrap();
            assert_eq!(the_master(&world), successor, "{control:?}, {asleep:?}");
            assert_all_reach(&mut world, &[0, 1, 2, 3, 4]);
        }
    }
}

#[test]
fn wall_clocks_that_jump_move_nothing() {
    let mut world = ring(3, Control::Flat);
    for years in [57, 0, 300, 1] {
        for at in 0..3 {
            let unix = Duration::from_secs((years + at as u64) * 365 * 86_400);
            world.with_node(at, |node, now| node.set_wall_clock(now, unix));
        }
        assert_unmoved(&mut world, &[], 0);
    }
}

#[test]
fn a_masters_farewell_that_is_replayed_deposes_nobody() {
    let mut world = ring(3, Control::Flat);
    let master = the_master(&world);
    let farewell = world.with_node(master, |node, now| {
        node.leave(now);
        node.step(now);
        let outputs = std::iter::from_fn(|| node.poll_output());
        let message = |output| match output {
            Output::Transmit(Transmit::To(to, _, bytes)) => Some((usize::from(to.0) - 1, bytes)),
            _ => None,
        };
        outputs.filter_map(message).collect::<Vec<_>>()
    });
    let play = |world: &mut World| {
        for (to, bytes) in farewell.iter().flatten() {
            world.with_node(*to, |node, now| {
                node.receive_from_peer(now, "a recording", bytes)
            });
        }
    };
    play(&mut world);
    world.run_for(ms(1));
    let follower = (master + 1) % 3;
    assert_ne!(
        world.node(follower).unwrap().master(),
        Some(node_id(master))
    );

    world.inject(&Fault::Kill(master));
    world.inject(&Fault::Start(master));
    world.settle().unwrap();
    world.hand_over(follower, Some(master)).unwrap();
    world.settle().unwrap();
    let before = generations(&world);
    for _ in 0..20 {
        play(&mut world);
        world.run_for(ms(50));
    }
    assert_eq!((the_master(&world), generations(&world)), (master, before));
}
