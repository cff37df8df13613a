//! `greylag emulate`, against other people's controllers and against ones that misbehave.

mod support;

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::thread;

use greylag::lab::drill::process::Port;
use greylag::lab::emulate::Plan;
use greylag::wire::openflow::*;
use serde_json::{Value, json};
use support::{program, wait_for};
use tempfile::TempDir;

const GREYLAG: &str = env!("CARGO_BIN_EXE_greylag");

/// A controller's process, which is killed when dropped.
struct Controller {
    child: Child,
    port: Port,
    folder: TempDir,
}

impl Controller {
    /// `prepare` is given the port to listen on, and a folder to write in.
    fn start(program: &Path, prepare: impl FnOnce(&mut Command, u16, &Path)) -> Self {
        let (port, folder) = (Port::reserve().unwrap(), tempfile::tempdir().unwrap());
        let log = File::create(folder.path().join("log")).unwrap();
        let mut command = Command::new(program);
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        prepare(&mut command, port.address.port(), folder.path());
        let child = command.spawn().unwrap();
        Self {
            child,
            port,
            folder,
        }
    }

    fn test_controller(options: &[&str]) -> Option<Self> {
        Some(Self::start(
            &program("ovs-testcontroller")?,
            |command, port, folder| {
                command.env("OVS_RUNDIR", folder).args(options);
                command.arg(format!("ptcp:{port}:127.0.0.1"));
            },
        ))
    }

    fn os_ken(version: &str) -> Option<Self> {
        Some(Self::start(
            &program("osken-manager")?,
            |command, port, _| {
                command
                    .env("OPENFLOW", version)
                    .env("PYTHONDONTWRITEBYTECODE", "1");
                command.arg("--ofp-listen-host=127.0.0.1");
                command.arg(format!("--ofp-tcp-listen-port={port}"));
                command.arg(concat!(
                    env!("CARGO_MANIFEST_DIR"),
                    "/docs/examples/learning_switch.py"
                ));
            },
        ))
    }

    fn faucet(config: &str) -> Option<Self> {
        let faucet = program("faucet")?.canonicalize().unwrap();
        // It runs the first `osken-manager` on the path, which must be the one installed with it.
        let search = format!(
            "{}:{}",
            faucet.parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        Some(Self::start(&faucet, |command, port, folder| {
            fs::write(folder.join("faucet.yaml"), config).unwrap();
            command.env("PATH", search);
            command.env("FAUCET_CONFIG", folder.join("faucet.yaml"));
            command.envs([
                ("FAUCET_LOG", "STDOUT"),
                ("FAUCET_EXCEPTION_LOG", "STDERR"),
                ("FAUCET_PROMETHEUS_ADDR", "127.0.0.1"),
                ("FAUCET_PROMETHEUS_PORT", "0"),
            ]);
            command.arg("--ryu-ofp-listen-host=127.0.0.1");
            command.arg(format!("--ryu-ofp-tcp-listen-port={port}"));
        }))
    }

    /// So that a short timeout is not spent on its start.
    fn listening(self) -> Self {
        wait_for("it to listen", || {
            TcpStream::connect(self.port.address).ok()
        });
        self
    }

    #[track_caller]
    fn assert_passes(&self, options: &str) {
        let report = report(&self.port, options);
        assert_eq!(report["passed"], true, "{report}");
        assert_eq!(report["findings"], json!([]));
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if thread::panicking() {
            eprintln!(
                "{}",
                fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
            );
        }
    }
}

fn emulate(port: &Port, options: &str) -> Command {
    let mut command = Command::new(GREYLAG);
    command.args(["emulate", "--controller", &format!("tcp:{}", port.address)]);
    command.args(options.split_whitespace());
    command
}

fn report(port: &Port, options: &str) -> Value {
    let output = emulate(port, options).arg("--json").output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(report["passed"], output.status.success());
    report
}

#[track_caller]
fn assert_fails(port: &Port, options: &str, reasons: &[&str]) {
    let Output { status, stderr, .. } = emulate(port, options).output().unwrap();
    let said = String::from_utf8(stderr).unwrap();
    assert!(
        !status.success() && reasons.iter().all(|it| said.contains(it)),
        "{said}"
    );
}

/// A controller that sends each switch these bytes, and then only listens.
fn reciting(script: Vec<u8>) -> Port {
    let port = Port::reserve().unwrap();
    let listener = TcpListener::bind(port.address).unwrap();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            stream.write_all(&script).ok();
            thread::spawn(move || stream.read_to_end(&mut Vec::new()));
        }
    });
    port
}

