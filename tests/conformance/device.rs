//! The two switches under test, behind one interface.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use greylag::lab::switch::{Config, ConnectionId, Direction, Output, Switch};
use greylag::wire::openflow::{Dpid, PortNo, Version, Versions};

use crate::support::ovs::Ovs;
use crate::support::{PATIENCE, wait_for};

pub const DPID: Dpid = Dpid(0xa1);
pub const PORTS: [u32; 3] = [1, 2, 3];

/// Connections are numbered from 0, in the order they were opened.
pub trait Device {
    fn open(&mut self, direction: Direction);
    fn write(&mut self, connection: usize, bytes: &[u8]);
    /// Waits for some bytes, and returns none once the switch has closed the connection.
    fn read(&mut self, connection: usize) -> Vec<u8>;
    fn close(&mut self, connection: usize);
    fn inject(&mut self, port: u32, frame: &[u8]);
    fn transmitted(&mut self, port: u32) -> Vec<Vec<u8>>;
    fn add_port(&mut self, port: u32);
    fn delete_port(&mut self, port: u32);
    fn set_port_up(&mut self, port: u32, is_up: bool);
    fn advance(&mut self, time: Duration);
    fn restart(&mut self);
    /// Only before the first connection.
    fn limit_table(&mut self, flows: usize);
    /// Brings counters up to date, and forgets what was cached from older flows.
    fn flush_caches(&mut self) {}
    /// Waits until the main loop has left off serving controllers at least once.
    fn finish_turn(&mut self) {}
}

pub struct Emulated {
    config: Config,
    switch: Switch,
    now: Instant,
    unread: Vec<Vec<u8>>,
    closed: BTreeSet<usize>,
    transmitted: BTreeMap<u32, Vec<Vec<u8>>>,
}

impl Emulated {
    pub fn new(version: Version) -> Self {
        Self::with_config(Config {
            versions: Versions::only(version),
            ..Config::new(DPID)
        })
    }

    fn with_config(config: Config) -> Self {
        let mut switch = Switch::new(config);
        PORTS
            .into_iter()
            .for_each(|port| switch.add_port(PortNo(port)));
        Self {
            config,
            switch,
            now: Instant::now(),
            unread: Vec::new(),
            closed: BTreeSet::new(),
            transmitted: BTreeMap::new(),
        }
    }

    fn collect(&mut self) {
        while let Some(output) = self.switch.poll_output() {
            match output {
                Output::Bytes { connection, bytes } => {
                    self.unread[connection.0 as usize].extend(bytes)
                }
                Output::Close { connection } => assert!(self.closed.insert(connection.0 as usize)),
                Output::Frame { port, frame } => {
                    self.transmitted.entry(port.0).or_default().push(frame)
                }
            }
        }
    }
}

impl Device for Emulated {
    fn open(&mut self, direction: Direction) {
        self.switch
            .connect(self.now, ConnectionId(self.unread.len() as u64), direction);
        self.unread.push(Vec::new());
    }

    fn write(&mut self, connection: usize, bytes: &[u8]) {
        self.switch
            .receive(self.now, ConnectionId(connection as u64), bytes);
    }

    fn read(&mut self, connection: usize) -> Vec<u8> {
        self.collect();
        let bytes = std::mem::take(&mut self.unread[connection]);
        assert!(
            !bytes.is_empty() || self.closed.contains(&connection),
            "the switch has nothing to say"
        );
        bytes
    }

    fn close(&mut self, connection: usize) {
        self.switch.disconnect(ConnectionId(connection as u64));
    }

    fn inject(&mut self, port: u32, frame: &[u8]) {
        self.switch.receive_frame(self.now, PortNo(port), frame);
    }

    fn transmitted(&mut self, port: u32) -> Vec<Vec<u8>> {
        self.collect();
        self.transmitted.remove(&port).unwrap_or_default()
    }

    fn add_port(&mut self, port: u32) {
        self.switch.add_port(PortNo(port));
    }

    fn delete_port(&mut self, port: u32) {
        self.switch.delete_port(PortNo(port));
    }

    fn set_port_up(&mut self, port: u32, is_up: bool) {
        self.switch.set_port_up(PortNo(port), is_up);
    }

    fn advance(&mut self, time: Duration) {
        self.now += time;
        while let Some(deadline) = self
            .switch
            .next_deadline()
            .filter(|&deadline| deadline <= self.now)
        {
            self.switch.handle_timeout(deadline);
        }
    }

