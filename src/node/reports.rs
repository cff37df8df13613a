//! What a node reports to the ground station. It keeps each report until that is acknowledged.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::cluster::Cluster;
use crate::election::NodeId;
use crate::wire::peer::proto::Entry;
use crate::wire::peer::proto::station_message::{Acknowledgement, Content, Reports};

/// Past this many the oldest are dropped.
const MOST_KEPT: usize = 100_000;
/// A node of a mesh that knows of no station may yet meet one.
const MOST_KEPT_WITHOUT_STATION: usize = 1000;
const BATCH_BYTES: usize = 64 << 10;
const FIRST_RESEND: Duration = Duration::from_millis(250);
const LONGEST_RESEND: Duration = Duration::from_secs(4);

#[derive(Debug)]
pub struct Reporter {
    boot: i64,
    last_serial: i64,
    kept: VecDeque<(Instant, Entry)>,
    acknowledged: i64,
    pub dropped: u64,
    /// Where the last batch went, and when and after what pause to send it again.
    sent: Option<(NodeId, Instant, Duration)>,
    due: Option<Instant>,
}

impl Reporter {
    pub fn new(boot: u64) -> Self {
        Self {
            boot: boot.cast_signed(),
            last_serial: 0,
            kept: VecDeque::new(),
            acknowledged: 0,
            dropped: 0,
            sent: None,
            due: None,
        }
    }

    /// Yields the report's serial, unless the fleet has no station to keep it for.
    #[inline]
    pub fn report(
        &mut self,
        now: Instant,
        cluster: &Cluster,
        kind: &str,
        what: &dyn Fn() -> (String, Value),
    ) -> Option<i64> {
        let directory = cluster.directory();
        let most = match directory.has_station() {
            true => MOST_KEPT,
            false => cluster
                .profile()
                .peer
                .is_in_mesh
                .then_some(MOST_KEPT_WITHOUT_STATION)?,
        };
        if self.kept.len() >= most {
            self.kept.pop_front();
            self.dropped += u64::from(directory.has_station());
        }
        let (subject, detail) = what();
        self.last_serial += 1;
        let entry = Entry {
            node: cluster.id().0.into(),
            boot: self.boot,
            serial: self.last_serial,
            kind: kind.to_owned(),
            subject,
            detail: detail.to_string(),
            ..Entry::default()
        };
        // It would fit no batch, and hold up all that follow.
        if prost::Message::encoded_len(&entry) > BATCH_BYTES {
            self.dropped += 1;
            return None;
        }
        self.kept.push_back((now, entry));
        self.due = self.due.or(Some(now));
        Some(self.last_serial)
    }

    pub fn waiting(&self) -> usize {
        self.kept.len()
    }

    pub fn is_acknowledged(&self, serial: i64) -> bool {
        serial <= self.acknowledged
    }

    pub fn acknowledge(&mut self, now: Instant, Acknowledgement { boot, serial }: Acknowledgement) {
        if boot == self.boot && serial > self.acknowledged {
            let count = self.kept.partition_point(|(_, it)| it.serial <= serial);
            self.kept.drain(..count);
            (self.acknowledged, self.sent, self.due) = (serial, None, Some(now));
        }
    }

    /// The batch to send now, and to whom. One is on its way at a time.
    pub fn poll(&mut self, now: Instant, cluster: &Cluster) -> Option<(NodeId, Content)> {
        self.due = None;
        self.kept.front()?;
        let to = cluster.directory().collector()?;
        let pause = match self.sent.filter(|&(sent_to, ..)| sent_to == to) {
            Some((_, resend_at, _)) if now < resend_at => {
                self.due = Some(resend_at);
                return None;
            }
            Some((.., pause)) => (pause * 2).min(LONGEST_RESEND),
            None => FIRST_RESEND,
        };
        let resend_at = now + pause + cluster.directory().span();
        (self.sent, self.due) = (Some((to, resend_at, pause)), Some(resend_at));
        let mut bytes = 0;
        let batch = self.kept.iter().take_while(|(_, entry)| {
            bytes += prost::Message::encoded_len(entry);
            bytes <= BATCH_BYTES
        });
        let aged = |(at, entry): &(Instant, Entry)| Entry {
            time_ms: (now - *at).as_millis() as i64,
            ..entry.clone()
        };
        Some((
            to,
            Content::Reports(Reports {
                entries: batch.map(aged).collect(),
            }),
        ))
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.due
    }
}
