//! Cuts a connection's bytes into messages.

use crate::wire::openflow::{DecodeError, Header, next_message};

/// The start of a message whose end has yet to come.
#[derive(Debug, Default)]
pub struct Inbox(Vec<u8>);

impl Inbox {
    /// Calls `handle` with each message that `bytes` complete. Those that lie whole in `bytes` are
    /// not copied.
    #[inline]
    pub fn feed<E: From<DecodeError>>(
        &mut self,
        mut bytes: &[u8],
        mut handle: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        while !self.0.is_empty() && !bytes.is_empty() {
            let (part, rest) = bytes.split_at(self.lacking().min(bytes.len()));
            self.0.extend_from_slice(part);
            bytes = rest;
            if let Some(message) = next_message(&self.0)? {
                handle(message)?;
                self.0.clear();
            }
        }
        while let Some(message) = next_message(bytes)? {
            handle(message)?;
            bytes = &bytes[message.len()..];
        }
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    /// The bytes needed to complete the header or, once that is there, the message.
    fn lacking(&self) -> usize {
        let length = match *self.0 {
            [_, _, high, low, _, _, _, _, ..] => u16::from_be_bytes([high, low]).into(),
            _ => Header::LENGTH,
        };
        length - self.0.len()
    }

    pub fn pending(&self) -> &[u8] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::openflow::{Message, Version};

    #[test]
    fn messages_come_out_the_same_however_the_bytes_are_cut() {
        let echo = |length| Message::EchoRequest(&vec![7; length]).to_vec(Version::V1_4, 1);
        let messages = [0, 1, 30, 0, 9].map(|length| echo(length).unwrap());
        let stream = messages.concat();
        for size in 1..=stream.len() {
            let (mut inbox, mut seen) = (Inbox::default(), Vec::new());
            for bytes in stream.chunks(size) {
                let keep = |message: &[u8]| {
                    seen.push(message.to_vec());
                    Ok::<_, DecodeError>(())
                };
                inbox.feed(bytes, keep).unwrap();
            }
            assert_eq!(seen, messages);
        }
    }
}
