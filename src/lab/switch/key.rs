//! The fields of a frame, packed so that a flow is a value and a mask.

use pnet::packet::arp::ArpPacket;
use pnet::packet::ipv4::Ipv4Packet;
use pnet::packet::ipv6::Ipv6Packet;

use crate::wire::frame::{Ethernet, Vlan};
use crate::wire::openflow::{ErrorCode, FieldId, Match, PortNo};

const IPV4: u128 = 0x0800;
const ARP: u128 = 0x0806;
const IPV6: u128 = 0x86dd;
const ICMP: u128 = 1;
const TCP: u128 = 6;
const UDP: u128 = 17;
const ICMPV6: u128 = 58;
const SCTP: u128 = 132;
const NEIGHBOUR_SOLICITATION: u128 = 135;
const NEIGHBOUR_ADVERTISEMENT: u128 = 136;
/// The type that OpenFlow gives an 802.3 frame, which has a length in that place.
const NOT_AN_ETHERTYPE: u16 = 0x05ff;

/// Where a field lives in a key. Fields that no frame has together share a place.
#[derive(Clone, Copy)]
struct Slot {
    word: usize,
    shift: u32,
    bits: u32,
}

impl Slot {
    const fn at(word: usize, shift: u32, bits: u32) -> Self {
        Self { word, shift, bits }
    }

    /// How many bytes the field has in a match.
    const fn length(self) -> usize {
        match self.bits.div_ceil(8) {
            3 => 4,
            bytes => bytes as usize,
        }
    }

    const fn ones(self) -> u128 {
        u128::MAX >> (128 - self.bits)
    }
}

const IN_PORT: Slot = Slot::at(0, 0, 32);
const ETH_DST: Slot = Slot::at(0, 32, 48);
const ETH_SRC: Slot = Slot::at(0, 80, 48);
const ETH_TYPE: Slot = Slot::at(1, 0, 16);
const VLAN_VID: Slot = Slot::at(1, 16, 13);
const VLAN_PCP: Slot = Slot::at(1, 32, 3);
const IP_DSCP: Slot = Slot::at(1, 40, 6);
const IP_ECN: Slot = Slot::at(1, 48, 2);
const IP_PROTO: Slot = Slot::at(1, 56, 8);
const METADATA: Slot = Slot::at(1, 64, 64);
const SRC_PORT: Slot = Slot::at(2, 0, 16);
const DST_PORT: Slot = Slot::at(2, 16, 16);
const ICMP_TYPE: Slot = Slot::at(2, 0, 8);
const ICMP_CODE: Slot = Slot::at(2, 16, 8);
const ARP_OP: Slot = Slot::at(2, 0, 16);
const ARP_SHA: Slot = Slot::at(2, 32, 48);
const ARP_THA: Slot = Slot::at(2, 80, 48);
const IPV6_FLABEL: Slot = Slot::at(2, 32, 20);
const IPV4_SRC: Slot = Slot::at(3, 0, 32);
const IPV4_DST: Slot = Slot::at(4, 0, 32);
const IPV6_SRC: Slot = Slot::at(3, 0, 128);
const IPV6_DST: Slot = Slot::at(4, 0, 128);
const ND_TARGET: Slot = Slot::at(5, 0, 128);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Key([u128; 6]);

impl Key {
    pub fn of_frame(in_port: PortNo, metadata: u64, frame: &[u8]) -> Self {
        let mut key = Self::default();
        key.put(IN_PORT, in_port.0);
        key.put(METADATA, metadata);
        let Some(ethernet) = Ethernet::parse(frame) else {
            return key;
        };
        key.put(ETH_DST, ethernet.dst.to_u64());
        key.put(ETH_SRC, ethernet.src.to_u64());
        key.put(ETH_TYPE, ethernet.ethertype.max(NOT_AN_ETHERTYPE));
        key.put(VLAN_VID, ethernet.vlan.0);
        if ethernet.vlan != Vlan::UNTAGGED {
            key.put(VLAN_PCP, frame[14] >> 5);
        }
        match ethernet.ethertype.into() {
            IPV4 => key.put_ipv4(ethernet.payload),
            IPV6 => key.put_ipv6(ethernet.payload),
            ARP => key.put_arp(ethernet.payload),
            _ => {}
        }
        key
    }

