//! A private Open vSwitch on its dummy datapath, which needs neither root nor a namespace.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use greylag::wire::openflow::{Dpid, PortNo, Versions};
use tempfile::TempDir;

use super::{PATIENCE, program, wait_for};

const PCAP_FILE_HEADER: usize = 24;
const PCAP_RECORD_HEADER: usize = 16;

/// A daemon that is killed when dropped.
struct Daemon(Child);

impl Daemon {
    fn stop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.stop();
    }
}

pub struct Ovs {
    // Dropped in this order, so the daemons go before their folder.
    vswitchd: Daemon,
    _database: Daemon,
    folder: TempDir,
    vswitchd_path: PathBuf,
    /// How far each port's capture has been read.
    captures: BTreeMap<String, usize>,
}

impl Ovs {
    /// Skips the test if Open vSwitch is not installed.
    pub fn start() -> Option<Self> {
        let (vswitchd_path, server) = (program("ovs-vswitchd")?, program("ovsdb-server")?);
        let folder = tempfile::tempdir().unwrap();
        let at = folder.path();
        run(command(at, "ovsdb-tool").arg("create"));
        let remote = format!("--remote=punix:{}", at.join("db.sock").display());
        let database = spawn(at, &server, &[&remote], "db.sock");
        run(command(at, "ovs-vsctl").args(["--no-wait", "init"]));
        let vswitchd = spawn_vswitchd(at, &vswitchd_path);
        Some(Self {
            vswitchd,
            _database: database,
            folder,
            vswitchd_path,
            captures: BTreeMap::new(),
        })
    }

    /// Kills `ovs-vswitchd` and starts it again on the same database.
    pub fn restart(&mut self) {
        self.vswitchd.stop();
        for stale in ["vswitchd.ctl", "ovs-vswitchd.log"] {
            fs::remove_file(self.folder.path().join(stale)).unwrap();
        }
        self.vswitchd = spawn_vswitchd(self.folder.path(), &self.vswitchd_path);
        // Any change makes `ovs-vsctl` wait until the bridges are back.
        let change = format!("external_ids:pid={}", self.vswitchd.0.id());
        self.vsctl(&["set", "Open_vSwitch", ".", &change]);
    }

    /// Adds a bridge in secure mode, with no hidden flows.
    pub fn add_bridge(&self, bridge: &str, dpid: Dpid, versions: Versions) {
        let protocols: Vec<_> = versions
            .iter()
            .map(|version| format!("OpenFlow1{}", version.0 - 1))
            .collect();
        let settings = format!(
            "add-br {bridge} -- set bridge {bridge} datapath_type=dummy fail_mode=secure protocols={} \
             other_config:datapath-id={dpid} other_config:disable-in-band=true",
            protocols.join(",")
        );
        self.vsctl(&settings.split(' ').collect::<Vec<_>>());
    }

    /// Adds a port for [`Self::inject`] and [`Self::transmitted`].
    pub fn add_port(&mut self, bridge: &str, name: &str, number: PortNo) {
        let capture = format!("options:tx_pcap={}", self.capture_path(name).display());
        let number = format!("ofport_request={number}");
        self.vsctl(&[
            "add-port",
            bridge,
            name,
            "--",
            "set",
            "interface",
            name,
            "type=dummy",
            &number,
            &capture,
        ]);
        self.captures.entry(name.into()).or_insert(PCAP_FILE_HEADER);
    }

    /// Queues a frame as if it had arrived on a port.
    pub fn inject(&self, port: &str, frame: &[u8]) {
        self.appctl(&["netdev-dummy/receive", port, &hex::encode(frame)]);
    }

    /// The frames that have left a port since the last call.
    pub fn transmitted(&mut self, port: &str) -> Vec<Vec<u8>> {
        let capture = fs::read(self.capture_path(port)).unwrap();
        let offset = self.captures.get_mut(port).expect("the port was added");
        let record = |at: usize| {
            let (header, rest) = capture.get(at..)?.split_at_checked(PCAP_RECORD_HEADER)?;
            rest.get(..u32::from_ne_bytes(header[8..12].try_into().unwrap()) as usize)
        };
        let mut frames = Vec::new();
        while let Some(frame) = record(*offset) {
            *offset += PCAP_RECORD_HEADER + frame.len();
            frames.push(frame.to_vec());
        }
        frames
    }

    /// Where the latest `ptcp:0:127.0.0.1` controller listens.
    pub fn listener(&self) -> SocketAddr {
        wait_for("Open vSwitch to listen", || {
            let log = self.log();
            let (port, _) = log.rsplit_once("listening on port ")?.1.split_once('\n')?;
            Some(SocketAddr::from(([127, 0, 0, 1], port.parse().ok()?)))
        })
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("ovs-vswitchd.log")).unwrap_or_default()
    }

    /// Returns once `ovs-vswitchd` has applied the change.
    pub fn vsctl(&self, arguments: &[&str]) -> String {
        run(self.client("ovs-vsctl").args(arguments))
    }

    pub fn ofctl(&self, arguments: &[&str]) -> String {
        run(self
            .client("ovs-ofctl")
            .arg("--protocols=OpenFlow13,OpenFlow14")
            .args(arguments))
    }

    pub fn appctl(&self, arguments: &[&str]) -> String {
        run(self
            .client("ovs-appctl")
            .arg("-t")
            .arg(self.folder.path().join("vswitchd.ctl"))
            .args(arguments))
    }

    fn client(&self, program: &str) -> Command {
        let mut client = command(self.folder.path(), program);
        client.arg(format!("--timeout={}", PATIENCE.as_secs()));
        client
    }

    fn capture_path(&self, port: &str) -> PathBuf {
        self.folder.path().join(format!("{port}.pcap"))
    }
}

fn command(folder: &Path, program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.envs(
        ["OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR", "OVS_SYSCONFDIR"].map(|name| (name, folder)),
    );
    command.stdin(Stdio::null());
    command
}

fn run(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Starts a daemon, and waits until it accepts connections on `socket`.
fn spawn(folder: &Path, program: &Path, arguments: &[&str], socket: &str) -> Daemon {
    let mut command = command(folder, program);
    command
        .args(["-vconsole:off", "-vsyslog:off", "--log-file"])
        .args(arguments);
    let mut daemon = Daemon(
        command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    wait_for(socket, || {
        assert_eq!(daemon.0.try_wait().unwrap(), None, "{command:?} exited");
        UnixStream::connect(folder.join(socket)).ok()
    });
    daemon
}

fn spawn_vswitchd(folder: &Path, program: &Path) -> Daemon {
    let control = format!("--unixctl={}", folder.join("vswitchd.ctl").display());
    let arguments = [
        "--enable-dummy=override",
        "--disable-system",
        "--disable-system-route",
        &control,
    ];
    spawn(folder, program, &arguments, "vswitchd.ctl")
}
