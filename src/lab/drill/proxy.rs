//! Proxies between nodes, which can go silent as a radio link does.

use std::io;
use std::net::SocketAddr;
use std::thread;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};

use super::process::Port;
use crate::election::NodeId;

/// Dropping it ends every proxy.
pub struct Proxies {
    runtime: Handle,
    isolated: watch::Sender<Option<NodeId>>,
    _stops_on_drop: oneshot::Sender<()>,
}

/// One node's way to one neighbour.
#[derive(Clone)]
struct Route {
    ends: [NodeId; 2],
    target: SocketAddr,
    isolated: watch::Receiver<Option<NodeId>>,
}

impl Proxies {
    pub fn start() -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build()?;
        let (stop, stopped) = oneshot::channel();
        let proxies = Self {
            runtime: runtime.handle().clone(),
            isolated: watch::Sender::new(None),
            _stops_on_drop: stop,
        };
        let thread = thread::Builder::new().name("proxies".into());
        thread.spawn(move || runtime.block_on(stopped))?;
        Ok(proxies)
    }

    /// Yields the address that stands, for the first of `ends`, for the second's `target`.
    pub fn add(&self, ends: [NodeId; 2], target: SocketAddr) -> anyhow::Result<SocketAddr> {
        let port = Port::reserve()?;
        let listener = std::net::TcpListener::bind(port.address)?;
        let socket = std::net::UdpSocket::bind(port.address)?;
        listener.set_nonblocking(true)?;
        socket.set_nonblocking(true)?;
        let route = Route {
            ends,
            target,
            isolated: self.isolated.subscribe(),
        };
        let _context = self.runtime.enter();
        tokio::spawn(route.clone().pass_datagrams(UdpSocket::from_std(socket)?));
        tokio::spawn(route.accept_streams(TcpListener::from_std(listener)?));
        Ok(port.address)
    }

    /// Cuts one node off from all the others, or none.
    pub fn isolate(&self, node: Option<NodeId>) {
        self.isolated.send_replace(node);
    }
}

impl Route {
    fn is_cut(&self) -> bool {
        let isolated = *self.isolated.borrow();
        isolated.is_some_and(|node| self.ends.contains(&node))
    }

    async fn mended(&mut self) -> io::Result<()> {
        while self.is_cut() {
            self.isolated.changed().await.map_err(io::Error::other)?;
        }
        Ok(())
    }

    async fn pass_datagrams(self, socket: UdpSocket) -> io::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let length = socket.recv(&mut buffer).await?;
            if !self.is_cut() {
                socket.send_to(&buffer[..length], self.target).await?;
            }
        }
    }

    async fn accept_streams(self, listener: TcpListener) -> io::Result<()> {
        loop {
            let (stream, _) = listener.accept().await?;
            tokio::spawn(self.clone().pass_stream(stream));
        }
    }

    /// Across a cut, both bytes and the end of the stream wait.
    async fn pass_stream(mut self, mut near: TcpStream) -> io::Result<()> {
        self.mended().await?;
        let mut far = TcpStream::connect(self.target).await?;
        near.set_nodelay(true)?;
        far.set_nodelay(true)?;
        let (mut outward, mut inward) = (vec![0; 16 << 10], vec![0; 16 << 10]);
        loop {
            let (read, bytes, to) = tokio::select! {
                read = near.read(&mut outward) => (read, &outward, &mut far),
                read = far.read(&mut inward) => (read, &inward, &mut near),
            };
            self.mended().await?;
            match read? {
                0 => return Ok(()),
                length => to.write_all(&bytes[..length]).await?,
            }
        }
    }
}
