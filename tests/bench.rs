//! `greylag bench`: that it counts what is right, and only that. How fast anything is, is not tested.

mod support;

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use greylag::daemon::client::Client;
use greylag::election::NodeId;
use greylag::lab::drill::fleet;
use greylag::lab::drill::process::{Port, Process};
use greylag::switch::Inbox;
use greylag::wire::frame::Ethernet;
use greylag::wire::openflow::*;
use serde_json::Value;
use support::{program, wait_for};

const GREYLAG: &str = env!("CARGO_BIN_EXE_greylag");

fn bench(words: &[&str]) -> Result<String, String> {
    let output = Command::new(GREYLAG)
        .arg("bench")
        .args(words)
        .output()
        .unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    if output.status.success() {
        Ok(out)
    } else {
        Err(error)
    }
}

fn measure(controller: SocketAddr, words: &str) -> Result<Value, String> {
    let words = format!("{words} --json --controller {controller}");
    bench(&words.split(' ').collect::<Vec<_>>()).map(|it| serde_json::from_str(&it).unwrap())
}

fn start(words: &str) -> (Process, Port) {
    let port = Port::reserve().unwrap();
    let words = words.replace("{port}", &port.address.port().to_string());
    let process =
        Process::start_other(Path::new(GREYLAG), words.split(' ').map(String::from)).unwrap();
    wait_for("the controller", || TcpStream::connect(port.address).ok());
    (process, port)
}

fn start_greylag() -> (Process, Port) {
    start(&format!(
        "{GREYLAG} run --listen 127.0.0.1:{{port}} --http 127.0.0.1:0"
    ))
}

fn flows_per_set_up(work: &Value) -> f64 {
    (work["flow_mods_per_second"].as_f64().unwrap() / work["set_ups_per_second"].as_f64().unwrap())
        .round()
}

#[test]
fn greylag_writes_a_flow_on_each_switch_of_a_path() {
    for (options, flows) in [("--openflow 1.3 --frame-size 1500", 1.0), ("--hops 3", 3.0)] {
        let (_node, port) = start_greylag();
        let work = measure(
            port.address,
            &format!("flows --switches 6 --hosts 20 --in-flight 2 --duration 300ms {options}"),
        )
        .unwrap();
        assert_eq!(
            (flows_per_set_up(&work), &work["flooded"], &work["lost"]),
            (flows, &0.into(), &0.into()),
            "{work}"
        );
    }
}

#[test]
fn a_fixed_rate_is_not_exceeded_and_its_percentiles_are_drawn() {
    let (_reflector, port) = start(&format!("{GREYLAG} bench reflect 127.0.0.1:{{port}}"));
    let chart = tempfile::NamedTempFile::new().unwrap();
    let work = measure(
        port.address,
        &format!(
            "flows --rate 200 --duration 500ms --chart {}",
            chart.path().display()
        ),
    )
    .unwrap();
    assert!(
        (1..=101).contains(&work["set_ups"].as_u64().unwrap()),
        "{work}"
    );
    let times = ["p50", "p90", "p99", "max"].map(|it| work["microseconds"][it].as_f64().unwrap());
    assert!(times[0] > 0.0 && times.is_sorted(), "{work}");
    assert!(
        std::fs::read_to_string(chart)
            .unwrap()
            .contains("Percentile")
    );
}

#[test]
fn a_controller_that_goes_hop_by_hop_is_asked_at_each() {
    let Some(controller) = program("ovs-testcontroller") else {
        return;
    };
    let (_controller, port) = start(&format!(
        "{} --unixctl=none -O OpenFlow13 ptcp:{{port}}:127.0.0.1",
        controller.display()
    ));
    let work = measure(
        port.address,
        "flows --switches 3 --hops 3 --hosts 16 --in-flight 2 --duration 300ms",
    )
    .unwrap();
    assert_eq!(flows_per_set_up(&work), 3.0, "{work}");
}

/// A controller that sends each frame to the port that `port_of` gives, with a flow to `flow_port` of that.
fn scripted(port_of: fn(u32) -> PortNo, flow_port: fn(PortNo) -> Option<PortNo>) -> SocketAddr {
    repeating(port_of, flow_port, |_| 1)
}

/// It gives its nth answer as many times as `copies` says.
fn repeating(
    port_of: fn(u32) -> PortNo,
    flow_port: fn(PortNo) -> Option<PortNo>,
    copies: fn(u32) -> usize,
) -> SocketAddr {
    let mut answers = 0;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let (mut inbox, mut buffer, mut out) = (Inbox::default(), [0; 4096], Vec::new());
        for message in [Message::Hello(Hello::BARE), Message::FeaturesRequest] {
            message.encode(Version::V1_4, 0, &mut out).unwrap();
        }
        while let Ok(length @ 1..) = stream
            .write_all(&std::mem::take(&mut out))
            .and_then(|()| stream.read(&mut buffer))
        {
            let answer = |bytes: &[u8]| {
                if let (_, Message::PacketIn(packet)) = Message::decode(bytes)? {
                    let dst = Ethernet::parse(packet.data).unwrap().dst;
                    let port = port_of(1 + u32::from(dst.0[5]) % 8);
                    let [output, onward] = [Some(port), flow_port(port)]
                        .map(|it| it.into_iter().collect::<ActionsBuf>());
                    let (fields, instructions) = (
                        MatchBuf::new().eth_dst(dst),
                        InstructionsBuf::new().apply(onward.view()),
                    );
                    let flow = flow_port(port).map(|_| {
                        Message::FlowMod(FlowMod::add(fields.view(), instructions.view()))
                    });
                    let frame = Message::PacketOut(PacketOut::new(output.view(), packet.data));
                    answers += 1;
                    for message in flow.into_iter().chain(vec![frame; copies(answers)]) {
                        message.encode(Version::V1_4, 0, &mut out).unwrap();
                    }
                }
                Ok::<_, DecodeError>(())
            };
            inbox.feed(&buffer[..length], answer).unwrap();
        }
    });
    address
}

