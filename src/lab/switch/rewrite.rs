//! The actions that change a frame. One that lacks the header in question stays as it is.

use pnet::packet::ethernet::{EtherType, EtherTypes};
use pnet::packet::ip::{IpNextHeaderProtocol, IpNextHeaderProtocols as Protocols};
use pnet::packet::ipv4::Ipv4Packet;
use pnet::packet::ipv6::Ipv6Packet;

use crate::wire::frame::{Ethernet, Vlan};
use crate::wire::openflow::{Action, Field, FieldId};

/// Where a frame's VLAN tag begins.
const TAG: usize = 12;

pub(super) fn apply(frame: &mut Vec<u8>, action: Action<'_>) {
    let Some(ethernet) = Ethernet::parse(frame) else {
        return;
    };
    let is_tagged = ethernet.vlan != Vlan::UNTAGGED;
    match action {
        Action::PushVlan { tpid } => {
            frame.splice(TAG..TAG, tpid.to_be_bytes().into_iter().chain([0, 0]));
        }
        Action::PopVlan if is_tagged => {
            frame.drain(TAG..TAG + 4);
        }
        Action::SetField(Field { id, value, .. }) => match id {
            FieldId::ETH_DST => frame[..6].copy_from_slice(value),
            FieldId::ETH_SRC => frame[6..TAG].copy_from_slice(value),
            FieldId::VLAN_VID if is_tagged => {
                frame[TAG + 2] = frame[TAG + 2] & 0xf0 | value[0] & 0x0f;
                frame[TAG + 3] = value[1];
            }
            FieldId::VLAN_PCP if is_tagged => {
                frame[TAG + 2] = frame[TAG + 2] & 0x1f | value[0] << 5
            }
            _ => _ = Payload::of(frame).and_then(|mut payload| payload.set(id, value)),
        },
        _ => {}
    }
}

/// Returns false, and changes nothing, if the packet has no hop left.
pub(super) fn decrement_ttl(frame: &mut [u8]) -> bool {
    let Some(mut payload) = Payload::of(frame) else {
        return true;
    };
    let at = match payload.ethertype {
        EtherTypes::Ipv4 => 8,
        EtherTypes::Ipv6 => 7,
        _ => return true,
    };
    match payload.bytes.get(at) {
        Some(0 | 1) => return false,
        Some(&ttl) => _ = payload.write_in_header(at, &[ttl - 1]),
        None => {}
    }
    true
}

/// What follows the Ethernet header.
struct Payload<'a> {
    ethertype: EtherType,
    bytes: &'a mut [u8],
}

impl<'a> Payload<'a> {
    fn of(frame: &'a mut [u8]) -> Option<Self> {
        let ethernet = Ethernet::parse(frame)?;
        let start = frame.len() - ethernet.payload.len();
        Some(Self {
            ethertype: EtherType(ethernet.ethertype),
            bytes: &mut frame[start..],
        })
    }

    fn set(&mut self, id: FieldId, value: &[u8]) -> Option<()> {
        match (self.ethertype, id) {
            (EtherTypes::Ipv4, FieldId::IPV4_SRC) => self.write_address(12, value),
            (EtherTypes::Ipv4, FieldId::IPV4_DST) => self.write_address(16, value),
            (EtherTypes::Ipv6, FieldId::IPV6_SRC) => self.write_address(8, value),
            (EtherTypes::Ipv6, FieldId::IPV6_DST) => self.write_address(24, value),
            (EtherTypes::Ipv4, FieldId::IP_DSCP) => {
                self.write_in_header(1, &[value[0] << 2 | self.bytes.get(1)? & 3])
            }
            (EtherTypes::Ipv6, FieldId::IP_DSCP) => {
                let word = u16::from_be_bytes(*self.bytes.first_chunk()?);
                self.write_in_header(0, &(word & 0xf03f | u16::from(value[0]) << 6).to_be_bytes())
            }
            (EtherTypes::Arp, FieldId::ARP_OP) => self.write_in_header(6, value),
            (EtherTypes::Arp, FieldId::ARP_SHA) => self.write_in_header(8, value),
            (EtherTypes::Arp, FieldId::ARP_SPA) => self.write_in_header(14, value),
            (EtherTypes::Arp, FieldId::ARP_THA) => self.write_in_header(18, value),
            (EtherTypes::Arp, FieldId::ARP_TPA) => self.write_in_header(24, value),
            (_, FieldId::TCP_SRC) => self.write_port(Protocols::Tcp, 0, value),
            (_, FieldId::TCP_DST) => self.write_port(Protocols::Tcp, 2, value),
            (_, FieldId::UDP_SRC) => self.write_port(Protocols::Udp, 0, value),
            (_, FieldId::UDP_DST) => self.write_port(Protocols::Udp, 2, value),
            _ => None,
        }
    }

