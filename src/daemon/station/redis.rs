//! Redis, which holds the last word on each subject of the journal, for readers.

use std::convert::Infallible;
use std::path::Path;

use nix::sys::signal::Signal;
use redis::{Client, InfoDict, cmd};
use tokio::time::sleep;

use super::StationPlan;
use super::journal::{Line, Store};
use super::server::{Home, Kind, POLL, Progress, Supervised};
use crate::station::Mode;
use crate::wire::peer::Key;

pub const NAME: &str = "redis";
const ENTRIES_PER_ROUND: u32 = 5000;

pub struct Redis(Home);

impl Redis {
    pub fn open(plan: &StationPlan, key: &Key, state_dir: &Path) -> anyhow::Result<Option<Self>> {
        let kind = Kind {
            name: NAME,
            config: |it| &it.redis,
            programs: &["redis-server"],
            usual_dirs: vec!["/usr/bin".into()],
            package: "redis-server",
            stop_signal: Signal::SIGTERM,
        };
        let Some(home) = Home::open(kind, plan, key, state_dir)? else {
            return Ok(None);
        };
        let Home {
            port,
            password,
            partner: (host, partner_port),
            ..
        } = &home;
        // It always starts as a replica and from its own file, since an empty master wipes its replica.
        let settings = format!(
            "port {port}\nrequirepass {password}\nmasterauth {password}\nreplicaof {host} {partner_port}\n\
             appendonly yes\nsave \"\"\nrepl-diskless-sync-delay 0\nrepl-timeout 5\nrepl-ping-replica-period 1\nloglevel warning\n"
        );
        home.write("redis.conf", &settings)?;
        home.write(
            "url",
            &format!("redis://default:{password}@{}:{port}\n", plan.config.vip),
        )?;
        Ok(Some(Self(home)))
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
        let home = &mut self.0;
        if !home.is_running() {
            progress.changing("starting");
            home.start(home.command("redis-server").arg("./redis.conf"))?;
        }
        let client = Client::open(format!(
            "redis://:{}@127.0.0.1:{}",
            home.password, home.port
        ))?;
        let loaded = || async {
            let mut connection = client.get_multiplexed_async_connection().await?;
            cmd("DBSIZE").exec_async(&mut connection).await?;
            Ok(connection)
        };
        let mut connection = home.connect(loaded).await?;
        let master = match mode {
            Mode::Active => ("NO".to_owned(), "ONE".to_owned()),
            Mode::Standby => (home.partner.0.to_string(), home.partner.1.to_string()),
        };
        home.ask(cmd("REPLICAOF").arg(master).exec_async(&mut connection))
            .await?;
        let mut fed = 0;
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
