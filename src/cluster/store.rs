//! The shared store: records that any node may write, of which the latest version wins.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use super::directory::kind;
use super::standing::number;
use crate::election::NodeId;
use crate::wire::peer::proto::Record;

/// Records are compared between nodes a bucket at a time.
pub const BUCKETS: usize = 64;
const PROFILES_BUCKET: usize = 0;
pub const RULES_BUCKET: usize = 1;
/// A node that stays away for longer than this can bring a removed record back.
const TOMBSTONE_LIFE: Duration = Duration::from_secs(3600);
/// In one bucket. Past it the older half go early.
const MOST_TOMBSTONES: usize = 4096;

#[derive(Clone, Debug)]
struct Entry {
    clock: u64,
    origin: u32,
    value: Option<Vec<u8>>,
    written: Instant,
}

#[derive(Clone, Debug, Default)]
struct Bucket {
    entries: BTreeMap<Vec<u8>, Entry>,
    /// The live entries' hashes, XORed. Tombstones are left out, so that each node can drop its
    /// own when it likes.
    hash: u64,
    tombstones: usize,
}

#[derive(Debug)]
pub struct Store {
    id: NodeId,
    clock: u64,
    buckets: Vec<Bucket>,
    digest: u64,
}

impl Store {
    pub fn new(id: NodeId) -> Self {
        Self {
            id,
            clock: 0,
            buckets: vec![Bucket::default(); BUCKETS],
            digest: 0,
        }
    }

    /// The logical clock: at least that of every record and message seen.
    pub fn clock(&self) -> u64 {
        self.clock
    }

    pub fn observe(&mut self, clock: u64) {
        self.clock = self.clock.max(clock);
    }

    /// Equal on two nodes that hold the same records.
    pub fn digest(&self) -> u64 {
        self.digest
    }

    pub fn profiles_digest(&self) -> u64 {
        self.buckets[PROFILES_BUCKET].hash
    }

    pub fn rules_digest(&self) -> u64 {
        self.buckets[RULES_BUCKET].hash
    }

    /// The values whose keys begin with this byte.
    pub fn values_of(&self, kind: u8) -> impl Iterator<Item = &[u8]> {
        let entries = self
            .buckets
            .iter()
            .flat_map(move |it| it.entries.range(vec![kind]..vec![kind + 1]));
        entries.filter_map(|(_, it)| it.value.as_deref())
    }

    pub fn bucket_hashes(&self) -> impl Iterator<Item = u64> {
        self.buckets.iter().map(|bucket| bucket.hash)
    }

    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        let entry = self.buckets[bucket_of(key)].entries.get(key)?;
        entry.value.as_deref()
    }

    /// A bucket's records, tombstones included.
    pub fn records_in(&self, bucket: usize) -> impl Iterator<Item = Record> {
        let entries = self.buckets[bucket].entries.iter();
        entries.map(|(key, entry)| Record {
            key: key.clone(),
            clock: entry.clock,
            origin: entry.origin,
            value: entry.value.clone(),
        })
    }

    /// Sets or removes a value, and yields the record to pass on, unless nothing changed.
    pub fn write(&mut self, now: Instant, key: Vec<u8>, value: Option<Vec<u8>>) -> Option<Record> {
        // A rule that is set again must outrank any change that this node has missed.
        if self.get(&key) == value.as_deref() && bucket_of(&key) != RULES_BUCKET {
            return None;
        }
        let record = Record {
            key,
            clock: self.clock.saturating_add(1),
            origin: number(self.id),
            value,
        };
        self.merge(now, &record);
        Some(record)
    }

    /// Takes a record if it is later than the one held.
    pub fn merge(&mut self, now: Instant, record: &Record) -> bool {
        self.observe(record.clock);
        let entry = Entry {
            clock: record.clock,
            origin: record.origin,
            value: record.value.clone(),
            written: now,
        };
        let bucket = &mut self.buckets[bucket_of(&record.key)];
        let held = bucket.entries.get(&record.key);
        if held.is_some_and(|held| held.version() >= entry.version()) {
            return false;
        }
        let change = held.map_or(0, |held| held.hash(&record.key)) ^ entry.hash(&record.key);
        bucket.tombstones -= usize::from(held.is_some_and(|held| held.value.is_none()));
        bucket.tombstones += usize::from(entry.value.is_none());
        bucket.hash ^= change;
        self.digest ^= change;
        bucket.entries.insert(record.key.clone(), entry);
        if bucket.tombstones > MOST_TOMBSTONES {
            let tombstones = bucket.entries.values().filter(|it| it.value.is_none());
            let mut times: Vec<_> = tombstones.map(|it| it.written).collect();
            let (_, &mut median, _) = times.select_nth_unstable(MOST_TOMBSTONES / 2);
            bucket.drop_tombstones(|written| written <= median);
        }
        true
    }

    pub fn drop_old_tombstones(&mut self, now: Instant, bucket: usize) {
        self.buckets[bucket].drop_tombstones(|written| now - written >= TOMBSTONE_LIFE);
    }
}

