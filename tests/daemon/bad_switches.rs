//! One switch misbehaves, and the others carry on.

use std::io::Write;

use greylag::lab::switch::Config;
use greylag::wire::openflow::{Dpid, Message, Version};

use crate::nodes::Single;
use crate::raw::Raw;
use crate::switches::{A, B, C, FIRST, Switches, one_switch, unicast};

#[test]
fn a_switch_that_stops_reading_is_closed_and_holds_nobody_up() {
    let (node, switches) = (Single::start(), Switches::one());
    node.serve(&switches);
    let mut deaf = Raw::connect(node.openflow());
    deaf.play(Dpid(2), Raw::write).unwrap();
    let echo = Message::EchoRequest(&[0; 60_000])
        .to_vec(Version::V1_4, 1)
        .unwrap();
    (0..200).for_each(|_| deaf.write(&echo));
    switches.assert_forwards(1);

    assert!((0..2000).any(|_| deaf.0.write_all(&echo).is_err()));
    node.logged("does not read what it is sent");
    switches.assert_forwards(2);
    assert_eq!(switches.claims(), 1);
}

#[test]
fn with_a_full_table_every_packet_still_arrives() {
    let config = Config {
        table_size: Some(2),
        ..Config::new(FIRST)
    };
    let (node, switches) = (Single::start(), Switches::start(one_switch(config)));
    node.serve(&switches);
    switches.introduce();
    let pairs = [(A, B), (B, C), (C, A), (B, A)].repeat(2);
    for (tag, (from, to)) in (1..).zip(pairs) {
        assert_eq!(switches.deliver(from, &unicast(from, to, tag)), [to]);
    }
    node.wait_until("the refusals", |it| it.counters.switch_errors > 0);
    node.logged("reports an error");
}
