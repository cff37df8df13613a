//! Matches, which are lists of OpenFlow extensible match (OXM) fields.

use std::fmt;

use super::bytes::{Put, Reader, StackBuf, padding};
use super::{DecodeError, PortNo};
use crate::wire::frame::{Mac, Vlan};

const MATCH_TYPE_OXM: u16 = 1;
const BASIC: u32 = 0x8000 << 7;

open_enum! {
    /// A field's class and number: the top 23 bits of its header.
    FieldId(u32) {
        IN_PORT = BASIC,
        IN_PHY_PORT = BASIC | 1,
        METADATA = BASIC | 2,
        ETH_DST = BASIC | 3,
        ETH_SRC = BASIC | 4,
        ETH_TYPE = BASIC | 5,
        VLAN_VID = BASIC | 6,
        VLAN_PCP = BASIC | 7,
        IP_DSCP = BASIC | 8,
        IP_ECN = BASIC | 9,
        IP_PROTO = BASIC | 10,
        IPV4_SRC = BASIC | 11,
        IPV4_DST = BASIC | 12,
        TCP_SRC = BASIC | 13,
        TCP_DST = BASIC | 14,
        UDP_SRC = BASIC | 15,
        UDP_DST = BASIC | 16,
        SCTP_SRC = BASIC | 17,
        SCTP_DST = BASIC | 18,
        ICMPV4_TYPE = BASIC | 19,
        ICMPV4_CODE = BASIC | 20,
        ARP_OP = BASIC | 21,
        ARP_SPA = BASIC | 22,
        ARP_TPA = BASIC | 23,
        ARP_SHA = BASIC | 24,
        ARP_THA = BASIC | 25,
        IPV6_SRC = BASIC | 26,
        IPV6_DST = BASIC | 27,
        IPV6_FLABEL = BASIC | 28,
        ICMPV6_TYPE = BASIC | 29,
        ICMPV6_CODE = BASIC | 30,
        IPV6_ND_TARGET = BASIC | 31,
        TUNNEL_ID = BASIC | 38,
    }
}

impl FieldId {
    const fn is_experimenter(self) -> bool {
        self.0 >> 7 == 0xffff
    }
}

/// One field. An experimenter field's value begins with the experimenter's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field<'a> {
    pub id: FieldId,
    pub value: &'a [u8],
    pub mask: Option<&'a [u8]>,
}

impl<'a> Field<'a> {
    #[inline]
    pub const fn exact(id: FieldId, value: &'a [u8]) -> Self {
        Self {
            id,
            value,
            mask: None,
        }
    }

    #[inline]
    pub const fn masked(id: FieldId, value: &'a [u8], mask: &'a [u8]) -> Self {
        Self {
            id,
            value,
            mask: Some(mask),
        }
    }

    /// Each byte of the value, with its mask. An experimenter's id has none.
    fn masked_bytes(self) -> impl Iterator<Item = (u8, u8)> {
        let mask = self.mask.unwrap_or_default();
        let unmasked = std::iter::repeat_n(0xff, self.value.len().saturating_sub(mask.len()));
        let masks = unmasked.chain(mask.iter().copied());
        self.value.iter().copied().zip(masks)
    }

    #[inline]
    pub(super) fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let header = reader.u32()?;
        let id = FieldId(header >> 9);
        let payload = reader.take(usize::from(header as u8))?;
        if header & 0x100 == 0 {
            return Ok(Self::exact(id, payload));
        }
        let prefix = if id.is_experimenter() { 4 } else { 0 };
        match payload.len().checked_sub(prefix) {
            Some(both) if both % 2 == 0 => {
                let (value, mask) = payload.split_at(prefix + both / 2);
                Ok(Self::masked(id, value, mask))
            }
            _ => Err(DecodeError::BadLength {
                what: "a masked field",
                length: payload.len(),
            }),
        }
    }

    #[inline]
    pub(super) fn encoded_length(&self) -> usize {
        4 + self.value.len() + self.mask.map_or(0, <[u8]>::len)
    }

    #[inline(always)]
    pub(super) fn encode(&self, out: &mut impl Put) {
        let length =
            u8::try_from(self.encoded_length() - 4).expect("a field holds at most 255 bytes");
        out.u32(self.id.0 << 9 | u32::from(self.mask.is_some()) << 8 | u32::from(length))
            .bytes(self.value);
        if let Some(mask) = self.mask {
            out.bytes(mask);
        }
    }
}

/// A length-checked view of a match's fields.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Match<'a>(&'a [u8]);

impl<'a> Match<'a> {
    /// Matches every packet.
    pub const ANY: Self = Self(&[]);

