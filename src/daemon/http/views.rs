//! What any node can say from what it knows.

use axum::Json;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::{Api, Refusal};
use crate::daemon::metrics::render;
use crate::forwarding::{Forwarding, HostView, LinkView, PathStep, PortView};
use crate::node::{NodeView, Overview, StationView, Status, Succession, SwitchView};
use crate::wire::frame::{Mac, Vlan};
use crate::wire::openflow::Dpid;

pub const DEFAULT_LIMIT: u32 = 1000;

type Answer<T> = Result<Json<T>, Refusal>;

#[derive(Clone, Copy, Debug, Serialize, Deserialize, IntoParams, clap::Args)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PortsQuery {
    /// Only this switch's
    #[arg(long, value_name = "DPID")]
    pub switch: Option<Dpid>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, IntoParams, clap::Args)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct HostsQuery {
    /// Only this switch's
    #[arg(long, value_name = "DPID")]
    pub switch: Option<Dpid>,
    /// Only the first so many [default: 1000]
    #[arg(long, value_name = "N")]
    #[param(maximum = 4_294_967_295_u32)]
    pub limit: Option<u32>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, IntoParams, clap::Args)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PathQuery {
    /// The source's MAC address
    pub from: Mac,
    /// The destination's
    pub to: Mac,
    /// The hosts' VLAN, if they are on one
    #[arg(long, value_name = "ID")]
    #[param(maximum = 4094)]
    pub vlan: Option<u16>,
}

impl Api {
    async fn ask_forwarding<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Forwarding) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let answer = self.ask(|_, node| node.forwarding().map(job)).await?;
        answer.ok_or_else(|| Refusal::conflict("this node does not run the built-in forwarding, which is what knows of ports, links and hosts"))
    }

    fn complete(&self, status: Status) -> Status {
        Status {
            reload_error: self.reloader.last_error(),
            ..status
        }
    }
}

/// This node's role, domain and switches.
#[utoipa::path(get, path = "/api/v1/status", responses((status = OK, body = Status)))]
pub async fn status(State(api): State<Api>) -> Answer<Status> {
    Ok(Json(api.complete(api.ask(|_, node| node.status()).await?)))
}

/// This node's metrics, for Prometheus.
#[utoipa::path(get, path = "/metrics", responses((status = OK, body = String)))]
pub async fn metrics(State(api): State<Api>) -> Result<impl IntoResponse, Refusal> {
    let snapshot = api
        .node
        .ask(|_, node, histograms| (node.status(), histograms.clone()));
    let (status, histograms) = snapshot.await.ok_or_else(Refusal::gone)?;
    Ok((
        [(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)],
        render(&api.complete(status), &histograms),
    ))
}

/// All that the dashboard shows, as of one moment.
#[utoipa::path(get, path = "/api/v1/overview", responses((status = OK, body = Overview)))]
pub async fn overview(State(api): State<Api>) -> Answer<Overview> {
    api.ask(|now, node| node.overview(now)).await.map(Json)
}

/// The fleet's nodes.
#[utoipa::path(get, path = "/api/v1/nodes", responses((status = OK, body = Vec<NodeView>)))]
pub async fn nodes(State(api): State<Api>) -> Answer<Vec<NodeView>> {
    api.ask(|_, node| node.nodes()).await.map(Json)
}

/// The whole network's switches.
#[utoipa::path(get, path = "/api/v1/switches", responses((status = OK, body = Vec<SwitchView>)))]
pub async fn switches(State(api): State<Api>) -> Answer<Vec<SwitchView>> {
    api.ask(|_, node| node.switches()).await.map(Json)
}

/// The latest 100 changes of master, newest first.
#[utoipa::path(get, path = "/api/v1/failovers", responses((status = OK, body = Vec<Succession>)))]
pub async fn failovers(State(api): State<Api>) -> Answer<Vec<Succession>> {
    api.ask(|_, node| node.successions()).await.map(Json)
}

/// The machines of the ground station.
#[utoipa::path(get, path = "/api/v1/stations", responses((status = OK, body = Vec<StationView>)))]
pub async fn stations(State(api): State<Api>) -> Answer<Vec<StationView>> {
    api.ask(|_, node| node.stations()).await.map(Json)
}

/// The ports that are up.
#[utoipa::path(get, path = "/api/v1/ports", params(PortsQuery), responses((status = OK, body = Vec<PortView>)))]
pub async fn ports(
    State(api): State<Api>,
    Query(query): Query<PortsQuery>,
) -> Answer<Vec<PortView>> {
    api.ask_forwarding(move |it| it.ports(query.switch))
        .await
        .map(Json)
}

/// The links between switches, each once.
#[utoipa::path(get, path = "/api/v1/links", responses((status = OK, body = Vec<LinkView>)))]
pub async fn links(State(api): State<Api>) -> Answer<Vec<LinkView>> {
    Ok(Json(
        api.ask_forwarding(Forwarding::census).await?.links.clone(),
    ))
}

/// The hosts, in order of switch and port.
#[utoipa::path(get, path = "/api/v1/hosts", params(HostsQuery), responses((status = OK, body = Vec<HostView>)))]
pub async fn hosts(
    State(api): State<Api>,
    Query(query): Query<HostsQuery>,
) -> Answer<Vec<HostView>> {
    let limit = query.limit.unwrap_or(DEFAULT_LIMIT) as usize;
    api.ask_forwarding(move |it| it.hosts(query.switch).take(limit).collect())
        .await
        .map(Json)
}

/// The way that a new flow between two hosts would take, rules aside.
#[utoipa::path(get, path = "/api/v1/path", params(PathQuery), responses((status = OK, body = Vec<PathStep>)))]
pub async fn path(State(api): State<Api>, Query(query): Query<PathQuery>) -> Answer<Vec<PathStep>> {
    let vlan = match query.vlan {
        None | Some(0) => Vlan::UNTAGGED,
        Some(id @ ..4095) => Vlan::tagged(id),
        Some(_) => {
            return Err(Refusal::new(
                StatusCode::BAD_REQUEST,
                "a VLAN is from 1 to 4094",
            ));
        }
    };
    let path = api
        .ask_forwarding(move |it| it.path(vlan, [query.from, query.to]))
        .await?;
    path.map(Json)
        .map_err(|it| Refusal::new(StatusCode::NOT_FOUND, it))
}
