//! One node: its part in the fleet, its switches and its app, joined, with no I/O.
//!
//! A driver feeds a [`Node`] what has arrived, calls [`Node::step`] once [`Node::deadline`] has
//! come, and carries out each [`Output`]. The daemon does so with sockets, and the lab without.

mod admission;
mod chronicle;
mod complaints;
mod connections;
mod context;
mod custody;
mod dialler;
mod failover;
mod ground;
mod inquiry;
mod keyring;
mod mesh;
mod openflow;
mod orphans;
mod overview;
mod pins;
mod relaying;
mod reports;
mod rivals;
mod rulebook;
mod status;
mod switches;
mod vigil;
mod vitals;
mod witness;

use std::collections::{BTreeSet, VecDeque};
use std::fmt::Display;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use serde_json::json;
use tracing::info;

pub use admission::{Admission, Room};
pub use chronicle::{Occasion, Succession};
pub use complaints::Complaint;
pub use context::AppMaker;
pub use failover::{Cause, Failover};
pub use ground::{SwitchoverError, tiebreak};
pub use overview::{Neighbour, NodeView, Overview, Presence, StationView, SwitchView};
pub use rulebook::{RuleRefusal, RuleSource, RuleView};
pub use status::{Counters, NodeRole, OverLimit, RuleCounts, StationStatus, Status, SwitchStatus};
pub use switches::ConnectionId;
pub use vigil::ControllerState;
pub use vitals::{Latency, Website};

use self::complaints::Complaints;
use self::dialler::Dialler;
use self::failover::Timeline;
use self::ground::Ground;
use self::keyring::Keyring;
use self::mesh::MeshView;
use self::relaying::{NoApp, Relay};
use self::reports::Reporter;
use self::rulebook::Rulebook;
use self::switches::Switches;
use crate::cluster::{self, Cluster, Rejection};
pub use crate::cluster::{
    Channel, HandoverError, Lead, Peer, Receipt, Routes, Settings, Timing, Transmit,
};
use crate::election::NodeId;
use crate::forwarding::{self, App, Forwarding};
use crate::station;
use crate::wire::openflow::Dpid;
use crate::wire::peer::OpenError;
use crate::wire::peer::proto::station_message::Content;
use crate::wire::peer::proto::{Call, Record};

const SLOW_REVIEW_PERIOD: Duration = Duration::from_millis(500);
/// The longest that a master that is shutting down serves its switches while it waits for an heir.
const HANDOVER_LIMIT: Duration = Duration::from_secs(2);
/// The switches are looked over at least this often, and at most once in this time for each.
const REVIEW_PERIOD: Duration = Duration::from_millis(30);
const REVIEW_COST: Duration = Duration::from_micros(10);

/// What the driver must do.
#[derive(Clone, Debug)]
pub enum Output {
    /// Write out this connection's [`Node::outbox`].
    Write(ConnectionId),
    /// Connect to a switch's `dial` address, or to the relayed controller. A failure is reported as a disconnection.
    Dial(ConnectionId, SocketAddr),
    /// Close this connection, after one try at writing its outbox, and report it disconnected.
    Close(ConnectionId),
    Transmit(Transmit),
    /// Make these the routes to the other nodes of the mesh.
    Routes(Routes),
    /// This node has taken over, this long after the old master's last sign of life.
    FailedOver(Duration),
    /// The relayed controller has set up a flow, this long after it was sent the packet.
    FlowSetUp(Duration),
    Station(station::Output),
    /// Give the journal what this node sent it. Answers go by [`Node::send_to_station`].
    Journal(NodeId, Content),
    /// Replace the rule records on disk, and then give this revision to [`Node::rules_saved`].
    SaveRules(u64, Vec<Record>),
    /// Give the API what another node's sent it. Answers go by [`Node::send_call`].
    Call(Call),
    /// The node has left the fleet, and may be dropped.
    Exit,
}

