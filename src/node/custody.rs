//! Which switches this node takes, keeps and gives up.
//!
//! A master takes a switch that no other live master has. Giving one up only means no longer
//! listing it: the node serves it until the next master takes it, so there is no gap.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use tracing::{debug, warn};

use super::Node;
use super::mesh::Tie;
use super::rivals::{Occupant, Rivals};
use super::switches::{Connection, ConnectionId};
use crate::cluster::{Holdings, Reason, Reigning};
use crate::election::NodeId;
use crate::forwarding::Event;
use crate::switch::{Load, claimant, next_generation};
use crate::wire::openflow::{Dpid, Generation};

/// A switch that is silent this long is out of reach. When most are, the fault is this node's and
/// a successor is needed quickly; when one is, it is more likely loss that TCP will mend.
const MOST_SILENT: Duration = Duration::from_millis(250);
const ONE_SILENT: Duration = Duration::from_secs(1);
/// A switch is given to its own node's master only after this, since that may be about to merge.
const RELEASE_PAUSE: Duration = Duration::from_millis(500);
/// How long a switch is left to a controller outside the fleet. It doubles each time.
const DEFERENCE: Duration = Duration::from_secs(5);
const MOST_DOUBLINGS: u32 = 6;

#[derive(Clone, Copy, Debug, Default)]
pub struct Custody {
    /// Since when this node has held the switch although it belongs elsewhere.
    misplaced: Option<Instant>,
    pub attached_at: Option<Instant>,
    /// When the switch last gave its generation id.
    read_at: Option<Instant>,
    pub occupant: Option<Occupant>,
    pub deposed_at: Option<Instant>,
    pub next_heartbeat: Option<Instant>,
    /// Since when no master has been able to reach the switch.
    pub orphaned: Option<Instant>,
    is_silent: bool,
    /// The relayed controller will not have it, so this node is of no use to it.
    pub is_refused: bool,
    pub last_silent: Option<Instant>,
    /// How often a controller outside the fleet has taken the switch.
    outside_takeovers: u32,
}

impl Custody {
    pub fn is_reached(&self) -> bool {
        !self.is_silent && !self.is_refused
    }
}

impl Node {
    fn may_claim(
        &self,
        now: Instant,
        rivals: &Rivals,
        dpid: Dpid,
        connection: &Connection,
    ) -> bool {
        if self.is_pinned(dpid) {
            return self.is_pinned_here(dpid) && self.may_claim_pinned(now, connection);
        }
        let (Some(reigning), custody) = (self.reigning(), &connection.custody) else {
            return false;
        };
        // Only a connection that worked at the time of the election bears the election out. One
        // that comes back later shows that it was this node that was cut off.
        let in_time = custody.attached_at < Some(self.succession_ends);
        let steady = custody.last_silent.is_none_or(|at| at < reigning.since);
        let tie = self.mesh_tie(now, dpid);
        let is_left_by = |node| tie == Some(Tie::Member) && self.has_left_mesh(node);
        let loss = reigning.loss().filter(|loss| {
            // In a mesh, a silence says nothing about the switches on the other side of it.
            let is_borne_out = tie != Some(Tie::Outsider) || loss.reason == Reason::Gone;
            in_time && steady && is_borne_out || is_left_by(loss.reign.master)
        });
        let outlived = loss.map(|loss| loss.reign);
        let is_abandoned = custody
            .occupant
            .and_then(|it| it.node)
            .is_some_and(is_left_by);
        custody.is_reached()
            && self.listening_until.is_none()
            && tie != Some(Tie::Unknown)
            && !rivals.hold(dpid, outlived)
            && (is_abandoned || !self.is_occupied(now, custody, outlived))
            && !(self.belongs_elsewhere(rivals, dpid) && self.is_home_free_to_take(dpid, outlived))
    }

    /// Has an heir read the generation ids while its master's silence is still only a doubt.
    pub(super) fn prepare_takeover(&mut self) {
        if self.is_heir() {
            for (id, _) in self.switches.attached_ids() {
                if !self.switches[id].session.roles().is_waiting() {
                    self.switches.session(id).read_generation();
                }
            }
        }
    }

    pub(super) fn is_heir(&self) -> bool {
        let master = self
            .master()
            .and_then(|id| self.cluster.directory().profile(id));
        master.is_some_and(|it| it.heirs.contains(&self.cluster.id()))
    }

    /// Claims a switch, and yields true, or else reads it first. A reply shows that the connection
    /// works and holds no heartbeat back, which matters unless the old master is proved gone.
    fn claim_or_read(&mut self, id: ConnectionId) -> bool {
        let read_at = self.switches[id].custody.read_at;
        let loss = self
            .reigning()
            .and_then(Reigning::loss)
            .filter(|_| self.cluster.has_company());
        let is_sure =
            loss.is_some_and(|it| it.reason == Reason::Gone || read_at > Some(it.last_alive));
        match is_sure {
            true => self.claim(id),
            false => self.switches.session(id).read_generation(),
        }
        is_sure
    }

