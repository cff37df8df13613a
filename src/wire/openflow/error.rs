//! The ERROR message.

use std::fmt;
use std::ops::Range;

use super::bytes::{Put, Reader};
use super::header::ONF;
use super::{DecodeError, Header, Text, Version};

const BUNDLE_FAILED: u16 = 17;
const EXPERIMENTER: u16 = 0xffff;
/// 1.3 reports the bundle errors, in the same order, as these experimenter errors.
const ONF_BUNDLE_ERRORS: Range<u16> = 2300..2316;

/// An error's type and code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ErrorCode {
    pub kind: u16,
    pub code: u16,
}

impl ErrorCode {
    pub fn is_of_bundle(self) -> bool {
        self.kind == BUNDLE_FAILED
    }
}

macro_rules! error_codes {
    ($($name:ident = ($kind:literal, $code:literal) $meaning:literal,)*) => {
        impl ErrorCode {
            $(#[doc = $meaning] pub const $name: Self = Self { kind: $kind, code: $code };)*

            fn meaning(self) -> Option<&'static str> {
                match self {
                    $(Self::$name => Some($meaning),)*
                    _ => None,
                }
            }
        }
    };
}

error_codes! {
    HELLO_INCOMPATIBLE = (0, 0) "no common version",
    HELLO_DENIED = (0, 1) "permission denied",
    BAD_VERSION = (1, 0) "not the negotiated version",
    BAD_TYPE = (1, 1) "unsupported message type",
    BAD_MULTIPART = (1, 2) "unsupported multipart type",
    BAD_EXPERIMENTER = (1, 3) "unknown experimenter",
    BAD_EXPERIMENTER_TYPE = (1, 4) "unknown experimenter message",
    REQUEST_DENIED = (1, 5) "permission denied",
    BAD_LENGTH = (1, 6) "wrong length",
    BUFFER_UNKNOWN = (1, 8) "no such buffer",
    BAD_TABLE = (1, 9) "no such table",
    IS_SLAVE = (1, 10) "the controller is a slave",
    BAD_PORT = (1, 11) "invalid port",
    BAD_PACKET = (1, 12) "invalid packet",
    BAD_ACTION_TYPE = (2, 0) "unsupported action",
    BAD_OUT_PORT = (2, 4) "invalid output port",
    BAD_ACTION_ARGUMENT = (2, 5) "invalid action argument",
    BAD_OUT_GROUP = (2, 9) "no such group",
    MATCH_INCONSISTENT = (2, 10) "the action does not suit the match",
    BAD_SET_TYPE = (2, 13) "the field cannot be set",
    BAD_SET_ARGUMENT = (2, 15) "invalid value for the field",
    UNKNOWN_INSTRUCTION = (3, 0) "unknown instruction",
    UNSUPPORTED_INSTRUCTION = (3, 1) "unsupported instruction",
    BAD_GOTO_TABLE = (3, 2) "invalid next table",
    BAD_MATCH_LENGTH = (4, 1) "wrong length in the match",
    BAD_WILDCARDS = (4, 5) "a value has bits outside its mask",
    BAD_FIELD = (4, 6) "unsupported field",
    BAD_PREREQUISITE = (4, 9) "a field's prerequisite is missing",
    DUPLICATE_FIELD = (4, 10) "a field appears twice",
    TABLE_FULL = (5, 1) "the table is full",
    BAD_FLOW_TABLE = (5, 2) "no such table",
    OVERLAP = (5, 3) "the flow overlaps another",
    FLOW_MOD_DENIED = (5, 4) "permission denied",
    BAD_FLOW_COMMAND = (5, 6) "unknown command",
    GROUP_EXISTS = (6, 0) "the group already exists",
    INVALID_GROUP = (6, 1) "invalid group",
    WATCH_UNSUPPORTED = (6, 6) "such a group cannot watch a port or group",
    UNKNOWN_GROUP = (6, 8) "no such group",
    BAD_GROUP_TYPE = (6, 10) "unknown type of group",
    BAD_GROUP_COMMAND = (6, 11) "unknown command",
    ROLE_STALE = (11, 0) "the generation id is stale",
    ROLE_UNSUPPORTED = (11, 1) "roles are not supported",
    BAD_ROLE = (11, 2) "invalid role",
    METER_EXISTS = (12, 1) "the meter already exists",
    INVALID_METER = (12, 2) "invalid meter id",
    UNKNOWN_METER = (12, 3) "no such meter",
    BAD_METER_COMMAND = (12, 4) "unknown command",
    BAD_METER_FLAGS = (12, 5) "unsupported flags",
    BAD_RATE = (12, 6) "unsupported rate",
    BAD_BAND = (12, 8) "unsupported band",
    OUT_OF_METERS = (12, 10) "there are no more meters",
    OUT_OF_BANDS = (12, 11) "unsupported number of bands",
    BAD_BUNDLE_ID = (17, 2) "no such bundle",
    BUNDLE_EXISTS = (17, 3) "the bundle already exists",
    BUNDLE_CLOSED = (17, 4) "the bundle is closed",
    BUNDLE_BAD_XID = (17, 9) "a bundled message has another xid",
    BUNDLE_UNSUPPORTED = (17, 10) "the message cannot be bundled",
    BUNDLE_MESSAGE_FAILED = (17, 13) "a message in the bundle failed",
}

