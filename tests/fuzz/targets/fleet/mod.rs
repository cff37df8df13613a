//! Sequences of valid messages against whole nodes.
//!
//! The input chooses a small fleet, and then what happens to it. The nodes talk to each other and to
//! emulated switches as ever, so a forged message meets them in any state that they can be in.

mod choices;
mod connection;
mod controller;
mod forge_openflow;
mod forge_peer;
mod peers;
pub mod rig;
pub mod vary;

use std::time::Duration;

use greylag::election::{Election, NodeId};
use greylag::forwarding::Rule;
use greylag::lab::network::{HostId, LinkState, Network};
use greylag::lab::sim::{Control, Layout, dpid, node_id};
use greylag::lab::topology::Topology;
use greylag::node::{Lead, Node};
use greylag::wire::frame::Vlan;
use serde_json::json;

use self::choices::Choices;
use self::forge_openflow::{host_frame, mac};
use self::rig::Rig;
use self::vary::Vary;
use super::Target;

pub const NODE: Target = Target {
    name: "node",
    check: |bytes| play(bytes, false),
    samples,
};

pub const RELAY: Target = Target {
    name: "relay",
    check: |bytes| play(bytes, true),
    samples,
};

/// Any bytes are a valid input.
fn samples() -> Vec<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(1);
    let sample = |length| (0..length).map(|_| random.u8(..)).collect();
    (32..=2048).step_by(32).map(sample).collect()
}

fn play(bytes: &[u8], is_relay: bool) {
    let choices = &mut Choices(bytes);
    let mut rig = Rig::new(layout(choices), is_relay);
    rig.run_for(Duration::from_millis(choices.of(&[700, 700, 300, 0])));
    while !choices.0.is_empty() {
        act(&mut rig, choices);
    }
    rig.run_for(Duration::from_millis(600));
    for platform in 0..rig.layout.platforms() {
        rig.with_node(platform, show);
    }
}

fn layout(choices: &mut Choices) -> Layout {
    let topology = choices.of(&[Topology::line(2), Topology::line(3), Topology::full_mesh(3)]);
    let control = choices.of(&[
        Control::Flat,
        Control::Narrowed,
        Control::Mesh,
        Control::Radio,
    ]);
    Layout {
        election: choices.of(&Election::ALL),
        // With little capacity, a few frames split the fleet into domains.
        capacities: vec![choices.of(&[1e6, 2.0]); topology.nodes.len()],
        pair: choices.of(&[None, None, Some([0, 1])]),
        ..Layout::new(topology, control)
    }
}

fn act(rig: &mut Rig, choices: &mut Choices) -> Option<()> {
    let platform = choices.below(rig.layout.platforms());
    match choices.below(32) {
        0 => rig.run_for(Duration::from_millis(choices.of(&[100, 100, 300, 1100]))),
        1..6 => rig.run_for(Duration::from_millis(choices.of(&[0, 1, 1, 5, 30]))),
        6..14 => forge_openflow::forge(rig, choices)?,
        14..22 => forge_peer::forge(rig, choices)?,
        22..26 => rig.with_network(|it, now| it.send(now, HostId(platform), &host_frame(choices))),
        26..29 => fail(rig, platform, choices)?,
        _ => operate(rig, platform, choices)?,
    }
    Some(())
}

fn fail(rig: &mut Rig, platform: usize, choices: &mut Choices) -> Option<()> {
    let other = choices.below(rig.layout.platforms());
    match choices.below(10) {
        0 => rig.close(*choices.among(rig.connections.keys())?),
        1 => choices.among(rig.connections.values_mut())?.is_muted ^= true,
        2 => {
            let id = rig.accept(platform, dpid(other))?;
            rig.connections.get_mut(&id)?.is_muted = choices.flag();
        }
        3 => rig.is_cut[platform] ^= true,
        4 => {
            rig.stop(platform);
            rig.with_node(other, |node, now| node.peer_died(now, node_id(platform)))?;
        }
        5 => rig.start(platform),
        6 => rig.with_network(|it, _| it.restart_switch(dpid(platform))),
        // Every process stalls.
        7 => rig.now += Duration::from_secs(choices.of(&[1, 6, 31, 400, 4000])),
        _ => {
            let is_radio = rig.layout.control == Control::Radio;
            rig.with_network(|it, _| _ = set_link(it, is_radio, choices));
        }
    }
    Some(())
}

fn set_link(network: &mut Network, is_radio: bool, choices: &mut Choices) -> Option<()> {
    let (a, b, _) = choices.among(Vec::from_iter(network.links()).into_iter())?;
    let state = choices.of(&[LinkState::Down, LinkState::Silent, LinkState::Up]);
    match is_radio {
        true => network.set_radio_link(a, b, state),
        false => network.set_link(a, state),
    }
    Some(())
}

/// What a person does through the API, or to the fleet file.
fn operate(rig: &mut Rig, platform: usize, choices: &mut Choices) -> Option<()> {
    let (choice, number) = (choices.below(12), choices.number());
    if choice == 0 {
        rig.layout.leads[platform] = choices.of(&[Lead::Prefer, Lead::Never, Lead::Auto]);
        let settings = rig.settings(platform, 0);
        return rig.with_node(platform, |node, now| node.reconfigure(now, &settings));
    }
    rig.with_node(platform, |node, now| match choice {
        1 | 2 => _ = node.hand_over(now, (number > 0).then_some(NodeId(number as u16))),
        3 => node.leave(now),
        4 => _ = node.switch_over(now),
        5 => _ = node.note(now, "a note"),
        6 => _ = node.ask_flows(now, dpid(platform), number as usize),
        7 => {
            let hosts = [mac(choices), mac(choices)];
            _ = node.forwarding().map(|it| it.path(Vlan::UNTAGGED, hosts));
        }
        8 => show(node, now),
        _ => _ = node.set_rule(now, choices.of(&["a", "b"]), rule(choices).as_ref()),
    })
}

fn rule(choices: &mut Choices) -> Option<Rule> {
    let rules = [
        json!({ "action": "drop", "protocol": "tcp", "dst_port": 80, "vlan": 0 }),
        json!({ "action": "allow", "src_ip": "10.0.0.0/8", "priority": 200 }),
        json!({ "action": "limit", "rate": "1mbit", "src_mac": HostId(0).mac() }),
        json!({ "action": "output", "switch": 1, "in_port": 1, "output": [2] }),
    ];
    serde_json::from_value(choices.of(&rules).varied(choices)).ok()
}

/// Asks for all that the API shows.
fn show(node: &mut Node, now: std::time::Instant) {
    let inventory = node
        .forwarding()
        .map(|it| (it.ports(None), Vec::from_iter(it.hosts(None))));
    let views = (
        node.status(),
        node.overview(now),
        node.rules(None),
        inventory,
    );
    serde_json::to_vec(&views).expect("the API can show it");
}
