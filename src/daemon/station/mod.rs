//! A ground station's machine: its address, adverts, checks, journal and databases.

mod address;
mod adverts;
mod checks;
pub mod journal;
mod postgres;
mod redis;
pub mod server;

use std::net::IpAddr;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use mio::Registry;
use tokio::runtime::Runtime;
use tokio::sync::watch;
use tracing::warn;

use self::address::Address;
use self::adverts::Adverts;
use self::checks::Change;
use self::journal::{Input, Store};
use self::postgres::Postgres;
use self::redis::Redis;
use super::event_loop::Handle;
use super::fleet::StationConfig;
use super::side_thread;
use crate::election::NodeId;
use crate::node::{Node, tiebreak};
use crate::station::{self, ADDRESS, JOURNAL, Mode, Output, State};
use crate::wire::peer::Key;
use crate::wire::peer::proto::station_message::Content;
use crate::wire::vrrp::Advert;

const LAST_NOTIFY_LIMIT: Duration = Duration::from_secs(10);

/// A machine's station table, with what its partner's says of where to find it.
#[derive(Clone, Debug, PartialEq)]
pub struct StationPlan {
    pub config: StationConfig,
    pub partner: Option<(IpAddr, StationConfig)>,
}

/// All that has been opened and checked, and has yet to run.
pub struct Parts {
    config: StationConfig,
    frames: OwnedFd,
    store: Store,
    journal_path: PathBuf,
    postgres: Option<Postgres>,
    redis: Option<Redis>,
    address_mode: watch::Receiver<Mode>,
    servers_mode: watch::Receiver<Mode>,
    announcements: watch::Receiver<()>,
    changes: tokio::sync::mpsc::UnboundedReceiver<Change>,
    inputs: mpsc::Receiver<Input>,
}

/// The event loop's end of the station.
pub struct Controls {
    adverts: Adverts,
    address_mode: watch::Sender<Mode>,
    /// The servers run for as long as this is kept.
    servers_mode: Option<watch::Sender<Mode>>,
    announcements: watch::Sender<()>,
    changes: tokio::sync::mpsc::UnboundedSender<Change>,
    journal: mpsc::Sender<Input>,
}

/// What goes on after the node has ended. Each channel closes when its part is done.
pub struct Ending {
    has_notified: mpsc::Receiver<()>,
    have_servers_stopped: mpsc::Receiver<()>,
}

impl Ending {
    /// Once the daemon has exited, systemd kills whatever it has left running.
    pub fn wait(self) {
        let _ = self.has_notified.recv_timeout(LAST_NOTIFY_LIMIT);
        let _ = self.have_servers_stopped.recv_timeout(server::STOP_LIMIT);
    }
}

/// Fails, naming the fix, if a privilege, an interface or a program is missing.
pub fn open(
    plan: &StationPlan,
    id: NodeId,
    key: &Key,
    folder: &Path,
) -> anyhow::Result<(station::Settings, Controls, Parts)> {
    let config = plan.config.clone();
    let adverts = Adverts::open(&config)?;
    let frames = address::frame_socket()?;
    checks::verify(&config)?;
    let journal_path = folder.join(journal::FILE);
    let store = Store::open(&journal_path)?;
    let (postgres, redis) = (
        Postgres::open(plan, key, folder)?,
        Redis::open(plan, key, folder)?,
    );

    let databases = [
        postgres.as_ref().map(|_| postgres::NAME),
        redis.as_ref().map(|_| redis::NAME),
    ];
    let settings = station::Settings {
        partner: config.partner.map(|it| it.0),
        advert: Advert {
            vrid: config.vrid,
            priority: config.priority,
            interval: config.advert_interval,
            addresses: vec![config.vip],
        },
        switches: config.switches.clone(),
        services: databases
            .into_iter()
            .flatten()
            .chain([ADDRESS])
            .map(String::from)
            .collect(),
        checks: checks::names(&config).chain([JOURNAL.to_owned()]).collect(),
        freshness: store.newest()?,
        tiebreak: config
            .partner
            .map_or(adverts.source.to_bits(), |_| tiebreak(id)),
    };
    let [address_mode, servers_mode] = [Mode::Standby; 2].map(watch::channel);
    let announcements = watch::channel(());
    let (changes, journal) = (tokio::sync::mpsc::unbounded_channel(), mpsc::channel());
    let controls = Controls {
        adverts,
        address_mode: address_mode.0,
        servers_mode: Some(servers_mode.0),
        announcements: announcements.0,
        changes: changes.0,
        journal: journal.0,
    };
    let parts = Parts {
        config,
        frames,
        store,
        journal_path,
        postgres,
        redis,
        address_mode: address_mode.1,
        servers_mode: servers_mode.1,
        announcements: announcements.1,
        changes: changes.1,
        inputs: journal.1,
    };
    Ok((settings, controls, parts))
}

