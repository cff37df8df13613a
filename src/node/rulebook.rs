//! The rules that stand, and whether those from the API are on two disks yet.
//!
//! Each node shows the digest of the rule records on its disk. A change is safe once that is one
//! which this node's records have had since the change.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use serde::{Deserialize, Serialize};
use tracing::warn;
use utoipa::ToSchema;

use super::{Node, Output};
use crate::cluster::kind;
use crate::election::NodeId;
use crate::forwarding::{Event, Progress, Rule, RuleError, Rules, digest};

const REMEMBERED_DIGESTS: usize = 1024;
/// A removal is a record like any other, so that a node that was long away cannot undo it. Past
/// this many, the oldest go.
const MOST_REMOVALS: usize = 16_384;

#[derive(Debug, Default)]
pub struct Rulebook {
    from_file: Rules,
    file_digest: u64,
    from_api: Rules,
    /// Counts the changes to the records.
    revision: u64,
    /// The revision at which each name last changed.
    changes: BTreeMap<String, u64>,
    /// The records' digest at the latest revisions, oldest first.
    digests: VecDeque<(u64, u64)>,
    /// The revision on this node's disk, and its digest.
    saved: (u64, u64),
    /// Whether it has met another node since it started, has none to meet, or has been given a change.
    is_complete: bool,
    is_app_stale: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RuleView {
    pub name: String,
    pub source: RuleSource,
    pub rule: Rule,
    #[serde(flatten)]
    pub progress: Progress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum RuleSource {
    File,
    Api,
}

/// Why a rule was not set or removed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RuleRefusal {
    #[error(transparent)]
    Invalid(#[from] RuleError),
    #[error("rule {0} is in the fleet file; change it there, and reload")]
    InFile(String),
    #[error("there is no rule {0:?}")]
    Unknown(String),
    #[error("there are {most} rules already, which is the limit", most = Rule::MOST)]
    TooMany,
    #[error("rules need the built-in forwarding, which this node does not run")]
    NoForwarding,
}

impl Rulebook {
    /// Equal on nodes whose files have the same rules.
    pub fn file_digest(&self) -> u64 {
        self.file_digest
    }

    pub fn saved_digest(&self) -> u64 {
        self.saved.1
    }
}

impl Node {
    pub fn set_file_rules(&mut self, now: Instant, rules: &Rules) {
        if self.rulebook.from_file != *rules {
            (self.rulebook.from_file, self.rulebook.is_app_stale) = (rules.clone(), true);
            self.rulebook.file_digest = digest(rules);
            self.step_rules(now);
        }
    }

    /// Sets or removes a rule for the whole fleet. Yields what to ask [`Self::are_rules_safe`].
    pub fn set_rule(
        &mut self,
        now: Instant,
        name: &str,
        rule: Option<&Rule>,
    ) -> Result<u64, RuleRefusal> {
        rule.map(|it| it.check(name)).transpose()?;
        let book = &self.rulebook;
        match (rule, book.from_api.contains_key(name)) {
            _ if self.app.forwarding().is_none() => return Err(RuleRefusal::NoForwarding),
            (Some(_), _) | (None, false) if book.from_file.contains_key(name) => {
                return Err(RuleRefusal::InFile(name.into()));
            }
            (None, false) => return Err(RuleRefusal::Unknown(name.into())),
            (Some(_), false) if book.from_api.len() >= Rule::MOST => {
                self.over_limit.rules += 1;
                return Err(RuleRefusal::TooMany);
            }
            _ => {}
        }
        let value = rule.map(|it| serde_json::to_vec(it).expect("a rule is plain data"));
        // A node that has missed some changes has a low logical clock, and this change must outrank them.
        self.cluster.observe((self.unix_time(now) * 1e6) as u64);
        self.rulebook.is_complete = true;
        self.write_rule(now, name, Some(value.unwrap_or_default()));
        let book = &self.rulebook;
        let removals = book
            .changes
            .iter()
            .filter(|(name, _)| !book.from_api.contains_key(*name));
        if book.changes.len() > book.from_api.len() + MOST_REMOVALS
            && let Some((oldest, _)) = removals.min_by_key(|&(_, revision)| revision)
        {
            self.write_rule(now, &oldest.clone(), None);
        }
        self.step_rules(now);
        Ok(self.rulebook.revision)
    }

    fn write_rule(&mut self, now: Instant, name: &str, value: Option<Vec<u8>>) {
        self.cluster.write(now, kind::RULE, name.as_bytes(), value);
        self.take_rule(name.as_bytes());
    }

    pub(super) fn take_rule(&mut self, key: &[u8]) {
        let (book, name) = (
            &mut self.rulebook,
            String::from_utf8_lossy(key).into_owned(),
        );
        let value = self.cluster.read(kind::RULE, key);
        let rule = value.filter(|it| !it.is_empty()).and_then(|value| {
            let rule = serde_json::from_slice::<Rule>(value)
                .ok()
                .filter(|it| it.check(&name).is_ok());
            rule.or_else(|| {
                warn!("cannot read rule {name:?}, which a newer Greylag may have written");
                None
            })
        });
        (book.revision, book.is_app_stale) = (book.revision + 1, true);
        match value {
            Some(_) => book.changes.insert(name.clone(), book.revision),
            None => book.changes.remove(&name),
        };
        match rule {
            Some(rule) => book.from_api.insert(name, rule),
            None => book.from_api.remove(&name),
        };
    }

    pub(super) fn step_rules(&mut self, now: Instant) {
        let (book, own) = (&mut self.rulebook, &self.cluster.profile().peer);
        let is_single = || self.cluster.directory().fleet().len() == 1 && !own.is_in_mesh;
        if !book.is_complete && (self.cluster.has_company() || is_single()) {
            (book.is_complete, book.is_app_stale) = (true, true);
        }
        if !std::mem::take(&mut book.is_app_stale) {
            return;
        }
        if book.digests.back().map_or(0, |&(revision, _)| revision) != book.revision {
            if book.digests.len() == REMEMBERED_DIGESTS {
                book.digests.pop_front();
            }
            book.digests
                .push_back((book.revision, self.cluster.rules_digest()));
            self.outputs.push_back(Output::SaveRules(
                book.revision,
                self.cluster.rule_records(),
            ));
        }
        let mut rules = book.from_api.clone();
        rules.extend(book.from_file.clone());
        let is_complete = book.is_complete;
        self.tell_app(
            now,
            Event::Rules {
                rules: &rules,
                is_complete,
            },
        );
    }

    /// Takes word that an [`Output::SaveRules`] has been synced to disk.
    pub fn rules_saved(&mut self, now: Instant, revision: u64) {
        let book = &mut self.rulebook;
        let saved = book.digests.iter().find(|it| it.0 == revision);
        book.saved = (revision, saved.map_or(0, |it| it.1));
        self.publish_vitals(now);
    }

    /// The latest revision that another node's disk is known to have.
    fn mirrored_rules(&self) -> u64 {
        let others = self
            .cluster
            .directory()
            .fleet()
            .keys()
            .filter(|&&id| id != self.cluster.id());
        let theirs: Vec<_> = others.map(|&id| self.vitals_of(id).rules_saved).collect();
        let mut digests = self.rulebook.digests.iter().rev();
        digests
            .find(|(_, digest)| theirs.contains(digest))
            .map_or(0, |it| it.0)
    }

    /// Whether a change is on this node's disk, and on another's if any is reachable.
    pub fn are_rules_safe(&self, revision: u64) -> bool {
        let is_alone = self.cluster.directory().reachable_others().next().is_none();
        self.rulebook.saved.0 >= revision && (is_alone || self.mirrored_rules() >= revision)
    }

    /// The rules from the API that no other node's disk is known to have.
    pub(super) fn single_copy_rules(&self) -> usize {
        let (book, mirrored) = (
            &self.rulebook,
            std::cell::LazyCell::new(|| self.mirrored_rules()),
        );
        book.from_api
            .keys()
            .filter(|&name| book.changes[name] > *mirrored)
            .count()
    }

    /// The nodes in reach whose files have other rules.
    pub(super) fn other_file_rules(&self) -> Vec<NodeId> {
        let others = self.cluster.directory().reachable_others();
        others
            .filter(|&id| {
                self.vitals_of(id)
                    .file_rules
                    .is_some_and(|it| it != self.rulebook.file_digest)
            })
            .collect()
    }

    /// One or all, by name.
    pub fn rules(&self, only: Option<&str>) -> Vec<RuleView> {
        let progress = self
            .app
            .forwarding()
            .map(|it| it.rule_progress(only))
            .unwrap_or_default();
        let views = progress.into_iter().filter_map(|(name, progress)| {
            let (source, rule) = match self.rulebook.from_file.get(name) {
                Some(rule) => (RuleSource::File, rule),
                None => (RuleSource::Api, self.rulebook.from_api.get(name)?),
            };
            Some(RuleView {
                name: name.to_owned(),
                source,
                rule: rule.clone(),
                progress,
            })
        });
        views.collect()
    }
}
