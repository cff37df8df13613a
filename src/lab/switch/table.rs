//! The flow tables. A look-up costs one hash probe for each distinct mask in its table.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use foldhash::fast::FixedState;
use slab::Slab;

use super::Flow;
use super::key::{Key, Pattern};
use crate::wire::openflow::{
    ALL_TABLES, ANY_GROUP, ErrorCode, FlowCommand, FlowMod, FlowRemovedReason, FlowStatsRequest,
    PortNo,
};

type FlowId = usize;

/// The flows of one table that share a mask, by value and then by falling priority.
#[derive(Clone)]
struct Subtable {
    mask: Key,
    flows: HashMap<Key, Vec<(u16, FlowId)>, FixedState>,
}

#[derive(Clone, Default)]
struct Table {
    subtables: Vec<Subtable>,
    size: usize,
}

#[derive(Clone, Default)]
pub(super) struct Tables {
    flows: Slab<Flow>,
    /// Grows to the highest table in use.
    tables: Vec<Table>,
    reviews: BTreeSet<(Instant, FlowId)>,
}

impl Tables {
    pub fn flows(&self) -> impl ExactSizeIterator<Item = &Flow> {
        self.flows.iter().map(|(_, flow)| flow)
    }

    pub fn look_up(&mut self, table: u8, key: &Key) -> Option<&mut Flow> {
        let subtables = self.tables.get(usize::from(table))?.subtables.iter();
        let &(_, id) = subtables
            .filter_map(|subtable| subtable.flows.get(&key.masked(&subtable.mask))?.first())
            .min_by_key(|&&(priority, _)| Reverse(priority))?;
        Some(&mut self.flows[id])
    }

    pub fn matching(
        &self,
        request: &FlowStatsRequest<'_>,
        pattern: &Pattern,
    ) -> impl Iterator<Item = &Flow> {
        self.select(request, pattern, None)
            .into_iter()
            .map(|id| &self.flows[id])
    }

    /// Carries out a FLOW_MOD that was checked, and appends the flows it deletes to `deleted`.
    pub fn apply(
        &mut self,
        now: Instant,
        request: &FlowMod<'_>,
        pattern: Pattern,
        limit: Option<usize>,
        deleted: &mut Vec<Flow>,
    ) -> Result<(), ErrorCode> {
        let &FlowMod {
            table,
            cookie,
            cookie_mask,
            fields,
            out_port,
            out_group,
            command,
            ..
        } = request;
        let filter = FlowStatsRequest {
            table,
            cookie,
            cookie_mask,
            fields,
            ..FlowStatsRequest::ALL
        };
        let strict = matches!(
            command,
            FlowCommand::MODIFY_STRICT | FlowCommand::DELETE_STRICT
        )
        .then_some(request.priority);
        match command {
            FlowCommand::ADD => self.add(Flow::new(now, request, pattern), limit)?,
            FlowCommand::MODIFY | FlowCommand::MODIFY_STRICT => {
                for id in self.select(&filter, &pattern, strict) {
                    self.flows[id].modify(now, request);
                }
            }
            _ => {
                let filter = FlowStatsRequest {
                    out_port,
                    out_group,
                    ..filter
                };
                let doomed = self.select(&filter, &pattern, strict);
                deleted.extend(doomed.into_iter().map(|id| self.remove(id)));
            }
        }
        Ok(())
    }

    pub fn remove_where(&mut self, is_doomed: impl Fn(&Flow) -> bool) -> Vec<Flow> {
        let doomed = self.flows.iter().filter(|(_, flow)| is_doomed(flow));
        let doomed: Vec<_> = doomed.map(|(id, _)| id).collect();
        doomed.into_iter().map(|id| self.remove(id)).collect()
    }

    pub fn next_review(&self) -> Option<Instant> {
        self.reviews.first().map(|&(at, _)| at)
    }

    /// Removes one flow whose time is up.
    pub fn pop_expired(&mut self, now: Instant) -> Option<(Flow, FlowRemovedReason)> {
        while let Some(&(_, id)) = self.reviews.first().filter(|&&(at, _)| at <= now) {
            match self.flows[id].expiry() {
                Some((at, reason)) if at <= now => return Some((self.remove(id), reason)),
                _ => {
                    self.reviews.pop_first();
                    self.schedule_review(id);
                }
            }
        }
        None
    }

