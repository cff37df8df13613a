//! `greylag rule`, and what its answer promises.

use greylag::lab::driver::Seen;
use greylag::wire::openflow::MessageType as Kind;

use crate::folder::Folder;
use crate::switches::{A, B, C, Switches, unicast};
use crate::web::{greylag, json, request};

#[test]
fn an_acknowledged_rule_is_on_the_other_nodes_disk() {
    let (folder, switches) = (Folder::new(2), Switches::one());
    let nodes = [1, 2].map(|id| folder.start(id));
    switches.driver.attach(folder.openflow(2));
    folder.wait_until(1, "a pair with a switch", |it| it.members.len() == 2);
    switches.wait_for_flows();
    switches.assert_forwards(1);
    let printed = greylag(
        folder.http(1),
        &format!(
            "rule add quiet drop --src-mac {} --dst-mac {}",
            A.mac(),
            B.mac()
        ),
    )
    .unwrap();
    assert!(printed.contains("installed"), "{printed}");
    drop((nodes, switches));

    // Neither the node that was asked nor the switch has it now.
    let (_node, switches) = (folder.start(2), Switches::one());
    switches.driver.attach(folder.openflow(2));
    switches.wait_for_flows();
    switches.introduce();
    switches.send(A, &unicast(A, B, 2));
    assert_eq!(switches.deliver(A, &unicast(A, C, 3)), [C]);
    assert_eq!(switches.receivers(&unicast(A, B, 2)), []);

    greylag(folder.http(2), "rule remove quiet").unwrap();
    switches.assert_forwards(4);
}

#[test]
fn a_switch_that_is_not_open_vswitch_keeps_its_fragments_and_gets_a_meter_before_its_flow() {
    let (folder, switches) = (Folder::new(1), Switches::one());
    let _node = folder.start(1);
    folder.serve(1, &switches);
    let words = "rule add slow limit --rate 1mbit --protocol udp --dst-port 53";
    let printed = greylag(folder.http(1), words).unwrap();
    assert!(printed.contains("installed"), "{printed}");

    let kind = |it: &Seen| match it {
        Seen::Message { bytes, .. } => Some(Kind(bytes[1])),
        _ => None,
    };
    let kinds: Vec<_> = switches.seen().iter().filter_map(kind).collect();
    assert!(!kinds.contains(&Kind::SET_CONFIG));
    let (meter, barrier) = (Kind::METER_MOD, Kind::BARRIER_REQUEST);
    let first = kinds.iter().position(|&it| it == meter).unwrap();
    assert_eq!(
        kinds[first..][..5],
        [meter, barrier, meter, barrier, Kind::FLOW_MOD]
    );
}

#[test]
fn a_rule_that_cannot_be_saved_is_not_acknowledged() {
    let folder = Folder::new(1);
    let _node = folder.start(1);
    std::fs::create_dir(folder.path("state-1/rules.new")).unwrap();
    let error = greylag(folder.http(1), "rule add all drop").unwrap_err();
    assert!(
        error.contains("in force, but not saved: cannot write"),
        "{error}"
    );
}

#[test]
fn a_bad_rule_is_refused_by_its_field() {
    let folder = Folder::new(1);
    let (_node, http) = (folder.start(1), folder.http(1));
    for (name, body, cause) in [
        (
            "r",
            r#"{"action": "drop", "dst_port": 22}"#,
            "dst_port: it needs the protocol",
        ),
        (
            "r",
            r#"{"action": "drop", "dst_ip": "10.0.0.0/33"}"#,
            "dst_ip: expected an address",
        ),
        (
            "r",
            r#"{"action": "drop", "dport": 22}"#,
            "unknown field `dport`",
        ),
        ("a%20b", r#"{"action": "drop"}"#, "name: expected up to 64"),
    ] {
        let response = request("PUT", http, &format!("/api/v1/rules/{name}"), &[], body);
        assert!(
            response.status() == 422 && response.body().contains(cause),
            "{response:?}"
        );
    }
    assert!(
        greylag(http, "rule remove r")
            .unwrap_err()
            .contains("there is no rule \"r\"")
    );
    assert_eq!(json(http, "rule list"), serde_json::json!([]));
}
