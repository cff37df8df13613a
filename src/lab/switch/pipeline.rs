//! A frame's way through the tables and their actions.

use std::borrow::Cow;
use std::time::Instant;

use super::key::Key;
use super::{Output, Switch};
use crate::wire::frame::{Ethernet, Vlan};
use crate::wire::openflow::{
    Action, Actions, ActionsBuf, AsyncKind, Field, FieldId, Instruction, InstructionsBuf, MatchBuf,
    Message, NO_BUFFER, PacketIn, PacketInReason, PacketOut, PortNo,
};

/// Where a frame's VLAN tag begins.
const TAG: usize = 12;

#[derive(Clone)]
struct Packet<'a> {
    frame: Cow<'a, [u8]>,
    in_port: PortNo,
    metadata: u64,
    /// What a PACKET_IN would now say of its cause.
    reason: PacketInReason,
    table: u8,
    cookie: u64,
}

impl<'a> Packet<'a> {
    fn new(in_port: PortNo, frame: &'a [u8]) -> Self {
        let reason = PacketInReason::PACKET_OUT;
        Self {
            frame: frame.into(),
            in_port,
            metadata: 0,
            reason,
            table: 0,
            cookie: u64::MAX,
        }
    }

    fn is_tagged(&self) -> bool {
        Ethernet::parse(&self.frame).is_some_and(|header| header.vlan != Vlan::UNTAGGED)
    }

    fn rewrite(&mut self, action: Action<'_>) {
        if Ethernet::parse(&self.frame).is_none() {
            return;
        }
        let is_tagged = self.is_tagged();
        let frame = self.frame.to_mut();
        match action {
            Action::PushVlan { tpid } => {
                frame.splice(TAG..TAG, tpid.to_be_bytes().into_iter().chain([0, 0]));
            }
            Action::PopVlan if is_tagged => {
                frame.drain(TAG..TAG + 4);
            }
            Action::SetField(Field { id, value, .. }) => match id {
                FieldId::ETH_DST => frame[..6].copy_from_slice(value),
                FieldId::ETH_SRC => frame[6..TAG].copy_from_slice(value),
                FieldId::VLAN_VID if is_tagged => {
                    frame[TAG + 2] = frame[TAG + 2] & 0xf0 | value[0] & 0x0f;
                    frame[TAG + 3] = value[1];
                }
                FieldId::VLAN_PCP if is_tagged => {
                    frame[TAG + 2] = frame[TAG + 2] & 0x1f | value[0] << 5
                }
                _ => {}
            },
            _ => {}
        }
    }
}

/// The action set after `written` is merged in: one action of each kind, in the order they run.
fn merge(set: Actions<'_>, written: Actions<'_>) -> ActionsBuf {
    let rank = |action: &Action<'_>| match action {
        Action::PopVlan => (0, 0),
        Action::PushVlan { .. } => (1, 0),
        Action::SetField(field) => (2, field.id.0),
        Action::Output { .. } => (4, 0),
        _ => (3, 0),
    };
    let mut actions: Vec<_> = set.iter().chain(written.iter()).collect();
    // The last of a kind wins, and `dedup` keeps the first.
    actions.reverse();
    actions.sort_by_key(rank);
    actions.dedup_by_key(|action| rank(action));
    actions
        .into_iter()
        .fold(ActionsBuf::new(), ActionsBuf::action)
}

impl Switch {
    /// Takes in a frame. It is dropped if the port is down or no flow matches.
    pub fn receive_frame(&mut self, now: Instant, port: PortNo, frame: &[u8]) {
        if self.is_port_up(port) && Ethernet::parse(frame).is_some() {
            self.expire_flows(now);
            self.run_tables(now, Packet::new(port, frame));
        }
    }

    pub(super) fn packet_out(&mut self, now: Instant, request: &PacketOut<'_>) {
        self.run_actions(
            now,
            request.actions,
            &mut Packet::new(request.in_port, request.data),
        );
    }

