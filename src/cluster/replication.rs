//! Keeps the stores alike: changes are flooded at once, and digests mend what was missed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use prost::Message;

use super::neighbours::{Channel, Neighbours};
use super::standing::{Standing, node_ids, numbers};
use super::store::{BUCKETS, Store};
use crate::election::NodeId;
use crate::wire::peer::proto::envelope::Body;
use crate::wire::peer::proto::{Digest, Record, Update};

/// Records are streamed in updates of about this size.
const UPDATE_BYTES: usize = 32 * 1024;
/// A repair sends about this many records, and then lets other work run.
const REPAIR_BATCH: usize = 1000;
const REPAIR_PAUSE: Duration = Duration::from_millis(2);
/// Digests that differ, and have not moved for this long, are not just a change on its way.
const STEADY_MISMATCH: Duration = Duration::from_millis(20);
/// Digests that never stop moving are compared after this long.
const BUSY_MISMATCH: Duration = Duration::from_secs(5);
/// Asking one neighbour at a time keeps a newcomer from being sent everything by everyone.
const PULL_SPACING: Duration = Duration::from_millis(20);
const SWEEP_PERIOD: Duration = Duration::from_secs(10);

/// A neighbour's digest differs from ours.
#[derive(Clone, Copy, Debug)]
struct Mismatch {
    since: Instant,
    digests: (u64, u64),
    unmoved_since: Instant,
}

#[derive(Debug)]
pub struct Replication {
    /// By neighbour, and by how many buckets are compared.
    mismatches: BTreeMap<(NodeId, usize), Mismatch>,
    /// The neighbours that had been out of reach, and have yet to be asked.
    strangers: BTreeSet<NodeId>,
    next_pull: Instant,
    /// The buckets that neighbours have asked for.
    owed: VecDeque<(NodeId, usize)>,
    next_repair: Instant,
    next_sweep: Instant,
    swept: usize,
}

impl Replication {
    pub fn new(now: Instant) -> Self {
        Self {
            mismatches: BTreeMap::new(),
            strangers: BTreeSet::new(),
            next_pull: now,
            owed: VecDeque::new(),
            next_repair: now,
            next_sweep: now + SWEEP_PERIOD,
            swept: 0,
        }
    }

    /// Notes a neighbour that has been out of reach, whose store must differ by more than is on its way.
    pub fn meet(&mut self, id: NodeId) {
        self.strangers.insert(id);
    }

    /// Takes a neighbour's digests, and asks for its records if the two stores have drifted apart.
    /// Profiles are compared by themselves too, since the whole of a busy store is never still.
    pub fn compare(
        &mut self,
        now: Instant,
        (from, theirs): (NodeId, &Standing),
        store: &Store,
        neighbours: &mut Neighbours,
    ) {
        if store.digest() == theirs.digest {
            self.strangers.remove(&from);
        }
        let all = (BUCKETS, (store.digest(), theirs.digest));
        let profiles = (1, (store.profiles_digest(), theirs.profiles_digest));
        for (buckets, digests) in [all, profiles] {
            let is_due =
                self.has_drifted(now, (from, buckets), digests) || self.strangers.contains(&from);
            if is_due && now >= self.next_pull {
                self.next_pull = now + PULL_SPACING;
                self.mismatches.remove(&(from, buckets));
                self.strangers.remove(&from);
                let buckets = store.bucket_hashes().take(buckets).collect();
                neighbours.send(
                    now,
                    from,
                    Channel::Datagram,
                    Body::Digest(Digest { buckets }),
                );
            }
        }
    }

    fn has_drifted(&mut self, now: Instant, key: (NodeId, usize), digests: (u64, u64)) -> bool {
        if digests.0 == digests.1 {
            self.mismatches.remove(&key);
            return false;
        }
        let mismatch = self.mismatches.entry(key).or_insert(Mismatch {
            since: now,
            digests,
            unmoved_since: now,
        });
        if mismatch.digests != digests {
            (mismatch.digests, mismatch.unmoved_since) = (digests, now);
        }
        now - mismatch.unmoved_since >= STEADY_MISMATCH || now - mismatch.since >= BUSY_MISMATCH
    }

    /// Queues the buckets in which a neighbour's digest differs.
    pub fn owe(&mut self, to: NodeId, digest: &Digest, store: &Store) {
        // A repair under way is not started again, or a long one would never end.
        if self.owed.iter().all(|&(owed, _)| owed != to) {
            let pairs = store.bucket_hashes().zip(&digest.buckets).enumerate();
            let differing = pairs.filter(|(_, (ours, theirs))| ours != *theirs);
            self.owed.extend(differing.map(|(bucket, _)| (to, bucket)));
        }
    }

    pub fn step(&mut self, now: Instant, store: &mut Store, neighbours: &mut Neighbours) {
        if let Some(&(to, _)) = self.owed.front().filter(|_| now >= self.next_repair) {
            let mut records = Vec::new();
            while records.len() < REPAIR_BATCH
                && let Some(&(_, bucket)) = self.owed.front().filter(|owed| owed.0 == to)
            {
                self.owed.pop_front();
                records.extend(store.records_in(bucket));
            }
            // This node's other neighbours were sent these when they were new.
            let mut covered = BTreeSet::new();
            neighbours.cover(&mut covered);
            send(now, &[to], Channel::Stream, &records, &covered, neighbours);
            self.next_repair = now + REPAIR_PAUSE;
        }
        if now >= self.next_sweep {
            self.swept = (self.swept + 1) % BUCKETS;
            store.drop_old_tombstones(now, self.swept);
            self.next_sweep = now + SWEEP_PERIOD;
        }
    }

    pub fn deadline(&self) -> Instant {
        match self.owed.is_empty() {
            true => self.next_sweep,
            false => self.next_repair,
        }
    }
}

/// Passes records on to every neighbour that is not `covered`.
pub fn flood(
    now: Instant,
    channel: Channel,
    records: &[Record],
    covered: &[u32],
    neighbours: &mut Neighbours,
) {
    if !records.is_empty() {
        let mut covered = node_ids(covered);
        let recipients = neighbours.cover(&mut covered);
        send(now, &recipients, channel, records, &covered, neighbours);
    }
}

fn send(
    now: Instant,
    recipients: &[NodeId],
    channel: Channel,
    records: &[Record],
    covered: &BTreeSet<NodeId>,
    neighbours: &mut Neighbours,
) {
    let mut size = 0;
    let is_full = |record: &Record| {
        size += record.encoded_len();
        let full = size >= UPDATE_BYTES;
        if full {
            size = 0;
        }
        full
    };
    for batch in records.split_inclusive(is_full) {
        for &to in recipients {
            let update = Update {
                records: batch.to_vec(),
                covered: numbers(covered),
            };
            neighbours.send(now, to, channel, Body::Update(update));
        }
    }
}
