//! OpenFlow 1.4 and 1.3, in both directions.
//!
//! [`next_message`] cuts a stream into messages, [`Message::decode`] borrows from one, and
//! [`Message::encode`] appends one to a buffer. None of them allocates, and what the codec does
//! not model passes through intact.
//!
//! ```
//! use greylag::wire::openflow::*;
//!
//! let fields = MatchBuf::new().in_port(PortNo(1));
//! let instructions = InstructionsBuf::new().apply(ActionsBuf::new().output(PortNo(2)).view());
//! let flow = FlowMod { priority: 10, ..FlowMod::add(fields.view(), instructions.view()) };
//!
//! let mut stream = Vec::new();
//! Message::FlowMod(flow).encode(Version::V1_4, 7, &mut stream)?;
//!
//! let bytes = next_message(&stream)?.expect("the message is whole");
//! let (header, message) = Message::decode(bytes)?;
//! assert_eq!((header.xid, message), (7, Message::FlowMod(flow)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

/// Defines a number with named values, which keeps the values that it has no name for.
macro_rules! open_enum {
    ($(#[$doc:meta])* $name:ident($repr:ty) { $($(#[$value_doc:meta])* $value:ident = $number:expr,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $repr);

        impl $name {
            $($(#[$value_doc])* pub const $value: Self = Self($number);)*
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match *self {
                    $(Self::$value => f.pad(stringify!($value)),)*
                    Self(number) => std::fmt::Display::fmt(&number, f),
                }
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }
    };
}

mod action;
mod asynchronous;
mod bundle;
mod bytes;
mod describe;
mod error;
mod flow;
mod group;
mod header;
mod hello;
mod ids;
mod instruction;
mod list;
mod message;
mod meter;
mod oxm;
mod packet;
mod port;
mod role;
mod statistics;
mod switch;

pub use action::{Action, Actions, ActionsBuf};
pub use asynchronous::{AsyncConfig, AsyncKind};
pub use bundle::{BundleAdd, BundleCommand, BundleControl};
pub use bytes::{DecodeError, Text, TooLong};
pub use error::{ErrorCode, ErrorMessage};
pub use flow::{
    ALL_TABLES, ANY_GROUP, FlowCommand, FlowMod, FlowRemoved, FlowRemovedReason, FlowStats,
    FlowStatsRequest,
};
pub use group::{Bucket, Group, GroupCommand, GroupKind};
pub use header::{Header, MessageType, next_message};
pub use hello::{Hello, Versions};
pub use ids::{Dpid, Generation, ParseDpidError, PortNo, Version};
pub use instruction::{Instruction, Instructions, InstructionsBuf};
pub use list::List;
pub use message::{Message, has_more_parts};
pub use meter::{Band, Meter, MeterCommand, MeterMod};
pub use oxm::{Field, FieldId, Match, MatchBuf};
pub use packet::{NO_BUFFER, PacketIn, PacketInReason, PacketOut, WHOLE_PACKET};
pub use port::{Port, PortEthernet, PortReason, PortStatus};
pub use role::{Role, RoleMessage, RoleReason, RoleStatus};
pub use statistics::{PortCounters, StatisticsRequest, Traffic};
pub use switch::{Desc, Features, SwitchConfig};
