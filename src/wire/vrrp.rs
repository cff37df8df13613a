//! VRRP version 3 adverts over IPv4 (RFC 9568), and the gratuitous ARP that follows a takeover.

use std::net::Ipv4Addr;
use std::time::Duration;

use pnet::packet::Packet;
use pnet::packet::ethernet::EtherTypes;
use pnet::packet::ip::IpNextHeaderProtocols::Vrrp;
use pnet::packet::ipv4::Ipv4Packet;
use pnet::packet::util::{checksum, ipv4_checksum};

use super::frame::{Ethernet, Mac, Vlan};

pub const PROTOCOL: u8 = Vrrp.0;
pub const GROUP: Ipv4Addr = Ipv4Addr::new(224, 0, 0, 18);
/// A packet with any other has passed a router.
pub const TTL: u8 = 255;
/// The unit of an advert's interval.
pub const CENTISECOND: Duration = Duration::from_millis(10);

const VERSION_AND_TYPE: u8 = 0x31;
const HEADER: usize = 8;
const CHECKSUM_WORD: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Advert {
    pub vrid: u8,
    /// Zero says goodbye.
    pub priority: u8,
    pub interval: Duration,
    pub addresses: Vec<Ipv4Addr>,
}

/// Why an advert was dropped (section 7.1).
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AdvertError {
    #[error("it is cut short")]
    Short,
    #[error("its TTL is {0}, so it is not from this network")]
    Ttl(u8),
    /// keepalived's default is 2.
    #[error("it is of VRRP version {0}; give keepalived `vrrp_version 3`")]
    Version(u8),
    #[error("it is not an advert")]
    Type,
    #[error("its checksum is wrong")]
    Checksum,
}

/// keepalived's checksum covers the IPv4 pseudo-header, which the RFC's leaves out.
fn sum(bytes: &[u8], pseudo_header: Option<[Ipv4Addr; 2]>) -> [u8; 2] {
    let sum = match pseudo_header.map(|ends| ends.map(|it| it.octets().into())) {
        Some([from, to]) => ipv4_checksum(bytes, CHECKSUM_WORD, &[], &from, &to, Vrrp),
        None => checksum(bytes, CHECKSUM_WORD),
    };
    sum.to_be_bytes()
}

impl Advert {
    /// `pseudo_header` is the source and the destination, if the checksum is to cover them.
    pub fn encode(&self, pseudo_header: Option<[Ipv4Addr; 2]>) -> Vec<u8> {
        let centiseconds = self.interval.div_duration_f64(CENTISECOND).round() as u16;
        let mut bytes = vec![
            VERSION_AND_TYPE,
            self.vrid,
            self.priority,
            self.addresses.len() as u8,
        ];
        bytes.extend(centiseconds.to_be_bytes());
        bytes.extend([0, 0]);
        bytes.extend(self.addresses.iter().flat_map(Ipv4Addr::octets));
        let sum = sum(&bytes, pseudo_header);
        bytes[CHECKSUM_WORD * 2..HEADER].copy_from_slice(&sum);
        bytes
    }

    /// Reads a whole IPv4 packet, with either kind of checksum, and yields its sender too.
    pub fn decode(packet: &[u8]) -> Result<(Ipv4Addr, Self), AdvertError> {
        let packet = Ipv4Packet::new(packet).ok_or(AdvertError::Short)?;
        let (ends, bytes) = (
            [packet.get_source(), packet.get_destination()].map(|it| it.octets().into()),
            packet.payload(),
        );
        let (&[kind, vrid, priority, count, high, low, sum_high, sum_low], rest) =
            bytes.split_first_chunk().ok_or(AdvertError::Short)?;
        let (addresses, _) = rest.as_chunks::<4>();
        let addresses = addresses.get(..count.into()).ok_or(AdvertError::Short)?;
        match (packet.get_ttl(), kind >> 4) {
            (TTL, 3) if kind == VERSION_AND_TYPE => {}
            (TTL, 3) => return Err(AdvertError::Type),
            (TTL, version) => return Err(AdvertError::Version(version)),
            (ttl, _) => return Err(AdvertError::Ttl(ttl)),
        }
        if ![Some(ends), None]
            .iter()
            .any(|&it| sum(bytes, it) == [sum_high, sum_low])
        {
            return Err(AdvertError::Checksum);
        }
        let advert = Self {
            vrid,
            priority,
            interval: CENTISECOND * u16::from_be_bytes([high & 0x0f, low]).max(1).into(),
            addresses: addresses.iter().map(|&it| it.into()).collect(),
        };
        Ok((ends[0], advert))
    }
}

/// A request for the sender's own address, which makes every host that knows it update its entry.
pub fn gratuitous_arp(mac: Mac, address: Ipv4Addr) -> Vec<u8> {
    const IPV4_OVER_ETHERNET_REQUEST: &[u8] = &[0, 1, 8, 0, 6, 4, 0, 1];
    let address = address.octets();
    let payload = [
        IPV4_OVER_ETHERNET_REQUEST,
        &mac.0,
        &address,
        &[0; 6],
        &address,
    ]
    .concat();
    let frame = Ethernet {
        dst: Mac::BROADCAST,
        src: mac,
        vlan: Vlan::UNTAGGED,
        ethertype: EtherTypes::Arp.0,
        payload: &payload,
    };
    let mut bytes = Vec::new();
    frame.encode(&mut bytes);
    bytes
}
