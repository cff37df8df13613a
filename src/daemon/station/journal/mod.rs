//! The station's journal, and the thread that keeps it.

mod keeper;
mod retention;
mod store;

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant, UNIX_EPOCH};

pub use keeper::{Input, Keeper};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
pub use store::{Filter, Store};

use crate::daemon::event_loop::Handle;
use crate::station::JOURNAL;
use crate::wire::peer::proto::Entry;

pub const FILE: &str = "journal.sqlite";
pub const KINDS: [&str; 7] = [
    "load", "election", "failover", "link", "host", "station", "note",
];
/// The end of the year 9999.
const LAST_PRINTABLE_MS: i64 = 253_402_300_799_999;
/// A purge always writes, so it also shows whether a disk that failed works again.
const PURGE_PERIOD: Duration = Duration::from_secs(5);

/// An entry as users see it.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Line {
    /// In RFC 3339's form, in UTC.
    pub at: String,
    pub node: u32,
    pub kind: String,
    pub subject: String,
    #[schema(value_type = Object)]
    pub detail: Box<RawValue>,
    /// The node, its run and the entry's serial. No two entries have the same.
    pub id: String,
}

impl From<Entry> for Line {
    fn from(entry: Entry) -> Self {
        let at =
            UNIX_EPOCH + Duration::from_millis(entry.time_ms.clamp(0, LAST_PRINTABLE_MS) as u64);
        Self {
            at: humantime::format_rfc3339_millis(at).to_string(),
            id: format!("{}-{:016x}-{}", entry.node, entry.boot, entry.serial),
            node: entry.node,
            kind: entry.kind,
            subject: entry.subject,
            detail: RawValue::from_string(entry.detail).unwrap_or_default(),
        }
    }
}

/// A person's text is only ever inside `detail`, which no spreadsheet takes for a formula.
pub fn csv(lines: &[Line]) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let rows = lines.iter().map(|it| {
        [
            it.at.clone(),
            it.node.to_string(),
            it.kind.clone(),
            it.subject.clone(),
            it.detail.to_string(),
            it.id.clone(),
        ]
    });
    for row in [["at", "node", "kind", "subject", "detail", "id"].map(String::from)]
        .into_iter()
        .chain(rows)
    {
        writer.write_record(row).expect("a Vec takes anything");
    }
    String::from_utf8(writer.into_inner().expect("a Vec takes anything"))
        .expect("the fields are text")
}

pub fn unix_ms() -> i64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
}

pub fn spawn(
    store: Store,
    retention: Duration,
    inputs: Receiver<Input>,
    node: Handle,
) -> anyhow::Result<()> {
    let keeper = Keeper::new(store)?;
    std::thread::Builder::new()
        .name("journal".into())
        .spawn(move || keep(keeper, retention, &inputs, &node))?;
    Ok(())
}

fn keep(
    mut keeper: Keeper,
    retention: Duration,
    inputs: &Receiver<Input>,
    node: &Handle,
) -> Option<()> {
    let (mut next_purge, mut verdict) = (Instant::now(), Ok(()));
    loop {
        let deadline = keeper
            .deadline()
            .map_or(next_purge, |at| at.min(next_purge));
        let first = match inputs.recv_timeout(deadline - Instant::now()) {
            Err(RecvTimeoutError::Disconnected) => return None,
            first => first.ok(),
        };
        let (batch, now) = (
            first.into_iter().chain(inputs.try_iter()).collect(),
            Instant::now(),
        );
        verdict = keeper
            .step(now, unix_ms(), batch)
            .map_err(|it| it.to_string())
            .and(verdict);
        if now >= next_purge {
            let purged = keeper.expire(now, unix_ms(), retention);
            next_purge = now + PURGE_PERIOD * u32::from(!matches!(purged, Ok(true)));
            verdict = match keeper.store().has_file() {
                true => purged.map(drop).map_err(|it| it.to_string()),
                false => Err("its file has been removed; restart the node".to_owned()),
            };
        }
        let (outbox, tally, verdict) = (
            std::mem::take(&mut keeper.outbox),
            keeper.tally(),
            verdict.clone(),
        );
        node.tell(move |now, node| {
            outbox
                .into_iter()
                .for_each(|(to, content)| node.send_to_station(now, to, content));
            node.with_station(now, |station| {
                station.tally = tally;
                station.set_check(JOURNAL, verdict);
            });
        })?;
    }
}
