//! A machine that is short of something.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{TcpStream, UdpSocket};

use greylag::lab::drill::layout::network;
use greylag::lab::switch::Config;
use greylag::lab::topology::Topology;
use greylag::wire::openflow::{Dpid, Version};
use nix::sys::signal::Signal;
use nix::sys::stat::Mode;
use nix::unistd::mkfifo;

use crate::controller::Controller;
use crate::folder::Folder;
use crate::nodes::{end, logged, refusal};
use crate::raw::Raw;
use crate::support::wait_for;
use crate::switches::Switches;
use crate::web::greylag;

const FEW_DESCRIPTORS: &str = r#"ulimit -n 224 && exec "$@""#;

#[test]
fn idle_connections_do_not_use_up_the_descriptors() {
    let (folder, switches) = (Folder::new(2), Switches::one());
    let _master = folder.start_by(1, FEW_DESCRIPTORS);
    let mut watcher = Raw::connect(folder.http(1));
    let mut ask = || {
        watcher.write(b"HEAD /api/v1/status HTTP/1.1\r\nHost: localhost\r\n\r\n");
        let mut lines = BufReader::new(&watcher.0).lines().map(Result::unwrap);
        assert_eq!(lines.next().as_deref(), Some("HTTP/1.1 200 OK"));
        lines.find(String::is_empty);
    };
    ask();
    let ports = [folder.openflow(1), folder.peer(1), folder.http(1)].repeat(100);
    let _idle: Vec<_> = ports
        .iter()
        .map(|it| TcpStream::connect(it).unwrap())
        .collect();

    folder.serve(1, &switches);
    let _follower = folder.start(2);
    let over = folder
        .wait_until(1, "a pair", |it| it.members.len() == 2)
        .over_limit;
    assert!(
        over.handshakes > 0 && over.peer_streams > 0 && over.http_connections > 0,
        "{over:?}"
    );
    ask();
    greylag(folder.http(1), "rule add saved drop --vlan 7").unwrap();
    switches.assert_forwards(1);
}

#[test]
fn a_switch_past_the_descriptors_is_refused_and_the_rest_are_served() {
    let (folder, switches) = (Folder::new(1), Switches::one());
    let node = folder.start_by(1, FEW_DESCRIPTORS);
    folder.serve(1, &switches);
    let attach = |dpid| {
        let mut socket = Raw::connect(folder.openflow(1));
        socket.play(Dpid(dpid), Raw::write).map(|_| socket)
    };
    let mut others: Vec<_> = (2..).map_while(attach).collect();
    assert_eq!(
        (others.len() + 1, folder.status(1).over_limit.switches),
        (80, 1)
    );
    logged(&node, "has its 80 switches");
    switches.assert_forwards(1);

    others.pop();
    wait_for("room for another", || attach(1000));
}

#[test]
fn a_node_that_relays_keeps_two_descriptors_for_each_switch() {
    let mut folder = Folder::new(1);
    let controller = Controller::start(Version::V1_4);
    folder.relays.push(controller.address);
    let node = folder.start_by(1, FEW_DESCRIPTORS);
    let switches = Switches::start(network(&Topology::line(41), Config::new));
    switches.driver.attach(folder.openflow(1));
    logged(&node, "has its 40 switches");
    folder.wait_until(1, "the rest", |it| it.switches.len() == 40);
}

#[test]
fn with_too_few_descriptors_it_does_not_start() {
    let folder = Folder::new(3);
    let error = refusal(folder.launch_by(1, r#"ulimit -n 100 && exec "$@""#));
    assert!(
        error.contains("may open 100 files and needs at least 102"),
        "{error}"
    );
}

#[test]
fn a_log_that_nobody_reads_holds_nothing_up() {
    let (folder, switches) = (Folder::new(2), Switches::one());
    let pipe = folder.path("log");
    mkfifo(&pipe, Mode::S_IRWXU).unwrap();
    let _unread = File::options().read(true).write(true).open(&pipe).unwrap();
    let mut node = folder.launch_by(
        1,
        &format!(r#"RUST_LOG=debug exec "$@" >{} 2>&1"#, pipe.display()),
    );
    folder.serve(1, &switches);

    // Each is a line, and these are more than the pipe and the node's queue hold.
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    folder.wait_until(1, "the log to fill", |status| {
        (0..200).for_each(|_| _ = socket.send_to(b"garbage", folder.peer(1)));
        status.counters.peer_messages_rejected > 12_000
    });
    switches.assert_forwards(1);
    assert!(end(&mut node, Signal::SIGTERM).success());
}
