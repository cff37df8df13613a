//! What may be wrong with a running node, and between it and the others.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::time::Duration;

use super::{Patient, Report, command, remote_host};
use crate::cli::spaced;
use crate::cli::target::Target;
use crate::daemon::http::{NodeSetup, Setup};
use crate::node::{Complaint, ControllerState, Status};

const CONNECT_PATIENCE: Duration = Duration::from_secs(1);

fn text(path: Option<&Path>) -> String {
    path.map(|it| it.display().to_string()).unwrap_or_default()
}

/// A command to be run on a node's machine.
fn on(node: &NodeSetup, words: &[&str]) -> String {
    match remote_host(node) {
        Some(host) => command(["ssh", &host.to_string(), &command(words)]),
        None => command(words),
    }
}

pub fn start_command(setup: &Setup, node: &NodeSetup) -> String {
    let id = node.id.to_string();
    match remote_host(node) {
        Some(_) => on(node, &["systemctl", "start", &format!("greylag@{id}")]),
        None => command([
            "greylag",
            "run",
            "--config",
            &text(setup.file.as_deref()),
            "--node",
            &id,
        ]),
    }
}

fn reload_command(node: &NodeSetup, target: &Target) -> String {
    let Some(url) = &node.url else {
        return on(
            node,
            &["systemctl", "reload", &format!("greylag@{}", node.id)],
        );
    };
    let files = [
        ("--token-file", &target.token_file),
        ("--ca-file", &target.ca_file),
    ];
    let files: Vec<_> = files
        .iter()
        .filter_map(|(option, path)| Some(format!("{option}={}", path.as_ref()?.display())))
        .collect();
    let words = ["greylag", "reload", "--only", "--http", url]
        .into_iter()
        .chain(files.iter().map(String::as_str));
    on(node, &words.collect::<Vec<_>>())
}

/// What a node says of its own files, if it can be asked from here.
fn setup_of(patient: &Patient, node: &NodeSetup) -> Option<Setup> {
    let is_own_loopback = |url: &&String| {
        remote_host(node).is_some() && (url.contains("//127.") || url.contains("//[::1]"))
    };
    patient
        .client
        .at(node.url.as_ref().filter(|it| !is_own_loopback(it))?)
        .get("config", &())
        .ok()
}

pub fn examine(patient: &Patient, target: &Target, report: &mut Report) {
    let Patient { status, setup, .. } = patient;
    let own = setup
        .nodes
        .iter()
        .find(|it| it.id == status.node)
        .expect("a node is in its own file");
    report
        .notes
        .push(format!("Asked node {} at {}.", own.id, patient.client));
    check_itself(status, setup, report);
    if !status.key_awaited.is_empty() {
        let problem = format!(
            "The new key is not in use, since node {} has the old one. Copy the key file there first.",
            spaced(&status.key_awaited)
        );
        let awaited = setup
            .nodes
            .iter()
            .filter(|it| status.key_awaited.contains(&it.id));
        report.add(
            "key",
            problem,
            awaited
                .map(|it| reload_command(it, target))
                .collect::<Vec<_>>()
                .join(" && "),
        );
    }

    let senders = status.complaints.iter().filter_map(|it| match it {
        Complaint::WrongKey { from } => from.parse::<SocketAddr>().ok(),
        Complaint::DuplicateDpid { .. } => None,
    });
    let senders: Vec<_> = senders.collect();
    let unreached = setup
        .nodes
        .iter()
        .filter(|it| status.unreachable.contains(&it.id));
    let (miskeyed, silent): (Vec<_>, Vec<_>) =
        unreached.partition(|node| senders.iter().any(|&it| Some(it) == node.peer));
    match miskeyed[..] {
        // It is this node that differs from all the rest.
        [first, _, ..] if status.neighbours.is_empty() => {
            check_key(patient, [first, own], target, report)
        }
        _ => miskeyed
            .iter()
            .for_each(|it| check_key(patient, [own, it], target, report)),
    }
    // A mesh's nodes hail from addresses that no file has.
    for sender in senders
        .iter()
        .filter(|it| matches!(it, SocketAddr::V6(it) if it.ip().is_unicast_link_local()))
    {
        let key = text(setup.key_file.as_deref());
        let problem =
            format!("The node at {sender} has another key. Copy this one to it, and reload it.");
        let host = sender.to_string();
        let (host, _) = host.rsplit_once(':').expect("it has a port");
        report.add(
            "key",
            problem,
            command(["scp", &key, &format!("{host}:{key}")]),
        );
    }
    std::thread::scope(|scope| {
        let probes: Vec<_> = silent
            .iter()
            .map(|node| scope.spawn(|| diagnose(patient, node, target)))
            .collect();
        for (problem, fix) in probes
            .into_iter()
            .filter_map(|it| it.join().expect("probing does not panic"))
        {
            report.add("peer", problem, fix);
        }
    });
}

