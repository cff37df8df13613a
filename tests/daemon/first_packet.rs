//! The packet that sets up a flow, on switches that buffer nothing.

use greylag::lab::drill::layout::network;
use greylag::lab::switch::Config;
use greylag::lab::topology::Topology;

use crate::nodes::Single;
use crate::switches::{A, B, C, Switches, triangle, unicast};

#[test]
fn it_arrives_once_and_the_next_needs_no_controller() {
    let line = network(&Topology::line(3), Config::new);
    let (node, switches) = (Single::start(), Switches::start(line));
    node.serve(&switches);
    switches.introduce();
    assert_eq!(switches.deliver(A, &unicast(A, C, 1)), [C]);

    drop(node);
    switches.send(A, &unicast(A, C, 2));
    assert_eq!(switches.receivers(&unicast(A, C, 2)), [C]);
}

#[test]
fn to_an_unknown_host_it_reaches_each_host_once() {
    let (node, switches) = (Single::start(), Switches::start(triangle()));
    node.serve(&switches);
    assert_eq!(switches.deliver(A, &unicast(A, C, 1)), [B, C]);
}
