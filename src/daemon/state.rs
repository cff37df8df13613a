//! The state folder, which keeps the shared records across a restart of the whole fleet.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, bail, ensure};
use prost::Message;
use sha2::{Digest, Sha256};

use super::Plan;
use crate::wire::peer::proto::{Record, Snapshot};

const VERSION: u32 = 1;
const OWN_FOLDER: &str = "run only one, or give each its own --state-dir";

/// One file of records. Its clones take turns to write it.
#[derive(Clone, Debug)]
pub struct RecordFile(Arc<Mutex<Place>>);

#[derive(Debug)]
struct Place {
    path: PathBuf,
    /// Keeps other daemons out of the folder. Absent until there is one.
    lock: Option<Arc<File>>,
}

pub struct State {
    /// Hosts, links, loads and failovers, which are kept only in a folder that was asked for.
    pub store: Option<RecordFile>,
    /// The rules from the API. Absent only if there is no home folder either.
    pub rules: Option<RecordFile>,
}

/// Makes a folder if need be, and has it to itself for as long as the result lives.
fn lock(folder: &Path) -> anyhow::Result<Arc<File>> {
    let failure = || format!("cannot use the state folder {}", folder.display());
    fs::create_dir_all(folder).with_context(failure)?;
    let lock = File::open(folder).with_context(failure)?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => {
            bail!("{}: another daemon is using it; {OWN_FOLDER}", failure())
        }
        locked => locked.with_context(failure)?,
    }
    Ok(Arc::new(lock))
}

impl State {
    pub fn open(plan: &Plan) -> anyhow::Result<Self> {
        let Some(folder) = &plan.state_dir else {
            let name = format!(
                "greylag/{}-{}-{}",
                plan.settings.id,
                plan.openflow.ip(),
                plan.openflow.port()
            );
            let rules = dirs::state_dir().map(|it| RecordFile::on_demand(&it.join(name), "rules"));
            return Ok(Self {
                store: None,
                rules: rules.transpose()?,
            });
        };
        let lock = lock(folder)?;
        let [store, rules] = ["store", "rules"]
            .map(|name| Some(RecordFile::new(folder.join(name), Some(lock.clone()))));
        Ok(Self { store, rules })
    }

    pub fn load(&self) -> anyhow::Result<Vec<Record>> {
        let mut records = Vec::new();
        for file in self.store.iter().chain(&self.rules) {
            let loaded = file.load()?;
            if !loaded.is_empty() {
                tracing::info!(
                    "read {} records from {}",
                    loaded.len(),
                    file.place().path.display()
                );
            }
            records.extend(loaded);
        }
        Ok(records)
    }
}

impl RecordFile {
    fn new(path: PathBuf, lock: Option<Arc<File>>) -> Self {
        Self(Arc::new(Mutex::new(Place { path, lock })))
    }

    /// Its folder is made only once there is something to save.
    fn on_demand(folder: &Path, name: &str) -> anyhow::Result<Self> {
        let lock = folder.exists().then(|| lock(folder)).transpose()?;
        Ok(Self::new(folder.join(name), lock))
    }

    /// No clone touches the file while this is held.
    fn place(&self) -> MutexGuard<'_, Place> {
        self.0.lock().expect("saving does not panic")
    }

    fn load(&self) -> anyhow::Result<Vec<Record>> {
        let Place { path, .. } = &*self.place();
        let records = match fs::read(path) {
            // A service's account may have a home that it cannot enter, and then has saved nothing there.
            Err(error) if error.kind() == ErrorKind::NotFound || !path.exists() => Ok(Vec::new()),
            bytes => bytes.map_err(Into::into).and_then(|bytes| decode(&bytes)),
        };
        records.with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn save(&self, records: Vec<Record>) -> anyhow::Result<()> {
        let bytes = encode(records);
        let Place { path, lock: held } = &mut *self.place();
        if held.is_none() {
            let new = lock(path.parent().unwrap_or(path))?;
            ensure!(
                !path.exists(),
                "another daemon has written {}; {OWN_FOLDER}",
                path.display()
            );
            *held = Some(new);
        }
        replace(path, &bytes)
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

fn encode(records: Vec<Record>) -> Vec<u8> {
    let snapshot = Snapshot {
        version: VERSION,
        count: Some(records.len() as u64),
        records,
        checksum: None,
    };
    let mut bytes = snapshot.encode_to_vec();
    bytes.extend(checksum_field(&bytes));
    bytes
}

fn checksum_field(bytes: &[u8]) -> Vec<u8> {
    let checksum = Some(Sha256::digest(bytes).to_vec());
    Snapshot {
        checksum,
        ..Snapshot::default()
    }
    .encode_to_vec()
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
    let (content, field) = bytes.split_at(bytes.len().saturating_sub(checksum_field(&[]).len()));
    ensure!(
        snapshot.checksum.is_none() || field == checksum_field(content),
        DAMAGED
    );
    Ok(snapshot.records)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn records() -> Vec<Record> {
        let (key, value) = (b"rule".to_vec(), Some(b"dst_port=23".to_vec()));
        vec![Record {
            key,
            value,
            clock: 7,
            origin: 1,
        }]
    }

    #[test]
    fn no_flipped_bit_changes_a_record() {
        let whole = encode(records());
        assert_eq!(decode(&whole).unwrap(), records());
        for bit in 0..whole.len() * 8 {
            let mut bytes = whole.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert!(
                decode(&bytes).ok().is_none_or(|it| it == records()),
                "{bit}"
            );
        }
    }

    #[test]
    fn a_default_folder_is_kept_for_the_first_daemon_that_saves() {
        let home = tempfile::tempdir().unwrap();
        let open = || RecordFile::on_demand(&home.path().join("node"), "rules");
        let (first, second) = (open().unwrap(), open().unwrap());
        first.save(records()).unwrap();
        assert!(second.save(Vec::new()).is_err() && open().is_err());
        drop(first);
        assert!(second.save(Vec::new()).is_err());
        assert_eq!(open().unwrap().load().unwrap(), records());
    }
}
