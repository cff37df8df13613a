//! The relay, between emulated switches and scripted controllers.

use greylag::daemon::client::Client;
use greylag::election::NodeId;
use greylag::lab::drill::process::Process;
use greylag::lab::driver::Seen;
use greylag::node::ControllerState;
use greylag::wire::openflow::{MessageType as Kind, *};

use crate::controller::{Controller, Line};
use crate::folder::Folder;
use crate::support::wait_for;
use crate::switches::{A, B, FIRST, Switches, unicast};
use crate::web::get;

/// Two nodes and one switch. Node 1 is master.
struct Stage {
    folder: Folder,
    switches: Switches,
    controllers: [Controller; 2],
    lines: [Line; 2],
    nodes: Vec<Process>,
}

impl Stage {
    fn start(version: Version) -> Self {
        let (mut folder, switches) = (Folder::new(2), Switches::one());
        let controllers = [(); 2].map(|()| Controller::start(version));
        folder.relays = controllers.iter().map(|it| it.address).collect();
        let mut nodes = Vec::new();
        for id in [1, 2] {
            nodes.push(folder.start(id));
            folder.wait_until(id, "the controller", |it| {
                it.controller == Some(ControllerState::Up) && it.master == Some(NodeId(1))
            });
            switches.driver.attach(folder.openflow(id));
        }
        let lines = controllers.each_ref().map(Controller::next_switch);
        Self {
            folder,
            switches,
            controllers,
            lines,
            nodes,
        }
    }

    /// Each flow's priority.
    fn flows(&self) -> Vec<u16> {
        let mut flows: Vec<_> = self
            .switches
            .driver
            .with(|it, _| it.switch(FIRST).flows().map(|it| it.priority).collect());
        flows.sort();
        flows
    }

    fn wait_for_flows(&self, wanted: &[u16]) {
        wait_for(&format!("the flows {wanted:?}"), || {
            (self.flows() == wanted).then_some(())
        });
    }

    fn ask_for_all(&self) {
        add(&self.lines[0], 0, Match::ANY, PortNo::CONTROLLER);
        self.wait_for_flows(&[0]);
    }
}

fn add(line: &Line, priority: u16, fields: Match, port: PortNo) {
    let instructions = InstructionsBuf::new().apply(ActionsBuf::new().output(port).view());
    line.send(
        priority.into(),
        Message::FlowMod(FlowMod {
            priority,
            ..FlowMod::add(fields, instructions.view())
        }),
    );
}

fn wipe(line: &Line) {
    line.send(0, Message::FlowMod(FlowMod::delete(Match::ANY)));
}

#[test]
fn a_takeover_brings_the_followers_flows_in_one_step() {
    for version in [Version::V1_3, Version::V1_4] {
        let mut stage = Stage::start(version);
        for (line, priority) in stage.lines.iter().zip([1, 2]) {
            wipe(line);
            add(line, priority, Match::ANY, PortNo(2));
        }
        // The switch will refuse this one, and the rest must stand.
        add(&stage.lines[1], 3, Match::ANY, PortNo(100_000));
        assert_eq!(stage.lines[1].drain(), []);
        stage.wait_for_flows(&[1]);
        assert_eq!(
            stage.folder.wait_until(1, "a switch", |_| true).switches[0].version,
            version.to_string()
        );

        let seen = stage.switches.seen().len();
        stage.nodes.remove(0);
        stage.wait_for_flows(&[2]);
        assert_eq!(stage.lines[1].drain(), [(Kind::ERROR, 3)]);
        let is_bare =
            |it: &Seen| matches!(it, Seen::Message { bytes, .. } if bytes[1] == Kind::FLOW_MOD.0);
        assert!(!stage.switches.seen()[seen..].iter().any(is_bare));
        assert!(stage.controllers[1].try_next_switch().is_none());
    }
}

#[test]
fn a_takeover_waits_for_a_controller_that_has_deleted_and_not_yet_refilled() {
    let mut stage = Stage::start(Version::V1_3);
    stage.ask_for_all();
    wipe(&stage.lines[1]);
    stage.lines[1].drain();
    stage.nodes.remove(0);
    stage
        .folder
        .wait_until(2, "the takeover", |it| it.switches[0].role == "master");
    stage.lines[1].drain();
    assert_eq!(stage.flows(), [0]);
    add(&stage.lines[1], 7, Match::ANY, PortNo(2));
    stage.wait_for_flows(&[7]);
}

