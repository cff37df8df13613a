//! A fleet whose file, secrets and state are in a folder, where a test can change them.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use greylag::daemon::client::Client;
use greylag::lab::drill::process::{Port, Process};
use greylag::node::Status;
use tempfile::TempDir;

use crate::nodes::GREYLAG;
use crate::support::wait_for;
use crate::switches::Switches;

pub struct Folder {
    folder: TempDir,
    ports: Vec<[Port; 3]>,
    /// How many of the nodes the file lists.
    pub listed: usize,
    /// Lines under `[cluster]`, and tables at the end.
    pub cluster: String,
    pub tail: String,
    pub http_scheme: &'static str,
    pub capacity: f64,
    pub relays: Vec<SocketAddr>,
}

impl Folder {
    pub fn new(nodes: usize) -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            ports: (0..nodes)
                .map(|_| [(); 3].map(|()| Port::reserve().unwrap()))
                .collect(),
            listed: nodes,
            // Long enough that a busy test machine is not taken for a dead master.
            cluster: "echo_interval = '300ms'".into(),
            tail: String::new(),
            http_scheme: "",
            capacity: 25_000.0,
            relays: Vec::new(),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn write_file(&self) {
        let mut file = format!("[cluster]\n{}\n", self.cluster);
        for (id, ports) in (1..=self.listed).zip(&self.ports) {
            let ([openflow, peer, http], scheme) =
                (ports.each_ref().map(|it| it.address), self.http_scheme);
            let capacity = self.capacity;
            file += &format!(
                "[[node]]\nid = {id}\nopenflow = '{openflow}'\npeer = '{peer}'\nhttp = '{scheme}{http}'\ncapacity = {capacity}\n"
            );
            file.extend(
                self.relays
                    .get(id - 1)
                    .map(|it| format!("relay = 'tcp:{it}'\n")),
            );
        }
        self.write("fleet.toml", &(file + &self.tail));
    }

    /// Runs a shell's command, which ends in `exec "$@"` or the like, to start the node.
    pub fn launch_by(&self, id: usize, command: &str) -> Process {
        self.write_file();
        let [file, state] =
            ["fleet.toml", &format!("state-{id}")].map(|it| self.path(it).display().to_string());
        let id = id.to_string();
        let run = [
            GREYLAG,
            "run",
            "--config",
            &file,
            "--node",
            &id,
            "--state-dir",
            &state,
        ];
        let words = ["sh", "-c", command, "sh"].into_iter().chain(run);
        Process::start_other(Path::new(GREYLAG), words.map(String::from)).unwrap()
    }

    pub fn start(&self, id: usize) -> Process {
        self.start_by(id, r#"exec "$@""#)
    }

    pub fn start_by(&self, id: usize, command: &str) -> Process {
        let process = self.launch_by(id, command);
        wait_for("the node to start", || {
            assert!(!process.log().starts_with("error"), "{}", process.log());
            process.log().contains("started").then_some(())
        });
        process
    }

    pub fn openflow(&self, id: usize) -> SocketAddr {
        self.ports[id - 1][0].address
    }

    pub fn peer(&self, id: usize) -> SocketAddr {
        self.ports[id - 1][1].address
    }

    pub fn http(&self, id: usize) -> SocketAddr {
        self.ports[id - 1][2].address
    }

    /// Attaches switches to a node, and waits until they forward.
    pub fn serve(&self, id: usize, switches: &Switches) {
        switches.driver.attach(self.openflow(id));
        switches.wait_for_flows();
    }

    pub fn status(&self, id: usize) -> Status {
        self.wait_until(id, "an answer", |_| true)
    }

    pub fn wait_until(&self, id: usize, what: &str, test: impl Fn(&Status) -> bool) -> Status {
        wait_for(what, || {
            Client::from(self.http(id)).status().ok().filter(&test)
        })
    }
}
