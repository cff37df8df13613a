//! The UDP socket and the TCP streams between nodes.
//!
//! A node writes on the streams that it dials, and reads on those that it accepts. A dialled stream
//! also watches the neighbour: if it closes and a new one is refused, the process has ended.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Context;
use mio::event::Event;
use mio::net::{TcpStream, UdpSocket};
use mio::{Interest, Registry};
use slab::Slab;
use socket2::{SockRef, TcpKeepalive};

use super::socket::{Acceptor, Source, watch, would_block, write_some};
use crate::election::NodeId;
use crate::node::{Channel, Node, Transmit};
use crate::wire::peer::MAX_FRAME;

const DATAGRAMS_PER_TURN: usize = 256;
const REDIAL_PAUSE: Duration = Duration::from_millis(100);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A stream that moves nothing for this long is dropped. Digests mend what it was carrying.
const STALL_TIMEOUT: Duration = Duration::from_secs(5);
const LARGEST_BACKLOG: usize = 32 << 20;
/// A dying process may still accept a connection or two before its listener goes.
const DEATH_CHECKS: u8 = 3;
/// Accepted streams, beyond two for each neighbour.
const SPARE_STREAMS: usize = 16;

struct Outgoing {
    address: SocketAddr,
    stream: Option<TcpStream>,
    is_connected: bool,
    dialled_at: Option<Instant>,
    /// How many more times to dial at once, to learn whether the neighbour is dead.
    death_checks: u8,
    backlog: Vec<u8>,
}

struct Incoming {
    stream: TcpStream,
    source: SocketAddr,
    bytes: Vec<u8>,
    accepted_at: Instant,
    /// Whether a signed message has come on it.
    is_proved: bool,
    is_readable: bool,
}

pub struct PeerSockets {
    datagrams: UdpSocket,
    has_datagrams: bool,
    acceptor: Acceptor,
    outgoing: BTreeMap<NodeId, Outgoing>,
    incoming: Slab<Incoming>,
    has_frames: bool,
    buffer: Box<[u8]>,
}

impl PeerSockets {
    pub fn new(
        address: SocketAddr,
        neighbours: &BTreeMap<NodeId, SocketAddr>,
        registry: &Registry,
    ) -> anyhow::Result<Self> {
        let failure = || format!("cannot listen for peers on {address}");
        let mut datagrams = UdpSocket::bind(address).with_context(failure)?;
        // In an election every neighbour speaks at once.
        SockRef::from(&datagrams).set_recv_buffer_size(4 << 20)?;
        registry.register(
            &mut datagrams,
            Source::PeerDatagrams.into(),
            Interest::READABLE,
        )?;
        let outgoing = |address| Outgoing {
            address,
            stream: None,
            is_connected: false,
            dialled_at: None,
            death_checks: 0,
            backlog: Vec::new(),
        };
        Ok(Self {
            datagrams,
            has_datagrams: false,
            acceptor: Acceptor::new(address, registry, Source::PeerListener)
                .with_context(failure)?,
            outgoing: neighbours
                .iter()
                .map(|(&id, &at)| (id, outgoing(at)))
                .collect(),
            incoming: Slab::new(),
            has_frames: false,
            buffer: vec![0; 64 << 10].into(),
        })
    }

    pub fn take_event(
        &mut self,
        now: Instant,
        node: &mut Node,
        registry: &Registry,
        event: &Event,
    ) {
        match Source::from(event.token()) {
            Source::PeerDatagrams => self.has_datagrams = true,
            Source::PeerListener => self.acceptor.is_ready = true,
            Source::FromPeer(index) => {
                if let Some(incoming) = self.incoming.get_mut(index) {
                    (incoming.is_readable, self.has_frames) = (true, true);
                }
            }
            Source::ToPeer(id) => {
                let id = NodeId(id);
                let outgoing = self
                    .outgoing
                    .get_mut(&id)
                    .expect("only neighbours are dialled");
                if let Err(error) = outgoing.take_event(event) {
                    outgoing.fail(now, node, registry, id, &error);
                }
            }
            Source::Waker | Source::SwitchListener | Source::Switch(_) => {}
        }
    }

    pub fn has_readable(&self) -> bool {
        self.has_datagrams || self.has_frames
    }

    /// Reads a bounded share of what is waiting.
    pub fn read(&mut self, now: Instant, node: &mut Node, registry: &Registry) {
        for _ in 0..DATAGRAMS_PER_TURN {
            match self
                .has_datagrams
                .then(|| self.datagrams.recv_from(&mut self.buffer))
            {
                Some(Ok((length, source))) => {
                    _ = node.receive_from_peer(now, source, &self.buffer[..length])
                }
                Some(Err(error)) => self.has_datagrams = !would_block(&error),
                None => break,
            }
        }
        for _ in 0..SPARE_STREAMS {
            let Some((stream, source)) = self.acceptor.accept() else {
                break;
            };
            // A stream that cannot be set up is dropped, and its dialler tries again.
            let _ = self.adopt(now, registry, stream, source);
        }
        if std::mem::take(&mut self.has_frames) {
            self.incoming.retain(|_, incoming| {
                let is_open = !incoming.is_readable || incoming.read(now, node, &mut self.buffer);
                self.has_frames |= is_open && incoming.is_readable;
                is_open
            });
        }
    }

