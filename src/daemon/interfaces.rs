//! The interfaces on which a node hails its neighbours, by IPv6 link-local multicast.

use std::io;
use std::net::{Ipv6Addr, SocketAddr, SocketAddrV6};
use std::time::{Duration, Instant};

use anyhow::Context;
use mio::net::UdpSocket;
use nix::net::if_::if_nametoindex;
use tracing::{info, warn};

/// The last four bytes spell "glag".
const GROUP: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0x676c, 0x6167);
/// An interface that has just come up checks its address for a second or two before it may send.
const WARM_UP: Duration = Duration::from_secs(5);

struct Interface {
    name: String,
    index: u32,
    /// When it last sent a hail, unless its failure has been logged.
    worked_at: Option<Instant>,
}

pub struct Interfaces {
    interfaces: Vec<Interface>,
    port: u16,
}

impl Interfaces {
    pub fn join(names: &[String], socket: &UdpSocket) -> anyhow::Result<Self> {
        let interface = |name: &String| {
            let index = join(name, socket).with_context(|| {
                format!("cannot use interface {name:?}; `ip link` lists this machine's")
            })?;
            let (name, worked_at) = (name.clone(), Some(Instant::now()));
            anyhow::Ok(Interface {
                name,
                index,
                worked_at,
            })
        };
        if !names.is_empty() {
            socket.set_multicast_loop_v6(false)?;
        }
        Ok(Self {
            interfaces: names.iter().map(interface).collect::<Result<_, _>>()?,
            port: socket.local_addr()?.port(),
        })
    }

    /// Whether an address is that of a neighbour on one of these interfaces.
    pub fn lead_to(&self, source: SocketAddr) -> bool {
        let is_on = |source: SocketAddrV6| {
            self.interfaces
                .iter()
                .any(|it| it.index == source.scope_id())
        };
        matches!(source, SocketAddr::V6(source) if is_on(source))
    }

    pub fn hail(&mut self, now: Instant, socket: &UdpSocket, bytes: &[u8]) {
        for Interface {
            name,
            index,
            worked_at,
        } in &mut self.interfaces
        {
            let group = SocketAddrV6::new(GROUP, self.port, 0, *index);
            let Err(error) = socket.send_to(bytes, group.into()) else {
                if worked_at.replace(now).is_none() {
                    info!("interface {name} works again");
                }
                continue;
            };
            // A radio that was unplugged comes back with another index.
            if if_nametoindex(name.as_str()).is_ok_and(|it| it != *index) {
                let _ = socket.leave_multicast_v6(&GROUP, *index);
                *index = join(name, socket).unwrap_or(*index);
            }
            if worked_at.take_if(|at| now >= *at + WARM_UP).is_some() {
                warn!(
                    "cannot send on {name}, which must be up and have an IPv6 link-local address: {error}"
                );
            }
        }
    }
}

fn join(name: &str, socket: &UdpSocket) -> io::Result<u32> {
    let index = if_nametoindex(name)?;
    socket.join_multicast_v6(&GROUP, index)?;
    Ok(index)
}

/// A switch drops what does not fit without a word, so say it at the start.
pub fn warn_of_small_mtus(radios: &[String]) {
    const LABELLED_MTU: u32 = 1504;
    for name in radios {
        // Unlike /sys, this follows the network namespace.
        let text = std::fs::read_to_string(format!("/proc/sys/net/ipv6/conf/{name}/mtu"));
        let mtu = text.ok().and_then(|it| it.trim().parse::<u32>().ok());
        if let Some(mtu) = mtu.filter(|&it| it < LABELLED_MTU) {
            let most = mtu - 4;
            warn!(
                "radio {name} has an MTU of {mtu}, so hosts need one of {most} or less; or run `ip link set {name} mtu {LABELLED_MTU}`"
            );
        }
    }
}
