//! The switches as witness. Only a master can send a packet to a switch's controller port, and
//! every other controller of that switch gets it. So a heartbeat sent that way reaches nodes that
//! no peer message can, and says that the switch is taken.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::Node;
use super::rivals::Occupant;
use super::switches::{Connection, ConnectionId};
use crate::cluster::{Extent, Standing, micros, node_id};
use crate::wire::beacon::{decode_heartbeat, encode_heartbeat, is_heartbeat};
use crate::wire::frame::Ethernet;
use crate::wire::openflow::{ActionsBuf, Dpid, Message, PacketOut, PortNo};
use crate::wire::peer::proto::Heartbeat;

/// Every held switch carries a heartbeat this often, or less often in a large network.
const SLOW_PERIOD: Duration = Duration::from_millis(500);
const PERIOD_PER_SWITCH: Duration = Duration::from_millis(2);
const HOLD_PERIODS: u32 = 3;
/// One cut link may take a witness with it.
const WITNESSES_EACH: usize = 2;

impl Node {
    fn slow_period(&self) -> Duration {
        SLOW_PERIOD.max(PERIOD_PER_SWITCH * self.switches.count() as u32)
    }

    /// How long a switch must go without a heartbeat to count as free.
    pub(super) fn heartbeat_hold(&self) -> Duration {
        self.slow_period() * HOLD_PERIODS
    }

    /// A few held switches such that every node is attached to some. They carry a heartbeat each
    /// echo interval, which keeps a node that is cut off from its peers following.
    fn choose_witnesses(&self) -> BTreeSet<Dpid> {
        let (directory, held) = (
            self.cluster.directory(),
            &self.cluster.profile().holdings.held,
        );
        let mut chosen = BTreeSet::new();
        let others = directory.fleet().iter();
        // In a mesh the way to a node's switch is the way to the node, so a witness would add nothing.
        for (&id, peer) in others.filter(|&(&id, peer)| id != self.cluster.id() && !peer.is_in_mesh)
        {
            let reached = directory.profile(id).map(|it| &it.holdings.reached);
            let Some(reached) = reached.filter(|reached| !reached.is_empty()) else {
                // Of a node that has told us nothing, the best guesses are its own switch and all.
                chosen.extend(peer.switch.and_then(|own| held.get(&own)).or(held.first()));
                continue;
            };
            let lacking = WITNESSES_EACH.saturating_sub(chosen.intersection(reached).count());
            let spare = reached
                .intersection(held)
                .filter(|it| !chosen.contains(*it));
            chosen.extend(spare.take(lacking).copied().collect::<Vec<_>>());
        }
        chosen
    }

    pub(super) fn send_heartbeats(&mut self, now: Instant) {
        let is_beat_due = now >= self.next_beat;
        if is_beat_due {
            self.next_beat = now + self.cluster.timing().echo_interval;
        }
        let is_due = |it: &Connection| {
            it.is_served() && it.custody.next_heartbeat.is_none_or(|at| now >= at)
        };
        let pinned = self
            .switches
            .attached()
            .filter(|&(_, dpid, it)| is_due(it) && self.is_pinned_here(dpid));
        let pinned: Vec<_> = pinned.map(|(id, ..)| id).collect();
        self.send_heartbeat_on(now, &pinned, None, self.heartbeat_hold());
        if self.cluster.profile().holdings.held.is_empty() {
            return;
        }
        let revision = self.cluster.directory().revision();
        if self.witnesses.0 != revision {
            self.witnesses = (revision, self.choose_witnesses());
        }
        let (held, (_, witnesses)) = (&self.cluster.profile().holdings.held, &self.witnesses);
        let due = self.switches.attached().filter(|(_, dpid, connection)| {
            let is_witness = is_beat_due && connection.is_served() && witnesses.contains(dpid);
            (is_due(connection) || is_witness) && held.contains(dpid)
        });
        let due: Vec<_> = due.map(|(id, ..)| id).collect();
        self.send_heartbeat_on(
            now,
            &due,
            Some(self.cluster.standing(now)),
            self.heartbeat_hold(),
        );
    }

    fn send_heartbeat_on(
        &mut self,
        now: Instant,
        connections: &[ConnectionId],
        standing: Option<Standing>,
        hold: Duration,
    ) {
        if connections.is_empty() {
            return;
        }
        let holdings = &self.cluster.profile().holdings;
        let heartbeat = Heartbeat {
            standing: standing.map(Into::into),
            clock: self.cluster.clock(),
            sender: self.cluster.id().0.into(),
            hold_us: micros(hold),
            held: holdings.held.len() as u32,
            reached: holdings.reached.len() as u32,
        };
        let frame = encode_heartbeat(&heartbeat, self.cluster.key());
        let to_controllers = ActionsBuf::new().output(PortNo::CONTROLLER);
        let message = Message::PacketOut(PacketOut::new(to_controllers.view(), &frame));
        for &id in connections {
            let sent = self.switches.session(id).send(&message);
            sent.expect("a heartbeat is short");
            self.switches[id].custody.next_heartbeat = Some(now + self.slow_period());
        }
    }

    /// Tells a master that cannot read this node's profile that its switches are free.
    pub(super) fn give_up_switches(&mut self, now: Instant) {
        let served = self
            .switches
            .attached()
            .filter(|&(_, dpid, it)| it.is_served() && !self.is_pinned_here(dpid));
        let served: Vec<_> = served.map(|(id, ..)| id).collect();
        self.send_heartbeat_on(now, &served, None, Duration::ZERO);
    }

    pub(super) fn take_heartbeat(&mut self, now: Instant, id: ConnectionId, frame: &[u8]) {
        let is_own = self.switches[id].session.roles().is_master();
        let Some(frame) = Ethernet::parse(frame).filter(|it| !is_own && is_heartbeat(it)) else {
            return;
        };
        // One that this fleet did not sign still shows that the switch has a live master.
        let mut occupant = Occupant::unknown(now + self.heartbeat_hold());
        if let Some(heartbeat) = decode_heartbeat(&frame, self.cluster.key()) {
            let standing = Standing::from(heartbeat.standing.unwrap_or_default());
            let hold = Duration::from_micros(heartbeat.hold_us.into());
            if hold.is_zero() {
                occupant = Occupant::departed(node_id(heartbeat.sender), now);
                self.review_soon(now);
            } else if heartbeat.standing.is_none() {
                occupant = Occupant::by_force(node_id(heartbeat.sender), now + hold);
            } else if let Some(reign) = standing.reign.filter(|it| it.master != self.cluster.id()) {
                occupant = Occupant::of_heartbeat(reign, heartbeat.clock, now + hold);
                let (held, reached) = (heartbeat.held as usize, heartbeat.reached as usize);
                // A follower keeps no dialled connection, so it could not go on hearing that way.
                let extent = self.switches[id]
                    .dialled
                    .is_none()
                    .then_some(Extent { held, reached });
                // What was stuck on a silent connection tells of the past.
                let last_silent = self.switches[id].custody.last_silent;
                let is_fresh =
                    last_silent.is_none_or(|at| now >= at + self.cluster.timing().timeout());
                if is_fresh
                    && !self.shares_mesh_with(reign.master)
                    && self.cluster.witness(now, &standing, hold, extent)
                {
                    self.give_up_switches(now);
                }
                self.step_soon(now);
            }
        }
        self.switches[id].custody.occupant = Some(occupant);
    }
}
