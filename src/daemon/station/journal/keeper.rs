//! The collector: stores what nodes report, copies it to the partner, and only then acknowledges it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use prost::Message;
use rusqlite::Result;

use super::retention::SLACK_MS;
use super::store::{Head, Store};
use crate::election::NodeId;
use crate::station::Tally;
use crate::wire::peer::proto::Entry;
use crate::wire::peer::proto::station_message::{Acknowledgement, Content, Copied, Copy};

const ROWS_PER_COPY: i64 = 2000;
const BYTES_PER_COPY: usize = 256 << 10;
const RESEND: Duration = Duration::from_millis(500);
/// A Copy that starts here has no entries, and only asks how much the partner has.
const ASKING: i64 = i64::MAX;
const ROWS_PER_PURGE: u32 = 10_000;

#[derive(Clone, Debug)]
pub enum Input {
    Message(NodeId, Content),
    /// The partner to copy to, while there is one.
    Mirror(Option<NodeId>),
}

/// A Copy that waits for its answer.
#[derive(Clone, Copy, Debug)]
struct Sent {
    last: i64,
    entries: i64,
    resend_at: Instant,
}

pub struct Keeper {
    store: Store,
    head: Head,
    partner: Option<NodeId>,
    /// Once the partner has said how much it has: the row up to which nothing is left to send it.
    settled: Option<i64>,
    sent: Option<Sent>,
    single_copy: i64,
    /// What each node is to be told once the partner has the rows up to this one.
    owed: BTreeMap<NodeId, (i64, Acknowledgement)>,
    /// The time of each node's latest entry.
    last_times: BTreeMap<u32, i64>,
    expired_at: Option<Instant>,
    pub outbox: Vec<(NodeId, Content)>,
}

