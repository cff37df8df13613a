//! Open vSwitch's decoder reads all that a fleet sends to its switches.

use std::process::Command;
use std::time::Duration;

use greylag::lab::drill::layout::network;
use greylag::lab::driver::Seen;
use greylag::lab::network::LinkState;
use greylag::lab::switch::Config;
use greylag::lab::topology::Topology;
use greylag::wire::openflow::{Message, MessageType, Version, Versions};

use crate::nodes::Fleet;
use crate::support::{program, wait_for};
use crate::switches::{A, B, C, FIRST, Switches, unicast};

/// Takes a fleet through everything that makes it speak, and yields what it said.
fn record(version: Version) -> Vec<Vec<u8>> {
    let switches = Switches::start(network(&Topology::full_mesh(3), |dpid| Config {
        versions: Versions::only(version),
        // So that the nodes have echoes to answer.
        inactivity_probe: Some(Duration::from_millis(700)),
        ..Config::new(dpid)
    }));
    let mut fleet = Fleet::serve(2, &switches);
    switches.assert_forwards(1);
    assert_eq!(switches.deliver(A, &unicast(A, C, 2)), [C]);

    switches.driver.with(|network, _| {
        network.move_host(C, network.free_port(FIRST));
        let (end, ..) = network.links().next().unwrap();
        network.set_link(end, LinkState::Down);
    });
    wait_for("the link to be missed", || {
        let mut statuses = fleet.0.iter().map(|node| node.status().unwrap());
        statuses.all(|status| status.links == 2).then_some(())
    });
    switches.announce(C);
    assert_eq!(switches.deliver(A, &unicast(A, C, 3)), [C]);
    assert_eq!(switches.deliver(A, &unicast(A, B, 4)), [B]);
    switches.driver.with(|network, _| {
        let (end, ..) = network.links().next().unwrap();
        network.set_link(end, LinkState::Up);
    });

    let messages = || -> Vec<_> {
        let bytes = |seen: &Seen| match seen {
            Seen::Message { bytes, .. } => Some(bytes.clone()),
            _ => None,
        };
        switches.seen().iter().filter_map(bytes).collect()
    };
    wait_for("an echo to be answered", || {
        let is_reply = |bytes: &Vec<u8>| bytes[1] == MessageType::ECHO_REPLY.0;
        messages().into_iter().find(is_reply)
    });
    fleet.fail_over(&switches);
    let failed_over = switches.seen().len();
    switches.introduce();
    wait_for("an audit", || {
        switches.is_audited_since(failed_over).then_some(())
    });
    messages()
}

fn assert_accepted(version: Version) {
    let Some(ofctl) = program("ovs-ofctl") else {
        return;
    };
    let messages = record(version);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, messages.concat()).unwrap();
    let mut command = Command::new(ofctl);
    let output = command.arg("ofp-parse").arg(file.path()).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let complaint = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.success() && complaint.is_empty(),
        "{complaint}"
    );
    assert_eq!(text.lines().find(|line| line.contains("***")), None);

    let is_hello = |bytes: &&Vec<u8>| matches!(Message::decode(bytes), Ok((_, Message::Hello(_))));
    let negotiated = messages.iter().filter(|bytes| !is_hello(bytes)).count();
    let headings = text.lines().filter(|line| !line.starts_with("OFPT_HELLO"));
    let headings = headings.filter(|line| line.contains(&format!(" (OF{version}) (xid=")));
    assert_eq!(headings.count(), negotiated);
    for piece in [
        "OFPT_HELLO",
        "OFPT_FEATURES_REQUEST",
        "OFPT_SET_ASYNC",
        "OFPST_PORT_DESC request",
        "OFPT_ECHO_REQUEST",
        "OFPT_ECHO_REPLY",
        "OFPT_BARRIER_REQUEST",
        "OFPST_FLOW request",
        "role=nochange",
        "role=primary",
        "role=secondary",
        "ADD priority=0 ",
        "ADD table:200 priority=11,in_port=1,",
        "DEL table:255",
        "out_port:",
        "in_port=CONTROLLER actions=output:",
        "in_port=CONTROLLER actions=CONTROLLER",
    ] {
        assert!(text.contains(piece), "the run sent no {piece:?}");
    }
}

#[test]
fn it_accepts_a_whole_run_in_1_3() {
    assert_accepted(Version::V1_3);
}

#[test]
fn it_accepts_a_whole_run_in_1_4() {
    assert_accepted(Version::V1_4);
}
