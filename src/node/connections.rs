//! The life of a connection to a switch: its handshake, a contest for its dpid, echoes and its end.

use std::time::{Duration, Instant};

use tracing::info;

use super::switches::{ConnectionId, State};
use super::{Complaint, Node, Output};
use crate::wire::openflow::{Dpid, Versions};

pub const CLOGGED: &str = "it does not read what it is sent";
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const DEAD_AFTER: Duration = Duration::from_secs(10);
/// How long a switch has to show that it is live, when another connection gives its dpid.
const CONTEST: Duration = Duration::from_millis(150);
/// How long a switch may be quiet before it is sent an echo: on a master that has a successor to
/// yield it to, and on any other node.
const EAGER_ECHO: Duration = Duration::from_millis(100);
const LAZY_ECHO: Duration = Duration::from_secs(1);
/// Past 1,000 switches the eager period grows by this for each, so that echoes do not fill a core.
const ECHO_SPACING: Duration = Duration::from_micros(100);

impl Node {
    /// Takes a connection that a switch made.
    pub fn connected(&mut self, now: Instant, remote: String) -> ConnectionId {
        self.switches
            .open(now, remote, None, self.offered_versions())
    }

    pub(super) fn offered_versions(&self) -> Versions {
        self.relay
            .as_ref()
            .map_or(Versions::SUPPORTED, |it| it.versions)
    }

    /// Whether a connection that this node is to dial must use TLS.
    pub fn is_dial_tls(&self, id: ConnectionId) -> bool {
        let directory = self.cluster.directory();
        let dialled = id
            .line()
            .is_none()
            .then(|| self.switches[id].dialled)
            .flatten();
        let owner = dialled.and_then(|it| directory.owner(it));
        owner.is_some_and(|it| directory.fleet()[&it].is_dial_tls)
    }

    /// Attaches a switch that has described itself, unless a live one has its dpid.
    pub(super) fn admit(&mut self, now: Instant, id: ConnectionId, dpid: Dpid) {
        let newcomer = &self.switches[id];
        if let Some(wanted) = newcomer.dialled.filter(|&wanted| wanted != dpid) {
            return self.refuse(now, id, format_args!("it is switch {dpid}, not {wanted}"));
        }
        if let Some(rival) = self.switches.find(dpid) {
            let incumbent = &self.switches[rival];
            if incumbent.dialled.is_some() && newcomer.dialled.is_some() {
                // It was dialled again because the first connection had stalled, which may be over.
                if incumbent.session.liveness.silence(now).is_zero() {
                    return self.close(now, id);
                }
                self.close(now, rival);
                return self.attach(now, id, dpid);
            }
            let one_switch_both_ways = incumbent.dialled.is_some() != newcomer.dialled.is_some()
                && incumbent.session.ports() == newcomer.session.ports();
            if !one_switch_both_ways {
                self.switches.session(rival).echo(now);
                let contending = State::Contending { dpid, since: now };
                return self.switches.set_state(id, contending);
            }
            // Keep the connection that the switch made, or it would make it again and again.
            if newcomer.dialled.is_some() && incumbent.custody.is_reached() {
                return self.close(now, id);
            }
            self.close(now, rival);
        }
        self.attach(now, id, dpid);
    }

    fn attach(&mut self, now: Instant, id: ConnectionId, dpid: Dpid) {
        let most = self.room.switches;
        if self.switches.count() >= most {
            self.over_limit.switches += 1;
            let reason = format_args!(
                "this node has its {most} switches; a higher `ulimit -Hn` may allow more"
            );
            return self.refuse(now, id, reason);
        }
        self.switches.set_state(id, State::Attached(dpid));
        self.switches[id].custody.attached_at = Some(now);
        let connection = &self.switches[id];
        let (remote, version) = (&connection.remote, connection.session.version());
        info!("switch {dpid} attached ({remote}, OpenFlow {version})");
        self.warn_of_missing_radios(now, id, dpid);
        self.take_generation(now, id, dpid, None);
        self.review_soon(now);
    }

