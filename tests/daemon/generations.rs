//! A switch that holds a generation id from before.

use greylag::lab::switch::Config;
use greylag::wire::openflow::{
    Dpid, Generation, Hello, Message, Role, RoleMessage, Version, Versions,
};

use crate::nodes::{Fleet, Single};
use crate::raw::Raw;
use crate::support::ovs::Ovs;
use crate::support::wait_for;
use crate::switches::{FIRST, Switches, one_switch, visit};

/// Another controller's, one that a count from zero cannot pass, and both places where ids wrap.
const LEFT_BEHIND: [Generation; 4] = [
    Generation(1_700_000_000_000),
    Generation(i64::MAX as u64),
    Generation(1 << 63),
    Generation(u64::MAX - 1),
];

fn claim(generation: Generation) -> Message<'static> {
    let role = Role::Master;
    Message::RoleRequest(RoleMessage { role, generation })
}

#[test]
fn a_fleet_passes_it_and_fails_over_past_it() {
    for left in LEFT_BEHIND {
        let mut network = one_switch(Config::new(FIRST));
        visit(&mut network, claim(left));
        assert_eq!(network.switch(FIRST).generation(), left);
        let switches = Switches::start(network);
        let stored = || switches.driver.with(|it, _| it.switch(FIRST).generation());

        let mut fleet = Fleet::serve(2, &switches);
        let first = stored();
        assert!(left.precedes(first), "{first} after {left}");
        fleet.fail_over(&switches);
        assert!(first.precedes(stored()), "{} after {first}", stored());
        switches.assert_forwards(1);
    }
}

#[test]
fn a_node_passes_it_on_open_vswitch() {
    let Some(ovs) = Ovs::start() else {
        return;
    };
    let node = Single::start();
    for (index, left) in LEFT_BEHIND.into_iter().enumerate() {
        let (bridge, dpid) = (format!("br{index}"), Dpid(index as u64 + 1));
        ovs.add_bridge(&bridge, dpid, Versions::SUPPORTED);
        let listens = |log: String| log.matches("listening on port").count();
        let before = listens(ovs.log());
        ovs.vsctl(&["set-controller", &bridge, "ptcp:0:127.0.0.1"]);
        wait_for("a new listener", || {
            (listens(ovs.log()) > before).then_some(())
        });
        let mut other = Raw::connect(ovs.listener());
        for message in [Message::Hello(Hello::BARE), claim(left)] {
            other.write(&message.to_vec(Version::V1_4, 1).unwrap());
        }
        let reply = [other.read(), other.read()][1].clone().unwrap();
        let (_, reply) = Message::decode(&reply).unwrap();
        assert!(matches!(reply, Message::RoleReply(it) if it.generation == left));
        drop(other);

        let target = format!("tcp:{}", node.openflow());
        ovs.vsctl(&["set-controller", &bridge, "ptcp:0:127.0.0.1", &target]);
        let status = node.wait_until("the bridge to be taken", |status| {
            let switch = status.switches.get(index);
            switch.is_some_and(|it| it.role == "master")
        });
        let taken = status.switches[index].generation.unwrap();
        assert!(left.precedes(taken), "{taken} after {left}");
    }
}
