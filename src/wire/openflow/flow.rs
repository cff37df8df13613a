//! Changing, reading and losing flows.

use super::bytes::{Fixed, Put, Reader};
use super::list::Entry;
use super::{DecodeError, Instructions, Match, NO_BUFFER, PortNo, Version};

/// The table id that stands for every table in a delete or a request for flows.
pub const ALL_TABLES: u8 = 0xff;
/// The `out_group` that filters nothing.
pub const ANY_GROUP: u32 = u32::MAX;

open_enum! {
    FlowCommand(u8) {
        ADD = 0,
        MODIFY = 1,
        MODIFY_STRICT = 2,
        DELETE = 3,
        DELETE_STRICT = 4,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FlowMod<'a> {
    pub cookie: u64,
    pub cookie_mask: u64,
    pub table: u8,
    pub command: FlowCommand,
    /// In seconds, with 0 for never.
    pub idle_timeout: u16,
    /// In seconds, with 0 for never.
    pub hard_timeout: u16,
    pub priority: u16,
    pub buffer_id: u32,
    pub out_port: PortNo,
    pub out_group: u32,
    pub flags: u16,
    /// Not sent in 1.3.
    pub importance: u16,
    pub fields: Match<'a>,
    pub instructions: Instructions<'a>,
}

impl<'a> FlowMod<'a> {
    pub const SEND_FLOW_REMOVED: u16 = 1;
    pub const CHECK_OVERLAP: u16 = 2;
    pub const RESET_COUNTS: u16 = 4;

    /// Adds a permanent flow to table 0, at priority 0. Change the rest with `..` syntax.
    #[inline]
    pub const fn add(fields: Match<'a>, instructions: Instructions<'a>) -> Self {
        Self {
            cookie: 0,
            cookie_mask: 0,
            table: 0,
            command: FlowCommand::ADD,
            idle_timeout: 0,
            hard_timeout: 0,
            priority: 0,
            buffer_id: NO_BUFFER,
            out_port: PortNo::ANY,
            out_group: ANY_GROUP,
            flags: 0,
            importance: 0,
            fields,
            instructions,
        }
    }

    /// Deletes every flow, in any table, that is at least as specific as `fields`.
    pub const fn delete(fields: Match<'a>) -> Self {
        Self {
            command: FlowCommand::DELETE,
            table: ALL_TABLES,
            ..Self::add(fields, Instructions::NONE)
        }
    }

    #[inline]
    pub(super) fn decode(version: Version, reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(Self {
            cookie: reader.u64()?,
            cookie_mask: reader.u64()?,
            table: reader.u8()?,
            command: FlowCommand(reader.u8()?),
            idle_timeout: reader.u16()?,
            hard_timeout: reader.u16()?,
            priority: reader.u16()?,
            buffer_id: reader.u32()?,
            out_port: PortNo(reader.u32()?),
            out_group: reader.u32()?,
            flags: reader.u16()?,
            importance: importance_in(version, reader.u16()?),
            fields: Match::decode(reader)?,
            instructions: Instructions::from_bytes(reader.rest())?,
        })
    }

    #[inline]
    pub(super) fn encode(&self, version: Version, out: &mut Vec<u8>) {
        let mut fixed = Fixed::<40>::new();
        fixed
            .u64(self.cookie)
            .u64(self.cookie_mask)
            .u8(self.table)
            .u8(self.command.0);
        fixed
            .u16(self.idle_timeout)
            .u16(self.hard_timeout)
            .u16(self.priority);
        fixed
            .u32(self.buffer_id)
            .u32(self.out_port.0)
            .u32(self.out_group);
        fixed
            .u16(self.flags)
            .u16(importance_in(version, self.importance));
        out.bytes(&fixed.bytes);
        self.fields.encode(out);
        out.bytes(self.instructions.as_bytes());
    }
}

/// 1.3 has padding where 1.4 has the importance.
#[inline]
fn importance_in(version: Version, importance: u16) -> u16 {
    if version == Version::V1_3 {
        0
    } else {
        importance
    }
}

open_enum! {
    FlowRemovedReason(u8) {
        IDLE_TIMEOUT = 0,
        HARD_TIMEOUT = 1,
        DELETE = 2,
        GROUP_DELETE = 3,
        METER_DELETE = 4,
        EVICTION = 5,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FlowRemoved<'a> {
    pub cookie: u64,
    pub priority: u16,
    pub reason: FlowRemovedReason,
    pub table: u8,
    pub duration_sec: u32,
    pub duration_nsec: u32,
    pub idle_timeout: u16,
    pub hard_timeout: u16,
    pub packets: u64,
    pub bytes: u64,
    pub fields: Match<'a>,
}

impl<'a> FlowRemoved<'a> {
    pub(super) fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(Self {
            cookie: reader.u64()?,
            priority: reader.u16()?,
            reason: FlowRemovedReason(reader.u8()?),
            table: reader.u8()?,
            duration_sec: reader.u32()?,
            duration_nsec: reader.u32()?,
            idle_timeout: reader.u16()?,
            hard_timeout: reader.u16()?,
            packets: reader.u64()?,
            bytes: reader.u64()?,
            fields: Match::decode(reader)?,
        })
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.u64(self.cookie)
            .u16(self.priority)
            .u8(self.reason.0)
            .u8(self.table);
        out.u32(self.duration_sec).u32(self.duration_nsec);
        out.u16(self.idle_timeout)
            .u16(self.hard_timeout)
            .u64(self.packets)
            .u64(self.bytes);
        self.fields.encode(out);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FlowStatsRequest<'a> {
    pub table: u8,
    pub out_port: PortNo,
    pub out_group: u32,
    pub cookie: u64,
    pub cookie_mask: u64,
    pub fields: Match<'a>,
}

impl<'a> FlowStatsRequest<'a> {
    /// Asks for every flow. Narrow it with `..` syntax.
    pub const ALL: Self = Self {
        table: ALL_TABLES,
        out_port: PortNo::ANY,
        out_group: ANY_GROUP,
        cookie: 0,
        cookie_mask: 0,
        fields: Match::ANY,
    };

    pub(super) fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(Self {
            table: reader.u8()?,
            out_port: PortNo(reader.pad(3)?.u32()?),
            out_group: reader.u32()?,
            cookie: reader.pad(4)?.u64()?,
            cookie_mask: reader.u64()?,
            fields: Match::decode(reader)?,
        })
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.u8(self.table)
            .pad(3)
            .u32(self.out_port.0)
            .u32(self.out_group)
            .pad(4);
        out.u64(self.cookie).u64(self.cookie_mask);
        self.fields.encode(out);
    }
}

/// One flow, as a switch reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FlowStats<'a> {
    pub table: u8,
    pub duration_sec: u32,
    pub duration_nsec: u32,
    pub priority: u16,
    pub idle_timeout: u16,
    pub hard_timeout: u16,
    pub flags: u16,
    pub importance: u16,
    pub cookie: u64,
    pub packets: u64,
    pub bytes: u64,
    pub fields: Match<'a>,
    pub instructions: Instructions<'a>,
}

