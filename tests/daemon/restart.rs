//! Every controller goes down, and comes back knowing nothing.

use greylag::wire::openflow::{FlowMod, InstructionsBuf, MatchBuf, Message, PortNo};
use nix::sys::signal::Signal;

use crate::nodes::{Fleet, end};
use crate::support::wait_for;
use crate::switches::{A, B, C, FIRST, Switches, triangle, unicast, visit};

const FOREIGN_COOKIE: u64 = 0xf00d;

#[test]
fn no_flow_is_cleared_and_a_foreign_one_is_left_alone() {
    let mut network = triangle();
    let (fields, drop_all) = (MatchBuf::new().in_port(PortNo(99)), InstructionsBuf::new());
    let foreign = FlowMod {
        cookie: FOREIGN_COOKIE,
        priority: 10,
        ..FlowMod::add(fields.view(), drop_all.view())
    };
    visit(&mut network, Message::FlowMod(foreign));
    let switches = Switches::start(network);
    let mut fleet = Fleet::serve(3, &switches);
    switches.introduce();
    assert_eq!(switches.deliver(A, &unicast(A, C, 0)), [C]);

    let mut tags = 1..;
    let mut assert_flow_runs = || {
        let frame = unicast(A, C, tags.next().unwrap());
        switches.send(A, &frame);
        assert_eq!(switches.receivers(&frame), [C]);
    };
    for signal in [Signal::SIGKILL, Signal::SIGTERM] {
        for member in &mut fleet.0 {
            end(&mut member.process, signal);
            assert_flow_runs();
        }
        let restarted = switches.seen().len();
        for member in &mut fleet.0 {
            member.restart().unwrap();
        }
        wait_for("the new master to audit the flows", || {
            assert_flow_runs();
            switches.is_audited_since(restarted).then_some(())
        });
        fleet.wait_until_whole(&switches);
        switches.introduce();
        assert_flow_runs();
    }

    assert_eq!(switches.deliver(B, &unicast(B, A, 0)), [A]);
    switches.driver.with(|network, _| {
        assert!(network.switches().all(|it| it.flows_deleted() == 0));
        let mut flows = network.switch(FIRST).flows();
        assert!(flows.any(|flow| flow.cookie == FOREIGN_COOKIE));
    });
}
