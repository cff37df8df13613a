//! The relay's connections to the local controller: one for each switch, and one that watches it.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use slab::Slab;
use tracing::info;

use super::switches::{ConnectionId, LARGEST_BACKLOG, State};
use super::vigil::Vigil;
use super::{Node, Output};
use crate::forwarding::{App, Context, Event, Handled, Place};
use crate::relay::{Fault, FromSwitch, Leg, Sentinel};
use crate::switch::Inbox;
use crate::wire::beacon::is_heartbeat;
use crate::wire::frame::Ethernet;
use crate::wire::openflow::{Dpid, Header, Message, PacketIn, PortNo, Version, Versions};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// A controller may turn away a switch that it does not know, for ever.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// After so many legs in a row have ended early, a switch is left to other nodes.
const REFUSALS: u32 = 2;

/// The app of a node that leaves its switches to another controller.
pub struct NoApp;

impl App for NoApp {
    fn packet_in(&mut self, _: &mut dyn Context, _: Place, _: &PacketIn) -> Handled {
        Handled::Otherwise
    }

    fn event(&mut self, _: &mut dyn Context, _: Event) {}
}

#[derive(Debug)]
pub struct Relay {
    pub address: SocketAddr,
    /// What switches are offered. Until the controller has said, 1.3 is the best guess.
    pub versions: Versions,
    pub vigil: Vigil,
    lines: Slab<Line>,
    sentinel: Redial,
}

/// A connection to the controller.
#[derive(Debug)]
struct Line {
    since: Instant,
    inbox: Inbox,
    end: End,
    is_queued: bool,
}

#[derive(Debug)]
enum End {
    Sentinel(Sentinel),
    Leg(ConnectionId, Box<Leg>),
    /// The driver has been told to close it.
    Closing(Vec<u8>),
}

/// A line, or when to dial the next.
#[derive(Clone, Copy, Debug, Default)]
pub struct Redial {
    line: Option<usize>,
    next: Option<Instant>,
    failures: u32,
}

impl Redial {
    fn is_due(&self, now: Instant) -> bool {
        self.line.is_none() && self.next.is_none_or(|at| now >= at)
    }
}

impl Line {
    fn outbox(&mut self) -> &mut Vec<u8> {
        match &mut self.end {
            End::Sentinel(it) => &mut it.outbox,
            End::Leg(_, it) => &mut it.outbox,
            End::Closing(it) => it,
        }
    }
}

impl Relay {
    pub fn new(now: Instant, address: SocketAddr) -> Self {
        Self {
            address,
            versions: Versions::only(Version::V1_3),
            vigil: Vigil::new(now),
            lines: Slab::new(),
            sentinel: Redial::default(),
        }
    }

    pub fn outbox(&mut self, index: usize) -> &mut Vec<u8> {
        self.lines[index].is_queued = false;
        self.lines[index].outbox()
    }

    pub fn sentinel(&self) -> Option<&Sentinel> {
        match &self.lines[self.sentinel.line?].end {
            End::Sentinel(it) => Some(it),
            _ => None,
        }
    }

    /// Whether the last try to reach the controller came to nothing.
    pub fn is_refused(&self) -> bool {
        self.sentinel.failures > 0 && self.sentinel().is_none_or(|it| it.versions.is_none())
    }

    pub fn legs(&self) -> impl Iterator<Item = &Leg> {
        self.lines.iter().filter_map(|(_, line)| match &line.end {
            End::Leg(_, leg) => Some(&**leg),
            _ => None,
        })
    }

    fn leg(&mut self, index: usize) -> &mut Leg {
        match &mut self.lines[index].end {
            End::Leg(_, leg) => leg,
            _ => unreachable!("a switch lets go of its line as that closes"),
        }
    }
}

const RELAYS: &str = "only a relay has lines";

impl Node {
    fn relay_mut(&mut self) -> &mut Relay {
        self.relay.as_mut().expect(RELAYS)
    }

    fn dial_controller(&mut self, now: Instant, end: End) -> usize {
        let relay = self.relay.as_mut().expect(RELAYS);
        let index = relay.lines.insert(Line {
            since: now,
            inbox: Inbox::default(),
            end,
            is_queued: false,
        });
        self.outputs
            .push_back(Output::Dial(ConnectionId::of_line(index), relay.address));
        self.flush_line(now, index);
        index
    }

