//! A second connection that gives a dpid which is in use.

use greylag::lab::driver::Seen;

use crate::nodes::Single;
use crate::support::wait_for;
use crate::switches::{FIRST, Switches};

fn claims(switches: &Switches) -> usize {
    let seen = switches.seen();
    let claims = seen.iter().filter(|it| matches!(it, Seen::Claimed(_)));
    claims.count()
}

#[test]
fn a_second_switch_is_refused_by_name() {
    let (node, first, second) = (Single::start(), Switches::one(), Switches::one());
    node.serve(&first);
    second.driver.attach(node.openflow());
    let line = node.logged("is that of a live switch");
    assert!(line.contains(&FIRST.to_string()), "{line}");

    node.wait_until("it to be refused again", |status| {
        status.counters.connections_refused >= 3
    });
    first.assert_forwards(1);
    assert_eq!((claims(&first), claims(&second)), (1, 0));
}

#[test]
fn a_reconnect_is_taken_while_the_old_socket_is_open_but_dead() {
    let (node, before, after) = (Single::start(), Switches::one(), Switches::one());
    node.serve(&before);
    before.driver.set_cut(node.openflow(), true);
    after.driver.attach(node.openflow());
    wait_for("the switch to be taken", || after.driver.master(FIRST));
    after.wait_for_flows();
    after.assert_forwards(1);

    // Waiting for the old connection to time out would count as a refusal too.
    let status = node.status();
    assert_eq!(status.counters.connections_refused, 0);
    assert_eq!(status.switches.len(), 1);
}
