//! The master fails, and another takes its switches.

use greylag::lab::sim::{Control, Fault, node_id};
use greylag::node::Cause;

use super::*;

fn fails_over(control: Control, fault: fn(usize) -> Fault, within: u64, cause: Cause) {
    for election in Election::ALL {
        let layout = Layout {
            election,
            ..Layout::new(Topology::ring_with_chords(7), control)
        };
        assert_fails_over(settled(layout), fault, within, cause);
    }
}

fn assert_fails_over(mut world: World, fault: fn(usize) -> Fault, within: u64, cause: Cause) {
    let control = world.layout().control;
    assert!(delivers(&mut world, 0, 4));
    let old = the_master(&world);

    world.inject(&fault(old));
    let took = world.run_until(ms(within), |world| has_new_master(world, old));
    assert!(took.is_some(), "{control:?}: {:?}", world.masterless());

    world.settle().unwrap();
    let status = world.node(the_master(&world)).unwrap().status();
    let failover = status.failover.unwrap();
    assert_eq!((failover.from, failover.cause), (Some(node_id(old)), cause));
    assert_eq!((status.links, status.hosts), (9, 7));
    assert_all_reach(&mut world, &[0, 2, 4, 6]);
    assert_eq!(flows_deleted(&world), 0);
}

#[test]
fn proof_of_death_skips_the_timeout() {
    for control in BOTH {
        fails_over(control, Fault::Kill, 60, Cause::Gone);
        fails_over(control, Fault::Stop, 60, Cause::Gone);
    }
}

#[test]
fn silence_is_noticed_in_three_intervals() {
    for control in BOTH {
        fails_over(control, Fault::Freeze, 150, Cause::Silent);
        fails_over(control, Fault::PowerOff, 150, Cause::Silent);
    }
}

#[test]
fn a_master_that_reaches_no_switch_yields() {
    fails_over(Control::Flat, Fault::CutFromSwitches, 500, Cause::Unreached);
}

#[test]
fn a_master_that_misses_one_switch_yields_only_that() {
    let mut world = ring(7, Control::Flat);
    let master = the_master(&world);
    let switch = (master + 3) % 7;

    world.inject(&Fault::Cut(master, switch));
    world.settle().unwrap();
    assert_ne!(world.master_of(switch), Some(master));
    assert_eq!(world.master_of(master), Some(master));
    assert_all_reach(&mut world, &[0, 1, 2, 3, 4, 5, 6]);

    world.inject(&Fault::Heal);
    world.settle().unwrap();
    assert_eq!(the_master(&world), master);
}

#[test]
fn it_holds_down_to_the_last_node() {
    for fault in [Fault::Stop, Fault::Kill, Fault::Freeze, Fault::PowerOff] {
        let mut world = ring(7, Control::Flat);
        for _ in 0..6 {
            let old = the_master(&world);
            world.inject(&fault(old));
            let took = world.run_until(ms(150), |world| has_new_master(world, old));
            assert!(took.is_some(), "{}", fault(old));
            world.run_for(ms(300));
        }
        assert_all_reach(&mut world, &[0, 3, 5]);
    }
}

#[test]
fn a_second_node_dying_with_the_master_does_not_hold_up_the_election() {
    for other in 1..7 {
        let mut world = ring(7, Control::Flat);
        let old = the_master(&world);
        world.inject(&Fault::PowerOff(old));
        world.inject(&Fault::PowerOff((old + other) % 7));
        assert!(
            world
                .run_until(ms(150), |world| has_new_master(world, old))
                .is_some()
        );
    }
}

#[test]
fn under_dcne_the_greatest_weight_wins() {
    let mut layout = Layout::new(Topology::ring_with_chords(5), Control::Flat);
    layout.election = Election::Dcne;
    layout.capacities = vec![2e4, 5e4, 3e4, 4e4, 1e4];
    let mut world = settled(layout);
    for expected in [1, 3, 2, 0] {
        assert_eq!(the_master(&world), expected);
        world.inject(&Fault::Kill(expected));
        world.settle().unwrap();
    }
}