/// A controller that gives each switch these flows, each with one output or none.
fn installing(flows: &[(MatchBuf, Option<PortNo>)]) -> Port {
    let mut script = Message::Hello(Hello::BARE)
        .to_vec(Version::V1_3, 0)
        .unwrap();
    for (fields, port) in flows {
        let instructions = InstructionsBuf::new().apply(ActionsBuf::from_iter(*port).view());
        let flow = Message::FlowMod(FlowMod::add(fields.view(), instructions.view()));
        flow.encode(Version::V1_3, 0, &mut script).unwrap();
    }
    reciting(script)
}

#[test]
fn greylag_passes_on_a_ring() {
    let greylag = Controller::start(Path::new(GREYLAG), |command, port, folder| {
        command.args([
            "run",
            "--http",
            "127.0.0.1:0",
            "--listen",
            &format!("127.0.0.1:{port}"),
        ]);
        command.arg("--state-dir").arg(folder.join("state"));
    });
    greylag.assert_passes("--topology ring,5");
}

#[test]
fn ovs_testcontroller_passes_in_both_versions() {
    let Some(controller) = Controller::test_controller(&[]) else {
        return;
    };
    controller.assert_passes("--topology tree,2,3 --openflow 1.3");
    controller.assert_passes("--topology single,5 --openflow 1.4");
}

#[test]
fn os_ken_passes_in_its_version_and_not_in_the_other() {
    for (version, other) in [("1.3", "1.4"), ("1.4", "1.3")] {
        let Some(controller) = Controller::os_ken(version) else {
            return;
        };
        controller.assert_passes("--topology tree,2,2");
        let options = format!("--openflow {other} --timeout 3s");
        assert_fails(&controller.port, &options, &["no common version"]);
    }
}

#[test]
fn switches_that_a_controller_has_no_room_for_are_named() {
    let Some(controller) = Controller::test_controller(&[]).map(Controller::listening) else {
        return;
    };
    // It serves 16 at most.
    assert_fails(
        &controller.port,
        "--topology line,18 --timeout 3s",
        &["no controller said HELLO to s"],
    );
}

#[test]
fn faucet_passes_over_trunks_with_groups_and_a_meter() {
    let config = r#"
vlans:
  office: {vid: 100, faucet_vips: ["10.0.0.254/24", "fc00::1/64"]}
meters:
  gentle: {meter_id: 1, entry: {flags: [KBPS], bands: [{type: DROP, rate: 10000}]}}
acls:
  guard:
    - rule: {dl_type: 0x800, nw_proto: 6, tcp_dst: 23, actions: {allow: 0}}
    - rule: {actions: {meter: gentle, allow: 1}}
dps:
  # Faucet may send a port's ACL before the meter that it uses, but not a whole switch's.
  s1: {dp_id: 1, dp_acls: [guard], interfaces: {1: {native_vlan: office}, 2: {tagged_vlans: [office]}}}
  s2:
    dp_id: 2
    group_table: true
    interfaces: {1: {native_vlan: office}, 2: {tagged_vlans: [office]}, 3: {tagged_vlans: [office]}}
  s3: {dp_id: 3, interfaces: {1: {native_vlan: office}, 2: {tagged_vlans: [office]}}}
"#;
    let Some(faucet) = Controller::faucet(config) else {
        return;
    };
    faucet.assert_passes("--topology line,3 --timeout 60s");
}

#[test]
fn faucets_vlans_and_acl_stop_just_the_pairs_that_they_should() {
    let config = r#"
vlans: {office: {vid: 100}, guest: {vid: 200}}
acls:
  no-pings-to-h2:
    - rule: {dl_type: 0x800, nw_proto: 1, icmpv4_type: 8, ipv4_dst: 10.0.0.2, actions: {allow: 0}}
    - rule: {actions: {allow: 1}}
dps:
  s1:
    dp_id: 1
    interfaces:
      1: {native_vlan: office, acls_in: [no-pings-to-h2]}
      2: {native_vlan: office}
      3: {native_vlan: guest}
"#;
    let Some(faucet) = Controller::faucet(config).map(Controller::listening) else {
        return;
    };
    let failure = |from, to, reason| json!({"from": from, "to": to, "reason": reason});
    let unheard = |from, to| failure(from, to, "no_arp_reply");
    assert_eq!(
        report(&faucet.port, "--topology single,3 --timeout 8s")["failed"],
        json!([
            failure(1, 2, "no_echo_reply"),
            unheard(1, 3),
            unheard(2, 3),
            unheard(3, 1),
            unheard(3, 2)
        ])
    );
}

