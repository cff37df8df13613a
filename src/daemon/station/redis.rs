//! Redis, which holds the last word on each subject of the journal, for readers.

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use nix::sys::signal::Signal;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, InfoDict, cmd};
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::StationPlan;
use super::journal::{KINDS, Line, Store, unix_ms};
use super::server::{Home, Kind, POLL, Progress, Supervised};
use crate::station::Mode;
use crate::wire::peer::Key;

pub const NAME: &str = "redis";
const ENTRIES_PER_ROUND: u32 = 5000;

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

impl Redis {
    pub fn open(plan: &StationPlan, key: &Key, state_dir: &Path) -> anyhow::Result<Option<Self>> {
        let kind = Kind {
            name: NAME,
            config: |it| &it.redis,
            programs: &["redis-server"],
            usual_dirs: vec!["/usr/bin".into()],
            package: "redis-server",
            // It may refuse any other, and has written each change before answering.
            stop_signal: Signal::SIGKILL,
        };
        let Some(home) = Home::open(kind, plan, key, state_dir)? else {
            return Ok(None);
        };
        let Home { port, password, .. } = &home;
        // It starts as the replica of nothing: an empty master would wipe its replica, and a real
        // replica be wiped before it was saved.
        let settings = format!(
            "port {port}\nrequirepass {password}\nmasterauth {password}\nreplicaof 0.0.0.0 0\n\
             appendonly yes\nsave \"\"\nrepl-diskless-sync-delay 0\nrepl-timeout 5\nrepl-ping-replica-period 1\nloglevel warning\n"
        );
        home.write("redis.conf", &settings)?;
        home.write(
            "url",
            &format!("redis://default:{password}@{}:{port}\n", plan.config.vip),
        )?;
        Ok(Some(Self {
            home,
            is_saved: false,
        }))
    }

    /// Keeps a copy if there are users' own keys, which following the partner would replace.
    async fn save(&mut self, connection: &mut MultiplexedConnection) -> anyhow::Result<()> {
        let counts = redis::pipe()
            .exists(hashes())
            .cmd("INFO")
            .arg("keyspace")
            .clone();
        let (own, keyspace): (usize, String) =
            self.home.ask(counts.query_async(connection)).await?;
        let all = keyspace
            .split("keys=")
            .skip(1)
            .filter_map(|it| it.split(',').next()?.parse::<usize>().ok());
        if all.sum::<usize>() > own {
            cmd("SAVE").exec_async(connection).await?;
            let file = self
                .home
                .folder
                .join(format!("saved-{}.rdb", unix_ms(Duration::ZERO)));
            std::fs::rename(self.home.folder.join("dump.rdb"), &file)?;
            warn!(
                "redis: saved this side's keys in {}, before following the partner",
                file.display()
            );
        }
        Ok(())
    }
}

impl Supervised for Redis {
    const NAME: &str = NAME;

    async fn run(
        &mut self,
        mode: Mode,
        journal: &mut Store,
        progress: &mut Progress,
    ) -> anyhow::Result<Infallible> {
        let home = &mut self.home;
        if !home.is_running() {
            progress.changing("starting");
            home.start(home.command("redis-server").arg("./redis.conf"))?;
        }
        let client = Client::open(format!(
            "redis://:{}@127.0.0.1:{}",
            home.password, home.port
        ))?;
        let loaded = || async {
            let config = AsyncConnectionConfig::new().set_response_timeout(None);
            let mut connection = client
                .get_multiplexed_async_connection_with_config(&config)
                .await?;
            cmd("DBSIZE").exec_async(&mut connection).await?;
            Ok(connection)
        };
        let mut connection = home.connect(loaded).await?;
        if mode == Mode::Standby && !self.is_saved {
            progress.changing("saving what only this side holds");
            self.save(&mut connection).await?;
        }
        self.is_saved = mode == Mode::Standby;
        let home = &mut self.home;
        let master = match mode {
            Mode::Active => ("NO".to_owned(), "ONE".to_owned()),
            Mode::Standby => (home.partner.0.to_string(), home.partner.1.to_string()),
        };
        home.ask(cmd("REPLICAOF").arg(master).exec_async(&mut connection))
            .await?;
        let (mut fed, mut next_refill) = (0, Instant::now());
        loop {
            let info: InfoDict = home
                .ask(cmd("INFO").arg("replication").query_async(&mut connection))
                .await?;
            match mode == Mode::Active
                || info
                    .get::<String>("master_link_status")
                    .is_some_and(|it| it == "up")
            {
                true => progress.running(mode),
                false => progress.changing("waiting for the partner's server"),
            }
            if mode == Mode::Active {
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
                if !writes.is_empty() {
                    home.ask(writes.exec_async(&mut connection)).await?;
                }
            }
            sleep(POLL).await;
        }
    }
}