    fn run_tables(&mut self, now: Instant, mut packet: Packet<'_>) {
        let mut action_set = ActionsBuf::new();
        let mut next_table = Some(0);
        let mut first_cookie = None;
        while let Some(table) = next_table.take() {
            let key = Key::of_frame(packet.in_port, packet.metadata, &packet.frame);
            // Unlike the specification, Open vSwitch runs the action set after a miss too.
            let Some(flow) = self.tables.look_up(table, &key) else {
                break;
            };
            first_cookie.get_or_insert(flow.cookie);
            flow.count(now, packet.frame.len());
            (packet.table, packet.cookie) = (table, flow.cookie);
            packet.reason = if flow.is_table_miss() {
                PacketInReason::TABLE_MISS
            } else {
                PacketInReason::APPLY_ACTION
            };

            // Instructions run in the specification's order, not in that of their list.
            let instructions = InstructionsBuf::from(flow.instructions());
            let (mut written, mut metadata) = (Actions::NONE, packet.metadata);
            for instruction in instructions.view().iter() {
                match instruction {
                    Instruction::ApplyActions(actions) => {
                        self.run_actions(now, actions, &mut packet)
                    }
                    Instruction::ClearActions => action_set.clear(),
                    Instruction::WriteActions(actions) => written = actions,
                    Instruction::WriteMetadata { value, mask } => {
                        metadata = metadata & !mask | value & mask
                    }
                    Instruction::GotoTable(next) => next_table = Some(next),
                    Instruction::Meter(_) | Instruction::Other { .. } => {}
                }
            }
            packet.metadata = metadata;
            if !written.is_empty() {
                action_set = merge(action_set.view(), written);
            }
        }
        // Open vSwitch puts the action set down to the first table's flow.
        (packet.reason, packet.table, packet.cookie) = (
            PacketInReason::ACTION_SET,
            0,
            first_cookie.unwrap_or(u64::MAX),
        );
        self.run_actions(now, action_set.view(), &mut packet);
    }

    fn run_actions(&mut self, now: Instant, actions: Actions<'_>, packet: &mut Packet<'_>) {
        for action in actions.iter() {
            match action {
                Action::Output { port, .. } => self.output(now, port, packet),
                _ => packet.rewrite(action),
            }
        }
    }

    fn output(&mut self, now: Instant, port: PortNo, packet: &Packet<'_>) {
        match port {
            PortNo::IN_PORT => self.transmit(packet.in_port, &packet.frame),
            PortNo::CONTROLLER => self.packet_in(packet),
            PortNo::TABLE => self.run_tables(now, packet.clone()),
            PortNo::FLOOD | PortNo::ALL => {
                let others = self
                    .ports
                    .iter()
                    .filter(|&(&port, &is_up)| is_up && port != packet.in_port);
                self.outputs.extend(others.map(|(&port, _)| Output::Frame {
                    port,
                    frame: packet.frame.to_vec(),
                }));
            }
            _ if port == packet.in_port => {}
            _ => self.transmit(port, &packet.frame),
        }
    }

    fn transmit(&mut self, port: PortNo, frame: &[u8]) {
        if self.is_port_up(port) {
            self.outputs.push_back(Output::Frame {
                port,
                frame: frame.to_vec(),
            });
        }
    }

    /// Nothing is buffered, so the whole frame goes, whatever length the action asked for.
    fn packet_in(&mut self, packet: &Packet<'_>) {
        let mut fields = MatchBuf::new().in_port(packet.in_port);
        if packet.metadata != 0 {
            fields = fields.metadata(packet.metadata);
        }
        let (fields, frame) = (fields.view(), &packet.frame);
        self.notify(AsyncKind::PacketIn, packet.reason.0, |version| {
            Message::PacketIn(PacketIn {
                buffer_id: NO_BUFFER,
                total_len: u16::try_from(frame.len()).unwrap_or(u16::MAX),
                reason: packet.reason.in_version(version),
                table: packet.table,
                cookie: packet.cookie,
                fields,
                data: &frame[..frame.len().min(PacketIn::max_data(fields))],
            })
        });
    }
}
