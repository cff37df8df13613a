//! The HTTP interface: metrics, status and handover.

use std::net::SocketAddr;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use axum::extract::connect_info::Connected;
use axum::extract::{ConnectInfo, State};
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
use crate::node::Status;

const HANDOVER_LIMIT: Duration = Duration::from_millis(2500);
/// The answer once the node has shut down.
const GONE: StatusCode = StatusCode::SERVICE_UNAVAILABLE;

/// Whether a request comes from the node's own machine.
#[derive(Clone, Copy)]
struct IsLocal(bool);

impl Connected<IncomingStream<'_, TcpListener>> for IsLocal {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        let (remote, own) = (stream.remote_addr().ip(), stream.io().local_addr());
        Self(remote.to_canonical().is_loopback() || own.is_ok_and(|own| own.ip() == remote))
    }
}

pub async fn serve(listener: TcpListener, node: Handle) -> std::io::Result<()> {
    let router = Router::new()
        .route("/api/v1/status", get(status))
        .route("/api/v1/handover", post(handover))
        .route("/metrics", get(metrics))
        .with_state(node);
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

/// Answers once the heir has the switches. The body must be JSON, which keeps other sites' forms out.
async fn handover(
    State(node): State<Handle>,
    ConnectInfo(IsLocal(is_local)): ConnectInfo<IsLocal>,
    headers: HeaderMap,
    Json(Handover { to }): Json<Handover>,
) -> Result<Json<Handover>, (StatusCode, String)> {
    if !is_local || !is_addressed_directly(&headers) {
        let reason = "a handover must be asked for on the node's own machine, by its address";
        return Err((StatusCode::FORBIDDEN, reason.to_owned()));
    }
    let gone = || (GONE, "the node is shutting down".to_owned());
    let heir = node
        .ask(move |now, node, _| node.hand_over(now, to))
        .await
        .ok_or_else(gone)?;
    let heir = heir.map_err(|error| (StatusCode::CONFLICT, error.to_string()))?;
    let give_up = Instant::now() + HANDOVER_LIMIT;
    while Instant::now() < give_up {
        let is_done = node.ask(move |_, node, _| node.master() == Some(heir) && node.is_settled());
        if is_done.await.ok_or_else(gone)? {
            return Ok(Json(Handover { to: Some(heir) }));
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    let reason = format!("node {heir} has not taken over after {HANDOVER_LIMIT:?}");
    Err((StatusCode::GATEWAY_TIMEOUT, reason))
}

async fn status(State(node): State<Handle>) -> Result<Json<Status<f64>>, StatusCode> {
    let status = node.ask(|_, node, _| node.status()).await.ok_or(GONE)?;
    let (now, unix) = (Instant::now(), SystemTime::now().duration_since(UNIX_EPOCH));
    let unix = unix.unwrap_or_default();
    Ok(Json(status.map_times(|at| {
        unix.saturating_sub(now - at).as_secs_f64()
    })))
}

async fn metrics(State(node): State<Handle>) -> Result<impl IntoResponse, StatusCode> {
    let snapshot = node.ask(|_, node, histograms| (node.status(), histograms.clone()));
    let (status, histograms) = snapshot.await.ok_or(GONE)?;
    let text = metrics::render(&status, &histograms);
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}