#[test]
fn a_storm_is_reported_and_takes_little_memory() {
    let Some(hub) = Controller::test_controller(&["--hub", "--noflow"]).map(Controller::listening)
    else {
        return;
    };
    // The host on the fifth switch is out of reach, so the run lasts while the others storm.
    let nodes = (0..5).map(|id| format!(r#"<node id="{id}"/>"#));
    let mesh =
        (0..4).flat_map(|a| (0..a).map(move |b| format!(r#"<edge source="{a}" target="{b}"/>"#)));
    let (graph, path) = (
        nodes.chain(mesh).collect::<String>(),
        hub.folder.path().join("mesh.graphml"),
    );
    fs::write(&path, format!("<graphml><graph>{graph}</graph></graphml>")).unwrap();

    let mut command = emulate(&hub.port, "--timeout 4s --topology");
    let mut child = command
        .arg(path)
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (status, mut peak_kib) = (format!("/proc/{}/status", child.id()), 0);
    wait_for("the run to end", || {
        let text = fs::read_to_string(&status).unwrap();
        if let Some((_, rest)) = text.split_once("VmHWM:") {
            peak_kib = rest.split_whitespace().next().unwrap().parse().unwrap();
        }
        child.try_wait().unwrap()
    });
    let said = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    assert!(said.contains("there is a loop"), "{said}");
    assert!((1..64 << 10).contains(&peak_kib), "{peak_kib} KiB");
}

#[test]
fn a_pass_prints_as_mininet_does_and_warns_of_a_loop() {
    let flooding = installing(&[(MatchBuf::new(), Some(PortNo::FLOOD))]);
    let printed = |options| {
        let output = emulate(&flooding, options).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let ending = "h1 -> h2 h3\nh2 -> h1 h3\nh3 -> h1 h2\n*** Results: 0% dropped (6/6 received)\n";
    assert!(printed("").ends_with(ending));
    assert!(printed("--topology ring,3").contains("Warning: there is a loop"));
}

#[test]
fn a_failure_says_why() {
    let arp_only = installing(&[(MatchBuf::new().eth_type(0x0806), Some(PortNo::FLOOD))]);
    let only_1_0 = Message::Hello(Hello::BARE)
        .to_vec(Version::V1_0, 0)
        .unwrap();
    let cases = [
        (Port::reserve().unwrap(), "nobody listens at 127.0.0.1"),
        (reciting(Vec::new()), "sent no OpenFlow HELLO"),
        (
            reciting(only_1_0),
            "speaks OpenFlow 1.0, and the switches 1.3, 1.4",
        ),
        (installing(&[]), "sent no flow and no packet"),
        (
            installing(&[(MatchBuf::new(), None)]),
            "no ARP reply: h1->h2 h2->h1",
        ),
        (arp_only, "no echo reply: h1->h2 h2->h1"),
        (
            installing(&[(MatchBuf::new(), Some(PortNo::NORMAL))]),
            "invalid output port, in answer to FLOW_MOD",
        ),
    ];
    thread::scope(|scope| {
        for (port, reason) in &cases {
            scope.spawn(move || {
                assert_fails(
                    port,
                    "--topology single,2 --timeout 2s",
                    &["2 of 2 pings", reason],
                )
            });
        }
    });
}

#[test]
fn a_bad_topology_is_explained() {
    let port = Port::reserve().unwrap();
    for (topology, reason) in [
        ("star,3", "expected single,N"),
        ("line,-1", "expected single,N"),
        ("single,1", "from 2 to 256 hosts"),
        ("tree,99999999999,2", "from 2 to 256 hosts"),
        ("tree,99999999999,1", "from 2 to 256 hosts"),
        ("ring,2", "at least 3"),
        ("missing.graphml", "No such file"),
    ] {
        assert_fails(&port, &format!("--topology {topology}"), &[reason]);
    }
}

#[test]
fn dpids_and_ports_are_as_the_manual_says() {
    let wiring = |shape: &str| {
        let network = shape.parse::<Plan>().unwrap().build(Versions::SUPPORTED);
        let hosts = network
            .hosts()
            .map(|(_, at)| format!("{}:{}", at.switch.0, at.port));
        let links = network
            .links()
            .map(|(a, b, _)| format!("{}:{}-{}:{}", a.switch.0, a.port, b.switch.0, b.port));
        hosts.chain(links).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(wiring("single,2"), "1:1 1:2");
    assert_eq!(wiring("line,3"), "1:1 2:1 3:1 1:2-2:2 2:3-3:2");
    assert_eq!(wiring("ring,3"), "1:1 2:1 3:1 1:2-2:2 1:3-3:3 2:3-3:2");
    assert_eq!(wiring("tree,2,2"), "2:1 2:2 3:1 3:2 1:1-2:3 1:2-3:3");
}
