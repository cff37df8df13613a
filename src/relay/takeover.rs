//! Applies a controller's intent to a switch that is carrying traffic.
//!
//! Its groups and meters are written over those that are there, then its flows in one atomic
//! bundle, and only then are the groups and meters removed that it did not want. A switch may reorder
//! whatever no barrier divides.

use std::collections::BTreeSet;
use std::time::Instant;

use tracing::warn;

use super::intent::{ADD, DELETE, Intent, MODIFY, SHELVES};
use super::{read, set_xid};
use crate::switch::Session;
use crate::wire::openflow::{
    ANY_GROUP, Action, Bucket, BundleAdd, BundleCommand, BundleControl, ErrorCode, FlowMod, Group,
    GroupCommand, GroupKind, Header, Message, MessageType, MeterMod,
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
    /// Of a group or a meter that may well be there already. Its `Filling` is so many xids later.
    Addition(usize),
    /// The change that gives one which was not there its contents.
    Filling(Item),
    Open,
    Commit,
    Listing(usize),
    /// Of a shelf's unwanted item.
    Deletion(usize, u32),
    /// A barrier, after which nothing more can come.
    End,
    /// One whose answer does not matter.
    Moot,
}

/// A wanted group or meter, with the controller's last message about it.
#[derive(Clone, Debug)]
struct Item {
    shelf: usize,
    id: u32,
    bytes: Vec<u8>,
}

