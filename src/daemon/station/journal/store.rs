//! The journal's SQLite file. Entries are only ever added, and each has an identity of its own, so
//! two journals are reconciled by giving each what the other has.

use std::fs::OpenOptions;
use std::path::Path;

use anyhow::{Context, ensure};
use rusqlite::{Connection, OpenFlags, OptionalExtension, Result, Row, params};

use super::retention::{Clock, SLACK_MS};
use crate::wire::peer::proto::Entry;

const VERSION: i64 = 1;
const SCHEMA: &str = "
    CREATE TABLE journal (id INTEGER NOT NULL, last_row INTEGER NOT NULL, entries INTEGER NOT NULL,
        -- The partner's journal, and the row of this one up to which it has everything.
        mirror INTEGER NOT NULL, mirrored INTEGER NOT NULL);
    INSERT INTO journal VALUES (random(), 0, 0, 0, 0);
    CREATE TABLE entries (row INTEGER PRIMARY KEY,
        node INTEGER NOT NULL, boot INTEGER NOT NULL, serial INTEGER NOT NULL,
        at_ms INTEGER NOT NULL, kind TEXT NOT NULL, subject TEXT NOT NULL, detail TEXT NOT NULL,
        -- The journal that it was copied from, and its row there. Both are 0 if a node reported it.
        source INTEGER NOT NULL, source_row INTEGER NOT NULL,
        UNIQUE (node, boot, serial));
    CREATE INDEX by_time ON entries (at_ms);
    CREATE TABLE latest (kind TEXT, subject TEXT, row INTEGER NOT NULL UNIQUE, at_ms INTEGER NOT NULL,
        PRIMARY KEY (kind, subject)) WITHOUT ROWID;
    -- The row of each other journal up to which this one has everything.
    CREATE TABLE copies (source INTEGER PRIMARY KEY, last_row INTEGER NOT NULL);
    PRAGMA user_version = 1;";
/// A file of this format may lack it.
const CLOCK_TABLE: &str = "CREATE TABLE IF NOT EXISTS clock (id INTEGER PRIMARY KEY,
    unix_ms INTEGER NOT NULL, doubted_ms INTEGER NOT NULL)";
const COLUMNS: &str = "row, node, boot, serial, at_ms, kind, subject, detail";

/// The one row of the table `journal`.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    pub id: i64,
    pub last_row: i64,
    pub entries: i64,
    pub mirror: i64,
    pub mirrored: i64,
}

/// Which entries to read, by their Unix times in milliseconds.
#[derive(Clone, Debug)]
pub struct Filter {
    pub since: i64,
    pub until: i64,
    pub node: Option<u16>,
    pub kind: Option<String>,
    pub limit: u32,
}

pub struct Store(Connection);

fn entry(row: &Row) -> Result<Entry> {
    Ok(Entry {
        row: row.get(0)?,
        node: row.get(1)?,
        boot: row.get(2)?,
        serial: row.get(3)?,
        time_ms: row.get(4)?,
        kind: row.get(5)?,
        subject: row.get(6)?,
        detail: row.get(7)?,
    })
}

