//! The benchmark's network, in which where everything is follows from its number.

use pnet::packet::ethernet::EtherTypes;
use pnet::packet::ip::IpNextHeaderProtocols;
use pnet::packet::ipv4::{self, MutableIpv4Packet};
use pnet::packet::udp::MutableUdpPacket;

use crate::wire::frame::{Ethernet, Mac, Vlan};
use crate::wire::openflow::PortNo;

pub const HOST_PORTS: u32 = 8;
/// The ports to the switch before, and to the one after.
pub const BACK: PortNo = PortNo(HOST_PORTS + 1);
pub const ONWARD: PortNo = PortNo(HOST_PORTS + 2);

/// A test frame's UDP payload begins with this, and then when its request was made.
const MAGIC: [u8; 4] = *b"8456";
const PAYLOAD: usize = 42;
const STAMP: usize = PAYLOAD + MAGIC.len();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wiring {
    /// In lines of so many, with no loop. A request goes from one end of its line to the other.
    Lines(u32),
    Ring,
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub switches: u32,
    pub hosts_each: u32,
    pub wiring: Wiring,
}

impl Shape {
    /// The far end of a link.
    pub fn beyond(&self, switch: u32, port: PortNo) -> Option<(u32, PortNo)> {
        let (length, is_closed) = match self.wiring {
            Wiring::Lines(length) => (length, false),
            Wiring::Ring => (self.switches, true),
        };
        let place = switch % length;
        match port {
            BACK if place > 0 => Some((switch - 1, ONWARD)),
            BACK if is_closed => Some((length - 1, ONWARD)),
            ONWARD if place + 1 < length => Some((switch + 1, BACK)),
            ONWARD if is_closed => Some((0, BACK)),
            _ => None,
        }
    }

    pub fn ports(&self, switch: u32) -> impl Iterator<Item = PortNo> {
        let links = [BACK, ONWARD]
            .into_iter()
            .filter(move |&it| self.beyond(switch, it).is_some());
        (1..=HOST_PORTS).map(PortNo).chain(links)
    }

    /// Where a switch's requests are for, if it makes any.
    pub fn far_end(&self, switch: u32) -> Option<u32> {
        match self.wiring {
            Wiring::Lines(length) if switch.is_multiple_of(length) => Some(switch + length - 1),
            Wiring::Lines(length) if switch % length == length - 1 => Some(switch + 1 - length),
            Wiring::Lines(_) | Wiring::Ring => None,
        }
    }

    /// Whether a frame for a host may rightly leave a switch by this port.
    #[inline]
    pub fn leads_to(&self, switch: u32, port: PortNo, host: Host) -> bool {
        match (host.switch.cmp(&switch), self.wiring) {
            (std::cmp::Ordering::Equal, _) => port == host.port(),
            (_, Wiring::Ring) => port == BACK || port == ONWARD,
            (std::cmp::Ordering::Less, _) => port == BACK,
            (std::cmp::Ordering::Greater, _) => port == ONWARD,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Host {
    pub switch: u32,
    pub number: u32,
}

impl Host {
    const PREFIX: u64 = 0x06;

    #[inline]
    pub fn port(self) -> PortNo {
        PortNo(1 + self.number % HOST_PORTS)
    }

    #[inline]
    pub fn mac(self) -> Mac {
        Mac::from_u64(Self::PREFIX << 40 | u64::from(self.switch) << 16 | u64::from(self.number))
    }

    #[inline]
    pub fn of(mac: Mac) -> Option<Self> {
        let bits = mac.to_u64();
        (bits >> 40 == Self::PREFIX).then_some(Self {
            switch: (bits >> 16) as u32 & 0xff_ffff,
            number: bits as u32 & 0xffff,
        })
    }
}

/// A UDP datagram, whose addresses and stamp [`address`] fills in.
pub fn blank_frame(size: usize) -> Vec<u8> {
    let mut packet = vec![0; size - 14];
    let length = packet.len() as u16;
    let (header, rest) = packet.split_at_mut(20);
    let mut udp = MutableUdpPacket::new(rest).expect("a frame has at least 64 bytes");
    udp.set_source(9);
    udp.set_destination(9);
    udp.set_length(length - 20);
    udp.set_payload(&MAGIC);
    let mut ip = MutableIpv4Packet::new(header).expect("it is as long as a header");
    ip.set_version(4);
    ip.set_header_length(5);
    ip.set_total_length(length);
    ip.set_ttl(64);
    ip.set_next_level_protocol(IpNextHeaderProtocols::Udp);
    // RFC 2544's addresses for benchmarks.
    ip.set_source([198, 18, 0, 1].into());
    ip.set_destination([198, 18, 0, 2].into());
    ip.set_checksum(ipv4::checksum(&ip.to_immutable()));
    let (mut frame, mac) = (Vec::new(), Mac::default());
    Ethernet {
        dst: mac,
        src: mac,
        vlan: Vlan::UNTAGGED,
        ethertype: EtherTypes::Ipv4.0,
        payload: &packet,
    }
    .encode(&mut frame);
    frame
}

#[inline]
pub fn address(frame: &mut [u8], src: Host, dst: Mac, stamp: u64) {
    frame[..6].copy_from_slice(&dst.0);
    frame[6..12].copy_from_slice(&src.mac().0);
    frame[STAMP..STAMP + 8].copy_from_slice(&stamp.to_be_bytes());
}

/// What a test frame says of itself.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub src: Host,
    /// `None` for a broadcast.
    pub dst: Option<Host>,
    pub stamp: u64,
}

impl Request {
    #[inline]
    pub fn read(frame: &[u8]) -> Option<Self> {
        let stamp = frame.get(PAYLOAD..)?.strip_prefix(&MAGIC)?.first_chunk()?;
        let (dst, rest) = frame.split_first_chunk()?;
        Some(Self {
            src: Host::of(Mac(*rest.first_chunk()?))?,
            dst: Host::of(Mac(*dst)),
            stamp: u64::from_be_bytes(*stamp),
        })
    }
}
