//! A pair among other nodes, on the virtual clock.

use std::collections::BTreeMap;

use greylag::lab::sim::{Control, Fault, Layout, World};
use greylag::lab::topology::Topology;
use greylag::station::State::{self, Active, Standby};

use super::ms;

/// Platforms 0 and 1 are the pair, and their switches the ground's.
fn fleet(nodes: usize, control: Control) -> World {
    let layout = Layout::new(Topology::full_mesh(nodes), control);
    let mut world = World::new(
        Layout {
            pair: Some([0, 1]),
            ..layout
        },
        1,
    );
    world.run_for(ms(5000));
    assert_eq!(states(&world), [Some(Active), Some(Standby)]);
    world
}

fn states(world: &World) -> [Option<State>; 2] {
    [0, 1].map(|it| Some(world.node(it)?.station()?.stand().state))
}

fn holds_ground(world: &World, node: usize) -> bool {
    (0..2).all(|it| world.master_of(it) == Some(node))
}

fn generations(world: &World) -> Vec<u64> {
    world
        .network()
        .switches()
        .map(|it| it.generation().0)
        .collect()
}

#[test]
fn the_standby_takes_the_ground_and_keeps_it_when_its_partner_returns() {
    for (fault, remedy, within) in [
        (Fault::Stop(0), Fault::Start(0), 3),
        (Fault::Kill(0), Fault::Start(0), 3),
        (Fault::Freeze(0), Fault::Thaw(0), 100),
        (Fault::PowerOff(0), Fault::Start(0), 100),
    ] {
        for (nodes, control) in [(2, Control::Flat), (5, Control::Flat), (5, Control::Mesh)] {
            let mut world = fleet(nodes, control);
            assert!(holds_ground(&world, 0));
            world.inject(&fault);
            let within = ms(within + if control == Control::Mesh { 10 } else { 0 });
            let took = world.run_until(within, |world| {
                holds_ground(world, 1) && states(world)[1] == Some(Active)
            });
            assert!(took.is_some(), "{fault} among {nodes}, {control:?}");
            world.run_for(ms(3000));
            world.inject(&remedy);
            world.run_for(ms(5000));
            assert_eq!(
                states(&world),
                [Some(Standby), Some(Active)],
                "{fault} among {nodes}"
            );
            assert!(holds_ground(&world, 1), "{fault} among {nodes}");
            world.verdict().unwrap();
        }
    }
}

#[test]
fn hosts_on_the_ground_reach_those_of_the_fleet_whoever_is_master() {
    for master in [0, 3] {
        let mut world = fleet(4, Control::Flat);
        world.hand_over(2, Some(master)).unwrap();
        world.run_for(ms(1000));
        assert_eq!(
            (world.masters(), world.master_of(2)),
            (vec![master], Some(master))
        );
        assert!(holds_ground(&world, 0));
        for (from, to) in [(1, 2), (2, 1), (1, 2)] {
            let tag = world.unicast(from, to);
            world
                .run_until(ms(100), |world| world.has_arrived(tag, to))
                .unwrap();
        }
    }
}

#[test]
fn either_machine_can_ask_for_a_switchover() {
    let mut world = fleet(3, Control::Flat);
    for (asked, leader) in [(0, 1), (0, 0), (1, 1)] {
        let leads = world
            .with_node(asked, |node, now| node.switch_over(now))
            .unwrap();
        assert_eq!(leads, Ok(asked == leader));
        world
            .run_until(ms(3), |world| holds_ground(world, leader))
            .unwrap();
        world.run_for(ms(3000));
        assert_eq!(
            (states(&world)[leader], states(&world)[1 - leader]),
            (Some(Active), Some(Standby))
        );
    }
    let refusal = world
        .with_node(2, |node, now| node.switch_over(now))
        .unwrap()
        .unwrap_err();
    assert!(refusal.to_string().contains("not a station"));
}

#[test]
fn a_split_brain_ends_for_the_side_that_the_network_was_with() {
    for (cut_off, lasting) in [(0, 400), (1, 400), (0, 8000), (1, 8000)] {
        let mut world = fleet(4, Control::Flat);
        world.inject(&Fault::Partition(vec![cut_off]));
        world.run_for(ms(lasting));
        assert!(states(&world).iter().all(|it| it.is_some_and(State::leads)));
        world.inject(&Fault::Heal);
        world.run_for(ms(100));
        assert_eq!(
            states(&world)[cut_off],
            Some(Standby),
            "{cut_off} for {lasting}"
        );
        world.run_for(ms(3000));
        assert!(holds_ground(&world, 1 - cut_off));
    }
}

#[test]
fn two_that_both_lead_do_not_take_a_shared_switch_by_turns() {
    let mut world = fleet(2, Control::Flat);
    world.inject(&Fault::CutFromPeers(0));
    world.run_for(ms(2000));
    let before = generations(&world);
    world.run_for(ms(20_000));
    assert_eq!(generations(&world), before);
    world.inject(&Fault::Heal);
    world.run_for(ms(2000));
    assert_eq!(states(&world), [Some(Standby), Some(Active)]);
    assert!(holds_ground(&world, 1));
}

#[test]
fn an_unhealthy_machine_yields_only_to_a_healthy_one() {
    let mut world = fleet(2, Control::Flat);
    let mut check = |index, passes: bool| {
        let verdict = passes.then_some(()).ok_or("it broke".to_owned());
        world.with_node(index, |node, now| {
            node.with_station(now, |it| it.set_check("antenna", verdict))
        });
        world.run_for(ms(2000));
        states(&world).map(Option::unwrap)
    };
    assert_eq!(check(0, false), [State::Fault, Active]);
    assert_eq!(check(1, false), [Standby, Active]);
    assert_eq!(check(0, true), [Active, State::Fault]);
    assert_eq!(check(1, true), [Active, Standby]);
}

#[test]
fn loss_moves_nothing() {
    let mut layout = Layout::new(Topology::full_mesh(3), Control::Flat);
    (layout.pair, layout.impairment.loss) = (Some([0, 1]), 0.1);
    let mut world = World::new(layout, 1);
    world.run_for(ms(5000));
    let since = |world: &World| [0, 1].map(|it| world.node(it).unwrap().station().unwrap().since());
    let before = since(&world);
    world.run_for(ms(600_000));
    assert_eq!(since(&world), before);
}

#[test]
fn reports_of_every_kind_wait_out_an_outage_and_leave_no_hole() {
    let mut world = fleet(5, Control::Flat);
    for node in 0..2 {
        world.inject(&Fault::Kill(node));
    }
    world.run_for(ms(3000));
    world.set_load(3, 50.0);
    world.broadcast(4);
    world.inject(&Fault::RestartSwitch(2));
    let note = world
        .with_node(3, |node, now| node.note(now, "hello"))
        .flatten()
        .unwrap();
    world.run_for(ms(5000));
    assert!(!world.node(3).unwrap().is_acknowledged(note));

    world.inject(&Fault::Start(1));
    world.run_for(ms(4000));
    assert!(world.node(3).unwrap().is_acknowledged(note));
    let mut runs = BTreeMap::<_, i64>::new();
    for entry in world.journal() {
        let count = runs.entry((entry.node, entry.boot)).or_default();
        *count += 1;
        assert_eq!(entry.serial, *count);
    }
    for kind in [
        "load", "election", "failover", "link", "host", "station", "note",
    ] {
        assert!(
            world.journal().any(|it| it.kind == kind),
            "there is no {kind}"
        );
    }
}
