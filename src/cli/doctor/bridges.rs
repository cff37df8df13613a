//! What may be wrong with a bridge.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{SocketAddr, ToSocketAddrs};

use anyhow::ensure;

use super::ovs::Bridge;
use super::{Patient, Report, command, is_local, remote_host};
use crate::daemon::DEFAULT_OPENFLOW;
use crate::daemon::http::{NodeSetup, Setup};
use crate::forwarding::PortView;
use crate::node::Complaint;
use crate::wire::openflow::Dpid;

/// The address of `tcp:HOST[:PORT]` or `ssl:HOST[:PORT]`.
fn address(target: &str) -> Option<SocketAddr> {
    let rest = target
        .strip_prefix("tcp:")
        .or(target.strip_prefix("ssl:"))?;
    let with_port = format!("{rest}:{}", DEFAULT_OPENFLOW.port());
    rest.to_socket_addrs()
        .or_else(|_| with_port.to_socket_addrs())
        .ok()?
        .min()
}

/// Whether a bridge's target names a node's address, whatever its scheme.
fn is_aimed_at(target: &str, node: &NodeSetup) -> bool {
    address(target)
        .zip(address(&node.openflow))
        .is_some_and(|(aim, at)| {
            aim == at
                || aim.port() == at.port()
                    && aim.ip().is_loopback()
                    && !at.ip().is_loopback()
                    && is_local(at.ip())
        })
}

/// `setup` is absent if no node runs and no file was given.
pub fn examine(
    all: &[Bridge],
    named: &[String],
    setup: Option<Setup>,
    patient: Option<&Patient>,
    report: &mut Report,
) -> anyhow::Result<()> {
    for name in named {
        ensure!(
            all.iter().any(|it| it.name == *name),
            "there is no bridge {name}"
        );
    }
    let is_known = setup.is_some();
    let setup = setup.unwrap_or_else(|| Setup::alone(DEFAULT_OPENFLOW));
    let is_claimed = |bridge: &Bridge| {
        let is_its = |node: &NodeSetup| {
            node.switch.is_some() && node.switch == bridge.dpid
                || bridge.targets.iter().any(|it| is_aimed_at(it, node))
        };
        setup.nodes.iter().any(is_its)
    };
    // One with no controller may be a plain bridge, so it counts only for want of other signs.
    let takes_idle =
        setup.nodes.iter().all(|it| it.switch.is_none()) || !all.iter().any(is_claimed);
    let (ours, others): (Vec<_>, Vec<_>) = all.iter().partition(|it| match named {
        [] => is_claimed(it) || takes_idle && it.targets.is_empty() || !is_known,
        _ => named.contains(&it.name),
    });
    for (bridges, verb) in [(&ours, "Looked at"), (&others, "Left alone")] {
        if !bridges.is_empty() {
            report.notes.push(format!(
                "{verb}: bridge {}.",
                command(bridges.iter().map(|it| &it.name))
            ));
        }
    }
    for bridge in &ours {
        check_settings(bridge, report);
        if is_known || bridge.targets.is_empty() {
            check_controllers(bridge, &setup, report);
        }
    }
    check_dpids(&ours, all, &setup, patient, report);
    Ok(())
}

fn set(bridge: &Bridge, setting: &str) -> String {
    command(["ovs-vsctl", "set", "Bridge", &bridge.name, setting])
}

fn check_settings(bridge: &Bridge, report: &mut Report) {
    let Bridge {
        name, protocols, ..
    } = bridge;
    if !protocols.is_empty()
        && !protocols.contains("OpenFlow13")
        && !protocols.contains("OpenFlow14")
    {
        let wider = format!(
            "protocols={},OpenFlow13,OpenFlow14",
            protocols.replace(' ', ",")
        );
        report.add(
            "protocol",
            format!(
                "Bridge {name} speaks only {protocols}, and Greylag needs OpenFlow 1.3 or 1.4."
            ),
            set(bridge, &wider),
        );
    }
    if !bridge.is_secure {
        let problem = format!(
            "Bridge {name} is in standalone fail mode: 15 s without a controller, it clears its flows and floods."
        );
        report.add(
            "fail-mode",
            problem,
            command(["ovs-vsctl", "set-fail-mode", name, "secure"]),
        );
    }
    if bridge.has_in_band_flows {
        let problem = format!(
            "Bridge {name} has in-band control on, whose hidden flows can keep ARP from the controller."
        );
        report.add(
            "in-band",
            problem,
            set(bridge, "other_config:disable-in-band=true"),
        );
    }
    for port in &bridge.vlan_ports {
        let problem = format!(
            "Port {port} of bridge {name} has a tag or trunks, which keep nobody apart under a controller. Tag on the hosts, or add rules."
        );
        report.add(
            "vlan",
            problem,
            command(["ovs-vsctl", "clear", "Port", port, "tag", "trunks"]),
        );
    }
}