    fn restart(&mut self) {
        self.switch.restart();
    }

    fn limit_table(&mut self, flows: usize) {
        *self = Self::with_config(Config {
            table_size: Some(flows),
            ..self.config
        });
    }
}

pub struct OpenVswitch {
    ovs: Ovs,
    streams: Vec<TcpStream>,
    /// Kept open, or the switch could redial a port that another test has taken since.
    listeners: Vec<TcpListener>,
}

impl OpenVswitch {
    pub fn start(version: Version) -> Option<Self> {
        let mut device = Self {
            ovs: Ovs::start()?,
            streams: Vec::new(),
            listeners: Vec::new(),
        };
        // Its clock then moves only when a scenario says so, however slow the machine.
        device.ovs.appctl(&["time/stop"]);
        device.ovs.add_bridge("br0", DPID, Versions::only(version));
        PORTS.into_iter().for_each(|port| device.add_port(port));
        device.add_controller("ptcp:0:127.0.0.1");
        Some(device)
    }

    fn add_controller(&self, target: &str) {
        let change = format!(
            "--id=@c create controller target=\"{target}\" -- add bridge br0 controller @c"
        );
        self.vsctl(&change);
    }

    fn vsctl(&self, words: &str) {
        self.ovs.vsctl(
            &["--"]
                .into_iter()
                .chain(words.split(' '))
                .collect::<Vec<_>>(),
        );
    }
}

impl Device for OpenVswitch {
    fn open(&mut self, direction: Direction) {
        let stream = match direction {
            Direction::Passive => TcpStream::connect(self.ovs.listener()).unwrap(),
            Direction::Active => {
                let listener = TcpListener::bind("127.0.0.1:0").unwrap();
                listener.set_nonblocking(true).unwrap();
                self.add_controller(&format!("tcp:{}", listener.local_addr().unwrap()));
                let (stream, _) = wait_for("the switch to dial", || listener.accept().ok());
                self.listeners.push(listener);
                stream
            }
        };
        stream.set_nonblocking(false).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        self.streams.push(stream);
    }

    fn write(&mut self, connection: usize, bytes: &[u8]) {
        self.streams[connection].write_all(bytes).unwrap();
    }

    fn read(&mut self, connection: usize) -> Vec<u8> {
        let mut bytes = vec![0; 1 << 16];
        match self.streams[connection].read(&mut bytes) {
            Ok(length) => bytes.truncate(length),
            Err(error) if error.kind() == ErrorKind::ConnectionReset => bytes.clear(),
            Err(error) => panic!("the switch has nothing to say: {error}\n{}", self.ovs.log()),
        }
        bytes
    }

    fn close(&mut self, connection: usize) {
        self.streams[connection].shutdown(Shutdown::Both).unwrap();
    }

    fn inject(&mut self, port: u32, frame: &[u8]) {
        self.flush_caches();
        self.ovs.inject(&format!("p{port}"), frame);
    }

    fn transmitted(&mut self, port: u32) -> Vec<Vec<u8>> {
        self.ovs.transmitted(&format!("p{port}"))
    }

    fn add_port(&mut self, port: u32) {
        self.ovs.add_port("br0", &format!("p{port}"), PortNo(port));
    }

    fn delete_port(&mut self, port: u32) {
        self.vsctl(&format!("del-port p{port}"));
    }

    fn set_port_up(&mut self, port: u32, is_up: bool) {
        let state = if is_up { "up" } else { "down" };
        self.ovs
            .appctl(&["netdev-dummy/set-admin-state", &format!("p{port}"), state]);
    }

    fn advance(&mut self, time: Duration) {
        self.ovs
            .appctl(&["time/warp", &time.as_millis().to_string(), "100"]);
    }

    fn restart(&mut self) {
        self.ovs.restart();
    }

    fn limit_table(&mut self, flows: usize) {
        self.vsctl(&format!(
            "--id=@t create Flow_Table flow_limit={flows} -- set bridge br0 flow_tables=0=@t"
        ));
    }

    fn flush_caches(&mut self) {
        self.ovs.appctl(&["revalidator/purge"]);
    }

    fn finish_turn(&mut self) {
        self.ovs.appctl(&["version"]);
    }
}
