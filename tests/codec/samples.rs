//! A message of each kind that the codec models.

use greylag::lab::network::TestFrame;
use greylag::wire::frame::{Mac, Vlan};
use greylag::wire::openflow::*;

pub const VERSIONS: [Version; 2] = [Version::V1_3, Version::V1_4];
pub const XID: u32 = 0x2a;

pub struct Sample {
    pub bytes: Vec<u8>,
    /// What `ovs-ofctl` prints of it, in pieces that both versions share.
    pub printed: &'static [&'static str],
}

/// Each is checked to decode to the message that it was made from.
pub fn samples(version: Version) -> Vec<Sample> {
    let mut samples = Vec::new();
    let mut add = |message: Message<'_>, printed| {
        let bytes = message.to_vec(version, XID).unwrap();
        let (header, decoded) = Message::decode(&bytes).unwrap();
        assert_eq!(
            (header.version, header.kind, header.xid),
            (version, message.kind(version), XID)
        );
        assert_eq!(decoded, message);
        samples.push(Sample { bytes, printed });
    };
    add_session_messages(version, &mut add);
    add_port_messages(&mut add);
    add_flow_messages(version, &mut add);
    samples
}

fn add_session_messages(
    version: Version,
    add: &mut impl FnMut(Message<'_>, &'static [&'static str]),
) {
    add(
        Message::Hello(Hello::offering(Versions::SUPPORTED)),
        &["HELLO", "version bitmap: 0x04, 0x05"],
    );
    let incompatible = ErrorMessage {
        code: ErrorCode::HELLO_INCOMPATIBLE,
        data: b"use 1.4",
    };
    add(
        Message::Error(incompatible),
        &["OFPHFC_INCOMPATIBLE", "use 1.4"],
    );
    let barrier = Message::BarrierRequest.to_vec(version, XID).unwrap();
    add(
        Message::Error(ErrorMessage::refusing(ErrorCode::ROLE_STALE, &barrier)),
        &["OFPRRFC_STALE"],
    );
    add(
        Message::Error(ErrorMessage::refusing(ErrorCode::BUNDLE_CLOSED, &barrier)),
        &["OFPBFC_BUNDLE_CLOSED"],
    );
    add(Message::EchoRequest(b"abc"), &["ECHO_REQUEST", "3 bytes"]);
    add(Message::EchoReply(&[]), &["ECHO_REPLY", "0 bytes"]);
    add(Message::FeaturesRequest, &["FEATURES_REQUEST"]);
    let features = Features {
        dpid: Dpid(0xab),
        tables: 3,
        buffers: 4,
        capabilities: 1,
        ..Features::default()
    };
    add(
        Message::FeaturesReply(features),
        &[
            "dpid:00000000000000ab",
            "n_tables:3, n_buffers:4",
            "FLOW_STATS",
        ],
    );
    add(Message::GetConfigRequest, &["GET_CONFIG_REQUEST"]);
    let config = SwitchConfig {
        flags: 1,
        miss_send_len: WHOLE_PACKET,
    };
    add(
        Message::GetConfigReply(config),
        &["GET_CONFIG_REPLY", "frags=drop miss_send_len=65535"],
    );
    add(
        Message::SetConfig(config),
        &["SET_CONFIG", "frags=drop miss_send_len=65535"],
    );
    add(Message::BarrierRequest, &["BARRIER_REQUEST"]);
    add(Message::BarrierReply, &["BARRIER_REPLY"]);

    let claim = RoleMessage {
        role: Role::Master,
        generation: Generation(65537),
    };
    add(
        Message::RoleRequest(claim),
        &["ROLE_REQUEST", "role=primary generation_id=65537"],
    );
    add(
        Message::RoleReply(claim),
        &["ROLE_REPLY", "role=primary generation_id=65537"],
    );
    let deposed = RoleStatus {
        role: Role::Slave,
        reason: RoleReason::MASTER_REQUEST,
        generation: Generation(9),
        properties: &[],
    };
    add(
        Message::RoleStatus(deposed),
        &[
            "ROLE_STATUS",
            "role=secondary generation_id=9 reason=primary_request",
        ],
    );

    let wanted = AsyncConfig::DEFAULT
        .with(
            AsyncKind::PacketIn,
            Role::Master,
            PacketInReason::TABLE_MISS.bit(),
        )
        .with(
            AsyncKind::PacketIn,
            Role::Slave,
            PacketInReason::APPLY_ACTION.bit(),
        )
        .with(AsyncKind::FlowRemoved, Role::Master, 2);
    let printed = &[
        "primary: PACKET_IN: no_match PORT_STATUS: add delete modify FLOW_REMOVED: hard",
        "secondary: PACKET_IN: action PORT",
    ];
    add(Message::GetAsyncRequest, &["GET_ASYNC_REQUEST"]);
    add(Message::GetAsyncReply(wanted), printed);
    add(Message::SetAsync(wanted), printed);

    add(Message::DescRequest, &["DESC request"]);
    let desc = Desc {
        manufacturer: "m".into(),
        hardware: "h".into(),
        software: "s".into(),
        serial: "1".into(),
        datapath: "d".into(),
    };
    add(
        Message::DescReply(desc),
        &["Manufacturer: m Hardware: h Software: s Serial Num: 1 DP Description: d"],
    );
}

fn add_port_messages(add: &mut impl FnMut(Message<'_>, &'static [&'static str])) {
    let ethernet = Some(PortEthernet {
        current_speed: 5000,
        max_speed: 9000,
        ..PortEthernet::default()
    });
    let up = Port {
        ethernet,
        ..Port::new(PortNo(1), Mac::from_u64(6), "eth1")
    };
    let down = Port {
        number: PortNo(2),
        name: "eth2".into(),
        state: Port::STATE_LINK_DOWN,
        ..up
    };
    add(Message::PortDescRequest, &["PORT_DESC request"]);
    add(
        Message::PortDescReply {
            ports: List::new(&[up, down]),
            more: true,
        },
        &[
            "flags=[more]",
            "1(eth1): addr:00:00:00:00:00:06",
            "2(eth2)",
            "5 Mbps now, 9 Mbps max",
        ],
    );
    add(
        Message::PortStatus(PortStatus {
            reason: PortReason::MODIFY,
            port: down,
        }),
        &["MOD: 2(eth2)", "state: LINK_DOWN"],
    );
}

fn add_flow_messages(version: Version, add: &mut impl FnMut(Message<'_>, &'static [&'static str])) {
    const FIELDS: &str = "in_port=1,dl_vlan=10,dl_src=00:00:00:00:00:0a,dl_dst=00:00:00:00:00:0b";
    const INSTRUCTIONS: &str = "actions=pop_vlan,push_vlan:0x8100,set_field:4116->vlan_vid,set_queue:2,IN_PORT,\
        clear_actions,write_actions(CONTROLLER:65535),write_metadata:0x1/0xf,goto_table:4";
    let (src, dst) = (Mac::from_u64(0xa), Mac::from_u64(0xb));
    let fields = MatchBuf::new()
        .in_port(PortNo(1))
        .vlan(Vlan::tagged(10))
        .eth_src(src)
        .eth_dst(dst);
    let retag = ActionsBuf::new()
        .pop_vlan()
        .push_vlan(Vlan::tagged(20))
        .action(Action::SetQueue(2));
    let instructions = InstructionsBuf::new()
        .apply(retag.output(PortNo::IN_PORT).view())
        .instruction(Instruction::ClearActions)
        .write(ActionsBuf::new().output(PortNo::CONTROLLER).view())
        .instruction(Instruction::WriteMetadata {
            value: 1,
            mask: 0xf,
        })
        .goto_table(4);
    let (fields, instructions) = (fields.view(), instructions.view());

    let (table, priority, cookie, idle_timeout, hard_timeout) = (2, 7, 0xc0, 30, 60);
    let flags = FlowMod::SEND_FLOW_REMOVED;
    let flow = FlowMod {
        table,
        priority,
        cookie,
        idle_timeout,
        hard_timeout,
        flags,
        ..FlowMod::add(fields, instructions)
    };
    add(
        Message::FlowMod(flow),
        &[
            "ADD table:2 priority=7",
            FIELDS,
            "cookie:0xc0 idle:30 hard:60 send_flow_rem",
            INSTRUCTIONS,
        ],
    );
    let delete = FlowMod {
        cookie,
        cookie_mask: 0xf0,
        out_port: PortNo(3),
        ..FlowMod::delete(Match::ANY)
    };
    add(
        Message::FlowMod(delete),
        &["DEL table:255", "cookie:0xc0/0xf0 out_port:3"],
    );

    let (duration_sec, duration_nsec, packets, bytes) = (5, 250_000_000, 11, 12);
    let reason = FlowRemovedReason::HARD_TIMEOUT;
    add(
        Message::FlowRemoved(FlowRemoved {
            cookie,
            priority,
            reason,
            table,
            duration_sec,
            duration_nsec,
            idle_timeout,
            hard_timeout,
            packets,
            bytes,
            fields,
        }),
        &[
            FIELDS,
            "reason=hard table_id=2 cookie:0xc0 duration5.250s idle30 hard60 pkts11 bytes12",
        ],
    );
    let request = FlowStatsRequest {
        table,
        out_port: PortNo(3),
        fields,
        ..FlowStatsRequest::ALL
    };
    add(
        Message::FlowStatsRequest(request),
        &["FLOW request", "table=2 out_port=3", FIELDS],
    );
    let stats = FlowStats {
        table,
        duration_sec,
        duration_nsec,
        priority,
        idle_timeout,
        hard_timeout,
        flags,
        importance: 0,
        cookie,
        packets,
        bytes,
        fields,
        instructions,
    };
    add(
        Message::FlowStatsReply {
            flows: List::new(&[stats, stats]),
            more: false,
        },
        &[
            "cookie=0xc0, duration=5.250s, table=2, n_packets=11, n_bytes=12, idle_timeout=30, hard_timeout=60",
            FIELDS,
            INSTRUCTIONS,
        ],
    );

    let data = &TestFrame::unicast(src, dst, 1).to_vec();
    let ingress = MatchBuf::new().in_port(PortNo(3));
    let reason = PacketInReason::TABLE_MISS;
    add(
        Message::PacketIn(PacketIn {
            buffer_id: NO_BUFFER,
            total_len: 60,
            reason,
            table,
            cookie,
            fields: ingress.view(),
            data,
        }),
        &[
            "table_id=2 cookie=0xc0 total_len=60 in_port=3 (via no_match) data_len=60 (unbuffered)",
            "dl_type=0x88b5",
        ],
    );
    let flood = ActionsBuf::from_iter((1..=40).map(PortNo));
    add(
        Message::PacketOut(PacketOut::new(flood.view(), data)),
        &[
            "in_port=CONTROLLER actions=output:1,output:2,",
            "output:6,output:7,",
            "output:40 data_len=60",
        ],
    );

    let (bundle, flags) = (6, BundleControl::ATOMIC);
    let commit = BundleControl {
        bundle,
        command: BundleCommand::COMMIT_REQUEST,
        flags,
        properties: &[],
    };
    add(
        Message::BundleControl(commit),
        &["bundle_id=0x6 type=COMMIT_REQUEST flags=atomic"],
    );
    let message = &Message::FlowMod(flow).to_vec(version, XID).unwrap();
    add(
        Message::BundleAdd(BundleAdd {
            bundle,
            flags,
            message,
            properties: &[],
        }),
        &["bundle_id=0x6 flags=atomic", FIELDS],
    );
}
