//! A station pair's two journals on one disk, with no network between them.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, ensure};
use prost::Message;
use serde::Serialize;

use crate::daemon::station::journal::{Filter, Input, Keeper, Store};
use crate::election::NodeId;
use crate::wire::peer::proto::Entry;
use crate::wire::peer::proto::station_message::{Content, Reports};

const REPORTERS: i64 = 18;
const FIRST_REPORTER: i64 = 2;
/// The entries' times are this far apart, so that 10 million fill a journal's 30 days.
const SPACING_MS: i64 = 250;
const NOW_MS: i64 = 2_000_000_000_000;
const HOUR_MS: i64 = 3_600_000;
const DISK_LIMIT_BATCHES: u32 = 200;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Journalled {
    pub acknowledged_per_second: u64,
    /// Of only appending each batch to two files, and syncing them.
    pub disk_limit_per_second: u64,
    pub history_entries: usize,
    pub history_ms: f64,
}

/// Reports `batches` of `each` entries, every batch once the last is acknowledged.
pub fn measure(folder: &Path, batches: i64, each: i64) -> anyhow::Result<Journalled> {
    let scratch = tempfile::tempdir_in(folder)
        .with_context(|| format!("cannot write in {}", folder.display()))?;
    let open = |name| anyhow::Ok(Keeper::new(Store::open(&scratch.path().join(name))?)?);
    let mut pair = [open("leader")?, open("standby")?];
    for (keeper, partner) in pair.iter_mut().zip([1, 0]) {
        step(keeper, Input::Mirror(Some(NodeId(partner))))?;
    }
    carry(&mut pair)?;

    let total = batches * each;
    let began = Instant::now();
    for batch in 0..batches {
        let reporter = NodeId((FIRST_REPORTER + batch % REPORTERS) as u16);
        let reports = reports(reporter, batch * each, each, total);
        step(
            &mut pair[0],
            Input::Message(reporter, Content::Reports(reports)),
        )?;
        ensure!(
            carry(&mut pair)? == Some((batch + 1) * each),
            "a batch was not acknowledged"
        );
    }
    let acknowledged_per_second = total as f64 / began.elapsed().as_secs_f64();

    let since = NOW_MS - total / 2 * SPACING_MS;
    let hour = Filter {
        since,
        until: since + HOUR_MS - 1,
        node: None,
        kind: None,
        limit: u32::MAX,
    };
    let began = Instant::now();
    let history_entries = Store::open_to_read(&scratch.path().join("standby"))?
        .history(&hour)?
        .len();
    let history_ms = began.elapsed().as_secs_f64() * 1e3;

    let bytes = reports(NodeId(2), 0, each, total).encode_to_vec();
    Ok(Journalled {
        acknowledged_per_second: acknowledged_per_second as u64,
        disk_limit_per_second: (syncs_per_second(scratch.path(), &bytes)? * each as f64) as u64,
        history_entries,
        history_ms,
    })
}

/// Loads, which are most of what a fleet reports.
fn reports(reporter: NodeId, after: i64, count: i64, total: i64) -> Reports {
    let entry = |serial| Entry {
        node: reporter.0.into(),
        boot: 1,
        serial,
        // A report gives an entry's age.
        time_ms: (total - serial) * SPACING_MS,
        kind: "load".into(),
        subject: format!("{:016x}", serial % 1000),
        detail: format!(r#"{{"per_second":{serial}}}"#),
        row: 0,
    };
    Reports {
        entries: (after + 1..=after + count).map(entry).collect(),
    }
}

fn step(keeper: &mut Keeper, input: Input) -> rusqlite::Result<()> {
    keeper.step(Instant::now(), NOW_MS, vec![input])
}

/// Passes messages between the two until they have none, and yields the serial last acknowledged.
fn carry(pair: &mut [Keeper; 2]) -> rusqlite::Result<Option<i64>> {
    let mut acknowledged = None;
    while let Some(from) = pair.iter().position(|it| !it.outbox.is_empty()) {
        for (_, content) in std::mem::take(&mut pair[from].outbox) {
            match content {
                Content::Acknowledgement(it) => acknowledged = Some(it.serial),
                _ => step(
                    &mut pair[1 - from],
                    Input::Message(NodeId(from as u16), content),
                )?,
            }
        }
    }
    Ok(acknowledged)
}

fn syncs_per_second(folder: &Path, bytes: &[u8]) -> std::io::Result<f64> {
    let mut files = [
        File::create(folder.join("a"))?,
        File::create(folder.join("b"))?,
    ];
    let began = Instant::now();
    for _ in 0..DISK_LIMIT_BATCHES {
        for file in &mut files {
            file.write_all(bytes)?;
            file.sync_all()?;
        }
    }
    Ok(f64::from(DISK_LIMIT_BATCHES) / began.elapsed().as_secs_f64())
}
