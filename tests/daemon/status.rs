//! `greylag status`.

use std::net::SocketAddr;
use std::process::{Command, Output};

use greylag::lab::drill::process::Port;
use serde_json::{Value, json};

use crate::nodes::{Fleet, GREYLAG, Single};
use crate::switches::{Switches, triangle};

fn status(http: SocketAddr, more: &[&str]) -> Output {
    let mut command = Command::new(GREYLAG);
    command.args(["status", "--http", &http.to_string()]);
    command.args(more).output().unwrap()
}

/// What it printed, with each run of spaces as one.
fn printed(http: SocketAddr, more: &[&str]) -> String {
    let output = status(http, more);
    assert!(output.status.success() && output.stderr.is_empty());
    let text = String::from_utf8(output.stdout).unwrap();
    let words: Vec<_> = text.split(' ').filter(|word| !word.is_empty()).collect();
    words.join(" ")
}

#[test]
fn the_table_shows_roles_and_switches() {
    let switches = Switches::start(triangle());
    let fleet = Fleet::serve(2, &switches);
    let master = fleet.wait_until_whole(&switches);
    let (master, follower) = (&fleet.0[master], &fleet.0[1 - master]);
    let leads = format!("Node {} is master.", master.id);
    let follows = format!("Node {} follows master {}.", follower.id, master.id);
    for (node, headline, role) in [(master, leads, "master"), (follower, follows, "slave")] {
        let text = printed(node.http(), &[]);
        let row = format!("\n0000000000000003 {role} ");
        for piece in [&headline, "members 1 2\n", "3 links", &row] {
            assert!(text.contains(piece), "{piece:?} is not in {text}");
        }
    }
}

#[test]
fn the_json_has_its_public_names() {
    let (node, switches) = (Single::start(), Switches::start(triangle()));
    node.serve(&switches);
    switches.introduce();
    let status: Value = serde_json::from_str(&printed(node.http(), &["--json"])).unwrap();
    for (pointer, expected) in [
        ("/node", json!(1)),
        ("/role", json!("master")),
        ("/master", json!(1)),
        ("/members", json!([1])),
        ("/switches/0/dpid", json!("0000000000000001")),
        ("/switches/0/role", json!("master")),
        ("/switches/0/generation", json!("65537")),
        ("/links", json!(3)),
        ("/hosts", json!(3)),
        ("/station", Value::Null),
    ] {
        assert_eq!(status.pointer(pointer), Some(&expected), "{pointer}");
    }
}

#[test]
fn with_no_daemon_it_says_where_it_looked() {
    let port = Port::reserve().unwrap();
    let output = status(port.address, &[]);
    let error = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
    let expected = format!("error: no node answers at {}", port.address);
    assert!(error.starts_with(&expected), "{error}");
    assert_eq!(error.lines().count(), 1);
}
