//! The settings of a node that finds its neighbours by itself.

use std::net::IpAddr;

use super::section::{Field, Section};
use super::{Mistake, NodeConfig};

/// As Linux and OpenFlow both have it.
const LONGEST_NAME: usize = 15;
const MOST_NAMES: usize = 1024;

pub(super) fn interface_name(field: Field) -> Result<String, Mistake> {
    let is_name =
        |it: &&str| (1..=LONGEST_NAME).contains(&it.len()) && !it.contains([' ', '/', ',']);
    let name = field.as_str().filter(is_name).map(str::to_owned);
    name.ok_or_else(|| field.expected("an interface's name, of up to 15 bytes"))
}

pub(super) fn interface_names(field: Field) -> Result<Vec<String>, Mistake> {
    let mut names = Vec::new();
    for field in field.elements("a list of names, such as [\"wlan0\"]")? {
        let name = interface_name(field)?;
        if names.contains(&name) {
            return Err(field.mistake(format!("{name:?} is given twice")));
        }
        if names.len() == MOST_NAMES {
            return Err(field.mistake(format!("a list has at most {MOST_NAMES} names")));
        }
        names.push(name);
    }
    Ok(names)
}

fn is_routable(address: IpAddr) -> bool {
    !address.is_loopback() && !matches!(address, IpAddr::V6(it) if it.is_unicast_link_local())
}

pub(super) fn check(
    node: &NodeConfig,
    section: &Section,
    all: &[NodeConfig],
) -> Result<(), Mistake> {
    if node.switch.is_none()
        && let Some(field) = section.get("radios")
    {
        return Err(field.mistake("it is about the node's own switch, so `switch` must name that"));
    }
    if node.interfaces.is_empty() {
        return Ok(());
    }
    for (key, address) in [("peer", Some(node.peer)), ("dial", node.dial)] {
        if let Some(ip) = address.map(|it| it.ip()).filter(|&it| !is_routable(it)) {
            return Err(section.require(key)?.mistake(format!(
                "no route across the mesh can lead to {ip}; give the platform an address of its own"
            )));
        }
    }
    match all
        .iter()
        .find(|it| node.may_hail(it) && it.peer.port() != node.peer.port())
    {
        Some(other) => Err(section.require("peer")?.mistake(format!(
            "nodes with interfaces hail each other on one port, and node {} has {}",
            other.id,
            other.peer.port()
        ))),
        None => Ok(()),
    }
}
