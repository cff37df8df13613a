//! Handover and reload.

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::calls::{Task, json_response, to_json};
use super::object::Object;
use super::{Api, Refusal};
use crate::election::NodeId;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Handover {
    /// The new master. By default it is the best placed of the others.
    pub to: Option<NodeId>,
    /// The master to replace. By default it is that of `to`, or else that of the node asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<NodeId>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Reload {
    /// Whether the other nodes in reach read their files too.
    #[serde(default)]
    pub all: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Reloaded {
    pub node: NodeId,
    /// Why its old settings stay.
    pub error: Option<String>,
}

/// Moves a master. Answers once the new one has the switches.
#[utoipa::path(post, path = "/api/v1/handover", request_body = Handover, responses((status = OK, body = Handover)))]
pub async fn handover(
    State(api): State<Api>,
    Object(Handover { to, from }): Object<Handover>,
) -> Result<Response, Refusal> {
    let master = api.ask(move |_, node| match from {
        Some(from) if node.masters().all(|it| it != from) => Err(Refusal::conflict(format!(
            "node {from} is not a master that this node can reach"
        ))),
        _ => {
            let master = from.or(to.and_then(|it| node.master_of_node(it)));
            Ok(master
                .filter(|&it| Some(it) != node.master() && node.masters().any(|other| other == it)))
        }
    });
    api.perform_at(master.await??, Task::Handover(to))
        .await
        .map(json_response)
}

impl Api {
    pub(super) async fn hand_over(&self, to: Option<NodeId>) -> Result<String, Refusal> {
        let heir = self
            .ask(move |now, node| node.hand_over(now, to))
            .await?
            .map_err(Refusal::conflict)?;
        let late = format!("node {heir} has not taken over");
        self.wait_until(&late, move |node| {
            node.master() == Some(heir) && node.is_settled()
        })
        .await?;
        Ok(to_json(&Handover {
            to: Some(heir),
            from: None,
        }))
    }
}

/// Reads the fleet file again. If this node refuses its file, no other is asked.
#[utoipa::path(post, path = "/api/v1/reload", request_body = Reload, responses((status = OK, body = Vec<Reloaded>)))]
pub async fn reload(
    State(api): State<Api>,
    Object(Reload { all }): Object<Reload>,
) -> Result<Json<Vec<Reloaded>>, Refusal> {
    let (own, before) = api.ask(|_, node| (node.id(), node.reachable())).await?;
    let old = api.reloader.plan();
    api.perform_at(None, Task::Reload).await?;
    let (api, new) = (&api, api.reloader.plan());
    let is_dropped =
        |id| old.settings.fleet.contains_key(&id) && !new.settings.fleet.contains_key(&id);
    let nodes = before
        .into_iter()
        .filter(|&id| id == own || all && !is_dropped(id));
    let reloads = nodes.map(|node| async move {
        let error = match node == own {
            true => None,
            false => api
                .perform_at(Some(node), Task::Reload)
                .await
                .err()
                .map(|it| it.1),
        };
        Reloaded { node, error }
    });
    Ok(Json(join_all(reloads).await))
}
