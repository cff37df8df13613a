//! What a follower keeps of its controller's writes, until a takeover applies them.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::intent::Intent;
use super::{Fault, read};
use crate::wire::openflow::{
    BundleAdd, BundleCommand, BundleControl, ErrorCode, ErrorMessage, Message,
};

/// A controller has set a switch up once it has been quiet this long, and has not left it blank.
const QUIET: Duration = Duration::from_millis(100);
const LONGEST_SET_UP: Duration = Duration::from_secs(5);
const LARGEST_INTENT: usize = 64 << 20;
/// Past twice its first size and this much, an intent is better got afresh than replayed.
const INTENT_SLACK: usize = 256 << 10;

#[derive(Debug, Default)]
pub struct Waiting {
    intent: Intent,
    /// The BUNDLE_ADDs of the controller's open bundles, and the size of all that it has bundled.
    bundles: BTreeMap<u32, Vec<Vec<u8>>>,
    bundled_bytes: usize,
    /// When the controller began to set the switch up, until it has.
    setting_up: Option<Instant>,
    /// The intent's size after that.
    first_size: Option<usize>,
}

impl Waiting {
    pub fn new(now: Instant) -> Self {
        Self {
            setting_up: Some(now),
            ..Self::default()
        }
    }

    pub fn is_setting_up(&self) -> bool {
        self.setting_up.is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.intent.is_empty()
    }

    fn size(&self) -> usize {
        self.intent.bytes + self.bundled_bytes
    }

    pub fn is_overgrown(&self) -> bool {
        self.first_size
            .is_some_and(|first| self.size() > first * 2 + INTENT_SLACK)
    }

    /// Notices the end of the set-up. `last_busy` is absent until the controller knows the switch.
    pub fn review(&mut self, now: Instant, last_busy: Option<Instant>) {
        let is_quiet = last_busy.is_some_and(|at| now >= at + QUIET)
            && !self.intent.is_blank
            && self.bundles.is_empty();
        let is_over = |since: &mut Instant| is_quiet || now >= *since + LONGEST_SET_UP;
        if self.setting_up.take_if(is_over).is_some() {
            self.first_size = Some(self.size());
        }
    }

    /// The intent, and the messages of unfinished bundles. The first of each opens it on the switch.
    pub fn into_writes(self) -> (Intent, VecDeque<Vec<u8>>) {
        (self.intent, self.bundles.into_values().flatten().collect())
    }

    fn keep(&mut self, now: Instant, bytes: &[u8]) {
        self.intent.note(now, bytes, &read(bytes));
        if self.intent.is_blank {
            self.setting_up.get_or_insert(now);
        }
    }

    /// Keeps a write for the takeover, and yields the reply that it is due.
    pub fn note<'a>(
        &mut self,
        now: Instant,
        bytes: &'a [u8],
        message: Message,
    ) -> Result<Option<Message<'a>>, Fault> {
        if self.size() > LARGEST_INTENT {
            return Err(Fault::TooMuch);
        }
        let refusal = |code| Ok(Some(Message::Error(ErrorMessage::refusing(code, bytes))));
        match message {
            Message::PacketOut(_) => {}
            Message::BundleAdd(add) => {
                self.bundles
                    .entry(add.bundle)
                    .or_default()
                    .push(bytes.to_vec());
                self.bundled_bytes += bytes.len();
            }
            Message::BundleControl(BundleControl {
                bundle,
                command,
                flags,
                ..
            }) => {
                match (command, self.bundles.remove(&bundle)) {
                    (BundleCommand::OPEN_REQUEST | BundleCommand::CLOSE_REQUEST, messages) => {
                        _ = self.bundles.insert(bundle, messages.unwrap_or_default())
                    }
                    (_, None) => return refusal(ErrorCode::BAD_BUNDLE_ID),
                    (BundleCommand::COMMIT_REQUEST, Some(messages)) => {
                        for bytes in &messages {
                            if let Message::BundleAdd(BundleAdd { message, .. }) = read(bytes)
                                && !matches!(read(message), Message::PacketOut(_))
                            {
                                self.keep(now, message);
                            }
                        }
                    }
                    _ => {}
                }
                self.bundled_bytes += bytes.len();
                return Ok(Some(Message::BundleControl(BundleControl {
                    bundle,
                    command: BundleCommand(command.0 | 1),
                    flags,
                    properties: &[],
                })));
            }
            _ => self.keep(now, bytes),
        }
        Ok(None)
    }
}
