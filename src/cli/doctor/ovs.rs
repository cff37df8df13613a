//! The bridges of this machine's Open vSwitch, as its database has them.

use std::process::Command;

use anyhow::{Context, ensure};
use serde::de::DeserializeOwned;

use crate::wire::openflow::Dpid;

pub struct Bridge {
    pub name: String,
    pub dpid: Option<Dpid>,
    /// Empty means all.
    pub protocols: String,
    pub is_secure: bool,
    pub has_in_band_flows: bool,
    pub ports: Vec<String>,
    /// Those that are given VLANs, which only the NORMAL action heeds.
    pub vlan_ports: Vec<String>,
    /// Its controllers and listeners, such as `tcp:192.0.2.1:6653`.
    pub targets: Vec<String>,
}

fn list<Row: DeserializeOwned>(table: &str, columns: &str) -> anyhow::Result<Vec<Row>> {
    let options = [
        "--timeout=3",
        "--format=csv",
        "--data=bare",
        "--no-headings",
        &format!("--columns={columns}"),
    ];
    let output = Command::new("ovs-vsctl")
        .args(options)
        .args(["list", table])
        .output();
    let output = output.context("cannot run ovs-vsctl")?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(&output.stdout[..]);
    Ok(reader.deserialize().collect::<Result<_, _>>()?)
}

/// In order of name.
pub fn bridges() -> anyhow::Result<Vec<Bridge>> {
    let controllers: Vec<[String; 3]> = list("Controller", "_uuid,target,connection_mode")?;
    let ports: Vec<[String; 4]> = list("Port", "_uuid,name,tag,trunks")?;
    let rows: Vec<[String; 7]> = list(
        "Bridge",
        "name,datapath_id,protocols,fail_mode,other_config,controller,ports",
    )?;
    let bridge = |[
        name,
        dpid,
        protocols,
        fail_mode,
        other_config,
        ids,
        port_ids,
    ]: [String; 7]| {
        let own = || controllers.iter().filter(|[id, ..]| ids.contains(id));
        let is_in_band = |[_, target, mode]: &[String; 3]| {
            mode != "out-of-band" && (target.starts_with("tcp:") || target.starts_with("ssl:"))
        };
        let own_ports = || ports.iter().filter(|[id, ..]| port_ids.contains(id));
        let vlan_ports =
            own_ports().filter(|[.., tag, trunks]| !(tag.is_empty() && trunks.is_empty()));
        Bridge {
            name,
            dpid: dpid.parse().ok(),
            protocols,
            ports: own_ports().map(|[_, name, ..]| name.clone()).collect(),
            vlan_ports: vlan_ports.map(|[_, name, ..]| name.clone()).collect(),
            is_secure: fail_mode == "secure",
            has_in_band_flows: !other_config
                .split(' ')
                .any(|it| it == "disable-in-band=true")
                && (ids.is_empty() || own().any(is_in_band)),
            targets: own().map(|[_, target, _]| target.clone()).collect(),
        }
    };
    let mut bridges: Vec<_> = rows.into_iter().map(bridge).collect();
    bridges.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(bridges)
}
