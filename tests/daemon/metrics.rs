//! `/metrics`, across a failover.

use std::collections::BTreeMap;

use greylag::lab::drill::fleet::Member;

use crate::nodes::Fleet;
use crate::support::wait_for;
use crate::switches::{A, B, C, Switches, triangle, unicast};

/// Each series by its name and labels, less the `greylag_` that all must begin with.
fn scrape(node: &Member) -> BTreeMap<String, f64> {
    let agent = ureq::Agent::config_builder()
        .proxy(None)
        .build()
        .new_agent();
    let reply = agent.get(format!("http://{}/metrics", node.http())).call();
    let text = reply.unwrap().body_mut().read_to_string().unwrap();
    for histogram in ["flow_setup_seconds", "failover_seconds"] {
        assert!(text.contains(&format!("# TYPE greylag_{histogram} histogram")));
    }
    let sample = |line: &str| {
        let (series, value) = line.rsplit_once(' ').unwrap();
        let series = series.strip_prefix("greylag_").unwrap();
        (series.to_owned(), value.parse().unwrap())
    };
    let samples = text.lines().filter(|line| !line.starts_with('#'));
    samples.map(sample).collect()
}

fn of_switch(name: &str, dpid: u64) -> String {
    format!("{name}{{dpid=\"{dpid:016x}\"}}")
}

#[test]
fn they_tell_of_a_failover_and_the_flows_after_it() {
    let switches = Switches::start(triangle());
    let mut fleet = Fleet::serve(3, &switches);
    switches.introduce();
    let before: BTreeMap<_, _> = fleet.0.iter().map(|it| (it.id, scrape(it))).collect();
    assert_eq!(before.values().map(|it| it["is_master"]).sum::<f64>(), 1.0);

    let winner = fleet.fail_over(&switches);
    let (winner, follower) = (&fleet.0[winner], &fleet.0[1 - winner]);
    let rise = |node: &Member, name: &str| scrape(node)[name] - before[&node.id][name];
    wait_for("the failover to be counted", || {
        (rise(winner, "failover_seconds_count") > 0.0).then_some(())
    });
    assert_eq!(rise(winner, "failover_seconds_count"), 1.0);
    let logs = [follower, winner].map(|it| it.process.log()).join("\n");
    assert_eq!(rise(follower, "failover_seconds_count"), 0.0, "{logs}");
    let failover = winner.status().unwrap().failover.unwrap();
    let outage = failover.claimed.unwrap() - failover.last_alive;
    assert!((rise(winner, "failover_seconds_sum") - outage).abs() < 1e-3);
    for (node, is_master) in [(winner, 1.0), (follower, 0.0)] {
        assert_eq!(rise(node, "elections_total"), 1.0);
        assert_eq!(scrape(node)["is_master"], is_master);
        assert_eq!(scrape(node)["capacity"], 25_000.0);
    }

    // Each delivery is a new flow and a broadcast, both from the first switch.
    switches.introduce();
    let packet_ins = |dpid| scrape(winner)[&of_switch("packet_in_total", dpid)];
    let counted = [1, 2].map(packet_ins);
    for host in [B, C] {
        assert_eq!(switches.deliver(A, &unicast(A, host, 1)), [host]);
    }
    assert_eq!([1, 2].map(packet_ins), [counted[0] + 4.0, counted[1]]);
    assert_eq!(rise(winner, "flow_setup_seconds_count"), 2.0);
    assert!(rise(winner, "flow_setup_seconds_sum") > 0.0);
    wait_for("the load to be measured and shared", || {
        switches.announce(A);
        let load = |node| scrape(node)[&of_switch("switch_load", 1)];
        (load(winner) > 0.0 && load(follower) > 0.0).then_some(())
    });
}
