//! The settings that must be as high on a standby as on its primary. Otherwise it pauses its replay,
//! and can then be neither promoted nor started.

use anyhow::Context;

use super::{DATA, Postgres};
use crate::daemon::station::server::finish;

/// Each setting, and pg_controldata's name for the primary's value.
const LIMITS: [(&str, &str); 5] = [
    ("max_connections", "max_connections"),
    ("max_locks_per_transaction", "max_locks_per_xact"),
    ("max_prepared_transactions", "max_prepared_xacts"),
    ("max_wal_senders", "max_wal_senders"),
    ("max_worker_processes", "max_worker_processes"),
];

impl Postgres {
    /// The server's options for those that its own files set too low.
    pub(super) async fn raised_limits(&self) -> anyhow::Result<Vec<String>> {
        let control = finish(self.command("pg_controldata").arg(DATA)).await?;
        let mut options = Vec::new();
        for (setting, label) in LIMITS {
            let needed: u32 = control
                .lines()
                .find_map(|it| {
                    it.strip_prefix(label)?
                        .rsplit([' ', ':'])
                        .next()?
                        .parse()
                        .ok()
                })
                .with_context(|| format!("pg_controldata does not give {label}"))?;
            let own = finish(self.command("postgres").args(["-C", setting, "-D", DATA])).await?;
            if own.trim().parse::<u32>()? < needed {
                options.push(format!("--{setting}={needed}"));
            }
        }
        Ok(options)
    }
}
