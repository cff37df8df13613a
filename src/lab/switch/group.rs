//! The groups, and which of their buckets a frame takes.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::key::Key;
use super::{Flow, Switch, check};
use crate::wire::openflow::{
    ANY_GROUP, ActionsBuf, Bucket, ErrorCode, Group, GroupCommand, GroupKind, PortNo,
};

impl Switch {
    /// Carries out a GROUP_MOD, and returns the flows that went with a deleted group.
    pub(super) fn change_group(&mut self, body: &[u8]) -> Result<Vec<Flow>, ErrorCode> {
        let (command, group) = check::group_mod(body)?;
        match (command, self.groups.contains_key(&group.id)) {
            (GroupCommand::ADD, true) => Err(ErrorCode::GROUP_EXISTS),
            (GroupCommand::MODIFY, false) => Err(ErrorCode::UNKNOWN_GROUP),
            (GroupCommand::DELETE, _) => {
                let is_doomed = |id| group.id == id || group.id == Group::EVERY;
                self.groups.retain(|&id, _| !is_doomed(id));
                let uses_it = |flow: &Flow| flow.instructions().groups().any(is_doomed);
                Ok(self.tables.remove_where(uses_it))
            }
            _ => {
                self.groups.insert(group.id, group);
                Ok(Vec::new())
            }
        }
    }

    /// The actions of each bucket that a frame takes.
    pub(super) fn buckets_for(&self, id: u32, key: &Key) -> Vec<ActionsBuf> {
        let Some(group) = self.groups.get(&id) else {
            return Vec::new();
        };
        let actions = |bucket: &Bucket| bucket.actions.clone();
        let mut live = group.buckets.iter().filter(|bucket| self.is_live(bucket));
        let chosen = match group.kind {
            GroupKind::FAST_FAILOVER => live.next(),
            GroupKind::SELECT => {
                let total: u64 = live.clone().map(|it| u64::from(it.weight)).sum();
                let draw = FixedState::default().hash_one(key) % total.max(1);
                let mut reached = 0;
                live.find(|bucket| {
                    reached += u64::from(bucket.weight);
                    total == 0 || draw < reached
                })
            }
            _ => return group.buckets.iter().map(actions).collect(),
        };
        chosen.map(actions).into_iter().collect()
    }

    /// Whether the bucket watches nothing, a port that is up, or a group that has a live bucket.
    fn is_live(&self, bucket: &Bucket) -> bool {
        // Groups may watch each other in a circle.
        let (mut pending, mut visited) = (vec![bucket], BTreeSet::from([ANY_GROUP]));
        while let Some(bucket) = pending.pop() {
            let port = bucket.watch_port;
            if !bucket.is_watching() || port == PortNo::CONTROLLER || self.is_port_up(port) {
                return true;
            }
            if visited.insert(bucket.watch_group) {
                let watched = self.groups.get(&bucket.watch_group);
                pending.extend(watched.into_iter().flat_map(|group| &group.buckets));
            }
        }
        false
    }
}
