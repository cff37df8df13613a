//! The reasons to refuse a FLOW_MOD or a PACKET_OUT, with Open vSwitch's error for each.

use super::key::{Key, Pattern};
use crate::wire::frame::Vlan;
use crate::wire::openflow::{
    ALL_TABLES, Action, Actions, ErrorCode, Field, FieldId, FlowCommand, FlowMod, Instruction,
    NO_BUFFER, PacketOut, PortNo,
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
            Instruction::ApplyActions(list) => actions(list, pattern.value.is_tagged())?,
            // What an action set will meet is not known yet.
            Instruction::WriteActions(list) => list.iter().try_for_each(action)?,
            Instruction::GotoTable(next) if next <= request.table || next >= tables => {
                return Err(ErrorCode::BAD_GOTO_TABLE);
            }
            Instruction::GotoTable(_)
            | Instruction::WriteMetadata { .. }
            | Instruction::ClearActions => {}
            Instruction::Meter(_) => return Err(ErrorCode::UNSUPPORTED_INSTRUCTION),
            Instruction::Other { .. } => return Err(ErrorCode::UNKNOWN_INSTRUCTION),
        }
    }
    unbuffered(request.buffer_id).map(|()| pattern)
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
        Key::of_frame(request.in_port, 0, request.data).is_tagged(),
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

/// An action on a VLAN tag needs the match or an earlier push to prove that there is one.
fn actions(list: Actions<'_>, is_tagged: bool) -> Result<(), ErrorCode> {
    let mut tags = usize::from(is_tagged);
    for next in list.iter() {
        action(next)?;
        match next {
            Action::PushVlan { .. } => tags += 1,
            Action::PopVlan => tags = tags.checked_sub(1).ok_or(ErrorCode::MATCH_INCONSISTENT)?,
            Action::SetField(Field {
                id: FieldId::VLAN_VID | FieldId::VLAN_PCP,
                ..
            }) if tags == 0 => {
                return Err(ErrorCode::MATCH_INCONSISTENT);
            }
            _ => {}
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
        | Action::SetQueue(_) => Ok(()),
        Action::PushVlan { .. } => Err(ErrorCode::BAD_ACTION_ARGUMENT),
        Action::Group(_) => Err(ErrorCode::BAD_OUT_GROUP),
        Action::SetField(field) => set_field(field),
        Action::Other { .. } => Err(ErrorCode::BAD_ACTION_TYPE),
    }
}

fn set_field(field: Field<'_>) -> Result<(), ErrorCode> {
    let is_valid = match (field.id, field.value) {
        (FieldId::ETH_DST | FieldId::ETH_SRC, value) => value.len() == 6,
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
