//! The entries of a multipart reply.

use std::fmt;

use super::{DecodeError, Version};

/// The room for entries in one part, after the two headers.
pub(super) const PART_CAPACITY: usize = u16::MAX as usize - 16;

pub trait Entry<'a>: Copy {
    /// Reads the first entry of `list`, and advances past it.
    fn decode(version: Version, list: &mut &'a [u8]) -> Result<Self, DecodeError>;
    fn encoded_length(&self, version: Version) -> usize;
    fn encode(&self, version: Version, out: &mut Vec<u8>);
}

/// Ports or flows: either checked bytes that were received, or a slice that is to be sent.
#[derive(Clone, Copy)]
pub struct List<'a, T>(Source<'a, T>);

#[derive(Clone, Copy)]
enum Source<'a, T> {
    Received(Version, &'a [u8]),
    Slice(&'a [T]),
}

impl<'a, T: Entry<'a>> List<'a, T> {
    pub const fn new(entries: &'a [T]) -> Self {
        Self(Source::Slice(entries))
    }

    /// Splits `entries` into lists that each fit a message, each with whether more follow.
    pub fn parts(version: Version, entries: &'a [T]) -> impl Iterator<Item = (Self, bool)> {
        let mut unsent = Some(entries);
        std::iter::from_fn(move || {
            let entries = unsent?;
            let mut length = 0;
            let overflow = entries.iter().position(|entry| {
                length += entry.encoded_length(version);
                length > PART_CAPACITY
            });
            let (part, rest) =
                entries.split_at(overflow.map_or(entries.len(), |index| index.max(1)));
            unsent = (!rest.is_empty()).then_some(rest);
            Some((Self::new(part), unsent.is_some()))
        })
    }

    pub fn iter(self) -> impl Iterator<Item = T> {
        let mut source = self.0;
        std::iter::from_fn(move || match &mut source {
            Source::Received(version, bytes) => T::decode(*version, bytes).ok(),
            Source::Slice(entries) => entries.split_off_first().copied(),
        })
    }

    pub(super) fn decode(version: Version, bytes: &'a [u8]) -> Result<Self, DecodeError> {
        let mut rest = bytes;
        while !rest.is_empty() {
            T::decode(version, &mut rest)?;
        }
        Ok(Self(Source::Received(version, bytes)))
    }

    pub(super) fn encode(self, version: Version, out: &mut Vec<u8>) {
        self.iter().for_each(|entry| entry.encode(version, out));
    }
}

impl<'a, T: Entry<'a> + PartialEq> PartialEq for List<'a, T> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl<'a, T: Entry<'a> + Eq> Eq for List<'a, T> {}

impl<'a, T: Entry<'a> + fmt::Debug> fmt::Debug for List<'a, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
