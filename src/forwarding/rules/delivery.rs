//! Brings one switch's rule table into line with a program.
//!
//! The table's miss flow is the *gate*: until it is open, no frame gets to the paths. Its cookie
//! *seals* the table once that holds exactly one program, so that a new master need only read it.

use std::collections::{BTreeMap, VecDeque};
use std::mem::discriminant;

use super::fragments::FragmentMode;
use super::meters::{MeterListing, remove_meter, write_meter};
use super::program::{Entry, METERS, Program, Slot};
use crate::forwarding::app::Context;
use crate::forwarding::flows::{KIND_MASK, Kind, RULE_TABLE, install_gate, install_shut_gate};
use crate::wire::openflow::{
    Dpid, ErrorCode, FlowCommand, FlowMod, FlowStatsRequest, Instructions, Match, Message,
    MeterCommand,
};

/// Messages go this many to a barrier, so that echoes and new flows are not stuck behind thousands.
const BATCH: usize = 32;

#[derive(Clone, Debug)]
enum Step {
    /// Every flow below this one, or all.
    InstallAll(Option<Slot>),
    Install(Slot),
    Remove(Slot),
    RemoveMeter(u32),
    /// For a table with no gate, which the rules might otherwise fill.
    ShutGate,
    OpenGate,
    /// Remove the flows of other programs.
    Purge,
}

#[derive(Debug, Default)]
pub struct Delivery {
    steps: VecDeque<Step>,
    /// The xid of the request for the gate, or of the barrier that ends a batch.
    awaited: Option<u32>,
    /// The flow that each message of that batch was for.
    unconfirmed: BTreeMap<u32, Slot>,
    /// Why, by rule.
    pub rejected: BTreeMap<String, String>,
    /// The mark that every wanted flow has, while they all have the same.
    marked: Option<u64>,
    is_purged: bool,
    is_sealed: bool,
    pub meters: MeterListing,
    fragment_mode: FragmentMode,
}

impl Delivery {
    /// Starts on a switch whose table is unknown.
    pub fn begin(cx: &mut dyn Context, dpid: Dpid, program: &Program) -> Self {
        if program.flows.is_empty() {
            install_gate(cx, dpid, 0);
            return Self::default();
        }
        let gate = FlowStatsRequest {
            table: RULE_TABLE,
            cookie: Kind::Base.cookie(),
            cookie_mask: KIND_MASK,
            ..FlowStatsRequest::ALL
        };
        Self {
            awaited: cx.send(dpid, &Message::FlowStatsRequest(gate)),
            ..Self::default()
        }
    }

    pub fn awaits(&self, xid: u32) -> bool {
        self.awaited == Some(xid)
    }

    /// Whether the switch has answered for every rule.
    pub fn is_idle(&self) -> bool {
        self.awaited.is_none()
    }

    pub fn take_reply(
        &mut self,
        cx: &mut dyn Context,
        dpid: Dpid,
        program: &Program,
        reply: &Message,
    ) {
        match *reply {
            Message::FlowStatsReply { flows, .. }
                if flows
                    .iter()
                    .any(|it| it.cookie & !KIND_MASK == program.mark()) =>
            {
                (self.is_purged, self.is_sealed) = (true, true);
            }
            Message::FlowStatsReply { flows, more: false } if flows.iter().next().is_none() => {
                self.steps.push_front(Step::ShutGate);
                self.install_all(program);
            }
            Message::DescReply(it) => {
                self.fragment_mode.take_hardware(&it.hardware.to_string());
                self.fragment_mode.set(cx, dpid, program);
            }
            Message::BarrierReply => self.unconfirmed.clear(),
            _ => self.install_all(program),
        }
        self.awaited = None;
        self.advance(cx, dpid, program);
    }

    fn install_all(&mut self, program: &Program) {
        self.steps.extend([Step::InstallAll(None), Step::OpenGate]);
        self.marked = Some(program.mark());
    }

    pub fn take_error(&mut self, program: &Program, xid: u32, code: ErrorCode) {
        let slot = self
            .unconfirmed
            .remove(&xid)
            .filter(|_| code != ErrorCode::METER_EXISTS);
        let entry = slot.and_then(|it| program.flows.get(&it));
        for rule in entry.iter().flat_map(|it| &it.rules) {
            self.rejected
                .entry(rule.clone())
                .or_insert_with(|| code.to_string());
        }
    }