#[test]
fn replies_come_back_in_order_and_a_role_request_goes_no_further() {
    let stage = Stage::start(Version::V1_4);
    stage.ask_for_all();
    for line in &stage.lines {
        let claim = RoleMessage {
            role: Role::Master,
            generation: Generation(1 << 40),
        };
        line.send(7, Message::FlowStatsRequest(FlowStatsRequest::ALL));
        line.send(7, Message::RoleRequest(claim));
        line.send(u32::MAX, Message::DescRequest);
        line.send(0, Message::GetAsyncRequest);
        line.send(
            9,
            Message::Other {
                kind: Kind::EXPERIMENTER,
                body: &[0, 0, 0x23, 0x20, 0, 0, 0, 10, 0, 0, 0, 1],
            },
        );
        let expected = [
            (Kind::MULTIPART_REPLY, 7),
            (Kind::ROLE_REPLY, 7),
            (Kind::MULTIPART_REPLY, u32::MAX),
            (Kind::GET_ASYNC_REPLY, 0),
            (Kind::ERROR, 9),
        ];
        assert_eq!(line.drain(), expected);
    }
    assert_eq!(
        stage.switches.driver.master(FIRST),
        Some(stage.folder.openflow(1))
    );
    assert!(
        stage
            .switches
            .driver
            .with(|it, _| it.switch(FIRST).generation().0)
            < 1 << 40
    );

    add(&stage.lines[0], 77, Match::ANY, PortNo(100_000));
    let error = stage.lines[0].next().unwrap();
    let (header, Message::Error(error)) = Message::decode(&error).unwrap() else {
        panic!()
    };
    assert_eq!((header.xid, error.request().unwrap().xid), (77, 77));
}

#[test]
fn only_the_masters_controller_gets_packets_and_neither_gets_heartbeats() {
    let stage = Stage::start(Version::V1_3);
    stage.ask_for_all();
    let is_heartbeat =
        |it: &&Seen| matches!(it, Seen::Message { bytes, .. } if bytes[1] == Kind::PACKET_OUT.0);
    let before = stage.switches.seen().iter().filter(is_heartbeat).count();
    wait_for("a heartbeat", || {
        (stage.switches.seen().iter().filter(is_heartbeat).count() > before).then_some(())
    });
    stage.switches.send(A, &unicast(A, B, 1));
    assert_eq!(
        stage.lines.each_ref().map(Line::drain),
        [vec![(Kind::PACKET_IN, 0)], vec![]]
    );

    add(
        &stage.lines[0],
        5,
        MatchBuf::new().eth_dst(B.mac()).view(),
        PortNo(2),
    );
    stage.wait_for_flows(&[0, 5]);
    let metrics = get(stage.folder.http(1), "/metrics").into_body();
    for line in [
        "greylag_flow_setup_seconds_count 1\n",
        "greylag_packet_in_total{dpid=\"0000000000000001\"} 1\n",
        "greylag_controller_up 1\n",
    ] {
        assert!(metrics.contains(line), "{line}");
    }

    stage.lines[0].send(
        1,
        Message::SetAsync(AsyncConfig::DEFAULT.with(AsyncKind::PacketIn, Role::Master, 0)),
    );
    stage.lines[0].drain();
    stage.switches.send(B, &unicast(B, A, 2));
    assert_eq!(stage.lines[0].drain(), []);
}

#[test]
fn a_controller_that_stops_reading_is_spared_the_flood_and_replaced() {
    let stage = Stage::start(Version::V1_4);
    stage.ask_for_all();
    let stuck = stage.controllers[0].reading.lock().unwrap();
    (0..5000).for_each(|tag| stage.switches.send(A, &unicast(A, B, tag)));
    let status = stage
        .folder
        .wait_until(1, "a handover", |it| it.master == Some(NodeId(2)));
    assert!(status.counters.packet_ins_dropped > 0 || status.switches[0].packet_ins <= 2048);
    drop(stuck);
    assert!(std::iter::from_fn(|| stage.lines[0].next()).count() <= 2048);
    // It meets the switch anew, as a follower's.
    stage.controllers[0].next_switch();
}

