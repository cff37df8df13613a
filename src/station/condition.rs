//! What a machine's services and checks say, and what that makes of its health.

use std::collections::BTreeMap;

use super::machine::{Health, Mode};

/// The service that holds the virtual address.
pub const ADDRESS: &str = "address";
/// The check of the virtual address's own interface, without which a machine cannot serve at all.
pub const INTERFACE: &str = "interface";
pub const JOURNAL: &str = "journal";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Service {
    /// What it is doing or waiting for.
    Changing(String),
    Running(Mode),
    Failed(String),
}

/// A check's result, or why it failed.
pub type Verdict = Result<(), String>;

#[derive(Debug)]
pub struct Condition {
    pub services: BTreeMap<String, Service>,
    /// `None` until a check has first run.
    pub checks: BTreeMap<String, Option<Verdict>>,
    /// Why the services failed. It stands until they all run again, so that a machine that has
    /// yielded for it does not come straight back.
    pub failure: Option<String>,
}

impl Condition {
    pub fn new(services: &[String], checks: &[String]) -> Self {
        Self {
            services: services
                .iter()
                .map(|it| (it.clone(), Service::Changing("starting".into())))
                .collect(),
            checks: checks.iter().map(|it| (it.clone(), None)).collect(),
            failure: None,
        }
    }

    pub fn set_service(&mut self, name: &str, service: Service, wanted: Mode) {
        if let Service::Failed(reason) = &service {
            self.failure = Some(format!("{name}: {reason}"));
        }
        self.services.insert(name.to_owned(), service);
        if self.mode() == Some(wanted) {
            self.failure = None;
        }
    }

    /// What the services said of another mode no longer counts.
    pub fn begin_change(&mut self) {
        self.services
            .values_mut()
            .for_each(|it| *it = Service::Changing("changing".into()));
    }

    pub fn mode(&self) -> Option<Mode> {
        let is_running = |&mode: &Mode| {
            self.services
                .values()
                .all(|it| *it == Service::Running(mode))
        };
        [Mode::Active, Mode::Standby].into_iter().find(is_running)
    }

    pub fn has_failed(&self, check: &str) -> bool {
        matches!(self.checks.get(check), Some(Some(Err(_))))
    }

    pub fn troubles(&self) -> impl Iterator<Item = String> {
        let failed = self.checks.iter().filter_map(|(name, verdict)| {
            Some(format!("{name}: {}", verdict.as_ref()?.as_ref().err()?))
        });
        failed.chain(self.failure.clone())
    }

    /// `None` until every check has run.
    pub fn health(&self) -> Option<Health> {
        self.checks
            .values()
            .all(Option::is_some)
            .then(|| match self.troubles().next() {
                _ if self.has_failed(INTERFACE) => Health::Unable,
                Some(_) => Health::Poor,
                None => Health::Good,
            })
    }
}
