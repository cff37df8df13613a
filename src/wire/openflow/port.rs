//! Port descriptions and PORT_STATUS.

use super::bytes::{Put, Reader};
use super::list::Entry;
use super::{DecodeError, PortNo, Text, Version};
use crate::wire::frame::Mac;

const NAME_WIDTH: usize = 16;
const LENGTH_1_3: usize = 64;
const FIXED_LENGTH_1_4: usize = 40;
/// The Ethernet property's type and length.
const ETHERNET_HEADER: [u8; 4] = [0, 0, 0, ETHERNET_LENGTH as u8];
const ETHERNET_LENGTH: usize = 32;

/// A port's link modes, as bitmaps, and its speeds in kbit/s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PortEthernet {
    pub current: u32,
    pub advertised: u32,
    pub supported: u32,
    pub peer: u32,
    pub current_speed: u32,
    pub max_speed: u32,
}

impl PortEthernet {
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self {
            current: reader.u32()?,
            advertised: reader.u32()?,
            supported: reader.u32()?,
            peer: reader.u32()?,
            current_speed: reader.u32()?,
            max_speed: reader.u32()?,
        })
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.u32(self.current)
            .u32(self.advertised)
            .u32(self.supported)
            .u32(self.peer);
        out.u32(self.current_speed).u32(self.max_speed);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port<'a> {
    pub number: PortNo,
    pub mac: Mac,
    pub name: Text<'a>,
    pub config: u32,
    pub state: u32,
    /// Always there in 1.3. In 1.4 it is the first property, if that is the Ethernet one.
    pub ethernet: Option<PortEthernet>,
    /// The remaining properties, which 1.3 cannot carry.
    pub properties: &'a [u8],
}

impl<'a> Port<'a> {
    pub const CONFIG_DOWN: u32 = 1;
    pub const STATE_LINK_DOWN: u32 = 1;
    pub const STATE_LIVE: u32 = 4;

    /// An Ethernet port that is up.
    pub fn new(number: PortNo, mac: Mac, name: &'a str) -> Self {
        Self {
            number,
            mac,
            name: name.into(),
            config: 0,
            state: Self::STATE_LIVE,
            ethernet: Some(PortEthernet::default()),
            properties: &[],
        }
    }

    /// Whether the port is enabled and has a link.
    pub const fn is_up(&self) -> bool {
        self.config & Self::CONFIG_DOWN == 0 && self.state & Self::STATE_LINK_DOWN == 0
    }
}

impl<'a> Entry<'a> for Port<'a> {
    fn decode(version: Version, list: &mut &'a [u8]) -> Result<Self, DecodeError> {
        let length = match version {
            Version::V1_3 => LENGTH_1_3,
            _ => Reader::new("a port", list).pad(4)?.u16()?.into(),
        };
        let mut outer = Reader::new("a port", list);
        let reader = &mut Reader::new("a port", outer.take(length)?);
        *list = outer.rest();
        Ok(Self {
            number: PortNo(reader.u32()?),
            mac: Mac(reader.pad(4)?.array()?),
            name: Text::decode(reader.pad(2)?, NAME_WIDTH)?,
            config: reader.u32()?,
            state: reader.u32()?,
            ethernet: if version == Version::V1_3 {
                Some(PortEthernet::decode(reader)?)
            } else if reader.peek().starts_with(&ETHERNET_HEADER) {
                Some(PortEthernet::decode(reader.pad(8)?)?)
            } else {
                None
            },
            properties: reader.rest(),
        })
    }

    fn encoded_length(&self, version: Version) -> usize {
        match version {
            Version::V1_3 => LENGTH_1_3,
            _ => {
                FIXED_LENGTH_1_4
                    + self.ethernet.map_or(0, |_| ETHERNET_LENGTH)
                    + self.properties.len()
            }
        }
    }

    fn encode(&self, version: Version, out: &mut Vec<u8>) {
        let length = if version == Version::V1_3 {
            0
        } else {
            self.encoded_length(version)
        };
        out.u32(self.number.0)
            .length(length)
            .pad(2)
            .bytes(&self.mac.0)
            .pad(2);
        self.name.encode(NAME_WIDTH, out);
        out.u32(self.config).u32(self.state);
        if version == Version::V1_3 {
            return self.ethernet.unwrap_or_default().encode(out);
        }
        if let Some(ethernet) = self.ethernet {
            ethernet.encode(out.bytes(&ETHERNET_HEADER).pad(4));
        }
        out.bytes(self.properties);
    }
}

open_enum! {
    PortReason(u8) {
        ADD = 0,
        DELETE = 1,
        MODIFY = 2,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PortStatus<'a> {
    pub reason: PortReason,
    pub port: Port<'a>,
}

impl<'a> PortStatus<'a> {
    pub(super) fn decode(version: Version, reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let reason = PortReason(reader.u8()?);
        let mut rest = reader.pad(7)?.rest();
        let port = Port::decode(version, &mut rest)?;
        *reader = Reader::new("a port", rest);
        Ok(Self { reason, port })
    }

    pub(super) fn encode(&self, version: Version, out: &mut Vec<u8>) {
        self.port.encode(version, out.u8(self.reason.0).pad(7));
    }
}
