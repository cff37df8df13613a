//! The HTTP interface: metrics, status, handover and the station.

mod station;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use axum::extract::connect_info::Connected;
use axum::extract::{ConnectInfo, FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::serve::IncomingStream;
use axum::{Json, Router};
use tokio::net::TcpListener;

use super::client::Handover;
use super::event_loop::Handle;
use super::metrics;
use crate::node::{Node, Status};

const HANDOVER_LIMIT: Duration = Duration::from_millis(2500);

#[derive(Clone)]
pub struct Api {
    pub node: Handle,
    /// Its file, on a station.
    pub journal: Option<PathBuf>,
}

type Refusal = (StatusCode, String);

fn gone() -> Refusal {
    (
        StatusCode::SERVICE_UNAVAILABLE,
        "the node is shutting down".to_owned(),
    )
}

/// Whether a request comes from the node's own machine.
#[derive(Clone, Copy)]
struct IsLocal(bool);

impl Connected<IncomingStream<'_, TcpListener>> for IsLocal {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        let (remote, own) = (stream.remote_addr().ip(), stream.io().local_addr());
        Self(remote.to_canonical().is_loopback() || own.is_ok_and(|own| own.ip() == remote))
    }
}

pub async fn serve(listener: TcpListener, api: Api) -> std::io::Result<()> {
    let router = Router::new()
        .route("/api/v1/status", get(status))
        .route("/api/v1/handover", post(handover))
        .route("/api/v1/station/history", get(station::history))
        .route("/api/v1/station/notes", post(station::note))
        .route("/api/v1/station/switchover", post(station::switchover))
        .route("/metrics", get(metrics))
        .with_state(api);
    axum::serve(
        listener,
        router.into_make_service_with_connect_info::<IsLocal>(),
    )
    .await
}

/// A web page can reach a loopback port under a name of its own, but not under an address.
fn is_addressed_directly(headers: &HeaderMap) -> bool {
    let host = headers
        .get(header::HOST)
        .and_then(|it| Authority::try_from(it.as_bytes()).ok());
    host.is_some_and(|it| it.host() == "localhost" || it.as_str().parse::<SocketAddr>().is_ok())
}

/// What a request must be to change anything. Its body must be JSON too, which keeps other sites' forms out.
struct Local;

impl FromRequestParts<Api> for Local {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &Api) -> Result<Self, Refusal> {
        let is_local = matches!(parts.extensions.get(), Some(ConnectInfo(IsLocal(true))));
        let reason = "a change must be asked for on the node's own machine, by its address";
        (is_local && is_addressed_directly(&parts.headers))
            .then_some(Self)
            .ok_or((StatusCode::FORBIDDEN, reason.to_owned()))
    }
}

/// `otherwise` says what is amiss if the time runs out.
async fn wait_until(
    node: &Handle,
    limit: Duration,
    otherwise: &str,
    is_done: impl Fn(&Node) -> bool + Copy + Send + 'static,
) -> Result<(), Refusal> {
    let give_up = Instant::now() + limit;
    while !node
        .ask(move |_, node, _| is_done(node))
        .await
        .ok_or_else(gone)?
    {
        if Instant::now() >= give_up {
            return Err((
                StatusCode::GATEWAY_TIMEOUT,
                format!("{otherwise} after {limit:?}"),
            ));
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    Ok(())
}

/// Answers once the heir has the switches.
async fn handover(
    State(Api { node, .. }): State<Api>,
    _: Local,
    Json(Handover { to }): Json<Handover>,
) -> Result<Json<Handover>, Refusal> {
    let heir = node
        .ask(move |now, node, _| node.hand_over(now, to))
        .await
        .ok_or_else(gone)?;
    let heir = heir.map_err(|error| (StatusCode::CONFLICT, error.to_string()))?;
    let is_done = move |node: &Node| node.master() == Some(heir) && node.is_settled();
    wait_until(
        &node,
        HANDOVER_LIMIT,
        &format!("node {heir} has not taken over"),
        is_done,
    )
    .await?;
    Ok(Json(Handover { to: Some(heir) }))
}

async fn status(State(Api { node, .. }): State<Api>) -> Result<Json<Status<f64>>, Refusal> {
    let status = node
        .ask(|_, node, _| node.status())
        .await
        .ok_or_else(gone)?;
    let (now, unix) = (Instant::now(), SystemTime::now().duration_since(UNIX_EPOCH));
    let unix = unix.unwrap_or_default();
    Ok(Json(status.map_times(|at| {
        unix.saturating_sub(now - at).as_secs_f64()
    })))
}

async fn metrics(State(Api { node, .. }): State<Api>) -> Result<impl IntoResponse, Refusal> {
    let snapshot = node.ask(|_, node, histograms| (node.status(), histograms.clone()));
    let (status, histograms) = snapshot.await.ok_or_else(gone)?;
    let text = metrics::render(&status, &histograms);
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}
