//! Reading and writing the pieces that every message is made of.

use std::fmt;

/// Why bytes are not an OpenFlow message. The likely cause is a peer that speaks something else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("{what} needs {need} bytes, but only {have} are left")]
    Truncated {
        what: &'static str,
        need: usize,
        have: usize,
    },
    #[error("{what} cannot be {length} bytes long")]
    BadLength { what: &'static str, length: usize },
    #[error("{value} is not a valid {what}")]
    BadValue { what: &'static str, value: u32 },
}

/// A message that does not fit OpenFlow's 16-bit length. Send its content in several.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a message of {length} bytes exceeds OpenFlow's limit of 65535")]
pub struct TooLong {
    pub length: usize,
}

/// A cursor over a structure, which knows the structure's name for its errors.
pub(super) struct Reader<'a> {
    what: &'static str,
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(what: &'static str, bytes: &'a [u8]) -> Self {
        Self { what, rest: bytes }
    }

    #[inline]
    pub fn take(&mut self, need: usize) -> Result<&'a [u8], DecodeError> {
        let Some((taken, rest)) = self.rest.split_at_checked(need) else {
            return Err(DecodeError::Truncated {
                what: self.what,
                need,
                have: self.rest.len(),
            });
        };
        self.rest = rest;
        Ok(taken)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        Ok(self.take(N)?.try_into().expect("N bytes were taken"))
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8, DecodeError> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16, DecodeError> {
        self.array().map(u16::from_be_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32, DecodeError> {
        self.array().map(u32::from_be_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64, DecodeError> {
        self.array().map(u64::from_be_bytes)
    }

    /// Skips padding, and returns itself for the read that follows.
    #[inline]
    pub fn pad(&mut self, length: usize) -> Result<&mut Self, DecodeError> {
        self.take(length)?;
        Ok(self)
    }

    #[inline]
    pub fn peek(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub fn rest(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.rest)
    }

    /// Reads a type, a length that counts those four bytes, the body, and padding to eight bytes.
    #[inline]
    pub fn tlv(&mut self) -> Result<(u16, &'a [u8]), DecodeError> {
        let (kind, length) = (self.u16()?, usize::from(self.u16()?));
        if length < 4 {
            return Err(DecodeError::BadLength {
                what: self.what,
                length,
            });
        }
        let body = self.take(length - 4)?;
        self.pad(padding(length))?;
        Ok((kind, body))
    }

    /// Like [`Self::tlv`], for actions and instructions, whose length counts their padding.
    #[inline]
    pub fn aligned_tlv(&mut self) -> Result<(u16, &'a [u8]), DecodeError> {
        let (kind, body) = self.tlv()?;
        match body.len() + 4 {
            length if padding(length) == 0 => Ok((kind, body)),
            length => Err(DecodeError::BadLength {
                what: self.what,
                length,
            }),
        }
    }
}

/// The number of bytes from `length` up to a multiple of eight.
#[inline]
pub(super) const fn padding(length: usize) -> usize {
    length.wrapping_neg() % 8
}

/// Appends big-endian fields.
pub(super) trait Put {
    fn bytes(&mut self, bytes: &[u8]) -> &mut Self;

    #[inline]
    fn u8(&mut self, value: u8) -> &mut Self {
        self.bytes(&[value])
    }

    #[inline]
    fn u16(&mut self, value: u16) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    #[inline]
    fn u32(&mut self, value: u32) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    #[inline]
    fn u64(&mut self, value: u64) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    /// An inner length. One that overflows makes its whole message too long, which is refused.
    #[inline]
    fn length(&mut self, length: usize) -> &mut Self {
        self.u16(u16::try_from(length).unwrap_or(u16::MAX))
    }

    /// At most eight zero bytes.
    #[inline]
    fn pad(&mut self, length: usize) -> &mut Self {
        self.bytes(&[0; 8][..length])
    }
}

impl Put for Vec<u8> {
    #[inline]
    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.extend_from_slice(bytes);
        self
    }
}

/// The fixed part of a message, put together apart so that its buffer grows only once.
pub(super) struct Fixed<const N: usize> {
    length: usize,
    pub bytes: [u8; N],
}

impl<const N: usize> Fixed<N> {
    #[inline(always)]
    pub const fn new() -> Self {
        Self {
            length: 0,
            bytes: [0; N],
        }
    }
}

impl<const N: usize> Put for Fixed<N> {
    #[inline(always)]
    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes[self.length..][..bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len();
        self
    }
}

/// Bytes that live on the stack until they outgrow it.
#[derive(Clone)]
pub(super) struct StackBuf {
    length: usize,
    inline: [u8; Self::INLINE],
    spilled: Vec<u8>,
}

impl StackBuf {
    const INLINE: usize = 96;

    #[inline]
    pub const fn new() -> Self {
        Self {
            length: 0,
            inline: [0; Self::INLINE],
            spilled: Vec::new(),
        }
    }

    #[inline]
    pub fn as_slice(&self) -> &[u8] {
        self.inline.get(..self.length).unwrap_or(&self.spilled)
    }

    #[inline]
    pub fn clear(&mut self) {
        self.length = 0;
        self.spilled.clear();
    }

    #[cold]
    fn spill(&mut self, bytes: &[u8]) {
        if let Some(inline) = self.inline.get(..self.length) {
            self.spilled.extend_from_slice(inline);
        }
        self.spilled.extend_from_slice(bytes);
    }
}

impl Default for StackBuf {
    #[inline]
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for StackBuf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.as_slice()))
    }
}

impl Put for StackBuf {
    #[inline(always)]
    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        let end = self.length + bytes.len();
        match self.inline.get_mut(self.length..end) {
            Some(room) => room.copy_from_slice(bytes),
            None => self.spill(bytes),
        }
        self.length = end;
        self
    }
}

/// A fixed-width string without its trailing NULs. It prints with control characters escaped.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Text<'a>(pub &'a [u8]);

impl<'a> Text<'a> {
    pub(super) fn decode(reader: &mut Reader<'a>, width: usize) -> Result<Self, DecodeError> {
        let field = reader.take(width)?;
        let length = field
            .iter()
            .rposition(|&byte| byte != 0)
            .map_or(0, |last| last + 1);
        Ok(Self(&field[..length]))
    }

    pub(super) fn encode(self, width: usize, out: &mut Vec<u8>) {
        let end = out.len() + width;
        out.bytes(self.0).resize(end, 0);
    }
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        Self(text.as_bytes())
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.0.split(|&byte| byte == 0).next().unwrap_or_default();
        write!(f, "{}", String::from_utf8_lossy(text).escape_debug())
    }
}

impl fmt::Debug for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}
