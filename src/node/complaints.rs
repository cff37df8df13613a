//! Others' mistakes: logged without flooding the log, and remembered a while for `greylag doctor`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tracing::{debug, warn};
use utoipa::ToSchema;

use super::Node;

const WARNING_PAUSE: Duration = Duration::from_secs(1);
const WARNING_BURST: u32 = 10;
/// Longer than a refused Open vSwitch waits before it dials again.
const MEMORY: Duration = Duration::from_secs(10);
const MOST_REMEMBERED: usize = 64;

/// A mistake of the last ten seconds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Complaint {
    /// A peer message from this address had another key.
    WrongKey { from: String },
    /// The switch at this address gave a dpid that a live one has.
    DuplicateDpid {
        from: String,
        dpid: crate::wire::openflow::Dpid,
    },
}

#[derive(Debug, Default)]
pub struct Complaints {
    recent: BTreeMap<Complaint, Instant>,
    warnings_until: Option<Instant>,
}

impl Complaints {
    pub fn note(&mut self, now: Instant, complaint: Complaint) {
        if self.recent.len() < MOST_REMEMBERED || self.recent.contains_key(&complaint) {
            self.recent.insert(complaint, now);
        }
    }

    pub fn expire(&mut self, now: Instant) {
        self.recent.retain(|_, at| now < *at + MEMORY);
    }

    pub fn list(&self) -> Vec<Complaint> {
        self.recent.keys().cloned().collect()
    }
}

impl Node {
    /// Whoever can reach a port can cause these, so only a few a second are logged.
    pub(super) fn warn(&mut self, now: Instant, text: std::fmt::Arguments) {
        let until = self.complaints.warnings_until.map_or(now, |it| it.max(now));
        if until < now + WARNING_PAUSE * WARNING_BURST {
            self.complaints.warnings_until = Some(until + WARNING_PAUSE);
            warn!("{text}");
        } else {
            debug!("{text}");
        }
    }
}