impl Item {
    fn with_command(&self, command: u16) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        bytes[Header::LENGTH..][..2].copy_from_slice(&command.to_be_bytes());
        bytes
    }

    /// For a group that uses another, which may come later: the body of an ADD with no buckets.
    fn placeholder(&self) -> Option<Vec<u8>> {
        let body = Some(&self.bytes[Header::LENGTH..])
            .filter(|_| self.bytes[1] == MessageType::GROUP_MOD.0)?;
        let (_, mut group) = Group::from_change(body).ok()?;
        let uses_another = |bucket: &Bucket| {
            let mut actions = bucket.actions.view().iter();
            bucket.watch_group != ANY_GROUP || actions.any(|it| matches!(it, Action::Group(_)))
        };
        // That kind cannot be empty.
        if group.kind == GroupKind::INDIRECT {
            group.kind = GroupKind::ALL;
        }
        let buckets = std::mem::take(&mut group.buckets);
        buckets
            .iter()
            .any(uses_another)
            .then(|| group.change(GroupCommand::ADD))
    }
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
    /// How many groups and meters the last round tried to delete.
    deletions: usize,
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
            deletions: usize::MAX,
            is_done: false,
        };
        for bytes in settings {
            this.send(switch, &bytes, Sent::Theirs(bytes.clone()));
        }
        this.send_stocks(switch);
        if !this.sent.is_empty() {
            this.send_barrier(switch);
        }
        this.send_flows(switch);
        this
    }

    /// No command does whichever of ADD and MODIFY is needed, so each gets both.
    fn send_stocks(&mut self, switch: &mut Session) {
        let mut items = Vec::new();
        for (shelf, stock) in self.intent.stocks.iter().enumerate() {
            items.extend(stock.wanted.iter().map(|(&id, bytes)| {
                let bytes = bytes.clone();
                Item { shelf, id, bytes }
            }));
        }
        for item in &items {
            let (kind, sent) = (MessageType::GROUP_MOD, Sent::Addition(items.len() + 1));
            match &item.placeholder() {
                Some(body) => self.send_own(switch, Message::Other { kind, body }, sent),
                None => self.send(switch, &item.with_command(ADD), sent),
            }
        }
        if !items.is_empty() {
            self.send_barrier(switch);
        }
        for item in items {
            self.send(switch, &item.with_command(MODIFY), Sent::Filling(item));
        }
        for (index, shelf) in SHELVES.iter().enumerate() {
            if self.intent.stocks[index].is_complete {
                let listing = Message::Other {
                    kind: MessageType::MULTIPART_REQUEST,
                    body: shelf.listing,
                };
                self.send_own(switch, listing, Sent::Listing(index));
            }
        }
    }

    fn send_barrier(&mut self, switch: &mut Session) {
        self.send_own(switch, Message::BarrierRequest, Sent::Moot);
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
        let mut last_command = None;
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
                if let Message::FlowMod(FlowMod { command, .. }) = read(bytes)
                    && last_command
                        .replace(command)
                        .is_some_and(|it| it != command)
                {
                    self.send_barrier(switch);
                }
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

    /// Takes a reply that it [awaits](Self::awaits). If it is an error for the controller, yields the message that it refuses.
    pub fn take_reply(
        &mut self,
        xid: u32,
        reply: &Message,
        switch: &mut Session,
    ) -> Option<Vec<u8>> {
        let index = xid.wrapping_sub(self.first_xid) as usize;
        match (self.sent[index].clone(), *reply) {
            (Sent::Addition(later), Message::Error(error)) => {
                let Sent::Filling(item) =
                    std::mem::replace(&mut self.sent[index + later], Sent::Moot)
                else {
                    return None;
                };
                if error.code != SHELVES[item.shelf].exists {
                    return Some(item.bytes);
                }
                self.sent[index + later] = Sent::Theirs(item.bytes);
            }
            (Sent::Filling(item), Message::Error(_)) => {
                let stock = &mut self.intent.stocks[item.shelf];
                stock.wanted.remove(&item.id);
                stock.unwanted.insert(item.id);
                return Some(item.bytes);
            }
            (Sent::Theirs(bytes), Message::Error(_)) => return Some(bytes),
            (Sent::Open, Message::Error(error)) => self.do_without_bundle(error.code),
            // The bundle is at fault and not the flow, as when it is full.
            (Sent::Flow(_), Message::Error(error))
                if self.uses_bundle && error.code.is_of_bundle() =>
            {
                self.do_without_bundle(error.code)
            }
            (Sent::Flow(index), Message::Error(_))
                if !self.must_resend && self.refused.insert(index) =>
            {
                return Some(self.flows[index].clone());
            }
            (Sent::Commit, Message::Error(_)) => {
                (self.commits, self.must_resend) = (self.commits + 1, true);
                self.uses_bundle &= self.commits < MOST_COMMITS;
            }
            (Sent::Listing(index), Message::Other { body, .. }) => self.intent.stocks[index]
                .unwanted
                .extend(MeterMod::listed(body)),
            (Sent::Deletion(shelf, id), Message::Error(_)) => {
                self.intent.stocks[shelf].unwanted.insert(id);
            }
            (Sent::End, _) => {
                (self.first_xid, self.sent) = (switch.next_xid(), Vec::new());
                match std::mem::take(&mut self.must_resend) {
                    true => self.send_flows(switch),
                    false => self.delete_unwanted(switch),
                }
            }
            _ => {}
        }
        None
    }

    fn do_without_bundle(&mut self, code: ErrorCode) {
        warn!(
            "a switch cannot take the flows in one bundle ({code}), so its table is empty for a moment"
        );
        (self.uses_bundle, self.must_resend) = (false, true);
    }

    /// A switch may keep a group while another uses it, so rounds follow for as long as they help.
    fn delete_unwanted(&mut self, switch: &mut Session) {
        let mut doomed = Vec::new();
        for (shelf, stock) in self.intent.stocks.iter_mut().enumerate() {
            let ids = std::mem::take(&mut stock.unwanted).into_iter();
            doomed.extend(
                ids.filter(|id| !stock.wanted.contains_key(id))
                    .map(|id| (shelf, id)),
            );
        }
        let is_stuck = doomed.len() >= std::mem::replace(&mut self.deletions, doomed.len());
        if is_stuck {
            warn!("a switch will not delete {} groups or meters", doomed.len());
        }
        self.is_done = is_stuck || doomed.is_empty();
        if self.is_done {
            return;
        }
        for (shelf, id) in doomed {
            let kind = SHELVES[shelf].kind;
            let body = &[&DELETE.to_be_bytes()[..], &[0; 2], &id.to_be_bytes()].concat();
            self.send_own(
                switch,
                Message::Other { kind, body },
                Sent::Deletion(shelf, id),
            );
        }
        self.send_own(switch, Message::BarrierRequest, Sent::End);
    }
}
