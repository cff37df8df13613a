//! The reasons to refuse a FLOW_MOD, GROUP_MOD or PACKET_OUT, with Open vSwitch's error for each.

use super::Switch;
use super::key::{Key, Pattern};
use crate::wire::frame::Vlan;
use crate::wire::openflow::{
    ALL_TABLES, Action, Actions, ErrorCode, Field, FieldId, FlowCommand, FlowMod, Group,
    GroupCommand, GroupKind, Instruction, NO_BUFFER, PacketOut, PortNo,
};

/// Open vSwitch keeps port numbers in 16 bits.
const PORT_LIMIT: u32 = 0xff00;

/// Returns the FLOW_MOD's pattern if a switch with this many tables accepts it.
pub(super) fn flow_mod(request: &FlowMod<'_>, tables: u8) -> Result<Pattern, ErrorCode> {
    let pattern = Pattern::of_match(request.fields)?;
    match request.command {
        FlowCommand::ADD | FlowCommand::MODIFY | FlowCommand::MODIFY_STRICT => {}
        FlowCommand::DELETE | FlowCommand::DELETE_STRICT => {
            return table_filter(request.table, tables).map(|()| pattern);
        }
        _ => return Err(ErrorCode::BAD_FLOW_COMMAND),
    }
    if request.table >= tables {
        return Err(ErrorCode::BAD_FLOW_TABLE);
    }
    for instruction in request.instructions.iter() {
        if instruction
            .actions()
            .outputs()
            .any(|port| port == PortNo::TABLE)
        {
            return Err(ErrorCode::BAD_OUT_PORT);
        }
        match instruction {
            Instruction::ApplyActions(list) => actions(list, &pattern.value)?,
            // What an action set will meet is not known yet.
            Instruction::WriteActions(list) => list.iter().try_for_each(action)?,
            Instruction::GotoTable(next) if next <= request.table || next >= tables => {
                return Err(ErrorCode::BAD_GOTO_TABLE);
            }
            Instruction::GotoTable(_)
            | Instruction::WriteMetadata { .. }
            | Instruction::ClearActions
            | Instruction::Meter(_) => {}
            Instruction::Other { .. } => return Err(ErrorCode::UNKNOWN_INSTRUCTION),
        }
    }
    unbuffered(request.buffer_id).map(|()| pattern)
}

/// What depends on the groups and meters is checked apart, since a bundle may yet add a group.
impl Switch {
    pub(super) fn check_references(&self, request: &FlowMod<'_>) -> Result<(), ErrorCode> {
        if matches!(
            request.command,
            FlowCommand::DELETE | FlowCommand::DELETE_STRICT
        ) {
            return Ok(());
        }
        request
            .instructions
            .iter()
            .try_for_each(|instruction| match instruction {
                Instruction::Meter(id) if !self.meters.contains(id) => {
                    Err(ErrorCode::INVALID_METER)
                }
                _ => self.check_groups(instruction.actions()),
            })
    }

    pub(super) fn check_groups(&self, actions: Actions<'_>) -> Result<(), ErrorCode> {
        let all_exist = actions.groups().all(|id| self.groups.contains_key(&id));
        all_exist.then_some(()).ok_or(ErrorCode::BAD_OUT_GROUP)
    }
}

pub(super) fn group_mod(body: &[u8]) -> Result<(GroupCommand, Group), ErrorCode> {
    let (command, group) = Group::from_change(body).map_err(|_| ErrorCode::BAD_LENGTH)?;
    if group.kind > GroupKind::FAST_FAILOVER {
        return Err(ErrorCode::BAD_GROUP_TYPE);
    }
    match command {
        GroupCommand::ADD | GroupCommand::MODIFY => {}
        GroupCommand::DELETE if group.buckets.is_empty() => return Ok((command, group)),
        GroupCommand::DELETE => return Err(ErrorCode::INVALID_GROUP),
        _ => return Err(ErrorCode::BAD_GROUP_COMMAND),
    }
    if group.id > Group::MAX_ID || group.kind == GroupKind::INDIRECT && group.buckets.len() != 1 {
        return Err(ErrorCode::INVALID_GROUP);
    }
    for bucket in &group.buckets {
        bucket.actions.view().iter().try_for_each(action)?;
        match (group.kind, bucket.is_watching()) {
            (GroupKind::SELECT, _) => {}
            _ if bucket.weight != 0 => return Err(ErrorCode::INVALID_GROUP),
            (GroupKind::FAST_FAILOVER, false) => return Err(ErrorCode::INVALID_GROUP),
            (GroupKind::ALL | GroupKind::INDIRECT, true) => {
                return Err(ErrorCode::WATCH_UNSUPPORTED);
            }
            _ => {}
        }
    }
    Ok((command, group))
}

