//! Rules, through failovers, restarts and partitions.

use greylag::forwarding::{Action, Rate, Rule, RuleState};
use greylag::lab::network::HostId;
use greylag::lab::sim::{Control, Fault, World};
use greylag::node::{Node, RuleRefusal};

use crate::{BOTH, delivers, has_new_master, ms, ring, the_master};

fn drop_from(host: usize) -> Rule {
    Rule {
        src_mac: Some(HostId(host).mac()),
        ..Rule::new(Action::Drop)
    }
}

/// Sets or removes a rule at a node, and waits as the API does.
fn set(world: &mut World, at: usize, name: &str, rule: Option<Rule>) {
    let revision = world.with_node(at, |node, now| node.set_rule(now, name, rule.as_ref()));
    let revision = revision.unwrap().unwrap();
    let is_safe = world.run_until(ms(500), |it| it.node(at).unwrap().are_rules_safe(revision));
    assert!(is_safe.is_some());
    world.run_for(ms(100));
}

fn state(world: &World, at: usize, name: &str) -> Option<(RuleState, usize)> {
    let view = world.node(at).unwrap().rules(Some(name)).pop()?;
    Some((view.progress.state, view.progress.switches))
}

#[test]
fn a_drop_rule_stops_a_running_flow_and_outlives_the_master() {
    for control in [Control::Flat, Control::Mesh, Control::Radio] {
        let mut world = ring(5, control);
        let old = the_master(&world);
        let [asked, from, to] = [1, 2, 4].map(|step| (old + step) % 5);
        assert!(delivers(&mut world, from, to) && delivers(&mut world, from, to));

        set(&mut world, asked, "quiet", Some(drop_from(from)));
        assert_eq!(
            state(&world, asked, "quiet"),
            Some((RuleState::Installed, 5)),
            "{control:?}"
        );
        assert!(!delivers(&mut world, from, to) && delivers(&mut world, to, from));
        let broadcast = world.broadcast(from);

        world.inject(&Fault::Kill(old));
        for _ in 0..30 {
            assert!(!delivers(&mut world, from, to));
        }
        assert!(has_new_master(&world, old) && !world.has_arrived(broadcast, to));
        set(&mut world, to, "quiet", None);
        assert!(delivers(&mut world, from, to), "{control:?}");
    }
}

#[test]
fn the_highest_rule_decides_and_at_a_tie_the_drop() {
    let mut world = ring(3, Control::Flat);
    let allow = |priority| Rule {
        priority,
        dst_mac: Some(HostId(1).mac()),
        ..Rule::new(Action::Allow)
    };
    set(&mut world, 0, "quiet", Some(drop_from(0)));
    for (priority, passes) in [(99, false), (100, false), (101, true), (100, false)] {
        set(&mut world, 0, "but", Some(allow(priority)));
        assert_eq!(delivers(&mut world, 0, 1), passes, "{priority}");
        assert!(!delivers(&mut world, 0, 2));
    }
}

#[test]
fn a_limit_rule_holds_a_flow_to_its_rate_and_spares_the_others() {
    let mut world = ring(3, Control::Flat);
    assert!(delivers(&mut world, 0, 1) && delivers(&mut world, 2, 1));
    for rate in [100, 300] {
        let limit = Rule {
            src_mac: Some(HostId(0).mac()),
            rate: Some(Rate::Packets(rate)),
            ..Rule::new(Action::Limit)
        };
        set(&mut world, 0, "slow", Some(limit));
        assert_eq!(state(&world, 0, "slow"), Some((RuleState::Installed, 3)));
        let mut arrived = [0, 0];
        for _ in 0..1000 {
            let tags = [0, 2].map(|from| world.unicast(from, 1));
            world.run_for(ms(1));
            for (count, tag) in arrived.iter_mut().zip(tags) {
                *count += u32::from(world.has_arrived(tag, 1));
            }
        }
        let [limited, spared] = arrived;
        // A tenth of a second's worth passes at once.
        assert!((rate..=rate + rate / 10).contains(&limited), "{limited}");
        assert_eq!(spared, 1000);
    }
}

#[test]
fn rules_outlive_a_restart_of_every_node_and_switch() {
    for control in BOTH {
        let mut world = ring(4, control);
        set(&mut world, 1, "quiet", Some(drop_from(0)));
        for fault in [Fault::Kill, Fault::RestartSwitch, Fault::Start] {
            (0..4).for_each(|it| world.inject(&fault(it)));
        }
        world.settle().unwrap();
        (0..4).for_each(|host| _ = world.broadcast(host));
        world.run_for(ms(200));
        assert!(!delivers(&mut world, 0, 2) && delivers(&mut world, 1, 2));
    }
}

