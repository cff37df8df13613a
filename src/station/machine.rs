//! The state machine of one machine of the pair. It keeps no time, so that it can be model-checked.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Negotiating,
    Confirming,
    BecomingActive,
    BecomingStandby,
    Promoting,
    Active,
    Standby,
    Fault,
}

/// What the services should run as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    Active,
    Standby,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Health {
    Good,
    /// A check or a service has failed. It serves only if no healthy partner can.
    Poor,
    /// It cannot serve: its interface is down, or it is shutting down.
    Unable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    MustYield,
    Recovered,
    PartnerLeads,
    PartnerStarts,
    PartnerFailed,
    PartnerGone,
    Outranks,
    LostSplit,
    Switchover,
    ServicesReady,
    ServiceLost,
    TimeUp,
}

use Cause::*;
use State::*;

const LEADING: &[State] = &[BecomingActive, Promoting, Active];
const FOLLOWING: &[State] = &[BecomingStandby, Standby];
const ALL_BUT_FAULT: &[State] = State::ALL.split_last().expect("there are states").1;

/// The first row whose cause holds is taken.
#[rustfmt::skip]
pub const TRANSITIONS: &[(&[State], Cause, State)] = &[
    (ALL_BUT_FAULT,                 MustYield,     Fault),
    (&[Fault],                      Recovered,     Negotiating),
    (&[Negotiating, Confirming],    PartnerLeads,  BecomingStandby),
    (&[Negotiating],                PartnerStarts, Confirming),
    (&[Negotiating, Confirming],    PartnerFailed, BecomingActive),
    (&[Negotiating],                TimeUp,        BecomingActive),
    (&[Confirming],                 Outranks,      BecomingActive),
    (&[Confirming],                 TimeUp,        Negotiating),
    (LEADING,                       LostSplit,     BecomingStandby),
    (LEADING,                       Switchover,    BecomingStandby),
    (FOLLOWING,                     PartnerGone,   Promoting),
    (FOLLOWING,                     Outranks,      Promoting),
    (&[BecomingActive, Promoting],  ServicesReady, Active),
    (&[BecomingStandby],            ServicesReady, Standby),
    (&[Active],                     ServiceLost,   BecomingActive),
    (&[Standby],                    ServiceLost,   BecomingStandby),
];

impl State {
    /// In the order of their numbers on the wire.
    pub const ALL: &[Self] = &[
        Negotiating,
        Confirming,
        BecomingActive,
        BecomingStandby,
        Promoting,
        Active,
        Standby,
        Fault,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Negotiating => "negotiating",
            Confirming => "confirming",
            BecomingActive => "becoming-active",
            BecomingStandby => "becoming-standby",
            Promoting => "promoting",
            Active => "active",
            Standby => "standby",
            Fault => "fault",
        }
    }

    /// Whether it is active, or on its way there.
    pub fn leads(self) -> bool {
        LEADING.contains(&self)
    }

    pub fn mode(self) -> Mode {
        if self.leads() {
            Mode::Active
        } else {
            Mode::Standby
        }
    }

    /// Services that are not ready by then count as failed.
    pub fn time_limit(self) -> Option<Duration> {
        match self {
            Negotiating | Confirming => Some(Duration::from_millis(1500)),
            BecomingActive | Promoting => Some(Duration::from_secs(30)),
            // It may take a base backup.
            BecomingStandby => Some(Duration::from_secs(300)),
            Active | Standby | Fault => None,
        }
    }
}

impl Cause {
    pub fn text(self) -> &'static str {
        match self {
            MustYield => "it is unhealthy and must yield",
            Recovered => "it need no longer yield",
            PartnerLeads => "the partner leads",
            PartnerStarts => "the partner is starting too",
            PartnerFailed => "the partner is in fault",
            PartnerGone => "the partner is silent, in fault or starting afresh",
            Outranks => "neither leads, and it outranks the partner",
            LostSplit => "both lead, and the partner outranks it",
            Switchover => "a switchover was asked for",
            ServicesReady => "every service is ready",
            ServiceLost => "a service is no longer ready",
            TimeUp => "its time is up",
        }
    }
}

