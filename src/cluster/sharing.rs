//! What a node writes to the shared store and reads from it.

use std::time::{Duration, Instant};

use prost::Message;

use super::directory::{key, kind};
use super::neighbours::Channel;
use super::profile::Holdings;
use super::replication::flood;
use super::role::Role;
use super::store::{BUCKETS, RULES_BUCKET};
use super::{Cluster, Event};
use crate::wire::openflow::Dpid;
use crate::wire::peer::proto::{LoadRecord, Record, Update};

/// Writes gather for this long, so that a burst goes out as one update.
const GATHER: Duration = Duration::from_millis(1);

impl Cluster {
    /// The logical time.
    pub fn clock(&self) -> u64 {
        self.store.clock()
    }

    /// Changes whenever a record does.
    pub fn digest(&self) -> u64 {
        self.store.digest()
    }

    /// Moves the logical time on to at least this.
    pub fn observe(&mut self, clock: u64) {
        self.store.observe(clock);
        self.share_clock();
    }

    /// Has messages carry the store's logical time from now on.
    fn share_clock(&mut self) {
        self.neighbours.clock = self.store.clock();
    }

    /// Sets or removes a record of some [`kind`]. False if that changes nothing.
    pub fn write(&mut self, now: Instant, kind: u8, name: &[u8], value: Option<Vec<u8>>) -> bool {
        let Some(record) = self.store.write(now, key(kind, name), value) else {
            return false;
        };
        self.directory.apply(&record);
        let (records, _) = self.unsent.get_or_insert((Vec::new(), now + GATHER));
        records.push(record);
        true
    }

    pub fn read(&self, kind: u8, name: &[u8]) -> Option<&[u8]> {
        self.store.get(&key(kind, name))
    }

    pub fn read_all(&self, kind: u8) -> impl Iterator<Item = &[u8]> {
        self.store.values_of(kind)
    }

    pub fn rule_records(&self) -> Vec<Record> {
        self.store.records_in(RULES_BUCKET).collect()
    }

    /// Equal on two nodes that hold the same rule records.
    pub fn rules_digest(&self) -> u64 {
        self.store.rules_digest()
    }

    /// Shares l(v) of a switch.
    pub fn write_load(&mut self, now: Instant, dpid: Dpid, per_second: u32) {
        let value = (per_second > 0).then(|| LoadRecord { per_second }.encode_to_vec());
        self.write(now, kind::LOAD, &dpid.0.to_be_bytes(), value);
    }

    /// When the records written here are due to be sent.
    pub fn unsent_deadline(&self) -> Option<Instant> {
        self.unsent.as_ref().map(|&(_, at)| at)
    }

    /// One part of the records worth keeping across a restart, or `None` past the last part.
    /// The nodes' own would be out of date, and the rules are kept by themselves.
    pub fn lasting_records(&self, part: usize) -> Option<Vec<Record>> {
        let is_lasting = |record: &Record| {
            !matches!(record.key[..], [kind::NODE | kind::VITALS | kind::RULE, ..])
        };
        (part < BUCKETS).then(|| self.store.records_in(part).filter(is_lasting).collect())
    }

    /// Takes records from a neighbour or from disk, and keeps those of them that were news.
    pub fn merge(&mut self, now: Instant, records: &mut Vec<Record>) {
        records.retain(|record| self.store.merge(now, record));
        self.share_clock();
        for record in records {
            self.directory.apply(record);
            if let Some(app_key) = record.key.strip_prefix(&[kind::APP]) {
                self.events.push_back(Event::Record {
                    key: app_key.to_vec(),
                    value: record.value.clone(),
                });
            } else if let Some(name) = record.key.strip_prefix(&[kind::RULE]) {
                self.events.push_back(Event::Rule(name.to_vec()));
            } else if record.key == self.profile_key() {
                // An earlier run of this node wrote it, or a node whose file no longer lists this one.
                self.profile_changed(now);
            }
        }
    }

    pub(super) fn take_update(&mut self, now: Instant, mut update: Update) {
        self.merge(now, &mut update.records);
        self.flood(now, &update.records, &update.covered);
    }

    /// Profiles go by datagram, since a stalled stream must not hide a change in the fleet.
    fn flood(&mut self, now: Instant, records: &[Record], covered: &[u32]) {
        let channel = match records {
            [record] if record.key.first() == Some(&kind::NODE) => Channel::Datagram,
            _ => Channel::Stream,
        };
        flood(now, channel, records, covered, &mut self.neighbours);
    }

    pub fn set_holdings(&mut self, now: Instant, holdings: Holdings) {
        if holdings != self.profile.holdings {
            self.profile.holdings = holdings;
            self.profile_changed(now);
        }
    }

    pub fn set_able(&mut self, now: Instant, is_able: bool) {
        if std::mem::replace(&mut self.profile.unable, !is_able) == is_able {
            self.profile_changed(now);
        }
    }

    pub fn set_capacity(&mut self, now: Instant, capacity: f64) {
        self.profile.capacity = capacity;
        self.profile_changed(now);
    }

    /// Brings the profile into line with the links and the role.
    pub(super) fn update_profile(&mut self, now: Instant) {
        let profile = &mut self.profile;
        let before = (profile.reign, profile.predecessor, profile.leaving);
        let followed = profile.reign.filter(|reign| reign.master != self.id);
        (profile.reign, profile.predecessor, profile.leaving) = match &self.role {
            // Staying silent about a loss keeps the network quiet for the election.
            Role::Lost(_) => (followed, None, false),
            Role::Follower(following) => (Some(following.reign), None, false),
            Role::Master(reigning) => (Some(reigning.reign), reigning.predecessor, false),
            Role::Leaving => (profile.reign, None, true),
        };
        let links = || self.neighbours.up().map(|(id, link)| (id, link.delay()));
        let same_links = links().eq(profile.links.iter().map(|(&id, &delay)| (id, delay)));
        if !same_links {
            profile.links = links().collect();
        }
        if !same_links || before != (profile.reign, profile.predecessor, profile.leaving) {
            self.profile_changed(now);
        }
    }

    pub(super) fn profile_changed(&mut self, now: Instant) {
        self.directory
            .set_profile(self.id, self.profile.clone(), u64::MAX);
        // Changes come in bursts, and an election should be over before the flood begins.
        self.publish_at.get_or_insert(now + self.timing.resend());
    }

    fn profile_key(&self) -> Vec<u8> {
        key(kind::NODE, &self.id.0.to_be_bytes())
    }

    pub(super) fn step_sharing(&mut self, now: Instant) {
        if self.publish_at.take_if(|at| now >= *at).is_some() {
            let value = Some(self.profile.encode());
            let record = self.store.write(now, self.profile_key(), value);
            self.flood(now, record.as_slice(), &[]);
        }
        if let Some((records, _)) = self.unsent.take_if(|(_, at)| now >= *at) {
            self.flood(now, &records, &[]);
        }
        self.share_clock();
        self.replication
            .step(now, &mut self.store, &mut self.neighbours);
    }
}
