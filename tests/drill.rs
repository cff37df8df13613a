//! `greylag drill`: that it passes, that it can fail, and that it leaves nothing behind.

mod support;

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use greylag::election::NodeId;
use greylag::lab::drill::layout::{Layout, network};
use greylag::lab::drill::ledger::Ledger;
use greylag::lab::drill::report::{Count, Promise};
use greylag::lab::drill::traffic::Kind;
use greylag::lab::driver::{Backoff, Control, Driver, Seen};
use greylag::lab::network::{Endpoint, HostId, TestFrame};
use greylag::lab::switch::Config;
use greylag::lab::topology::Topology;
use greylag::wire::openflow::{Dpid, FlowMod, Hello, Instructions, Match, Message, Version};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use support::{test_data, wait_for};
use tempfile::{NamedTempFile, TempDir};

/// Drills take turns, so that none starves another's master.
fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn drill(arguments: &[&str]) -> Command {
    // A shell's background job ignores SIGINT, and so would its children.
    let mut command = Command::new("env");
    command.args(["--default-signal=INT", env!("CARGO_BIN_EXE_greylag")]);
    // A build without optimisation, on a busy machine, can stall for the default's 90 ms.
    command.args(["drill", "--echo-interval", "200ms"]);
    command.args(arguments);
    command
}

fn passes(arguments: &[&str]) -> Value {
    let _turn = turn();
    let Output {
        status,
        stdout,
        stderr,
    } = drill(arguments).arg("--json").output().unwrap();
    let [text, error] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(status.success(), "{text}{error}");
    let report: Value = serde_json::from_str(&text).unwrap();
    let time = |name: &str| report["timeline_ms"][name].as_f64().unwrap();
    let times = ["detected", "elected", "switches_claimed"].map(time);
    assert!(
        times.is_sorted() && time("elected") < time("first_new_flow"),
        "{text}"
    );
    assert!(report["new_master"].is_u64() && report["new_master"] != report["old_master"]);
    assert!(report["packets"]["running"]["sent"].as_u64().unwrap() > 0);
    report
}

fn graphml(nodes: &str, edges: &[&str]) -> NamedTempFile {
    let nodes = nodes.chars().map(|id| format!("<node id='{id}'/>"));
    let edges = edges.iter().map(|ends| ends.split_at(1));
    let edges = edges.map(|(a, b)| format!("<edge source='{a}' target='{b}'/>"));
    let body: String = nodes.chain(edges).collect();
    let mut file = NamedTempFile::new().unwrap();
    write!(file, "<graphml><graph>{body}</graph></graphml>").unwrap();
    file
}

#[test]
fn a_master_that_ends_is_replaced() {
    for (fault, nodes) in [("kill", "5"), ("stop", "2")] {
        let report = passes(&["--fault", fault, "--nodes", nodes]);
        assert_eq!(report["fault"], fault);
        assert_eq!(report["nodes"].to_string(), nodes);
    }
}

#[test]
fn a_silent_master_is_replaced_and_the_outage_is_seen() {
    for fault in ["freeze", "partition"] {
        let report = passes(&["--fault", fault]);
        // Nobody may call it lost within one echo interval, unless the fault made a noise.
        let detected = report["timeline_ms"]["detected"].as_f64().unwrap();
        assert!(detected > 200.0, "{report}");
        assert!(report["longest_gap_ms"]["fault"].as_f64().unwrap() > 200.0);
        assert!(report["packets"]["new_flows"]["lost"].as_u64().unwrap() > 0);
    }
}

#[test]
fn a_real_network_passes() {
    if let Some(path) = test_data("topologies/Abilene.graphml") {
        let report = passes(&["--topology", path.to_str().unwrap()]);
        assert_eq!([&report["nodes"], &report["links"]], [11, 14]);
    }
}

