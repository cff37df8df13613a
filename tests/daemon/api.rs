//! The API's lists, as the commands print them.

use std::io::BufRead;

use greylag::daemon::client::Client;
use serde_json::json;

use crate::folder::Folder;
use crate::nodes::{Fleet, Single};
use crate::support::wait_for;
use crate::switches::{A, B, Switches, triangle};
use crate::web::{get, greylag, json, request};

#[test]
fn a_follower_lists_the_whole_network() {
    let switches = Switches::start(triangle());
    let fleet = Fleet::serve(2, &switches);
    switches.assert_forwards(1);
    let master = fleet.wait_until_whole(&switches);
    let (http, master) = (fleet.0[1 - master].http(), fleet.0[master].id);
    let has = |list, count| json(http, list).as_array().unwrap().len() == count;
    for (list, count) in [
        ("hosts", 3),
        ("nodes", 2),
        ("switches", 3),
        ("ports", 9),
        ("links", 3),
        ("failovers", 1),
    ] {
        wait_for(list, || has(list, count).then_some(()));
        assert_eq!(
            greylag(http, list).unwrap().lines().count(),
            count + 1,
            "{list}"
        );
    }
    assert!(
        has("ports --switch 2", 3) && has("hosts --switch 0x2", 1) && has("hosts --limit 2", 2)
    );
    assert_eq!(
        json(http, "switches")[2],
        json!({"dpid": "0000000000000003", "master": master, "node": null, "load": json(http, "switches")[2]["load"], "ports": 3, "hosts": 1})
    );

    let path = json(http, &format!("path {} {}", A.mac(), B.mac()));
    assert_eq!(
        path,
        json!([{"switch": "0000000000000001", "in_port": 1, "out_port": 2}, {"switch": "0000000000000002", "in_port": 2, "out_port": 1}])
    );
    let flows = greylag(http, "flows 2").unwrap();
    let last_hop = format!(
        "in_port=2,eth_dst={},eth_src={},vlan_vid=none",
        B.mac(),
        A.mac()
    );
    assert!(
        flows
            .lines()
            .any(|it| it.contains(&last_hop) && it.ends_with("output:1")),
        "{flows}"
    );

    for (words, cause) in [
        ("flows 9", "no node in reach has switch 0000000000000009"),
        (
            "path 02:00:00:00:09:09 02:00:00:00:09:08",
            "no host 02:00:00:00:09:09 (untagged)",
        ),
        ("station switchover", "not a station"),
    ] {
        let error = greylag(http, words).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_node_that_lacks_a_switch_has_its_master_read_the_flows() {
    let switches = Switches::one();
    let fleet = Fleet::start(2);
    switches.driver.attach(fleet.0[1].openflow());

    switches.wait_for_flows();
    let flows = wait_for("the other node to know of it", || {
        greylag(fleet.0[0].http(), "flows 1").ok()
    });
    assert!(flows.contains("goto_table:199"), "{flows}");
    assert!(fleet.0[0].status().unwrap().switches.is_empty());
}

#[test]
fn the_event_stream_tells_of_a_failover() {
    let switches = Switches::one();
    let mut fleet = Fleet::serve(2, &switches);
    let old = fleet.0.remove(fleet.wait_until_whole(&switches));
    let stream = Client::from(fleet.0[0].http())
        .stream("events", &())
        .unwrap();
    let mut lines = stream.lines().map(Result::unwrap);
    let mut expect = |wanted: String| {
        assert!(
            lines.by_ref().take(200).any(|it| it.contains(&wanted)),
            "{wanted}"
        )
    };
    expect(format!(r#"{{"id":{},"role":"master""#, old.id));
    let from = old.id;
    drop(old);
    expect(format!(
        r#""from":{from},"to":{},"cause":"gone","why":"It was the only node"#,
        fleet.0[0].id
    ));
}

#[test]
fn a_node_is_healthy_and_ready_and_serves_its_dashboard() {
    let node = Single::start();
    node.wait_until("a master", |it| it.master.is_some());
    for (path, code, text) in [
        ("/healthz", 200, "ok"),
        ("/readyz", 200, "ready"),
        ("/", 200, "<title>"),
        ("/nothing", 404, "no such page"),
        ("/../Cargo.toml", 404, ""),
        ("/api/v1/hosts?limt=1", 400, "limt"),
    ] {
        let response = get(node.http(), path);
        assert!(
            response.status() == code && response.body().contains(text),
            "{path}: {response:?}"
        );
    }
}

#[test]
fn a_lost_node_is_healthy_but_not_ready() {
    let mut folder = Folder::new(2);
    folder.cluster = "echo_interval = '60s'".into();
    let _node = folder.start(1);
    let codes = ["/healthz", "/readyz"].map(|it| get(folder.http(1), it).status());
    assert_eq!(codes, [200, 503]);
}

#[test]
fn an_array_is_no_body_and_nan_is_no_time() {
    let node = Single::start();
    let array = request("POST", node.http(), "/api/v1/reload", &[], "[]");
    assert!(array.status() == 422 && array.body().contains("a JSON object"));
    let nan = get(node.http(), "/api/v1/station/history?since=NaN");
    assert!(nan.status() == 400 && nan.body().contains("Unix seconds"));
}
