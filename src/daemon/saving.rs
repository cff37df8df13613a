//! Writing the node's records to disk, away from its loop.

use std::time::Duration;

use anyhow::Context;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tracing::error;

use super::event_loop::Handle;
use super::state::RecordFile;
use crate::wire::peer::proto::Record;

const STORE_PERIOD: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// The latest revision of the rule records.
pub type RuleRecords = (u64, Vec<Record>);

pub async fn keep_saving_store(node: Handle, file: RecordFile) -> Option<()> {
    let mut saved = None;
    loop {
        tokio::time::sleep(STORE_PERIOD).await;
        let digest = Some(node.ask(|_, node, _| node.digest()).await?);
        if digest != saved {
            // A part at a time, so that a large store does not hold the node up.
            let mut records = Vec::new();
            for part in 0.. {
                match node
                    .ask(move |_, node, _| node.lasting_records(part))
                    .await?
                {
                    Some(more) => records.extend(more),
                    None => break,
                }
            }
            let file = file.clone();
            match spawn_blocking(move || file.save(records)).await.ok()? {
                Ok(()) => saved = digest,
                Err(error) => error!("{error:#}"),
            }
        }
    }
}

/// `trouble` says why the last try failed.
pub async fn keep_saving_rules(
    node: Handle,
    file: Option<RecordFile>,
    mut unsaved: watch::Receiver<RuleRecords>,
    trouble: watch::Sender<Option<String>>,
) -> Option<()> {
    loop {
        unsaved.changed().await.ok()?;
        let ((revision, records), file) = (unsaved.borrow_and_update().clone(), file.clone());
        let save = move || {
            file.context("there is no home folder; give --state-dir")?
                .save(records)
        };
        match spawn_blocking(save).await.ok()? {
            Ok(()) => {
                trouble.send_replace(None);
                node.tell(move |now, node| node.rules_saved(now, revision))?;
            }
            Err(error) => {
                if trouble.send_replace(Some(format!("{error:#}"))).is_none() {
                    error!("cannot save the rules: {error:#}");
                }
                tokio::time::sleep(RETRY_PAUSE).await;
                unsaved.mark_changed();
            }
        }
    }
}