#[test]
fn a_topology_that_cannot_be_drilled_is_an_error() {
    for (file, expected) in [
        (
            graphml("abcd", &["ab", "cd"]),
            r#"2 parts: no path joins "a" to "c""#,
        ),
        (
            graphml("abc", &["ab"]),
            r#"2 parts: no path joins "a" to "c""#,
        ),
        (graphml("a", &[]), "needs from 2 to 500 nodes"),
        (graphml("", &[]), "there is no <node>"),
    ] {
        let output = drill(&["--topology"]).arg(file.path()).output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_large_topology_gets_fewer_nodes_which_are_joined() {
    let layout = Layout::of(&Topology::line(250)).unwrap();
    assert_eq!((layout.mesh.len(), layout.receiver), (10, HostId(249)));
    assert_eq!(layout.mesh[&NodeId(10)], [NodeId(9)]);
}

/// A drill of three nodes, with a temporary folder of its own.
struct Running {
    child: Child,
    output: BufReader<ChildStdout>,
    scratch: TempDir,
    nodes: Vec<Pid>,
}

impl Running {
    /// Starts it, and reads up to the line that has `text`.
    fn until(fault: &str, text: &str) -> Self {
        let scratch = TempDir::new().unwrap();
        let mut command = drill(&["--nodes", "3", "--fault", fault]);
        command.env("TMPDIR", scratch.path()).current_dir(&scratch);
        let child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        let mut child = child.unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        assert!(
            (&mut output)
                .lines()
                .any(|line| line.unwrap().contains(text))
        );
        let entries = fs::read_dir("/proc").unwrap();
        let pids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let is_node = |&pid: &Pid| state(pid).is_some_and(|(_, parent)| parent == child.id());
        let nodes: Vec<_> = pids.map(Pid::from_raw).filter(is_node).collect();
        assert_eq!(nodes.len(), 3);
        Self {
            child,
            output,
            scratch,
            nodes,
        }
    }

    fn assert_nothing_is_left(&self) {
        let has_ended = |&pid: &Pid| state(pid).is_none_or(|(state, _)| state == "Z");
        wait_for("the nodes to end", || {
            self.nodes.iter().all(has_ended).then_some(())
        });
        assert_eq!(fs::read_dir(&self.scratch).unwrap().count(), 0);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// A process's state and its parent.
fn state(pid: Pid) -> Option<(String, u32)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((fields.next()?.to_owned(), fields.next()?.parse().ok()?))
}

#[test]
fn no_signal_leaves_a_node_or_a_file_behind() {
    let _turn = turn();
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGKILL] {
        let mut drill = Running::until("freeze", "Freezing");
        let is_frozen = |&&pid: &&Pid| state(pid).is_some_and(|(state, _)| state == "T");
        wait_for("a frozen node", || drill.nodes.iter().find(is_frozen));
        kill(Pid::from_raw(drill.child.id() as i32), signal).unwrap();
        assert!(!drill.child.wait().unwrap().success());
        drill.assert_nothing_is_left();
    }
}

#[test]
fn with_no_successor_it_fails_and_shows_the_logs() {
    let _turn = turn();
    let mut drill = Running::until("kill", "is master");
    // Frozen first, or a node would take over in the moment between two kills.
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        for &node in &drill.nodes {
            kill(node, signal).unwrap();
        }
        for &node in drill.nodes.iter().filter(|_| signal == Signal::SIGSTOP) {
            wait_for("the node to freeze", || {
                state(node).filter(|(state, _)| state == "T")
            });
        }
    }
    let (mut text, mut error) = (String::new(), String::new());
    drill.output.read_to_string(&mut text).unwrap();
    let mut stderr = drill.child.stderr.take().unwrap();
    stderr.read_to_string(&mut error).unwrap();
    assert_eq!(drill.child.wait().unwrap().code(), Some(1));
    assert_eq!(
        error,
        "error: a promise broke: always a master; no node crashes\n"
    );
    for piece in [
        "BROKEN  always a master: after 7s, switch 0000000000000001 has no live master",
        "kept    a running flow loses nothing",
        "never",
        "The log of node 3 ends:",
        "node 3 started",
    ] {
        assert!(text.contains(piece), "{piece:?} is not in {text}");
    }
    drill.assert_nothing_is_left();
}

const SENDER: HostId = HostId(0);
const RECEIVER: HostId = HostId(1);
const OLD_MASTER: NodeId = NodeId(1);

#[test]
fn a_controller_that_clears_a_table_without_a_role_is_caught() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let mut ledger = Ledger::new(BTreeMap::from([(address, OLD_MASTER)]), 2, RECEIVER);
    ledger.note_sent(SENDER, Kind::New.tag(0));
    let switch = network(&Topology::line(1), Config::new);
    let driver = Driver::start(switch, Backoff::OPEN_VSWITCH).unwrap();
    driver.attach(address);
    let (mut stream, _) = listener.accept().unwrap();
    for message in [
        Message::Hello(Hello::BARE),
        Message::FlowMod(FlowMod::add(Match::ANY, Instructions::NONE)),
        Message::FlowMod(FlowMod::delete(Match::ANY)),
    ] {
        let bytes = message.to_vec(Version::V1_4, 1).unwrap();
        stream.write_all(&bytes).unwrap();
    }
    wait_for("the flow to go", || {
        driver.with(|network, _| (network.switch(Dpid(1)).flows_deleted() == 1).then_some(()))
    });
    for (at, seen) in driver.take_seen() {
        ledger.note(at, &seen);
    }
    let broken = ledger.judge(OLD_MASTER, Instant::now(), None).into_keys();
    assert!(broken.eq([Promise::OneWriter, Promise::NoFlowCleared]));
}