#[test]
fn a_controller_that_hangs_up_is_called_again() {
    let stage = Stage::start(Version::V1_3);
    stage.ask_for_all();
    stage.lines[0].hang_up();
    add(
        &stage.controllers[0].next_switch(),
        4,
        Match::ANY,
        PortNo(2),
    );
    stage.wait_for_flows(&[0, 4]);
}

#[test]
fn a_node_whose_controller_is_down_is_not_made_master() {
    let (mut folder, controller) = (Folder::new(2), Controller::start(Version::V1_3));
    let nobody = greylag::lab::drill::process::Port::reserve().unwrap();
    folder.relays = vec![nobody.address, controller.address];
    let _first = folder.start(1);
    folder.wait_until(1, "a master for want of another", |it| it.master.is_some());
    let _second = folder.start(2);
    let status = folder.wait_until(1, "a handover", |it| it.master == Some(NodeId(2)));
    assert_eq!(status.controller, Some(ControllerState::Down));
    let refusal = Client::from(folder.http(1))
        .hand_over(Some(NodeId(1)))
        .unwrap_err();
    assert_eq!(
        refusal.to_string(),
        "node 1's relayed controller is not ready"
    );
}

#[test]
fn a_controller_that_talks_but_reads_no_packets_is_replaced() {
    let stage = Stage::start(Version::V1_4);
    stage.ask_for_all();
    let _stuck = stage.controllers[0].reading.lock().unwrap();
    (0..500).for_each(|tag| stage.switches.send(A, &unicast(A, B, tag)));
    wait_for("a handover", || {
        stage.lines[0].send(1, Message::DescRequest);
        (stage.switches.driver.master(FIRST) == Some(stage.folder.openflow(2))).then_some(())
    });
}

#[test]
fn a_switch_that_the_masters_controller_turns_away_goes_to_another_node() {
    let stage = Stage::start(Version::V1_3);
    stage.ask_for_all();
    add(&stage.lines[1], 9, Match::ANY, PortNo(2));
    stage.lines[0].hang_up();
    wait_for("the other controller's flow", || {
        stage.controllers[0]
            .try_next_switch()
            .inspect(Line::hang_up);
        stage.flows().contains(&9).then_some(())
    });
    assert!(
        stage.nodes[0]
            .log()
            .contains("does its configuration have that dpid?")
    );
}

#[test]
fn what_a_followers_controller_left_half_done_does_not_hold_up_a_takeover() {
    let mut stage = Stage::start(Version::V1_4);
    stage.ask_for_all();
    let line = &stage.lines[1];
    let flow = |priority, hard_timeout| {
        Message::FlowMod(FlowMod {
            priority,
            hard_timeout,
            ..FlowMod::add(Match::ANY, Instructions::NONE)
        })
    };
    // The master's own copy of the short-lived flow shows when that has expired.
    stage
        .lines
        .iter()
        .rev()
        .for_each(|it| it.send(1, flow(1, 2)));
    line.send(2, flow(2, 0));
    line.send(
        3,
        Message::FlowMod(FlowMod {
            table: 1,
            ..FlowMod::delete(Match::ANY)
        }),
    );
    let message = &flow(4, 0).to_vec(Version::V1_4, 4).unwrap();
    line.send(
        4,
        Message::BundleAdd(BundleAdd {
            bundle: 1,
            flags: 0,
            message,
            properties: &[],
        }),
    );
    stage.wait_for_flows(&[0, 1]);
    stage.wait_for_flows(&[0]);

    stage.nodes.remove(0);
    wait_for("the takeover", || stage.flows().contains(&2).then_some(()));
    assert_eq!(stage.flows(), [0, 2]);
    let commit = BundleControl {
        bundle: 1,
        command: BundleCommand::COMMIT_REQUEST,
        flags: 0,
        properties: &[],
    };
    line.send(5, Message::BundleControl(commit));
    stage.wait_for_flows(&[0, 2, 4]);
}
