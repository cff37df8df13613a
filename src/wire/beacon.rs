//! The two frames that Greylag makes itself: link probes and the master's heartbeats.

use pnet::packet::ethernet::EtherTypes;

use super::frame::{Ethernet, Mac, Vlan};
use super::openflow::{Dpid, PortNo};
use super::peer::proto::Heartbeat;
use super::peer::{Key, Purpose, TAG_LEN};

/// A plain bridge floods this locally administered group, as it would not LLDP's own address.
pub const BEACON_GROUP: Mac = Mac([0x03, b'g', b'l', b'a', b'g', 0]);
const BEACON_SOURCE: Mac = Mac([0x02, b'g', b'l', b'a', b'g', 0]);
/// IEEE 802's first type for local experiments.
const HEARTBEAT_TYPE: u16 = 0x88b5;

const CHASSIS_ID: u16 = 1;
const PORT_ID: u16 = 2;
const TIME_TO_LIVE: u16 = 3;
const ORGANISATION: u16 = 127;
const LOCALLY_ASSIGNED: &[u8] = &[7];
/// A locally administered prefix in place of an OUI, and a subtype.
const PROBE_TLV: &[u8] = &[0x02, b'g', b'l', 1];
const PROBE_FIELDS: usize = 8 + 4 + 8 + 8;

/// An LLDP frame that says where it was sent from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    pub dpid: Dpid,
    pub port: PortNo,
    /// The run of the node that sent it, and its count of probes, which show up a replay.
    pub boot: u64,
    pub serial: u64,
}

impl Probe {
    pub fn encode(&self, key: &Key) -> Vec<u8> {
        let fields = [
            &self.dpid.0.to_be_bytes()[..],
            &self.port.0.to_be_bytes(),
            &self.boot.to_be_bytes(),
            &self.serial.to_be_bytes(),
        ]
        .concat();
        let (chassis, port) = (format!("dpid:{}", self.dpid), self.port.to_string());
        let tag = key.sign(Purpose::Probe, &fields);
        let tlvs = [
            tlv(CHASSIS_ID, &[LOCALLY_ASSIGNED, chassis.as_bytes()]),
            tlv(PORT_ID, &[LOCALLY_ASSIGNED, port.as_bytes()]),
            tlv(TIME_TO_LIVE, &[&4_u16.to_be_bytes()]),
            tlv(ORGANISATION, &[PROBE_TLV, &fields, &tag]),
            tlv(0, &[]),
        ];
        frame(EtherTypes::Lldp.0, &tlvs.concat())
    }

    /// `None` unless the frame is a probe made with this key.
    pub fn decode(frame: &Ethernet, key: &Key) -> Option<Self> {
        let mut rest = (frame.ethertype == EtherTypes::Lldp.0).then_some(frame.payload)?;
        let signed = loop {
            let (&header, body) = rest.split_first_chunk()?;
            let header = u16::from_be_bytes(header);
            let (value, next) = body.split_at_checked(usize::from(header & 0x1ff))?;
            match value.strip_prefix(PROBE_TLV) {
                Some(signed) if header >> 9 == ORGANISATION => break signed,
                _ => rest = next,
            }
        };
        let fields = key.verify(Purpose::Probe, signed.get(..PROBE_FIELDS + TAG_LEN)?)?;
        let (&dpid, fields) = fields.split_first_chunk()?;
        let (&port, fields) = fields.split_first_chunk()?;
        let (&boot, fields) = fields.split_first_chunk()?;
        Some(Self {
            dpid: Dpid(u64::from_be_bytes(dpid)),
            port: PortNo(u32::from_be_bytes(port)),
            boot: u64::from_be_bytes(boot),
            serial: u64::from_be_bytes(*fields.first_chunk()?),
        })
    }
}

fn tlv(kind: u16, parts: &[&[u8]]) -> Vec<u8> {
    let value = parts.concat();
    let header = kind << 9 | value.len() as u16;
    [&header.to_be_bytes(), &value[..]].concat()
}

pub fn encode_heartbeat(heartbeat: &Heartbeat, key: &Key) -> Vec<u8> {
    // The length comes first, since a switch may pad a short frame.
    let sealed = key.seal(Purpose::Heartbeat, heartbeat);
    let length = (sealed.len() as u16).to_be_bytes();
    frame(HEARTBEAT_TYPE, &[&length, &sealed[..]].concat())
}

/// Whether the frame is a heartbeat of this fleet or of any other.
pub fn is_heartbeat(frame: &Ethernet) -> bool {
    frame.dst == BEACON_GROUP && frame.ethertype == HEARTBEAT_TYPE
}

pub fn decode_heartbeat(frame: &Ethernet, key: &Key) -> Option<Heartbeat> {
    let (&length, rest) = frame.payload.split_first_chunk()?;
    let sealed = rest.get(..u16::from_be_bytes(length).into())?;
    key.open(Purpose::Heartbeat, sealed).ok()
}

fn frame(ethertype: u16, payload: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let frame = Ethernet {
        dst: BEACON_GROUP,
        src: BEACON_SOURCE,
        vlan: Vlan::UNTAGGED,
        ethertype,
        payload,
    };
    frame.encode(&mut bytes);
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_probe_opens_only_whole_and_with_its_key() {
        let key = Key::new(b"fleet");
        let probe = Probe {
            dpid: Dpid(0xa),
            port: PortNo(3),
            boot: 5,
            serial: 6,
        };
        let bytes = probe.encode(&key);
        let decode = |bytes: &[u8], key| Probe::decode(&Ethernet::parse(bytes)?, key);

        assert_eq!(decode(&bytes, &key), Some(probe));
        let other = Key::new(b"other");
        assert_eq!(decode(&bytes, &other), None);
        assert!((0..bytes.len() - 2).all(|length| decode(&bytes[..length], &key).is_none()));
    }
}
