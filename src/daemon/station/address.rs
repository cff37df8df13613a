//! Holds the virtual address while this machine leads, and tells the network so.

use std::io::ErrorKind;
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context, ensure};
use nix::errno::Errno;
use nix::ifaddrs::getifaddrs;
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockType, sendto, socket};
use rtnetlink::packet_route::address::{AddressAttribute, CacheInfo};
use rtnetlink::{AddressMessageBuilder, Error};
use tokio::sync::watch::Receiver;
use tokio::time::{Instant, sleep};

use super::checks::index_of;
use crate::daemon::event_loop::Handle;
use crate::daemon::fleet::StationConfig;
use crate::station::{ADDRESS, Mode, Service};
use crate::wire::frame::Mac;
use crate::wire::vrrp::gratuitous_arp;

/// The kernel removes the address by itself if the daemon stops renewing it.
const LIFETIME_SECONDS: u32 = 2;
const RENEWAL: Duration = Duration::from_millis(250);
/// A machine whose daemon was killed answers ARP until then, and a host may believe it.
const ANNOUNCING: Duration = Duration::from_secs(5);

pub struct Address {
    netlink: rtnetlink::Handle,
    frames: OwnedFd,
    interface: String,
    vip: Ipv4Addr,
    prefix_length: u8,
}

/// Open it before any other socket. A killed process's are closed from the last to the first, and
/// this one takes some 10 ms, for which the partner would not see the others close.
pub fn frame_socket() -> nix::Result<OwnedFd> {
    socket(
        AddressFamily::Packet,
        SockType::Raw,
        SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK,
        None,
    )
}

impl Address {
    /// Removes the address, which an earlier run may have left.
    pub async fn open(config: &StationConfig, frames: OwnedFd) -> anyhow::Result<Self> {
        let (connection, netlink, _) = rtnetlink::new_connection()?;
        tokio::spawn(connection);

        let address = Self {
            netlink,
            frames,
            interface: config.interface.clone(),
            vip: config.vip,
            prefix_length: config.prefix_length,
        };
        address.remove().await?;
        Ok(address)
    }

    pub fn netlink(&self) -> rtnetlink::Handle {
        self.netlink.clone()
    }

    pub async fn follow(
        self,
        node: Handle,
        mut mode: Receiver<Mode>,
        mut announcements: Receiver<()>,
    ) -> Option<()> {
        let mut announce_until = Instant::now();
        loop {
            let wanted = *mode.borrow_and_update();
            let outcome = match wanted {
                Mode::Active => self.add(Instant::now() < announce_until).await,
                Mode::Standby => self.remove().await,
            };
            let service = outcome.map_or_else(
                |it| Service::Failed(format!("{it:#}")),
                |()| Service::Running(wanted),
            );
            // This also stops the renewals while the node is stuck.
            node.tell_station(move |it| it.set_service(ADDRESS, service))
                .await?;
            tokio::select! {
                () = sleep(RENEWAL) => continue,
                changed = mode.changed() => changed.ok()?,
                changed = announcements.changed() => changed.ok()?,
            }
            announce_until = Instant::now() + ANNOUNCING;
        }
    }

    async fn add(&self, announce: bool) -> anyhow::Result<()> {
        let index = index_of(&self.interface)?;
        let mut request = self
            .netlink
            .address()
            .add(index, self.vip.into(), self.prefix_length);
        let mut lifetime = CacheInfo::default();
        (lifetime.ifa_valid, lifetime.ifa_preferred) = (LIFETIME_SECONDS, LIFETIME_SECONDS);
        request
            .message_mut()
            .attributes
            .push(AddressAttribute::CacheInfo(lifetime));
        request
            .replace()
            .execute()
            .await
            .context("cannot add the vip")?;
        if announce {
            self.announce()?;
        }
        Ok(())
    }

    fn announce(&self) -> anyhow::Result<()> {
        let entries = getifaddrs()?.filter(|it| it.interface_name == self.interface);
        for link in entries.filter_map(|it| it.address?.as_link_addr().copied()) {
            let frame = gratuitous_arp(Mac(link.addr().unwrap_or_default()), self.vip);
            // It is sent again at each renewal.
            let _ = sendto(self.frames.as_raw_fd(), &frame, &link, MsgFlags::empty());
        }
        Ok(())
    }

    async fn remove(&self) -> anyhow::Result<()> {
        let message = AddressMessageBuilder::<Ipv4Addr>::new().index(index_of(&self.interface)?);
        let message = message.address(self.vip, self.prefix_length).build();
        match self.netlink.address().del(message).execute().await {
            Err(Error::NetlinkError(it)) if -it.raw_code() == Errno::EADDRNOTAVAIL as i32 => Ok(()),
            Err(Error::NetlinkError(it)) => {
                let error = it.to_io();
                ensure!(
                    error.kind() != ErrorKind::PermissionDenied,
                    "a station needs CAP_NET_ADMIN; run as root or grant it"
                );
                Err(error).context("cannot remove the vip")
            }
            outcome => Ok(outcome?),
        }
    }
}
