//! What `greylag run` is told, from which a plan is made at the start and at each reload.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::ensure;
use tracing::warn;

use super::Plan;
use super::fleet::{Fleet, HOW_TO_MAKE, Secret};
use crate::election::NodeId;

/// That of a relayed controller, until it has been timed.
const UNMEASURED_CAPACITY: f64 = 10_000.0;

/// The default is a single controller. The options outrank the fleet file.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    /// The fleet file, and which of its nodes this is.
    pub fleet: Option<(PathBuf, NodeId)>,
    pub listen: Option<SocketAddr>,
    pub http: Option<SocketAddr>,
    pub token_file: Option<PathBuf>,
    pub state_dir: Option<PathBuf>,
    pub relay: Option<SocketAddr>,
}

impl Launch {
    /// Blocks while it reads files, resolves names and measures the capacity.
    pub fn plan(&self) -> anyhow::Result<Plan> {
        let mut plan = match &self.fleet {
            Some((path, id)) => {
                let fleet = Fleet::load(path)?;
                let plan = Plan::of(&fleet, *id)?;
                fleet
                    .warnings()
                    .iter()
                    .for_each(|warning| warn!("{warning}"));
                plan
            }
            None => Plan::alone()?,
        };
        plan.openflow = self.listen.unwrap_or(plan.openflow);
        plan.http = self.http.or(plan.http);
        plan.state_dir = self.state_dir.clone().or(plan.state_dir);
        plan.settings.relay = self.relay.or(plan.settings.relay);
        if let Some(relay) = plan.settings.relay {
            ensure!(
                plan.rules.is_empty(),
                "rules need the built-in forwarding, which a node that relays does not run"
            );
            let is_own = relay.port() == plan.openflow.port()
                && (relay.ip() == plan.openflow.ip()
                    || relay.ip().is_loopback() && plan.openflow.ip().is_unspecified());
            ensure!(
                !is_own,
                "{relay} is where this node itself listens; give it or the controller another port"
            );
            if plan.settings.is_capacity_auto {
                plan.settings.capacity = UNMEASURED_CAPACITY;
            }
        }
        if let Some(path) = &self.token_file {
            plan.token = Some(Secret::read_token(path).map_err(anyhow::Error::msg)?);
        }
        if let Some(http) = plan.http.filter(|it| !it.ip().is_loopback()) {
            ensure!(
                plan.token.is_some(),
                "{http} is not loopback, so the API needs a --token-file; {HOW_TO_MAKE}"
            );
        }
        Ok(plan)
    }
}