    fn adopt(
        &mut self,
        now: Instant,
        registry: &Registry,
        mut stream: TcpStream,
        source: SocketAddr,
    ) -> io::Result<()> {
        if self.incoming.len() >= self.outgoing.len() * 2 + SPARE_STREAMS {
            let streams = self.incoming.iter();
            let least_wanted = streams.min_by_key(|(_, it)| (it.is_proved, it.accepted_at));
            let (index, _) = least_wanted.expect("there are many");
            self.incoming.remove(index);
        }
        SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(STALL_TIMEOUT))?;
        watch(
            &mut stream,
            registry,
            Source::FromPeer(self.incoming.vacant_key()),
        )?;
        self.incoming.insert(Incoming {
            stream,
            source,
            bytes: Vec::new(),
            accepted_at: now,
            is_proved: false,
            is_readable: false,
        });
        Ok(())
    }

    pub fn transmit(
        &mut self,
        now: Instant,
        node: &mut Node,
        registry: &Registry,
        message: Transmit,
    ) {
        let Transmit { to, channel, bytes } = message;
        let outgoing = self
            .outgoing
            .get_mut(&to)
            .expect("a node sends only to neighbours");
        let waited = |pause| outgoing.dialled_at.is_none_or(|at| now >= at + pause);
        let should_dial = match outgoing.stream {
            None => channel == Channel::Stream || waited(REDIAL_PAUSE),
            Some(_) => !outgoing.is_connected && waited(CONNECT_TIMEOUT),
        };
        if should_dial {
            outgoing.death_checks = 0;
            outgoing.dial(now, node, registry, to);
        }
        if channel == Channel::Datagram {
            // A datagram that cannot be sent is a lost one, and those are resent.
            let _ = self.datagrams.send_to(&bytes, outgoing.address);
        } else if outgoing.stream.is_some() && outgoing.backlog.len() < LARGEST_BACKLOG {
            outgoing.backlog.extend((bytes.len() as u32).to_be_bytes());
            outgoing.backlog.extend(bytes);
            if let Err(error) = outgoing.flush() {
                outgoing.fail(now, node, registry, to, &error);
            }
        }
    }
}

impl Outgoing {
    fn dial(&mut self, now: Instant, node: &mut Node, registry: &Registry, id: NodeId) {
        (self.dialled_at, self.is_connected) = (Some(now), false);
        self.backlog.clear();
        let stream = TcpStream::connect(self.address).and_then(|mut stream| {
            SockRef::from(&stream).set_tcp_user_timeout(Some(STALL_TIMEOUT))?;
            watch(&mut stream, registry, Source::ToPeer(id.0))?;
            Ok(stream)
        });
        match stream {
            Ok(stream) => self.stream = Some(stream),
            Err(error) => self.fail(now, node, registry, id, &error),
        }
    }

    fn take_event(&mut self, event: &Event) -> io::Result<()> {
        let Some(stream) = &self.stream else {
            return Ok(());
        };
        if let Some(error) = stream.take_error()? {
            return Err(error);
        }
        // Nothing is ever sent back, so whatever there is to read is the end.
        if event.is_readable() && !stream.peek(&mut [0]).is_err_and(|it| would_block(&it)) {
            return Err(ErrorKind::ConnectionReset.into());
        }
        self.is_connected |= stream.peer_addr().is_ok();
        self.flush()
    }

    fn flush(&mut self) -> io::Result<()> {
        match self.stream.as_ref().filter(|_| self.is_connected) {
            Some(stream) => write_some(stream, &mut self.backlog),
            None => Ok(()),
        }
    }

    fn fail(
        &mut self,
        now: Instant,
        node: &mut Node,
        registry: &Registry,
        id: NodeId,
        error: &io::Error,
    ) {
        self.stream = None;
        let had_lasted = self.dialled_at.is_some_and(|at| now >= at + REDIAL_PAUSE);
        if std::mem::take(&mut self.is_connected) && had_lasted {
            self.death_checks = DEATH_CHECKS;
        } else if error.kind() == ErrorKind::ConnectionRefused && self.death_checks > 0 {
            self.death_checks = 0;
            return node.peer_died(now, id);
        } else {
            self.death_checks = self.death_checks.saturating_sub(1);
        }
        if self.death_checks > 0 {
            self.dial(now, node, registry, id);
        }
    }
}

impl Incoming {
    /// Reads once, and hands over the frames that this completes. False if the stream is over.
    fn read(&mut self, now: Instant, node: &mut Node, buffer: &mut [u8]) -> bool {
        match self.stream.read(buffer) {
            Ok(length @ 1..) => self.bytes.extend_from_slice(&buffer[..length]),
            Err(error) if would_block(&error) => self.is_readable = false,
            Ok(0) | Err(_) => return false,
        }
        let mut rest = &self.bytes[..];
        while let Some((&length, body)) = rest.split_first_chunk() {
            let length = u32::from_be_bytes(length) as usize;
            if length > MAX_FRAME {
                return false;
            }
            let Some((frame, next)) = body.split_at_checked(length) else {
                break;
            };
            self.is_proved |= node.receive_from_peer(now, self.source, frame);
            if !self.is_proved {
                return false;
            }
            rest = next;
        }
        self.bytes.drain(..self.bytes.len() - rest.len());
        true
    }
}
