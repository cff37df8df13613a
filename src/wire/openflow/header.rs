//! The header of every message, and the framing of a stream.

use super::bytes::Reader;
use super::{DecodeError, Version};

/// The Open Networking Foundation's experimenter id, under which 1.3 has parts of 1.4.
pub(super) const ONF: u32 = 0x4f4e_4600;

open_enum! {
    /// The second byte of a message, as 1.3 and 1.4 number it.
    MessageType(u8) {
        HELLO = 0,
        ERROR = 1,
        ECHO_REQUEST = 2,
        ECHO_REPLY = 3,
        EXPERIMENTER = 4,
        FEATURES_REQUEST = 5,
        FEATURES_REPLY = 6,
        GET_CONFIG_REQUEST = 7,
        GET_CONFIG_REPLY = 8,
        SET_CONFIG = 9,
        PACKET_IN = 10,
        FLOW_REMOVED = 11,
        PORT_STATUS = 12,
        PACKET_OUT = 13,
        FLOW_MOD = 14,
        GROUP_MOD = 15,
        PORT_MOD = 16,
        TABLE_MOD = 17,
        MULTIPART_REQUEST = 18,
        MULTIPART_REPLY = 19,
        BARRIER_REQUEST = 20,
        BARRIER_REPLY = 21,
        ROLE_REQUEST = 24,
        ROLE_REPLY = 25,
        GET_ASYNC_REQUEST = 26,
        GET_ASYNC_REPLY = 27,
        SET_ASYNC = 28,
        METER_MOD = 29,
        ROLE_STATUS = 30,
        TABLE_STATUS = 31,
        REQUESTFORWARD = 32,
        BUNDLE_CONTROL = 33,
        BUNDLE_ADD_MESSAGE = 34,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub version: Version,
    pub kind: MessageType,
    /// Of the whole message, header included.
    pub length: u16,
    pub xid: u32,
}

impl Header {
    pub const LENGTH: usize = 8;

    /// Reads the first eight bytes, whether or not the rest of the message follows.
    #[inline]
    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let [version, kind, high, low, xid @ ..] = Reader::new("a header", bytes).array::<8>()?;
        Ok(Self {
            version: Version(version),
            kind: MessageType(kind),
            length: u16::from_be_bytes([high, low]),
            xid: u32::from_be_bytes(xid),
        })
    }
}

/// The first message of `stream`, or `None` until all of it has arrived.
///
/// After an error the next message cannot be found, so the connection must be closed.
#[inline]
pub fn next_message(stream: &[u8]) -> Result<Option<&[u8]>, DecodeError> {
    let Some(&[_, _, high, low]) = stream.first_chunk() else {
        return Ok(None);
    };
    match usize::from(u16::from_be_bytes([high, low])) {
        length @ ..Header::LENGTH => Err(DecodeError::BadLength {
            what: "a message",
            length,
        }),
        length => Ok(stream.get(..length)),
    }
}