fn check_itself(status: &Status, setup: &Setup, report: &mut Report) {
    if let Some(error) = &status.reload_error {
        let fix = command(["greylag", "check", &text(setup.file.as_deref())]);
        report.add(
            "reload",
            format!("The last reload was refused: {error}"),
            fix,
        );
    }
    if let Some(state @ (ControllerState::Down | ControllerState::Frozen)) = status.controller {
        let problem = format!(
            "The relayed controller is {}, so this node does not stand for election. Start it, at the node's `relay` address.",
            crate::cli::word(&state)
        );
        report.add(
            "relay",
            problem,
            "ss --listening --tcp --processes".to_owned(),
        );
    }
    if !status.other_rules.is_empty() {
        let problem = format!(
            "Node {} has other rules in its fleet file, so a failover would change what is enforced. Make the files alike first.",
            spaced(&status.other_rules)
        );
        report.add("rule", problem, "greylag reload".to_owned());
    }
    if let Some(master) = status
        .master
        .filter(|it| !status.members.contains(it) && setup.nodes.iter().all(|node| node.id != *it))
    {
        let problem = format!(
            "Node {master} is not in the fleet file, yet holds the switches, and gets no new rules. Stop it."
        );
        report.add("peer", problem, format!("systemctl stop greylag@{master}"));
    }
    if status.rules.rejected > 0 {
        report.add(
            "rule",
            format!(
                "Switches have rejected {} of the rules.",
                status.rules.rejected
            ),
            "greylag rule list".to_owned(),
        );
    }
}

fn check_key(
    patient: &Patient,
    [right, wrong]: [&NodeSetup; 2],
    target: &Target,
    report: &mut Report,
) {
    let place = |node: &NodeSetup| {
        let theirs = setup_of(patient, node).and_then(|it| it.key_file);
        let path = text(theirs.as_deref().or(patient.setup.key_file.as_deref()));
        remote_host(node).map_or(path.clone(), |host| {
            format!(
                "{}:{path}",
                SocketAddr::from((host, 0))
                    .to_string()
                    .trim_end_matches(":0")
            )
        })
    };
    let is_local = [right, wrong].iter().all(|it| remote_host(it).is_none());
    let first = match [right, wrong].map(place) {
        // The file has changed since one of the two read it.
        [from, to] if from == to => reload_command(right, target),
        [from, to] => command([if is_local { "cp" } else { "scp" }, &from, &to]),
    };
    let problem = format!(
        "Node {} has another key than node {}, so each ignores the other.",
        wrong.id, right.id
    );
    report.add(
        "key",
        problem,
        format!("{first} && {}", reload_command(wrong, target)),
    );
}

/// Why a node is out of reach, and the fix.
fn diagnose(patient: &Patient, node: &NodeSetup, target: &Target) -> Option<(String, String)> {
    let (id, peer, own) = (node.id, node.peer?, patient.status.node);
    let show_firewall = on(node, &["nft", "list", "ruleset"]);
    Some(
        match TcpStream::connect_timeout(&peer, CONNECT_PATIENCE).map_err(|it| it.kind()) {
            Err(ErrorKind::ConnectionRefused) => (
                format!("Node {id} is not running: nothing listens at {peer}."),
                start_command(&patient.setup, node),
            ),
            Err(error) => (
                format!(
                    "Node {id} cannot be reached at {peer}: {error}. Its machine is off, or a route or a firewall is in the way of UDP and TCP."
                ),
                format!(
                    "{}; {show_firewall}",
                    command(["ip", "route", "get", &peer.ip().to_string()])
                ),
            ),
            Ok(_)
                if setup_of(patient, node)
                    .is_some_and(|it| it.nodes.iter().all(|it| it.id != own)) =>
            {
                (
                    format!("Node {id} runs with a fleet file that does not list node {own}."),
                    reload_command(node, target),
                )
            }
            Ok(_) => (
                format!(
                    "Node {id} listens at {peer}, but no hello gets through. It is frozen, `neighbours` cuts it off, it started with a key that is not yet in use, or a firewall drops UDP."
                ),
                show_firewall,
            ),
        },
    )
}
