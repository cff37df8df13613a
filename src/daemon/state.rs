//! The state folder, which keeps the shared records across a restart of the whole fleet.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, bail, ensure};
use prost::Message;

use crate::wire::peer::proto::{Record, Snapshot};

const VERSION: u32 = 1;

#[derive(Clone, Debug)]
pub struct StateDir {
    path: PathBuf,
    /// The folder itself. Its file lock keeps other daemons out, and the mutex other threads.
    folder: Arc<Mutex<File>>,
}

impl StateDir {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let failure = || format!("cannot use the state folder {}", path.display());
        fs::create_dir_all(path).with_context(failure)?;
        let folder = File::open(path).with_context(failure)?;
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("{}: another daemon is using it", failure()),
            locked => locked.with_context(failure)?,
        }
        Ok(Self {
            path: path.to_owned(),
            folder: Arc::new(Mutex::new(folder)),
        })
    }

    pub fn load(&self) -> anyhow::Result<Vec<Record>> {
        let path = self.path.join("store");
        let records = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            bytes => bytes.map_err(Into::into).and_then(|bytes| decode(&bytes)),
        };
        records.with_context(|| format!("cannot read {}", path.display()))
    }

    /// Replaces the file whole, so that a crash leaves either the old one or the new.
    pub fn save(&self, records: Vec<Record>) -> anyhow::Result<()> {
        let snapshot = Snapshot {
            version: VERSION,
            count: Some(records.len() as u64),
            records,
        };
        let (path, draft) = (self.path.join("store"), self.path.join("store.new"));
        let folder = self.folder.lock().expect("saving does not panic");
        let write = || -> io::Result<()> {
            let mut file = File::create(&draft)?;
            file.write_all(&snapshot.encode_to_vec())?;
            file.sync_all()?;
            fs::rename(&draft, &path)?;
            folder.sync_all()
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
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
