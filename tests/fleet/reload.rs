//! A fleet file that changes under a running fleet.

use greylag::lab::sim::{Control, Fault, World, node_id};
use greylag::node::{Occasion, Settings};
use greylag::wire::peer::Key;

use crate::{assert_all_reach, flows_deleted, generations, ms, ring, the_master};

fn reload(world: &mut World, at: usize, change: impl FnOnce(&mut Settings)) {
    let mut settings = world.layout().settings(at, 0);
    change(&mut settings);
    world.with_node(at, |node, now| node.reconfigure(now, &settings));
}

fn rejected(world: &World) -> u64 {
    let nodes = (0..world.layout().platforms()).filter_map(|it| world.node(it));
    nodes
        .map(|it| it.status().counters.peer_messages_rejected)
        .sum()
}

#[test]
fn the_key_changes_one_node_at_a_time_and_the_old_one_then_fails() {
    for control in [Control::Flat, Control::Mesh, Control::Radio] {
        let mut world = ring(5, control);
        let before = (generations(&world), rejected(&world));
        for at in 0..5 {
            reload(&mut world, at, |it| it.key = Key::new(b"another"));
            world.run_for(ms(15_000));
            let awaited: Vec<_> = (at + 1..5).map(node_id).collect();
            assert_eq!(world.node(0).unwrap().status().key_awaited, awaited);
            assert_all_reach(&mut world, &[0, 2, 4]);
        }
        assert_eq!(
            (generations(&world), rejected(&world)),
            before,
            "{control:?}"
        );
        assert_eq!(flows_deleted(&world), 0);

        let stale = (the_master(&world) + 1) % 5;
        world.inject(&Fault::Kill(stale));
        world.inject(&Fault::Start(stale));
        world.run_for(ms(2000));
        let status = world.node(stale).unwrap().status();
        assert!(status.neighbours.is_empty() && !status.complaints.is_empty());
    }
}

#[test]
fn a_node_is_removed_and_added_again_and_the_master_stays() {
    let mut world = ring(4, Control::Flat);
    let (master, before) = (the_master(&world), generations(&world));
    let gone = (master + 1) % 4;
    let others: Vec<_> = (0..4).filter(|&it| it != gone).collect();
    // It runs on, so it remembers its links.
    for &at in &others {
        reload(&mut world, at, |it| {
            it.fleet.remove(&node_id(gone));
            it.neighbours.remove(&node_id(gone));
        });
        world.run_for(ms(1500));
    }
    for &at in &others {
        let listed: Vec<_> = world
            .node(at)
            .unwrap()
            .nodes()
            .iter()
            .map(|it| it.id)
            .collect();
        assert_eq!(
            listed,
            others.iter().map(|&it| node_id(it)).collect::<Vec<_>>()
        );
    }
    others.iter().for_each(|&at| reload(&mut world, at, |_| {}));
    world.run_for(ms(3000));
    assert_eq!(world.node(master).unwrap().status().members.len(), 4);
    assert_eq!((the_master(&world), generations(&world)), (master, before));
    assert_all_reach(&mut world, &[0, 1, 2, 3]);
}

#[test]
fn every_node_can_tell_why_each_master_won() {
    let mut world = ring(4, Control::Flat);
    let first = the_master(&world);
    world.inject(&Fault::Kill(first));
    world.settle().unwrap();
    let second = the_master(&world);
    let third = world.hand_over(second, None).unwrap();
    world.run_for(ms(500));

    let told = world.node(second).unwrap().successions();
    assert_eq!(told, world.node(third).unwrap().successions());
    let find = |cause| told.iter().find(|it| it.cause == cause).unwrap();
    let [start, failover, handover] =
        [Occasion::Start, Occasion::Gone, Occasion::Handover].map(find);
    assert_eq!((start.from, start.to), (None, node_id(first)));
    assert_eq!(
        (failover.from, failover.to, failover.switches),
        (Some(node_id(first)), node_id(second), 4)
    );
    assert!(
        failover.why.contains("has the lower id"),
        "{}",
        failover.why
    );
    assert_eq!(
        (handover.from, handover.to),
        (Some(node_id(second)), node_id(third))
    );
}
