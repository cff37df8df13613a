//! PostgreSQL: a primary on the active machine, streaming to a standby on the other.

mod feed;
mod limits;
mod rejoin;

use std::convert::Infallible;
use std::fs;
use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{anyhow, ensure};
use nix::sys::signal::Signal;
use tokio::process::Command;
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, NoTls};

use super::StationPlan;
use super::journal::{Store, unix_ms};
use super::server::{ANSWER, Home, Kind, POLL, Progress, Supervised, finish};
use crate::station::Mode;
use crate::wire::peer::Key;

pub const NAME: &str = "postgres";
/// Were it named as the schema is, users' own tables would go there.
const USER: &str = "station";
const DATABASE: &str = "postgres";
/// One for each key that the fleet has had, newest first. The data may know only an old one.
const PASSWORDS: &str = "passwords";
const DATA: &str = "data";
const STANDBY_SIGNAL: &str = "data/standby.signal";
/// A folder that becomes `data` once it is whole.
const DRAFT: &str = "data.new";
/// Marks data that has taken writes of its own, or cannot follow the partner's for another reason.
/// It holds the time, which names the dumps.
const FORKED: &str = "forked";
/// Marks data that is being rewritten or fetched from the partner, and so must be neither started
/// nor made anew. Whatever was there has been saved.
const REWRITING: &str = "rewriting";
/// A standby that has not streamed from a working primary for this long never will.
const STREAMING_LIMIT: Duration = Duration::from_secs(15);

/// They go on the command line, since a rewind or a base backup copies the partner's files.
const SETTINGS: &[&str] = &[
    "unix_socket_directories=",
    "hot_standby=on",
    "wal_log_hints=on",
    "wal_keep_size=1GB",
    "wal_sender_timeout=5s",
    "wal_receiver_timeout=5s",
    "wal_retrieve_retry_interval=500ms",
    "log_checkpoints=off",
];

pub struct Postgres {
    home: Home,
    retention: Duration,
    /// Whether the running server was started only to be saved.
    is_closed: bool,
}

/// Which history a server is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Lineage {
    system: i64,
    timeline: i32,
}

/// Those of one major version, or else all, newest first.
fn debian_dirs(version: Option<u32>) -> Vec<PathBuf> {
    let root = Path::new("/usr/lib/postgresql");
    let installed = fs::read_dir(root).into_iter().flatten().flatten();
    let mut versions: Vec<u32> = installed
        .filter_map(|it| it.file_name().to_str()?.parse().ok())
        .filter(|&it| version.is_none_or(|wanted| it == wanted))
        .collect();
    versions.sort_by(|a, b| b.cmp(a));
    let dirs = versions.iter().map(|it| root.join(format!("{it}/bin")));
    dirs.collect()
}

fn has_code(error: &anyhow::Error, code: &SqlState) -> bool {
    error.downcast_ref().and_then(tokio_postgres::Error::code) == Some(code)
}

async fn connect(
    password: &str,
    (host, port): (IpAddr, u16),
    database: &str,
) -> anyhow::Result<Client> {
    let mut config = Config::new();
    config
        .hostaddr(host)
        .port(port)
        .user(USER)
        .password(password)
        .dbname(database);
    let (client, connection) = config
        .connect_timeout(Duration::from_secs(1))
        .connect(NoTls)
        .await?;
    tokio::spawn(connection);
    Ok(client)
}

async fn is_standby(client: &Client) -> anyhow::Result<bool> {
    Ok(client
        .query_one("SELECT pg_is_in_recovery()", &[])
        .await?
        .get(0))
}

/// A primary that is stopped ends the stream once its standby has everything. The standby then
/// waits to try again, and a promotion that came any sooner would sit out that wait.
async fn await_end_of_stream(client: &Client) -> anyhow::Result<()> {
    let query = "SELECT FROM pg_stat_activity WHERE wait_event = 'RecoveryRetrieveRetryInterval'";
    while client.query_opt(query, &[]).await?.is_none() {
        sleep(POLL / 5).await;
    }
    Ok(())
}

/// A primary's, as of its last checkpoint. `None` on a standby, or if it has made none on its timeline.
async fn lineage(client: &Client) -> anyhow::Result<Option<Lineage>> {
    let query = "SELECT system_identifier, timeline_id FROM pg_control_system(), pg_control_checkpoint()
        WHERE CASE WHEN pg_is_in_recovery() THEN false
        ELSE timeline_id = ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int END";
    let row = client.query_opt(query, &[]).await?;
    Ok(row.map(|it| Lineage {
        system: it.get(0),
        timeline: it.get(1),
    }))
}

