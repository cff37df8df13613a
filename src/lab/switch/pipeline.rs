//! A frame's way through the tables and their actions.

use std::borrow::Cow;
use std::time::Instant;

use super::key::Key;
use super::{Output, PortState, Switch, rewrite};
use crate::wire::frame::Ethernet;
use crate::wire::openflow::{
    Action, Actions, ActionsBuf, AsyncKind, Instruction, InstructionsBuf, MatchBuf, Message,
    NO_BUFFER, PacketIn, PacketInReason, PacketOut, PortNo, Traffic,
};

/// Groups may send to each other in a circle, so a frame's way through them is cut short.
const DEEPEST_GROUP: u8 = 64;
const MOST_BUCKETS: usize = 4096;

#[derive(Clone)]
struct Packet<'a> {
    frame: Cow<'a, [u8]>,
    in_port: PortNo,
    metadata: u64,
    /// What a PACKET_IN would now say of its cause.
    reason: PacketInReason,
    table: u8,
    cookie: u64,
    /// How many groups it is inside.
    depth: u8,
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
            depth: 0,
        }
    }

    fn key(&self) -> Key {
        Key::of_frame(self.in_port, self.metadata, &self.frame)
    }
}

fn count(traffic: &mut Traffic, frame: &[u8]) {
    traffic.packets += 1;
    traffic.bytes += frame.len() as u64;
}

impl PortState {
    /// Counts a frame that is to leave, unless the port is down.
    fn send(&mut self, port: PortNo, frame: &[u8]) -> Option<Output> {
        self.is_up.then(|| {
            count(&mut self.counters.sent, frame);
            let frame = frame.to_vec();
            Output::Frame { port, frame }
        })
    }
}

/// The action set after `written` is merged in: one action of each kind, in the order they run.
fn merge(set: Actions<'_>, written: Actions<'_>) -> ActionsBuf {
    let rank = |action: &Action<'_>| match action {
        Action::PopVlan => (0, 0),
        Action::PushVlan { .. } => (1, 0),
        Action::SetField(field) => (2, field.id.0),
        Action::Group(_) => (4, 0),
        Action::Output { .. } => (5, 0),
        Action::SetQueue(_) => (3, 1),
        _ => (3, 0),
    };
    let mut actions: Vec<_> = set.iter().chain(written.iter()).collect();
    // The last of a kind wins, and `dedup` keeps the first.
    actions.reverse();
    actions.sort_by_key(rank);
    actions.dedup_by_key(|action| rank(action));
    // A group takes the place of the output.
    if let [.., Action::Group(_), Action::Output { .. }] = actions[..] {
        actions.pop();
    }
    actions
        .into_iter()
        .fold(ActionsBuf::new(), ActionsBuf::action)
}

impl Switch {
    /// Takes in a frame. It is dropped if the port is down or no flow matches.
    pub fn receive_frame(&mut self, now: Instant, port: PortNo, frame: &[u8]) {
        let Some(state) = self.ports.get_mut(&port).filter(|state| state.is_up) else {
            return;
        };
        if Ethernet::parse(frame).is_some() {
            count(&mut state.counters.received, frame);
            self.expire_flows(now);
            self.buckets_taken = 0;
            self.run_tables(now, Packet::new(port, frame));
        }
    }

    pub(super) fn packet_out(&mut self, now: Instant, request: &PacketOut<'_>) {
        self.buckets_taken = 0;
        let mut packet = Packet::new(request.in_port, request.data);
        self.run_actions(now, request.actions, &mut packet);
    }

    fn run_tables(&mut self, now: Instant, mut packet: Packet<'_>) {
        let mut action_set = ActionsBuf::new();
        let mut next_table = Some(0);
        let mut first_cookie = None;
        'tables: while let Some(table) = next_table.take() {
            let key = packet.key();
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
            if let Some(meter) = instructions.view().meter()
                && !self.meters.admits(now, meter, packet.frame.len())
            {
                return;
            }
            let (mut written, mut metadata) = (Actions::NONE, packet.metadata);
            for instruction in instructions.view().iter() {
                match instruction {
                    Instruction::ApplyActions(actions) => {
                        if !self.run_actions(now, actions, &mut packet) {
                            break 'tables;
                        }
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

    /// Returns false if the packet's TTL ran out, which ends the list.
    fn run_actions(&mut self, now: Instant, actions: Actions<'_>, packet: &mut Packet<'_>) -> bool {
        for action in actions.iter() {
            match action {
                Action::Output { port, .. } => self.output(now, port, packet),
                Action::Group(id) => self.run_group(now, id, packet),
                Action::DECREMENT_TTL => {
                    if !rewrite::decrement_ttl(packet.frame.to_mut()) {
                        let reason = PacketInReason::INVALID_TTL;
                        self.packet_in(&Packet {
                            reason,
                            ..packet.clone()
                        });
                        return false;
                    }
                }
                _ => rewrite::apply(packet.frame.to_mut(), action),
            }
        }
        true
    }

    fn run_group(&mut self, now: Instant, id: u32, packet: &Packet<'_>) {
        for actions in self.buckets_for(id, &packet.key()) {
            if packet.depth == DEEPEST_GROUP || self.buckets_taken == MOST_BUCKETS {
                return;
            }
            self.buckets_taken += 1;
            let mut copy = packet.clone();
            copy.depth += 1;
            if copy.reason != PacketInReason::PACKET_OUT {
                copy.reason = PacketInReason::GROUP;
            }
            // A bucket is an action set.
            self.run_actions(now, merge(Actions::NONE, actions.view()).view(), &mut copy);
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
                    .iter_mut()
                    .filter(|(port, _)| **port != packet.in_port);
                self.outputs
                    .extend(others.filter_map(|(&port, state)| state.send(port, &packet.frame)));
            }
            _ if port == packet.in_port => {}
            _ => self.transmit(port, &packet.frame),
        }
    }

    fn transmit(&mut self, port: PortNo, frame: &[u8]) {
        let state = self.ports.get_mut(&port);
        self.outputs
            .extend(state.and_then(|state| state.send(port, frame)));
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
