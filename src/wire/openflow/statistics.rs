//! The multipart messages about ports, groups and meters, which travel as [`Message::Other`].
//!
//! [`Message::Other`]: super::Message::Other

use super::bytes::{Put, Reader};
use super::list::PART_CAPACITY;
use super::message::{MULTIPART_MORE, multipart_header};
use super::{DecodeError, Group, GroupCommand, Meter, MeterCommand, PortNo, Version};

const PORT_STATS: u16 = 4;
const GROUP_DESC: u16 = 7;
const METER_CONFIG: u16 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatisticsRequest {
    /// Of one port, or of [`PortNo::ANY`].
    Ports(PortNo),
    Groups,
    /// Of one meter, or of [`Meter::EVERY`].
    Meters(u32),
}

impl StatisticsRequest {
    /// Reads all that follows the header. `None` is a request of another kind.
    pub fn decode(body: &[u8]) -> Result<Option<Self>, DecodeError> {
        let reader = &mut Reader::new("a multipart request", body);
        Ok(match multipart_header(reader)? {
            (PORT_STATS, 0) => Some(Self::Ports(PortNo(reader.u32()?))),
            (GROUP_DESC, 0) => Some(Self::Groups),
            (METER_CONFIG, 0) => Some(Self::Meters(reader.u32()?)),
            _ => None,
        })
    }

    /// All that follows the header.
    pub fn body(self) -> Vec<u8> {
        let mut out = self.start(0);
        if let Self::Ports(PortNo(id)) | Self::Meters(id) = self {
            out.u32(id).pad(4);
        }
        out
    }

    /// The bodies of as many replies as the entries need.
    pub fn replies(self, entries: impl IntoIterator<Item = Vec<u8>>) -> Vec<Vec<u8>> {
        let (mut replies, mut part) = (Vec::new(), Vec::new());
        for entry in entries {
            if part.len() + entry.len() > PART_CAPACITY {
                replies.push([self.start(MULTIPART_MORE), std::mem::take(&mut part)].concat());
            }
            part.extend(entry);
        }
        replies.push([self.start(0), part].concat());
        replies
    }

    fn start(self, flags: u16) -> Vec<u8> {
        let kind = match self {
            Self::Ports(_) => PORT_STATS,
            Self::Groups => GROUP_DESC,
            Self::Meters(_) => METER_CONFIG,
        };
        let mut out = Vec::new();
        out.u16(kind).u16(flags).pad(4);
        out
    }
}

/// What has passed a port in one direction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub packets: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PortCounters {
    pub received: Traffic,
    pub sent: Traffic,
}

impl PortCounters {
    /// An entry that counts no drop and no error, and leaves the port's age unknown.
    pub fn entry(&self, version: Version, port: PortNo) -> Vec<u8> {
        const UNKNOWN_AGE: u64 = u64::MAX;
        let (mut counters, mut out) = (Vec::new(), Vec::new());
        counters.u64(self.received.packets).u64(self.sent.packets);
        counters.u64(self.received.bytes).u64(self.sent.bytes);
        counters.bytes(&[0; 32]);
        if version == Version::V1_3 {
            out.u32(port.0).pad(4).bytes(&counters);
            out.bytes(&[0; 32]).u64(UNKNOWN_AGE);
        } else {
            out.length(16 + counters.len()).pad(2).u32(port.0);
            out.u64(UNKNOWN_AGE).bytes(&counters);
        }
        out
    }
}

impl Group {
    pub fn entry(&self) -> Vec<u8> {
        entry_of(&self.change(GroupCommand::ADD))
    }
}

impl Meter {
    pub fn entry(&self) -> Vec<u8> {
        entry_of(&self.change(MeterCommand::ADD))
    }
}

/// An entry is laid out as the change that made it, with its length in the command's place.
fn entry_of(change: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    out.length(change.len()).bytes(&change[2..]);
    out
}