impl Bucket {
    fn drop_tombstones(&mut self, is_old: impl Fn(Instant) -> bool) {
        let before = self.entries.len();
        self.entries
            .retain(|_, it| it.value.is_some() || !is_old(it.written));
        self.tombstones -= before - self.entries.len();
    }
}

impl Entry {
    /// The value breaks a tie, since a restarted node may use a clock reading twice.
    fn version(&self) -> (u64, u32, &Option<Vec<u8>>) {
        (self.clock, self.origin, &self.value)
    }

    fn hash(&self, key: &[u8]) -> u64 {
        self.value.as_ref().map_or(0, |value| {
            let origin = self.origin.to_be_bytes();
            hash(&[key, &self.clock.to_be_bytes(), &origin, value])
        })
    }
}

/// The profiles and the rules have one each, so that they can be compared by themselves.
fn bucket_of(key: &[u8]) -> usize {
    match key.first() {
        Some(&kind::NODE) => PROFILES_BUCKET,
        Some(&kind::RULE) => RULES_BUCKET,
        _ => 2 + (hash(&[key]) % (BUCKETS as u64 - 2)) as usize,
    }
}

/// The same on every machine and in every release, as the standard library's hashes are not.
fn hash(parts: &[&[u8]]) -> u64 {
    let digest = parts.iter().fold(Sha256::new(), Sha256::chain_update);
    let digest = digest.finalize();
    u64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stores_agree_whatever_the_order_of_records() {
        let (now, mut random) = (Instant::now(), fastrand::Rng::with_seed(1));
        let mut writers = [1, 2, 3].map(|id| Store::new(NodeId(id)));
        let mut records: Vec<_> = (0..500)
            .filter_map(|_| {
                let value = random.bool().then(|| vec![random.u8(..)]);
                writers[random.usize(..3)].write(now, vec![random.u8(..20)], value)
            })
            .collect();
        assert_ne!(writers[0].digest(), writers[1].digest());

        for store in &mut writers {
            random.shuffle(&mut records);
            for record in &records {
                store.merge(now, record);
            }
        }
        for store in &writers {
            assert_eq!(store.digest(), writers[0].digest());
            assert!((0..20).all(|key| store.get(&[key]) == writers[0].get(&[key])));
        }
    }

    #[test]
    fn tombstones_are_bounded() {
        let (now, mut store) = (Instant::now(), Store::new(NodeId(1)));
        let keys = (0_u32..)
            .map(u32::to_be_bytes)
            .filter(|key| bucket_of(key) == 2);
        for (key, age) in keys.zip(0..MOST_TOMBSTONES as u64 * 2) {
            let record = Record {
                key: key.into(),
                ..Record::default()
            };
            store.merge(now + Duration::from_millis(age), &record);
        }
        assert!((1..=MOST_TOMBSTONES).contains(&store.records_in(2).count()));
    }

    #[test]
    fn a_tombstone_keeps_an_old_record_out_until_it_expires() {
        let (now, mut store) = (Instant::now(), Store::new(NodeId(1)));
        let old = store.write(now, b"k".into(), Some(b"v".into())).unwrap();
        store.write(now, b"k".into(), None);
        store.drop_old_tombstones(now, bucket_of(b"k"));
        assert!(!store.merge(now, &old));
        assert_eq!((store.get(b"k"), store.digest()), (None, 0));

        store.drop_old_tombstones(now + TOMBSTONE_LIFE, bucket_of(b"k"));
        assert_eq!(store.records_in(bucket_of(b"k")).count(), 0);
    }
}