pub struct Node {
    cluster: Cluster,
    switches: Switches,
    app: Box<dyn App>,
    relay: Option<Relay>,
    /// Whether C(v) is to follow what the relayed controller is seen to manage.
    is_capacity_auto: bool,
    dialler: Dialler,
    mesh: MeshView,
    ground: Option<Ground>,
    ground_takeover_ends: Instant,
    reporter: Reporter,
    keyring: Keyring,
    rulebook: Rulebook,
    complaints: Complaints,
    website: Option<Website>,
    latency: Option<(Latency, Instant)>,
    /// A moment, and the Unix time that it was.
    wall_clock: (Instant, Duration),
    /// The last reign that this node has written down, and when it began.
    chronicled: Option<(Instant, Succession)>,
    outputs: VecDeque<Output>,
    timeline: Timeline,
    counters: Counters,
    /// The driver adds what its own limits refuse.
    pub over_limit: OverLimit,
    /// The driver lowers it if descriptors are short.
    pub room: Room,
    longest_round_trip: Duration,
    /// A connection made after this comes too late to confirm that the last master is gone.
    succession_ends: Instant,
    /// A lone winner claims nothing until this time, and until it has heard from every switch.
    listening_until: Option<Instant>,
    secede_at: Option<Instant>,
    leave_by: Option<Instant>,
    next_step: Instant,
    last_review: Instant,
    next_review: Instant,
    /// The directory's revision at the last review.
    reviewed: u64,
    /// The switches that carry every beat, as of a revision of the directory.
    witnesses: (u64, BTreeSet<Dpid>),
    next_beat: Instant,
    next_slow_review: Instant,
}

impl Node {
    /// A node that runs the built-in forwarding.
    pub fn new(now: Instant, settings: &Settings, station: Option<station::Settings>) -> Self {
        Self::with_app(now, settings, station, &AppMaker::default())
    }

    /// One that runs an app, unless it relays.
    pub fn with_app(
        now: Instant,
        settings: &Settings,
        station: Option<station::Settings>,
        app: &AppMaker,
    ) -> Self {
        Self {
            cluster: Cluster::new(now, settings),
            switches: Switches::default(),
            app: match settings.relay {
                Some(_) => Box::new(NoApp),
                None => app.make(Forwarding::new(&settings.key, settings.boot)),
            },
            relay: settings.relay.map(|address| Relay::new(now, address)),
            is_capacity_auto: settings.is_capacity_auto,
            dialler: Dialler::default(),
            mesh: MeshView::default(),
            ground: station.map(|it| Ground::new(now, it)),
            ground_takeover_ends: now,
            reporter: Reporter::new(settings.boot),
            keyring: Keyring::new(settings.key.clone()),
            rulebook: Rulebook::default(),
            complaints: Complaints::default(),
            website: None,
            latency: None,
            wall_clock: (now, Duration::ZERO),
            chronicled: None,
            outputs: VecDeque::new(),
            timeline: Timeline::default(),
            counters: Counters::default(),
            over_limit: OverLimit::default(),
            room: Room::MOST,
            longest_round_trip: Duration::ZERO,
            succession_ends: now,
            listening_until: None,
            secede_at: None,
            leave_by: None,
            next_step: now,
            last_review: now,
            next_review: now,
            reviewed: 0,
            witnesses: Default::default(),
            next_beat: now,
            next_slow_review: now,
        }
    }

    /// Takes a changed fleet file. Its own id, boot, station and interfaces must be as they were.
    pub fn reconfigure(&mut self, now: Instant, settings: &Settings) {
        self.cluster.reconfigure(now, settings);
        self.is_capacity_auto = settings.is_capacity_auto;
        self.offer_key(&settings.key);
        self.publish_vitals(now);
        self.review_soon(now);
    }

    /// Tells the node the Unix time, which it uses only in what it shows people.
    pub fn set_wall_clock(&mut self, now: Instant, unix: Duration) {
        self.wall_clock = (now, unix);
    }

    fn unix_time(&self, at: Instant) -> f64 {
        let (then, unix) = self.wall_clock;
        (unix + (at - then)).saturating_sub(then - at).as_secs_f64()
    }

    pub fn id(&self) -> NodeId {
        self.cluster.id()
    }

    /// Sends a request or an answer to the API of a node. It arrives at most once.
    pub fn send_call(&mut self, now: Instant, to: NodeId, call: Call) {
        self.cluster.send_to_api(now, to, call);
        self.step_soon(now);
    }