    fn schedule_review(&mut self, id: FlowId) {
        let flow = &mut self.flows[id];
        flow.review_at = flow.expiry().map(|(at, _)| at);
        self.reviews.extend(flow.review_at.map(|at| (at, id)));
    }

    fn find(&self, table: usize, pattern: &Pattern, priority: u16) -> Option<FlowId> {
        let subtables = &self.tables.get(table)?.subtables;
        let subtable = subtables
            .iter()
            .find(|subtable| subtable.mask == pattern.mask)?;
        let same_match = subtable.flows.get(&pattern.value)?;
        same_match
            .iter()
            .find(|entry| entry.0 == priority)
            .map(|entry| entry.1)
    }

    /// The flows that `pattern` covers or, given a priority, that equal it.
    fn select(
        &self,
        filter: &FlowStatsRequest<'_>,
        pattern: &Pattern,
        strict: Option<u16>,
    ) -> Vec<FlowId> {
        let passes = |flow: &Flow| {
            (filter.table == ALL_TABLES || filter.table == flow.table)
                && (flow.cookie ^ filter.cookie) & filter.cookie_mask == 0
                && (filter.out_group == ANY_GROUP
                    || flow
                        .instructions()
                        .groups()
                        .any(|id| id == filter.out_group))
                && (filter.out_port == PortNo::ANY
                    || flow
                        .instructions()
                        .outputs()
                        .any(|port| port == filter.out_port))
        };
        match strict {
            Some(priority) => (0..self.tables.len())
                .filter_map(|table| self.find(table, pattern, priority))
                .filter(|&id| passes(&self.flows[id]))
                .collect(),
            None => (self.flows.iter())
                .filter(|(_, flow)| pattern.covers(&flow.pattern) && passes(flow))
                .map(|(id, _)| id)
                .collect(),
        }
    }

    fn add(&mut self, mut flow: Flow, limit: Option<usize>) -> Result<(), ErrorCode> {
        let table = usize::from(flow.table);
        if self.tables.len() <= table {
            self.tables.resize_with(table + 1, Table::default);
        }
        if let Some(id) = self.find(table, &flow.pattern, flow.priority) {
            let replaced = self.remove(id);
            if flow.flags & FlowMod::RESET_COUNTS == 0 {
                (flow.packets, flow.bytes) = (replaced.packets, replaced.bytes);
            }
        } else if flow.flags & FlowMod::CHECK_OVERLAP != 0 && self.overlaps(&flow) {
            return Err(ErrorCode::OVERLAP);
        } else if limit.is_some_and(|limit| self.tables[table].size >= limit) {
            return Err(ErrorCode::TABLE_FULL);
        }
        self.insert(flow);
        Ok(())
    }

    fn overlaps(&self, new: &Flow) -> bool {
        self.flows().any(|flow| {
            (flow.table, flow.priority) == (new.table, new.priority)
                && flow.pattern.overlaps(&new.pattern)
        })
    }

    fn insert(&mut self, flow: Flow) {
        let (Pattern { value, mask }, priority) = (flow.pattern, flow.priority);
        let Table { subtables, size } = &mut self.tables[usize::from(flow.table)];
        let index = subtables
            .iter()
            .position(|subtable| subtable.mask == mask)
            .unwrap_or_else(|| {
                subtables.push(Subtable {
                    mask,
                    flows: HashMap::default(),
                });
                subtables.len() - 1
            });
        let id = self.flows.insert(flow);
        let same_match = subtables[index].flows.entry(value).or_default();
        same_match.insert(
            same_match.partition_point(|entry| entry.0 > priority),
            (priority, id),
        );
        *size += 1;
        self.schedule_review(id);
    }

    fn remove(&mut self, id: FlowId) -> Flow {
        let flow = self.flows.remove(id);
        if let Some(at) = flow.review_at {
            self.reviews.remove(&(at, id));
        }
        let Pattern { value, mask } = &flow.pattern;
        let table = &mut self.tables[usize::from(flow.table)];
        table.size -= 1;
        table.subtables.retain_mut(|subtable| {
            if subtable.mask == *mask {
                let same_match = subtable
                    .flows
                    .get_mut(value)
                    .expect("every flow is indexed");
                same_match.retain(|entry| entry.1 != id);
                if same_match.is_empty() {
                    subtable.flows.remove(value);
                }
            }
            !subtable.flows.is_empty()
        });
        flow
    }
}
