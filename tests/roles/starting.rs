//! The first election, and the calm after it.

use std::time::{Duration, Instant};

use greylag::cluster::{Cluster, Reign, Settings, kind};
use greylag::election::{Election, NodeId};
use greylag::wire::peer::proto::StationStanding;

use super::fleet::{Fleet, LINK_DELAY};
use super::{LINE, PAIR, SQUARE, TIMING};

#[test]
fn a_node_alone_is_master_at_once_and_has_a_beat() {
    let now = Instant::now();
    let mut node = Cluster::new(now, &Settings::alone(1));
    node.step(now);
    let (standing, master) = (node.standing(now), NodeId(1));
    assert_eq!(standing.live_reign(), Some(Reign { term: 1, master }));
    assert!(!standing.beat.is_zero());
}

#[test]
fn starting_nodes_listen_for_one_timeout_before_they_elect() {
    let mut fleet = Fleet::start(Election::Optimal, PAIR);
    let time = fleet.run_until(|it| it.reign(1).is_some());
    assert_eq!(time, TIMING.timeout());
}

#[test]
fn a_starting_node_waits_half_a_second_for_a_neighbour_that_does_not_answer() {
    let mut fleet = Fleet::start(Election::Optimal, PAIR);
    fleet.frozen.insert(2);
    let (time, grace) = (
        fleet.run_until(|it| it.all_follow(1)),
        Duration::from_millis(500),
    );
    assert!((grace..grace + TIMING.echo_interval).contains(&time));
}

#[test]
fn either_election_makes_one_master_that_nobody_then_doubts() {
    for election in Election::ALL {
        let mut fleet = Fleet::start(election, SQUARE);
        fleet.run_until(|it| it.all_follow(1));
        fleet.run_for(TIMING.timeout());
        (1..=4).for_each(|id| _ = fleet.events(id));
        fleet.run_for(Duration::from_secs(1));
        for id in 1..=4 {
            let events = fleet.events(id);
            assert!(events.is_empty(), "{election}, node {id}: {events:?}");
        }
    }
}

#[test]
fn a_follower_passes_each_beat_down_at_once() {
    let mut fleet = Fleet::settled(LINE);
    for _ in 0..3 {
        let before = fleet.standing(2).beat;
        fleet.run_until(|it| it.standing(2).beat > before);
        let beat = fleet.standing(2).beat;
        let time = fleet.run_until(|it| it.standing(3).beat >= beat);
        assert_eq!(time, LINK_DELAY);
    }
}

#[test]
fn a_standing_shows_whether_two_nodes_differ_in_their_records_or_in_their_profiles() {
    let mut fleet = Fleet::settled(PAIR);
    let agreement = |fleet: &Fleet| {
        let [a, b] = [1, 2].map(|id| fleet.standing(id));
        (a.digest == b.digest, a.profiles_digest == b.profiles_digest)
    };
    assert_eq!(agreement(&fleet), (true, true));
    fleet.frozen.insert(2);
    fleet.act(1, |it, now| it.write(now, kind::APP, b"a", Some(vec![1])));
    assert_eq!(agreement(&fleet), (false, true));
    fleet.act(1, |it, now| it.set_capacity(now, 1.0));
    fleet.run_for(TIMING.echo_interval);
    assert_eq!(agreement(&fleet), (false, false));
}

#[test]
fn a_standing_carries_that_of_the_nodes_station() {
    let mut fleet = Fleet::settled(PAIR);
    let station = Some(StationStanding::default());
    fleet.act(2, |it, now| it.set_station(now, station, None));
    assert_eq!(fleet.standing(2).station, station);
}
