//! What a switch says of itself.

use super::bytes::{Put, Reader};
use super::{DecodeError, Dpid, Text};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features {
    pub dpid: Dpid,
    pub buffers: u32,
    pub tables: u8,
    /// Zero on a switch's main connection.
    pub auxiliary_id: u8,
    pub capabilities: u32,
    pub reserved: u32,
}

impl Features {
    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self {
            dpid: Dpid(reader.u64()?),
            buffers: reader.u32()?,
            tables: reader.u8()?,
            auxiliary_id: reader.u8()?,
            capabilities: reader.pad(2)?.u32()?,
            reserved: reader.u32()?,
        })
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.u64(self.dpid.0)
            .u32(self.buffers)
            .u8(self.tables)
            .u8(self.auxiliary_id)
            .pad(2);
        out.u32(self.capabilities).u32(self.reserved);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SwitchConfig {
    pub flags: u16,
    /// On a connection that Open vSwitch accepted, zero keeps asynchronous messages off.
    pub miss_send_len: u16,
}

impl SwitchConfig {
    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self {
            flags: reader.u16()?,
            miss_send_len: reader.u16()?,
        })
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.u16(self.flags).u16(self.miss_send_len);
    }
}

const DESC_WIDTH: usize = 256;
const SERIAL_WIDTH: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Desc<'a> {
    pub manufacturer: Text<'a>,
    pub hardware: Text<'a>,
    pub software: Text<'a>,
    pub serial: Text<'a>,
    pub datapath: Text<'a>,
}

impl<'a> Desc<'a> {
    pub(super) fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(Self {
            manufacturer: Text::decode(reader, DESC_WIDTH)?,
            hardware: Text::decode(reader, DESC_WIDTH)?,
            software: Text::decode(reader, DESC_WIDTH)?,
            serial: Text::decode(reader, SERIAL_WIDTH)?,
            datapath: Text::decode(reader, DESC_WIDTH)?,
        })
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        self.manufacturer.encode(DESC_WIDTH, out);
        self.hardware.encode(DESC_WIDTH, out);
        self.software.encode(DESC_WIDTH, out);
        self.serial.encode(SERIAL_WIDTH, out);
        self.datapath.encode(DESC_WIDTH, out);
    }
}
