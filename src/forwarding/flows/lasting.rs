//! The flows that belong to no pair of hosts: table misses, guards and those of the radios.

use pnet::packet::ethernet::EtherTypes;

use super::{GUARD_TABLE, Inlet, Kind, Label, PATH_PRIORITY, PATH_TABLE, RULE_TABLE, deletion};
use crate::forwarding::app::Context;
use crate::wire::beacon::BEACON_GROUP;
use crate::wire::frame::Vlan;
use crate::wire::openflow::{
    ActionsBuf, Dpid, FlowMod, Instruction, InstructionsBuf, MatchBuf, Message, PortNo,
};

fn ask_controller() -> InstructionsBuf {
    InstructionsBuf::new().apply(ActionsBuf::new().output(PortNo::CONTROLLER).view())
}

/// Adds a flow that stays, and whose removal the switch reports.
fn install_lasting(
    cx: &mut dyn Context,
    dpid: Dpid,
    (cookie, table, priority): (u64, u8, u16),
    fields: &MatchBuf,
    instructions: &InstructionsBuf,
) {
    let flow = FlowMod {
        table,
        priority,
        cookie,
        flags: FlowMod::SEND_FLOW_REMOVED,
        ..FlowMod::add(fields.view(), instructions.view())
    };
    cx.send(dpid, &Message::FlowMod(flow));
}

/// Lets a frame leave if its flow names the inlet that it came through.
pub fn install_guard(cx: &mut dyn Context, inlet: Inlet) {
    let fields = MatchBuf::new().in_port(inlet.place.port);
    let fields = fields.metadata(inlet.label.as_metadata() | inlet.name());
    let rank = (Kind::Guard.cookie(), GUARD_TABLE, PATH_PRIORITY);
    install_lasting(cx, inlet.place.dpid, rank, &fields, &InstructionsBuf::new());
}

fn radio_fields(Inlet { place, label }: Inlet) -> (u16, MatchBuf) {
    let fields = MatchBuf::new().in_port(place.port);
    match label {
        Label::NONE => (1, fields),
        Label(id) => (2, fields.vlan(Vlan::tagged(id))),
    }
}

/// Takes in the frames that have a link's label or, with no label, drops all others.
pub fn install_radio_flow(cx: &mut dyn Context, inlet: Inlet) {
    let ((priority, fields), mut instructions) = (radio_fields(inlet), InstructionsBuf::new());
    if inlet.label != Label::NONE {
        let remember = Instruction::WriteMetadata {
            value: inlet.label.as_metadata(),
            mask: u64::MAX,
        };
        let untagged = instructions.apply(ActionsBuf::new().pop_vlan().view());
        instructions = untagged.instruction(remember).goto_table(RULE_TABLE);
    } else {
        // A switch that reads only one tag would take a host's VLAN, under a label, for none.
        for tag in [EtherTypes::Vlan, EtherTypes::PBridge] {
            let unread = MatchBuf::new().vlan(Vlan::UNTAGGED).eth_type(tag.0);
            install_lasting(
                cx,
                inlet.place.dpid,
                (Kind::Base.cookie(), PATH_TABLE, PATH_PRIORITY + 2),
                &unread,
                &ask_controller(),
            );
        }
    }
    install_lasting(
        cx,
        inlet.place.dpid,
        (Kind::Radio.cookie(), 0, priority),
        &fields,
        &instructions,
    );
}

/// With no label, this removes all of the port's.
pub fn delete_radio_flow(cx: &mut dyn Context, inlet: Inlet) {
    let (_, fields) = radio_fields(inlet);
    cx.send(
        inlet.place.dpid,
        &Message::FlowMod(deletion(Kind::Radio, fields.view())),
    );
}

/// Sends the controller whatever has no flow, and probes even if someone's flow matches them.
pub fn install_base(cx: &mut dyn Context, dpid: Dpid) {
    let (any, probes) = (MatchBuf::new(), MatchBuf::new().eth_dst(BEACON_GROUP));
    let ask = ask_controller();
    let refuse = ask.clone().instruction(Instruction::ClearActions);
    let look_further = InstructionsBuf::new().goto_table(RULE_TABLE);
    let mut install = |table, priority, fields: &_, instructions: &_| {
        install_lasting(
            cx,
            dpid,
            (Kind::Base.cookie(), table, priority),
            fields,
            instructions,
        );
    };
    install(GUARD_TABLE, 0, &any, &refuse);
    install(PATH_TABLE, 0, &any, &ask);
    install(0, 0, &any, &look_further);
    install(0, u16::MAX, &probes, &ask);
}

/// Lets the frames that no rule decides go on to the paths.
pub fn install_gate(cx: &mut dyn Context, dpid: Dpid, seal: u64) {
    write_gate(
        cx,
        dpid,
        seal,
        &InstructionsBuf::new().goto_table(PATH_TABLE),
    );
}

/// Keeps the gate's room in the table, and lets nothing through.
pub fn install_shut_gate(cx: &mut dyn Context, dpid: Dpid) {
    write_gate(cx, dpid, 0, &InstructionsBuf::new());
}

fn write_gate(cx: &mut dyn Context, dpid: Dpid, seal: u64, instructions: &InstructionsBuf) {
    let place = (Kind::Base.cookie() | seal, RULE_TABLE, 0);
    install_lasting(cx, dpid, place, &MatchBuf::new(), instructions);
}