#[test]
fn wrong_answers_fail_the_run() {
    let run = |controller| {
        measure(
            controller,
            "flows --switches 1 --hosts 16 --in-flight 4 --duration 100ms",
        )
    };
    run(scripted(PortNo, Some)).unwrap();
    for (controller, cause) in [
        (
            scripted(|it| PortNo(it.min(7)), Some),
            "frames were sent to a wrong port",
        ),
        (
            scripted(PortNo, |it| Some(PortNo(it.0.min(7)))),
            "flows led to a wrong port",
        ),
        (scripted(PortNo, |_| None), "no flow was added"),
        (
            scripted(|_| PortNo::FLOOD, |_| None),
            "no frame was sent to its destination's port alone",
        ),
        (Port::reserve().unwrap().address, "Connection refused"),
    ] {
        let error = run(controller).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_request_counts_once_and_one_that_is_passed_over_is_lost() {
    let run = |copies| {
        let work = measure(
            repeating(PortNo, Some, copies),
            "flows --switches 1 --hosts 16 --rate 200 --duration 500ms",
        )
        .unwrap();
        ["set_ups", "lost"].map(|it| work[it].as_u64().unwrap())
    };
    assert_eq!(run(|_| 2), [100, 0]);
    assert_eq!(run(|nth| usize::from(nth <= 16 || nth % 2 == 0)), [50, 50]);
}

#[test]
fn greylag_finds_a_ring_mends_it_and_holds_its_sessions() {
    let (_node, port) = start_greylag();
    assert!(measure(port.address, "discovery --switches 50").unwrap()["repair_ms"].is_f64());
    let (_node, port) = start_greylag();
    let held = measure(port.address, "sessions --switches 200").unwrap();
    assert_eq!(
        (&held["sessions"], &held["limit"]),
        (&200.into(), &Value::Null)
    );
}

#[test]
fn a_failover_is_seen_from_the_switches() {
    let ids = [1, 2].map(NodeId);
    let mesh = [(ids[0], vec![ids[1]]), (ids[1], vec![ids[0]])].into();
    let nodes = fleet::start(
        Path::new(GREYLAG),
        &mesh,
        Some(std::time::Duration::from_millis(300)),
        None,
        None,
    )
    .unwrap();
    wait_for("a pair", || {
        Client::from(nodes[0].http())
            .status()
            .ok()
            .filter(|it| it.members.len() == 2)
    });
    let addresses = [0, 1].map(|it| nodes[it].openflow().to_string());
    let fault = format!(
        "set -- {} {}; kill -9 ${{index}}",
        nodes[0].process.id(),
        nodes[1].process.id()
    );
    let words = [
        "failover",
        "--json",
        "--switches",
        "4",
        "--duration",
        "2s",
        "--controller",
        &addresses[0],
        "--controller",
        &addresses[1],
        "--fault",
    ];
    let found: Value =
        serde_json::from_str(&bench(&[&words[..], &[&fault]].concat()).unwrap()).unwrap();
    assert!(found["first_claim_ms"].as_f64().unwrap() <= found["last_claim_ms"].as_f64().unwrap());
}

#[test]
fn the_comparison_yields_a_table_and_a_chart() {
    if program("osken-manager")
        .and(program("ovs-testcontroller"))
        .is_none()
    {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().display().to_string();
    let table = bench(&[
        "compare",
        "--switches",
        "2",
        "--runs",
        "1",
        "--duration",
        "200ms",
        "--out",
        &out,
    ])
    .unwrap();
    for name in [
        "socket limit",
        "Greylag",
        "ovs-testcontroller",
        "os-ken ",
        "os-ken, relayed",
    ] {
        assert!(table.contains(name), "{table}");
    }
    assert_eq!(
        std::fs::read_to_string(folder.path().join("comparison.csv"))
            .unwrap()
            .lines()
            .count(),
        6
    );
    assert!(folder.path().join("comparison.svg").exists());
}

#[test]
fn the_journal_test_reads_back_an_hour_of_what_was_acknowledged_and_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    let found = bench(&[
        "journal",
        path,
        "--batches",
        "30",
        "--batch-size",
        "1000",
        "--json",
    ]);
    let found: Value = serde_json::from_str(&found.unwrap()).unwrap();
    assert_eq!(found["history_entries"], 14_400);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}
