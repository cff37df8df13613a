//! The relayed controller's health and capacity, which are the node's own in an election.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tracing::{info, warn};
use utoipa::ToSchema;

use super::Node;
use super::relaying::Relay;

/// A controller that owes a reply, and has said nothing for this long, is frozen.
const FROZEN: Duration = Duration::from_millis(700);
const SAMPLE_PERIOD: Duration = Duration::from_secs(1);
/// A controller that keeps up with a rate is taken to manage this much more.
const MARGIN: f64 = 1.5;
const NOTABLE_CHANGE: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ControllerState {
    Down,
    Frozen,
    /// It answers, and is setting the switches up.
    Starting,
    Up,
}

#[derive(Debug)]
pub struct Vigil {
    pub state: ControllerState,
    /// When the controller last said anything, and when this node last could not have heard it.
    pub heard: Instant,
    excused: Instant,
    /// Whether it has been seen to write to a switch on meeting it.
    writes_at_once: bool,
    capacity: Option<f64>,
    sample: Sample,
    /// The directory's revision when an heir was last looked for.
    searched: Option<u64>,
}

/// The stretch of time over which the controller's rate is being measured.
#[derive(Clone, Copy, Debug)]
struct Sample {
    since: Instant,
    /// The PACKET_INs that it had read by then.
    read: u64,
    /// Whether it has had work waiting ever since.
    is_busy: bool,
}

impl Vigil {
    pub fn new(now: Instant) -> Self {
        Self {
            state: ControllerState::Starting,
            heard: now,
            excused: now,
            writes_at_once: false,
            capacity: None,
            sample: Sample {
                since: now,
                read: 0,
                is_busy: false,
            },
            searched: None,
        }
    }

    pub fn excuse(&mut self, now: Instant) {
        (self.heard, self.excused) = (now, now);
    }
}

impl Relay {
    /// Its app may be stuck while its framework still answers echoes. Then PACKET_INs go unread.
    fn is_frozen(&self, now: Instant) -> bool {
        let progress = self
            .legs()
            .map(|it| it.window.progress)
            .fold(self.vigil.excused, Instant::max);
        let is_overdue = |since: Option<Instant>, heard: Instant| {
            since.is_some_and(|it| now >= it.max(heard) + FROZEN)
        };
        is_overdue(
            self.sentinel().and_then(|it| it.waiting_since()),
            self.vigil.heard,
        ) || self
            .legs()
            .any(|it| is_overdue(it.window.waiting_since, progress))
    }

    /// C(v) is what it reads while it has work waiting. Until then, its speed at echoes stands in.
    fn sample_capacity(&mut self, now: Instant) {
        let read = self.legs().map(|it| it.window.read).sum::<u64>();
        let is_busy = self.legs().any(|it| it.window.is_busy());
        self.vigil.sample.is_busy &= is_busy;
        let sample = self.vigil.sample;
        let known = self
            .vigil
            .capacity
            .or(self.sentinel().and_then(|it| it.speed));
        if now >= sample.since + SAMPLE_PERIOD {
            self.vigil.sample = Sample {
                since: now,
                read,
                is_busy,
            };
            let rate = read.saturating_sub(sample.read) as f64 / (now - sample.since).as_secs_f64();
            self.vigil.capacity = match sample.is_busy && rate > 0.0 {
                true => Some(rate),
                false => known.map(|it| it.max(rate * MARGIN)),
            };
        }
    }
}

impl Node {
    pub fn controller_state(&self) -> Option<ControllerState> {
        self.relay.as_ref().map(|it| it.vigil.state)
    }

    pub(super) fn review_controller(&mut self, now: Instant) {
        use ControllerState::{Down, Frozen, Starting, Up};

        let (has_legs_to_dial, is_any_paused) = (
            self.has_legs_to_dial(),
            self.switches.attached().any(|(.., it)| it.is_backlogged()),
        );
        let Some(relay) = &mut self.relay else {
            return;
        };
        if is_any_paused {
            // It is this node that is not listening.
            relay.vigil.excuse(now);
        }
        // A stuck app's framework may still finish a handshake.
        let has_written = relay
            .legs()
            .any(|it| it.has_written() && !it.is_setting_up());
        let is_writing = relay
            .legs()
            .any(|it| it.has_written() && it.is_setting_up());
        relay.vigil.writes_at_once |= is_writing;
        let is_responsive =
            has_written || !relay.vigil.writes_at_once || relay.legs().next().is_none();
        let is_ready = || {
            is_responsive
                && relay.sentinel().is_some_and(|it| it.speed.is_some())
                && !has_legs_to_dial
                && !relay.legs().any(|it| it.is_setting_up())
        };
        let (before, address) = (relay.vigil.state, relay.address);
        let state = match before {
            _ if relay.is_refused() => Down,
            _ if relay.is_frozen(now) => Frozen,
            Up => Up,
            _ if is_ready() => Up,
            _ => Starting,
        };
        match state {
            _ if state == before => {}
            Down => warn!("no controller answers at {address}"),
            Frozen => warn!("the controller at {address} has been silent for {FROZEN:?}"),
            Starting => {}
            Up => info!("the controller at {address} is ready"),
        }
        relay.vigil.state = state;
        relay.sample_capacity(now);
        let shared = self.cluster.profile().capacity;
        if let Some(capacity) = relay
            .vigil
            .capacity
            .filter(|it| self.is_capacity_auto && (it - shared).abs() > shared * NOTABLE_CHANGE)
        {
            self.cluster.set_capacity(now, capacity.round().max(1.0));
        }
        self.cluster.set_able(now, state == Up);
        let revision = Some(self.cluster.directory().revision());
        if matches!(state, Down | Frozen)
            && (std::mem::replace(&mut relay.vigil.searched, revision) != revision
                || state != before)
        {
            self.cluster.abdicate(now);
        }
    }
}
