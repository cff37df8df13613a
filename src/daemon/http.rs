//! The HTTP interface: `/metrics` and `/api/v1/status`.

use std::time::{Instant, SystemTime, UNIX_EPOCH};

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};

use super::event_loop::Handle;
use super::metrics;
use crate::node::Status;

/// The answer once the node has shut down.
const GONE: StatusCode = StatusCode::SERVICE_UNAVAILABLE;

pub fn router(node: Handle) -> Router {
    Router::new()
        .route("/api/v1/status", get(status))
        .route("/metrics", get(metrics))
        .with_state(node)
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