#[test]
fn a_node_that_no_switch_has_redialled_yet_does_not_win() {
    let mut layout = Layout::new(Topology::ring_with_chords(4), Control::Flat);
    layout.capacities = vec![4e4, 3e4, 2e4, 1e4];
    let mut world = settled(layout);
    world.inject(&Fault::Kill(1));
    world.run_for(ms(10));
    world.inject(&Fault::Start(1));
    world.run_for(ms(200));

    world.inject(&Fault::Kill(0));
    assert!(
        world
            .run_until(ms(50), |world| has_new_master(world, 0))
            .is_some()
    );
    assert_eq!(the_master(&world), 2);
}

#[test]
fn each_side_of_a_partition_has_a_master_and_healing_leaves_one() {
    for control in BOTH {
        let mut world = ring(5, control);
        let old = the_master(&world);
        let rest: Vec<_> = (0..5).filter(|&it| it != old).collect();

        world.inject(&Fault::Partition(vec![old]));
        world.settle().unwrap();
        assert_eq!(world.masters().len(), 2);
        let new = world.master_of(rest[0]).unwrap();
        world.run_for(ms(5000));
        assert_all_reach(&mut world, &rest);

        let deleted = flows_deleted(&world);
        world.inject(&Fault::Heal);
        world.settle().unwrap();
        assert_eq!((the_master(&world), flows_deleted(&world)), (new, deleted));
        assert_all_reach(&mut world, &[0, 1, 2, 3, 4]);
    }
}

#[test]
fn winners_that_share_switches_but_no_link_merge() {
    let mut topology = Topology::full_mesh(5);
    topology.links.retain(|link| link.a == 0);
    for seed in 0..20 {
        let mut layout = Layout::new(topology.clone(), Control::Narrowed);
        layout.capacities[0] *= 100.0;
        layout.impairment.jitter = ms(1);
        let mut world = World::new(layout, seed);
        world.settle().unwrap();
        assert_eq!(the_master(&world), 0);

        world.inject(&Fault::Freeze(0));
        world.run_for(ms(400));
        assert!(has_new_master(&world, 0), "seed {seed}");
        assert_all_reach(&mut world, &[0, 1, 4]);

        let before = generations(&world);
        world.inject(&Fault::Thaw(0));
        world.settle().unwrap();
        assert_eq!((world.masters().len(), generations(&world)), (1, before));
    }
}

#[test]
fn a_master_that_dies_just_after_it_has_won_has_one_heir() {
    for reigned in [0, 1, 2, 3, 5, 10, 20, 50, 100] {
        let mut world = ring(4, Control::Flat);
        world.inject(&Fault::Kill(the_master(&world)));
        world
            .run_until(ms(100), |it| !it.masters().is_empty())
            .unwrap();
        world.run_for(ms(reigned));
        world.inject(&Fault::Kill(the_master(&world)));
        let two = world.run_until(ms(500), |it| it.masters().len() > 1);
        assert_eq!(
            (two, world.masters().len()),
            (None, 1),
            "after {reigned} ms"
        );
    }
}

#[test]
fn the_nodes_restart_one_by_one_and_no_running_flow_misses() {
    for control in BOTH {
        let mut world = ring(5, control);
        assert_all_reach(&mut world, &[0, 2]);
        for fault in (0..5).flat_map(|it| [Fault::Stop(it), Fault::Start(it)]) {
            world.inject(&fault);
            for _ in 0..500 {
                let tag = world.unicast(0, 2);
                assert!(world.has_arrived(tag, 2), "{control:?}: {fault}");
                world.run_for(ms(5));
            }
        }
        assert_all_reach(&mut world, &[0, 1, 3, 4]);
        assert_eq!(flows_deleted(&world), 0);
    }
}
