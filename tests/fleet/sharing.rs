//! What outlives a master.

use greylag::lab::network::{HostId, TestFrame};
use greylag::lab::sim::Fault;
use greylag::wire::frame::Mac;

use super::*;

fn load(world: &World, node: usize, switch: usize) -> f64 {
    world.node(node).unwrap().status().switches[switch].load
}

/// Sends 200 broadcasts a second from a host.
fn chatter(world: &mut World, host: usize, seconds: u64) {
    for _ in 0..seconds * 200 {
        world.broadcast(host);
        world.run_for(ms(5));
    }
}

#[test]
fn load_is_the_rate_of_packet_ins_and_holds_through_a_failover() {
    let mut world = ring(3, Control::Flat);
    chatter(&mut world, 1, 15);
    let old = the_master(&world);
    let follower = (old + 1) % 3;
    assert!((185.0..=205.0).contains(&load(&world, follower, 1)));
    assert_eq!(load(&world, follower, 0), 0.0, "probes are no load");

    world.inject(&Fault::Freeze(old));
    chatter(&mut world, 1, 1);
    assert!((185.0..=205.0).contains(&load(&world, follower, 1)));
}

#[test]
fn a_node_that_was_away_is_sent_what_it_missed() {
    for control in BOTH {
        let mut world = ring(5, control);
        let follower = (the_master(&world) + 2) % 5;
        world.inject(&Fault::Kill(follower));
        for index in 0..5000 {
            let stranger = Mac::from_u64(0x0a << 40 | index);
            world.send(0, TestFrame::unicast(stranger, HostId(1).mac(), 0));
        }
        world.run_for(ms(100));
        world.inject(&Fault::Start(follower));
        world.run_for(ms(500));
        assert_eq!(world.node(follower).unwrap().status().hosts, 5005);
    }
}

#[test]
fn a_node_that_joins_a_busy_fleet_catches_up_at_once() {
    let mut world = ring(5, Control::Radio);
    let newcomer = (the_master(&world) + 1) % 5;
    world.inject(&Fault::Kill(newcomer));
    let mut hosts = 0;
    let mut learn_for = |world: &mut World, time| {
        for _ in 0..time / 5 {
            hosts += 1;
            let source = Mac::from_u64(0x0600_0000_0000 + hosts);
            world.send(0, TestFrame::unicast(source, HostId(0).mac(), 0));
            world.run_for(ms(5));
        }
    };
    learn_for(&mut world, 1000);
    world.inject(&Fault::Start(newcomer));
    learn_for(&mut world, 400);
    let status = world.node(newcomer).unwrap().status();
    assert!(
        status.members.len() == 5 && status.hosts > 270,
        "{status:?}"
    );
}
