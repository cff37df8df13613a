//! Host routes to the other nodes of a mesh, kept in the kernel by netlink.
//!
//! They outlive the daemon, so that a master can still reach this platform's switch.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddrV6};
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::TryStreamExt;
use rtnetlink::packet_route::route::{
    RouteAddress, RouteAttribute, RouteHeader, RouteMessage, RouteProtocol,
};
use rtnetlink::{Error, Handle, RouteMessageBuilder};
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use tracing::warn;

use crate::node::Timing;

/// The letter g. A route with any other protocol is someone else's.
const PROTOCOL: RouteProtocol = RouteProtocol::Other(103);
/// Above the usual ones, so that a route made by hand comes first, and is never replaced.
const METRIC: u32 = 7653;
/// An earlier run's routes serve for so many echo intervals, while the node learns the mesh.
const INHERITED_INTERVALS: u32 = 30;
/// The kernel drops an interface's routes when it goes down, however briefly.
const SURVEY_PERIOD: Duration = Duration::from_secs(1);

/// The link-local address, with its interface, through which each address is reached.
pub type Table = BTreeMap<IpAddr, SocketAddrV6>;

pub struct Routing {
    pub wanted: watch::Receiver<Table>,
    pub timing: Timing,
}

pub struct Router {
    netlink: Handle,
    own: IpAddr,
    installed: BTreeMap<IpAddr, RouteMessage>,
    /// Those with this protocol that no run of this version would have made.
    strays: Vec<RouteMessage>,
    last_warning: String,
}

impl Router {
    /// Fails unless this machine can serve as a hop of the mesh.
    pub async fn new(own: IpAddr) -> anyhow::Result<Self> {
        const OR_ELSE: &str = "or set routes = false if another program routes";
        let setting = match own {
            IpAddr::V4(_) => "net.ipv4.ip_forward",
            IpAddr::V6(_) => "net.ipv6.conf.all.forwarding",
        };
        let forwards = std::fs::read_to_string(format!("/proc/sys/{}", setting.replace('.', "/")));
        ensure!(
            forwards
                .with_context(|| format!("cannot read {setting}"))?
                .trim()
                != "0",
            "this machine does not forward packets; run `sysctl {setting}=1`, {OR_ELSE}"
        );
        let (connection, netlink, _) = rtnetlink::new_connection()?;
        tokio::spawn(connection);
        // No route of ours leads to this node, so only the privilege is put to the test.
        let refusal = netlink.route().del(host_route(own).build()).execute().await;
        ensure!(
            !matches!(refusal, Err(Error::NetlinkError(it)) if it.to_io().kind() == ErrorKind::PermissionDenied),
            "changing routes needs CAP_NET_ADMIN; run as root or grant it, {OR_ELSE}"
        );
        let mut router = Self {
            netlink,
            own,
            installed: BTreeMap::new(),
            strays: Vec::new(),
            last_warning: String::new(),
        };
        router.survey().await.context("cannot read the routes")?;
        Ok(router)
    }

    pub async fn follow(mut self, Routing { mut wanted, timing }: Routing) {
        let inheritance_ends =
            Instant::now() + SURVEY_PERIOD.max(timing.echo_interval * INHERITED_INTERVALS);
        let mut surveys = interval_at(inheritance_ends, SURVEY_PERIOD);
        surveys.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = surveys.tick() => {
                    let surveyed = self.survey().await;
                    self.report("read the routes", surveyed);
                }
                Ok(()) = wanted.changed() => {}
            }
            let table = wanted.borrow_and_update().clone();
            self.install(&table).await;
            if Instant::now() >= inheritance_ends {
                self.remove_all_but(&table).await;
            }
        }
    }

    async fn survey(&mut self) -> Result<(), Error> {
        let every_family = RouteMessageBuilder::<IpAddr>::new().build();
        let mut routes = self.netlink.route().get(every_family).execute();
        (self.installed, self.strays) = Default::default();
        while let Some(route) = routes.try_next().await? {
            if route.header.protocol == PROTOCOL && route.header.table == RouteHeader::RT_TABLE_MAIN
            {
                match destination(&route).filter(|&it| covers(&route, &host_route(it).build())) {
                    Some(address) => self.strays.extend(self.installed.insert(address, route)),
                    None => self.strays.push(route),
                }
            }
        }
        Ok(())
    }

    async fn install(&mut self, table: &Table) {
        let own = self.own;
        for (&address, via) in table.iter().filter(|&(&it, _)| it != own) {
            let mut route = host_route(address).output_interface(via.scope_id());
            if own.is_ipv4() == address.is_ipv4() {
                route = route.pref_source(own).expect("the families match");
            }
            let route = route.gateway(IpAddr::V6(*via.ip()));
            let route = route.expect("either family may go by IPv6").build();
            let request = self.netlink.route().add(route.clone());
            let outcome = match self.installed.get(&address) {
                Some(installed) if covers(installed, &route) => continue,
                Some(_) => request.replace().execute().await,
                None => request.execute().await,
            };
            if outcome.is_ok() {
                self.installed.insert(address, route);
            }
            self.report(&format!("add a route via {via}"), outcome);
        }
    }

    async fn remove_all_but(&mut self, table: &Table) {
        let mut stale = std::mem::take(&mut self.strays);
        self.installed.retain(|address, route| {
            stale.extend((!table.contains_key(address)).then(|| route.clone()));
            table.contains_key(address)
        });
        for route in stale {
            // It fails only if the kernel was first, and the next survey tells.
            let _ = self.netlink.route().del(route).execute().await;
        }
    }

    /// A failure comes again with every survey, but is logged once.
    fn report(&mut self, what: &str, outcome: Result<(), Error>) {
        if let Err(error) = outcome {
            let warning = format!("cannot {what}: {error}");
            if warning != self.last_warning {
                warn!("{warning}");
                self.last_warning = warning;
            }
        }
    }
}

fn host_route(address: IpAddr) -> RouteMessageBuilder<IpAddr> {
    let length = if address.is_ipv4() { 32 } else { 128 };
    let route = RouteMessageBuilder::<IpAddr>::new()
        .protocol(PROTOCOL)
        .priority(METRIC);
    route
        .destination_prefix(address, length)
        .expect("the length is the family's")
}

fn destination(route: &RouteMessage) -> Option<IpAddr> {
    route
        .attributes
        .iter()
        .find_map(|attribute| match *attribute {
            RouteAttribute::Destination(RouteAddress::Inet(it)) => Some(it.into()),
            RouteAttribute::Destination(RouteAddress::Inet6(it)) => Some(it.into()),
            _ => None,
        })
}

/// Whether a route, to which the kernel adds attributes of its own, has all that was asked for.
fn covers(route: &RouteMessage, asked: &RouteMessage) -> bool {
    route.header.destination_prefix_length == asked.header.destination_prefix_length
        && asked
            .attributes
            .iter()
            .all(|it| route.attributes.contains(it))
}
