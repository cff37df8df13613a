//! The TCP connections to switches and to a relayed controller, read in turn so that none can starve the rest.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Context;
use mio::Registry;
use mio::event::Event;
use mio::net::TcpStream;
use rustls::{ClientConnection, Connection, ServerConnection};

use super::Plan;
use super::socket::{Acceptor, Source, register_stream, would_block};
use super::switch_stream::SwitchStream;
use super::tls::SwitchTls;
use crate::node::{Admission, ConnectionId, Node};

/// What one connection may have read in its turn.
const BATCH_BYTES: usize = 64 << 10;
const ACCEPTS_PER_TURN: usize = 64;
/// How long our HELLO waits for a caller to speak first, as switches do. Mininet probes the port with
/// telnet, and hangs if that prints the byte 1, which a HELLO has.
const FIRST_WORD: Duration = Duration::from_millis(100);
const IS_SOUND: &str = "the settings of TLS are the library's defaults";

struct Socket {
    stream: SwitchStream,
    /// Whether it is waiting for its turn.
    is_queued: bool,
    /// The end has been signalled, so a short read no longer means that there is nothing more.
    is_ending: bool,
    /// Nothing is written until then, or until it has spoken.
    quiet_until: Option<Instant>,
}

/// What one connection's turn came to.
pub struct Turn {
    pub flows: u64,
    /// When its bytes were first seen to be waiting.
    pub since: Instant,
}

pub struct SwitchSockets {
    pub acceptor: Acceptor,
    tls: Option<SwitchTls>,
    listens_with_tls: bool,
    /// By [`ConnectionId`].
    sockets: Vec<Option<Socket>>,
    readable: VecDeque<(ConnectionId, Instant)>,
    /// Those that have bytes waiting, which the node has no room for.
    paused: Vec<(ConnectionId, Instant)>,
    /// Those that were accepted lately, and when to greet each in any case.
    ungreeted: VecDeque<(ConnectionId, Instant)>,
    buffer: Box<[u8]>,
}

impl SwitchSockets {
    pub fn new(plan: &Plan, registry: &Registry) -> anyhow::Result<Self> {
        let acceptor = Acceptor::new(plan.openflow, plan, registry, Source::SwitchListener);
        Ok(Self {
            acceptor: acceptor
                .with_context(|| format!("cannot listen for switches on {}", plan.openflow))?,
            tls: None,
            listens_with_tls: false,
            sockets: Vec::new(),
            readable: VecDeque::new(),
            paused: Vec::new(),
            ungreeted: VecDeque::new(),
            buffer: vec![0; BATCH_BYTES].into(),
        })
    }

    /// Connections that are open stay as they are.
    pub fn follow_plan(&mut self, plan: &Plan) {
        (self.tls, self.listens_with_tls) = (plan.tls.switches.clone(), plan.is_openflow_tls);
    }

    pub fn accept(&mut self, now: Instant, node: &mut Node, registry: &Registry) {
        self.greet_the_silent(now, node);
        for _ in 0..ACCEPTS_PER_TURN {
            let admission = node.admission(now);
            let accepted = (admission != Admission::Soon).then(|| self.acceptor.accept());
            let Some((stream, remote)) = accepted.flatten() else {
                return;
            };
            if let Admission::Instead(oldest) = admission {
                node.over_limit.handshakes += 1;
                node.refuse(
                    now,
                    oldest,
                    "it has not finished its handshake, and others wait",
                );
                self.remove(now, node, oldest);
            }
            let id = node.connected(now, remote.to_string());
            let tls = self.tls.as_ref().filter(|_| self.listens_with_tls);
            let tls = tls.map(|it| {
                ServerConnection::new(it.listening.clone())
                    .expect(IS_SOUND)
                    .into()
            });
            let is_plain = tls.is_none();
            self.adopt(now, node, registry, id, Ok(stream), tls);
            if let Some(Some(socket)) = self.sockets.get_mut(id.0).filter(|_| is_plain) {
                socket.quiet_until = Some(now + FIRST_WORD);
                self.ungreeted.push_back((id, now + FIRST_WORD));
            }
        }
    }

    fn greet_the_silent(&mut self, now: Instant, node: &mut Node) {
        while let Some(&(id, _)) = self.ungreeted.front().filter(|&&(_, at)| now >= at) {
            self.ungreeted.pop_front();
            if let Some(socket) = &mut self.sockets[id.0] {
                // The id may be a later connection's by now.
                socket.quiet_until.take_if(|at| now >= *at);
                self.write(now, node, id);
            }
        }
    }

