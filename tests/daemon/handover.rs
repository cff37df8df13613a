//! `greylag handover`, its HTTP route, and `lead`.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Command, Output};

use greylag::daemon::client::Client;
use greylag::election::NodeId;
use greylag::lab::drill::process::{Port, Process};
use greylag::node::Status;

use crate::nodes::{Fleet, GREYLAG, Single, launch};
use crate::support::{PATIENCE, wait_for};
use crate::switches::{FIRST, Switches, triangle};

fn handover(http: SocketAddr, to: Option<NodeId>) -> Output {
    let mut command = Command::new(GREYLAG);
    command.args(["handover", "--http", &http.to_string()]);
    command.args(to.map(|id| format!("--to={id}")));
    command.output().unwrap()
}

fn printed(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn assert_fails(output: Output, reason: &str) {
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(error.starts_with(&format!("error: {reason}")), "{error}");
    assert_eq!(error.lines().count(), 1, "{error}");
}

/// Yields the status code of a request that the program's own client would not send.
fn post(http: SocketAddr, host: &str, content_type: &str, body: &str) -> u16 {
    let mut stream = TcpStream::connect(http).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let request = format!(
        "POST /api/v1/handover HTTP/1.1\r\nHost: {host}\r\nContent-Type: {content_type}\r\n\
         Content-Length: {}\r\nConnection: close\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(request.as_bytes()).unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply.split(' ').nth(1).unwrap().parse().unwrap()
}

/// Nodes 1 and 2, with a `lead` each and no switch.
struct Pair {
    file: String,
    ports: [[Port; 3]; 2],
}

impl Pair {
    fn new(leads: [&str; 2]) -> Self {
        let ports = leads.map(|_| [(); 3].map(|()| Port::reserve().unwrap()));
        let mut file = String::from("[cluster]\necho_interval = \"300ms\"\n");
        for ((id, lead), ports) in (1..).zip(leads).zip(&ports) {
            let [openflow, peer, http] = ports.each_ref().map(|port| port.address);
            file += &format!(
                "[[node]]\nid = {id}\nopenflow = \"{openflow}\"\npeer = \"{peer}\"\n\
                 http = \"{http}\"\ncapacity = 25000\nlead = \"{lead}\"\n"
            );
        }
        Self { file, ports }
    }

    fn start(&self, id: u16) -> Process {
        launch(Some(&self.file), &["--node", &id.to_string()])
    }

    fn http(&self, id: u16) -> SocketAddr {
        self.ports[usize::from(id) - 1][2].address
    }

    fn wait_for_domain(&self, master: u16, members: &[u16]) {
        let agrees = |status: Status| {
            (status.master, status.members.len()) == (Some(NodeId(master)), members.len())
        };
        wait_for(&format!("node {master} to lead {members:?}"), || {
            let mut statuses = members
                .iter()
                .map(|&id| Client::from(self.http(id)).status());
            statuses.all(|it| it.is_ok_and(agrees)).then_some(())
        });
    }
}

#[test]
fn a_follower_has_the_switches_moved_to_the_node_named() {
    let switches = Switches::start(triangle());
    let fleet = Fleet::serve(3, &switches);
    switches.introduce();
    // First to the third node, and then to the follower itself.
    for (tag, step) in [(1, 2), (100, 1)] {
        let master = fleet.wait_until_whole(&switches);
        let (asked, heir) = (&fleet.0[(master + 1) % 3], &fleet.0[(master + step) % 3]);
        let text = printed(handover(asked.http(), Some(heir.id)));
        assert_eq!(text, format!("Node {} is master.\n", heir.id));
        assert_eq!(switches.driver.master(FIRST), Some(heir.openflow()));
        assert_eq!(fleet.0[fleet.wait_until_whole(&switches)].id, heir.id);
        switches.assert_forwards(tag);
    }
}

#[test]
fn with_no_node_named_another_one_takes_over() {
    let switches = Switches::start(triangle());
    let fleet = Fleet::serve(3, &switches);
    let old = fleet.wait_until_whole(&switches);
    let text = printed(handover(fleet.0[(old + 1) % 3].http(), None));
    let new = fleet.wait_until_whole(&switches);
    assert_ne!(new, old);
    assert_eq!(text, format!("Node {} is master.\n", fleet.0[new].id));
}

#[test]
fn an_unknown_or_unwilling_node_is_refused() {
    let pair = Pair::new(["never", "auto"]);
    let _nodes = [pair.start(1), pair.start(2)];
    pair.wait_for_domain(2, &[1, 2]);
    for http in [pair.http(1), pair.http(2)] {
        for (to, reason) in [
            (Some(9), "node 9 is not a reachable member"),
            (Some(1), "node 1 has lead = \"never\""),
            (None, "no other node of this domain can be master"),
        ] {
            assert_fails(handover(http, to.map(NodeId)), reason);
            assert_eq!(Client::from(http).status().unwrap().master, Some(NodeId(2)));
        }
    }
}

#[test]
fn a_single_controller_has_nobody_to_hand_over_to() {
    let node = Single::start();
    node.wait_until("a master", |status| status.master.is_some());
    assert_fails(handover(node.http(), None), "no other node");
}

#[test]
fn with_no_daemon_it_says_where_it_looked() {
    let port = Port::reserve().unwrap();
    let reason = format!("no node answers at {}", port.address);
    assert_fails(handover(port.address, None), &reason);
}

#[test]
fn what_a_web_page_could_send_moves_nothing() {
    let switches = Switches::one();
    let fleet = Fleet::serve(2, &switches);
    let old = fleet.wait_until_whole(&switches);
    let master = &fleet.0[old];
    let (http, term) = (master.http(), master.status().unwrap().term);
    let [own, local, foreign, disguised] =
        ["127.0.0.1", "localhost", "example.org", "127.0.0.1.example"]
            .map(|name| format!("{name}:{}", http.port()));
    let body = r#"{"to": null}"#;
    for (host, content_type, code) in [
        (&foreign, "application/json", 403),
        (&disguised, "application/json", 403),
        (&own, "application/x-www-form-urlencoded", 415),
        (&own, "multipart/form-data; boundary=x", 415),
        (&own, "text/plain", 415),
    ] {
        let answer = post(http, host, content_type, body);
        assert_eq!(answer, code, "{host} {content_type}");
        let status = master.status().unwrap();
        assert_eq!((status.master, status.term), (Some(master.id), term));
    }

    assert_eq!(post(http, &local, "application/json", body), 200);
    assert_ne!(fleet.wait_until_whole(&switches), old);
}

#[test]
fn a_preferred_node_takes_over_when_it_joins() {
    let pair = Pair::new(["auto", "prefer"]);
    let _first = pair.start(1);
    pair.wait_for_domain(1, &[1]);
    let _second = pair.start(2);
    pair.wait_for_domain(2, &[1, 2]);
}
