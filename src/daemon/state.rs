//! The state folder, which keeps the shared records across a restart of the whole fleet.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, bail, ensure};
use prost::Message;

use super::Plan;
use crate::wire::peer::proto::{Record, Snapshot};

const VERSION: u32 = 1;

/// One file of records. Its clones take turns to write it.
#[derive(Clone, Debug)]
pub struct RecordFile(Arc<Mutex<PathBuf>>);

pub struct State {
    /// Hosts, links, loads and failovers, which are kept only in a folder that was asked for.
    pub store: Option<RecordFile>,
    /// The rules from the API. Absent only if there is no home folder either.
    pub rules: Option<RecordFile>,
    /// Keeps other daemons out of the folder.
    _lock: Option<File>,
}

impl State {
    pub fn open(plan: &Plan) -> anyhow::Result<Self> {
        let file = |folder: &Path, name| RecordFile(Arc::new(Mutex::new(folder.join(name))));
        let Some(folder) = &plan.state_dir else {
            // No two daemons of a machine listen at one address, and the folder is made only for a rule.
            let name = format!(
                "greylag/{}-{}-{}",
                plan.settings.id,
                plan.openflow.ip(),
                plan.openflow.port()
            );
            let rules = dirs::state_dir().map(|it| file(&it.join(name), "rules"));
            return Ok(Self {
                store: None,
                rules,
                _lock: None,
            });
        };
        let failure = || format!("cannot use the state folder {}", folder.display());
        fs::create_dir_all(folder).with_context(failure)?;
        let lock = File::open(folder).with_context(failure)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("{}: another daemon is using it", failure()),
            locked => locked.with_context(failure)?,
        }
        Ok(Self {
            store: Some(file(folder, "store")),
            rules: Some(file(folder, "rules")),
            _lock: Some(lock),
        })
    }

    pub fn load(&self) -> anyhow::Result<Vec<Record>> {
        let mut records = Vec::new();
        for file in self.store.iter().chain(&self.rules) {
            let loaded = file.load()?;
            if !loaded.is_empty() {
                tracing::info!(
                    "read {} records from {}",
                    loaded.len(),
                    file.path().display()
                );
            }
            records.extend(loaded);
        }
        Ok(records)
    }
}

impl RecordFile {
    /// No clone touches the file while this is held.
    fn path(&self) -> MutexGuard<'_, PathBuf> {
        self.0.lock().expect("saving does not panic")
    }

    fn load(&self) -> anyhow::Result<Vec<Record>> {
        let path = self.path();
        let records = match fs::read(&*path) {
            // A service's account may have a home that it cannot enter, and then has saved nothing there.
            Err(error) if error.kind() == ErrorKind::NotFound || !path.exists() => Ok(Vec::new()),
            bytes => bytes.map_err(Into::into).and_then(|bytes| decode(&bytes)),
        };
        records.with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn save(&self, records: Vec<Record>) -> anyhow::Result<()> {
        let snapshot = Snapshot {
            version: VERSION,
            count: Some(records.len() as u64),
            records,
        };
        let path = self.path();
        replace(&path, &snapshot.encode_to_vec())
    }
}

/// Replaces a file whole, so that a crash leaves either the old one or the new. Only its owner can read it.
pub fn replace(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    let (folder, draft) = (path.parent().unwrap_or(path), path.with_extension("new"));
    let write = || -> io::Result<()> {
        fs::create_dir_all(folder)?;
        let mut file = File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(&draft)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&draft, path)?;
        File::open(folder)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

fn decode(bytes: &[u8]) -> anyhow::Result<Vec<Record>> {
    const DAMAGED: &str = "it is damaged or cut short; remove it, and the node will learn afresh";
    let snapshot = Snapshot::decode(bytes).ok().context(DAMAGED)?;
    let version = snapshot.version;
    ensure!(
        version <= VERSION,
        "a newer Greylag wrote it, in format {version}"
    );
    ensure!(
        snapshot.count == Some(snapshot.records.len() as u64),
        DAMAGED
    );
    Ok(snapshot.records)
}
