//! Fleets that one master cannot carry.

use greylag::lab::sim::Fault;

use super::*;

const HOSTS: [usize; 6] = [0, 1, 2, 3, 4, 5];

/// Six nodes, each with this load, once the loads are known and acted on.
fn loaded(election: Election, control: Control, capacities: [f64; 6], load: f64) -> World {
    let mut world = settled(Layout {
        election,
        capacities: capacities.into(),
        ..Layout::new(Topology::ring_with_chords(6), control)
    });
    set_loads(&mut world, load);
    world
}

fn set_loads(world: &mut World, load: f64) {
    HOSTS.iter().for_each(|&host| world.set_load(host, load));
    world.run_for(ms(20_000));
    world.settle().unwrap();
}

fn overloaded(world: &World) -> Vec<usize> {
    let mut masters = world.masters();
    masters.retain(|&it| world.node(it).unwrap().status().overloaded);
    masters
}

fn assert_one_network(world: &mut World) {
    assert_all_reach(world, &HOSTS);
    for from in HOSTS {
        let tag = world.broadcast(from);
        world.run_for(ms(50));
        assert!(
            HOSTS
                .iter()
                .all(|&to| world.has_arrived(tag, to) == (to != from))
        );
    }
    world.verdict().unwrap();
}

#[test]
fn a_load_that_rises_splits_the_domain_and_one_that_falls_merges_it() {
    for (election, control) in Election::ALL
        .into_iter()
        .flat_map(|it| BOTH.map(|c| (it, c)))
    {
        let mut world = loaded(election, control, [400.0; 6], 100.0);
        assert!(world.masters().len() >= 2, "{election} {control:?}");
        assert_eq!(overloaded(&world), [0; 0]);
        for master in world.masters() {
            let served = HOSTS
                .iter()
                .filter(|&&it| world.master_of(it) == Some(master));
            assert!(served.count() <= 4);
        }
        assert_one_network(&mut world);

        set_loads(&mut world, 10.0);
        the_master(&world);
        assert_one_network(&mut world);
        assert_eq!(flows_deleted(&world), 0);
    }
}

#[test]
fn the_other_domain_is_left_alone_when_a_master_dies() {
    for election in Election::ALL {
        let mut world = loaded(election, Control::Flat, [380.0; 6], 100.0);
        let [dead, other] = world.masters()[..] else {
            panic!("{election}: {:?}", world.masters());
        };
        world.inject(&Fault::Kill(dead));
        world
            .run_until(ms(30), |world| world.masterless().is_none())
            .unwrap();
        world.run_for(ms(10_000));
        assert!(world.masters().contains(&other));
        assert_eq!(overloaded(&world), [0; 0]);
        assert_one_network(&mut world);
    }
}

#[test]
fn load_goes_to_the_only_nodes_that_have_room() {
    let world = loaded(
        Election::Optimal,
        Control::Mesh,
        [450.0, 10.0, 10.0, 250.0, 10.0, 10.0],
        100.0,
    );
    assert_eq!((world.masters(), overloaded(&world)), (vec![0, 3], vec![]));
}

#[test]
fn with_too_little_capacity_every_switch_has_a_master_and_status_says_so() {
    for election in Election::ALL {
        let mut world = loaded(election, Control::Flat, [50.0; 6], 100.0);
        assert!(!overloaded(&world).is_empty());
        assert_one_network(&mut world);

        let before = generations(&world);
        world.run_for(ms(60_000));
        assert_eq!(generations(&world), before);
    }
}

#[test]
fn a_newcomer_joins_a_master_that_has_room() {
    let mut world = loaded(Election::Optimal, Control::Flat, [400.0; 6], 100.0);
    let masters = world.masters();
    let follower = HOSTS.into_iter().find(|it| !masters.contains(it)).unwrap();
    for fault in [Fault::Kill(follower), Fault::Start(follower)] {
        world.inject(&fault);
        world.run_for(ms(10_000));
    }
    assert_eq!(
        (world.masters().len(), overloaded(&world)),
        (masters.len(), vec![])
    );
}

#[test]
fn an_overload_that_nothing_can_mend_does_not_hide_one_that_can() {
    let mut world = loaded(Election::Optimal, Control::Flat, [100.0; 6], 0.0);
    world.set_load(0, 1000.0);
    world.run_for(ms(20_000));
    (1..6).for_each(|host| world.set_load(host, 30.0));
    world.run_for(ms(30_000));
    assert_eq!(overloaded(&world), [world.master_of(0).unwrap()]);
}

#[test]
fn a_switch_that_was_about_to_move_is_taken_at_once_when_its_master_dies() {
    let mut world = loaded(Election::Optimal, Control::Flat, [400.0; 6], 0.0);
    let old = the_master(&world);
    HOSTS.iter().for_each(|&host| world.set_load(host, 100.0));
    world
        .run_until(ms(20_000), |world| world.masters().len() > 1)
        .unwrap();
    world.run_for(ms(350));
    let holder = world.master_of(old).unwrap();
    world.inject(&Fault::Kill(holder));
    assert!(
        world
            .run_until(ms(30), |world| world.masterless().is_none())
            .is_some()
    );
}