/// What a machine tells its partner. `proto/station.proto` explains the fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stand {
    pub state: State,
    pub is_healthy: bool,
    pub is_yielding: bool,
    pub freshness: i64,
    pub priority: u8,
    pub epoch: u64,
    pub audience: u32,
    /// The greater wins when all else is equal.
    pub tiebreak: u32,
}

/// All that a transition depends on, besides the machine's own stand.
#[derive(Clone, Copy, Debug)]
pub struct Facts {
    pub health: Health,
    /// `None` while it is silent.
    pub partner: Option<Stand>,
    /// The mode that every service runs in, if they agree.
    pub services: Option<Mode>,
    pub is_time_up: bool,
}

impl Stand {
    pub fn new(freshness: i64, priority: u8, tiebreak: u32) -> Self {
        Self {
            state: Negotiating,
            is_healthy: true,
            is_yielding: false,
            freshness,
            priority,
            epoch: 0,
            audience: 0,
            tiebreak,
        }
    }

    fn rank(&self) -> impl Ord {
        (
            !self.is_yielding,
            self.is_healthy,
            self.freshness,
            self.priority,
            self.tiebreak,
        )
    }

    /// The side that the network was with stays, and else the one that took over.
    fn rank_in_split(&self) -> impl Ord {
        (
            self.is_healthy,
            self.audience,
            self.epoch,
            self.priority,
            self.tiebreak,
        )
    }

    fn holds(&self, cause: Cause, facts: &Facts) -> bool {
        let partner = |test: &dyn Fn(&Self) -> bool| facts.partner.as_ref().is_some_and(test);
        let is_ready = facts.services == Some(self.state.mode());
        match cause {
            MustYield => {
                facts.health == Health::Unable
                    || facts.health == Health::Poor && partner(&|it| it.is_healthy)
            }
            Recovered => !self.holds(MustYield, facts),
            PartnerLeads => partner(&|it| it.state.leads()),
            PartnerStarts => partner(&|it| matches!(it.state, Negotiating | Confirming)),
            PartnerFailed => partner(&|it| it.state == Fault),
            PartnerGone => {
                !self.is_yielding
                    && !partner(&|it| it.state.leads() || FOLLOWING.contains(&it.state))
            }
            Outranks => {
                let is_level = |it: &Self| {
                    it.state == self.state
                        || [it, self].iter().all(|it| FOLLOWING.contains(&it.state))
                };
                !self.is_yielding && partner(&|it| is_level(it) && self.rank() > it.rank())
            }
            LostSplit => {
                partner(&|it| it.state.leads() && self.rank_in_split() < it.rank_in_split())
            }
            Switchover => self.is_yielding,
            ServicesReady => is_ready,
            ServiceLost => !is_ready,
            TimeUp => facts.is_time_up,
        }
    }

    /// Makes at most one transition, and yields its cause.
    pub fn step(&mut self, facts: &Facts) -> Option<Cause> {
        self.is_healthy = facts.health == Health::Good;
        if let Some(partner) = facts.partner {
            if !self.state.leads() {
                self.epoch = self.epoch.max(partner.epoch);
                self.is_yielding &= !partner.state.leads();
            }
            if !(self.state.leads() && partner.state.leads()) {
                self.audience = 0;
            }
        }
        let mut rows = TRANSITIONS.iter();
        let &(_, cause, next) =
            rows.find(|&&(from, cause, _)| from.contains(&self.state) && self.holds(cause, facts))?;
        if next.leads() && !self.state.leads() {
            (self.epoch, self.audience, self.is_yielding) =
                (self.epoch.saturating_add(1), 0, false);
        }
        self.state = next;
        Some(cause)
    }
}
