//! os-ken's OpenFlow 1.4 test packets, each of which lies beside its decoding as JSON.

use std::fs;
use std::net::{Ipv4Addr, Ipv6Addr};

use base64::prelude::{BASE64_STANDARD, Engine};
use greylag::wire::frame::Mac;
use greylag::wire::openflow::*;
use serde_json::{Value, json};

use crate::support::test_data;

/// os-ken's names for the basic fields, by number.
const FIELD_NAMES: &str = "in_port in_phy_port metadata eth_dst eth_src eth_type vlan_vid vlan_pcp ip_dscp ip_ecn \
    ip_proto ipv4_src ipv4_dst tcp_src tcp_dst udp_src udp_dst sctp_src sctp_dst icmpv4_type icmpv4_code arp_op \
    arp_spa arp_tpa arp_sha arp_tha ipv6_src ipv6_dst ipv6_flabel icmpv6_type icmpv6_code ipv6_nd_target ipv6_nd_sll \
    ipv6_nd_tll mpls_label mpls_tc mpls_bos pbb_isid tunnel_id ipv6_exthdr - pbb_uca";
const MODELLED_ACTIONS: [&str; 6] = [
    "Output", "PushVlan", "PopVlan", "SetQueue", "Group", "SetField",
];

/// A file's name, its bytes and, if it has one, its decoding.
type Packet = (String, Vec<u8>, Option<Value>);

fn packets() -> Option<Vec<Packet>> {
    let paths = fs::read_dir(test_data("openflow/of14")?)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let packets = paths
        .filter(|path| {
            path.extension()
                .is_some_and(|extension| extension == "packet")
        })
        .map(|path| {
            let json = fs::read(path.with_extension("packet.json"))
                .ok()
                .map(|text| serde_json::from_slice(&text).unwrap());
            (path.display().to_string(), fs::read(&path).unwrap(), json)
        });
    Some(packets.collect())
}

#[test]
fn every_packet_comes_back_byte_for_byte() {
    let Some(packets) = packets() else { return };
    assert_eq!(packets.len(), 73);
    for (name, bytes, _) in packets {
        let (header, message) =
            Message::decode(&bytes).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(
            message.to_vec(header.version, header.xid).unwrap(),
            bytes,
            "{name}"
        );
    }
}

#[test]
fn modelled_packets_agree_with_their_json() {
    let Some(packets) = packets() else { return };
    let mut compared = 0;
    for (name, bytes, theirs) in packets {
        if let (Some(ours), Some(theirs)) = (describe(Message::decode(&bytes).unwrap().1), theirs) {
            assert_eq!(ours, simplify(theirs), "{name}");
            compared += 1;
        }
    }
    assert_eq!(compared, 35);
}

/// Drops class names and lengths, and all but the type of what the codec only carries.
fn simplify(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(simplify).collect(),
        Value::Object(wrapper) => {
            let (class, mut body) = wrapper.into_iter().next().unwrap();
            let is_carried = match class.split_once("Action") {
                Some(("OFP" | "NX", action)) => !MODELLED_ACTIONS.contains(&action),
                _ => class.contains("Experimenter") || class.contains("Optical"),
            };
            if is_carried {
                return json!({"type": body["type"]});
            }
            if class == "OXMTlv" {
                return json!([body["field"], number(&body["value"]), number(&body["mask"])]);
            }
            let body = std::mem::take(body.as_object_mut().unwrap()).into_iter();
            let kept = body.filter(|(key, value)| {
                !["len", "length", "actions_len"].contains(&&**key) && !value.is_null()
            });
            kept.map(|(key, value)| (key, simplify(value))).collect()
        }
        plain => plain,
    }
}

/// A field's value in decimal, however os-ken prints it.
fn number(value: &Value) -> Option<String> {
    let Some(text) = value.as_str() else {
        return value.as_u64().map(|number| number.to_string());
    };
    let mac = text.parse::<Mac>().map(|mac| u128::from(mac.to_u64()));
    let ipv4 = mac.or_else(|_| {
        text.parse::<Ipv4Addr>()
            .map(|address| address.to_bits().into())
    });
    Some(
        ipv4.unwrap_or_else(|_| text.parse::<Ipv6Addr>().unwrap().to_bits())
            .to_string(),
    )
}

