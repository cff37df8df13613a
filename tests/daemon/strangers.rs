//! Things other than a well-behaved switch on the OpenFlow port.

use std::io::Write;
use std::net::{Shutdown, TcpStream};

use greylag::wire::openflow::{Dpid, Message, Version};
use nix::sys::signal::Signal;

use crate::nodes::Single;
use crate::raw::Raw;
use crate::switches::Switches;

/// Runs `act` beside a switch, which must keep its one connection and go on forwarding.
fn beside_a_switch(act: impl FnOnce(&Single)) {
    let (node, switches) = (Single::start(), Switches::one());
    node.serve(&switches);
    act(&node);
    switches.assert_forwards(1);
    assert_eq!(switches.claims(), 1);
}

/// The node must close the connection, and yields its line in the log.
fn turned_away(node: &Single, bytes: &[u8]) -> String {
    let mut stranger = Raw::connect(node.openflow());
    stranger.write(bytes);
    stranger.read_until_closed();
    node.logged(&format!("{}: ", stranger.address()))
}

#[test]
fn a_port_probe_is_no_fault() {
    beside_a_switch(|node| {
        for _ in 0..20 {
            Raw::connect(node.openflow());
        }
        // Connections are accepted in order, so the probes have been by the time of this hello.
        Raw::connect(node.openflow()).read().unwrap();
        let status = node.status();
        assert_eq!(status.counters.connections_refused, 0);
        assert_eq!(status.switches.len(), 1);
    });
}

#[test]
fn a_port_probe_that_has_hung_up_is_sent_nothing() {
    let mut node = Single::start();
    // Frozen, so that the probe has ended by the time that it is accepted.
    node.process.signal(Signal::SIGSTOP).unwrap();
    let mut probe = Raw::connect(node.openflow());
    probe.0.shutdown(Shutdown::Write).unwrap();
    node.process.signal(Signal::SIGCONT).unwrap();
    assert_eq!(probe.read(), None);
}

#[test]
fn an_http_request_is_turned_away() {
    beside_a_switch(|node| {
        let line = turned_away(node, b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n");
        assert!(line.contains("does not speak OpenFlow"), "{line}");
    });
}

#[test]
fn a_length_below_a_header_is_turned_away() {
    beside_a_switch(|node| {
        let hello = [5, 0, 0, 8, 0, 0, 0, 1];
        for length in [0, 1, 7] {
            let short = [5, 0, 0, length, 0, 0, 0, 2];
            for bytes in [&short[..], &[hello, short].concat()] {
                let line = turned_away(node, bytes);
                assert!(line.contains("malformed"), "{line}");
            }
        }
        assert_eq!(node.status().counters.connections_refused, 6);
    });
}

#[test]
fn bytes_may_come_one_at_a_time() {
    beside_a_switch(|node| {
        let slow = Raw::connect(node.openflow()).play(Dpid(2), |socket, bytes| {
            for &byte in bytes {
                socket.write(&[byte]);
                // A round trip through the node, so that it reads each byte by itself.
                node.status();
            }
        });
        assert!(slow.unwrap().master().is_some());
    });
}

#[test]
fn half_a_message_holds_nobody_up() {
    let mut stalled = None;
    beside_a_switch(|node| {
        let socket = stalled.insert(Raw::connect(node.openflow()));
        socket.write(&[5, 0, 0xff, 0xff, 0, 0]);
    });
}

#[test]
fn a_stranger_that_asks_and_never_reads_is_turned_away() {
    beside_a_switch(|node| {
        let mut stranger = TcpStream::connect(node.openflow()).unwrap();
        let echo = Message::EchoRequest(&[0; 60_000])
            .to_vec(Version::V1_4, 1)
            .unwrap();
        stranger.write_all(&[5, 0, 0, 8, 0, 0, 0, 1]).unwrap();
        // Far more than the sockets' buffers and the node's limit hold together.
        assert!((0..2000).any(|_| stranger.write_all(&echo).is_err()));
        node.logged("does not read what it is sent");
    });
}