    /// Has the driver write whatever waits for the controller.
    fn flush_line(&mut self, now: Instant, index: usize) {
        let line = &mut self.relay_mut().lines[index];
        if line.outbox().len() > LARGEST_BACKLOG {
            self.fail_line(now, index, Fault::Clogged);
        } else if !line.outbox().is_empty() && !std::mem::replace(&mut line.is_queued, true) {
            self.outputs
                .push_back(Output::Write(ConnectionId::of_line(index)));
        }
    }

    fn fail_line(&mut self, now: Instant, index: usize, fault: Fault) {
        let address = self.relay_mut().address;
        self.warn(
            now,
            format_args!("closing a connection to the controller at {address}: {fault}"),
        );
        self.close_line(now, index);
    }

    fn close_line(&mut self, now: Instant, index: usize) {
        if self.retire_line(now, index) {
            self.outputs
                .push_back(Output::Close(ConnectionId::of_line(index)));
        }
    }

    /// Plans the line's successor. False if that has been done.
    fn retire_line(&mut self, now: Instant, index: usize) -> bool {
        let relay = self.relay.as_mut().expect(RELAYS);
        let line = &mut relay.lines[index];
        let (redial, longest, has_worked) =
            match std::mem::replace(&mut line.end, End::Closing(Vec::new())) {
                End::Sentinel(it) => (&mut relay.sentinel, FIRST_PAUSE, it.speed.is_some()),
                End::Leg(id, leg) => (
                    &mut self.switches[id].relayed,
                    LONGEST_PAUSE,
                    !leg.is_setting_up() && now >= line.since + FIRST_PAUSE,
                ),
                End::Closing(_) => return false,
            };
        let failures = if has_worked { 0 } else { redial.failures + 1 };
        let pause = (FIRST_PAUSE * ((1 << failures.min(16)) / 2)).min(longest);
        *redial = Redial {
            line: None,
            next: Some(now + pause),
            failures,
        };
        self.review_soon(now);
        true
    }

    pub(super) fn line_closed(&mut self, now: Instant, index: usize) {
        self.retire_line(now, index);
        self.relay_mut().lines.remove(index);
    }

    pub(super) fn drop_leg(&mut self, now: Instant, id: ConnectionId) {
        if let Some(index) = self.switches[id].relayed.line {
            self.close_line(now, index);
        }
    }

    /// Whether a connection is better not read for now, since what it sends has nowhere to go.
    pub fn is_paused(&self, id: ConnectionId) -> bool {
        let line = id
            .line()
            .zip(self.relay.as_ref())
            .map(|(index, relay)| &relay.lines[index].end);
        matches!(line, Some(End::Leg(switch, leg)) if leg.is_full() || self.switches[*switch].is_backlogged())
    }

    pub(super) fn receive_from_controller(&mut self, now: Instant, index: usize, bytes: &[u8]) {
        let relay = self.relay.as_mut().expect(RELAYS);
        let Line { inbox, end, .. } = &mut relay.lines[index];
        relay.vigil.heard = now;
        let fed = match end {
            End::Sentinel(sentinel) => {
                let is_first = sentinel.versions.is_none();
                let fed = inbox.feed(bytes, |it| sentinel.receive(now, it));
                if is_first {
                    relay.versions = sentinel.versions.unwrap_or(relay.versions);
                    self.review_soon(now);
                }
                fed
            }
            End::Leg(id, leg) => {
                let switch = self.switches.session(*id);
                inbox.feed(bytes, |it| leg.take_from_controller(now, it, switch))
            }
            End::Closing(_) => Ok(()),
        };
        self.after_leg(now, index, fed);
    }

    fn after_leg(&mut self, now: Instant, index: usize, outcome: Result<(), Fault>) {
        if let End::Leg(_, leg) = &mut self.relay.as_mut().expect(RELAYS).lines[index].end
            && !leg.set_ups.is_empty()
        {
            self.outputs
                .extend(leg.set_ups.drain(..).map(Output::FlowSetUp));
            self.note_flow(now);
        }
        match outcome {
            Ok(()) => self.flush_line(now, index),
            Err(fault) => self.fail_line(now, index, fault),
        }
    }