fn describe(message: Message<'_>) -> Option<Value> {
    let base64 = |data: &[u8]| BASE64_STANDARD.encode(data);
    Some(match message {
        Message::Hello(hello) => {
            let versions: Vec<_> = hello
                .bitmap()
                .unwrap()
                .iter()
                .map(|version| version.0)
                .collect();
            json!({"elements": [{"type": 1, "versions": versions}]})
        }
        Message::Error(ErrorMessage {
            code: ErrorCode { kind: 0xffff, code },
            data,
        }) => {
            let (experimenter, data) = data.split_first_chunk().unwrap();
            json!({"type": 0xffff, "exp_type": code, "experimenter": u32::from_be_bytes(*experimenter), "data": base64(data)})
        }
        Message::Error(error) => {
            json!({"type": error.code.kind, "code": error.code.code, "data": base64(error.data)})
        }
        Message::EchoRequest([]) => json!({}),
        Message::EchoRequest(data) | Message::EchoReply(data) => json!({"data": base64(data)}),
        Message::FeaturesRequest
        | Message::GetConfigRequest
        | Message::BarrierRequest
        | Message::BarrierReply
        | Message::GetAsyncRequest => json!({}),
        Message::FeaturesReply(features) => json!({
            "datapath_id": features.dpid.0, "n_buffers": features.buffers, "n_tables": features.tables,
            "auxiliary_id": features.auxiliary_id, "capabilities": features.capabilities,
        }),
        Message::GetConfigReply(config) | Message::SetConfig(config) => {
            json!({"flags": config.flags, "miss_send_len": config.miss_send_len})
        }
        Message::PacketIn(packet) => json!({
            "buffer_id": packet.buffer_id, "total_len": packet.total_len, "reason": packet.reason.0,
            "table_id": packet.table, "cookie": packet.cookie, "match": fields(packet.fields),
            "data": base64(packet.data),
        }),
        Message::PacketOut(packet) => json!({
            "buffer_id": packet.buffer_id, "in_port": packet.in_port.0, "actions": actions(packet.actions),
            "data": base64(packet.data),
        }),
        Message::FlowMod(flow) => json!({
            "cookie": flow.cookie, "cookie_mask": flow.cookie_mask, "table_id": flow.table,
            "command": flow.command.0, "idle_timeout": flow.idle_timeout, "hard_timeout": flow.hard_timeout,
            "priority": flow.priority, "buffer_id": flow.buffer_id, "out_port": flow.out_port.0,
            "out_group": flow.out_group, "flags": flow.flags, "importance": flow.importance,
            "match": fields(flow.fields), "instructions": instructions(flow.instructions),
        }),
        Message::FlowRemoved(flow) => json!({
            "cookie": flow.cookie, "priority": flow.priority, "reason": flow.reason.0, "table_id": flow.table,
            "duration_sec": flow.duration_sec, "duration_nsec": flow.duration_nsec,
            "idle_timeout": flow.idle_timeout, "hard_timeout": flow.hard_timeout,
            "packet_count": flow.packets, "byte_count": flow.bytes, "match": fields(flow.fields),
        }),
        Message::PortStatus(status) => {
            json!({"reason": status.reason.0, "desc": port(status.port)})
        }
        Message::RoleRequest(role) | Message::RoleReply(role) => {
            json!({"role": role.role as u32, "generation_id": role.generation.0})
        }
        Message::RoleStatus(status) => json!({
            "role": status.role as u32, "reason": status.reason.0, "generation_id": status.generation.0,
            "properties": properties(status.properties),
        }),
        Message::GetAsyncReply(config) | Message::SetAsync(config) => {
            let masks = AsyncKind::ALL
                .map(|kind| [Role::Slave, Role::Master].map(|role| config.get(kind, role)));
            let masks = masks
                .as_flattened()
                .iter()
                .enumerate()
                .map(|(kind, mask)| json!({"type": kind, "mask": mask}));
            let others = config
                .other_properties()
                .map(|(kind, _)| json!({"type": kind}));
            json!({"properties": Value::from_iter(masks.chain(others))})
        }
        Message::DescRequest => json!({"type": 0, "flags": 0}),
        Message::DescReply(desc) => json!({"type": 0, "flags": 0, "body": {
            "mfr_desc": desc.manufacturer.to_string(), "hw_desc": desc.hardware.to_string(),
            "sw_desc": desc.software.to_string(), "serial_num": desc.serial.to_string(),
            "dp_desc": desc.datapath.to_string(),
        }}),
        Message::FlowStatsRequest(request) => json!({
            "type": 1, "flags": 0, "table_id": request.table, "out_port": request.out_port.0,
            "out_group": request.out_group, "cookie": request.cookie, "cookie_mask": request.cookie_mask,
            "match": fields(request.fields),
        }),
        Message::FlowStatsReply { flows, more } => {
            json!({"type": 1, "flags": u16::from(more), "body": Value::from_iter(flows.iter().map(flow_stats))})
        }
        Message::PortDescRequest => json!({"type": 13, "flags": 0}),
        Message::PortDescReply { ports, more } => {
            json!({"type": 13, "flags": u16::from(more), "body": Value::from_iter(ports.iter().map(port))})
        }
        Message::BundleControl(control) => json!({
            "bundle_id": control.bundle, "type": control.command.0, "flags": control.flags,
            "properties": properties(control.properties),
        }),
        Message::BundleAdd(add) => json!({
            "bundle_id": add.bundle, "flags": add.flags, "properties": properties(add.properties),
            "message": describe(Message::decode(add.message).unwrap().1),
        }),
        Message::Other { .. } => return None,
    })
}

