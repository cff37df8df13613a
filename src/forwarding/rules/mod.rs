//! Keeps each held switch's rule table in line with the rules. Every frame passes that table before
//! it meets a path, so a rule applies to running flows at once.

mod program;
mod rule;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::time::Duration;

pub use rule::{Action, Prefix, Protocol, Rate, Rule, RuleError};
use serde::{Deserialize, Serialize};
use tracing::warn;
use utoipa::ToSchema;

use self::program::{Entry, Program, Slot};
use super::Forwarding;
use super::app::Context;
use super::flows::{KIND_MASK, Kind, RULE_TABLE};
use super::records::Fact;
use super::timers::Timer;
use crate::wire::openflow::{
    Dpid, ErrorCode, FlowCommand, FlowMod, FlowRemoved, Instructions, Match, Message, MessageType,
    MeterCommand, MeterMod,
};
use crate::wire::peer::proto::RuleReceipt;

/// By name.
pub type Rules = BTreeMap<String, Rule>;

/// Time for a node that has just started to be sent the rules, before it removes any from a switch.
const PURGE_PAUSE: Duration = Duration::from_secs(2);
/// A meter lets this share of a second's worth through at once, and at least a few frames.
const BURST_SHARE: u32 = 10;
const LEAST_BURST_KILOBITS: u32 = 160;

#[derive(Debug, Default)]
pub struct Ruleset {
    pub rules: Rules,
    program: OnceCell<Program>,
    pub receipts: BTreeMap<Dpid, RuleReceipt>,
}

/// What a held switch has made of the rules.
#[derive(Debug, Default)]
pub struct Delivery {
    /// The rule that each message since the last barrier reply was for, by xid.
    unconfirmed: BTreeMap<u32, String>,
    barrier: Option<u32>,
    /// Why, by rule.
    rejected: BTreeMap<String, String>,
    /// Whether the flows of other sets of rules have been removed.
    is_purged: bool,
}

