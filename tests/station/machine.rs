//! Which machine of the pair leads, one rule of the manual at a time.

use std::time::Duration;

use greylag::station::machine::{Facts, Health};
use greylag::station::{Stand, State};

/// Healthy, and alike but for the tiebreak, in which `high` beats `low`.
fn low(state: State) -> Stand {
    Stand {
        state,
        ..Stand::new(0, 100, 1)
    }
}

fn high(state: State) -> Stand {
    Stand {
        tiebreak: 2,
        ..low(state)
    }
}

/// Where a machine comes to rest, with services that are ready at once.
fn settled(mut own: Stand, health: Health, partner: Option<Stand>) -> Stand {
    let facts = |own: Stand| Facts {
        health,
        partner,
        services: Some(own.state.mode()),
        is_time_up: false,
    };
    let rests = (0..State::ALL.len()).any(|_| own.step(&facts(own)).is_none());
    assert!(rests, "it goes round for ever");
    own
}

fn beside(own: Stand, partner: Stand) -> Stand {
    settled(own, Health::Good, Some(partner))
}

/// Changes to a stand, of which each outweighs all that come after it.
fn assert_precedence(state: State, advantages: &[fn(&mut Stand)], losing_state: State) {
    for (index, advantage) in advantages.iter().enumerate() {
        let (mut winner, mut loser) = (low(state), low(state));
        advantage(&mut winner);
        advantages[index + 1..].iter().for_each(|it| it(&mut loser));
        assert_eq!(beside(winner, loser).state, State::Active, "{index}");
        assert_eq!(beside(loser, winner).state, losing_state, "{index}");
    }
}

#[test]
fn when_neither_leads_the_fresher_wins_and_then_the_higher_priority() {
    for state in [State::Confirming, State::Standby] {
        let advantages: [fn(&mut Stand); 3] = [
            |it| it.freshness += 1,
            |it| it.priority += 1,
            |it| it.tiebreak += 1,
        ];
        assert_precedence(state, &advantages, state);
    }
}

#[test]
fn after_a_split_the_side_with_the_network_stays_and_then_the_later_one() {
    let advantages: [fn(&mut Stand); 4] = [
        |it| it.audience += 1,
        |it| it.epoch += 1,
        |it| it.priority += 1,
        |it| it.tiebreak += 1,
    ];
    assert_precedence(State::Active, &advantages, State::Standby);
}

#[test]
fn a_tie_moves_nobody() {
    for state in [State::Standby, State::Active] {
        assert_eq!(beside(low(state), low(state)).state, state);
    }
}

#[test]
fn a_machine_that_returns_does_not_take_the_lead() {
    let (returning, leader) = (high(State::Negotiating), low(State::Active));
    assert_eq!(beside(returning, leader).state, State::Standby);
    assert_eq!(beside(leader, returning).state, State::Active);
}

#[test]
fn a_standby_promotes_when_its_partner_is_silent_in_fault_or_starting_afresh() {
    for partner in [None, Some(State::Fault), Some(State::Negotiating)] {
        let own = settled(low(State::Standby), Health::Good, partner.map(high));
        assert_eq!(own.state, State::Active, "{partner:?}");
    }
}

#[test]
fn a_starting_machine_does_not_wait_for_a_partner_in_fault() {
    let own = low(State::Negotiating);
    assert_eq!(beside(own, high(State::Fault)).state, State::Active);
    assert_eq!(beside(own, high(State::Standby)).state, State::Negotiating);
}

#[test]
fn an_unhealthy_machine_yields_only_to_a_healthy_partner_unless_it_cannot_serve() {
    let healthy = low(State::Standby);
    let unhealthy = Stand {
        is_healthy: false,
        ..healthy
    };
    for (health, partner, state) in [
        (Health::Poor, Some(healthy), State::Fault),
        (Health::Poor, Some(unhealthy), State::Active),
        (Health::Poor, None, State::Active),
        (Health::Unable, None, State::Fault),
    ] {
        let own = settled(high(State::Active), health, partner);
        assert_eq!((own.state, own.is_healthy), (state, false), "{partner:?}");
    }
}

#[test]
fn a_switchover_passes_the_lead_to_a_partner_of_lower_rank() {
    let asked = Stand {
        is_yielding: true,
        ..high(State::Active)
    };
    let former = beside(asked, low(State::Standby));
    assert_eq!((former.state, former.is_yielding), (State::Standby, true));
    let heir = beside(low(State::Standby), former);
    assert_eq!(heir.state, State::Active);
    let former = beside(former, heir);
    assert_eq!((former.state, former.is_yielding), (State::Standby, false));
}

#[test]
fn a_standby_that_takes_over_in_a_split_is_the_later_one_even_before_it_is_ready() {
    let leader = Stand {
        epoch: 7,
        ..high(State::Active)
    };
    let mut usurper = beside(low(State::Negotiating), leader);
    usurper.step(&Facts {
        health: Health::Good,
        partner: None,
        services: None,
        is_time_up: false,
    });
    assert_eq!(usurper.state, State::Promoting);
    assert_eq!(beside(usurper, leader).state, State::Active);
    assert_eq!(beside(leader, usurper).state, State::Standby);
}

#[test]
fn the_audience_of_one_split_does_not_count_in_the_next() {
    let survivor = Stand {
        audience: 5,
        ..high(State::Active)
    };
    let survivor = beside(survivor, low(State::Standby));
    let usurper = settled(low(State::Standby), Health::Good, None);
    assert_eq!(beside(survivor, usurper).state, State::Standby);
}

#[test]
fn only_a_passing_state_has_a_time_limit() {
    let limit = |state: &State| state.time_limit().as_ref().map(Duration::as_secs_f64);
    let limits: Vec<_> = State::ALL.iter().map_while(limit).collect();
    assert_eq!(limits, [1.5, 1.5, 30.0, 300.0, 30.0]);
    for state in [State::Active, State::Standby, State::Fault] {
        assert_eq!(state.time_limit(), None);
    }
}
