//! What a node asks of the program that decides where packets go, and what it offers in return.

use std::time::{Duration, Instant};

use arrayvec::ArrayString;
use serde_json::Value;

use super::{Forwarding, Rules};
use crate::wire::frame::Mac;
use crate::wire::openflow::{Dpid, Message, PacketIn, PortNo};
use crate::wire::peer::Key;

/// A port of a switch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub dpid: Dpid,
    pub port: PortNo,
}

impl std::fmt::Debug for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.dpid, self.port)
    }
}

/// Room for OpenFlow's 16 bytes, even if each has to be replaced.
pub type PortName = ArrayString<48>;

/// A port that is up.
#[derive(Clone, Copy, Debug)]
pub struct PortState {
    pub mac: Mac,
    pub name: PortName,
    /// Whether its switch's node names it as a radio.
    pub is_radio: bool,
}

/// An app runs on every node. It is given the switches that its node holds as master, and the
/// records that the app writes on any node, so that it is ready before it is needed.
pub trait App: Send {
    /// Takes a frame that a held switch had no flow for.
    fn packet_in(&mut self, cx: &mut dyn Context, ingress: Place, packet: &PacketIn) -> Handled;

    fn event(&mut self, cx: &mut dyn Context, event: Event);

    /// When the app next wants [`Event::Timeout`]. By default, when its forwarding does.
    fn deadline(&self) -> Option<Instant> {
        self.forwarding().and_then(App::deadline)
    }

    /// The built-in forwarding, if the app is or holds it. The API lists its links and hosts.
    fn forwarding(&self) -> Option<&Forwarding> {
        None
    }
}

/// What became of a PACKET_IN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handled {
    FlowSetUp,
    /// Flooded, kept for later or dropped.
    Otherwise,
    /// It was the app's own probe, which is no part of the switch's load.
    Probe,
}

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// This node now holds the switch, whose ports that are up are these.
    Gained {
        dpid: Dpid,
        ports: &'a [(PortNo, PortState)],
    },
    /// Another controller has `taken` the switch, or else it no longer answers.
    Released {
        dpid: Dpid,
        taken: bool,
    },
    /// A held switch's port came up or changed, or went down.
    Port(Place, Option<PortState>),
    /// What [`Context::within_hearing`] says may have changed.
    Mesh,
    /// A reply or an error from a held switch.
    Message {
        dpid: Dpid,
        xid: u32,
        message: &'a Message<'a>,
    },
    /// The app on another node set or removed a record.
    Record {
        key: &'a [u8],
        value: Option<&'a [u8]>,
    },
    /// The app on another node sent this with [`Context::tell`].
    Told(&'a [u8]),
    /// These are now the rules. They are not complete on a node that has met no other since it started.
    Rules {
        rules: &'a Rules,
        is_complete: bool,
    },
    Timeout,
}

pub trait Context {
    fn now(&self) -> Instant;

    /// This node's id.
    fn node(&self) -> u16;

    /// The fleet's key, with which to sign what passes through hosts' reach.
    fn key(&self) -> &Key;

    /// Queues a message for a held switch, and yields its xid. Any other switch gets nothing.
    fn send(&mut self, dpid: Dpid, message: &Message) -> Option<u32>;

    /// Whether a switch has left so much unread that it should be sent only what it must be.
    fn is_backlogged(&self, dpid: Dpid) -> bool;

    /// The round trip to the farthest held switch.
    fn longest_round_trip(&self) -> Duration;

    /// Sets or removes a record on every other node. The latest write to a key wins. The built-in
    /// forwarding's keys begin with a lower-case letter.
    fn write(&mut self, key: &[u8], value: Option<Vec<u8>>);

    /// Sends bytes to the app on another node. They arrive at most once.
    fn tell(&mut self, node: u16, bytes: Vec<u8>);

    /// Adds to the ground station's journal, if there is one. `what` gives a subject and an object,
    /// of up to 64 KiB together.
    fn report(&mut self, kind: &str, what: &dyn Fn() -> (String, Value));

    /// Whether this node is a master, rather than only serving switches until one takes them.
    fn is_master(&self) -> bool;

    fn is_reachable(&self, node: u16) -> bool;

    /// If a switch's own node is in a mesh, the switches of that node's neighbours.
    fn within_hearing(&self, dpid: Dpid) -> Option<Vec<Dpid>>;
}
