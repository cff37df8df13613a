//! Well-formed OpenFlow messages that no switch or controller sent, in any order.

use std::sync::LazyLock;

use greylag::lab::network::{HostId, TestFrame};
use greylag::wire::beacon::{BEACON_GROUP, Probe, encode_heartbeat};
use greylag::wire::frame::{Mac, Vlan};
use greylag::wire::openflow::*;
use greylag::wire::peer::Key;
use greylag::wire::peer::proto::Heartbeat;

use super::choices::Choices;
use super::connection::Connection;
use super::rig::Rig;
use super::vary::Vary;
use crate::targets::openflow::messages;
use crate::targets::samples::VERSIONS;

static SAMPLES: LazyLock<[Vec<Vec<u8>>; 2]> = LazyLock::new(|| VERSIONS.map(messages));

pub fn forge(rig: &mut Rig, choices: &mut Choices) -> Option<()> {
    let id = *choices.among(rig.connections.keys())?;
    for _ in 0..=choices.below(3) {
        let connection = rig.connections.get(&id)?;
        let mut bytes = match connection.switch {
            Some(_) => from_switch(connection, &rig.peers.key, choices)?,
            None => from_controller(connection.version, choices)?,
        };
        if choices.rarely() {
            poke(&mut bytes, choices);
        }
        if !is_well_formed(&bytes) {
            return None;
        }
        rig.tell(id, &bytes);
    }
    Some(())
}

/// The relay passes a bundled message on as it came, so that must be well-formed too.
fn is_well_formed(bytes: &[u8]) -> bool {
    match Message::decode(bytes) {
        Ok((_, Message::BundleAdd(add))) => {
            add.message[0] == bytes[0] && is_well_formed(add.message)
        }
        decoded => decoded.is_ok(),
    }
}

/// Overwrites some field of the body with a number.
fn poke(bytes: &mut [u8], choices: &mut Choices) {
    let (size, number) = (choices.of(&[1, 2, 4, 8]), choices.number().to_be_bytes());
    if let Some(field) = choices.among(bytes[Header::LENGTH..].chunks_exact_mut(size)) {
        field.copy_from_slice(&number[8 - size..]);
    }
}

fn sample(version: Version, choices: &mut Choices) -> Vec<u8> {
    let mut bytes = choices.of(&SAMPLES[usize::from(version == Version::V1_4)]);
    (0..choices.below(3)).for_each(|_| poke(&mut bytes, choices));
    bytes
}

fn from_controller(version: Version, choices: &mut Choices) -> Option<Vec<u8>> {
    let (bundle, flags, properties) = (choices.below(2) as u32, BundleControl::ATOMIC, &[][..]);
    let (xid, sample) = (choices.number() as u32, sample(version, choices));
    let message = match choices.below(6) {
        0..3 => Message::decode(&sample).ok()?.1,
        3 => Message::FlowMod(FlowMod::delete(Match::ANY)),
        4 => Message::BundleAdd(BundleAdd {
            bundle,
            flags,
            message: Message::decode(&sample).ok().map(|_| &sample)?,
            properties,
        }),
        _ => Message::BundleControl(BundleControl {
            bundle,
            command: BundleCommand(choices.below(9) as u16),
            flags,
            properties,
        }),
    };
    message.to_vec(version, xid).ok()
}

fn from_switch(connection: &Connection, key: &Key, choices: &mut Choices) -> Option<Vec<u8>> {
    let (version, request) = (
        connection.version,
        choices.among(connection.requests.iter())?,
    );
    let xid = Header::decode(request).unwrap().xid;
    let role_xid = connection.role_request.unwrap_or(xid);
    let encode = |xid, message: Message| message.to_vec(version, xid).ok();
    match choices.below(16) {
        0 => encode(xid, Message::Hello(Hello::offering(Versions::SUPPORTED))),
        1 => {
            let features = Features {
                dpid: Dpid(choices.number()),
                ..Features::default()
            };
            encode(xid, Message::FeaturesReply(features))
        }
        2 => {
            let mut ports: Vec<_> = (0..choices.below(4)).map(|_| port(choices)).collect();
            if choices.rarely() {
                // As many as a message of 1.4 holds, or one of 1.3.
                ports.resize(choices.of(&[909, 1023]), port(choices));
            }
            let (ports, more) = (List::new(&ports), choices.rarely());
            encode(xid, Message::PortDescReply { ports, more })
        }
        3 => encode(role_xid, Message::RoleReply(role(choices))),
        4 => {
            let RoleMessage { role, generation } = role(choices);
            let status = RoleStatus {
                role,
                reason: RoleReason::MASTER_REQUEST,
                generation,
                properties: &[],
            };
            encode(0, Message::RoleStatus(status))
        }
        5 | 6 => {
            let (reason, port) = (PortReason(choices.below(4) as u8), port(choices));
            encode(0, Message::PortStatus(PortStatus { reason, port }))
        }
        7 => {
            let (kind, code) = (choices.below(18) as u16, choices.below(12) as u16);
            let other = ErrorCode { kind, code };
            let code = choices.of(&[
                other,
                ErrorCode::IS_SLAVE,
                ErrorCode::ROLE_STALE,
                ErrorCode::TABLE_FULL,
            ]);
            let error = Message::Error(ErrorMessage::refusing(code, request));
            encode(choices.of(&[xid, role_xid]), error)
        }
        8 => encode(xid, Message::EchoReply(&choices.number().to_be_bytes())),
        9 => encode(xid, Message::decode(&sample(version, choices)).ok()?.1),
        10 | 11 => about_own_flow(connection, xid, choices),
        _ => {
            let ports = [
                1,
                2,
                3,
                4,
                0,
                PortNo::CONTROLLER.0,
                PortNo::LOCAL.0,
                PortNo::ANY.0,
            ];
            let fields = MatchBuf::new().in_port(PortNo(choices.of(&ports)));
            let frame = frame(key, choices);
            encode(0, Message::PacketIn(PacketIn::miss(fields.view(), &frame)))
        }
    }
}

