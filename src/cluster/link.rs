//! The link to one neighbour: when to send a hello, and whether it is answered.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::replay::ReplayGuard;
use super::settings::Timing;
use super::signal::Signal;
use super::standing::Standing;
use crate::wire::peer::proto::{Notice, notice};

/// The pause between hellos on a link that nothing depends on.
const HELLO_PERIOD: Duration = Duration::from_secs(1);
const ROUND_TRIP_SAMPLES: usize = 8;
/// Delays are rounded to this, so that noise does not decide an election.
const DELAY_STEP: Duration = Duration::from_micros(100);

/// A hello that waits for its ack.
#[derive(Clone, Copy, Debug)]
struct Unanswered {
    since: Instant,
    /// An ack of an earlier hello does not settle it: there has been news since.
    stamp: u64,
}

#[derive(Debug)]
pub struct Link {
    pub guard: ReplayGuard,
    /// Messages sent so far, by UDP and by TCP.
    pub sent: [u64; 2],
    timing: Timing,
    /// Absent if the fleet file lists the neighbour.
    signal: Option<Signal>,
    doubled_since: Option<Instant>,
    up: bool,
    round_trips: VecDeque<Duration>,
    delay: Duration,
    /// The neighbour's latest standing, and its stamp.
    heard: Option<(u64, Standing)>,
    /// Set on the links that carry echoes: to a follower's upstream, and to a station's partner.
    watched: bool,
    has_news: bool,
    greeted_at: Instant,
    next_hello: Instant,
    unanswered: Option<Unanswered>,
    /// The pause between hellos while the link is down.
    backoff: Duration,
    notices: Vec<Notice>,
    notices_sent: u64,
    notices_seen: u64,
}

impl Link {
    pub fn new(now: Instant, timing: Timing) -> Self {
        Self {
            guard: ReplayGuard::default(),
            sent: [0; 2],
            timing,
            signal: None,
            doubled_since: None,
            up: false,
            round_trips: VecDeque::new(),
            delay: DELAY_STEP,
            heard: None,
            watched: false,
            has_news: false,
            greeted_at: now,
            next_hello: now,
            unanswered: None,
            backoff: timing.resend(),
            notices: Vec::new(),
            notices_sent: 0,
            notices_seen: 0,
        }
    }

    /// A link to a node that has hailed this one.
    pub fn hailed(now: Instant, timing: Timing) -> Self {
        Self {
            signal: Some(Signal::new(now)),
            ..Self::new(now, timing)
        }
    }

    /// For a neighbour that may remember an earlier link's messages, of which there were no more than `count`.
    pub fn counting_from(self, count: u64) -> Self {
        Self {
            sent: [count; 2],
            notices_sent: count,
            ..self
        }
    }

    pub fn is_hailed(&self) -> bool {
        self.signal.is_some()
    }

    pub fn set_timing(&mut self, timing: Timing) {
        self.timing = timing;
    }

    /// Whether hellos are sent and answered.
    pub fn is_wanted(&self) -> bool {
        self.signal.is_none_or(|it| it.is_steady())
    }

    /// Whether this other run of the neighbour has been heard for longer than a restart takes to show.
    pub fn is_twin(&mut self, now: Instant, boot: u64) -> bool {
        self.up
            && !self.guard.trusts(boot)
            && now > *self.doubled_since.get_or_insert(now) + self.timing().timeout() * 2
    }

    /// Takes a hail. True if it shows where the neighbour is.
    pub fn hear_hail(&mut self, now: Instant, boot: u64, serial: u64, interval: Duration) -> bool {
        match &mut self.signal {
            // A restart or a recording, which a hello will tell apart.
            Some(_) if self.up && !self.guard.trusts(boot) => {
                self.ask(now);
                false
            }
            Some(signal) => signal.hear(now, boot, serial, interval),
            None => false,
        }
    }

    /// Whether it works in both directions.
    pub fn is_up(&self) -> bool {
        self.up
    }

    /// One way, and steady: it moves only on a clear change.
    pub fn delay(&self) -> Duration {
        self.delay
    }

    /// The neighbour's latest standing, while the link is up.
    pub fn standing(&self) -> Option<&Standing> {
        let (_, standing) = self.heard.as_ref().filter(|_| self.up)?;
        Some(standing)
    }

    /// The fleet's timing, slowed until an interval holds two round trips.
    pub fn timing(&self) -> Timing {
        self.timing.at_least(self.round_trip() * 2)
    }

    /// The least of the latest few, since a stall at either end only ever adds to a sample.
    fn round_trip(&self) -> Duration {
        self.round_trips.iter().copied().min().unwrap_or_default()
    }

    fn period(&self) -> Duration {
        let interval = self.timing().echo_interval;
        match self.watched {
            true => interval,
            false => interval.max(HELLO_PERIOD),
        }
    }

    pub fn watch(&mut self, watched: bool) {
        if std::mem::replace(&mut self.watched, watched) != watched {
            self.next_hello = self.next_hello.min(self.greeted_at + self.period());
        }
    }

    /// Sends a hello now, and resends until this very one is answered.
    pub fn tell(&mut self, now: Instant) {
        self.has_news = true;
        self.next_hello = now;
    }

    /// Sends a hello soon, unless one is on its way.
    pub fn ask(&mut self, now: Instant) {
        if self.unanswered.is_none() {
            let soonest = now.max(self.greeted_at + self.timing.resend());
            self.next_hello = self.next_hello.min(soonest);
        }
    }