fn check_controllers(bridge: &Bridge, setup: &Setup, report: &mut Report) {
    let owner = setup
        .nodes
        .iter()
        .find(|it| it.switch.is_some() && it.switch == bridge.dpid);
    let mut targets = bridge.targets.clone();
    let mut lacking = Vec::new();
    if let Some((dial, at)) = owner
        .and_then(|it| it.dial.as_ref())
        .and_then(|it| Some((it, address(it)?)))
    {
        // It is dialled by whichever node is master, and need list none.
        let listener = format!("p{}:{}", &dial[..3], at.port());
        if !targets
            .iter()
            .any(|it| *it == listener || it.starts_with(&format!("{listener}:")))
        {
            let host = if at.is_ipv6() {
                format!("[{}]", at.ip())
            } else {
                at.ip().to_string()
            };
            lacking.push(format!("{listener}:{host}"));
        }
    } else {
        let is_in_reach = |it: &&NodeSetup| {
            remote_host(it).is_none()
                || address(&it.openflow).is_some_and(|it| !it.ip().is_loopback())
        };
        for node in setup.nodes.iter().filter(is_in_reach) {
            targets.retain(|it| !is_aimed_at(it, node) || it[..3] == node.openflow[..3]);
            if !targets.iter().any(|it| is_aimed_at(it, node)) {
                lacking.push(node.openflow.clone());
            }
        }
    }
    if !lacking.is_empty() {
        let problem = format!(
            "Bridge {} does not list {}, so not every node can be its master.",
            bridge.name,
            lacking.join(", ")
        );
        let words = ["ovs-vsctl", "set-controller", &bridge.name].map(String::from);
        report.add(
            "controller",
            problem,
            command(words.into_iter().chain(targets).chain(lacking)),
        );
    }
}

fn check_dpids(
    ours: &[&Bridge],
    all: &[Bridge],
    setup: &Setup,
    patient: Option<&Patient>,
    report: &mut Report,
) {
    let served: Vec<PortView> = patient
        .and_then(|it| it.client.get("ports", &()).ok())
        .unwrap_or_default();
    let in_fleet = served.iter().map(|it| it.switch);
    let mut taken: BTreeSet<_> = all
        .iter()
        .filter_map(|it| it.dpid)
        .chain(in_fleet)
        .collect();
    // Most likely it was meant to have that of one of this machine's nodes.
    let meant: Vec<_> = setup
        .nodes
        .iter()
        .filter(|it| remote_host(it).is_none())
        .filter_map(|it| it.switch)
        .collect();
    let unnamed = (1..)
        .map(Dpid)
        .filter(|&it| setup.nodes.iter().all(|node| node.switch != Some(it)));
    let mut free = meant
        .into_iter()
        .chain(unnamed)
        .filter(|&it| taken.insert(it));
    let mut another = || {
        format!(
            "other_config:datapath-id={}",
            free.next().expect("there are many")
        )
    };

    let (mut first, mut found) = (BTreeMap::new(), BTreeSet::new());
    // The one that is being served keeps its dpid.
    let mut ours = ours.to_vec();
    ours.sort_by_key(|bridge| {
        !served
            .iter()
            .any(|it| Some(it.switch) == bridge.dpid && bridge.ports.contains(&it.name.to_string()))
    });
    for (bridge, dpid) in ours.iter().filter_map(|it| Some((it, it.dpid?))) {
        if let Some(other) = first.insert(dpid, &bridge.name) {
            found.insert(dpid);
            report.add(
                "dpid",
                format!(
                    "Bridges {other} and {} both have the dpid {dpid}.",
                    bridge.name
                ),
                set(bridge, &another()),
            );
        }
    }
    for complaint in patient.into_iter().flat_map(|it| &it.status.complaints) {
        if let Complaint::DuplicateDpid { from, dpid } = complaint
            && let Ok(from) = from.parse::<SocketAddr>()
            && found.insert(*dpid)
        {
            let problem = format!(
                "The switch at {} was refused, since a live one has its dpid {dpid}.",
                from.ip()
            );
            match ours.iter().find(|it| it.dpid == Some(*dpid)) {
                // Its twin was here too, and has just been mended.
                _ if is_local(from.ip())
                    && patient.is_some_and(|it| it.status.switches.len() >= ours.len()) => {}
                Some(bridge) => report.add("dpid", problem, set(bridge, &another())),
                None => report.add(
                    "dpid",
                    problem,
                    command(["ssh", &from.ip().to_string(), "greylag", "doctor"]),
                ),
            }
        }
    }
}
