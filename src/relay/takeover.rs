//! Applies a controller's intent to a switch that is carrying traffic.
//!
//! Its groups and meters are written over those that are there, then its flows in one atomic
//! bundle, and only then are the groups and meters removed that it did not want.

use std::collections::BTreeSet;
use std::time::Instant;

use tracing::warn;

use super::intent::{ADD, DELETE, Intent, MODIFY, SHELVES};
use super::set_xid;
use crate::switch::Session;
use crate::wire::openflow::{
    BundleAdd, BundleCommand, BundleControl, ErrorCode, Header, Message, MessageType, MeterMod,
};

const BUNDLE: u32 = u32::from_be_bytes(*b"glag");
const FLAGS: u16 = BundleControl::ATOMIC | BundleControl::ORDERED;
/// A switch names only the first flow that makes a commit fail.
const MOST_COMMITS: u32 = 16;

/// What an xid was sent for.
#[derive(Clone, Debug)]
enum Sent {
    /// The controller's own message, to which any error belongs.
    Theirs(Vec<u8>),
    /// The same, as one of the bundle's.
    Flow(usize),
    /// One that may well be there already.
    Addition(ErrorCode, Vec<u8>),
    Open,
    Commit,
    Listing(usize),
    /// A barrier, after which nothing more can come.
    End,
    /// One whose error has been told already.
    Moot,
}

#[derive(Debug)]
pub struct Takeover {
    intent: Intent,
    flows: Vec<Vec<u8>>,
    /// What each xid from `first_xid` on was for. The node's own messages leave no gap, since a round is sent at once.
    first_xid: u32,
    sent: Vec<Sent>,
    refused: BTreeSet<usize>,
    commits: u32,
    uses_bundle: bool,
    must_resend: bool,
    pub is_done: bool,
}

impl Takeover {
    pub fn begin(now: Instant, mut intent: Intent, switch: &mut Session) -> Self {
        let settings = std::mem::take(&mut intent.settings);
        let mut this = Self {
            // Additions alone leave no gap.
            uses_bundle: intent.has_deletions,
            flows: intent.take_flows(now),
            intent,
            first_xid: switch.next_xid(),
            sent: Vec::new(),
            refused: BTreeSet::new(),
            commits: 0,
            must_resend: false,
            is_done: false,
        };
        for bytes in settings {
            this.send(switch, &bytes, Sent::Theirs(bytes.clone()));
        }
        for (index, shelf) in SHELVES.iter().enumerate() {
            let mut wanted: Vec<_> = this.intent.stocks[index].wanted.values().cloned().collect();
            wanted.sort();
            for (_, original) in wanted {
                // There is no command that does whichever of the two is needed.
                for (command, sent) in [
                    (ADD, Sent::Addition(shelf.exists, original.clone())),
                    (MODIFY, Sent::Theirs(original.clone())),
                ] {
                    let mut bytes = original.clone();
                    bytes[Header::LENGTH..][..2].copy_from_slice(&command.to_be_bytes());
                    this.send(switch, &bytes, sent);
                }
            }
            if this.intent.stocks[index].is_complete {
                let listing = Message::Other {
                    kind: MessageType::MULTIPART_REQUEST,
                    body: shelf.listing,
                };
                this.send_own(switch, listing, Sent::Listing(index));
            }
        }
        this.send_flows(switch);
        this
    }

    fn send(&mut self, switch: &mut Session, bytes: &[u8], sent: Sent) {
        switch.pass_on(bytes);
        self.sent.push(sent);
    }

    fn send_own(&mut self, switch: &mut Session, message: Message, sent: Sent) {
        // A flow too long to be wrapped still takes its xid.
        let _ = switch.send(&message);
        self.sent.push(sent);
    }

    fn send_flows(&mut self, switch: &mut Session) {
        let control = |command| {
            Message::BundleControl(BundleControl {
                bundle: BUNDLE,
                command,
                flags: FLAGS,
                properties: &[],
            })
        };
        let flows = std::mem::take(&mut self.flows);
        if self.uses_bundle {
            self.send_own(switch, control(BundleCommand::OPEN_REQUEST), Sent::Open);
        }
        for (index, bytes) in flows.iter().enumerate() {
            if self.refused.contains(&index) {
                continue;
            } else if self.uses_bundle {
                let mut message = bytes.clone();
                set_xid(&mut message, switch.next_xid());
                let add = BundleAdd {
                    bundle: BUNDLE,
                    flags: FLAGS,
                    message: &message,
                    properties: &[],
                };
                self.send_own(switch, Message::BundleAdd(add), Sent::Flow(index));
            } else {
                self.send(switch, bytes, Sent::Flow(index));
            }
        }
        if self.uses_bundle {
            self.send_own(switch, control(BundleCommand::COMMIT_REQUEST), Sent::Commit);
        }
        self.flows = flows;
        self.send_own(switch, Message::BarrierRequest, Sent::End);
    }

    pub fn awaits(&self, xid: u32) -> bool {
        (xid.wrapping_sub(self.first_xid) as usize) < self.sent.len()
    }

    /// Takes a reply that it [awaits](Self::awaits). Yields an error for the controller, with the message that it refuses.
    pub fn take_reply(
        &mut self,
        xid: u32,
        reply: &Message,
        switch: &mut Session,
    ) -> Option<(ErrorCode, Vec<u8>)> {
        let index = xid.wrapping_sub(self.first_xid) as usize;
        match (self.sent[index].clone(), *reply) {
            (Sent::Addition(exists, _), Message::Error(error)) if error.code == exists => {}
            (Sent::Addition(_, bytes), Message::Error(error)) => {
                self.sent[index + 1] = Sent::Moot;
                return Some((error.code, bytes));
            }
            (Sent::Theirs(bytes), Message::Error(error)) => return Some((error.code, bytes)),
            (Sent::Open, Message::Error(error)) => {
                warn!(
                    "a switch has no bundles ({}), so its table is empty for a moment",
                    error.code
                );
                (self.uses_bundle, self.must_resend) = (false, true);
            }
            (Sent::Flow(index), Message::Error(error))
                if !self.must_resend && self.refused.insert(index) =>
            {
                return Some((error.code, self.flows[index].clone()));
            }
            (Sent::Commit, Message::Error(_)) => {
                (self.commits, self.must_resend) = (self.commits + 1, true);
                self.uses_bundle &= self.commits < MOST_COMMITS;
            }
            (Sent::Listing(index), Message::Other { body, .. }) => self.intent.stocks[index]
                .unwanted
                .extend(MeterMod::listed(body)),
            (Sent::End, _) if std::mem::take(&mut self.must_resend) => {
                (self.first_xid, self.sent) = (switch.next_xid(), Vec::new());
                self.send_flows(switch);
            }
            (Sent::End, _) => self.finish(switch),
            _ => {}
        }
        None
    }

    fn finish(&mut self, switch: &mut Session) {
        for (shelf, stock) in SHELVES.iter().zip(&self.intent.stocks) {
            for id in stock
                .unwanted
                .iter()
                .filter(|it| !stock.wanted.contains_key(it))
            {
                let body = &[&DELETE.to_be_bytes()[..], &[0; 2], &id.to_be_bytes()].concat();
                switch
                    .send(&Message::Other {
                        kind: shelf.kind,
                        body,
                    })
                    .expect("it is short");
            }
        }
        self.is_done = true;
    }
}
