//! Nodes that are set up wrongly, beside a healthy master.

use std::fs;
use std::net::UdpSocket;

use greylag::lab::drill::process::Process;
use greylag::node::{Complaint, NodeRole};
use greylag::wire::peer::proto::Envelope;
use greylag::wire::peer::{Key, Purpose, VERSION};

use crate::folder::Folder;
use crate::nodes::logged;
use crate::switches::Switches;

/// Node 1 of two, as the master of a switch.
fn master_of_two(folder: &Folder) -> (Process, Switches) {
    let (master, switches) = (folder.start(1), Switches::one());
    folder.serve(1, &switches);
    (master, switches)
}

/// Starts a node from a copy of the fleet's file, as `sed` changes it.
fn start_edited(folder: &Folder, id: usize, edits: &str) -> Process {
    let [copy, state] = ["copy.toml", "copy"].map(|it| folder.path(it).display().to_string());
    let run = format!(r#"exec "$1" run --config {copy} --node {id} --state-dir {state}"#);
    folder.start_by(id, &format!(r#"sed '{edits}' "$4" >{copy} && {run}"#))
}

#[test]
fn a_node_with_the_wrong_key_is_named_and_takes_no_switch() {
    let mut folder = Folder::new(2);
    folder.cluster += "\nkey_file = 'right'";
    for name in ["right", "wrong"] {
        fs::write(folder.path(name), name.repeat(10)).unwrap();
    }
    let (_master, switches) = master_of_two(&folder);
    let _stranger = start_edited(&folder, 2, "s/right/wrong/");
    switches.driver.attach(folder.openflow(2));

    let from = folder.peer(2).to_string();
    let complaint = Complaint::WrongKey { from };
    folder.wait_until(1, "a complaint", |it| it.complaints.contains(&complaint));
    folder.wait_until(2, "it to stand by", |it| {
        it.role == NodeRole::Master && it.switches.iter().any(|it| it.role == "slave")
    });
    switches.assert_forwards(1);
    assert_eq!(switches.claims(), 1);
}

#[test]
fn a_second_node_with_one_id_is_named_and_takes_no_switch() {
    let (folder, elsewhere) = (Folder::new(2), Folder::new(1));
    let (_master, switches) = master_of_two(&folder);
    let follower = folder.start(2);
    folder.wait_until(1, "a pair", |it| it.members.len() == 2);
    let moved = [Folder::openflow, Folder::peer, Folder::http]
        .map(|address| format!("s/{}/{}/", address(&folder, 1), address(&elsewhere, 1)));
    let _twin = start_edited(&folder, 1, &moved.join(";"));
    switches.driver.attach(elsewhere.openflow(1));

    logged(&follower, "two nodes have the id 1");
    elsewhere.wait_until(1, "it to stand by", |it| {
        it.role == NodeRole::Master && it.switches.iter().any(|it| it.role == "slave")
    });
    switches.assert_forwards(1);
    assert_eq!((switches.claims(), folder.status(1).members.len()), (1, 2));
}

#[test]
fn a_newer_protocol_is_ignored_by_name() {
    let folder = Folder::new(2);
    let (master, switches) = master_of_two(&folder);
    let envelope = Envelope {
        version: VERSION + 1,
        from: 2,
        to: 1,
        ..Envelope::default()
    };
    let sealed = Key::new(b"").seal(Purpose::Envelope, &envelope);
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.send_to(&sealed, folder.peer(1)).unwrap();

    logged(&master, &format!("peer protocol version {}", VERSION + 1));
    assert_eq!(folder.status(1).counters.peer_messages_rejected, 1);
    switches.assert_forwards(1);
}
