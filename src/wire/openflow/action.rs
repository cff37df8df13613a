//! Actions: what a flow or a PACKET_OUT does to a packet.

use std::fmt;

use super::bytes::{Put, Reader, StackBuf, padding};
use super::{DecodeError, Field, FieldId, PortNo, WHOLE_PACKET};
use crate::wire::frame::Vlan;

const OUTPUT: u16 = 0;
const PUSH_VLAN: u16 = 17;
const POP_VLAN: u16 = 18;
const SET_QUEUE: u16 = 21;
const GROUP: u16 = 22;
const DEC_NW_TTL: u16 = 24;
const SET_FIELD: u16 = 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action<'a> {
    /// `max_len` counts only for [`PortNo::CONTROLLER`].
    Output {
        port: PortNo,
        max_len: u16,
    },
    PushVlan {
        tpid: u16,
    },
    PopVlan,
    SetQueue(u32),
    Group(u32),
    SetField(Field<'a>),
    Other {
        kind: u16,
        body: &'a [u8],
    },
}

impl<'a> Action<'a> {
    pub const DECREMENT_TTL: Self = Self::Other {
        kind: DEC_NW_TTL,
        body: &[0; 4],
    };

    #[inline]
    fn decode(list: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let (kind, body) = list.aligned_tlv()?;
        let mut reader = Reader::new("an action", body);
        Ok(match kind {
            OUTPUT => Self::Output {
                port: PortNo(reader.u32()?),
                max_len: reader.u16()?,
            },
            PUSH_VLAN => Self::PushVlan {
                tpid: reader.u16()?,
            },
            POP_VLAN => Self::PopVlan,
            SET_QUEUE => Self::SetQueue(reader.u32()?),
            GROUP => Self::Group(reader.u32()?),
            SET_FIELD => Self::SetField(Field::decode(&mut reader)?),
            _ => Self::Other { kind, body },
        })
    }

    #[inline(always)]
    fn encode(&self, out: &mut StackBuf) {
        match *self {
            Self::Output { port, max_len } => {
                out.u16(OUTPUT).length(16).u32(port.0).u16(max_len).pad(6)
            }
            Self::PushVlan { tpid } => out.u16(PUSH_VLAN).length(8).u16(tpid).pad(2),
            Self::PopVlan => out.u16(POP_VLAN).length(8).pad(4),
            Self::SetQueue(queue) => out.u16(SET_QUEUE).length(8).u32(queue),
            Self::Group(group) => out.u16(GROUP).length(8).u32(group),
            Self::SetField(field) => {
                let length = 4 + field.encoded_length();
                field.encode(out.u16(SET_FIELD).length(length + padding(length)));
                out.pad(padding(length))
            }
            Self::Other { kind, body } => {
                let length = 4 + body.len();
                out.u16(kind)
                    .length(length + padding(length))
                    .bytes(body)
                    .pad(padding(length))
            }
        };
    }
}

/// A length-checked view of a list of actions.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Actions<'a>(pub(super) &'a [u8]);

impl<'a> Actions<'a> {
    pub const NONE: Self = Self(&[]);

    #[inline]
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::new("an action", bytes);
        while !reader.peek().is_empty() {
            Action::decode(&mut reader)?;
        }
        Ok(Self(bytes))
    }

    #[inline]
    pub const fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    pub const fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Action<'a>> {
        let mut reader = Reader::new("an action", self.0);
        std::iter::from_fn(move || Action::decode(&mut reader).ok())
    }

    /// The groups that the actions send to.
    pub fn groups(self) -> impl Iterator<Item = u32> {
        self.iter().filter_map(|action| match action {
            Action::Group(id) => Some(id),
            _ => None,
        })
    }

    /// The ports of the output actions.
    pub fn outputs(self) -> impl Iterator<Item = PortNo> {
        self.iter().filter_map(|action| match action {
            Action::Output { port, .. } => Some(port),
            _ => None,
        })
    }
}

impl fmt::Debug for Actions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// Builds a list of actions of any length. Up to six outputs stay on the stack, and a buffer that
/// is cleared and used again keeps the room that it grew to.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ActionsBuf(StackBuf);

impl ActionsBuf {
    #[inline]
    pub const fn new() -> Self {
        Self(StackBuf::new())
    }

    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline(always)]
    pub fn push_output(&mut self, port: PortNo) {
        let max_len = if port == PortNo::CONTROLLER {
            WHOLE_PACKET
        } else {
            0
        };
        Action::Output { port, max_len }.encode(&mut self.0);
    }

    pub fn action(mut self, action: Action<'_>) -> Self {
        action.encode(&mut self.0);
        self
    }

    /// To [`PortNo::CONTROLLER`], this sends the whole packet.
    #[inline]
    pub fn output(mut self, port: PortNo) -> Self {
        self.push_output(port);
        self
    }

    /// Adds an 802.1Q tag and sets its id.
    pub fn push_vlan(self, vlan: Vlan) -> Self {
        self.action(Action::PushVlan { tpid: 0x8100 })
            .set_field(FieldId::VLAN_VID, &vlan.0.to_be_bytes())
    }

    pub fn pop_vlan(self) -> Self {
        self.action(Action::PopVlan)
    }

    pub fn set_field(self, id: FieldId, value: &[u8]) -> Self {
        self.action(Action::SetField(Field::exact(id, value)))
    }

    #[inline]
    pub fn view(&self) -> Actions<'_> {
        Actions(self.0.as_slice())
    }
}

/// An output action for each port.
impl Extend<PortNo> for ActionsBuf {
    fn extend<I: IntoIterator<Item = PortNo>>(&mut self, ports: I) {
        ports.into_iter().for_each(|port| self.push_output(port));
    }
}

/// An output action for each port.
impl FromIterator<PortNo> for ActionsBuf {
    fn from_iter<I: IntoIterator<Item = PortNo>>(ports: I) -> Self {
        let mut actions = Self::new();
        actions.extend(ports);
        actions
    }
}