fn controller(node: u16) -> SocketAddr {
    SocketAddr::from(([127, 0, 0, 1], node))
}

fn claim(node: u16) -> Seen {
    Seen::Claimed(Control {
        switch: Dpid(1),
        controller: controller(node),
    })
}

fn arrival(host: HostId, tag: u64) -> Seen {
    let frame = TestFrame::broadcast(SENDER.mac(), tag).to_vec();
    Seen::Frame { host, frame }
}

fn ledger() -> Ledger {
    let nodes = (1..=3).map(|node| (controller(node), NodeId(node)));
    Ledger::new(nodes.collect(), 3, RECEIVER)
}

#[test]
fn each_misdeed_breaks_its_promise() {
    let start = Instant::now();
    let at = |second| start + Duration::from_secs(second);
    let tag = Kind::Running.tag(0);
    let judge = |events: &[(u64, Seen)]| {
        let mut ledger = ledger();
        ledger.note_sent(SENDER, tag);
        for (second, seen) in events {
            ledger.note(at(*second), seen);
        }
        let broken = ledger.judge(OLD_MASTER, at(10), Some(at(20)));
        broken.into_keys().collect::<Vec<_>>()
    };
    let good = [(1, arrival(RECEIVER, tag)), (11, claim(2))];
    assert_eq!(judge(&good), []);
    assert_eq!(judge(&good[1..]), [Promise::RunningFlowLossless]);
    for (misdeed, promise) in [
        ((2, arrival(RECEIVER, tag)), Promise::NoStorm),
        ((2, arrival(SENDER, tag)), Promise::NoStorm),
        ((2, Seen::Loop(Endpoint::new(1, 2))), Promise::NoStorm),
        ((2, claim(3)), Promise::Calm),
        ((12, claim(1)), Promise::Calm),
        ((12, claim(2)), Promise::Calm),
        ((21, claim(1)), Promise::Calm),
        ((21, claim(3)), Promise::Calm),
    ] {
        let events = [&good[..], &[misdeed]].concat();
        assert_eq!(judge(&events), [promise], "{events:?}");
    }
}

#[test]
fn gaps_and_losses_are_counted_at_the_hosts() {
    let (mut ledger, start) = (ledger(), Instant::now());
    let at = |millisecond| start + Duration::from_millis(millisecond);
    for tick in 0..100 {
        ledger.note_sent(SENDER, Kind::New.tag(tick));
        if !(41..60).contains(&tick) {
            ledger.note(at(tick), &arrival(RECEIVER, Kind::New.tag(tick)));
        }
    }
    ledger.note_sent(SENDER, Kind::Broadcast.tag(0));
    ledger.note(at(0), &arrival(RECEIVER, Kind::Broadcast.tag(0)));

    let gap = |from, to| ledger.longest_gap(at(from), at(to)).as_millis();
    assert_eq!([gap(0, 40), gap(45, 99), gap(70, 130)], [1, 20, 31]);
    assert_eq!(ledger.first_new_flow(at(45)), Some(at(60)));
    assert_eq!(
        ledger.packets().new_flows,
        Count {
            sent: 100,
            lost: 19
        }
    );
    assert_eq!(ledger.packets().broadcasts, Count { sent: 1, lost: 1 });
}
