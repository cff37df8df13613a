//! Ethernet addresses, VLANs and the header of a frame.

use std::fmt;
use std::str::FromStr;

use pnet::packet::ethernet::{EtherTypes, EthernetPacket};

use super::text::as_text;

/// An Ethernet address.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mac(pub [u8; 6]);

as_text!(
    Mac,
    "02:00:00:00:00:01",
    "^[0-9a-fA-F]{2}([:-][0-9a-fA-F]{2}){5}$"
);

impl Mac {
    pub const BROADCAST: Self = Self([0xff; 6]);

    /// The address made of the low 48 bits.
    #[inline]
    pub const fn from_u64(bits: u64) -> Self {
        let [_, _, octets @ ..] = bits.to_be_bytes();
        Self(octets)
    }

    #[inline]
    pub const fn to_u64(self) -> u64 {
        let [a, b, c, d, e, f] = self.0;
        u64::from_be_bytes([0, 0, a, b, c, d, e, f])
    }

    /// True of the broadcast address too.
    #[inline]
    pub const fn is_multicast(self) -> bool {
        self.0[0] & 1 == 1
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c, d, e, f] = self.0;
        write!(out, "{a:02x}:{b:02x}:{c:02x}:{d:02x}:{e:02x}:{f:02x}")
    }
}

impl fmt::Debug for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a MAC address such as 02:00:00:00:00:01")]
pub struct ParseMacError(String);

impl FromStr for Mac {
    type Err = ParseMacError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse_octets(text)
            .map(Self)
            .ok_or_else(|| ParseMacError(text.into()))
    }
}

/// Reads exactly `N` two-digit hexadecimal octets joined by colons or dashes.
pub(super) fn parse_octets<const N: usize>(text: &str) -> Option<[u8; N]> {
    let mut octets = [0; N];
    let mut parts = text.split([':', '-']);
    for octet in octets.chunks_mut(1) {
        hex::decode_to_slice(parts.next()?, octet).ok()?;
    }
    parts.next().is_none().then_some(octets)
}

/// A VLAN as OpenFlow matches it: 0 for untagged, `0x1000 | id` for tagged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Vlan(pub u16);

impl Vlan {
    pub const UNTAGGED: Self = Self(0);
    const PRESENT: u16 = 0x1000;
    const ID_MASK: u16 = 0x0fff;

    /// Only the low 12 bits count, so a whole tag control field may be passed.
    #[inline]
    pub const fn tagged(id: u16) -> Self {
        Self(Self::PRESENT | id & Self::ID_MASK)
    }

    #[inline]
    pub const fn id(self) -> Option<u16> {
        if self.0 & Self::PRESENT == 0 {
            None
        } else {
            Some(self.0 & Self::ID_MASK)
        }
    }
}

impl fmt::Display for Vlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.id() {
            Some(id) => write!(f, "VLAN {id}"),
            None => f.write_str("untagged"),
        }
    }
}

/// The header of an Ethernet frame, up to and including its outer VLAN tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ethernet<'a> {
    pub dst: Mac,
    pub src: Mac,
    pub vlan: Vlan,
    /// The type that follows the outer tag, if there is one.
    pub ethertype: u16,
    pub payload: &'a [u8],
}

impl<'a> Ethernet<'a> {
    /// Returns `None` if the frame ends inside its header.
    #[inline]
    pub fn parse(frame: &'a [u8]) -> Option<Self> {
        // pnet's accessors are not inlined across crates, which the PACKET_IN path would feel.
        let (header, mut payload) = frame.split_at_checked(EthernetPacket::minimum_packet_size())?;
        let (dst, header) = header.split_first_chunk()?;
        let (src, header) = header.split_first_chunk()?;
        let mut ethertype = u16::from_be_bytes(*header.first_chunk()?);
        let mut vlan = Vlan::UNTAGGED;
        if ethertype == EtherTypes::Vlan.0 || ethertype == EtherTypes::PBridge.0 {
            let (&[tci_high, tci_low, type_high, type_low], rest) = payload.split_first_chunk()?;
            vlan = Vlan::tagged(u16::from_be_bytes([tci_high, tci_low]));
            ethertype = u16::from_be_bytes([type_high, type_low]);
            payload = rest;
        }
        Some(Self {
            dst: Mac(*dst),
            src: Mac(*src),
            vlan,
            ethertype,
            payload,
        })
    }

    /// Appends the frame, with an 802.1Q tag if it has a VLAN.
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.dst.0);
        out.extend_from_slice(&self.src.0);
        if let Some(id) = self.vlan.id() {
            out.extend_from_slice(&EtherTypes::Vlan.0.to_be_bytes());
            out.extend_from_slice(&id.to_be_bytes());
        }
        out.extend_from_slice(&self.ethertype.to_be_bytes());
        out.extend_from_slice(self.payload);
    }
}