/// How far a rule has got.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    pub state: RuleState,
    /// How many switches have confirmed it.
    pub switches: usize,
    pub rejected: Vec<Rejection>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum RuleState {
    Installed,
    /// There is no switch for it, or some switch has yet to confirm this node's set of rules.
    Pending,
    Rejected,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Rejection {
    pub switch: Dpid,
    pub reason: String,
}

impl Ruleset {
    fn program(&self) -> &Program {
        self.program.get_or_init(|| Program::compile(&self.rules))
    }
}

/// The cookie of the flows that are written while these are the rules. Any flow that has it is
/// among them, so a switch can be rid of all others without being read.
fn cookie(program: &Program) -> u64 {
    Kind::Rule.cookie() | program.digest & !KIND_MASK
}

fn meter_mod(
    cx: &mut dyn Context,
    dpid: Dpid,
    command: MeterCommand,
    (meter, rate): (u32, Rate),
) -> Option<u32> {
    let (in_packets, rate, least_burst) = match rate {
        Rate::Kilobits(rate) => (false, rate, LEAST_BURST_KILOBITS),
        Rate::Packets(rate) => (true, rate, 1),
    };
    let burst = (rate / BURST_SHARE).max(least_burst);
    let body = &MeterMod {
        command,
        meter,
        in_packets,
        rate,
        burst,
    }
    .body();
    cx.send(
        dpid,
        &Message::Other {
            kind: MessageType::METER_MOD,
            body,
        },
    )
}

impl Delivery {
    fn install(
        &mut self,
        cx: &mut dyn Context,
        dpid: Dpid,
        cookie: u64,
        (slot, entry): (&Slot, &Entry),
    ) {
        let mut xids = Vec::new();
        if let Some(meter) = entry.meter {
            // There is no command that does whichever of the two is needed.
            xids.extend(
                [MeterCommand::ADD, MeterCommand::MODIFY].map(|it| meter_mod(cx, dpid, it, meter)),
            );
        }
        let instructions =
            Instructions::from_bytes(&entry.instructions).expect("they were instructions");
        let flow = FlowMod {
            table: RULE_TABLE,
            priority: slot.priority,
            cookie,
            flags: FlowMod::SEND_FLOW_REMOVED,
            ..FlowMod::add(slot.fields(), instructions)
        };
        xids.push(cx.send(dpid, &Message::FlowMod(flow)));
        self.unconfirmed.extend(
            xids.into_iter()
                .flatten()
                .map(|xid| (xid, entry.rule.clone())),
        );
    }

    /// Takes a switch from `old` to `new`, adding before it removes. What it rejected is tried again.
    fn update(&mut self, cx: &mut dyn Context, dpid: Dpid, old: &Program, new: &Program) {
        let is_here = |(slot, _): &(&Slot, &Entry)| slot.switch.is_none_or(|it| it == dpid);
        let rejected = std::mem::take(&mut self.rejected);
        for (slot, entry) in new.flows.iter().filter(is_here) {
            if old.flows.get(slot) != Some(entry) || rejected.contains_key(&entry.rule) {
                self.install(cx, dpid, cookie(new), (slot, entry));
            }
        }
        for (slot, _) in old
            .flows
            .iter()
            .filter(is_here)
            .filter(|(slot, _)| !new.flows.contains_key(slot))
        {
            let strict = FlowMod {
                command: FlowCommand::DELETE_STRICT,
                priority: slot.priority,
                ..deletion(slot.fields(), 0, 0)
            };
            cx.send(dpid, &Message::FlowMod(strict));
        }
        for (&id, &rate) in old
            .meters
            .iter()
            .filter(|(id, _)| !new.meters.contains_key(id))
        {
            meter_mod(cx, dpid, MeterCommand::DELETE, (id, rate));
        }
        if !new.flows.is_empty() || !old.flows.is_empty() {
            self.barrier = cx.send(dpid, &Message::BarrierRequest);
        }
    }
}

fn deletion(fields: Match, cookie: u64, mask: u64) -> FlowMod {
    FlowMod {
        table: RULE_TABLE,
        cookie: Kind::Rule.cookie() | cookie,
        cookie_mask: KIND_MASK | mask,
        ..FlowMod::delete(fields)
    }
}

impl Forwarding {
    pub(super) fn set_rules(&mut self, cx: &mut dyn Context, rules: &Rules) {
        let old = self.ruleset.program.take().unwrap_or_default();
        self.ruleset.rules.clone_from(rules);
        for (&dpid, held) in &mut self.held {
            held.delivery.update(cx, dpid, &old, self.ruleset.program());
        }
    }

    /// Writes all the rules over whatever a switch has.
    pub(super) fn install_rules(&mut self, cx: &mut dyn Context, dpid: Dpid) {
        if let Some(held) = self.held.get_mut(&dpid) {
            held.delivery
                .update(cx, dpid, &Program::default(), self.ruleset.program());
            if !held.delivery.is_purged {
                self.timers.set(Timer::Purge(dpid), cx.now() + PURGE_PAUSE);
            }
        }
    }

    /// Removes the rules that were dropped while a switch was away, or had another master.
    pub(super) fn purge_rules(&mut self, cx: &mut dyn Context, dpid: Dpid) {
        let Some(held) = self.held.get_mut(&dpid) else {
            return;
        };
        let program = self.ruleset.program();
        held.delivery.is_purged = true;
        if program.flows.is_empty() {
            cx.send(dpid, &Message::FlowMod(deletion(Match::ANY, 0, 0)));
            return self.write_receipt(cx, dpid);
        }
        // The rules may have changed since the switch was gained, and with them the cookie.
        held.delivery.update(cx, dpid, &Program::default(), program);
        for bit in (0..KIND_MASK.trailing_zeros()).map(|it| 1 << it) {
            cx.send(
                dpid,
                &Message::FlowMod(deletion(Match::ANY, !cookie(program) & bit, bit)),
            );
        }
    }

    /// Puts back a rule's flow that someone else removed.
    pub(super) fn restore_rule(&mut self, cx: &mut dyn Context, dpid: Dpid, removed: &FlowRemoved) {
        let program = self.ruleset.program();
        let slots = [None, Some(dpid)].map(|it| Slot::new(it, removed.priority, removed.fields));
        if let Some(flow) = slots.iter().find_map(|it| program.flows.get_key_value(it))
            && let Some(held) = self.held.get_mut(&dpid)
        {
            held.delivery.install(cx, dpid, cookie(program), flow);
            held.delivery.barrier = cx.send(dpid, &Message::BarrierRequest);
        }
    }

    pub(super) fn take_rule_error(&mut self, dpid: Dpid, xid: u32, code: ErrorCode) {
        if let Some(held) = self
            .held
            .get_mut(&dpid)
            .filter(|_| code != ErrorCode::METER_EXISTS)
            && let Some(rule) = held.delivery.unconfirmed.remove(&xid)
        {
            held.delivery
                .rejected
                .entry(rule)
                .or_insert_with(|| code.to_string());
        }
    }

    pub(super) fn take_rule_barrier(&mut self, cx: &mut dyn Context, dpid: Dpid, xid: u32) {
        if let Some(held) = self.held.get_mut(&dpid)
            && held.delivery.barrier.take_if(|it| *it == xid).is_some()
        {
            held.delivery.unconfirmed.clear();
            self.write_receipt(cx, dpid);
        }
    }

    fn write_receipt(&mut self, cx: &mut dyn Context, dpid: Dpid) {
        let receipt = Some(RuleReceipt {
            digest: self.ruleset.program().digest,
            rejected: self.held[&dpid].delivery.rejected.clone(),
        });
        let receipt = receipt.filter(|_| !self.ruleset.rules.is_empty());
        if self.ruleset.receipts.get(&dpid) != receipt.as_ref() {
            if let Some((rule, reason)) = receipt
                .as_ref()
                .and_then(|it| it.rejected.first_key_value())
            {
                warn!("switch {dpid} rejects rule {rule}: {reason}");
            }
            self.assert(cx, Fact::Rules(dpid, receipt));
        }
    }

    /// Changes whenever the rules do.
    pub fn rules_digest(&self) -> u64 {
        self.ruleset.program().digest
    }

    /// Of each rule, by name.
    pub fn rule_progress(&self) -> BTreeMap<&str, Progress> {
        let (digest, switches) = (self.ruleset.program().digest, self.topology.switches());
        let mut current = self.ruleset.receipts.clone();
        current.retain(|dpid, it| it.digest == digest && switches.contains_key(dpid));
        let mut rejections = BTreeMap::<_, Vec<_>>::new();
        for (&switch, receipt) in &current {
            for (rule, reason) in &receipt.rejected {
                let reason = reason.clone();
                rejections
                    .entry(rule)
                    .or_default()
                    .push(Rejection { switch, reason });
            }
        }
        let rules = self.ruleset.rules.iter();
        let progress = rules.map(|(name, rule)| {
            let (answered, wanted) = match rule.switch {
                Some(dpid) => (usize::from(current.contains_key(&dpid)), 1),
                None => (current.len(), switches.len().max(1)),
            };
            let rejected = rejections.remove(name).unwrap_or_default();
            let state = match rejected.is_empty() {
                false => RuleState::Rejected,
                true if answered == wanted => RuleState::Installed,
                true => RuleState::Pending,
            };
            let switches = answered.saturating_sub(rejected.len());
            (
                name.as_str(),
                Progress {
                    state,
                    switches,
                    rejected,
                },
            )
        });
        progress.collect()
    }
}