impl Postgres {
    pub fn open(plan: &StationPlan, key: &Key, state_dir: &Path) -> anyhow::Result<Option<Self>> {
        let version = fs::read_to_string(state_dir.join(NAME).join(DATA).join("PG_VERSION"));
        let version = version.ok().and_then(|it| it.trim().parse().ok());
        let kind = Kind {
            name: NAME,
            config: |it| &it.postgres,
            programs: &[
                "postgres",
                "initdb",
                "pg_basebackup",
                "pg_controldata",
                "pg_rewind",
                "pg_dump",
                "pg_dumpall",
            ],
            usual_dirs: debian_dirs(version),
            package: version.map_or("postgresql".into(), |it| format!("postgresql-{it}")),
            stop_signal: Signal::SIGINT,
        };
        let Some(home) = Home::open(kind, plan, key, state_dir)? else {
            return Ok(None);
        };
        let Home { password, port, .. } = &home;
        let earlier = home.read(PASSWORDS);
        if earlier.lines().next() != Some(password) {
            home.write(PASSWORDS, &format!("{password}\n{earlier}"))?;
        }
        home.write("passfile", &format!("*:*:*:{USER}:{password}\n"))?;
        home.write(
            "pg_hba.conf",
            "host all all all scram-sha-256\nhost replication all all scram-sha-256\n",
        )?;
        home.write(
            "url",
            &format!(
                "postgresql://{USER}:{password}@{}:{port}/{DATABASE}\n",
                plan.config.vip
            ),
        )?;
        Ok(Some(Self {
            home,
            retention: plan.config.retention,
            is_closed: false,
        }))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.folder.join(name)
    }

    fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    fn local(&self) -> (IpAddr, u16) {
        (Ipv4Addr::LOCALHOST.into(), self.home.port)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.home.command(program);
        command
            .env("PGPASSFILE", self.path("passfile"))
            .env("PGUSER", USER)
            .env("PGCONNECT_TIMEOUT", "2");
        command
    }

    fn partner_conninfo(&self) -> String {
        let (host, port) = self.home.partner;
        format!(
            "host={host} port={port} dbname={DATABASE} user={USER} tcp_user_timeout=5000 keepalives_idle=2 keepalives_interval=1"
        )
    }

    /// Starts the server, unless it runs. Yields a connection, and the password that it took.
    async fn start(&mut self, settings: &[&str]) -> anyhow::Result<(Client, String)> {
        if !self.home.is_running() {
            let (port, rules) = (
                format!("port={}", self.home.port),
                format!("hba_file={}", self.path("pg_hba.conf").display()),
            );
            let mut command = self.command("postgres");
            command.args(["-D", DATA]);
            for setting in SETTINGS.iter().chain(settings).chain(&[&*port, &*rules]) {
                command.args(["-c", setting]);
            }
            if self.has(STANDBY_SIGNAL) {
                command.args(self.raised_limits().await?);
            }
            self.home.start(&mut command)?;
        }
        let (passwords, local) = (self.home.read(PASSWORDS), self.local());
        let with_any = || async {
            let mut last_error = anyhow!("the file {PASSWORDS} is empty");
            for password in passwords.lines() {
                match connect(password, local, DATABASE).await {
                    Ok(client) => return Ok((client, password.to_owned())),
                    Err(error) => last_error = error,
                }
            }
            Err(last_error)
        };
        let is_starting = |error: &_| has_code(error, &SqlState::CANNOT_CONNECT_NOW);
        self.home.connect(with_any, is_starting).await
    }

    /// Starts it for users. It is a standby if its folder says so.
    async fn start_open(&mut self) -> anyhow::Result<(Client, String)> {
        if self.is_closed {
            self.home.stop().await;
            self.is_closed = false;
        }
        let primary = format!("primary_conninfo={}", self.partner_conninfo());
        self.start(&["listen_addresses=*", &primary]).await
    }

    /// Has a program fill a new folder, and only then puts that in place of the data.
    async fn replace_data(&mut self, mut fill: Command) -> anyhow::Result<()> {
        self.remove_folder(DRAFT).await?;
        finish(fill.args(["--pgdata", DRAFT])).await?;
        if self.has(DATA) {
            self.home.write(REWRITING, "")?;
            self.remove_folder(DATA).await?;
        }
        Ok(fs::rename(self.path(DRAFT), self.path(DATA))?)
    }

