//! What `greylag run` is told, from which a plan is made at the start and at each reload.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::ensure;
use tracing::warn;

use super::Plan;
use super::fleet::{Fleet, HOW_TO_MAKE, Secret};
use crate::election::NodeId;

/// The default is a single controller. The options outrank the fleet file.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    /// The fleet file, and which of its nodes this is.
    pub fleet: Option<(PathBuf, NodeId)>,
    pub listen: Option<SocketAddr>,
    pub http: Option<SocketAddr>,
    pub token_file: Option<PathBuf>,
    pub state_dir: Option<PathBuf>,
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
