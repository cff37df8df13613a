//! A fleet of real processes on this machine.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::process::{Port, Process};
use super::proxy::Proxies;
use crate::daemon::client::Client;
use crate::election::NodeId;
use crate::node::Status;

/// Fixed, since nodes that start together on one machine would measure each other.
const CAPACITY: u32 = 25_000;

/// Each node, with its neighbours. A node's own switch has its id as dpid.
pub type Mesh = BTreeMap<NodeId, Vec<NodeId>>;

pub struct Member {
    pub id: NodeId,
    pub process: Process,
    /// The one that it relays to.
    pub controller: Option<Process>,
    controller_command: Option<Vec<String>>,
    ports: Ports,
    greylag: PathBuf,
    fleet_file: String,
}

struct Ports {
    openflow: Port,
    peer: Port,
    http: Port,
    controller: Port,
}

/// Starts every node, and for each the `controller` that it is to relay to. With `proxies`, each
/// gets a fleet file in which its neighbours are proxies.
pub fn start(
    greylag: &Path,
    mesh: &Mesh,
    echo_interval: Option<Duration>,
    proxies: Option<&Proxies>,
    controller: Option<&[String]>,
) -> anyhow::Result<Vec<Member>> {
    let mut ports = BTreeMap::new();
    for &id in mesh.keys() {
        let reserved = Ports {
            openflow: Port::reserve()?,
            peer: Port::reserve()?,
            http: Port::reserve()?,
            controller: Port::reserve()?,
        };
        ports.insert(id, reserved);
    }
    let mut files = Vec::new();
    for &reader in mesh.keys() {
        let mut file = String::from("[cluster]\n");
        if let Some(interval) = echo_interval.map(humantime::format_duration) {
            file += &format!("echo_interval = \"{interval}\"\n");
        }
        for (&id, neighbours) in mesh {
            let mut peer = ports[&id].peer.address;
            if let Some(proxies) = proxies.filter(|_| neighbours.contains(&reader)) {
                peer = proxies.add([reader, id], peer)?;
            }
            file += &node_section(id, &ports[&id], peer, neighbours);
            if controller.is_some() {
                file += &format!("relay = \"{}\"\n", ports[&id].controller.address);
            }
        }
        files.push(file);
    }
    let member = |((id, ports), fleet_file): (_, String)| {
        let mut member = Member {
            id,
            controller: None,
            controller_command: controller.map(<[_]>::to_vec),
            process: launch(greylag, &fleet_file, id)?,
            ports,
            greylag: greylag.to_owned(),
            fleet_file,
        };
        member.start_controller().map(|()| member)
    };
    ports.into_iter().zip(files).map(member).collect()
}

fn node_section(id: NodeId, ports: &Ports, peer: SocketAddr, neighbours: &[NodeId]) -> String {
    let (openflow, http) = (ports.openflow.address, ports.http.address);
    let neighbours: Vec<_> = neighbours.iter().map(|id| id.0).collect();
    format!(
        "[[node]]\nid = {id}\nswitch = {id}\nopenflow = \"{openflow}\"\npeer = \"{peer}\"\n\
         http = \"{http}\"\ncapacity = {CAPACITY}\nneighbours = {neighbours:?}\n"
    )
}

fn launch(greylag: &Path, fleet_file: &str, id: NodeId) -> anyhow::Result<Process> {
    Process::start(greylag, Some(fleet_file), &["--node", &id.to_string()])
}

impl Member {
    pub fn openflow(&self) -> SocketAddr {
        self.ports.openflow.address
    }

    pub fn http(&self) -> SocketAddr {
        self.ports.http.address
    }

    pub fn status(&self) -> Option<Status> {
        Client::from(self.http()).status().ok()
    }

    /// Starts its controller, if it is to have one, in place of any that ran before.
    pub fn start_controller(&mut self) -> anyhow::Result<()> {
        let (port, node) = (
            self.ports.controller.address.port().to_string(),
            self.id.to_string(),
        );
        let fill = |word: &String| word.replace("{port}", &port).replace("{node}", &node);
        let command = self.controller_command.as_ref();
        self.controller = command
            .map(|it| Process::start_other(&self.greylag, it.iter().map(fill)))
            .transpose()?;
        Ok(())
    }

    /// Starts the node again, with a new log. The old process must have ended.
    pub fn restart(&mut self) -> anyhow::Result<()> {
        self.process = launch(&self.greylag, &self.fleet_file, self.id)?;
        Ok(())
    }
}