    /// The transport header's protocol and place. A later fragment has none.
    fn transport(&self) -> Option<(IpNextHeaderProtocol, usize)> {
        match self.ethertype {
            EtherTypes::Ipv4 => {
                let ip = Ipv4Packet::new(self.bytes).filter(|ip| ip.get_fragment_offset() == 0)?;
                let start = 4 * usize::from(ip.get_header_length());
                Some((ip.get_next_level_protocol(), start))
            }
            EtherTypes::Ipv6 => Some((
                Ipv6Packet::new(self.bytes)?.get_next_header(),
                Ipv6Packet::minimum_packet_size(),
            )),
            _ => None,
        }
    }

    fn write_in_header(&mut self, at: usize, value: &[u8]) -> Option<()> {
        if self.ethertype == EtherTypes::Ipv4 {
            self.mend_checksum(10, at, value);
        }
        let field = self.bytes.get_mut(at..at + value.len())?;
        field.copy_from_slice(value);
        Some(())
    }

    fn write_address(&mut self, at: usize, value: &[u8]) -> Option<()> {
        self.mend_transport_checksum(at, value);
        self.write_in_header(at, value)
    }

    fn write_port(&mut self, of: IpNextHeaderProtocol, offset: usize, value: &[u8]) -> Option<()> {
        let (_, start) = self.transport().filter(|&(protocol, _)| protocol == of)?;
        let at = start + offset;
        self.mend_transport_checksum(at, value);
        self.bytes.get_mut(at..at + 2)?.copy_from_slice(value);
        Some(())
    }

    fn mend_transport_checksum(&mut self, at: usize, value: &[u8]) -> Option<()> {
        match self.transport()? {
            (Protocols::Tcp, start) => self.mend_checksum(start + 16, at, value),
            (Protocols::Icmpv6, start) => self.mend_checksum(start + 2, at, value),
            // To UDP, zero means that there is no checksum.
            (Protocols::Udp, start) if self.bytes.get(start + 6..start + 8)? != [0, 0] => {
                self.mend_checksum(start + 6, at, value)?;
                let sum = &mut self.bytes[start + 6..start + 8];
                (sum == [0, 0]).then(|| sum.fill(0xff))
            }
            _ => None,
        }
    }

    /// Makes the checksum at `sum_at` allow for `value` being written at `at`, as in RFC 1624.
    fn mend_checksum(&mut self, sum_at: usize, at: usize, value: &[u8]) -> Option<()> {
        let sum_of = |bytes: &[u8]| {
            let shifted = |(place, &byte): (usize, &u8)| u32::from(byte) << (8 * (!place & 1));
            fold((at..).zip(bytes).map(shifted).sum())
        };
        let removed = sum_of(self.bytes.get(at..at + value.len())?);
        let sum = self.bytes.get_mut(sum_at..)?.first_chunk_mut()?;
        let terms = [!u16::from_be_bytes(*sum), !removed, sum_of(value)];
        *sum = (!fold(terms.into_iter().map(u32::from).sum())).to_be_bytes();
        Some(())
    }
}

/// Adds the carries back in, as one's complement addition does.
fn fold(sum: u32) -> u16 {
    let once = (sum & 0xffff) + (sum >> 16);
    (once + (once >> 16)) as u16
}
