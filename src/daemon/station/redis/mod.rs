//! Redis, which holds the last word on each subject of the journal, for readers.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use nix::sys::signal::Signal;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, InfoDict, RedisError, RedisResult, cmd};
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::StationPlan;
use super::journal::{KINDS, Line, Store, unix_ms};
use super::server::{ANSWER, HANDOVER_LIMIT, Home, Kind, POLL, Progress, Supervised};
use crate::station::Mode;
use crate::wire::peer::Key;

pub const NAME: &str = "redis";
const ENTRIES_PER_ROUND: u32 = 5000;
/// The master of a server that takes no writes, and keeps what it has.
const NOBODY: &str = "0.0.0.0 0";
const OFFSET: &str = "master_repl_offset";
/// The digest of the users' keys in the newest copy, and that copy's name.
const LAST_SAVED: &str = "last-saved";

/// The hashes are filled afresh this often, without what the journal has dropped.
const REFILL_PERIOD: Duration = Duration::from_secs(3600);

pub struct Redis {
    home: Home,
    /// Whether it has had nothing of its own since it was last saved.
    is_saved: bool,
}

fn hashes() -> Vec<String> {
    KINDS.iter().map(|kind| format!("greylag:{kind}")).collect()
}

async fn connect(password: &str, address: SocketAddr) -> anyhow::Result<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new().set_response_timeout(None);
    let mut connection = Client::open(format!("redis://:{password}@{address}"))?
        .get_multiplexed_async_connection_with_config(&config)
        .await?;
    // This fails until the data is loaded.
    cmd("DBSIZE").exec_async(&mut connection).await?;
    Ok(connection)
}

async fn replication(connection: &mut MultiplexedConnection) -> RedisResult<InfoDict> {
    cmd("INFO").arg("replication").query_async(connection).await
}

fn says(info: &InfoDict, field: &str, value: &str) -> bool {
    info.get::<String>(field).is_some_and(|it| it == value)
}

impl Redis {
    pub fn open(plan: &StationPlan, key: &Key, state_dir: &Path) -> anyhow::Result<Option<Self>> {
        let kind = Kind {
            name: NAME,
            config: |it| &it.redis,
            programs: &["redis-server"],
            usual_dirs: vec!["/usr/bin".into()],
            package: "redis-server".into(),
            // It may refuse any other, and has written each change before answering.
            stop_signal: Signal::SIGKILL,
        };
        let Some(home) = Home::open(kind, plan, key, state_dir)? else {
            return Ok(None);
        };
        let Home { port, password, .. } = &home;
        let reader = hex::encode(Sha256::digest(format!("reader {password}")));
        // It starts as the replica of nothing: an empty master would wipe its replica, and a real
        // replica be wiped before it was saved.
        let settings = format!(
            "port {port}\nrequirepass {password}\nmasterauth {password}\nreplicaof {NOBODY}\n\
             user reader on >{reader} ~* +@read +@connection +@transaction -@admin\n\
             appendonly yes\nappendfsync always\nsave \"\"\nrepl-diskless-sync-delay 0\nrepl-timeout 5\nrepl-ping-replica-period 1\nloglevel warning\n"
        );
        home.write("redis.conf", &settings)?;
        for (file, user, password) in [
            ("url", "default", password),
            ("reader-url", "reader", &reader),
        ] {
            let vip = plan.config.vip;
            home.write(file, &format!("redis://{user}:{password}@{vip}:{port}\n"))?;
        }
        Ok(Some(Self {
            home,
            is_saved: false,
        }))
    }

    /// Starts the server, unless it runs.
    async fn start(&mut self) -> anyhow::Result<MultiplexedConnection> {
        let home = &mut self.home;
        if !home.is_running() {
            home.start(home.command("redis-server").arg("./redis.conf"))?;
        }
        let (password, local) = (home.password.clone(), (Ipv4Addr::LOCALHOST, home.port));
        let is_loading = |error: &anyhow::Error| {
            let code = error.downcast_ref().and_then(RedisError::code);
            matches!(code, Some("LOADING" | "BUSY"))
        };
        home.connect(|| connect(&password, local.into()), is_loading)
            .await
    }

    async fn set_master(
        &mut self,
        connection: &mut MultiplexedConnection,
        master: &str,
    ) -> anyhow::Result<()> {
        let words: Vec<_> = master.split(' ').collect();
        self.home
            .ask(cmd("REPLICAOF").arg(words).exec_async(connection))
            .await
    }

