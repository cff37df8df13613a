//! Matches and instructions as people read them, close to how `ovs-ofctl` writes them.

use std::fmt::{self, Display, Formatter};
use std::net::{Ipv4Addr, Ipv6Addr};

use super::{Action, Actions, Field, FieldId, Instruction, Instructions, Match};
use crate::wire::frame::{Mac, Vlan};

fn joined(items: impl Iterator<Item = impl ToString>) -> String {
    items.map(|it| it.to_string()).collect::<Vec<_>>().join(",")
}

fn value(id: FieldId, bytes: &[u8]) -> String {
    use FieldId as Id;
    let number = bytes
        .iter()
        .fold(0_u128, |sum, &it| sum << 8 | u128::from(it));
    match id {
        Id::ETH_DST | Id::ETH_SRC | Id::ARP_SHA | Id::ARP_THA => {
            Mac::from_u64(number as u64).to_string()
        }
        Id::IPV4_SRC | Id::IPV4_DST | Id::ARP_SPA | Id::ARP_TPA => {
            Ipv4Addr::from_bits(number as u32).to_string()
        }
        Id::IPV6_SRC | Id::IPV6_DST => Ipv6Addr::from_bits(number).to_string(),
        Id::VLAN_VID => Vlan(number as u16)
            .id()
            .map_or("none".to_owned(), |id| id.to_string()),
        _ if id == Id::ETH_TYPE || bytes.len() > 4 => format!("{number:#x}"),
        _ => number.to_string(),
    }
}

impl Display for Field<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}={}",
            self.id.to_string().to_lowercase(),
            value(self.id, self.value)
        )?;
        self.mask
            .map_or(Ok(()), |mask| write!(f, "/{}", value(self.id, mask)))
    }
}

impl Display for Match<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self == Self::ANY {
            true => f.write_str("any"),
            false => f.write_str(&joined(self.iter())),
        }
    }
}

impl Display for Action<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Output { port, .. } => write!(f, "output:{port}"),
            Self::PushVlan { .. } => f.write_str("push_vlan"),
            Self::PopVlan => f.write_str("pop_vlan"),
            Self::SetQueue(queue) => write!(f, "set_queue:{queue}"),
            Self::Group(group) => write!(f, "group:{group}"),
            Self::SetField(field) => write!(f, "set:{field}"),
            Self::Other { kind, .. } => write!(f, "action:{kind}"),
        }
    }
}

impl Display for Actions<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.is_empty() {
            true => f.write_str("drop"),
            false => f.write_str(&joined(self.iter())),
        }
    }
}

impl Display for Instruction<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::GotoTable(table) => write!(f, "goto_table:{table}"),
            Self::WriteMetadata { value, mask } => write!(f, "write_metadata:{value:#x}/{mask:#x}"),
            Self::WriteActions(actions) => write!(f, "write_actions({actions})"),
            Self::ApplyActions(actions) => actions.fmt(f),
            Self::ClearActions => f.write_str("clear_actions"),
            Self::Meter(meter) => write!(f, "meter:{meter}"),
            Self::Other { kind, .. } => write!(f, "instruction:{kind}"),
        }
    }
}

impl Display for Instructions<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self == Self::NONE {
            // Not always a drop: what earlier tables wrote is carried out.
            true => f.write_str("none"),
            false => f.write_str(&joined(self.iter())),
        }
    }
}