#[test]
fn a_node_that_was_away_for_hours_does_not_bring_a_removed_rule_back() {
    let mut world = ring(2, Control::Flat);
    set(&mut world, 0, "quiet", Some(drop_from(0)));
    world.inject(&Fault::Kill(1));
    world.settle().unwrap();
    set(&mut world, 0, "quiet", None);
    world.run_for(ms(2 * 3_600_000));
    world.inject(&Fault::Start(1));
    world.settle().unwrap();
    assert_eq!([0, 1].map(|at| state(&world, at, "quiet")), [None, None]);
}

#[test]
fn a_rule_that_is_set_again_outranks_a_removal_that_its_node_missed() {
    let mut world = ring(2, Control::Flat);
    set(&mut world, 0, "quiet", Some(drop_from(0)));
    world.inject(&Fault::Kill(1));
    world.settle().unwrap();
    set(&mut world, 0, "quiet", None);
    world.inject(&Fault::Kill(0));
    world.inject(&Fault::Start(1));
    world.settle().unwrap();
    let unix = world.now();
    world.with_node(1, |node, now| node.set_wall_clock(now, unix));
    set(&mut world, 1, "quiet", Some(drop_from(0)));
    world.inject(&Fault::Start(0));
    world.settle().unwrap();
    assert!((0..2).all(|at| state(&world, at, "quiet").is_some()));
}

#[test]
fn a_switch_that_was_away_is_given_the_new_rules_and_rid_of_the_old() {
    let mut world = ring(3, Control::Flat);
    set(&mut world, 0, "old", Some(drop_from(0)));
    set(
        &mut world,
        0,
        "kept",
        Some(Rule {
            vlan: Some(7),
            ..Rule::new(Action::Drop)
        }),
    );
    (0..3).for_each(|it| world.inject(&Fault::Kill(it)));
    world.inject(&Fault::CutFromSwitches(0));
    world.inject(&Fault::Start(0));
    world.run_for(ms(1000));
    set(&mut world, 0, "old", None);
    set(&mut world, 0, "new", Some(drop_from(1)));
    assert_eq!(state(&world, 0, "new"), Some((RuleState::Pending, 0)));

    world.inject(&Fault::Heal);
    world.settle().unwrap();
    world.run_for(ms(3000));
    assert!(delivers(&mut world, 0, 2) && !delivers(&mut world, 1, 2));
    for switch in world.network().switches() {
        assert_eq!(
            switch
                .flows()
                .filter(|it| it.table == 199 && it.priority > 0)
                .count(),
            2
        );
    }
}

#[test]
fn a_rule_with_one_copy_is_counted_until_it_has_two() {
    let mut world = ring(2, Control::Flat);
    let single = |world: &World| world.node(0).unwrap().status().rules.single_copy;
    set(&mut world, 0, "first", Some(drop_from(0)));
    assert_eq!(single(&world), 0);
    world.inject(&Fault::Kill(1));
    world.settle().unwrap();
    set(&mut world, 0, "second", Some(drop_from(1)));
    assert_eq!(single(&world), 1);
    world.inject(&Fault::Start(1));
    assert!(world.run_until(ms(3000), |it| single(it) == 0).is_some());
}

#[test]
fn a_change_is_not_safe_while_a_reachable_node_has_yet_to_save_it() {
    let mut world = ring(2, Control::Flat);
    let revision = world.with_node(0, |node, now| {
        node.set_rule(now, "quiet", Some(&drop_from(0)))
    });
    assert!(
        !world
            .node(0)
            .unwrap()
            .are_rules_safe(revision.unwrap().unwrap())
    );
}

#[test]
fn a_static_flow_overrides_the_path_and_a_refused_one_is_shown() {
    let mut world = ring(3, Control::Flat);
    let (_, link, _) = world
        .network()
        .links()
        .find(|(a, ..)| a.switch.0 == 1)
        .unwrap();
    let fixed = |port| Rule {
        switch: Some(link.switch),
        output: vec![port],
        dst_mac: Some(HostId(0).mac()),
        ..Rule::new(Action::Output)
    };
    let from = link.switch.0 as usize - 1;
    assert!(delivers(&mut world, from, 0));
    set(&mut world, 0, "fixed", Some(fixed(999)));
    assert_eq!(state(&world, 2, "fixed"), Some((RuleState::Installed, 1)));
    assert!(!delivers(&mut world, from, 0));

    set(&mut world, 0, "fixed", Some(fixed(100_000)));
    assert_eq!(state(&world, 2, "fixed"), Some((RuleState::Rejected, 0)));
}