    pub fn dial(
        &mut self,
        now: Instant,
        node: &mut Node,
        registry: &Registry,
        (id, address): (ConnectionId, SocketAddr),
    ) {
        let tls = match &self.tls {
            _ if !node.is_dial_tls(id) => None,
            Some(tls) => Some(
                ClientConnection::new(tls.dialling.clone(), address.ip().into())
                    .expect(IS_SOUND)
                    .into(),
            ),
            None => {
                node.refuse(
                    now,
                    id,
                    "it is dialled with TLS, and this node's file has no [tls]",
                );
                return node.disconnected(now, id);
            }
        };
        self.adopt(now, node, registry, id, TcpStream::connect(address), tls);
    }

    fn adopt(
        &mut self,
        now: Instant,
        node: &mut Node,
        registry: &Registry,
        id: ConnectionId,
        stream: io::Result<TcpStream>,
        tls: Option<Connection>,
    ) {
        let registered = |mut stream| {
            register_stream(&mut stream, registry, Source::Switch(id.0)).map(|()| stream)
        };
        let Ok(tcp) = stream.and_then(registered) else {
            return node.disconnected(now, id);
        };
        if self.sockets.len() <= id.0 {
            self.sockets.resize_with(id.0 + 1, || None);
        }
        self.sockets[id.0] = Some(Socket {
            stream: SwitchStream {
                tcp,
                tls: tls.map(Box::new),
            },
            is_queued: false,
            is_ending: false,
            quiet_until: None,
        });
    }

    pub fn take_event(&mut self, now: Instant, node: &mut Node, id: ConnectionId, event: &Event) {
        let Some(socket) = &mut self.sockets[id.0] else {
            return;
        };
        socket.is_ending |= event.is_read_closed() || event.is_error();
        if (event.is_readable() || socket.is_ending) && !socket.is_queued {
            socket.is_queued = true;
            self.readable.push_back((id, now));
        }
        if event.is_writable() {
            self.write(now, node, id);
        }
    }

    /// Queues the paused connections that the node has room for again.
    pub fn resume(&mut self, node: &Node) {
        self.readable.extend(
            self.paused
                .extract_if(.., |&mut (id, _)| !node.is_paused(id)),
        );
    }

    pub fn has_readable(&self) -> bool {
        !self.readable.is_empty()
    }

    /// Gives the next connection its turn.
    pub fn read_next(&mut self, now: Instant, node: &mut Node) -> Option<Turn> {
        let (id, since) = self.readable.pop_front()?;
        if node.is_paused(id) {
            self.paused.push((id, since));
            return Some(Turn { flows: 0, since });
        }
        let socket = self.sockets[id.0].as_mut().expect("closing unqueues");
        let mut flows = 0;
        match socket.stream.read(&mut self.buffer) {
            Ok(length @ 1..) => {
                socket.quiet_until = None;
                socket.is_queued = length == BATCH_BYTES || socket.is_ending;
                if socket.is_queued {
                    self.readable.push_back((id, now));
                }
                flows = node.receive(now, id, &self.buffer[..length]);
            }
            Err(error) if would_block(&error) => {
                socket.is_queued = false;
                // What TLS had no room for during its handshake.
                self.write(now, node, id);
            }
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                node.refuse(now, id, format_args!("TLS failed ({error}); both ends need `ssl:`, and certificates from each other's CA"));
                self.remove(now, node, id);
            }
            Ok(0) | Err(_) => self.remove(now, node, id),
        }
        Some(Turn { flows, since })
    }

    pub fn write(&mut self, now: Instant, node: &mut Node, id: ConnectionId) {
        if let Some(socket) = &mut self.sockets[id.0]
            && socket.quiet_until.is_none()
            && socket.stream.write_some(node.outbox(id)).is_err()
        {
            self.remove(now, node, id);
        }
    }

    pub fn close(&mut self, now: Instant, node: &mut Node, id: ConnectionId) {
        self.write(now, node, id);
        if let Some(socket) = &mut self.sockets[id.0] {
            // Closing on unread bytes would reset the connection, and could lose our last words.
            let _ = socket.stream.read(&mut self.buffer);
            self.remove(now, node, id);
        }
    }

    fn remove(&mut self, now: Instant, node: &mut Node, id: ConnectionId) {
        self.sockets[id.0] = None;
        self.readable.retain(|&(queued, _)| queued != id);
        self.paused.retain(|&(queued, _)| queued != id);
        node.disconnected(now, id);
    }
}