    fn is_rejected(&self, entry: &Entry) -> bool {
        entry.rules.iter().any(|it| self.rejected.contains_key(it))
    }

    /// Goes from `old` to `new`, adding before it removes. What was rejected is tried again.
    pub fn update(&mut self, cx: &mut dyn Context, dpid: Dpid, old: &Program, new: &Program) {
        let is_there = |slot, entry| {
            let had = old.flows.get(slot);
            had.is_some_and(|it| it.acts_as(entry) && !self.is_rejected(it))
        };
        let changed = new
            .flows_of(dpid, None)
            .filter(|&(slot, entry)| !is_there(slot, entry));
        let changed: Vec<_> = changed
            .map(|(slot, _)| Step::Install(slot.clone()))
            .collect();
        self.steps.extend(changed);
        self.rejected.clear();
        let gone = old
            .flows_of(dpid, None)
            .filter(|(slot, _)| !new.flows.contains_key(slot));
        self.steps
            .extend(gone.map(|(slot, _)| Step::Remove(slot.clone())));
        let meters = old.meters.keys().filter(|id| !new.meters.contains_key(id));
        self.steps.extend(meters.copied().map(Step::RemoveMeter));
        self.marked = None;
        if std::mem::take(&mut self.is_sealed) {
            install_gate(cx, dpid, 0);
        }
        self.advance(cx, dpid, new);
    }

    /// Removes the rules that were dropped while the switch was away, or had another master.
    pub fn purge(&mut self, cx: &mut dyn Context, dpid: Dpid, program: &Program) {
        if !self.is_purged {
            self.steps.push_back(Step::Purge);
            self.advance(cx, dpid, program);
        }
    }

    /// Puts back a flow that someone else removed, or clears up after one of another program.
    pub fn take_removal(
        &mut self,
        cx: &mut dyn Context,
        dpid: Dpid,
        program: &Program,
        priority: u16,
        fields: Match,
    ) {
        let slots = [None, Some(dpid)].map(|it| Slot::new(it, priority, fields));
        match slots.into_iter().find(|it| program.flows.contains_key(it)) {
            Some(slot) => self.steps.push_back(Step::Install(slot)),
            None if Slot::is_of_limit(priority) => self.meters.ask(cx, dpid),
            None => {}
        }
        self.advance(cx, dpid, program);
    }

    /// Sees to what someone else can change without the switch reporting it.
    pub fn check(&mut self, cx: &mut dyn Context, dpid: Dpid, program: &Program) {
        self.fragment_mode.set(cx, dpid, program);
        if !program.meters.is_empty() {
            self.meters.ask(cx, dpid);
        }
    }

    /// Removes the meters of other programs, and puts back those that someone else removed.
    pub fn take_meters(
        &mut self,
        cx: &mut dyn Context,
        dpid: Dpid,
        program: &Program,
        body: &[u8],
    ) {
        let Some(listed) = self.meters.take_part(body) else {
            return;
        };
        if self.is_idle() {
            let is_lost = |entry: &Entry| {
                entry.meter.is_some_and(|(id, _)| !listed.contains(&id)) && !self.is_rejected(entry)
            };
            let lost = program.flows_of(dpid, None).filter(|(_, it)| is_lost(it));
            let lost: Vec<_> = lost.map(|(slot, _)| Step::Install(slot.clone())).collect();
            self.steps.extend(lost);
        }
        if self.is_purged {
            let stale = listed
                .range(METERS)
                .filter(|it| !program.meters.contains_key(it));
            self.steps.extend(stale.copied().map(Step::RemoveMeter));
        }
        self.advance(cx, dpid, program);
    }

    /// Someone has removed the gate, and so most likely everything.
    pub fn restore(&mut self, cx: &mut dyn Context, dpid: Dpid, program: &Program) {
        self.is_sealed = false;
        self.steps.push_front(Step::ShutGate);
        self.install_all(program);
        self.advance(cx, dpid, program);
    }

