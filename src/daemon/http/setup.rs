//! The fleet file in force, without its secrets.

use std::net::SocketAddr;
use std::path::PathBuf;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Api;
use crate::daemon::Plan;
use crate::daemon::fleet::{Fleet, NodeConfig};
use crate::election::NodeId;
use crate::wire::openflow::Dpid;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Setup {
    /// Absent on a single controller.
    #[schema(value_type = Option<String>)]
    pub file: Option<PathBuf>,
    #[schema(value_type = Option<String>)]
    pub key_file: Option<PathBuf>,
    pub nodes: Vec<NodeSetup>,
}

/// The addresses are as Open vSwitch and browsers take them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NodeSetup {
    pub id: NodeId,
    pub switch: Option<Dpid>,
    pub openflow: String,
    pub dial: Option<String>,
    #[schema(value_type = Option<String>)]
    pub peer: Option<SocketAddr>,
    pub url: Option<String>,
}

fn target(address: SocketAddr, is_tls: bool) -> String {
    format!("{}:{address}", if is_tls { "ssl" } else { "tcp" })
}

impl Setup {
    pub fn of_fleet(fleet: &Fleet) -> Self {
        let node = |it: &NodeConfig| NodeSetup {
            id: it.id,
            switch: it.switch,
            openflow: target(it.reachable(it.openflow), it.tls.openflow),
            dial: it.dial.map(|dial| target(dial, it.tls.dial)),
            peer: Some(it.peer),
            url: it.website().map(|it| it.to_string()),
        };
        Self {
            file: Some(fleet.path.clone()),
            key_file: fleet.key.as_ref().map(|it| it.path.clone()),
            nodes: fleet.nodes.iter().map(node).collect(),
        }
    }

    /// A single controller's.
    pub fn alone(openflow: SocketAddr) -> Self {
        let node = NodeSetup {
            id: NodeId(1),
            switch: None,
            openflow: target(openflow, false),
            dial: None,
            peer: None,
            url: None,
        };
        Self {
            file: None,
            key_file: None,
            nodes: vec![node],
        }
    }

    fn of_plan(plan: &Plan) -> Self {
        let mut setup = plan
            .fleet
            .as_ref()
            .map_or_else(|| Self::alone(plan.openflow), Self::of_fleet);
        // The command line outranks the file.
        for own in setup
            .nodes
            .iter_mut()
            .filter(|it| it.id == plan.settings.id)
        {
            own.openflow = target(plan.reachable(plan.openflow), plan.is_openflow_tls);
            own.url = plan.website().map(|it| it.to_string());
        }
        setup
    }
}

/// The addresses of the fleet file in force.
#[utoipa::path(get, path = "/api/v1/config", responses((status = OK, body = Setup)))]
pub async fn config(State(api): State<Api>) -> Json<Setup> {
    Json(Setup::of_plan(&api.reloader.plan()))
}