    /// Checks fields as [`Self::as_bytes`] gives them.
    #[inline]
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::new("a match field", bytes);
        while !reader.peek().is_empty() {
            Field::decode(&mut reader)?;
        }
        Ok(Self(bytes))
    }

    /// The fields, without the match's header and padding.
    pub const fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Field<'a>> {
        let mut reader = Reader::new("a match field", self.0);
        std::iter::from_fn(move || Field::decode(&mut reader).ok())
    }

    #[inline]
    pub fn get(self, id: FieldId) -> Option<Field<'a>> {
        self.iter().find(|field| field.id == id)
    }

    /// Whether it takes every packet that `narrow` does, which is how a MODIFY or DELETE picks its flows.
    pub fn covers(self, narrow: Match<'_>) -> bool {
        self.iter().all(|wide| {
            let given = narrow
                .get(wide.id)
                .into_iter()
                .flat_map(Field::masked_bytes);
            let mut bytes = wide
                .masked_bytes()
                .zip(given.chain(std::iter::repeat((0, 0))));
            bytes.all(|((value, mask), (other, known))| (!known | (value ^ other)) & mask == 0)
        })
    }

    /// The value of a field that is present, unmasked and `N` bytes long.
    #[inline]
    pub fn exact<const N: usize>(self, id: FieldId) -> Option<[u8; N]> {
        self.get(id)
            .filter(|field| field.mask.is_none())?
            .value
            .try_into()
            .ok()
    }

    #[inline]
    pub fn in_port(self) -> Option<PortNo> {
        self.exact(FieldId::IN_PORT)
            .map(u32::from_be_bytes)
            .map(PortNo)
    }

    pub fn vlan(self) -> Option<Vlan> {
        self.exact(FieldId::VLAN_VID)
            .map(u16::from_be_bytes)
            .map(Vlan)
    }

    pub fn eth_src(self) -> Option<Mac> {
        self.exact(FieldId::ETH_SRC).map(Mac)
    }

    pub fn eth_dst(self) -> Option<Mac> {
        self.exact(FieldId::ETH_DST).map(Mac)
    }

    pub fn eth_type(self) -> Option<u16> {
        self.exact(FieldId::ETH_TYPE).map(u16::from_be_bytes)
    }

    #[inline(always)]
    pub(super) fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        *reader = Reader::new("a match", reader.rest());
        match reader.tlv()? {
            (MATCH_TYPE_OXM, fields) => Self::from_bytes(fields),
            (other, _) => Err(DecodeError::BadValue {
                what: "match type",
                value: other.into(),
            }),
        }
    }

    pub(super) fn encoded_length(self) -> usize {
        (4 + self.0.len()).next_multiple_of(8)
    }

    #[inline]
    pub(super) fn encode(self, out: &mut Vec<u8>) {
        let length = 4 + self.0.len();
        out.u16(MATCH_TYPE_OXM).length(length).bytes(self.0);
        // A fixed length is copied without a call.
        let end = out.len() + padding(length);
        out.pad(8).truncate(end);
    }
}

impl fmt::Debug for Match<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |field: Field| match field.mask {
            Some(mask) => format!("{}/{}", hex::encode(field.value), hex::encode(mask)),
            None => hex::encode(field.value),
        };
        f.debug_map()
            .entries(self.iter().map(|field| (field.id, describe(field))))
            .finish()
    }
}

/// Builds a match on the stack. A field's prerequisites must come before it.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct MatchBuf(StackBuf);

impl MatchBuf {
    #[inline]
    pub const fn new() -> Self {
        Self(StackBuf::new())
    }

    /// Unlike [`Self::field`], this never moves the buffer.
    #[inline(always)]
    pub fn push(&mut self, field: Field<'_>) {
        field.encode(&mut self.0);
    }

    #[inline]
    pub fn field(mut self, field: Field<'_>) -> Self {
        self.push(field);
        self
    }

    #[inline]
    pub fn in_port(self, port: PortNo) -> Self {
        self.field(Field::exact(FieldId::IN_PORT, &port.0.to_be_bytes()))
    }

    #[inline]
    pub fn metadata(self, value: u64) -> Self {
        self.field(Field::exact(FieldId::METADATA, &value.to_be_bytes()))
    }

    #[inline]
    pub fn vlan(self, vlan: Vlan) -> Self {
        self.field(Field::exact(FieldId::VLAN_VID, &vlan.0.to_be_bytes()))
    }

    #[inline]
    pub fn eth_src(self, mac: Mac) -> Self {
        self.field(Field::exact(FieldId::ETH_SRC, &mac.0))
    }

    #[inline]
    pub fn eth_dst(self, mac: Mac) -> Self {
        self.field(Field::exact(FieldId::ETH_DST, &mac.0))
    }

    #[inline]
    pub fn eth_type(self, ethertype: u16) -> Self {
        self.field(Field::exact(FieldId::ETH_TYPE, &ethertype.to_be_bytes()))
    }

    #[inline]
    pub fn view(&self) -> Match<'_> {
        Match(self.0.as_slice())
    }
}

impl From<Match<'_>> for MatchBuf {
    fn from(fields: Match<'_>) -> Self {
        let mut copy = Self::new();
        copy.0.bytes(fields.0);
        copy
    }
}