impl Store {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let open = || {
            // SQLite would not say why it cannot.
            OpenOptions::new().append(true).create(true).open(path)?;
            let connection = Connection::open(path)?;
            let version: i64 =
                connection.pragma_query_value(None, "user_version", |it| it.get(0))?;
            ensure!(
                version <= VERSION,
                "a newer Greylag wrote it, in format {version}"
            );
            connection.pragma_update(None, "journal_mode", "WAL")?;
            connection.pragma_update(None, "synchronous", "FULL")?;
            if version == 0 {
                connection.execute_batch(&format!("BEGIN; {SCHEMA} COMMIT;"))?;
            }
            connection.execute_batch(CLOCK_TABLE)?;
            Ok(Self(connection))
        };
        open().with_context(|| format!("cannot open the journal {}", path.display()))
    }

    pub fn open_to_read(path: &Path) -> Result<Self> {
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY).map(Self)
    }

    pub fn has_file(&self) -> bool {
        self.0.path().is_none_or(|it| Path::new(it).exists())
    }

    pub fn head(&self) -> Result<Head> {
        self.0
            .prepare_cached("SELECT id, last_row, entries, mirror, mirrored FROM journal")?
            .query_one([], |it| {
                let (id, last_row, entries, mirror, mirrored) = it.try_into()?;
                Ok(Head {
                    id,
                    last_row,
                    entries,
                    mirror,
                    mirrored,
                })
            })
    }

    /// Makes changes that are all on disk once this returns, or else none is.
    pub fn change<T>(
        &self,
        head: &mut Head,
        change: impl FnOnce(&mut Head) -> Result<T>,
    ) -> Result<T> {
        let (transaction, mut new) = (self.0.unchecked_transaction()?, *head);
        let result = change(&mut new)?;
        let mut update = self.0.prepare_cached(
            "UPDATE journal SET id = ?, last_row = ?, entries = ?, mirror = ?, mirrored = ?",
        )?;
        update.execute([new.id, new.last_row, new.entries, new.mirror, new.mirrored])?;
        transaction.commit()?;
        *head = new;
        Ok(result)
    }

    /// Adds an entry of the journal `source`, or with 0 of a node. False if it is here already.
    pub fn add(&self, head: &mut Head, entry: &Entry, source: i64, unix_ms: i64) -> Result<bool> {
        let Entry {
            node,
            boot,
            serial,
            time_ms,
            kind,
            subject,
            detail,
            row: source_row,
        } = entry;
        let row = head.last_row + 1;
        let mut insert = self.0.prepare_cached(
            "INSERT OR IGNORE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        )?;
        if insert.execute(params![
            row, node, boot, serial, time_ms, kind, subject, detail, source, source_row
        ])? == 0
        {
            return Ok(false);
        }
        (head.last_row, head.entries) = (row, head.entries + 1);
        if !subject.is_empty() {
            // What was dated by a clock that had jumped ahead must not stay the last word.
            let upsert = "INSERT INTO latest VALUES (?1, ?2, ?3, ?4)
                ON CONFLICT (kind, subject) DO UPDATE SET row = ?3, at_ms = ?4
                WHERE at_ms <= ?4 OR at_ms > ?5";
            self.0.prepare_cached(upsert)?.execute(params![
                kind,
                subject,
                row,
                time_ms,
                unix_ms.saturating_add(SLACK_MS)
            ])?;
        }
        Ok(true)
    }

    /// Removes up to `limit` entries from before a time, and yields how many.
    pub fn remove_before(&self, head: &mut Head, at_ms: i64, limit: u32) -> Result<usize> {
        let oldest = "SELECT row FROM entries WHERE at_ms < ? ORDER BY at_ms LIMIT ?";
        let remove = |table| {
            self.0.execute(
                &format!("DELETE FROM {table} WHERE row IN ({oldest})"),
                params![at_ms, limit],
            )
        };
        let (_, removed) = (remove("latest")?, remove("entries")?);
        head.entries -= removed as i64;
        Ok(removed)
    }

    pub fn clock(&self, wall_ms: i64) -> Result<Clock> {
        let read = |row: &Row| {
            Ok(Clock {
                unix_ms: row.get(0)?,
                doubted_ms: row.get(1)?,
            })
        };
        let query = "SELECT unix_ms, doubted_ms FROM clock";
        match self.0.query_one(query, [], read).optional()? {
            Some(clock) => Ok(clock),
            None => Ok(Clock::first(self.newest()?, wall_ms)),
        }
    }

    pub(super) fn set_clock(&self, clock: Clock) -> Result<()> {
        let upsert = "INSERT OR REPLACE INTO clock VALUES (0, ?, ?)";
        self.0
            .execute(upsert, [clock.unix_ms, clock.doubted_ms])
            .map(drop)
    }

    pub fn copied_from(&self, source: i64) -> Result<i64> {
        let mut query = self
            .0
            .prepare_cached("SELECT last_row FROM copies WHERE source = ?")?;
        Ok(query
            .query_one([source], |it| it.get(0))
            .optional()?
            .unwrap_or(0))
    }

    pub fn set_copied_from(&self, source: i64, last_row: i64) -> Result<()> {
        let mut upsert = self
            .0
            .prepare_cached("INSERT OR REPLACE INTO copies VALUES (?, ?)")?;
        upsert.execute([source, last_row]).map(drop)
    }

    /// The entries in these rows, less those that came from the journal `known.0` up to its row `known.1`.
    pub fn rows(&self, after: i64, last: i64, known: (i64, i64)) -> Result<Vec<Entry>> {
        let query = format!(
            "SELECT {COLUMNS} FROM entries WHERE row > ? AND row <= ?
            AND NOT (source != 0 AND source = ? AND source_row <= ?) ORDER BY row"
        );
        self.0
            .prepare_cached(&query)?
            .query_map([after, last, known.0, known.1], entry)?
            .collect()
    }

    pub fn count_unmirrored(&self, head: &Head) -> Result<i64> {
        let query =
            "SELECT count(*) FROM entries WHERE row > ? AND NOT (source != 0 AND source = ?)";
        self.0
            .query_one(query, [head.mirrored, head.mirror], |it| it.get(0))
    }

    /// The entries after a row that are each the last word on their subject.
    pub fn latest(&self, after: i64, limit: u32) -> Result<Vec<Entry>> {
        let query = format!(
            "SELECT {COLUMNS} FROM entries WHERE row IN (SELECT row FROM latest WHERE row > ? ORDER BY row LIMIT ?) ORDER BY row"
        );
        self.0
            .prepare_cached(&query)?
            .query_map(params![after, limit], entry)?
            .collect()
    }

    /// The newest entries that pass, oldest first.
    pub fn history(&self, filter: &Filter) -> Result<Vec<Entry>> {
        let query = format!(
            "SELECT {COLUMNS} FROM entries WHERE at_ms >= ?1 AND at_ms <= ?2
            AND (?3 IS NULL OR node = ?3) AND (?4 IS NULL OR kind = ?4) ORDER BY at_ms DESC, row DESC LIMIT ?5"
        );
        let Filter {
            since,
            until,
            node,
            kind,
            limit,
        } = filter;
        let mut statement = self.0.prepare(&query)?;
        let mut entries = statement
            .query_map(params![since, until, node, kind, limit], entry)?
            .collect::<Result<Vec<_>>>()?;
        entries.reverse();
        Ok(entries)
    }

    /// The time of the newest entry, or 0.
    pub fn newest(&self) -> Result<i64> {
        self.0
            .query_one("SELECT coalesce(max(at_ms), 0) FROM entries", [], |it| {
                it.get(0)
            })
    }
}