    /// Tells the node the time, before it is given anything that arrived while the driver slept.
    /// If the node is long overdue it was stalled, and the silence of others proves nothing.
    pub fn wake(&mut self, now: Instant) {
        if now > self.next_step + self.cluster.timing().echo_interval {
            self.cluster.excuse_stall(now);
            self.with_station(now, |it| it.excuse_stall(now));
            self.relay.iter_mut().for_each(|it| it.vigil.excuse(now));
            for (id, _) in self.switches.attached_ids() {
                self.switches[id].session.liveness.hear(now);
            }
            self.next_step = now;
        }
    }

    /// Takes a datagram, or a frame of a stream, from a peer. `None` if it was rejected.
    pub fn receive_from_peer(
        &mut self,
        now: Instant,
        source: impl Display,
        bytes: &[u8],
    ) -> Option<Receipt> {
        let received = self.cluster.receive(now, bytes);
        match &received {
            Ok(_) => self.step_soon(now),
            // Networks duplicate too, so this is no cause for alarm.
            Err(Rejection::Replayed) => {}
            Err(rejection) => self.warn(
                now,
                format_args!("ignoring a peer message from {source}: {rejection}"),
            ),
        }
        if let Err(Rejection::Unreadable(OpenError::Signature)) = received {
            self.complaints.note(
                now,
                Complaint::WrongKey {
                    from: source.to_string(),
                },
            );
        }
        self.counters.peer_messages_rejected += u64::from(received.is_err());
        received.ok()
    }

    /// Takes proof that a peer's process has ended: its stream closed, and a new one was refused.
    pub fn peer_died(&mut self, now: Instant, peer: NodeId) {
        self.cluster.neighbour_died(now, peer);
        self.step_soon(now);
    }

    /// Has this node's master hand over, to the best other node if none is named. Yields the heir.
    pub fn hand_over(&mut self, now: Instant, to: Option<NodeId>) -> Result<NodeId, HandoverError> {
        self.review_soon(now);
        self.cluster.hand_over(now, to)
    }

    /// Begins to shut down. [`Output::Exit`] follows once another node has the switches.
    pub fn leave(&mut self, now: Instant) {
        if self.leave_by.is_none() {
            info!("shutting down");
            self.leave_by = Some(now + HANDOVER_LIMIT);
            self.cluster.leave(now);
            self.with_station(now, station::Station::leave);
            self.review_soon(now);
        }
    }

    /// One part of the shared records that are worth saving, or `None` past the last part.
    pub fn lasting_records(&self, part: usize) -> Option<Vec<Record>> {
        self.cluster.lasting_records(part)
    }

    /// Changes whenever a shared record does.
    pub fn digest(&self) -> u64 {
        self.cluster.digest()
    }

    /// Takes the records that an earlier run saved.
    pub fn restore(&mut self, now: Instant, mut records: Vec<Record>) {
        self.cluster.merge(now, &mut records);
        self.next_step = now;
    }

    pub fn deadline(&self) -> Instant {
        let others = [
            self.app.deadline(),
            self.cluster.unsent_deadline(),
            self.reporter.deadline(),
        ];
        others
            .into_iter()
            .flatten()
            .fold(self.next_step, Instant::min)
    }

    /// Does all that is due.
    pub fn step(&mut self, now: Instant) {
        self.step_cluster(now);
        if self.cluster.directory().revision() != self.reviewed {
            self.review_soon(now);
        }
        if now >= self.next_review {
            self.review(now);
            self.step_cluster(now);
        }
        if self.app.deadline().is_some_and(|at| now >= at) {
            self.tell_app(now, forwarding::Event::Timeout);
        }
        if let Some((to, batch)) = self.reporter.poll(now, &self.cluster) {
            self.send_to_station(now, to, batch);
            self.step_cluster(now);
        }
        let next = self.cluster.deadline().min(self.next_review);
        let ground = self.ground.as_ref().and_then(Ground::deadline);
        self.next_step = ground.map_or(next, |at| at.min(next));
    }

