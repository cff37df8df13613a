//! Which master a lost node follows. It hears each here as it would from a switch.

use std::time::Duration;

use greylag::cluster::{Event, Reason, Reign, Standing};
use greylag::election::NodeId;
use greylag::wire::openflow::Dpid;

use super::fleet::{CAPACITY, Fleet};
use super::{PAIR, TIMING, TRIANGLE};

/// Whether node 2 follows this master on hearing it, and if so whether as one that elected it.
fn joins(fleet: &mut Fleet, standing: Standing) -> Option<bool> {
    fleet.act(2, |it, now| {
        it.witness(now, &standing, Duration::ZERO, None)
    });
    fleet.events(2).into_iter().find_map(|event| match event {
        Event::Following { elected } => Some(elected),
        _ => None,
    })
}

/// That of a master that node 2 has never heard of.
fn stranger(fleet: &Fleet) -> Standing {
    let (term, master) = (9, NodeId(9));
    Standing {
        reign: Some(Reign { term, master }),
        ..fleet.standing(1)
    }
}

/// A pair in which node 2 is lost, but suspects nobody.
fn adrift() -> Fleet {
    let mut fleet = Fleet::settled(PAIR);
    fleet.act(2, |it, now| it.step_down(now));
    fleet
}

#[test]
fn a_master_is_joined_only_on_a_fresh_beat() {
    let mut fleet = adrift();
    let master = fleet.standing(1);
    let (age, beat) = (TIMING.patience(), Duration::ZERO);
    assert_eq!(joins(&mut fleet, Standing { age, ..master }), None);
    assert_eq!(joins(&mut fleet, Standing { beat, ..master }), None);
    let age = age - Duration::from_micros(1);
    assert_eq!(joins(&mut fleet, Standing { age, ..master }), Some(false));
}

#[test]
fn a_lost_master_is_joined_again_only_on_a_beat_from_after_its_loss() {
    let mut fleet = Fleet::settled(PAIR);
    let master = fleet.standing(1);
    fleet.prove_death_to(2);
    assert_eq!(joins(&mut fleet, master), None);
    let beat = master.beat + TIMING.timeout();
    assert_eq!(joins(&mut fleet, Standing { beat, ..master }), Some(false));
}

#[test]
fn a_node_whose_master_has_died_joins_only_its_successor() {
    let mut fleet = Fleet::settled(PAIR);
    let (other, predecessor) = (stranger(&fleet), fleet.reign(1));
    fleet.prove_death_to(2);
    assert_eq!(joins(&mut fleet, other), None);
    let successor = Standing {
        predecessor,
        ..other
    };
    assert_eq!(joins(&mut fleet, successor), Some(true));
}

#[test]
fn a_node_whose_master_has_stepped_down_joins_any_other() {
    let mut fleet = Fleet::settled(PAIR);
    let other = stranger(&fleet);
    fleet.act(1, |it, now| it.step_down(now));
    assert_eq!(fleet.run_until_lost(2).0, Reason::Abandoned);
    assert_eq!(joins(&mut fleet, other), Some(false));
}

#[test]
fn a_master_is_joined_if_it_has_room_or_the_node_brings_no_load() {
    for (masters_load, own_load, is_joined) in [
        (CAPACITY - 1, 1, true),
        (CAPACITY - 1, 2, false),
        (CAPACITY + 1, 0, true),
    ] {
        let mut fleet = adrift();
        fleet.act(2, |it, now| {
            it.write_load(now, Dpid(1), masters_load);
            it.write_load(now, Dpid(2), own_load);
        });
        let master = fleet.standing(1);
        let joined = joins(&mut fleet, master);
        assert_eq!(joined.is_some(), is_joined, "{masters_load} and {own_load}");
    }
}

#[test]
fn a_deposed_node_never_follows_its_own_reign() {
    let mut fleet = Fleet::settled(TRIANGLE);
    let former = fleet.standing(1);
    let heir = fleet.act(1, |it, now| it.hand_over(now, Some(NodeId(2))));
    assert_eq!(heir, Ok(NodeId(2)));
    fleet.run_until(|it| it.all_follow(2));
    let own = fleet.standing(2);
    fleet.act(2, |it, now| it.step_down(now));
    assert_eq!(joins(&mut fleet, own), None);

    // Nor when it loses another master while its appointment is still remembered.
    assert_eq!(joins(&mut fleet, former), Some(false));
    fleet.prove_death_to(2);
    assert_eq!(fleet.reign(2), None);
}
