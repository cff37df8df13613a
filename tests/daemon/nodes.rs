//! Starting nodes, alone or as a fleet.

use std::net::SocketAddr;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use greylag::daemon::client::Client;
use greylag::election::NodeId;
use greylag::lab::drill::fleet::{self, Member};
use greylag::lab::drill::process::{Port, Process};
use greylag::node::Status;
use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::support::wait_for;
use crate::switches::Switches;

pub const GREYLAG: &str = env!("CARGO_BIN_EXE_greylag");
/// Long enough that a busy test machine is not taken for a dead master.
const ECHO_INTERVAL: Duration = Duration::from_millis(300);

/// A controller with no fleet file.
pub struct Single {
    pub process: Process,
    openflow: Port,
    http: Port,
}

impl Single {
    pub fn start() -> Self {
        Self::launch(&[]).ready()
    }

    pub fn launch(arguments: &[&str]) -> Self {
        let [openflow, http] = [(); 2].map(|()| Port::reserve().unwrap());
        let addresses = [&openflow, &http].map(|port| port.address.to_string());
        let ports = ["--listen", &addresses[0], "--http", &addresses[1]];
        Self {
            process: launch(None, &[&ports, arguments].concat()),
            openflow,
            http,
        }
    }

    pub fn launch_in(folder: &TempDir) -> Self {
        Self::launch(&["--state-dir", folder.path().to_str().unwrap()])
    }

    pub fn ready(self) -> Self {
        wait_for("the node to start", || {
            Client::from(self.http()).status().ok()
        });
        self
    }

    pub fn openflow(&self) -> SocketAddr {
        self.openflow.address
    }

    pub fn http(&self) -> SocketAddr {
        self.http.address
    }

    pub fn status(&self) -> Status {
        Client::from(self.http()).status().unwrap()
    }

    pub fn wait_until(&self, what: &str, test: impl Fn(&Status) -> bool) -> Status {
        wait_for(what, || Some(self.status()).filter(&test))
    }

    pub fn logged(&self, text: &str) -> String {
        logged(&self.process, text)
    }

    /// Attaches the switches, and waits until they forward.
    pub fn serve(&self, switches: &Switches) {
        switches.driver.attach(self.openflow());
        let (count, links) = switches.size();
        self.wait_until("the switches and links", |status| {
            let held = status.switches.iter().filter(|it| it.role == "master");
            (held.count(), status.links) == (count, links)
        });
        switches.wait_for_flows();
    }
}

pub fn launch(fleet: Option<&str>, arguments: &[&str]) -> Process {
    Process::start(Path::new(GREYLAG), fleet, arguments).unwrap()
}

/// The first line of the log that has `text`.
pub fn logged(process: &Process, text: &str) -> String {
    wait_for(text, || {
        let log = process.log();
        log.lines().find(|it| it.contains(text)).map(String::from)
    })
}

pub fn end(process: &mut Process, signal: Signal) -> ExitStatus {
    process.signal(signal).unwrap();
    wait_for("the node to end", || process.exit_status())
}

/// The one line that a node printed as it refused to start.
pub fn refusal(mut process: Process) -> String {
    let status = wait_for("the node to give up", || process.exit_status());
    let log = process.log();
    assert_eq!(status.code(), Some(1), "{log}");
    assert!(log.starts_with("error: "), "{log}");
    assert_eq!(log.lines().count(), 1, "{log}");
    log
}

/// Nodes that are all neighbours, with every switch attached to each.
pub struct Fleet(pub Vec<Member>);

impl Fleet {
    pub fn start(nodes: u16) -> Self {
        let ids = || (1..=nodes).map(NodeId);
        let mesh = ids().map(|id| (id, ids().filter(|&other| other != id).collect()));
        let members = fleet::start(
            Path::new(GREYLAG),
            &mesh.collect(),
            Some(ECHO_INTERVAL),
            None,
            None,
        );
        Self(members.unwrap())
    }

    pub fn serve(nodes: u16, switches: &Switches) -> Self {
        let fleet = Self::start(nodes);
        for member in &fleet.0 {
            switches.driver.attach(member.openflow());
        }
        fleet.wait_until_whole(switches);
        fleet
    }

    /// Yields the master's index, once it has every switch and the others are its slaves there.
    pub fn wait_until_whole(&self, switches: &Switches) -> usize {
        let (count, links) = switches.size();
        let master = wait_for("the fleet to be whole", || {
            let statuses: Option<Vec<_>> = self.0.iter().map(Member::status).collect();
            let statuses = statuses?;
            let master = statuses[0].master?;
            let is_settled = |status: &Status| {
                let role = if status.node == master {
                    "master"
                } else {
                    "slave"
                };
                let attached = status.switches.iter().filter(|it| it.role == role);
                (status.master, status.members.len()) == (Some(master), self.0.len())
                    && (attached.count(), status.links) == (count, links)
            };
            let index = self.0.iter().position(|member| member.id == master);
            index.filter(|_| statuses.iter().all(is_settled))
        });
        switches.wait_for_flows();
        master
    }

    /// Kills the master, and yields its successor's index among those that are left.
    pub fn fail_over(&mut self, switches: &Switches) -> usize {
        let master = self.wait_until_whole(switches);
        drop(self.0.remove(master));
        self.wait_until_whole(switches)
    }
}
