//! The raw socket for VRRP adverts.

use std::io::{self, ErrorKind};
use std::net::Ipv4Addr;
use std::time::Instant;

use anyhow::{Context, anyhow};
use mio::net::UdpSocket;
use mio::{Interest, Registry};
use nix::ifaddrs::getifaddrs;
use nix::net::if_::if_nametoindex;
use socket2::{Domain, InterfaceIndexOrAddress, Socket, Type};

use super::checks::index_of;
use crate::daemon::fleet::StationConfig;
use crate::daemon::socket::Source;
use crate::node::Node;
use crate::wire::vrrp::{Advert, GROUP, PROTOCOL, TTL};

const ADVERTS_PER_TURN: usize = 64;
/// Network control, as keepalived marks its own.
const TYPE_OF_SERVICE: u32 = 0xc0;

pub struct Adverts {
    /// A raw socket is read and written as a datagram one is.
    socket: UdpSocket,
    config: StationConfig,
    pub source: Ipv4Addr,
    pub is_readable: bool,
}

impl Adverts {
    pub fn open(config: &StationConfig) -> anyhow::Result<Self> {
        let name = &config.interface;
        index_of(name)?;
        let addresses = getifaddrs()?.filter(|it| it.interface_name == *name);
        let source = addresses
            .filter_map(|it| Some(it.address?.as_sockaddr_in()?.ip()))
            .find(|&it| it != config.vip);
        let source = source.with_context(|| {
            format!("interface {name} needs an IPv4 address of its own, besides the vip; add one with `ip address add`")
        })?;
        let socket = Self::socket(config, source).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => {
                anyhow!("a station needs CAP_NET_RAW and CAP_NET_ADMIN; run as root or grant them")
            }
            _ => anyhow!("cannot speak VRRP on {name}: {error}"),
        })?;
        Ok(Self {
            socket: UdpSocket::from_std(socket.into()),
            config: config.clone(),
            source,
            is_readable: false,
        })
    }

    fn socket(config: &StationConfig, source: Ipv4Addr) -> io::Result<Socket> {
        let socket = Socket::new(Domain::IPV4, Type::RAW, Some(i32::from(PROTOCOL).into()))?;
        socket.set_nonblocking(true)?;
        socket.bind_device(Some(config.interface.as_bytes()))?;
        socket.set_tos_v4(TYPE_OF_SERVICE)?;
        if config.unicast_peer.is_some() {
            socket.set_ttl_v4(TTL.into())?;
            socket.set_freebind_v4(true)?;
            socket.bind(&std::net::SocketAddr::from((source, 0)).into())?;
        } else {
            socket.set_multicast_ttl_v4(TTL.into())?;
            socket.set_multicast_loop_v4(false)?;
            let index = if_nametoindex(config.interface.as_str())?;
            socket.join_multicast_v4_n(&GROUP, &InterfaceIndexOrAddress::Index(index))?;
        }
        Ok(socket)
    }

    /// Those of a Greylag partner's pair are never read.
    pub fn register(&mut self, registry: &Registry) -> io::Result<()> {
        match self.config.partner {
            Some(_) => Ok(()),
            None => registry.register(&mut self.socket, Source::Adverts.into(), Interest::READABLE),
        }
    }

    /// An interface that has been down may be a new one of the same name.
    pub fn reopen(&mut self, registry: &Registry) -> io::Result<()> {
        self.socket = UdpSocket::from_std(Self::socket(&self.config, self.source)?.into());
        self.register(registry)
    }

    pub fn read(&mut self, now: Instant, node: &mut Node, is_ready: bool) {
        self.is_readable |= is_ready;
        for _ in 0..ADVERTS_PER_TURN {
            if !self.is_readable {
                return;
            }
            let mut packet = [0; 1500];
            match self.socket.recv(&mut packet) {
                Ok(length) => node.receive_advert(now, self.source, &packet[..length]),
                Err(error) => self.is_readable = error.kind() != ErrorKind::WouldBlock,
            }
        }
    }

    pub fn send(&self, advert: &Advert) {
        let to = self.config.unicast_peer.unwrap_or(GROUP);
        let bytes = advert.encode(self.config.pseudo_header.then_some([self.source, to]));
        // Another follows within the interval.
        let _ = self.socket.send_to(&bytes, (to, 0).into());
    }
}