fn flow_stats(flow: FlowStats<'_>) -> Value {
    json!({
        "table_id": flow.table, "duration_sec": flow.duration_sec, "duration_nsec": flow.duration_nsec,
        "priority": flow.priority, "idle_timeout": flow.idle_timeout, "hard_timeout": flow.hard_timeout,
        "flags": flow.flags, "importance": flow.importance, "cookie": flow.cookie,
        "packet_count": flow.packets, "byte_count": flow.bytes, "match": fields(flow.fields),
        "instructions": instructions(flow.instructions),
    })
}

fn port(port: Port<'_>) -> Value {
    let ethernet = port.ethernet.map(|ethernet| {
        json!({
            "type": 0, "curr": ethernet.current, "advertised": ethernet.advertised,
            "supported": ethernet.supported, "peer": ethernet.peer, "curr_speed": ethernet.current_speed,
            "max_speed": ethernet.max_speed,
        })
    });
    json!({
        "port_no": port.number.0, "hw_addr": port.mac.to_string(), "name": port.name.to_string(),
        "config": port.config, "state": port.state,
        "properties": Value::from_iter(ethernet.into_iter().chain(properties(port.properties))),
    })
}

fn properties(mut bytes: &[u8]) -> Vec<Value> {
    let mut kinds = Vec::new();
    while let &[a, b, c, d, ..] = bytes {
        kinds.push(json!({"type": u16::from_be_bytes([a, b])}));
        bytes = &bytes[usize::from(u16::from_be_bytes([c, d])).next_multiple_of(8)..];
    }
    kinds
}

fn field(field: Field<'_>) -> Value {
    let decimal = |bytes: &[u8]| {
        bytes
            .iter()
            .fold(0, |number, &byte| number << 8 | u128::from(byte))
            .to_string()
    };
    match FIELD_NAMES
        .split(' ')
        .nth(field.id.0.wrapping_sub(FieldId::IN_PORT.0) as usize)
    {
        Some(name) => json!([name, decimal(field.value), field.mask.map(decimal)]),
        None => json!([
            format!("field_{}", field.id.0),
            decimal(field.value),
            field.mask.map(decimal)
        ]),
    }
}

fn fields(fields: Match<'_>) -> Value {
    json!({"type": 1, "oxm_fields": Value::from_iter(fields.iter().map(field))})
}

fn actions(actions: Actions<'_>) -> Value {
    Value::from_iter(actions.iter().map(|action| match action {
        Action::Output { port, max_len } => json!({"type": 0, "port": port.0, "max_len": max_len}),
        Action::PushVlan { tpid } => json!({"type": 17, "ethertype": tpid}),
        Action::PopVlan => json!({"type": 18}),
        Action::SetQueue(queue) => json!({"type": 21, "queue_id": queue}),
        Action::Group(group) => json!({"type": 22, "group_id": group}),
        Action::SetField(set) => json!({"type": 25, "field": field(set)}),
        Action::Other { kind, .. } => json!({"type": kind}),
    }))
}

fn instructions(instructions: Instructions<'_>) -> Value {
    Value::from_iter(instructions.iter().map(|instruction| match instruction {
        Instruction::GotoTable(table) => json!({"type": 1, "table_id": table}),
        Instruction::WriteMetadata { value, mask } => {
            json!({"type": 2, "metadata": value, "metadata_mask": mask})
        }
        Instruction::WriteActions(list) => json!({"type": 3, "actions": actions(list)}),
        Instruction::ApplyActions(list) => json!({"type": 4, "actions": actions(list)}),
        Instruction::ClearActions => json!({"type": 5, "actions": []}),
        Instruction::Meter(meter) => json!({"type": 6, "meter_id": meter}),
        Instruction::Other { kind, .. } => json!({"type": kind}),
    }))
}