#[test]
fn a_rule_of_the_file_cannot_be_changed_by_the_api() {
    let mut world = ring(2, Control::Flat);
    let rules = [("filed".to_owned(), drop_from(0))].into();
    (0..2).for_each(|at| _ = world.with_node(at, |node, now| node.set_file_rules(now, &rules)));
    world.run_for(ms(100));
    assert!(!delivers(&mut world, 0, 1));
    for rule in [None, Some(drop_from(1))] {
        let refusal = world.with_node(0, |node, now| node.set_rule(now, "filed", rule.as_ref()));
        assert_eq!(refusal, Some(Err(RuleRefusal::InFile("filed".into()))));
    }
}

#[test]
fn a_takeover_rewrites_no_rule() {
    let mut world = ring(3, Control::Flat);
    let rules = (1..=300)
        .map(|id| {
            (
                format!("r{id}"),
                Rule {
                    vlan: Some(id),
                    ..Rule::new(Action::Drop)
                },
            )
        })
        .collect();
    (0..3).for_each(|at| _ = world.with_node(at, |node, now| node.set_file_rules(now, &rules)));
    world.run_for(ms(3000));
    let old = the_master(&world);
    let added = |world: &World| {
        let flows = world.network().switches().flat_map(|it| it.flows());
        flows
            .filter(|it| it.table == 199 && it.priority > 0)
            .map(|it| it.added)
            .collect::<Vec<_>>()
    };
    let before = added(&world);
    assert_eq!(before.len(), 900);
    world.inject(&Fault::Kill(old));
    world.run_for(ms(5000));
    assert!(has_new_master(&world, old) && added(&world) == before);
    assert_eq!(
        state(&world, the_master(&world), "r7"),
        Some((RuleState::Installed, 3))
    );
}

#[test]
fn a_node_that_missed_changes_undoes_none_by_itself_and_its_own_change_stands() {
    let mut world = ring(3, Control::Flat);
    world.inject(&Fault::Kill(2));
    world.settle().unwrap();
    for vlan in 1..50 {
        set(
            &mut world,
            0,
            "z",
            Some(Rule {
                vlan: Some(vlan),
                ..Rule::new(Action::Allow)
            }),
        );
    }
    set(&mut world, 0, "quiet", Some(drop_from(0)));
    [Fault::Kill(0), Fault::Kill(1), Fault::Start(2)]
        .iter()
        .for_each(|it| world.inject(it));
    world.run_for(ms(20_000));
    assert!(has_new_master(&world, 0) && !delivers(&mut world, 0, 1));

    let unix = world.now();
    world.with_node(2, |node, now| node.set_wall_clock(now, unix));
    set(&mut world, 2, "z", Some(drop_from(1)));
    world.inject(&Fault::Start(0));
    world.settle().unwrap();
    assert_eq!(
        world.node(0).unwrap().rules(Some("z"))[0].rule,
        drop_from(1)
    );
}

#[test]
fn a_drop_by_address_holds_under_tags_that_the_switch_does_not_read() {
    let mut world = ring(2, Control::Flat);
    let frame = |tags: usize| {
        [
            &HostId(1).mac().0[..],
            &HostId(0).mac().0,
            &[0x81, 0, 0, 0].repeat(tags),
            &[8, 0, 0x45],
            &[0; 45],
        ]
        .concat()
    };
    world.tap([HostId(1)]);
    let arrives = |world: &mut World, tags| {
        world.with_network(|network, now| network.send(now, HostId(0), &frame(tags)));
        world.run_for(ms(100));
        world.take_tapped().iter().any(|(_, it)| *it == frame(tags))
    };
    assert!((0..3).all(|tags| arrives(&mut world, tags)));
    set(
        &mut world,
        0,
        "none",
        Some(Rule {
            vlan: Some(0),
            src_ip: "0.0.0.0/0".parse().ok(),
            ..Rule::new(Action::Drop)
        }),
    );
    assert!((0..3).all(|tags| !arrives(&mut world, tags)));
}

#[test]
fn a_rule_past_the_limit_is_refused_and_counted() {
    let mut world = ring(3, Control::Flat);
    let mut set = |name: usize, rule: Option<Rule>| {
        let change = |node: &mut Node, now| node.set_rule(now, &format!("r{name}"), rule.as_ref());
        world.with_node(0, change).unwrap()
    };
    for name in 0..Rule::MOST {
        set(name, Some(drop_from(1))).unwrap();
    }
    let refusal = set(Rule::MOST, Some(drop_from(1)));
    assert!(matches!(refusal, Err(RuleRefusal::TooMany)), "{refusal:?}");
    set(0, Some(drop_from(2))).unwrap();
    set(1, None).unwrap();
    set(Rule::MOST, Some(drop_from(1))).unwrap();
    assert_eq!(world.node(0).unwrap().status().over_limit.rules, 1);
}
