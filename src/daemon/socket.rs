//! What the switch sockets and the peer sockets share.

use std::io::{self, ErrorKind, Write};
use std::net::SocketAddr;

use mio::net::{TcpListener, TcpStream};
use mio::{Interest, Registry, Token};
use socket2::{Domain, Socket, Type};

use super::Plan;

/// What an event is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Waker,
    SwitchListener,
    Switch(usize),
    PeerDatagrams,
    PeerListener,
    FromPeer(usize),
    ToPeer(u16),
    Adverts,
}

const KIND_BITS: u32 = 3;

impl From<Source> for Token {
    fn from(source: Source) -> Self {
        let (kind, index) = match source {
            Source::Waker => (0, 0),
            Source::SwitchListener => (1, 0),
            Source::Switch(index) => (2, index),
            Source::PeerDatagrams => (3, 0),
            Source::PeerListener => (4, 0),
            Source::FromPeer(index) => (5, index),
            Source::ToPeer(id) => (6, id.into()),
            Source::Adverts => (7, 0),
        };
        Self(index << KIND_BITS | kind)
    }
}

impl From<Token> for Source {
    fn from(Token(token): Token) -> Self {
        let index = token >> KIND_BITS;
        match token % (1 << KIND_BITS) {
            1 => Self::SwitchListener,
            2 => Self::Switch(index),
            3 => Self::PeerDatagrams,
            4 => Self::PeerListener,
            5 => Self::FromPeer(index),
            6 => Self::ToPeer(index as u16),
            7 => Self::Adverts,
            _ => Self::Waker,
        }
    }
}

/// A non-blocking listener, with room for all of a large network's switches to connect at once.
/// With `may_be_absent`, the address need not be this machine's yet.
pub fn listen(address: SocketAddr, may_be_absent: bool) -> io::Result<std::net::TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.set_freebind_v4(may_be_absent)?;
    socket.bind(&address.into())?;
    socket.listen(4096)?;
    Ok(socket.into())
}

/// A listener whose waiting connections are not lost sight of when descriptors run out.
pub struct Acceptor {
    listener: TcpListener,
    pub is_ready: bool,
}

impl Acceptor {
    pub fn new(
        address: SocketAddr,
        plan: &Plan,
        registry: &Registry,
        source: Source,
    ) -> io::Result<Self> {
        let mut listener = TcpListener::from_std(listen(address, plan.is_vip(address))?);
        registry.register(&mut listener, source.into(), Interest::READABLE)?;
        Ok(Self {
            listener,
            is_ready: false,
        })
    }

    pub fn accept(&mut self) -> Option<(TcpStream, SocketAddr)> {
        let accepted = self.is_ready.then(|| self.listener.accept())?;
        self.is_ready = !accepted.as_ref().is_err_and(would_block);
        accepted.ok()
    }
}

/// Has a stream's events reported as `source`, and its writes sent at once.
pub fn register_stream(
    stream: &mut TcpStream,
    registry: &Registry,
    source: Source,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    registry.register(
        stream,
        source.into(),
        Interest::READABLE | Interest::WRITABLE,
    )
}

/// Writes what the socket will take, and removes that from `bytes`.
pub fn write_some(mut stream: &TcpStream, bytes: &mut Vec<u8>) -> io::Result<()> {
    const KEPT_ROOM: usize = 256 << 10;
    if !bytes.is_empty() {
        match stream.write(bytes) {
            Ok(written) => drop(bytes.drain(..written)),
            Err(error) if would_block(&error) => {}
            Err(error) => return Err(error),
        }
        if bytes.is_empty() {
            bytes.shrink_to(KEPT_ROOM);
        }
    }
    Ok(())
}

pub fn would_block(error: &io::Error) -> bool {
    error.kind() == ErrorKind::WouldBlock
}
