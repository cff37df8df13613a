//! How a follower loses its master, and what it tells the others.

use greylag::cluster::{Event, Reason};

use super::fleet::{Fleet, LINK_DELAY};
use super::{LINE, SQUARE, TIMING, TRIANGLE};

#[test]
fn a_silent_master_is_doubted_then_lost_and_then_replaced_in_the_next_term() {
    let mut fleet = Fleet::settled(TRIANGLE);
    let old = fleet.reign(1).unwrap();
    fleet.frozen.insert(1);
    fleet.run_until(|it| it.all_follow(2));

    let events = fleet.events(3);
    let [
        Event::Doubt,
        ..,
        Event::Lost(loss),
        Event::Following { elected: true },
    ] = events[..]
    else {
        panic!("{events:?}");
    };
    assert_eq!((loss.reign, loss.reason), (old, Reason::Silent));
    let heir = fleet.standing(2);
    assert_eq!(heir.predecessor, Some(old));
    assert_eq!(heir.reign.unwrap().term, old.term + 1);
}

#[test]
fn a_master_that_says_goodbye_is_lost_at_once() {
    let mut fleet = Fleet::settled(TRIANGLE);
    fleet.act(1, |it, now| it.leave(now));
    let (reason, time) = fleet.run_until_lost(3);
    assert_eq!(reason, Reason::Gone);
    assert!(time <= LINK_DELAY);
}

#[test]
fn a_follower_that_says_goodbye_deposes_nobody() {
    let mut fleet = Fleet::settled(TRIANGLE);
    fleet.act(2, |it, now| it.leave(now));
    fleet.run_for(TIMING.timeout() * 2);
    assert!(fleet.events(3).is_empty());
    assert_eq!(fleet.reign(2), None);
}

#[test]
fn a_master_that_steps_down_is_left_at_once_but_not_suspected() {
    let mut fleet = Fleet::settled(TRIANGLE);
    fleet.act(1, |it, now| it.step_down(now));
    let (reason, time) = fleet.run_until_lost(3);
    assert_eq!(reason, Reason::Abandoned);
    assert!(time <= LINK_DELAY);
    let standing = fleet.standing(3);
    assert_eq!((standing.reign, standing.gone), (None, false));
}

#[test]
fn proof_of_death_is_passed_down_to_a_follower_with_no_link_to_the_master() {
    let mut fleet = Fleet::settled(&[(1, 2), (2, 3), (3, 4)]);
    fleet.frozen.insert(1);
    fleet.prove_death_to(2);
    fleet.run_for(LINK_DELAY);
    let events = fleet.events(3);
    let is_proof = |it: &Event| matches!(it, Event::Lost(loss) if loss.reason == Reason::Gone);
    assert!(events.iter().any(is_proof), "{events:?}");
}

#[test]
fn proof_of_death_counts_only_from_the_neighbour_on_the_way_to_the_master() {
    let mut fleet = Fleet::settled(SQUARE);
    let upstream = fleet.standing(4).upstream.unwrap();
    fleet.prove_death_to(if upstream.0 == 2 { 3 } else { 2 });
    fleet.run_for(TIMING.timeout());
    assert!(fleet.events(4).is_empty());
}

#[test]
fn a_follower_that_is_lost_late_obeys_the_election_that_it_missed() {
    let mut fleet = Fleet::settled(LINE);
    let old = fleet.reign(1);
    fleet.frozen.insert(1);
    fleet.prove_death_to(2);
    fleet.run_until(|it| it.reign(3) != old);
    assert!(fleet.all_follow(2));
}
