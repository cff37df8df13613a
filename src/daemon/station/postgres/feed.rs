//! Feeds the journal to the primary. How far it has got is kept there too, so whatever a failover
//! or a rewind loses is fed again.

use std::time::Duration;

use tokio::time::Instant;
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use super::has_code;
use crate::daemon::station::journal::{Store, unix_ms};
use crate::wire::peer::proto::Entry;

const ROWS_PER_STEP: i64 = 5000;
const PURGE_PERIOD: Duration = Duration::from_secs(5);

const SCHEMA: &str = "
    SET client_min_messages = warning;
    CREATE SCHEMA IF NOT EXISTS greylag;
    CREATE TABLE IF NOT EXISTS greylag.journal (at timestamptz NOT NULL, node integer, kind text NOT NULL,
        subject text NOT NULL, detail json NOT NULL, boot bigint, serial bigint, PRIMARY KEY (node, boot, serial));
    CREATE INDEX IF NOT EXISTS journal_by_time ON greylag.journal (at);
    CREATE TABLE IF NOT EXISTS greylag.fed (journal bigint PRIMARY KEY, last_row bigint NOT NULL);";
const INSERT: &str = "
    WITH fed AS (INSERT INTO greylag.fed VALUES ($1, $2) ON CONFLICT (journal) DO UPDATE SET last_row = $2)
    INSERT INTO greylag.journal SELECT to_timestamp(at / 1000.0), node, kind, subject, detail::json, boot, serial
    FROM unnest($3::bigint[], $4::integer[], $5::text[], $6::text[], $7::text[], $8::bigint[], $9::bigint[])
        AS entry (at, node, kind, subject, detail, boot, serial)
    ON CONFLICT DO NOTHING";
const PURGE: &str = "DELETE FROM greylag.journal WHERE ctid = ANY (ARRAY (
    SELECT ctid FROM greylag.journal WHERE at < to_timestamp($1::bigint / 1000.0) LIMIT $2))";

pub struct Feed {
    retention: Duration,
    next_purge: Instant,
    has_schema: bool,
}

impl Feed {
    pub fn new(retention: Duration) -> Self {
        Self {
            retention,
            next_purge: Instant::now(),
            has_schema: false,
        }
    }

    /// True if there is more to do at once. A user's lock on the table only holds the feed up.
    pub async fn step(&mut self, client: &Client, journal: &mut Store) -> anyhow::Result<bool> {
        self.feed(client, journal).await.or_else(|error| {
            if has_code(&error, &SqlState::QUERY_CANCELED) {
                Ok(false)
            } else {
                Err(error)
            }
        })
    }

    async fn feed(&mut self, client: &Client, journal: &mut Store) -> anyhow::Result<bool> {
        if !self.has_schema {
            client
                .batch_execute("SET statement_timeout = '1500ms'")
                .await?;
            client.batch_execute(SCHEMA).await?;
            self.has_schema = true;
        }
        let head = journal.head()?;
        let fed = client
            .query("SELECT journal, last_row FROM greylag.fed", &[])
            .await?;
        let fed = |id| {
            fed.iter()
                .find(|it| it.get::<_, i64>(0) == id)
                .map_or(0, |it| it.get(1))
        };
        let last = head.last_row.min(fed(head.id) + ROWS_PER_STEP);
        if last > fed(head.id) {
            let entries = journal.rows(fed(head.id), last, (head.mirror, fed(head.mirror)))?;
            let numbers = |field: fn(&Entry) -> i64| entries.iter().map(field).collect::<Vec<_>>();
            let texts = |field: fn(&Entry) -> &str| entries.iter().map(field).collect::<Vec<_>>();
            let nodes: Vec<_> = entries.iter().map(|it| it.node as i32).collect();
            let [times, boots, serials] = [
                numbers(|it| it.time_ms),
                numbers(|it| it.boot),
                numbers(|it| it.serial),
            ];
            let [kinds, subjects, details] = [
                texts(|it| &it.kind),
                texts(|it| &it.subject),
                texts(|it| &it.detail),
            ];
            client
                .execute(
                    INSERT,
                    &[
                        &head.id, &last, &times, &nodes, &kinds, &subjects, &details, &boots,
                        &serials,
                    ],
                )
                .await?;
        }
        if Instant::now() >= self.next_purge {
            let wall_ms = unix_ms();
            let cutoff = journal.clock(wall_ms)?.cutoff_ms(wall_ms, self.retention);
            if client.execute(PURGE, &[&cutoff, &ROWS_PER_STEP]).await? == 0 {
                self.next_purge = Instant::now() + PURGE_PERIOD;
            }
        }
        Ok(last < head.last_row)
    }
}