impl Keeper {
    pub fn new(store: Store) -> Result<Self> {
        let head = store.head()?;
        Ok(Self {
            single_copy: store.count_unmirrored(&head)?,
            store,
            head,
            partner: None,
            settled: None,
            sent: None,
            owed: BTreeMap::new(),
            last_times: BTreeMap::new(),
            expired_at: None,
            outbox: Vec::new(),
        })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn tally(&self) -> Tally {
        let [entries, single_copy] =
            [self.head.entries, self.single_copy].map(|it| it.max(0) as u64);
        Tally {
            entries,
            single_copy,
        }
    }

    /// Takes all that has come, with one sync to disk. What fails is not answered, and comes again.
    pub fn step(&mut self, now: Instant, unix_ms: i64, inputs: Vec<Input>) -> Result<()> {
        let mut writes = Vec::new();
        for input in inputs {
            match input {
                Input::Mirror(partner) => {
                    (self.partner, self.settled, self.sent) = (partner, None, None)
                }
                Input::Message(_, Content::Copied(copied)) => self.take_copied(copied)?,
                Input::Message(from, content) => {
                    // The partner's journal is another one, which may lack anything.
                    if matches!(&content, Content::Copy(it) if it.journal != self.head.mirror)
                        && self.settled.take().is_some()
                    {
                        self.sent = None;
                    }
                    writes.push((from, content));
                }
            }
        }
        if !writes.is_empty() {
            self.write(unix_ms, writes)?;
        }
        self.copy(now)?;
        let safe = self.partner.map_or(Some(i64::MAX), |_| self.settled);
        self.owed.retain(|&to, &mut (row, acknowledgement)| {
            let is_due = Some(row) <= safe;
            self.outbox
                .extend(is_due.then_some((to, Content::Acknowledgement(acknowledgement))));
            !is_due
        });
        Ok(())
    }

    fn write(&mut self, unix_ms: i64, writes: Vec<(NodeId, Content)>) -> Result<()> {
        let (store, mut added, mut owed, mut answers) = (&self.store, 0, Vec::new(), Vec::new());
        store.change(&mut self.head, |head| {
            for (from, content) in writes {
                match content {
                    Content::Reports(reports) => {
                        let last = reports
                            .entries
                            .last()
                            .map(|&Entry { boot, serial, .. }| Acknowledgement { boot, serial });
                        for entry in reports.entries {
                            let last_ms = self.last_times.entry(entry.node).or_default();
                            let time_ms = in_order(unix_ms.saturating_sub(entry.time_ms), *last_ms);
                            if store.add(head, &Entry { time_ms, ..entry }, 0, unix_ms)? {
                                (added, *last_ms) = (added + 1, time_ms);
                            }
                        }
                        owed.extend(last.map(|it| (from, (head.last_row, it))));
                    }
                    Content::Copy(Copy {
                        journal,
                        after,
                        last,
                        entries,
                    }) => {
                        let mut have = store.copied_from(journal)?;
                        if (after..last).contains(&have) {
                            entries.iter().try_for_each(|it| {
                                store.add(head, it, journal, unix_ms).map(drop)
                            })?;
                            store.set_copied_from(journal, last)?;
                            have = last;
                        }
                        answers.push((
                            from,
                            Content::Copied(Copied {
                                journal,
                                last: have,
                                own_journal: head.id,
                            }),
                        ));
                    }
                    _ => {}
                }
            }
            Ok(())
        })?;
        self.single_copy += added;
        self.owed.extend(owed);
        self.outbox.extend(answers);
        Ok(())
    }

    /// The head goes to disk with the next write. An older one only costs a question.
    fn take_copied(&mut self, copied: Copied) -> Result<()> {
        let Some(sent) = self.sent.filter(|_| copied.journal == self.head.id) else {
            return Ok(());
        };
        let is_same_partner = self.settled.is_some() && copied.own_journal == self.head.mirror;
        if is_same_partner && (self.head.mirrored..sent.last).contains(&copied.last) {
            // It answers an earlier Copy.
            return Ok(());
        }
        self.sent = None;
        if copied.last > self.head.last_row {
            // This file was put back from a backup. Under a new id, it is sent all that it lacks.
            self.settled = None;
            return self.store.change(&mut self.head, |head| {
                head.id = head.id.wrapping_mul(31).wrapping_add(copied.last) | 1;
                Ok(())
            });
        }
        (self.head.mirror, self.head.mirrored, self.settled) =
            (copied.own_journal, copied.last, Some(copied.last));
        self.single_copy = match is_same_partner && copied.last == sent.last {
            true => self.single_copy - sent.entries,
            false => self.store.count_unmirrored(&self.head)?,
        };
        Ok(())
    }

    fn copy(&mut self, now: Instant) -> Result<()> {
        let Some(partner) = self
            .partner
            .filter(|_| self.sent.is_none_or(|it| now >= it.resend_at))
        else {
            return Ok(());
        };
        let (mut after, mut last, mut entries) = (ASKING, 0, Vec::new());
        if let Some(settled) = self.settled {
            (after, last) = (
                self.head.mirrored,
                self.head.last_row.min(settled + ROWS_PER_COPY),
            );
            entries = self
                .store
                .rows(settled, last, (self.head.mirror, i64::MAX))?;
            let mut bytes = 0;
            let first_too_many = entries.iter().position(|it| {
                bytes += it.encoded_len();
                bytes > BYTES_PER_COPY
            });
            if let Some(count) = first_too_many.map(|it| it.max(1)) {
                entries.truncate(count);
                last = entries[count - 1].row;
            }
            // Rows that came from the partner need not be answered one by one.
            if entries.is_empty() && last - after < ROWS_PER_COPY {
                (self.settled, self.sent) = (Some(last), None);
                return Ok(());
            }
        }
        self.sent = Some(Sent {
            last,
            entries: entries.len() as i64,
            resend_at: now + RESEND,
        });
        self.outbox.push((
            partner,
            Content::Copy(Copy {
                journal: self.head.id,
                after,
                last,
                entries,
            }),
        ));
        Ok(())
    }

    /// Removes some of the entries that have been kept for `retention`. True if more are left.
    pub fn expire(&mut self, now: Instant, wall_ms: i64, retention: Duration) -> Result<bool> {
        let passed = now - self.expired_at.replace(now).unwrap_or(now);
        let store = &self.store;
        let clock = store.clock(wall_ms)?.after(passed, wall_ms, retention);
        let removed = store.change(&mut self.head, |head| {
            store.set_clock(clock)?;
            store.remove_before(head, clock.cutoff_ms(wall_ms, retention), ROWS_PER_PURGE)
        })?;
        if removed > 0 && self.single_copy > 0 {
            self.single_copy = store.count_unmirrored(&self.head)?;
        }
        Ok(removed == ROWS_PER_PURGE as usize)
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.sent.map(|it| it.resend_at)
    }
}

/// Reports take different times to come, which must not put a node's entries out of order.
fn in_order(time_ms: i64, last_ms: i64) -> i64 {
    let has_clock_jumped = last_ms > time_ms.saturating_add(SLACK_MS);
    if has_clock_jumped {
        time_ms
    } else {
        time_ms.max(last_ms)
    }
}
