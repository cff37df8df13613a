//! One flow in a table.

use std::time::{Duration, Instant};

use super::key::Pattern;
use crate::wire::openflow::{
    FlowMod, FlowRemoved, FlowRemovedReason, FlowStats, Instructions, InstructionsBuf, Match,
    MatchBuf,
};

#[derive(Clone, Debug)]
pub struct Flow {
    pub table: u8,
    pub priority: u16,
    pub cookie: u64,
    pub idle_timeout: u16,
    pub hard_timeout: u16,
    pub flags: u16,
    pub importance: u16,
    pub packets: u64,
    pub bytes: u64,
    pub added: Instant,
    modified: Instant,
    used: Instant,
    fields: MatchBuf,
    instructions: InstructionsBuf,
    pub(super) pattern: Pattern,
    /// When the table will next look at the timeouts. Use only ever postpones them.
    pub(super) review_at: Option<Instant>,
}

impl Flow {
    pub(super) fn new(now: Instant, request: &FlowMod<'_>, pattern: Pattern) -> Self {
        Self {
            table: request.table,
            priority: request.priority,
            cookie: request.cookie,
            idle_timeout: request.idle_timeout,
            hard_timeout: request.hard_timeout,
            flags: request.flags,
            importance: request.importance,
            packets: 0,
            bytes: 0,
            added: now,
            modified: now,
            used: now,
            fields: request.fields.into(),
            instructions: request.instructions.into(),
            pattern,
            review_at: None,
        }
    }

    pub fn fields(&self) -> Match<'_> {
        self.fields.view()
    }

    pub fn instructions(&self) -> Instructions<'_> {
        self.instructions.view()
    }

    pub fn is_table_miss(&self) -> bool {
        self.priority == 0 && self.pattern == Pattern::default()
    }

    pub(super) fn count(&mut self, now: Instant, length: usize) {
        self.packets += 1;
        self.bytes += length as u64;
        self.used = now;
    }

    /// As in Open vSwitch, this also starts the hard timeout again.
    pub(super) fn modify(&mut self, now: Instant, request: &FlowMod<'_>) {
        self.instructions = request.instructions.into();
        self.modified = now;
        if request.flags & FlowMod::RESET_COUNTS != 0 {
            (self.packets, self.bytes) = (0, 0);
        }
    }

    pub(super) fn expiry(&self) -> Option<(Instant, FlowRemovedReason)> {
        let after = |start: Instant, seconds: u16, reason| {
            (seconds != 0).then(|| (start + Duration::from_secs(seconds.into()), reason))
        };
        let hard = after(
            self.modified,
            self.hard_timeout,
            FlowRemovedReason::HARD_TIMEOUT,
        );
        let idle = after(
            self.used,
            self.idle_timeout,
            FlowRemovedReason::IDLE_TIMEOUT,
        );
        hard.into_iter().chain(idle).min_by_key(|&(at, _)| at)
    }

    pub(super) fn stats(&self, now: Instant) -> FlowStats<'_> {
        let age = now.saturating_duration_since(self.added);
        FlowStats {
            table: self.table,
            duration_sec: u32::try_from(age.as_secs()).unwrap_or(u32::MAX),
            duration_nsec: age.subsec_nanos(),
            priority: self.priority,
            idle_timeout: self.idle_timeout,
            hard_timeout: self.hard_timeout,
            flags: self.flags,
            importance: self.importance,
            cookie: self.cookie,
            packets: self.packets,
            bytes: self.bytes,
            fields: self.fields(),
            instructions: self.instructions(),
        }
    }

    /// The FLOW_REMOVED for this flow, if it asked for one.
    pub(super) fn removal(
        &self,
        now: Instant,
        reason: FlowRemovedReason,
    ) -> Option<FlowRemoved<'_>> {
        (self.flags & FlowMod::SEND_FLOW_REMOVED != 0).then(|| {
            let FlowStats {
                duration_sec,
                duration_nsec,
                fields,
                ..
            } = self.stats(now);
            FlowRemoved {
                cookie: self.cookie,
                priority: self.priority,
                reason,
                table: self.table,
                duration_sec,
                duration_nsec,
                idle_timeout: self.idle_timeout,
                hard_timeout: self.hard_timeout,
                packets: self.packets,
                bytes: self.bytes,
                fields,
            }
        })
    }
}
