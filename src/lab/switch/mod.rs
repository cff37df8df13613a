//! An emulated OpenFlow switch, with no I/O and no clock.
//!
//! It behaves as Open vSwitch does in `fail_mode=secure`, and `tests/conformance` holds the two to
//! the same scenarios. `docs/emulate.md` lists what it leaves out.
//!
//! After any call that takes `&mut self`, drain [`Switch::poll_output`] and read
//! [`Switch::next_deadline`] again.

mod bundle;
mod check;
mod connection;
mod fence;
mod flow;
mod group;
mod key;
mod meter;
mod pipeline;
mod request;
mod rewrite;
mod table;

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use connection::Connection;
pub use connection::{ConnectionId, Direction};
pub use flow::Flow;
use meter::Meters;
use table::Tables;

pub(super) use self::fence::Fence;
pub(super) use self::request::is_write;
use crate::wire::frame::Mac;
use crate::wire::openflow::{
    AsyncKind, Dpid, FlowRemovedReason, Generation, Group, Hello, Message, Port, PortCounters,
    PortNo, PortReason, PortStatus, Role, Version, Versions, next_message,
};

#[derive(Clone, Copy, Debug)]
pub struct Config {
    pub dpid: Dpid,
    /// 1.3, 1.4 or both.
    pub versions: Versions,
    pub tables: u8,
    /// The most flows that one table holds.
    pub table_size: Option<usize>,
    /// A controller that is silent for this long gets an echo, and after as long again is dropped.
    pub inactivity_probe: Option<Duration>,
}

