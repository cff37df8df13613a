//! The TCP streams between nodes.
//!
//! A node writes on the streams that it dials, and reads on those that it accepts. A dialled stream
//! also watches the neighbour: if it closes and a new one is refused, the process has ended.

use std::io::{self, ErrorKind, Read};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use mio::Registry;
use mio::event::Event;
use mio::net::TcpStream;
use socket2::{SockRef, TcpKeepalive};

use super::socket::{Source, register_stream, would_block, write_some};
use crate::election::NodeId;
use crate::node::{Channel, Node};
use crate::wire::peer::MAX_FRAME;

const REDIAL_PAUSE: Duration = Duration::from_millis(100);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A stream that moves nothing for this long is dropped. Digests mend what it was carrying.
const STALL_TIMEOUT: Duration = Duration::from_secs(5);
const LARGEST_BACKLOG: usize = 32 << 20;
/// A dying process may still accept a connection or two before its listener goes.
const DEATH_CHECKS: u8 = 3;

pub struct Outgoing {
    pub address: SocketAddr,
    stream: Option<TcpStream>,
    is_connected: bool,
    dialled_at: Option<Instant>,
    /// How many more times to dial at once, to learn whether the neighbour is dead.
    death_checks: u8,
    backlog: Vec<u8>,
}

pub struct Incoming {
    stream: TcpStream,
    source: SocketAddr,
    bytes: Vec<u8>,
    pub accepted_at: Instant,
    /// Whether a signed message has come on it.
    pub is_proved: bool,
    pub is_readable: bool,
}

impl Outgoing {
    pub fn new(address: SocketAddr) -> Self {
        Self {
            address,
            stream: None,
            is_connected: false,
            dialled_at: None,
            death_checks: 0,
            backlog: Vec::new(),
        }
    }

    /// Dials if there is no stream. One is kept even for datagrams, so as to see the neighbour die.
    pub fn keep_open(
        &mut self,
        now: Instant,
        node: &mut Node,
        registry: &Registry,
        (id, channel): (NodeId, Channel),
    ) {
        let waited = |pause| self.dialled_at.is_none_or(|at| now >= at + pause);
        let should_dial = match self.stream {
            None => channel == Channel::Stream || waited(REDIAL_PAUSE),
            Some(_) => !self.is_connected && waited(CONNECT_TIMEOUT),
        };
        if should_dial {
            self.death_checks = 0;
            self.dial(now, node, registry, id);
        }
    }

    pub fn send(&mut self, node: &mut Node, frame: &[u8]) -> io::Result<()> {
        let is_full = self.backlog.len() >= LARGEST_BACKLOG;
        node.over_limit.peer_backlog += u64::from(is_full);
        if self.stream.is_some() && !is_full {
            self.backlog.extend((frame.len() as u32).to_be_bytes());
            self.backlog.extend(frame);
        }
        self.flush()
    }

    fn dial(&mut self, now: Instant, node: &mut Node, registry: &Registry, id: NodeId) {
        (self.dialled_at, self.is_connected) = (Some(now), false);
        self.backlog.clear();
        let stream = TcpStream::connect(self.address).and_then(|mut stream| {
            SockRef::from(&stream).set_tcp_user_timeout(Some(STALL_TIMEOUT))?;
            register_stream(&mut stream, registry, Source::ToPeer(id.0))?;
            Ok(stream)
        });
        match stream {
            Ok(stream) => self.stream = Some(stream),
            Err(error) => self.fail(now, node, registry, id, &error),
        }
    }

    pub fn take_event(&mut self, event: &Event) -> io::Result<()> {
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

    pub fn fail(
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
    pub fn new(now: Instant, stream: TcpStream, source: SocketAddr) -> io::Result<Self> {
        SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(STALL_TIMEOUT))?;
        Ok(Self {
            stream,
            source,
            bytes: Vec::new(),
            accepted_at: now,
            is_proved: false,
            is_readable: false,
        })
    }

    /// Reads once, and hands over the frames that this completes. False if the stream is over.
    pub fn read(&mut self, now: Instant, node: &mut Node, buffer: &mut [u8]) -> bool {
        match self.stream.read(buffer) {
            Ok(length @ 1..) => self.bytes.extend_from_slice(&buffer[..length]),
            Err(error) if would_block(&error) => self.is_readable = false,
            Ok(0) | Err(_) => return false,
        }
        let mut rest = &self.bytes[..];
        while let Some((&length, body)) = rest.split_first_chunk() {
            let length = u32::from_be_bytes(length) as usize;
            if length > MAX_FRAME {
                node.over_limit.peer_message += 1;
                return false;
            }
            let Some((frame, next)) = body.split_at_checked(length) else {
                break;
            };
            self.is_proved |= node.receive_from_peer(now, self.source, frame).is_some();
            if !self.is_proved {
                return false;
            }
            rest = next;
        }
        self.bytes.drain(..self.bytes.len() - rest.len());
        true
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;
    use crate::node::Settings;

    #[test]
    fn what_waits_for_a_peer_is_bounded_and_the_rest_is_counted() {
        let (now, poll) = (Instant::now(), mio::Poll::new().unwrap());
        let mut node = Node::new(now, &Settings::alone(0), None);
        let peer = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut outgoing = Outgoing::new(peer.local_addr().unwrap());
        // It is never told that it has connected, so all that it is sent has to wait.
        outgoing.dial(now, &mut node, poll.registry(), NodeId(2));
        let frame = vec![0; MAX_FRAME - size_of::<u32>()];
        for _ in 0..LARGEST_BACKLOG / MAX_FRAME + 3 {
            outgoing.send(&mut node, &frame).unwrap();
        }
        assert_eq!(outgoing.backlog.len(), LARGEST_BACKLOG);
        assert_eq!(node.over_limit.peer_backlog, 3);
    }
}
