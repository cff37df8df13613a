//! Standing in for switches before someone else's controller.
//!
//! A [`Leg`] appears to the controller as one switch. While the node is not that switch's master, what
//! the controller writes is kept as its *intent*, which a takeover applies in one step. A [`Sentinel`]
//! is no switch, and only watches the controller.

mod answers;
mod intent;
mod leg;
mod removal;
mod sentinel;
mod takeover;
mod waiting;
mod window;
mod xids;

pub use leg::{FromSwitch, Leg};
pub use sentinel::Sentinel;

use crate::wire::openflow::{DecodeError, Header, Message, MessageType, Version};

/// Why a connection to the controller cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("it sent a malformed message: {0}")]
    Malformed(#[from] DecodeError),
    #[error("it offers OpenFlow {0}, and neither 1.3 nor 1.4")]
    NoCommonVersion(Version),
    #[error("it sent OpenFlow {0} to a switch that speaks another version")]
    WrongVersion(Version),
    #[error("it has sent more than can be kept for a takeover")]
    TooMuch,
    #[error("it does not read what it is sent")]
    Clogged,
}

fn append(outbox: &mut Vec<u8>, version: Version, xid: u32, message: Message) {
    message
        .encode(version, xid, outbox)
        .expect("it is short, or came as one message");
}

/// Gives a whole message another xid.
fn set_xid(message: &mut [u8], xid: u32) {
    if let Some(field) = message.get_mut(4..Header::LENGTH) {
        field.copy_from_slice(&xid.to_be_bytes());
    }
}

/// What the codec cannot read is the switch's to judge.
fn read(bytes: &[u8]) -> Message<'_> {
    let unread = Message::Other {
        kind: MessageType(bytes[1]),
        body: &bytes[Header::LENGTH..],
    };
    Message::decode(bytes).map_or(unread, |(_, it)| it)
}
