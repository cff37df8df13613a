//! Peer messages: protobuf, followed by a tag that only holders of the fleet's key can make.

use std::fmt;

use hmac::{Hmac, KeyInit, Mac};
use prost::Message;
use sha2::Sha256;

/// The messages of `proto/`.
#[allow(clippy::large_enum_variant)]
pub mod proto {
    include!(concat!(env!("OUT_DIR"), "/greylag.rs"));
}

/// The version of the peer protocol.
pub const VERSION: u32 = 1;
/// The most that goes in one datagram; anything longer goes by TCP.
pub const MAX_DATAGRAM: usize = 1200;
/// The most that goes in one frame of a TCP stream.
pub const MAX_FRAME: usize = 1 << 20;
/// The length of the truncated HMAC-SHA-256 that ends whatever is signed.
pub const TAG_LEN: usize = 16;

/// What a signature is for, so that bytes signed for one use pass for no other.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    Envelope = 1,
    Heartbeat = 2,
    Probe = 3,
    Password = 4,
    Fingerprint = 5,
}

/// Why signed bytes were refused.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// Most likely the sender's `key_file` differs.
    #[error("it is not signed with this fleet's key")]
    Signature,
    #[error("it is malformed: {0}")]
    Malformed(#[from] prost::DecodeError),
}

/// The fleet's shared secret. A fleet on loopback may use the empty one.
#[derive(Clone)]
pub struct Key {
    signing: Hmac<Sha256>,
    /// Those that pass too, while the fleet changes keys.
    others: Vec<Hmac<Sha256>>,
}

impl Key {
    pub fn new(secret: &[u8]) -> Self {
        let signing = Hmac::new_from_slice(secret).expect("HMAC takes a key of any length");
        Self {
            signing,
            others: Vec::new(),
        }
    }

    /// A key that signs as this one does, and passes what either passes.
    pub fn accepting(&self, other: &Self) -> Self {
        let all = self
            .others
            .iter()
            .chain([&other.signing])
            .chain(&other.others);
        Self {
            signing: self.signing.clone(),
            others: all.cloned().collect(),
        }
    }

    /// Tells whether two nodes sign alike, and gives no more away than any message does.
    pub fn fingerprint(&self) -> u64 {
        u128::from_be_bytes(self.sign(Purpose::Fingerprint, &[])) as u64
    }

    pub fn sign(&self, purpose: Purpose, bytes: &[u8]) -> [u8; TAG_LEN] {
        let digest = digest(&self.signing, purpose, bytes)
            .finalize()
            .into_bytes();
        std::array::from_fn(|index| digest[index])
    }

    /// The bytes before the tag, if the tag is right.
    pub fn verify<'a>(&self, purpose: Purpose, signed: &'a [u8]) -> Option<&'a [u8]> {
        let (bytes, tag) = signed.split_last_chunk::<TAG_LEN>()?;
        let mut keys = [&self.signing].into_iter().chain(&self.others);
        keys.any(|it| {
            digest(it, purpose, bytes)
                .verify_truncated_left(tag)
                .is_ok()
        })
        .then_some(bytes)
    }

    pub fn seal(&self, purpose: Purpose, message: &impl Message) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(message.encoded_len() + TAG_LEN);
        message.encode(&mut bytes).expect("a Vec grows as needed");
        bytes.extend(self.sign(purpose, &bytes));
        bytes
    }

    pub fn open<M: Message + Default>(
        &self,
        purpose: Purpose,
        signed: &[u8],
    ) -> Result<M, OpenError> {
        let bytes = self.verify(purpose, signed).ok_or(OpenError::Signature)?;
        Ok(M::decode(bytes)?)
    }
}

fn digest(key: &Hmac<Sha256>, purpose: Purpose, bytes: &[u8]) -> Hmac<Sha256> {
    key.clone()
        .chain_update([purpose as u8])
        .chain_update(bytes)
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_key_and_purpose_open_a_message() {
        let (key, message) = (Key::new(b"one"), proto::LoadRecord { per_second: 7 });
        let sealed = key.seal(Purpose::Envelope, &message);
        let open = |key: &Key, purpose, bytes: &[u8]| key.open::<proto::LoadRecord>(purpose, bytes);

        assert_eq!(open(&key, Purpose::Envelope, &sealed).unwrap(), message);
        assert!(open(&Key::new(b"two"), Purpose::Envelope, &sealed).is_err());
        assert!(open(&key, Purpose::Heartbeat, &sealed).is_err());
        for index in 0..sealed.len() {
            let mut changed = sealed.clone();
            changed[index] ^= 1;
            assert!(open(&key, Purpose::Envelope, &changed).is_err());
            assert!(open(&key, Purpose::Envelope, &sealed[..index]).is_err());
        }
    }
}