    /// Sends the next batch, unless one is on its way.
    fn advance(&mut self, cx: &mut dyn Context, dpid: Dpid, program: &Program) {
        if self.awaited.is_some() {
            return;
        }
        if self.fragment_mode.begins_to_matter(program) {
            self.awaited = cx.send(dpid, &Message::DescRequest);
            return;
        }
        if self.steps.is_empty() {
            if self.is_purged
                && self.rejected.is_empty()
                && !program.flows.is_empty()
                && !std::mem::replace(&mut self.is_sealed, true)
            {
                install_gate(cx, dpid, program.mark());
            }
            return;
        }
        let mut last_kind = None;
        for _ in 0..BATCH {
            if let Some(step) = self.steps.pop_front() {
                let kind = discriminant(&step);
                if last_kind.replace(kind).is_some_and(|it| it != kind) {
                    keep_order(cx, dpid);
                }
                self.take_step(cx, dpid, program, step);
            }
        }
        self.awaited = cx.send(dpid, &Message::BarrierRequest);
    }

    fn take_step(&mut self, cx: &mut dyn Context, dpid: Dpid, program: &Program, step: Step) {
        match step {
            Step::InstallAll(above) => {
                if let Some((slot, entry)) = program.flows_of(dpid, above.as_ref()).next() {
                    self.install(cx, dpid, program, slot, entry);
                    self.steps.push_front(Step::InstallAll(Some(slot.clone())));
                }
            }
            Step::Install(slot) => {
                if let Some(entry) = program.flows.get(&slot) {
                    self.install(cx, dpid, program, &slot, entry);
                }
            }
            Step::Remove(slot) if !program.flows.contains_key(&slot) => {
                let strict = FlowMod {
                    command: FlowCommand::DELETE_STRICT,
                    priority: slot.priority,
                    ..deletion(slot.fields(), 0, 0)
                };
                cx.send(dpid, &Message::FlowMod(strict));
            }
            Step::RemoveMeter(id) if !program.meters.contains_key(&id) => {
                remove_meter(cx, dpid, id)
            }
            Step::Remove(_) | Step::RemoveMeter(_) => {}
            Step::ShutGate => install_shut_gate(cx, dpid),
            Step::OpenGate => install_gate(cx, dpid, 0),
            Step::Purge if program.flows.is_empty() => {
                cx.send(dpid, &Message::FlowMod(deletion(Match::ANY, 0, 0)));
                self.is_purged = true;
            }
            Step::Purge if self.marked != Some(program.mark()) => {
                self.install_all(program);
                self.steps.push_back(Step::Purge);
            }
            Step::Purge => {
                // No cookie mask says "any other", so it is said a bit at a time.
                for bit in (0..KIND_MASK.trailing_zeros()).map(|it| 1 << it) {
                    cx.send(
                        dpid,
                        &Message::FlowMod(deletion(Match::ANY, !program.mark() & bit, bit)),
                    );
                }
                self.is_purged = true;
            }
        }
    }

    fn install(
        &mut self,
        cx: &mut dyn Context,
        dpid: Dpid,
        program: &Program,
        slot: &Slot,
        entry: &Entry,
    ) {
        let mut xids = Vec::new();
        if let Some(meter) = entry.meter {
            // There is no command that does whichever of the two is needed.
            for command in [MeterCommand::ADD, MeterCommand::MODIFY] {
                xids.push(write_meter(cx, dpid, command, meter));
                keep_order(cx, dpid);
            }
        }
        let instructions =
            Instructions::from_bytes(&entry.instructions).expect("they were instructions");
        let flow = FlowMod {
            table: RULE_TABLE,
            priority: slot.priority,
            cookie: Kind::Rule.cookie() | program.mark(),
            flags: FlowMod::SEND_FLOW_REMOVED,
            ..FlowMod::add(slot.fields(), instructions)
        };
        xids.push(cx.send(dpid, &Message::FlowMod(flow)));
        self.unconfirmed
            .extend(xids.into_iter().flatten().map(|xid| (xid, slot.clone())));
    }
}

/// A switch may reorder whatever no barrier divides.
fn keep_order(cx: &mut dyn Context, dpid: Dpid) {
    cx.send(dpid, &Message::BarrierRequest);
}

fn deletion(fields: Match, cookie: u64, mask: u64) -> FlowMod {
    FlowMod {
        table: RULE_TABLE,
        cookie: Kind::Rule.cookie() | cookie,
        cookie_mask: KIND_MASK | mask,
        ..FlowMod::delete(fields)
    }
}