pub(super) fn table_filter(table: u8, tables: u8) -> Result<(), ErrorCode> {
    (table == ALL_TABLES || table < tables)
        .then_some(())
        .ok_or(ErrorCode::BAD_TABLE)
}

pub(super) fn packet_out(request: &PacketOut<'_>) -> Result<(), ErrorCode> {
    let from_nowhere = matches!(request.in_port, PortNo::CONTROLLER | PortNo::ANY);
    if !from_nowhere && !is_real(request.in_port) {
        return Err(ErrorCode::BAD_PORT);
    }
    unbuffered(request.buffer_id)?;
    actions(
        request.actions,
        &Key::of_frame(request.in_port, 0, request.data),
    )
}

fn unbuffered(buffer_id: u32) -> Result<(), ErrorCode> {
    (buffer_id == NO_BUFFER)
        .then_some(())
        .ok_or(ErrorCode::BUFFER_UNKNOWN)
}

fn is_real(port: PortNo) -> bool {
    port.0 < PORT_LIMIT || port == PortNo::LOCAL
}

/// An action on a header needs the match, or for a tag an earlier push, to prove that there is one.
fn actions(list: Actions<'_>, known: &Key) -> Result<(), ErrorCode> {
    let mut tags = usize::from(known.is_tagged());
    for next in list.iter() {
        action(next)?;
        match next {
            Action::PushVlan { .. } => tags += 1,
            Action::PopVlan => tags = tags.checked_sub(1).ok_or(ErrorCode::MATCH_INCONSISTENT)?,
            _ => {}
        }
        let has_header = match next {
            Action::SetField(Field {
                id: FieldId::VLAN_VID | FieldId::VLAN_PCP,
                ..
            }) => tags > 0,
            Action::SetField(field) => known.has(field.id),
            Action::DECREMENT_TTL => known.has(FieldId::IP_PROTO),
            _ => true,
        };
        if !has_header {
            return Err(ErrorCode::MATCH_INCONSISTENT);
        }
    }
    Ok(())
}

fn action(action: Action<'_>) -> Result<(), ErrorCode> {
    match action {
        Action::Output { port, .. } if is_real(port) => Ok(()),
        Action::Output {
            port: PortNo::IN_PORT | PortNo::TABLE | PortNo::FLOOD | PortNo::ALL | PortNo::CONTROLLER,
            ..
        } => Ok(()),
        Action::Output { .. } => Err(ErrorCode::BAD_OUT_PORT),
        Action::PushVlan {
            tpid: 0x8100 | 0x88a8,
        }
        | Action::PopVlan
        | Action::DECREMENT_TTL
        | Action::Group(_)
        | Action::SetQueue(_) => Ok(()),
        Action::PushVlan { .. } => Err(ErrorCode::BAD_ACTION_ARGUMENT),
        Action::SetField(field) => set_field(field),
        Action::Other { .. } => Err(ErrorCode::BAD_ACTION_TYPE),
    }
}

fn set_field(field: Field<'_>) -> Result<(), ErrorCode> {
    let is_valid = match (field.id, field.value) {
        (FieldId::ETH_DST | FieldId::ETH_SRC | FieldId::ARP_SHA | FieldId::ARP_THA, value) => {
            value.len() == 6
        }
        (FieldId::IPV4_SRC | FieldId::IPV4_DST | FieldId::ARP_SPA | FieldId::ARP_TPA, value) => {
            value.len() == 4
        }
        (FieldId::IPV6_SRC | FieldId::IPV6_DST, value) => value.len() == 16,
        (
            FieldId::TCP_SRC
            | FieldId::TCP_DST
            | FieldId::UDP_SRC
            | FieldId::UDP_DST
            | FieldId::ARP_OP,
            value,
        ) => value.len() == 2,
        (FieldId::IP_DSCP, &[class]) => class < 64,
        (FieldId::VLAN_VID, &[high, low]) => {
            let vid = u16::from_be_bytes([high, low]);
            Vlan::tagged(vid) == Vlan(vid)
        }
        (FieldId::VLAN_PCP, &[priority]) => priority < 8,
        _ => return Err(ErrorCode::BAD_SET_TYPE),
    };
    (is_valid && field.mask.is_none())
        .then_some(())
        .ok_or(ErrorCode::BAD_SET_ARGUMENT)
}
