//! A fleet whose file, secrets and state are in a folder, where a test can change them.

use std::net::SocketAddr;
use std::path::PathBuf;

use greylag::daemon::client::Client;
use greylag::lab::drill::process::{Port, Process};
use greylag::node::Status;
use tempfile::TempDir;

use crate::nodes::launch;
use crate::support::wait_for;

pub struct Folder {
    folder: TempDir,
    ports: Vec<[Port; 3]>,
    /// How many of the nodes the file lists.
    pub listed: usize,
    /// Lines under `[cluster]`, and tables at the end.
    pub cluster: String,
    pub tail: String,
    pub http_scheme: &'static str,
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
            file += &format!(
                "[[node]]\nid = {id}\nopenflow = '{openflow}'\npeer = '{peer}'\nhttp = '{scheme}{http}'\ncapacity = 25000\n"
            );
            file.extend(
                self.relays
                    .get(id - 1)
                    .map(|it| format!("relay = 'tcp:{it}'\n")),
            );
        }
        self.write("fleet.toml", &(file + &self.tail));
    }

    pub fn start(&self, id: usize) -> Process {
        self.write_file();
        let [file, state] =
            ["fleet.toml", &format!("state-{id}")].map(|it| self.path(it).display().to_string());
        let process = launch(
            None,
            &[
                "--config",
                &file,
                "--node",
                &id.to_string(),
                "--state-dir",
                &state,
            ],
        );
        wait_for("the node to start", || {
            assert!(!process.log().starts_with("error"), "{}", process.log());
            process.log().contains("started").then_some(())
        });
        process
    }

    pub fn openflow(&self, id: usize) -> SocketAddr {
        self.ports[id - 1][0].address
    }

    pub fn http(&self, id: usize) -> SocketAddr {
        self.ports[id - 1][2].address
    }

    pub fn wait_until(&self, id: usize, what: &str, test: impl Fn(&Status) -> bool) -> Status {
        wait_for(what, || {
            Client::from(self.http(id)).status().ok().filter(&test)
        })
    }
}
