//! The numbers that name things.

use std::fmt;
use std::str::FromStr;

use crate::wire::frame::parse_octets;
use crate::wire::text::as_text;

/// A protocol version, as the first byte of a message has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(pub u8);

impl Version {
    pub const V1_0: Self = Self(1);
    pub const V1_3: Self = Self(4);
    pub const V1_4: Self = Self(5);
    pub const V1_5: Self = Self(6);

    /// Whether the codec knows more of this version than HELLO, ERROR and ECHO.
    #[inline]
    pub const fn is_supported(self) -> bool {
        matches!(self, Self::V1_3 | Self::V1_4)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            byte @ 1..=6 => write!(f, "1.{}", byte - 1),
            byte => write!(f, "{byte:#04x}"),
        }
    }
}

/// A switch's datapath id.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Dpid(pub u64);

as_text!(
    Dpid,
    "0000000000000001",
    "^([0-9]{1,19}|0[xX][0-9a-fA-F]{1,16}|[0-9a-fA-F]{16}|[0-9a-fA-F]{2}(:[0-9a-fA-F]{2}){7})$"
);

impl fmt::Display for Dpid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl fmt::Debug for Dpid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dpid({:#x})", self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a datapath id such as 1, 0x1, 0000000000000001 or 00:00:00:00:00:00:00:01")]
pub struct ParseDpidError(String);

impl FromStr for Dpid {
    type Err = ParseDpidError;

    /// Sixteen digits are hexadecimal, as switches print them. Other bare numbers are decimal.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |digits: &str, radix| u64::from_str_radix(digits, radix).ok();
        let id = match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
            _ if text.contains('+') => None,
            Some(digits) => number(digits, 16),
            None if text.contains(':') => parse_octets(text).map(u64::from_be_bytes),
            None if text.len() == 16 => number(text, 16),
            None => number(text, 10),
        };
        id.map(Self).ok_or_else(|| ParseDpidError(text.into()))
    }
}

open_enum! {
    /// A port's number, or one of the reserved ports.
    PortNo(u32) {
        /// The only way to send a packet back out of the port that it came in on.
        IN_PORT = 0xffff_fff8,
        TABLE = 0xffff_fff9,
        NORMAL = 0xffff_fffa,
        FLOOD = 0xffff_fffb,
        ALL = 0xffff_fffc,
        CONTROLLER = 0xffff_fffd,
        LOCAL = 0xffff_fffe,
        ANY = 0xffff_ffff,
    }
}

impl PortNo {
    /// The highest number that an ordinary port may have.
    pub const MAX: Self = Self(0xffff_ff00);

    #[inline]
    pub const fn is_reserved(self) -> bool {
        self.0 > Self::MAX.0
    }
}

/// The id that orders claims to be a switch's master. It wraps, so it is not `Ord`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Generation(pub u64);

impl Generation {
    /// What a switch reports before any controller has given it an id.
    pub const UNSET: Self = Self(u64::MAX);

    /// Whether a switch that reports `stored` refuses this id. It accepts an equal one.
    pub const fn is_stale(self, stored: Self) -> bool {
        stored.0 != Self::UNSET.0 && self.precedes(stored)
    }

    /// The wrapping comparison alone, which gives [`Self::UNSET`] no special meaning.
    pub const fn precedes(self, other: Self) -> bool {
        (self.0.wrapping_sub(other.0) as i64) < 0
    }
}

as_text!(Generation, "65537");

impl FromStr for Generation {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