/// The databases' passwords come from the fleet's key, and must outlast a change of it: their users
/// have them, and the two machines are not restarted together.
pub fn keep_passwords(plan: &StationPlan, old: &Key, folder: &Path) -> anyhow::Result<()> {
    let databases = [
        (postgres::NAME, &plan.config.postgres),
        (redis::NAME, &plan.config.redis),
    ];
    for (name, _) in databases.iter().filter(|(_, it)| it.is_some()) {
        let password = server::password(name, old, folder)?;
        super::state::replace(&server::password_file(name, folder), password.as_bytes())?;
    }
    Ok(())
}

/// Keeps a channel open until the task is done.
async fn holding(_open: mpsc::Sender<()>, task: impl Future) {
    task.await;
}

impl Parts {
    /// The address is kept on `side`. All that can be slow gets threads of its own.
    pub fn start(self, node: &Handle, side: &Runtime) -> anyhow::Result<Ending> {
        let address = side.block_on(Address::open(&self.config, self.frames))?;
        let netlink = address.netlink();
        side.spawn(address.follow(node.clone(), self.address_mode, self.announcements));
        journal::spawn(self.store, self.config.retention, self.inputs, node.clone())?;

        let services = side_thread::runtime()?;
        services.spawn(checks::track_interfaces(
            self.config.clone(),
            netlink,
            node.clone(),
        ));
        for check in self.config.checks {
            services.spawn(checks::repeat(check, node.clone()));
        }
        let (is_notifying, has_notified) = mpsc::channel();
        let task = checks::notify(self.config.notify, self.changes);
        services.spawn(holding(is_notifying, task));
        let (is_serving, have_servers_stopped) = mpsc::channel();
        if let Some(postgres) = self.postgres {
            let journal = Store::open_to_read(&self.journal_path)?;
            let task =
                server::supervise(postgres, journal, node.clone(), self.servers_mode.clone());
            services.spawn(holding(is_serving.clone(), task));
        }
        if let Some(redis) = self.redis {
            let journal = Store::open_to_read(&self.journal_path)?;
            let task = server::supervise(redis, journal, node.clone(), self.servers_mode);
            services.spawn(holding(is_serving, task));
        }
        side_thread::run("services", services)?;
        Ok(Ending {
            has_notified,
            have_servers_stopped,
        })
    }
}

impl Controls {
    pub fn register(&mut self, registry: &Registry) -> std::io::Result<()> {
        self.adverts.register(registry)
    }

    pub fn read_adverts(&mut self, now: Instant, node: &mut Node, is_ready: bool) {
        self.adverts.read(now, node, is_ready);
    }

    pub fn has_readable(&self) -> bool {
        self.adverts.is_readable
    }

    pub fn take_report(&self, from: NodeId, content: Content) {
        let _ = self.journal.send(Input::Message(from, content));
    }

    pub fn carry_out(&mut self, registry: &Registry, output: Output) {
        match output {
            Output::Changed { from, to, why } => {
                if from == State::Fault
                    && let Err(error) = self.adverts.reopen(registry)
                {
                    warn!("cannot speak VRRP: {error}");
                }
                if to.mode() != from.mode() {
                    for mode in [&self.address_mode].into_iter().chain(&self.servers_mode) {
                        mode.send_replace(to.mode());
                    }
                }
                let _ = self.changes.send(Change { from, to, why });
            }
            Output::Leaving => self.servers_mode = None,
            Output::Announce => self.announcements.send_replace(()),
            Output::Advert(advert) => self.adverts.send(&advert),
            Output::Mirror(partner) => _ = self.journal.send(Input::Mirror(partner.map(NodeId))),
        }
    }
}
