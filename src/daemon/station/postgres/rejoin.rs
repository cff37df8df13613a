//! Makes a server that has a history of its own into a standby of its partner.

use anyhow::Context;
use tokio::process::Command;
use tokio::time::sleep;

use tracing::{info, warn};

use super::{DATA, FORKED, Lineage, POLL, Postgres, REWRITING, STANDBY_SIGNAL, connect, lineage};

use crate::daemon::station::server::{Progress, finish};

/// What initdb makes has an oid below 16384.
const HAS_USERS_ROLES: &str = "SELECT EXISTS (SELECT FROM pg_roles WHERE oid >= 16384)";
const HAS_USERS_OBJECTS: &str = "SELECT EXISTS (SELECT FROM pg_class WHERE oid >= 16384 AND relkind NOT IN ('i', 't')
        AND oid::regclass::text NOT IN ('greylag.journal', 'greylag.fed'))
    OR EXISTS (SELECT FROM pg_proc WHERE oid >= 16384) OR EXISTS (SELECT FROM pg_largeobject_metadata)";

impl Postgres {
    pub(super) async fn rejoin(&mut self, progress: &mut Progress) -> anyhow::Result<()> {
        progress.changing("waiting for the partner's server");
        self.home.stop().await;
        let theirs = loop {
            match self.partner_lineage().await {
                Some(lineage) => break lineage,
                None => sleep(POLL * 4).await,
            }
        };
        let mut own = None;
        if !self.has(DATA) {
            // Were the partner to die now, an empty database must not take the place of its own.
            self.home.write(REWRITING, "")?;
        } else if !self.has(REWRITING) {
            progress.changing("saving what only this side holds");
            own = self
                .save()
                .await
                .context("cannot save this side's data, so it is left as it is")?;
        }
        // Two that were promoted apart may have the same timeline, which a rewind takes for no fork.
        let may_rewind =
            own.is_some_and(|own| own.system == theirs.system && own.timeline != theirs.timeline);
        if !(may_rewind && self.rewind(progress).await?) {
            progress.changing("taking a base backup");
            let mut backup = self.command("pg_basebackup");
            backup.args(["--checkpoint=fast", "--dbname", &self.partner_conninfo()]);
            self.replace_data(backup)
                .await
                .context("cannot take a base backup")?;
            info!("postgres: rejoined by a base backup");
        }
        self.home.write(STANDBY_SIGNAL, "")?;
        self.unmark(FORKED)?;
        Ok(self.unmark(REWRITING)?)
    }

    /// False if it failed, which leaves the data of no use.
    async fn rewind(&mut self, progress: &mut Progress) -> anyhow::Result<bool> {
        progress.changing("rewinding");
        self.home.write(REWRITING, "")?;
        let mut rewind = self.command("pg_rewind");
        let outcome = finish(rewind.args([
            "--target-pgdata",
            DATA,
            "--source-server",
            &self.partner_conninfo(),
        ]))
        .await;
        match &outcome {
            Ok(_) => info!("postgres: rejoined by a rewind"),
            Err(error) => warn!("postgres: cannot rewind: {error}"),
        }
        Ok(outcome.is_ok())
    }

    /// Dumps what users have made, and leaves the server cleanly stopped. The journal needs no
    /// dump: all of it is in the two machines' own files, and is fed again.
    async fn save(&mut self) -> anyhow::Result<Option<Lineage>> {
        self.is_closed = true;
        let (client, password) = self
            .start(&[
                "listen_addresses=127.0.0.1",
                "default_transaction_read_only=on",
            ])
            .await?;
        let own = lineage(&client).await?;
        if client.query_one(HAS_USERS_ROLES, &[]).await?.get(0) {
            let mut dump = self.command("pg_dumpall");
            dump.arg("--globals-only");
            self.dump(dump, &password, "roles.sql").await?;
        }
        let databases = client
            .query(
                "SELECT datname::text, oid FROM pg_database WHERE datallowconn",
                &[],
            )
            .await?;
        for (name, oid) in databases
            .iter()
            .map(|it| (it.get::<_, &str>(0), it.get::<_, u32>(1)))
        {
            let database = connect(&password, self.local(), name).await?;
            if database.query_one(HAS_USERS_OBJECTS, &[]).await?.get(0) {
                let mut dump = self.command("pg_dump");
                dump.args([
                    "--format=custom",
                    "--exclude-table=greylag.journal",
                    "--exclude-table=greylag.fed",
                ])
                .env("PGDATABASE", name);
                self.dump(dump, &password, &format!("{oid}.dump")).await?;
            }
        }
        self.home.stop().await;
        Ok(own)
    }

    /// A rejoin may be tried many times, but each fork is saved once.
    async fn dump(&self, mut command: Command, password: &str, suffix: &str) -> anyhow::Result<()> {
        const UNFINISHED: &str = "saving";
        let file = self.path(&format!(
            "saved-{}-{suffix}",
            self.home.read(FORKED).parse::<i64>().unwrap_or_default()
        ));
        if !file.exists() {
            command.args(["--host=127.0.0.1", "--file", UNFINISHED]);
            finish(
                command
                    .env("PGPORT", self.home.port.to_string())
                    .env("PGPASSWORD", password),
            )
            .await?;
            std::fs::rename(self.path(UNFINISHED), &file)?;
            warn!(
                "postgres: saved this side's data in {}, before following the partner",
                file.display()
            );
        }
        Ok(())
    }
}