    fn put_ipv4(&mut self, packet: &[u8]) {
        let Some(ip) = Ipv4Packet::new(packet) else {
            return;
        };
        self.put(IP_DSCP, ip.get_dscp());
        self.put(IP_ECN, ip.get_ecn());
        self.put(IP_PROTO, ip.get_next_level_protocol().0);
        self.put(IPV4_SRC, number(&ip.get_source().octets()));
        self.put(IPV4_DST, number(&ip.get_destination().octets()));
        if ip.get_fragment_offset() == 0 {
            self.put_transport(packet, 4 * usize::from(ip.get_header_length()));
        }
    }

    fn put_ipv6(&mut self, packet: &[u8]) {
        let Some(ip) = Ipv6Packet::new(packet) else {
            return;
        };
        self.put(IP_DSCP, ip.get_traffic_class() >> 2);
        self.put(IP_ECN, ip.get_traffic_class());
        self.put(IP_PROTO, ip.get_next_header().0);
        self.put(IPV6_FLABEL, ip.get_flow_label());
        self.put(IPV6_SRC, number(&ip.get_source().octets()));
        self.put(IPV6_DST, number(&ip.get_destination().octets()));
        self.put_transport(packet, Ipv6Packet::minimum_packet_size());
        if self.is_neighbour_discovery() {
            self.put(ND_TARGET, packet.get(48..64).map_or(0, number));
        }
    }

    fn put_transport(&mut self, packet: &[u8], offset: usize) {
        let Some(header) = packet.get(offset..offset + 4) else {
            return;
        };
        match self.get(IP_PROTO) {
            TCP | UDP | SCTP => {
                self.put(SRC_PORT, number(&header[..2]));
                self.put(DST_PORT, number(&header[2..]));
            }
            ICMP | ICMPV6 => {
                self.put(ICMP_TYPE, header[0]);
                self.put(ICMP_CODE, header[1]);
            }
            _ => {}
        }
    }

    fn put_arp(&mut self, packet: &[u8]) {
        let Some(arp) = ArpPacket::new(packet) else {
            return;
        };
        self.put(ARP_OP, arp.get_operation().0);
        self.put(ARP_SHA, number(&arp.get_sender_hw_addr().octets()));
        self.put(ARP_THA, number(&arp.get_target_hw_addr().octets()));
        self.put(IPV4_SRC, number(&arp.get_sender_proto_addr().octets()));
        self.put(IPV4_DST, number(&arp.get_target_proto_addr().octets()));
    }

    /// Fills a slot that is still zero.
    fn put(&mut self, slot: Slot, value: impl Into<u128>) {
        self.0[slot.word] |= (value.into() & slot.ones()) << slot.shift;
    }

    fn get(&self, slot: Slot) -> u128 {
        self.0[slot.word] >> slot.shift & slot.ones()
    }

    pub fn masked(&self, mask: &Self) -> Self {
        let (a, b) = (&self.0, &mask.0);
        Self([
            a[0] & b[0],
            a[1] & b[1],
            a[2] & b[2],
            a[3] & b[3],
            a[4] & b[4],
            a[5] & b[5],
        ])
    }