    fn claim(&mut self, id: ConnectionId) {
        let (term, node) = (
            self.cluster.live_reign().map_or(0, |it| it.term),
            self.cluster.id(),
        );
        let session = self.switches.session(id);
        session.claim(next_generation(session.roles().generation, term, node.0));
    }

    /// Begins a reign's claims.
    pub(super) fn begin_takeover(&mut self, now: Instant, after_silence: bool) {
        let (directory, timing) = (self.cluster.directory(), self.cluster.timing());
        self.succession_ends = now + timing.timeout() + directory.span() * 4;
        self.listening_until = None;
        if !after_silence || self.cluster.is_heard(now) || self.is_in_mesh() {
            return;
        }
        // With nobody to confirm the silence, it may be this node's own. If other followers fell
        // silent too, that is likely, so give their switches time to bring a heartbeat.
        let lost = self.reigning().and_then(Reigning::outlived);
        let others = directory
            .fleet()
            .keys()
            .filter(|&&id| id != self.cluster.id());
        let mut followers = others.filter(|&&id| lost.is_some_and(|it| it.master != id));
        let had_company = followers.any(|&id| directory.reign_of(id) == lost);
        self.listening_until = Some(now + timing.patience() * u32::from(had_company));
        if self.switches.count() == 0 {
            self.succession_ends = now;
        }
        // Heartbeats that are stuck on a connection come ahead of the reply to this echo.
        for (id, _) in self.switches.attached_ids() {
            self.switches.session(id).echo(now);
        }
    }

    /// Brings the switches that are claimed, served and listed into line with the role.
    pub(super) fn review_custody(&mut self, now: Instant) {
        self.review_reach(now);
        let is_awaited = |(.., it): (_, _, &Connection)| {
            it.custody.is_reached() && it.session.liveness.is_asking()
        };
        let listening = self.listening_until;
        self.listening_until =
            listening.filter(|&until| now < until || self.switches.attached().any(is_awaited));

        let (rivals, is_master) = (self.rivals(), self.reigning().is_some());
        let (mut reached, mut held, mut wanted) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        let (mut misplaced, mut pinned) = (Vec::new(), Vec::new());
        // A merge waits a timeout and more, so slow timings need a longer pause.
        let release_pause = RELEASE_PAUSE.max(self.cluster.timing().timeout() * 5);
        for (id, dpid, connection) in self.switches.attached() {
            let roles = connection.session.roles();
            if !connection.custody.is_reached() {
                continue;
            }
            if self.is_pinned(dpid) {
                if !roles.is_master()
                    && !roles.is_waiting()
                    && self.may_claim(now, &rivals, dpid, connection)
                {
                    pinned.push(id);
                }
                continue;
            }
            reached.insert(dpid);
            if roles.is_master() || roles.is_claiming() {
                let since = connection.custody.misplaced.unwrap_or(now);
                let since = self.belongs_elsewhere(&rivals, dpid).then_some(since);
                misplaced.push((id, since));
                if is_master && since.is_none_or(|since| now < since + release_pause) {
                    held.insert(dpid);
                }
            } else if !roles.is_waiting() && self.may_claim(now, &rivals, dpid, connection) {
                wanted.push((id, dpid));
            }
        }
        for (id, since) in misplaced {
            self.switches[id].custody.misplaced = since;
        }
        for id in pinned {
            self.switches.session(id).read_generation();
        }
        for (id, dpid) in wanted {
            if self.claim_or_read(id) {
                held.insert(dpid);
            }
        }
        let holdings = Holdings {
            undialled: self.dialler.failed().clone(),
            reached,
            held,
        };
        self.cluster.set_holdings(now, holdings);
    }

    fn review_reach(&mut self, now: Instant) {
        let silence = |connection: &Connection| connection.session.liveness.silence(now);
        let quiet = self.switches.attached();
        let quiet = quiet.filter(|(.., it)| silence(it) >= MOST_SILENT).count();
        let limit = match quiet * 2 > self.switches.count() {
            true => MOST_SILENT,
            false => ONE_SILENT,
        };
        self.longest_round_trip = Duration::ZERO;
        for (id, dpid) in self.switches.attached_ids() {
            let owner = self.cluster.directory().mesh_owner(dpid);
            let limit = match owner.is_some_and(|it| self.has_left_mesh(it)) {
                true => self.cluster.timing().patience(),
                false => limit,
            };
            let connection = &mut self.switches[id];
            let (was_silent, silence) = (connection.custody.is_silent, silence(connection));
            let is_silent = silence >= limit || was_silent && silence >= MOST_SILENT;
            connection.custody.is_silent = is_silent;
            if silence >= MOST_SILENT {
                connection.custody.last_silent = Some(now);
            }
            let is_master = connection.session.roles().is_master();
            let round_trip = connection.session.liveness.round_trip();
            self.longest_round_trip = self.longest_round_trip.max(round_trip);
            if is_master && is_silent && !was_silent {
                self.warn(
                    now,
                    format_args!("switch {dpid} has been silent for {silence:.0?}"),
                );
            }
            self.set_serving(now, id, dpid, is_master && !is_silent);
        }
    }

