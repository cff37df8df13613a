//! Makes a server that has a history of its own into a standby of its partner.

use std::time::Duration;

use anyhow::Context;
use tokio::time::sleep;
use tokio_postgres::Client;
use tracing::{info, warn};

use super::{DATA, FORKED, Lineage, POLL, Postgres, REWRITING, connect, lineage};
use crate::daemon::station::journal::unix_ms;
use crate::daemon::station::server::{Progress, finish};

const STANDBY_SIGNAL: &str = "data/standby.signal";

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
        if self.has(DATA) && !self.has(REWRITING) {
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
            Ok(()) => info!("postgres: rejoined by a rewind"),
            Err(error) => warn!("postgres: cannot rewind: {error}"),
        }
        Ok(outcome.is_ok())
    }

    /// Dumps each database that has users' own tables, and leaves the server cleanly stopped. The
    /// journal needs no dump: all of it is in the two machines' own files, and is fed again.
    async fn save(&mut self) -> anyhow::Result<Option<Lineage>> {
        self.is_closed = true;
        let client = self
            .start(&[
                "listen_addresses=127.0.0.1",
                "default_transaction_read_only=on",
            ])
            .await?;
        let own = lineage(&client).await?;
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
            if has_users_tables(&connect(&self.home.password, self.local(), name).await?).await? {
                let file = format!("saved-{}-{oid}.dump", unix_ms(Duration::ZERO));
                let mut dump = self.command("pg_dump");
                dump.args([
                    "--format=custom",
                    "--exclude-table=greylag.journal",
                    "--exclude-table=greylag.fed",
                    "--host=127.0.0.1",
                    "--file",
                    &file,
                ]);
                finish(
                    dump.env("PGPORT", self.home.port.to_string())
                        .env("PGDATABASE", name),
                )
                .await?;
                info!(
                    "postgres: saved database {name:?} in {}",
                    self.path(&file).display()
                );
            }
        }
        self.home.stop().await;
        Ok(own)
    }
}

async fn has_users_tables(client: &Client) -> anyhow::Result<bool> {
    let query = "SELECT EXISTS (SELECT FROM pg_stat_user_tables WHERE schemaname != 'greylag' OR relname NOT IN ('journal', 'fed'))";
    Ok(client.query_one(query, &[]).await?.get(0))
}