    /// Delivers a notice with the hellos, unless the link goes down first.
    pub fn notify(&mut self, now: Instant, kind: notice::Kind) {
        self.notices_sent += 1;
        self.notices.push(Notice {
            id: self.notices_sent,
            kind: Some(kind),
        });
        self.tell(now);
    }

    /// Whether a notice from the neighbour is new.
    pub fn admit_notice(&mut self, id: u64) -> bool {
        let new = id > self.notices_seen;
        self.notices_seen = self.notices_seen.max(id);
        new
    }

    /// Hellos are slow while hails come, and one goes as soon as a hail is missed.
    fn hello_time(&self) -> Option<Instant> {
        let hail = self.signal.filter(|_| self.up && self.unanswered.is_none());
        let overdue =
            hail.map(|it| it.heard + self.timing().at_least(it.interval).echo_interval * 3 / 2);
        self.is_wanted()
            .then(|| overdue.map_or(self.next_hello, |at| at.min(self.next_hello)))
    }

    pub fn hello_is_due(&self, now: Instant) -> bool {
        self.hello_time().is_some_and(|at| now >= at)
    }

    /// Notes that a hello goes out with this stamp, and yields the notices that it must carry.
    pub fn greet(&mut self, now: Instant, stamp: u64) -> Vec<Notice> {
        let has_news = std::mem::take(&mut self.has_news);
        if !self.up {
            self.next_hello = now + self.backoff;
            self.backoff = (self.backoff * 2).min(self.period()).min(HELLO_PERIOD);
        } else if let Some(unanswered) = &mut self.unanswered {
            if has_news {
                unanswered.stamp = stamp;
            }
            self.next_hello = now + self.timing().resend();
            return self.notices.clone();
        } else {
            self.unanswered = Some(Unanswered { since: now, stamp });
            self.next_hello = now + self.timing().resend().max(self.round_trip() * 5 / 4);
        }
        self.greeted_at = now;
        self.notices.clone()
    }

    /// Takes a trusted ack of the hello with this stamp.
    pub fn acknowledge(&mut self, now: Instant, stamp: u64, round_trip: Duration) {
        self.measure(round_trip);
        self.signal.iter_mut().for_each(|it| it.heard = now);
        if !self.up {
            // The neighbour may have missed news while the link was down.
            self.up = true;
            self.tell(now);
        } else if let Some(unanswered) = &mut self.unanswered {
            unanswered.since = now;
            if stamp >= unanswered.stamp && !self.has_news {
                self.unanswered = None;
                self.notices.clear();
                self.next_hello = self.greeted_at + self.period();
            }
        }
    }

    fn measure(&mut self, round_trip: Duration) {
        self.round_trips.truncate(ROUND_TRIP_SAMPLES - 1);
        self.round_trips.push_front(round_trip);
        let delay = self.round_trip() / 2;
        if !self.up || delay.abs_diff(self.delay) > DELAY_STEP.max(self.delay / 8) {
            let steps = delay.div_duration_f64(DELAY_STEP).round();
            self.delay = DELAY_STEP * (steps as u32).max(1);
        }
    }

    /// Keeps a standing, unless a later one overtook it.
    pub fn hear(&mut self, stamp: u64, standing: Standing) -> bool {
        let latest = self.heard.is_none_or(|(heard, _)| stamp > heard);
        if latest {
            self.heard = Some((stamp, standing));
        }
        latest
    }

    /// Whether a hello has gone unanswered for a whole interval, so that the link may be dead.
    pub fn is_faltering(&self, now: Instant) -> bool {
        self.unanswered
            .is_some_and(|it| now >= it.since + self.timing().echo_interval)
    }

    /// When the link fails, unless an ack comes first or, if it has yet to come up, a hail.
    fn expiry(&self) -> Option<Instant> {
        match self.signal.filter(|it| it.is_steady() && !self.up) {
            Some(signal) => Some(signal.heard + self.timing.at_least(signal.interval).timeout()),
            None => Some(self.unanswered?.since + self.timing().patience()),
        }
    }

    /// Takes the link down if it has failed, and yields the notices that may not have arrived.
    pub fn expire(&mut self, now: Instant) -> Option<Vec<Notice>> {
        self.expiry().filter(|&expiry| now >= expiry)?;
        match &mut self.signal {
            Some(signal) if self.up => signal.fall(now),
            Some(signal) => signal.fade(),
            None => {}
        }
        Some(self.take_down(now))
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.expiry().into_iter().chain(self.hello_time()).min()
    }

    /// Takes the link down, and yields the notices that may not have arrived.
    pub fn take_down(&mut self, now: Instant) -> Vec<Notice> {
        self.up = false;
        self.doubled_since = None;
        self.unanswered = None;
        self.round_trips.clear();
        self.backoff = self.timing.resend();
        self.next_hello = now + self.backoff;
        std::mem::take(&mut self.notices)
    }

    /// Forgets what the neighbour's previous run said.
    pub fn forget_run(&mut self) {
        self.heard = None;
        self.notices_seen = 0;
    }

    /// Starts the wait again: this node was stalled, so the silence proves nothing.
    pub fn excuse(&mut self, now: Instant) {
        if let Some(unanswered) = &mut self.unanswered {
            unanswered.since = now;
        }
    }
}