    async fn remove_folder(&self, name: &str) -> std::io::Result<()> {
        match self.has(name) {
            true => tokio::fs::remove_dir_all(self.path(name)).await,
            false => Ok(()),
        }
    }

    fn mark_forked(&self) -> std::io::Result<()> {
        self.home.write(FORKED, &unix_ms().to_string())
    }

    fn unmark(&self, name: &str) -> std::io::Result<()> {
        match self.has(name) {
            true => fs::remove_file(self.path(name)),
            false => Ok(()),
        }
    }

    async fn partner_lineage(&self) -> Option<Lineage> {
        let ask = async {
            lineage(&connect(&self.home.password, self.home.partner, DATABASE).await?).await
        };
        timeout(ANSWER, ask).await.ok()?.ok()?
    }
}

impl Supervised for Postgres {
    const NAME: &str = NAME;

    async fn lead(
        &mut self,
        journal: &mut Store,
        progress: &mut Progress,
    ) -> anyhow::Result<Infallible> {
        ensure!(
            !self.has(REWRITING),
            "it was cut off while rejoining, and needs its partner's data"
        );
        if !self.has(STANDBY_SIGNAL) {
            self.mark_forked()?;
        }
        if !self.has(DATA) {
            progress.changing("making a new database");
            let mut initdb = self.command("initdb");
            initdb.args([
                "--username",
                USER,
                "--pwfile",
                PASSWORDS,
                "--auth=scram-sha-256",
                "--encoding=UTF8",
                "--no-locale",
            ]);
            self.replace_data(initdb).await?;
        }
        progress.changing("promoting");
        let (client, password) = self.start_open().await?;
        if self.home.ask(is_standby(&client)).await? {
            progress.catch_up(await_end_of_stream(&client)).await?;
            progress.changing("promoting");
            // No sooner: a standby that has never taken a connection could not be saved.
            self.mark_forked()?;
            self.home
                .ask(client.batch_execute("SELECT pg_promote(false)"))
                .await?;
            while self.home.ask(is_standby(&client)).await? {
                sleep(POLL / 5).await;
            }
        }
        if password != self.home.password {
            let change = format!("ALTER ROLE {USER} PASSWORD '{}'", self.home.password);
            self.home.ask(client.batch_execute(&change)).await?;
        }
        let mut feed = feed::Feed::new(self.retention);
        // The partner cannot be rewound to this timeline before there is a checkpoint on it.
        let (second, _) = self.start_open().await?;
        tokio::spawn(async move { second.batch_execute("CHECKPOINT").await });
        loop {
            let has_more = self.home.ask(feed.step(&client, journal)).await?;
            progress.running(Mode::Active);
            if !has_more {
                sleep(POLL).await;
            }
        }
    }

    async fn follow(&mut self, progress: &mut Progress) -> anyhow::Result<Infallible> {
        if self.has(FORKED) || self.has(REWRITING) || !self.has(DATA) {
            self.rejoin(progress).await?;
        }
        progress.changing("starting as a standby");
        let (client, _) = self.start_open().await?;
        let query = "SELECT pg_last_wal_replay_lsn()::text, pg_is_wal_replay_paused(),
            EXISTS (SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming')";
        let (mut give_up, mut replayed) = (Instant::now() + STREAMING_LIMIT, None::<String>);
        loop {
            let replay = self.home.ask(client.query_one(query, &[])).await?;
            let (is_paused, is_streaming): (bool, bool) = (replay.get(1), replay.get(2));
            if is_paused {
                self.home.stop().await;
                anyhow::bail!(
                    "its replay had paused, so it is restarted with the primary's limits"
                );
            }
            let has_advanced = std::mem::replace(&mut replayed, replay.get(0)) != replayed;
            match is_streaming {
                true => progress.running(Mode::Standby),
                false => progress.changing("waiting for the partner's server"),
            }
            if is_streaming || has_advanced || self.partner_lineage().await.is_none() {
                give_up = Instant::now() + STREAMING_LIMIT;
            } else if Instant::now() >= give_up {
                self.mark_forked()?;
                anyhow::bail!("it cannot stream from its partner, and will be rejoined");
            }
            sleep(POLL * 4).await;
        }
    }

    async fn stop(&mut self) {
        self.home.stop().await;
    }
}
