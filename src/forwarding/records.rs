//! What forwarding keeps in the shared store: switches, link sightings, hosts and rules' receipts.

use bytes::{Buf, BufMut};
use prost::Message;

use super::app::{Context, Place, PortName};
use super::flows::Label;
use super::hosts::Host;
use super::topology::{Port, Seen, Sighting, Switch};
use crate::wire::frame::Mac;
use crate::wire::openflow::{Dpid, PortNo};
use crate::wire::peer::proto::{
    PlaceRecord, RuleReceipt, SightingRecord, SwitchRecord, switch_record,
};

const SWITCH: u8 = b's';
const SIGHTING: u8 = b'l';
const HOST: u8 = b'h';
const RULES: u8 = b'r';

/// A record's key, with its value or its absence.
#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    Switch(Dpid, Option<Switch>),
    Sighting(Sighting, Option<Seen>),
    Host(Host, Option<Place>),
    Rules(Dpid, Option<RuleReceipt>),
}

impl Fact {
    pub fn write(&self, cx: &mut dyn Context) {
        let mut key = Vec::new();
        let value = match self {
            Self::Switch(dpid, switch) => {
                key.put_u8(SWITCH);
                key.put_u64(dpid.0);
                switch.as_ref().map(encode_switch)
            }
            Self::Sighting(sighting, seen) => {
                key.put_u8(SIGHTING);
                for place in [sighting.at, sighting.from] {
                    key.put_u64(place.dpid.0);
                    key.put_u32(place.port.0);
                }
                seen.map(
                    |Seen {
                         mac,
                         dormant,
                         label,
                     }| {
                        let (address, label) = (mac.to_u64(), label.0.into());
                        SightingRecord {
                            address,
                            dormant,
                            label,
                        }
                        .encode_to_vec()
                    },
                )
            }
            Self::Rules(dpid, receipt) => {
                key.put_u8(RULES);
                key.put_u64(dpid.0);
                receipt.as_ref().map(RuleReceipt::encode_to_vec)
            }
            Self::Host(host, place) => {
                key.put_u8(HOST);
                key.put_u64(host.0);
                place.map(|it| PlaceRecord::from(it).encode_to_vec())
            }
        };
        cx.write(&key, value);
    }

    pub fn read(mut key: &[u8], value: Option<&[u8]>) -> Option<Self> {
        let place = |dpid, port| Place {
            dpid: Dpid(dpid),
            port: PortNo(port),
        };
        Some(match key.try_get_u8().ok()? {
            SWITCH => Self::Switch(Dpid(key.try_get_u64().ok()?), value.and_then(decode_switch)),
            SIGHTING => {
                let mut next = || Some(place(key.try_get_u64().ok()?, key.try_get_u32().ok()?));
                let (at, from) = (next()?, next()?);
                let record = value.and_then(|value| SightingRecord::decode(value).ok());
                let seen = record.map(|it| Seen {
                    mac: Mac::from_u64(it.address),
                    dormant: it.dormant,
                    label: Label(it.label as u16),
                });
                Self::Sighting(Sighting { at, from }, seen)
            }
            HOST => {
                let record = value.and_then(|value| PlaceRecord::decode(value).ok());
                let host = Host(key.try_get_u64().ok()?);
                Self::Host(host, record.map(Into::into))
            }
            RULES => Self::Rules(
                Dpid(key.try_get_u64().ok()?),
                value.and_then(|it| RuleReceipt::decode(it).ok()),
            ),
            _ => return None,
        })
    }
}

impl From<Place> for PlaceRecord {
    fn from(Place { dpid, port }: Place) -> Self {
        Self {
            dpid: dpid.0,
            port: port.0,
        }
    }
}

impl From<PlaceRecord> for Place {
    fn from(PlaceRecord { dpid, port }: PlaceRecord) -> Self {
        Self {
            dpid: Dpid(dpid),
            port: PortNo(port),
        }
    }
}

fn encode_switch(switch: &Switch) -> Vec<u8> {
    let port = |(number, port): (&PortNo, &Port)| switch_record::Port {
        number: number.0,
        address: port.mac.to_u64(),
        edge: port.edge,
        radio: port.radio,
        name: port.name.to_string(),
    };
    let record = SwitchRecord {
        holder: switch.holder.into(),
        ports: switch.ports.iter().map(port).collect(),
    };
    record.encode_to_vec()
}

fn decode_switch(value: &[u8]) -> Option<Switch> {
    let record = SwitchRecord::decode(value).ok()?;
    let port = |port: switch_record::Port| {
        let (mac, edge, radio) = (Mac::from_u64(port.address), port.edge, port.radio);
        let name = PortName::from(&port.name).unwrap_or_default();
        (
            PortNo(port.number),
            Port {
                mac,
                name,
                edge,
                radio,
            },
        )
    };
    Some(Switch {
        holder: record.holder.try_into().ok()?,
        ports: record.ports.into_iter().map(port).collect(),
    })
}
