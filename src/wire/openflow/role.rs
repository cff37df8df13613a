//! Asking for a role, and being told of one.

use std::fmt;

use super::bytes::{Put, Reader};
use super::{DecodeError, Generation};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// Only in a request: reads the role and the generation id.
    NoChange = 0,
    /// The role of every new connection. It may write.
    Equal = 1,
    Master = 2,
    Slave = 3,
}

impl Role {
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        match reader.u32()? {
            0 => Ok(Self::NoChange),
            1 => Ok(Self::Equal),
            2 => Ok(Self::Master),
            3 => Ok(Self::Slave),
            value => Err(DecodeError::BadValue {
                what: "role",
                value,
            }),
        }
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::NoChange => "nochange",
            Self::Equal => "equal",
            Self::Master => "master",
            Self::Slave => "slave",
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The body of ROLE_REQUEST and ROLE_REPLY.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RoleMessage {
    pub role: Role,
    pub generation: Generation,
}

impl RoleMessage {
    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self {
            role: Role::decode(reader)?,
            generation: Generation(reader.pad(4)?.u64()?),
        })
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.u32(self.role as u32).pad(4).u64(self.generation.0);
    }
}

open_enum! {
    RoleReason(u8) {
        /// Another controller became master.
        MASTER_REQUEST = 0,
        CONFIG = 1,
        EXPERIMENTER = 2,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RoleStatus<'a> {
    pub role: Role,
    pub reason: RoleReason,
    pub generation: Generation,
    pub properties: &'a [u8],
}

impl<'a> RoleStatus<'a> {
    pub(super) fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(Self {
            role: Role::decode(reader)?,
            reason: RoleReason(reader.u8()?),
            generation: Generation(reader.pad(3)?.u64()?),
            properties: reader.rest(),
        })
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.u32(self.role as u32)
            .u8(self.reason.0)
            .pad(3)
            .u64(self.generation.0);
        out.bytes(self.properties);
    }
}