/// Lists one of the flows that the node has just written, or says that it has gone.
fn about_own_flow(connection: &Connection, xid: u32, choices: &mut Choices) -> Option<Vec<u8>> {
    let flows = connection
        .requests
        .iter()
        .filter_map(|it| match Message::decode(it) {
            Ok((_, Message::FlowMod(flow))) => Some(flow),
            _ => None,
        });
    let flow = choices.among(Vec::from_iter(flows).into_iter())?;
    let FlowMod {
        table,
        priority,
        cookie,
        idle_timeout,
        hard_timeout,
        fields,
        ..
    } = flow;
    let (duration_sec, duration_nsec) = (choices.number() as u32, choices.number() as u32);
    let (packets, bytes) = (choices.number(), 0);
    let listed = [FlowStats {
        table,
        duration_sec,
        duration_nsec,
        priority,
        idle_timeout,
        hard_timeout,
        flags: flow.flags,
        importance: 0,
        cookie,
        packets,
        bytes,
        fields,
        instructions: flow.instructions,
    }];
    let removed = FlowRemoved {
        cookie,
        priority,
        reason: FlowRemovedReason(choices.below(4) as u8),
        table,
        duration_sec,
        duration_nsec,
        idle_timeout,
        hard_timeout,
        packets,
        bytes,
        fields,
    };
    let (flows, more) = (List::new(&listed), choices.flag());
    let message = choices.of(&[
        Message::FlowStatsReply { flows, more },
        Message::FlowRemoved(removed),
    ]);
    let mut bytes = message.to_vec(connection.version, xid).ok()?;
    (0..choices.below(2)).for_each(|_| poke(&mut bytes, choices));
    Some(bytes)
}

fn role(choices: &mut Choices) -> RoleMessage {
    RoleMessage {
        role: choices.of(&[Role::Master, Role::Slave, Role::Equal, Role::NoChange]),
        generation: Generation((choices.number() << 16).wrapping_add(choices.number())),
    }
}

fn port(choices: &mut Choices) -> Port<'static> {
    let name = choices.of(&["eth", "s1-eth2", "s2-eth2", "", "éééééééé"]);
    Port {
        state: u32::from(choices.rarely()) * Port::STATE_LINK_DOWN,
        ..Port::new(PortNo(choices.number() as u32), mac(choices), name)
    }
}

pub fn mac(choices: &mut Choices) -> Mac {
    match choices.rarely() {
        true => choices.of(&[Mac::BROADCAST, BEACON_GROUP, Mac::default()]),
        false => HostId(choices.below(4)).mac(),
    }
}

pub fn host_frame(choices: &mut Choices) -> Vec<u8> {
    let frame = TestFrame::unicast(mac(choices), mac(choices), 0);
    match choices.rarely() {
        true => frame.on(Vlan::tagged(choices.number() as u16)).to_vec(),
        false => frame.to_vec(),
    }
}

fn frame(key: &Key, choices: &mut Choices) -> Vec<u8> {
    let mut frame = match choices.below(4) {
        0 | 1 => host_frame(choices),
        2 => encode_heartbeat(&Heartbeat::plain().varied(choices), key),
        _ => Probe {
            dpid: Dpid(choices.number()),
            port: PortNo(choices.number() as u32),
            boot: choices.number(),
            serial: choices.number(),
        }
        .encode(key),
    };
    if choices.rarely() {
        // The last two fill a PACKET_IN, or nearly.
        frame.resize(choices.of(&[0, 13, 14, 17, 1500, 65_450, 65_493]), 0);
    }
    frame
}