impl Config {
    /// Open vSwitch's defaults, with both versions.
    pub const fn new(dpid: Dpid) -> Self {
        Self {
            dpid,
            versions: Versions::SUPPORTED,
            tables: 254,
            table_size: None,
            inactivity_probe: Some(Duration::from_secs(5)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    /// One or more whole messages for a controller.
    Bytes {
        connection: ConnectionId,
        bytes: Vec<u8>,
    },
    /// The switch has closed the connection, and forgotten it.
    Close {
        connection: ConnectionId,
    },
    Frame {
        port: PortNo,
        frame: Vec<u8>,
    },
}

#[derive(Default)]
struct PortState {
    is_up: bool,
    counters: PortCounters,
}

pub struct Switch {
    config: Config,
    ports: BTreeMap<PortNo, PortState>,
    connections: BTreeMap<ConnectionId, Connection>,
    fence: Fence,
    tables: Tables,
    groups: BTreeMap<u32, Group>,
    /// How many buckets the frame in hand has taken.
    buckets_taken: usize,
    meters: Meters,
    flows_deleted: u64,
    outputs: VecDeque<Output>,
}

impl Switch {
    /// A switch with only its LOCAL port, which is down, as a new bridge's is.
    pub fn new(config: Config) -> Self {
        let Versions(offered) = config.versions;
        assert!(
            offered != 0 && offered & !Versions::SUPPORTED.0 == 0,
            "a switch offers 1.3, 1.4 or both"
        );
        Self {
            config,
            ports: BTreeMap::from([(PortNo::LOCAL, PortState::default())]),
            connections: BTreeMap::new(),
            fence: Fence::default(),
            tables: Tables::default(),
            groups: BTreeMap::new(),
            buckets_taken: 0,
            meters: Meters::default(),
            flows_deleted: 0,
            outputs: VecDeque::new(),
        }
    }

    /// A connection has opened. It replaces any other with the same id.
    pub fn connect(&mut self, now: Instant, id: ConnectionId, direction: Direction) {
        let connection = Connection::new(now, id, direction);
        let hello = Message::Hello(Hello::offering(self.config.versions));
        let version = self.highest_version();
        connection.send(&mut self.outputs, version, 0, &hello);
        self.connections.insert(id, connection);
    }

    /// Bytes have arrived, cut anywhere. Those for a closed connection are ignored.
    pub fn receive(&mut self, now: Instant, id: ConnectionId, bytes: &[u8]) {
        let Some(connection) = self.connections.get_mut(&id) else {
            return;
        };
        (connection.quiet_since, connection.is_probed) = (now, false);
        let mut joined = std::mem::take(&mut connection.partial);
        let mut stream = bytes;
        if !joined.is_empty() {
            joined.extend_from_slice(bytes);
            stream = &joined;
        }
        self.expire_flows(now);
        while self.connections.contains_key(&id) {
            match next_message(stream) {
                Ok(Some(message)) => {
                    stream = &stream[message.len()..];
                    self.handle_message(now, id, message);
                }
                Ok(None) => return self.connection(id).partial.extend_from_slice(stream),
                Err(_) => self.close(id),
            }
        }
    }

    /// The controller's end has closed. Flows and the generation id stay.
    pub fn disconnect(&mut self, id: ConnectionId) {
        self.connections.remove(&id);
    }

    /// Closes every connection, and forgets all that controllers have set. Ports stay.
    pub fn restart(&mut self) {
        let closed = std::mem::take(&mut self.connections).into_keys();
        self.outputs
            .extend(closed.map(|connection| Output::Close { connection }));
        self.tables = Tables::default();
        self.groups.clear();
        self.meters = Meters::default();
        self.fence = Fence::default();
    }

    /// Adds a port that is up. One that exists is only brought up.
    pub fn add_port(&mut self, port: PortNo) {
        if self.ports.contains_key(&port) {
            return self.set_port_up(port, true);
        }
        self.ports.entry(port).or_default().is_up = true;
        self.report_port(PortReason::ADD, port, true);
    }

    pub fn delete_port(&mut self, port: PortNo) {
        if let Some(state) = self.ports.remove(&port) {
            self.report_port(PortReason::DELETE, port, state.is_up);
        }
    }

    pub fn set_port_up(&mut self, port: PortNo, is_up: bool) {
        if let Some(state) = self
            .ports
            .get_mut(&port)
            .filter(|state| state.is_up != is_up)
        {
            state.is_up = is_up;
            self.report_port(PortReason::MODIFY, port, is_up);
        }
    }

    /// When [`Self::handle_timeout`] is next due.
    pub fn next_deadline(&self) -> Option<Instant> {
        let probe = self.config.inactivity_probe.and_then(|interval| {
            self.connections
                .values()
                .map(|connection| connection.probe_deadline(interval))
                .min()
        });
        probe.into_iter().chain(self.tables.next_review()).min()
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        self.expire_flows(now);
        let Some(interval) = self.config.inactivity_probe else {
            return;
        };
        self.connections
            .retain(|&id, connection| match connection.version {
                _ if now < connection.probe_deadline(interval) => true,
                Some(version) if !connection.is_probed => {
                    (connection.quiet_since, connection.is_probed) = (now, true);
                    connection.send(&mut self.outputs, version, 0, &Message::EchoRequest(&[]));
                    true
                }
                _ => {
                    self.outputs.push_back(Output::Close { connection: id });
                    false
                }
            });
    }

    pub fn poll_output(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    pub fn dpid(&self) -> Dpid {
        self.config.dpid
    }

    pub fn flows(&self) -> impl ExactSizeIterator<Item = &Flow> {
        self.tables.flows()
    }

    /// How many flows controllers have ever deleted. Timeouts, replacement and restarts do not count.
    pub fn flows_deleted(&self) -> u64 {
        self.flows_deleted
    }

    pub fn generation(&self) -> Generation {
        self.fence.generation()
    }

    /// Every open connection, with its role.
    pub fn roles(&self) -> impl Iterator<Item = (ConnectionId, Role)> {
        self.connections
            .iter()
            .map(|(&id, connection)| (id, connection.role))
    }

    /// `None` if the connection is not open.
    pub fn role(&self, id: ConnectionId) -> Option<Role> {
        self.connections.get(&id).map(|connection| connection.role)
    }

    pub fn master(&self) -> Option<ConnectionId> {
        self.roles()
            .find(|&(_, role)| role == Role::Master)
            .map(|(id, _)| id)
    }

    /// Every port, with whether it is up.
    pub fn ports(&self) -> impl Iterator<Item = (PortNo, bool)> {
        self.ports.iter().map(|(&port, state)| (port, state.is_up))
    }

    pub fn is_port_up(&self, port: PortNo) -> bool {
        self.ports.get(&port).is_some_and(|state| state.is_up)
    }

    fn highest_version(&self) -> Version {
        self.config
            .versions
            .highest()
            .expect("a switch offers a version")
    }

    fn connection(&mut self, id: ConnectionId) -> &mut Connection {
        self.connections
            .get_mut(&id)
            .expect("only an open connection is served")
    }

    fn close(&mut self, connection: ConnectionId) {
        self.disconnect(connection);
        self.outputs.push_back(Output::Close { connection });
    }

    /// Sends an asynchronous message to every connection that wants its kind and reason.
    fn notify<'a>(
        &mut self,
        kind: AsyncKind,
        reason: u8,
        message: impl Fn(Version) -> Message<'a>,
    ) {
        for connection in self.connections.values() {
            if let Some(version) = connection.wants(kind, reason) {
                connection.send(&mut self.outputs, version, 0, &message(version));
            }
        }
    }

    fn expire_flows(&mut self, now: Instant) {
        while let Some((flow, reason)) = self.tables.pop_expired(now) {
            self.report_removed(now, &flow, reason);
        }
    }

    fn report_removed(&mut self, now: Instant, flow: &Flow, reason: FlowRemovedReason) {
        if let Some(removal) = flow.removal(now, reason) {
            self.notify(AsyncKind::FlowRemoved, reason.0, |_| {
                Message::FlowRemoved(removal)
            });
        }
    }

    fn report_port(&mut self, reason: PortReason, number: PortNo, is_up: bool) {
        let name = self.port_name(number);
        let port = describe_port(self.config.dpid, number, &name, is_up);
        self.notify(AsyncKind::PortStatus, reason.0, |_| {
            Message::PortStatus(PortStatus { reason, port })
        });
    }

    pub fn port_address(&self, port: PortNo) -> Mac {
        describe_port(self.config.dpid, port, "", true).mac
    }

    /// As Mininet would name it.
    fn port_name(&self, port: PortNo) -> String {
        match port {
            PortNo::LOCAL => format!("s{}", self.config.dpid.0),
            _ => format!("s{}-eth{port}", self.config.dpid.0),
        }
    }
}

fn describe_port(dpid: Dpid, number: PortNo, name: &str, is_up: bool) -> Port<'_> {
    // Locally administered, and apart from the hosts' 02:… addresses.
    let mac = Mac::from_u64(0x06 << 40 | (dpid.0 & 0xff_ffff) << 16 | u64::from(number.0 & 0xffff));
    let state = if is_up {
        Port::STATE_LIVE
    } else {
        Port::STATE_LINK_DOWN
    };
    Port {
        state,
        ..Port::new(number, mac, name)
    }
}