    fn warn_of_missing_radios(&mut self, now: Instant, id: ConnectionId, dpid: Dpid) {
        let own = self.cluster.profile().peer.clone();
        for name in own.radios.iter().filter(|_| own.switch == Some(dpid)) {
            let ports = self.switches[id].session.ports();
            if ports.values().all(|it| it.name != *name) {
                self.warn(now, format_args!("switch {dpid} has no port {name} that is up; `radios` must name its radio ports"));
            }
        }
    }

    /// Sends the echoes that are due, and closes the connections that have failed.
    pub(super) fn tend_connections(&mut self, now: Instant) {
        // In a mesh, the hails already show who is in reach.
        let is_eager = self.cluster.has_company() && !self.is_in_mesh();
        let ids: Vec<_> = self.switches.all().map(|(id, _)| id).collect();
        let eager_echo = (ECHO_SPACING * ids.len() as u32).clamp(EAGER_ECHO, LAZY_ECHO);
        for id in ids {
            let connection = &self.switches[id];
            let (session, age) = (&connection.session, now - connection.session.since());
            let patience = connection
                .dialled
                .map_or(HANDSHAKE_TIMEOUT, |dpid| self.dial_timeout(dpid));
            let eager = is_eager && session.roles().is_master();
            let next_echo = session
                .liveness
                .next_echo(if eager { eager_echo } else { LAZY_ECHO });
            match connection.state {
                State::Handshaking if age >= patience && connection.dialled.is_some() => {
                    self.close(now, id);
                }
                State::Handshaking if age >= patience => {
                    self.refuse(now, id, "it did not finish its handshake");
                }
                State::Contending { dpid, since } => self.settle_contest(now, id, dpid, since),
                State::Attached(_) if connection.is_clogged() => {
                    self.refuse(now, id, CLOGGED);
                }
                State::Attached(_) if session.liveness.silence(now) >= DEAD_AFTER => {
                    self.refuse(now, id, "it does not answer echoes");
                }
                State::Attached(_) if now >= next_echo => self.switches.session(id).echo(now),
                _ => {}
            }
        }
    }

    fn settle_contest(&mut self, now: Instant, id: ConnectionId, dpid: Dpid, since: Instant) {
        if let Some(rival) = self.switches.find(dpid) {
            let incumbent = &self.switches[rival];
            let liveness = &incumbent.session.liveness;
            if !liveness.is_asking() {
                let reason = format!(
                    "its dpid {dpid} is that of a live switch ({}); give each switch its own",
                    incumbent.remote
                );
                let from = self.switches[id].remote.clone();
                self.complaints
                    .note(now, Complaint::DuplicateDpid { from, dpid });
                return self.refuse(now, id, reason);
            }
            if now < since + CONTEST || liveness.silence(now) < CONTEST {
                return;
            }
            self.close(now, rival);
        }
        self.attach(now, id, dpid);
    }

    /// Closes a connection for a fault of the switch's.
    pub fn refuse(&mut self, now: Instant, id: ConnectionId, reason: impl std::fmt::Display) {
        self.counters.connections_refused += 1;
        let remote = self.switches[id].remote.clone();
        let text = format_args!("closing the connection with {remote}: {reason}");
        self.warn(now, text);
        self.close(now, id);
    }

    pub(super) fn close(&mut self, now: Instant, id: ConnectionId) {
        if self.switches[id].state != State::Closing {
            self.detach(now, id);
            self.outputs.push_back(Output::Close(id));
        }
    }

    /// Takes the end of a connection, or the failure of a dial. Its id is free again.
    pub fn disconnected(&mut self, now: Instant, id: ConnectionId) {
        if let Some(index) = id.line() {
            self.line_closed(now, index);
        } else {
            if let State::Attached(dpid) = self.switches[id].state {
                info!("switch {dpid} disconnected");
            }
            self.detach(now, id);
            self.switches.remove(id);
        }
        self.outputs
            .retain(|output| !matches!(output, Output::Close(it) | Output::Write(it) if *it == id));
    }

    fn detach(&mut self, now: Instant, id: ConnectionId) {
        if let State::Attached(dpid) = self.switches[id].state {
            self.set_serving(now, id, dpid, false);
            self.drop_leg(now, id);
            self.review_soon(now);
        }
        self.switches.set_state(id, State::Closing);
    }
}
