//! A switch that lists every controller, as stock Mininet's do.

use greylag::lab::driver::Seen;
use greylag::lab::network::TestFrame;
use greylag::wire::openflow::{Message, Role};

use crate::nodes::Fleet;
use crate::switches::{A, B, C, FIRST, Switches, unicast};

#[test]
fn one_is_master_and_no_packet_is_doubled() {
    let switches = Switches::one();
    let fleet = Fleet::serve(3, &switches);
    let master = fleet.0[fleet.wait_until_whole(&switches)].openflow();
    let mut roles: Vec<_> = switches.driver.with(|network, _| {
        let roles = network.switch(FIRST).roles();
        roles.map(|(_, role)| role.name()).collect()
    });
    roles.sort();
    assert_eq!(roles, ["master", "slave", "slave"]);
    assert_eq!(switches.driver.master(FIRST), Some(master));

    switches.introduce();
    let broadcast = TestFrame::broadcast(A.mac(), 1).to_vec();
    assert_eq!(switches.deliver(A, &broadcast), [B, C]);
    assert_eq!(switches.deliver(A, &unicast(A, C, 2)), [C]);

    let role_of_writer = |seen: &Seen| match seen {
        Seen::Message { role, bytes, .. } => match Message::decode(bytes).unwrap().1 {
            Message::FlowMod(_) | Message::PacketOut(_) => Some(*role),
            _ => None,
        },
        _ => None,
    };
    let writers: Vec<_> = switches.seen().iter().filter_map(role_of_writer).collect();
    assert!(writers.contains(&Role::Master) && !writers.contains(&Role::Equal));
}
