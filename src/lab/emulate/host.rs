//! As much of a host as a ping needs: ARP, and ICMP echoes over IPv4.

use pnet::packet::Packet;
use pnet::packet::arp::{
    ArpHardwareTypes, ArpOperation, ArpOperations, ArpPacket, MutableArpPacket,
};
use pnet::packet::ethernet::{EtherType, EtherTypes};
use pnet::packet::icmp::{self, IcmpPacket, IcmpType, IcmpTypes, MutableIcmpPacket};
use pnet::packet::ip::IpNextHeaderProtocols;
use pnet::packet::ipv4::{self, Ipv4Packet, MutableIpv4Packet};
use pnet::util::core_net::Ipv4Addr;

use crate::lab::network::HostId;
use crate::wire::frame::{Ethernet, Mac, Vlan};

const FIRST_ADDRESS: u32 = u32::from_be_bytes([10, 0, 0, 1]);
/// An identifier, a sequence number, and as much data as `ping` sends.
const ECHO_BODY: [u8; 60] = [1; 60];
const ROOM: &str = "the buffer was made to fit";

fn address(host: HostId) -> Ipv4Addr {
    Ipv4Addr::from(FIRST_ADDRESS + host.0 as u32)
}

fn owner(address: Ipv4Addr) -> Option<HostId> {
    Some(HostId(
        u32::from(address).checked_sub(FIRST_ADDRESS)? as usize
    ))
}

/// What a frame means to the host that gets it.
pub enum Heard {
    /// An ARP or echo request, and the answer to send.
    Request(Vec<u8>),
    ArpReply {
        peer: HostId,
        mac: Mac,
    },
    EchoReply {
        peer: HostId,
    },
    /// A broadcast that it sent itself.
    Itself,
}

pub fn arp_request(host: HostId, peer: HostId) -> Vec<u8> {
    let payload = arp(host, ArpOperations::Request, Mac::default(), address(peer));
    frame(host, Mac::BROADCAST, EtherTypes::Arp, &payload)
}

pub fn echo_request(host: HostId, peer: HostId, mac: Mac) -> Vec<u8> {
    let payload = echo(host, IcmpTypes::EchoRequest, address(peer), &ECHO_BODY);
    frame(host, mac, EtherTypes::Ipv4, &payload)
}

/// `None` for what a real host would ignore: a frame that is tagged, damaged or for another.
pub fn hear(host: HostId, bytes: &[u8]) -> Option<Heard> {
    let ethernet = Ethernet::parse(bytes)?;
    if ethernet.vlan != Vlan::UNTAGGED || ![host.mac(), Mac::BROADCAST].contains(&ethernet.dst) {
        return None;
    }
    match EtherType(ethernet.ethertype) {
        _ if ethernet.src == host.mac() => Some(Heard::Itself),
        EtherTypes::Arp => hear_arp(host, &ArpPacket::new(ethernet.payload)?),
        EtherTypes::Ipv4 => hear_ip(host, ethernet.src, &Ipv4Packet::new(ethernet.payload)?),
        _ => None,
    }
}

fn hear_arp(host: HostId, packet: &ArpPacket<'_>) -> Option<Heard> {
    let mac = Mac(packet.get_sender_hw_addr().octets());
    let sender = packet.get_sender_proto_addr();
    match packet.get_operation() {
        _ if packet.get_target_proto_addr() != address(host) => None,
        ArpOperations::Request => {
            let reply = arp(host, ArpOperations::Reply, mac, sender);
            Some(Heard::Request(frame(host, mac, EtherTypes::Arp, &reply)))
        }
        ArpOperations::Reply => owner(sender).map(|peer| Heard::ArpReply { peer, mac }),
        _ => None,
    }
}

fn hear_ip(host: HostId, from: Mac, ip: &Ipv4Packet<'_>) -> Option<Heard> {
    let message = IcmpPacket::new(ip.payload())?;
    let is_sound = ip.get_destination() == address(host)
        && ip.get_next_level_protocol() == IpNextHeaderProtocols::Icmp
        && ip.get_checksum() == ipv4::checksum(ip)
        && message.get_checksum() == icmp::checksum(&message);
    match message.get_icmp_type() {
        _ if !is_sound => None,
        IcmpTypes::EchoRequest => {
            let reply = echo(
                host,
                IcmpTypes::EchoReply,
                ip.get_source(),
                message.payload(),
            );
            Some(Heard::Request(frame(host, from, EtherTypes::Ipv4, &reply)))
        }
        IcmpTypes::EchoReply if message.payload() == ECHO_BODY => {
            owner(ip.get_source()).map(|peer| Heard::EchoReply { peer })
        }
        _ => None,
    }
}

fn arp(host: HostId, operation: ArpOperation, mac: Mac, target: Ipv4Addr) -> Vec<u8> {
    let mut bytes = vec![0; ArpPacket::minimum_packet_size()];
    let mut packet = MutableArpPacket::new(&mut bytes).expect(ROOM);
    packet.set_hardware_type(ArpHardwareTypes::Ethernet);
    packet.set_protocol_type(EtherTypes::Ipv4);
    packet.set_hw_addr_len(6);
    packet.set_proto_addr_len(4);
    packet.set_operation(operation);
    packet.set_sender_hw_addr(host.mac().0.into());
    packet.set_sender_proto_addr(address(host));
    packet.set_target_hw_addr(mac.0.into());
    packet.set_target_proto_addr(target);
    bytes
}

fn echo(host: HostId, kind: IcmpType, to: Ipv4Addr, body: &[u8]) -> Vec<u8> {
    let header = Ipv4Packet::minimum_packet_size();
    let length = header + IcmpPacket::minimum_packet_size() + body.len();
    let mut bytes = vec![0; length];
    let mut message = MutableIcmpPacket::new(&mut bytes[header..]).expect(ROOM);
    message.set_icmp_type(kind);
    message.set_payload(body);
    message.set_checksum(icmp::checksum(&message.to_immutable()));
    let mut ip = MutableIpv4Packet::new(&mut bytes).expect(ROOM);
    ip.set_version(4);
    ip.set_header_length(header as u8 / 4);
    ip.set_total_length(length as u16);
    ip.set_ttl(64);
    ip.set_next_level_protocol(IpNextHeaderProtocols::Icmp);
    ip.set_source(address(host));
    ip.set_destination(to);
    ip.set_checksum(ipv4::checksum(&ip.to_immutable()));
    bytes
}

fn frame(host: HostId, dst: Mac, ethertype: EtherType, payload: &[u8]) -> Vec<u8> {
    let ethernet = Ethernet {
        dst,
        src: host.mac(),
        vlan: Vlan::UNTAGGED,
        ethertype: ethertype.0,
        payload,
    };
    let mut bytes = Vec::new();
    ethernet.encode(&mut bytes);
    bytes
}
