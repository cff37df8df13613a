//! Keeps each held switch's rule table in line with the rules. Every frame passes that table before
//! it meets a path, so a rule applies to running flows at once.

mod delivery;
mod fragments;
mod meters;
mod program;
mod rule;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::time::Duration;

pub use rule::{Action, Prefix, Protocol, Rate, Rule, RuleError};
use serde::{Deserialize, Serialize};
use tracing::warn;
use utoipa::ToSchema;

pub use self::delivery::Delivery;
use self::program::Program;
pub use self::program::digest;
use super::Forwarding;
use super::app::Context;
use super::flows::{Kind, RULE_TABLE};
use super::records::Fact;
use super::timers::Timer;
use crate::wire::openflow::{Dpid, Message};
use crate::wire::peer::proto::RuleReceipt;

/// By name.
pub type Rules = BTreeMap<String, Rule>;

/// Time for a node that has just started to be sent the rules, before it removes any from a switch.
const PURGE_PAUSE: Duration = Duration::from_secs(2);
/// No switch reports a change of its fragment mode, nor under OpenFlow 1.3 the loss of a meter.
const CHECK_PERIOD: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
pub struct Ruleset {
    pub rules: Rules,
    /// Whether there is no reason to think that others know of newer ones.
    is_complete: bool,
    program: OnceCell<Program>,
    pub receipts: BTreeMap<Dpid, RuleReceipt>,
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
    /// Another limit, or another output to other ports, has the same fields and priority, and its name comes first.
    Shadowed,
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

impl Forwarding {
    pub(super) fn set_rules(&mut self, cx: &mut dyn Context, rules: &Rules, is_complete: bool) {
        let is_news = self.ruleset.rules != *rules;
        let old = is_news.then(|| self.ruleset.program.take().unwrap_or_default());
        self.ruleset.rules.clone_from(rules);
        self.ruleset.is_complete = is_complete;
        // Now, rather than in the middle of a takeover.
        self.ruleset.program();
        for dpid in self.held.keys().copied().collect::<Vec<_>>() {
            if let Some(old) = &old {
                self.deliver(cx, dpid, |it, cx, new| it.update(cx, dpid, old, new));
            }
            self.schedule_upkeep(cx, dpid);
        }
    }

    pub(super) fn begin_rules(&mut self, cx: &mut dyn Context, dpid: Dpid) {
        self.deliver(cx, dpid, |it, cx, program| {
            *it = Delivery::begin(cx, dpid, program)
        });
        self.schedule_upkeep(cx, dpid);
    }

    fn schedule_upkeep(&mut self, cx: &mut dyn Context, dpid: Dpid) {
        self.timers.set(Timer::Purge(dpid), cx.now() + PURGE_PAUSE);
        self.timers.set(Timer::Rules(dpid), cx.now() + CHECK_PERIOD);
    }

    pub(super) fn purge_rules(&mut self, cx: &mut dyn Context, dpid: Dpid) {
        if self.ruleset.is_complete {
            self.deliver(cx, dpid, |it, cx, program| it.purge(cx, dpid, program));
        }
    }

    pub(super) fn check_rules(&mut self, cx: &mut dyn Context, dpid: Dpid) {
        let has_rules = !self.ruleset.rules.is_empty();
        if let Some(held) = self.held.get_mut(&dpid).filter(|_| has_rules) {
            held.delivery.check(cx, dpid, self.ruleset.program());
            self.timers.set(Timer::Rules(dpid), cx.now() + CHECK_PERIOD);
        }
    }

    /// False if the message is about something else.
    pub(super) fn take_rule_reply(
        &mut self,
        cx: &mut dyn Context,
        dpid: Dpid,
        xid: u32,
        message: &Message,
    ) -> bool {
        let Some(held) = self.held.get_mut(&dpid) else {
            return false;
        };
        match *message {
            Message::FlowRemoved(flow) if flow.table == RULE_TABLE => match Kind::of(flow.cookie) {
                Some(Kind::Rule) => self.deliver(cx, dpid, |it, cx, program| {
                    it.take_removal(cx, dpid, program, flow.priority, flow.fields)
                }),
                Some(Kind::Base) => {
                    self.deliver(cx, dpid, |it, cx, program| it.restore(cx, dpid, program))
                }
                _ => {}
            },
            Message::FlowRemoved(_) => return false,
            Message::Other { body, .. } if held.delivery.meters.awaits(xid) => {
                self.deliver(cx, dpid, |it, cx, program| {
                    it.take_meters(cx, dpid, program, body)
                })
            }
            _ if held.delivery.awaits(xid) => self.deliver(cx, dpid, |it, cx, program| {
                it.take_reply(cx, dpid, program, message)
            }),
            Message::Error(error) => {
                held.delivery
                    .take_error(self.ruleset.program(), xid, error.code);
                return false;
            }
            _ => return false,
        }
        true
    }

    fn deliver(
        &mut self,
        cx: &mut dyn Context,
        dpid: Dpid,
        act: impl FnOnce(&mut Delivery, &mut dyn Context, &Program),
    ) {
        if let Some(held) = self.held.get_mut(&dpid) {
            act(&mut held.delivery, cx, self.ruleset.program());
            if held.delivery.is_idle() {
                self.write_receipt(cx, dpid);
            }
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

    /// Of one rule or of each, by name.
    pub fn rule_progress(&self, only: Option<&str>) -> BTreeMap<&str, Progress> {
        let (digest, switches) = (self.ruleset.program().digest, self.topology.switches());
        let receipts = self.ruleset.receipts.iter();
        let current: BTreeMap<_, _> = receipts
            .filter(|(dpid, it)| it.digest == digest && switches.contains_key(dpid))
            .collect();
        let mut rejections = BTreeMap::<_, Vec<_>>::new();
        for (&&switch, receipt) in &current {
            for (rule, reason) in &receipt.rejected {
                let reason = reason.clone();
                rejections
                    .entry(rule)
                    .or_default()
                    .push(Rejection { switch, reason });
            }
        }
        let rules = self
            .ruleset
            .rules
            .iter()
            .filter(|(name, _)| only.is_none_or(|it| it == *name));
        let progress = rules.map(|(name, rule)| {
            let (answered, wanted) = match rule.switch {
                Some(dpid) => (usize::from(current.contains_key(&dpid)), 1),
                None => (current.len(), switches.len().max(1)),
            };
            let rejected = rejections.remove(name).unwrap_or_default();
            let state = match rejected.is_empty() {
                false => RuleState::Rejected,
                true if self.ruleset.program().shadowed.contains(name) => RuleState::Shadowed,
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