const KIND_NAMES: [&str; 18] = [
    "HELLO_FAILED",
    "BAD_REQUEST",
    "BAD_ACTION",
    "BAD_INSTRUCTION",
    "BAD_MATCH",
    "FLOW_MOD_FAILED",
    "GROUP_MOD_FAILED",
    "PORT_MOD_FAILED",
    "TABLE_MOD_FAILED",
    "QUEUE_OP_FAILED",
    "SWITCH_CONFIG_FAILED",
    "ROLE_REQUEST_FAILED",
    "METER_MOD_FAILED",
    "TABLE_FEATURES_FAILED",
    "BAD_PROPERTY",
    "ASYNC_CONFIG_FAILED",
    "FLOW_MONITOR_FAILED",
    "BUNDLE_FAILED",
];

impl ErrorCode {
    pub const fn is_hello_failed(self) -> bool {
        self.kind == Self::HELLO_INCOMPATIBLE.kind
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = KIND_NAMES.get(usize::from(self.kind)).unwrap_or(&"error");
        write!(f, "{name} ({}, {})", self.kind, self.code)?;
        self.meaning()
            .map_or(Ok(()), |meaning| write!(f, ": {meaning}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ErrorMessage<'a> {
    pub code: ErrorCode,
    /// Text for HELLO_FAILED, and otherwise the start of the refused request, after any experimenter's id.
    pub data: &'a [u8],
}

impl<'a> ErrorMessage<'a> {
    /// Refuses `request`, quoting the 64 bytes that the specification asks for.
    pub fn refusing(code: ErrorCode, request: &'a [u8]) -> Self {
        Self {
            code,
            data: &request[..request.len().min(64)],
        }
    }

    /// What comes before the quoted request, such as an experimenter's id, and the quote.
    pub fn split_data(&self) -> (&'a [u8], &'a [u8]) {
        let start = match self.code.kind {
            _ if self.code.is_hello_failed() => self.data.len(),
            EXPERIMENTER => self.data.len().min(size_of::<u32>()),
            _ => 0,
        };
        self.data.split_at(start)
    }

    /// The header of the request that was refused.
    pub fn request(&self) -> Option<Header> {
        Header::decode(self.split_data().1).ok()
    }

    pub(super) fn decode(version: Version, reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let (mut kind, mut code, mut data) = (reader.u16()?, reader.u16()?, reader.rest());
        if (version, kind) == (Version::V1_3, EXPERIMENTER)
            && ONF_BUNDLE_ERRORS.contains(&code)
            && let Some(request) = data.strip_prefix(&ONF.to_be_bytes())
        {
            (kind, code, data) = (BUNDLE_FAILED, code - ONF_BUNDLE_ERRORS.start, request);
        }
        Ok(Self {
            code: ErrorCode { kind, code },
            data,
        })
    }

    pub(super) fn encode(&self, version: Version, out: &mut Vec<u8>) {
        let ErrorCode { kind, code } = self.code;
        match ONF_BUNDLE_ERRORS.clone().nth(code.into()) {
            Some(code) if (version, kind) == (Version::V1_3, BUNDLE_FAILED) => {
                out.u16(EXPERIMENTER).u16(code).u32(ONF)
            }
            _ => out.u16(kind).u16(code),
        };
        out.bytes(self.data);
    }
}

impl fmt::Display for ErrorMessage<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.code.fmt(f)?;
        match self.request() {
            Some(request) => write!(f, ", in answer to {}", request.kind),
            None if self.code.is_hello_failed() && !self.data.is_empty() => {
                write!(f, ": {:?}", Text(self.data))
            }
            None => Ok(()),
        }
    }
}
