//! A node's connections to switches: which is whose, and which have bytes to write.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use foldhash::fast::FixedState;
use slab::Slab;

use super::custody::Custody;
use super::inquiry::Inquiry;
use super::relaying::Redial;
use crate::switch::{Inbox, Load, Session};
use crate::wire::openflow::{Dpid, Message, Versions};

const HANDSHAKE_BACKLOG: usize = 128 << 10;
const BACKLOG: usize = 1 << 20;
pub const LARGEST_BACKLOG: usize = 32 << 20;

/// Names a connection until the driver reports it closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(pub usize);

/// Switches have the even ones, and the lines to a relayed controller the odd.
impl ConnectionId {
    fn of_switch(index: usize) -> Self {
        Self(index << 1)
    }

    pub(super) fn of_line(index: usize) -> Self {
        Self(index << 1 | 1)
    }

    #[inline]
    fn index(self) -> usize {
        self.0 >> 1
    }

    #[inline]
    pub(super) fn line(self) -> Option<usize> {
        (self.0 & 1 == 1).then_some(self.index())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Handshaking,
    /// Another connection has this dpid. It has been sent an echo, to see whether it is live.
    Contending {
        dpid: Dpid,
        since: Instant,
    },
    Attached(Dpid),
    /// The driver has been told to close it.
    Closing,
}

#[derive(Debug)]
pub struct Connection {
    pub session: Session,
    pub inbox: Inbox,
    pub state: State,
    /// The switch's address, for logs.
    pub remote: String,
    /// The switch that this node meant to reach, if it made the connection.
    pub dialled: Option<Dpid>,
    pub custody: Custody,
    /// Present while the switch is served.
    pub load: Option<Load>,
    pub packet_ins: u64,
    pub inquiries: Vec<Inquiry>,
    /// Its line to a relayed controller.
    pub relayed: Redial,
    /// Whether it is among the connections with bytes to write.
    queued: bool,
}

impl Connection {
    /// Whether the app has the switch: this node is its master, and it answers.
    #[inline]
    pub fn is_served(&self) -> bool {
        self.load.is_some()
    }

    /// Whether so much waits to be written that its packets are better dropped. Reading must go
    /// on, since a switch whose replies are not read stops reading too.
    #[inline]
    pub fn is_backlogged(&self) -> bool {
        self.session.outbox.len() > BACKLOG
    }

    /// Whether so much waits that it must be closed.
    pub fn is_clogged(&self) -> bool {
        match self.state {
            State::Attached(_) => self.session.outbox.len() > LARGEST_BACKLOG,
            State::Handshaking | State::Contending { .. } => {
                self.session.outbox.len() > HANDSHAKE_BACKLOG
            }
            State::Closing => false,
        }
    }
}

#[derive(Debug, Default)]
pub struct Switches {
    connections: Slab<Connection>,
    attached: HashMap<Dpid, ConnectionId, FixedState>,
    handshakes: BTreeSet<(Instant, ConnectionId)>,
    writable: Vec<ConnectionId>,
}

impl Switches {
    pub fn open(
        &mut self,
        now: Instant,
        remote: String,
        dialled: Option<Dpid>,
        offered: Versions,
    ) -> ConnectionId {
        let id = ConnectionId::of_switch(self.connections.insert(Connection {
            session: Session::new(now, offered),
            inbox: Inbox::default(),
            state: State::Handshaking,
            remote,
            dialled,
            custody: Custody::default(),
            load: None,
            packet_ins: 0,
            inquiries: Vec::new(),
            relayed: Redial::default(),
            queued: false,
        }));
        self.handshakes
            .extend(dialled.is_none().then_some((now, id)));
        // Its HELLO waits to be written.
        self.session(id);
        id
    }

    pub fn remove(&mut self, id: ConnectionId) {
        self.connections.remove(id.index());
        self.writable.retain(|&other| other != id);
    }

    pub fn set_state(&mut self, id: ConnectionId, state: State) {
        if matches!(state, State::Attached(_) | State::Closing) {
            self.handshakes.remove(&(self[id].session.since(), id));
        }
        if let State::Attached(dpid) = std::mem::replace(&mut self[id].state, state) {
            self.attached.remove(&dpid);
        }
        if let State::Attached(dpid) = state {
            self.attached.insert(dpid, id);
        }
    }

    /// The connections that switches made and that are not yet attached, oldest first.
    pub fn handshakes(&self) -> &BTreeSet<(Instant, ConnectionId)> {
        &self.handshakes
    }

    pub fn find(&self, dpid: Dpid) -> Option<ConnectionId> {
        self.attached.get(&dpid).copied()
    }

    pub fn all(&self) -> impl Iterator<Item = (ConnectionId, &Connection)> {
        let connections = self.connections.iter();
        connections.map(|(index, connection)| (ConnectionId::of_switch(index), connection))
    }

    pub fn attached(&self) -> impl Iterator<Item = (ConnectionId, Dpid, &Connection)> {
        self.all()
            .filter_map(|(id, connection)| match connection.state {
                State::Attached(dpid) => Some((id, dpid, connection)),
                _ => None,
            })
    }

    pub fn attached_ids(&self) -> Vec<(ConnectionId, Dpid)> {
        self.attached().map(|(id, dpid, _)| (id, dpid)).collect()
    }

    pub fn count(&self) -> usize {
        self.attached.len()
    }

    /// A session to send on. The driver will be told to write its outbox.
    #[inline]
    pub fn session(&mut self, id: ConnectionId) -> &mut Session {
        let connection = &mut self.connections[id.index()];
        if !std::mem::replace(&mut connection.queued, true) {
            self.writable.push(id);
        }
        &mut connection.session
    }

    /// Sends to a switch that the app has.
    #[inline]
    pub fn send(&mut self, dpid: Dpid, message: &Message) -> Option<u32> {
        let id = self.find(dpid).filter(|&id| self[id].is_served())?;
        self.session(id).send(message).ok()
    }

    pub fn pop_writable(&mut self) -> Option<ConnectionId> {
        let id = self.writable.pop()?;
        self[id].queued = false;
        Some(id)
    }
}

impl std::ops::Index<ConnectionId> for Switches {
    type Output = Connection;

    fn index(&self, id: ConnectionId) -> &Connection {
        &self.connections[id.index()]
    }
}

impl std::ops::IndexMut<ConnectionId> for Switches {
    fn index_mut(&mut self, id: ConnectionId) -> &mut Connection {
        &mut self.connections[id.index()]
    }
}
