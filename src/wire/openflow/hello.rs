//! HELLO and the choice of a version.

use std::fmt;

use super::Version;
use super::bytes::{Put, Reader};

const VERSION_BITMAP: u16 = 1;

/// A set of versions: bit n stands for the version whose byte is n.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Versions(pub u32);

impl Versions {
    pub const SUPPORTED: Self = Self::only(Version::V1_3).with(Version::V1_4);

    pub const fn only(version: Version) -> Self {
        Self(0).with(version)
    }

    pub const fn with(self, version: Version) -> Self {
        Self(self.0 | 1u32.unbounded_shl(version.0 as u32))
    }

    pub const fn contains(self, version: Version) -> bool {
        self.0 & Self::only(version).0 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Version> {
        (0..32)
            .map(Version)
            .filter(move |&version| self.contains(version))
    }

    pub fn highest(self) -> Option<Version> {
        self.iter().last()
    }
}

impl fmt::Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.iter().map(|version| version.to_string()).collect();
        f.write_str(&names.join(", "))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hello<'a> {
    /// The usual first element: a bitmap of one word.
    leading_bitmap: Option<Versions>,
    other_elements: &'a [u8],
}

impl<'a> Hello<'a> {
    /// A hello that offers only its header's version and those below it.
    pub const BARE: Self = Self {
        leading_bitmap: None,
        other_elements: &[],
    };

    /// A hello with a bitmap. Encode it with the highest version offered.
    pub const fn offering(versions: Versions) -> Self {
        Self {
            leading_bitmap: Some(versions),
            other_elements: &[],
        }
    }

    pub fn bitmap(&self) -> Option<Versions> {
        self.leading_bitmap.or_else(|| {
            let mut elements = Reader::new("a hello element", self.other_elements);
            let (_, words) = std::iter::from_fn(|| elements.tlv().ok())
                .find(|&(kind, _)| kind == VERSION_BITMAP)?;
            Some(Versions(u32::from_be_bytes(*words.first_chunk()?)))
        })
    }

    /// The version to speak with the peer that sent this hello under `header_version`.
    ///
    /// It is the highest in both bitmaps or, if the peer sent none, the lower of the two headers'.
    /// `None` calls for HELLO_FAILED.
    pub fn negotiate(&self, header_version: Version, ours: Versions) -> Option<Version> {
        match self.bitmap() {
            Some(theirs) => Versions(theirs.0 & ours.0).highest(),
            None => Some(header_version.min(ours.highest()?)).filter(|&lower| ours.contains(lower)),
        }
    }

    /// Never fails, since a peer must ignore what it cannot read in a hello.
    pub(super) fn decode(body: &'a [u8]) -> Self {
        let mut reader = Reader::new("a hello element", body);
        match reader.tlv() {
            Ok((VERSION_BITMAP, &[a, b, c, d])) => Self {
                leading_bitmap: Some(Versions(u32::from_be_bytes([a, b, c, d]))),
                other_elements: reader.rest(),
            },
            _ => Self {
                leading_bitmap: None,
                other_elements: body,
            },
        }
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        if let Some(versions) = self.leading_bitmap {
            out.u16(VERSION_BITMAP).length(8).u32(versions.0);
        }
        out.bytes(self.other_elements);
    }
}
