//! Bundles, which apply several changes at once. 1.3 has them as an extension.

use super::bytes::{Put, Reader};
use super::{DecodeError, next_message};

open_enum! {
    BundleCommand(u16) {
        OPEN_REQUEST = 0,
        OPEN_REPLY = 1,
        CLOSE_REQUEST = 2,
        CLOSE_REPLY = 3,
        COMMIT_REQUEST = 4,
        COMMIT_REPLY = 5,
        DISCARD_REQUEST = 6,
        DISCARD_REPLY = 7,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BundleControl<'a> {
    pub bundle: u32,
    pub command: BundleCommand,
    pub flags: u16,
    pub properties: &'a [u8],
}

impl<'a> BundleControl<'a> {
    pub const ATOMIC: u16 = 1;
    pub const ORDERED: u16 = 2;

    pub(super) fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(Self {
            bundle: reader.u32()?,
            command: BundleCommand(reader.u16()?),
            flags: reader.u16()?,
            properties: reader.rest(),
        })
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.u32(self.bundle)
            .u16(self.command.0)
            .u16(self.flags)
            .bytes(self.properties);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BundleAdd<'a> {
    pub bundle: u32,
    pub flags: u16,
    /// A whole encoded message, with the same version and xid as the one that carries it.
    pub message: &'a [u8],
    /// With the padding that aligns them after the message.
    pub properties: &'a [u8],
}

impl<'a> BundleAdd<'a> {
    pub(super) fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let (bundle, flags) = (reader.u32()?, reader.pad(2)?.u16()?);
        let rest = reader.rest();
        let cut_short = DecodeError::BadLength {
            what: "a bundled message",
            length: rest.len(),
        };
        let message = next_message(rest)?.ok_or(cut_short)?;
        Ok(Self {
            bundle,
            flags,
            message,
            properties: &rest[message.len()..],
        })
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.u32(self.bundle)
            .pad(2)
            .u16(self.flags)
            .bytes(self.message)
            .bytes(self.properties);
    }
}