    /// Takes a message from a switch of a node that relays. False if it is the node's own business too.
    pub(super) fn relay_from_switch(
        &mut self,
        now: Instant,
        id: ConnectionId,
        (header, message): (Header, &Message),
        bytes: &[u8],
    ) -> bool {
        let connection = &mut self.switches[id];
        let (relay, index) = (self.relay.as_mut().expect(RELAYS), connection.relayed.line);
        if let Message::PacketIn(packet) = message {
            let is_own = packet.in_port() == Some(PortNo::CONTROLLER)
                && Ethernet::parse(packet.data).is_some_and(|it| is_heartbeat(&it));
            if is_own || !connection.is_served() {
                return !is_own;
            }
            connection.packet_ins += 1;
            let is_taken = !connection.is_backlogged()
                && index.is_some_and(|it| relay.leg(it).take_packet_in(now, bytes, packet));
            self.counters.packet_ins_dropped += u64::from(!is_taken);
            if let Some(index) = index {
                self.flush_line(now, index);
            }
            return true;
        }
        let Some(index) = index else {
            return false;
        };
        let fate = relay.leg(index).take_from_switch(
            now,
            (header, message),
            bytes,
            self.switches.session(id),
        );
        let is_taken = !matches!(fate, Ok(FromSwitch::Left));
        self.counters.switch_errors += u64::from(is_taken && matches!(message, Message::Error(_)));
        self.after_leg(now, index, fate.map(drop));
        is_taken
    }

    /// Brings a switch's leg into line with the node's role there.
    pub(super) fn step_leg(&mut self, now: Instant, id: ConnectionId) {
        let (Some(relay), Some(index)) = (&mut self.relay, self.switches[id].relayed.line) else {
            return;
        };
        if relay.leg(index).is_outdated(&self.switches[id].session) {
            return self.close_line(now, index);
        }
        relay.leg(index).step(now, self.switches.session(id));
        self.flush_line(now, index);
    }

    pub(super) fn review_relay(&mut self, now: Instant) {
        let Some(relay) = &mut self.relay else {
            return;
        };
        if relay.sentinel.is_due(now) {
            let index = self.dial_controller(now, End::Sentinel(Sentinel::new(now)));
            self.relay_mut().sentinel.line = Some(index);
        } else if let Some(index) = relay.sentinel.line {
            if let End::Sentinel(sentinel) = &mut relay.lines[index].end {
                sentinel.step(now);
            }
            self.flush_line(now, index);
        }
        let offered = self.relay_mut().sentinel().and_then(|it| it.versions);
        for (id, dpid) in self.switches.attached_ids() {
            self.review_refusal(now, id, dpid);
            let connection = &mut self.switches[id];
            let version = connection.session.version();
            match offered {
                Some(versions)
                    if connection.session.offered() != versions
                        && versions.highest() != Some(version) =>
                {
                    info!(
                        "the controller prefers another version than OpenFlow {version}, so switch {dpid} must connect again"
                    );
                    self.close(now, id);
                }
                Some(_) if connection.relayed.is_due(now) => {
                    let index =
                        self.dial_controller(now, End::Leg(id, Box::new(Leg::new(now, version))));
                    self.switches[id].relayed.line = Some(index);
                }
                Some(_) => self.step_leg(now, id),
                None => {
                    // It was the whole controller that was away, so it is no reason to be slow with this switch.
                    (connection.relayed.next, connection.relayed.failures) = (None, 0);
                    self.step_leg(now, id);
                }
            }
        }
        self.review_controller(now);
    }

    fn review_refusal(&mut self, now: Instant, id: ConnectionId, dpid: Dpid) {
        let (relay, connection) = (self.relay.as_mut().expect(RELAYS), &mut self.switches[id]);
        let Redial { line, failures, .. } = connection.relayed;
        let is_refused =
            failures >= REFUSALS && line.is_none_or(|it| relay.leg(it).is_setting_up());
        if !std::mem::replace(&mut connection.custody.is_refused, is_refused) && is_refused {
            self.warn(now, format_args!("the controller keeps closing the connection of switch {dpid}; does its configuration have that dpid?"));
        }
    }

    /// Whether the relay has yet to reach the controller for some switch, for the first time.
    pub(super) fn has_legs_to_dial(&self) -> bool {
        let is_undialled = |it: &Redial| it.line.is_none() && it.failures == 0;
        self.switches
            .all()
            .any(|(_, it)| matches!(it.state, State::Attached(_)) && is_undialled(&it.relayed))
    }
}