    /// Refuses writes from now on, and leaves its replica time to take the last ones.
    async fn step_down(&mut self) -> anyhow::Result<MultiplexedConnection> {
        let mut connection = self.start().await?;
        self.set_master(&mut connection, NOBODY).await?;
        let give_up = Instant::now() + HANDOVER_LIMIT;
        loop {
            let info = self.home.ask(replication(&mut connection)).await?;
            if says(&info, "connected_slaves", "0") || Instant::now() >= give_up {
                return Ok(connection);
            }
            sleep(POLL / 5).await;
        }
    }

    /// How far the partner's server has got, if it answers and has that role.
    async fn partner_offset(&self, role: &str) -> Option<u64> {
        let ask = async {
            let partner = connect(&self.home.password, self.home.partner.into()).await;
            replication(&mut partner.ok()?).await.ok()
        };
        let info = timeout(ANSWER, ask).await.ok()??;
        info.get(OFFSET).filter(|_| says(&info, "role", role))
    }

    /// Until the partner's server has stepped down and this one has all its writes, or it is gone.
    async fn await_last_write(&self, connection: &mut MultiplexedConnection) -> anyhow::Result<()> {
        loop {
            let own = replication(connection).await?;
            let has_reached = |last| own.get::<u64>(OFFSET) >= Some(last);
            if !says(&own, "master_link_status", "up")
                || self.partner_offset("slave").await.is_some_and(has_reached)
            {
                return Ok(());
            }
            sleep(POLL / 5).await;
        }
    }

    /// Keeps a copy of users' own keys, which following the partner would replace, unless the last
    /// copy has the same.
    async fn save(&mut self, connection: &mut MultiplexedConnection) -> anyhow::Result<()> {
        let digest: Option<String> = cmd("EVAL")
            .arg(include_str!("digest.lua"))
            .arg(KINDS.len())
            .arg(hashes())
            .query_async(connection)
            .await?;
        let Some(digest) = digest else {
            return Ok(());
        };
        let (folder, last) = (&self.home.folder, self.home.read(LAST_SAVED));
        let is_same = |(saved, name)| saved == digest && folder.join(name).exists();
        if !last.split_once(' ').is_some_and(is_same) {
            cmd("SAVE").exec_async(connection).await?;
            let name = format!("saved-{}.rdb", unix_ms());
            std::fs::rename(folder.join("dump.rdb"), folder.join(&name))?;
            self.home.write(LAST_SAVED, &format!("{digest} {name}"))?;
            warn!(
                "redis: saved this side's keys in {}, before following the partner",
                folder.join(name).display()
            );
        }
        Ok(())
    }
}

impl Supervised for Redis {
    const NAME: &str = NAME;

    async fn lead(
        &mut self,
        journal: &mut Store,
        progress: &mut Progress,
    ) -> anyhow::Result<Infallible> {
        progress.changing("promoting");
        let mut connection = self.start().await?;
        progress
            .catch_up(self.await_last_write(&mut connection))
            .await?;
        self.is_saved = false;
        self.set_master(&mut connection, "NO ONE").await?;
        let (mut fed, mut next_refill) = (0, Instant::now());
        loop {
            let mut writes = redis::pipe();
            if Instant::now() >= next_refill {
                (fed, next_refill) = (0, Instant::now() + REFILL_PERIOD);
                writes.atomic().del(hashes());
            }
            for entry in journal.latest(fed, ENTRIES_PER_ROUND)? {
                fed = entry.row;
                let line = Line::from(entry);
                writes.hset(
                    format!("greylag:{}", line.kind),
                    &line.subject,
                    serde_json::to_string(&line)?,
                );
            }
            self.home
                .ask(writes.ping().exec_async(&mut connection))
                .await?;
            progress.running(Mode::Active);
            sleep(POLL).await;
        }
    }

    async fn follow(&mut self, progress: &mut Progress) -> anyhow::Result<Infallible> {
        if !self.is_saved {
            progress.changing("waiting for the partner's server");
            let mut connection = self.step_down().await?;
            // A save is slow, and needless if this machine leads after all.
            while self.partner_offset("master").await.is_none() {
                self.home.ask(replication(&mut connection)).await?;
                sleep(POLL).await;
            }
            progress.changing("saving what only this side holds");
            self.save(&mut connection).await?;
            self.is_saved = true;
        }
        progress.changing("starting as a replica");
        let (mut connection, (host, port)) = (self.start().await?, self.home.partner);
        self.set_master(&mut connection, &format!("{host} {port}"))
            .await?;
        loop {
            let info = self.home.ask(replication(&mut connection)).await?;
            match says(&info, "master_link_status", "up") {
                true => progress.running(Mode::Standby),
                false => progress.changing("waiting for the partner's server"),
            }
            sleep(POLL).await;
        }
    }

    async fn stop(&mut self) {
        if self.home.is_running() {
            let _ = timeout(HANDOVER_LIMIT, self.step_down()).await;
        }
        self.home.stop().await;
    }
}