impl<'a> Entry<'a> for FlowStats<'a> {
    fn decode(version: Version, list: &mut &'a [u8]) -> Result<Self, DecodeError> {
        let length = Reader::new("a flow entry", list).u16()?;
        let mut outer = Reader::new("a flow entry", list);
        let reader = &mut Reader::new("a flow entry", outer.take(length.into())?);
        *list = outer.rest();
        Ok(Self {
            table: reader.pad(2)?.u8()?,
            duration_sec: reader.pad(1)?.u32()?,
            duration_nsec: reader.u32()?,
            priority: reader.u16()?,
            idle_timeout: reader.u16()?,
            hard_timeout: reader.u16()?,
            flags: reader.u16()?,
            importance: importance_in(version, reader.u16()?),
            cookie: reader.pad(2)?.u64()?,
            packets: reader.u64()?,
            bytes: reader.u64()?,
            fields: Match::decode(reader)?,
            instructions: Instructions::from_bytes(reader.rest())?,
        })
    }

    fn encoded_length(&self, _: Version) -> usize {
        48 + self.fields.encoded_length() + self.instructions.as_bytes().len()
    }

    fn encode(&self, version: Version, out: &mut Vec<u8>) {
        out.length(self.encoded_length(version))
            .u8(self.table)
            .pad(1);
        out.u32(self.duration_sec).u32(self.duration_nsec);
        out.u16(self.priority)
            .u16(self.idle_timeout)
            .u16(self.hard_timeout)
            .u16(self.flags);
        out.u16(importance_in(version, self.importance)).pad(2);
        out.u64(self.cookie).u64(self.packets).u64(self.bytes);
        self.fields.encode(out);
        out.bytes(self.instructions.as_bytes());
    }
}
