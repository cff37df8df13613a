//! PACKET_IN and PACKET_OUT.

use super::bytes::{Fixed, Put, Reader};
use super::{Actions, DecodeError, Header, Match, PortNo, Version};

/// The buffer id of a packet that travels whole in its message.
pub const NO_BUFFER: u32 = u32::MAX;
/// The `max_len` or `miss_send_len` that asks for all of a packet.
pub const WHOLE_PACKET: u16 = u16::MAX;

open_enum! {
    PacketInReason(u8) {
        TABLE_MISS = 0,
        APPLY_ACTION = 1,
        INVALID_TTL = 2,
        ACTION_SET = 3,
        GROUP = 4,
        PACKET_OUT = 5,
    }
}

impl PacketInReason {
    /// The reason as `version` reports it: 1.3 has a single one for every output action.
    #[inline]
    pub const fn in_version(self, version: Version) -> Self {
        match (version, self) {
            (Version::V1_3, Self::ACTION_SET | Self::GROUP | Self::PACKET_OUT) => {
                Self::APPLY_ACTION
            }
            _ => self,
        }
    }

    /// The reason's bit in an [`AsyncConfig`](super::AsyncConfig) mask.
    pub const fn bit(self) -> u32 {
        1u32.unbounded_shl(self.0 as u32)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PacketIn<'a> {
    pub buffer_id: u32,
    /// The frame's length, which exceeds that of `data` if the switch cut it short.
    pub total_len: u16,
    pub reason: PacketInReason,
    pub table: u8,
    pub cookie: u64,
    pub fields: Match<'a>,
    pub data: &'a [u8],
}

impl<'a> PacketIn<'a> {
    /// A whole frame that the first table had no flow for.
    pub const fn miss(fields: Match<'a>, data: &'a [u8]) -> Self {
        Self {
            buffer_id: NO_BUFFER,
            total_len: data.len() as u16,
            reason: PacketInReason::TABLE_MISS,
            table: 0,
            cookie: 0,
            fields,
            data,
        }
    }

    /// `None` only if the switch breaks the specification.
    #[inline]
    pub fn in_port(&self) -> Option<PortNo> {
        self.fields.in_port()
    }

    /// The most data that fits a message beside `fields`.
    pub fn max_data(fields: Match<'_>) -> usize {
        usize::from(u16::MAX).saturating_sub(Header::LENGTH + 18 + fields.encoded_length())
    }

    #[inline(always)]
    pub(super) fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(Self {
            buffer_id: reader.u32()?,
            total_len: reader.u16()?,
            reason: PacketInReason(reader.u8()?),
            table: reader.u8()?,
            cookie: reader.u64()?,
            fields: Match::decode(reader)?,
            data: reader.pad(2)?.rest(),
        })
    }

    #[inline]
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.u32(self.buffer_id)
            .u16(self.total_len)
            .u8(self.reason.0)
            .u8(self.table)
            .u64(self.cookie);
        self.fields.encode(out);
        out.pad(2).bytes(self.data);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PacketOut<'a> {
    pub buffer_id: u32,
    pub in_port: PortNo,
    pub actions: Actions<'a>,
    pub data: &'a [u8],
}

impl<'a> PacketOut<'a> {
    /// Sends `data` as if from the controller port, so that no output is skipped as the ingress.
    #[inline]
    pub const fn new(actions: Actions<'a>, data: &'a [u8]) -> Self {
        Self {
            buffer_id: NO_BUFFER,
            in_port: PortNo::CONTROLLER,
            actions,
            data,
        }
    }

    #[inline]
    pub(super) fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let (buffer_id, in_port, length) = (reader.u32()?, PortNo(reader.u32()?), reader.u16()?);
        let actions = Actions::from_bytes(reader.pad(6)?.take(length.into())?)?;
        Ok(Self {
            buffer_id,
            in_port,
            actions,
            data: reader.rest(),
        })
    }

    #[inline]
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        let actions = self.actions.as_bytes();
        let mut fixed = Fixed::<16>::new();
        fixed
            .u32(self.buffer_id)
            .u32(self.in_port.0)
            .length(actions.len());
        out.bytes(&fixed.bytes).bytes(actions).bytes(self.data);
    }
}