    fn step_cluster(&mut self, now: Instant) {
        self.cluster.step(now);
        while let Some(event) = self.cluster.poll_event() {
            match event {
                cluster::Event::Doubt => self.prepare_takeover(),
                cluster::Event::Lost(loss) => self.note_loss(now, loss),
                cluster::Event::Elected => {
                    self.counters.elections += 1;
                    let (id, term) = (
                        self.cluster.id(),
                        self.cluster.live_reign().map(|it| it.term),
                    );
                    self.report(now, "election", &|| {
                        (id.to_string(), json!({ "master": id, "term": term }))
                    });
                    let cause = self.note_election(now);
                    self.begin_takeover(now, cause == Some(Cause::Silent));
                    self.next_review = now;
                }
                cluster::Event::Following { elected } => {
                    self.counters.elections += u64::from(elected);
                    self.note_following();
                }
                cluster::Event::Record { key, value } => {
                    let (key, value) = (&key[..], value.as_deref());
                    self.tell_app(now, forwarding::Event::Record { key, value });
                }
                cluster::Event::Told(bytes) => {
                    self.tell_app(now, forwarding::Event::Told(&bytes));
                }
                cluster::Event::Rule(name) => self.take_rule(&name),
                cluster::Event::Call(call) => self.outputs.push_back(Output::Call(call)),
                cluster::Event::Station(message) => self.take_station_message(now, message),
            }
        }
        self.step_rules(now);
        self.step_ground(now);
    }

    /// Brings the deadline forward, since there is something to act on.
    fn step_soon(&mut self, now: Instant) {
        self.next_step = self.next_step.min(now);
    }

    /// A review looks at every switch, so with many of them changes are gathered for a while.
    fn review_soon(&mut self, now: Instant) {
        let soonest = self.last_review + REVIEW_COST * self.switches.count() as u32;
        self.next_review = self.next_review.min(soonest.max(now));
        self.next_step = self.next_step.min(self.next_review);
    }

    fn review(&mut self, now: Instant) {
        self.review_mesh(now);
        self.tend_connections(now);
        self.review_relay(now);
        self.review_dialling(now);
        self.review_custody(now);
        self.review_orphans(now);
        self.review_timeline();
        self.send_heartbeats(now);
        self.review_chronicle(now);
        if now >= self.next_slow_review {
            self.next_slow_review = now + SLOW_REVIEW_PERIOD;
            self.sample_loads(now);
            self.publish_vitals(now);
            self.review_keys(now);
            self.complaints.expire(now);
        }
        if self.may_exit(now) {
            self.outputs.push_back(Output::Exit);
        }
        self.reviewed = self.cluster.directory().revision();
        self.last_review = now;
        let period = match self.listening_until {
            Some(_) => Duration::from_millis(1),
            None => REVIEW_PERIOD,
        };
        self.next_review = self
            .next_beat
            .min(self.secede_at.unwrap_or(now + period))
            .min(now + period);
    }

    /// Whether it is shutting down, and has handed everything on or run out of time.
    fn may_exit(&self, now: Instant) -> bool {
        let Some(leave_by) = self.leave_by else {
            return false;
        };
        let serves = self.switches.attached().any(|(.., it)| it.is_served());
        let awaits_heir = serves && self.cluster.has_company();
        let is_reporting = self.reporter.waiting() > 0 && self.collector().is_some();
        let has_left_ground = self.ground.as_ref().is_none_or(Ground::has_left);
        now >= leave_by || !awaits_heir && !is_reporting && has_left_ground
    }

    fn sample_loads(&mut self, now: Instant) {
        for (id, dpid) in self.switches.attached_ids() {
            let connection = &mut self.switches[id];
            let (total, shared) = (
                connection.packet_ins,
                self.cluster.directory().switch_load(dpid),
            );
            let load = connection.load.as_mut();
            if let Some(per_second) = load.and_then(|load| load.sample(now, total, shared)) {
                self.cluster.write_load(now, dpid, per_second);
                self.report(now, "load", &|| {
                    (dpid.to_string(), json!({ "per_second": per_second }))
                });
            }
        }
    }

    /// Peer messages come first, since a failover waits on them.
    pub fn poll_output(&mut self) -> Option<Output> {
        let transmit = self.cluster.poll_transmit().map(Output::Transmit);
        transmit
            .or_else(|| self.outputs.pop_front())
            .or_else(|| self.switches.pop_writable().map(Output::Write))
    }

    /// The bytes that wait on a connection. The driver removes those that it has written.
    pub fn outbox(&mut self, id: ConnectionId) -> &mut Vec<u8> {
        match id.line().zip(self.relay.as_mut()) {
            Some((index, relay)) => relay.outbox(index),
            None => &mut self.switches[id].session.outbox,
        }
    }
}
