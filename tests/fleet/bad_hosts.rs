//! One host misbehaves, and the others carry on.

use greylag::lab::network::{HostId, TestFrame};
use greylag::lab::sim::dpid;
use greylag::node::Status;
use greylag::wire::beacon::{BEACON_GROUP, Probe};
use greylag::wire::frame::Mac;
use greylag::wire::openflow::PortNo;
use greylag::wire::peer::Key;

use super::*;

fn status(world: &World) -> Status {
    world.node(the_master(world)).unwrap().status()
}

#[test]
fn a_flood_from_random_addresses_fills_only_its_own_port() {
    let mut world = ring(3, Control::Flat);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..170 {
        for _ in 0..100 {
            let source = Mac::from_u64(random.u64(..1 << 40));
            world.send(0, TestFrame::unicast(source, HostId(1).mac(), 0));
        }
        world.run_for(ms(1));
    }
    world.run_for(ms(100));
    let after = status(&world);
    assert_eq!(after.hosts, 16_384 + 2);
    assert_eq!(after.over_limit.hosts, 17_000 - 16_383);

    let newcomer = Mac::from_u64(0x0200_0000_0777);
    let tag = world.send(2, TestFrame::unicast(newcomer, HostId(1).mac(), 0));
    assert!(
        world
            .run_until(ms(200), |it| it.has_arrived(tag, 1))
            .is_some()
    );
    assert_all_reach(&mut world, &[0, 1, 2]);
}

#[test]
fn a_host_that_flaps_between_ports_disturbs_no_other_flow() {
    let mut world = ring(5, Control::Flat);
    assert_all_reach(&mut world, &[0, 2]);
    let (flapper, before) = (Mac::from_u64(0x0200_0000_0777), generations(&world));
    for turn in 0..2000 {
        let to = [Mac::BROADCAST, HostId(0).mac()][turn / 2 % 2];
        world.send([1, 3][turn % 2], TestFrame::unicast(flapper, to, 0));
        let tag = world.unicast(0, 2);
        assert!(world.has_arrived(tag, 2), "turn {turn}");
        world.run_for(ms(1));
    }
    world.run_for(ms(200));
    world.send(3, TestFrame::broadcast(flapper, 0));
    world.run_for(ms(200));
    let tag = world.send(0, TestFrame::unicast(HostId(0).mac(), flapper, 0));
    world.run_for(ms(200));
    assert_eq!([1, 3].map(|it| world.has_arrived(tag, it)), [false, true]);
    assert_eq!(generations(&world), before);
    assert_all_reach(&mut world, &[0, 1, 2, 3, 4]);
}

#[test]
fn a_forged_probe_changes_nothing() {
    let mut world = ring(4, Control::Flat);
    let links = status(&world).links;
    for (host, from) in [(0, 2), (2, 0)] {
        let forged = Probe {
            dpid: dpid(from),
            port: PortNo(1),
            boot: 1,
            serial: u64::MAX,
        };
        assert_eq!(
            world.exchange(host, &forged.encode(&Key::new(b"a guess"))),
            []
        );
    }
    assert_eq!(status(&world).links, links);
    assert_all_reach(&mut world, &[0, 1, 2, 3]);
}

#[test]
fn a_replayed_probe_makes_no_link_and_cuts_off_no_other_host() {
    for heard_by in [0, 2] {
        let mut world = ring(4, Control::Flat);
        let links = status(&world).links;
        world.tap([HostId(heard_by)]);
        world.run_for(ms(1100));
        let mut frames = world.take_tapped().into_iter().map(|(_, frame)| frame);
        let probe = frames.find(|it| it.starts_with(&BEACON_GROUP.0)).unwrap();
        for _ in 0..10 {
            assert_eq!(world.exchange(0, &probe), []);
            assert_eq!(status(&world).links, links, "heard by {heard_by}");
        }
        assert_all_reach(&mut world, &[1, 3]);
        assert!(delivers(&mut world, 2, 1) && delivers(&mut world, 2, 3));
    }
}

#[test]
fn a_burst_at_a_port_on_trial_is_kept_up_to_the_limit() {
    let mut world = ring(3, Control::Flat);
    assert_all_reach(&mut world, &[0, 1, 2]);
    // A known host's broadcast at another port may have come over a link.
    let mover = HostId(2).mac();
    let burst = (0..1100).map(|_| world.send(0, TestFrame::broadcast(mover, 0)));
    let tags: Vec<_> = burst.collect();
    world.run_for(ms(200));
    let arrived = tags.iter().filter(|&&it| world.has_arrived(it, 1)).count();
    let dropped = status(&world).over_limit.waiting_frames;
    assert_eq!((arrived, dropped), (1024, 76));
    assert_all_reach(&mut world, &[0, 1]);
}