    /// Gives a switch to the app, or takes it away.
    pub(super) fn set_serving(
        &mut self,
        now: Instant,
        id: ConnectionId,
        dpid: Dpid,
        serving: bool,
    ) {
        let connection = &mut self.switches[id];
        if serving == connection.is_served() {
            return;
        }
        let shared = self.cluster.directory().switch_load(dpid);
        connection.load = serving.then(|| Load::resume(now, connection.packet_ins, shared));
        connection.custody.next_heartbeat = None;
        if serving {
            let ports = self.switches[id].session.ports().iter();
            let ports: Vec<_> = ports
                .map(|(&port, info)| (port, self.port_state(dpid, info)))
                .collect();
            self.tell_app(
                now,
                Event::Gained {
                    dpid,
                    ports: &ports,
                },
            );
        } else {
            let taken = !connection.session.roles().is_master();
            self.tell_app(now, Event::Released { dpid, taken });
        }
    }

    /// The other node of the fleet that made a generation id.
    fn fleet_claimant(&self, generation: Generation) -> Option<NodeId> {
        let (id, fleet) = (
            NodeId(claimant(generation)?),
            self.cluster.directory().fleet(),
        );
        (id != self.cluster.id() && fleet.contains_key(&id)).then_some(id)
    }

    /// Acts on a generation id just read. `previous` is absent on a new connection.
    pub(super) fn take_generation(
        &mut self,
        now: Instant,
        id: ConnectionId,
        dpid: Dpid,
        previous: Option<Generation>,
    ) {
        let roles = *self.switches[id].session.roles();
        let (node, until) = (
            self.fleet_claimant(roles.generation),
            now + self.heartbeat_hold(),
        );
        let occupant = &mut self.switches[id].custody.occupant;
        let is_news =
            previous != Some(roles.generation) && occupant.is_none_or(|it| it.node != node);
        if node.is_some() && is_news {
            *occupant = Some(Occupant::of_generation(node, previous.is_none(), until));
        }
        self.switches[id].custody.read_at = Some(now);
        match self.may_claim(now, &self.rivals(), dpid, &self.switches[id]) {
            _ if roles.is_master() => {}
            true => self.claim(id),
            false => self.switches.session(id).stand_by(),
        }
    }

    pub(super) fn take_mastery(&mut self, now: Instant, id: ConnectionId, dpid: Dpid) {
        let connection = &mut self.switches[id];
        (connection.custody.occupant, connection.custody.misplaced) = (None, None);
        let generation = connection.session.roles().generation.0;
        debug!(generation, "claimed switch {dpid}");
        self.set_serving(now, id, dpid, true);
        if self.reigning().is_none() && !self.is_pinned_here(dpid) {
            // The claim was on its way when this node gave way.
            self.give_up_switches(now);
        }
        self.note_claim(now);
        self.review_soon(now);
    }

    pub(super) fn take_deposition(&mut self, now: Instant, id: ConnectionId, dpid: Dpid) {
        self.set_serving(now, id, dpid, false);
        let generation = self.switches[id].session.roles().generation;
        let (node, mut hold) = (self.fleet_claimant(generation), self.heartbeat_hold());
        let custody = &mut self.switches[id].custody;
        if node.is_none() {
            hold = DEFERENCE * (1 << custody.outside_takeovers.min(MOST_DOUBLINGS));
            custody.outside_takeovers = custody.outside_takeovers.saturating_add(1);
            warn!("a controller outside the fleet took switch {dpid}; leaving it for {hold:?}");
        }
        (custody.occupant, custody.deposed_at) =
            (Some(Occupant::by_force(node, now + hold)), Some(now));

        let was_held = self.cluster.profile().holdings.held.contains(&dpid);
        let mut others = self.switches.attached();
        let holds_more = others.any(|(.., it)| it.is_served() || it.session.roles().is_claiming());
        drop(others);
        if node.is_some() && was_held && !holds_more && self.reigning().is_some() {
            self.cluster.step_down(now);
        }
        self.review_soon(now);
    }
}
