//! Reading the fleet file again while the node runs.

use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, bail};
use tracing::{error, info};

use super::event_loop::Handle;
use super::{Launch, Plan, station};

pub struct Reloader {
    pub launch: Launch,
    node: Handle,
    state: Mutex<InForce>,
    /// Held through a whole reload, so that two never overlap.
    turn: tokio::sync::Mutex<()>,
}

struct InForce {
    plan: Arc<Plan>,
    /// Why the last reload was refused.
    error: Option<String>,
}

impl Reloader {
    pub fn new(launch: Launch, plan: Arc<Plan>, node: Handle) -> Self {
        Self {
            launch,
            node,
            state: Mutex::new(InForce { plan, error: None }),
            turn: Default::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, InForce> {
        self.state.lock().expect("nothing panics under this lock")
    }

    pub fn plan(&self) -> Arc<Plan> {
        self.state().plan.clone()
    }

    pub fn last_error(&self) -> Option<String> {
        self.state().error.clone()
    }

    /// Takes all of the new file, or none of it.
    pub async fn reload(&self) -> Result<(), String> {
        let _turn = self.turn.lock().await;
        let (launch, old) = (self.launch.clone(), self.plan());
        let read = tokio::task::spawn_blocking(move || successor(&launch, &old)).await;
        match read.context("the node is shutting down").flatten() {
            Ok(plan) => {
                let plan = Arc::new(plan);
                *self.state() = InForce {
                    plan: plan.clone(),
                    error: None,
                };
                self.node.follow_plan(plan).await;
                info!("reloaded");
                Ok(())
            }
            Err(error) => {
                let reason = format!("{error:#}");
                error!("cannot reload, so the old settings stay: {reason}");
                self.state().error = Some(reason.clone());
                Err(reason)
            }
        }
    }
}

/// The plan that the files now give, unless it differs in what only a restart can change.
fn successor(launch: &Launch, old: &Plan) -> anyhow::Result<Plan> {
    let mut new = launch.plan()?;
    let fixed = [
        (
            "openflow",
            (new.openflow, new.is_openflow_tls) == (old.openflow, old.is_openflow_tls),
        ),
        ("peer", new.peer == old.peer),
        (
            "http",
            (new.http, new.tls.http.is_some()) == (old.http, old.tls.http.is_some()),
        ),
        ("interfaces", new.interfaces == old.interfaces),
        ("routes", new.routes == old.routes),
        ("relay", new.settings.relay == old.settings.relay),
        ("station", new.station == old.station),
        (
            "switch",
            new.settings.own().switch == old.settings.own().switch,
        ),
        (
            "radios",
            new.settings.own().radios == old.settings.own().radios,
        ),
    ];
    if let Some((key, _)) = fixed.iter().find(|(_, is_same)| !is_same) {
        bail!(
            "node {}'s `{key}` has changed, which takes a restart",
            old.settings.id
        );
    }
    new.settings.boot = old.settings.boot;
    if new.settings.is_capacity_auto && old.settings.is_capacity_auto {
        // Under load the figure would be lower, and might move the master.
        new.settings.capacity = old.settings.capacity;
    }
    if launch.fleet.is_none() {
        new.settings.key = old.settings.key.clone();
    }
    if let Some((plan, folder)) = old.station.as_ref().zip(old.state_dir.as_ref())
        && new.settings.key.fingerprint() != old.settings.key.fingerprint()
    {
        station::keep_passwords(plan, &old.settings.key, folder)?;
    }
    Ok(new)
}
