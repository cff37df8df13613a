//! One machine of a ground station's hot-standby pair: its state machine, its health and VRRP.

mod condition;
pub mod machine;
mod vrrp;

use std::collections::{BTreeSet, VecDeque};
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

pub use condition::{ADDRESS, Condition, INTERFACE, JOURNAL, Service, Verdict};
pub use machine::{Mode, Stand, State};
use tracing::{info, warn};

use self::machine::{Facts, Health};
use self::vrrp::{OtherAddresses, Vrrp};
use crate::wire::openflow::Dpid;
use crate::wire::vrrp::Advert;

/// How long a machine that has stepped down waits for its partner to lead.
const YIELD_LIMIT: Duration = Duration::from_millis(1500);

#[derive(Clone, Debug)]
pub struct Settings {
    /// The other machine's node. With none, the partner is whoever sends adverts.
    pub partner: Option<u16>,
    pub advert: Advert,
    /// The ground's switches.
    pub switches: BTreeSet<Dpid>,
    pub services: Vec<String>,
    pub checks: Vec<String>,
    /// As in [`Stand`].
    pub freshness: i64,
    pub tiebreak: u32,
}

/// What the driver must do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    /// Bring the services to the new state's mode, and tell the hook.
    Changed {
        from: State,
        to: State,
        why: String,
    },
    /// Tell the network again where the address is, since the partner may have had it.
    Announce,
    Advert(Advert),
    /// The partner that the journal must be copied to, while there is one.
    Mirror(Option<u16>),
    /// Stop the databases. As followers they would begin a rejoin that the exit then cuts off.
    Leaving,
}

/// What the journal last said of itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub entries: u64,
    /// Those that the partner's journal lacks.
    pub single_copy: u64,
}

#[derive(Debug)]
pub struct Station {
    pub tally: Tally,
    pub settings: Settings,
    condition: Condition,
    stand: Stand,
    since: Instant,
    time_up_at: Option<Instant>,
    yield_until: Option<Instant>,
    is_leaving: bool,
    partner: Option<Stand>,
    vrrp: Vrrp,
    pub outputs: VecDeque<Output>,
}

impl Station {
    pub fn new(now: Instant, settings: Settings) -> Self {
        let stand = Stand::new(
            settings.freshness,
            settings.advert.priority,
            settings.tiebreak,
        );
        let mut station = Self {
            condition: Condition::new(&settings.services, &settings.checks),
            vrrp: Vrrp::new(settings.advert.clone()),
            settings,
            tally: Tally::default(),
            stand,
            since: now,
            time_up_at: None,
            yield_until: None,
            is_leaving: false,
            partner: None,
            outputs: VecDeque::new(),
        };
        station.start_wait(now);
        station
    }

    pub fn stand(&self) -> Stand {
        self.stand
    }

    /// When it entered its state.
    pub fn since(&self) -> Instant {
        self.since
    }

    pub fn partner(&self) -> Option<Stand> {
        self.partner
    }

    pub fn condition(&self) -> &Condition {
        &self.condition
    }

    pub fn set_service(&mut self, name: &str, service: Service) {
        self.condition
            .set_service(name, service, self.stand.state.mode());
    }

    pub fn set_check(&mut self, name: &str, verdict: Verdict) {
        let before = self
            .condition
            .checks
            .insert(name.to_owned(), Some(verdict.clone()));
        match (before.flatten(), verdict) {
            (None | Some(Ok(())), Err(reason)) => warn!("check {name} fails: {reason}"),
            (Some(Err(_)), Ok(())) => info!("check {name} passes again"),
            _ => {}
        }
    }

    pub fn set_audience(&mut self, audience: u32) {
        self.stand.audience = audience;
    }

    /// Steps down, if it leads, so that the partner takes over.
    pub fn switch_over(&mut self, now: Instant) {
        if self.stand.state.leads() {
            (self.stand.is_yielding, self.yield_until) = (true, Some(now + YIELD_LIMIT));
        }
    }

    pub fn leave(&mut self) {
        self.is_leaving = true;
        self.outputs.push_back(Output::Leaving);
    }

    /// Between two Greylags adverts count for nothing, since anyone can forge one.
    pub fn hear_advert(
        &mut self,
        now: Instant,
        from: Ipv4Addr,
        advert: &Advert,
    ) -> Result<(), OtherAddresses> {
        if self.settings.partner.is_none() && self.vrrp.hear(now, from, advert)? {
            self.outputs.push_back(Output::Announce);
        }
        Ok(())
    }

    /// Starts the waits again, after a time in which this node did not run.
    pub fn excuse_stall(&mut self, now: Instant) {
        self.start_wait(now);
    }

    fn start_wait(&mut self, now: Instant) {
        let Settings {
            partner, advert, ..
        } = &self.settings;
        // RFC 9568, section 6.4.1: a router first listens for three intervals and its skew, under one more.
        let is_listening = partner.is_none() && self.stand.state == State::Negotiating;
        let least = advert.interval * 4 * u32::from(is_listening);
        self.time_up_at = self.stand.state.time_limit().map(|it| now + it.max(least));
    }

    /// `partner` is a Greylag partner's stand, unless it is silent.
    pub fn step(&mut self, now: Instant, partner: Option<Stand>) {
        self.vrrp.expire(now);
        let partner = partner.or_else(|| self.vrrp.partner(&self.stand));
        let leads = |it: Stand| it.state.leads();
        let is_news = partner.is_some() && partner.map(leads) != self.partner.map(leads);
        self.partner = partner;
        if self.yield_until.take_if(|at| now >= *at).is_some() {
            self.stand.is_yielding = false;
        }
        while self.make_transition(now) {}
        if is_news && self.stand.state.leads() {
            self.outputs.push_back(Output::Announce);
        }
        let advert = self.vrrp.poll_advert(now, self.stand.state.leads());
        self.outputs.extend(advert.map(Output::Advert));
    }

    fn health(&self) -> Option<Health> {
        match self.condition.health() {
            _ if self.is_leaving => Some(Health::Unable),
            // A VRRP backup is silent, so it must be taken for healthy.
            Some(Health::Poor) if self.settings.partner.is_none() => Some(Health::Unable),
            health => health,
        }
    }

    fn make_transition(&mut self, now: Instant) -> bool {
        let Some(health) = self.health() else {
            self.start_wait(now);
            return false;
        };
        let (from, is_time_up) = (
            self.stand.state,
            self.time_up_at.is_some_and(|at| now >= at),
        );
        let facts = Facts {
            health,
            partner: self.partner,
            services: self.condition.mode(),
            is_time_up,
        };
        let Some(cause) = self.stand.step(&facts) else {
            if is_time_up {
                let failure = format!(
                    "the services were not ready in the time that {} has",
                    from.name()
                );
                warn!("{failure}");
                (self.time_up_at, self.condition.failure) = (None, Some(failure));
            }
            return is_time_up;
        };
        let to = self.stand.state;
        let why = match self
            .condition
            .troubles()
            .next()
            .filter(|_| to == State::Fault)
        {
            _ if self.is_leaving => "it is shutting down".to_owned(),
            trouble => trouble.unwrap_or(cause.text().to_owned()),
        };
        info!("the station is {}: {why}", to.name());
        if to.mode() != from.mode() {
            self.condition.begin_change();
        }
        self.since = now;
        self.start_wait(now);
        self.outputs.push_back(Output::Changed { from, to, why });
        true
    }

    pub fn deadline(&self) -> Option<Instant> {
        [self.time_up_at, self.yield_until, self.vrrp.deadline()]
            .into_iter()
            .flatten()
            .min()
    }
}