    /// Finds a field's slot, provided that this key meets its prerequisite.
    fn slot_for(&self, id: FieldId) -> Result<Slot, ErrorCode> {
        let (ethertype, protocol) = (self.get(ETH_TYPE), self.get(IP_PROTO));
        let is_ip = matches!(ethertype, IPV4 | IPV6);
        let (slot, allowed) = match id {
            FieldId::IN_PORT => (IN_PORT, true),
            FieldId::METADATA => (METADATA, true),
            FieldId::ETH_DST => (ETH_DST, true),
            FieldId::ETH_SRC => (ETH_SRC, true),
            FieldId::ETH_TYPE => (ETH_TYPE, true),
            FieldId::VLAN_VID => (VLAN_VID, true),
            FieldId::VLAN_PCP => (VLAN_PCP, self.is_tagged()),
            FieldId::IP_DSCP => (IP_DSCP, is_ip),
            FieldId::IP_ECN => (IP_ECN, is_ip),
            FieldId::IP_PROTO => (IP_PROTO, is_ip),
            FieldId::IPV4_SRC => (IPV4_SRC, ethertype == IPV4),
            FieldId::IPV4_DST => (IPV4_DST, ethertype == IPV4),
            FieldId::IPV6_SRC => (IPV6_SRC, ethertype == IPV6),
            FieldId::IPV6_DST => (IPV6_DST, ethertype == IPV6),
            FieldId::TCP_SRC => (SRC_PORT, protocol == TCP),
            FieldId::TCP_DST => (DST_PORT, protocol == TCP),
            FieldId::UDP_SRC => (SRC_PORT, protocol == UDP),
            FieldId::UDP_DST => (DST_PORT, protocol == UDP),
            FieldId::SCTP_SRC => (SRC_PORT, protocol == SCTP),
            FieldId::SCTP_DST => (DST_PORT, protocol == SCTP),
            FieldId::IPV6_FLABEL => (IPV6_FLABEL, ethertype == IPV6),
            FieldId::ICMPV6_TYPE => (ICMP_TYPE, ethertype == IPV6 && protocol == ICMPV6),
            FieldId::ICMPV6_CODE => (ICMP_CODE, ethertype == IPV6 && protocol == ICMPV6),
            FieldId::IPV6_ND_TARGET => (ND_TARGET, self.is_neighbour_discovery()),
            FieldId::ICMPV4_TYPE => (ICMP_TYPE, ethertype == IPV4 && protocol == ICMP),
            FieldId::ICMPV4_CODE => (ICMP_CODE, ethertype == IPV4 && protocol == ICMP),
            FieldId::ARP_OP => (ARP_OP, ethertype == ARP),
            FieldId::ARP_SPA => (IPV4_SRC, ethertype == ARP),
            FieldId::ARP_TPA => (IPV4_DST, ethertype == ARP),
            FieldId::ARP_SHA => (ARP_SHA, ethertype == ARP),
            FieldId::ARP_THA => (ARP_THA, ethertype == ARP),
            _ => return Err(ErrorCode::BAD_FIELD),
        };
        allowed.then_some(slot).ok_or(ErrorCode::BAD_PREREQUISITE)
    }

    /// Whether a frame with this key has the field.
    pub fn has(&self, id: FieldId) -> bool {
        self.slot_for(id).is_ok()
    }

    fn is_neighbour_discovery(&self) -> bool {
        matches!(
            (self.get(ETH_TYPE), self.get(IP_PROTO), self.get(ICMP_TYPE)),
            (
                IPV6,
                ICMPV6,
                NEIGHBOUR_SOLICITATION | NEIGHBOUR_ADVERTISEMENT
            )
        )
    }

    pub fn is_tagged(&self) -> bool {
        Vlan(self.get(VLAN_VID) as u16).id().is_some()
    }
}

fn number(big_endian: &[u8]) -> u128 {
    big_endian
        .iter()
        .fold(0, |number, &byte| number << 8 | u128::from(byte))
}

/// The set of frames that a match describes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Pattern {
    pub value: Key,
    pub mask: Key,
}

impl Pattern {
    pub fn of_match(fields: Match<'_>) -> Result<Self, ErrorCode> {
        let mut pattern = Self::default();
        for field in fields.iter() {
            let slot = pattern.value.slot_for(field.id)?;
            if field.value.len() != slot.length() {
                return Err(ErrorCode::BAD_FIELD);
            }
            if pattern.mask.get(slot) != 0 {
                return Err(ErrorCode::DUPLICATE_FIELD);
            }
            let (value, mask) = (number(field.value), field.mask.map_or(u128::MAX, number));
            if value & !mask != 0 {
                return Err(ErrorCode::BAD_WILDCARDS);
            }
            pattern.value.put(slot, value);
            pattern.mask.put(slot, mask);
        }
        Ok(pattern)
    }

    /// Whether every frame of `other` is one of these.
    pub fn covers(&self, other: &Self) -> bool {
        other.value.masked(&self.mask) == self.value && other.mask.masked(&self.mask) == self.mask
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.value.masked(&other.mask) == other.value.masked(&self.mask)
    }
}
