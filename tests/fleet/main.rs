//! Whole fleets on the virtual clock.

mod bad_hosts;
mod calm;
mod domains;
mod failover;
mod forwarding;
mod mesh;
mod placement;
mod reload;
mod rules;
mod schedules;
mod sharing;

use std::time::Duration;

use greylag::election::Election;
use greylag::lab::sim::{Control, Layout, World};
use greylag::lab::topology::Topology;

const BOTH: [Control; 2] = [Control::Flat, Control::Mesh];

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// A fleet at rest, whose hosts are known.
fn settled(layout: Layout) -> World {
    let mut world = World::new(layout, 1);
    world.settle().unwrap();
    for host in 0..world.layout().platforms() {
        world.broadcast(host);
    }
    world.run_for(ms(200));
    world
}

fn ring(nodes: usize, control: Control) -> World {
    settled(Layout::new(Topology::ring_with_chords(nodes), control))
}

fn the_master(world: &World) -> usize {
    let masters = world.masters();
    assert_eq!(masters.len(), 1, "masters: {masters:?}");
    masters[0]
}

/// Whether one node, other than `old`, is master of every switch.
fn has_new_master(world: &World, old: usize) -> bool {
    let first = world.master_of(0).filter(|&it| it != old);
    first.is_some() && (0..world.layout().platforms()).all(|it| world.master_of(it) == first)
}

fn generations(world: &World) -> Vec<u64> {
    let switches = world.network().switches();
    switches.map(|it| it.generation().0).collect()
}

fn flows_deleted(world: &World) -> u64 {
    world
        .network()
        .switches()
        .map(|it| it.flows_deleted())
        .sum()
}

fn delivers(world: &mut World, from: usize, to: usize) -> bool {
    let tag = world.unicast(from, to);
    let arrived = world.run_until(ms(200), |world| world.has_arrived(tag, to));
    arrived.is_some()
}

fn assert_all_reach(world: &mut World, hosts: &[usize]) {
    for &from in hosts {
        for &to in hosts.iter().filter(|&&to| to != from) {
            assert!(delivers(world, from, to), "from {from} to {to}");
        }
    }
    world.verdict().unwrap();
}
