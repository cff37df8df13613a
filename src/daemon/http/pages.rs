//! What needs no token: the dashboard's files, the API's description, health and readiness.

use axum::extract::State;
use axum::http::{StatusCode, Uri, header};
use axum::response::IntoResponse;

use super::calls::json_response;
use super::{Api, Refusal};

/// The page may ask any node, but takes its code from this one alone, and cannot be framed.
const POLICY: &str = "default-src 'self'; connect-src *; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'";

#[derive(rust_embed::Embed)]
#[folder = "src/daemon/http/dashboard"]
struct Dashboard;

pub async fn dashboard(uri: Uri) -> Result<impl IntoResponse, Refusal> {
    let name = Some(uri.path().trim_start_matches('/')).filter(|it| !it.is_empty());
    let unknown = || {
        Refusal::new(
            StatusCode::NOT_FOUND,
            "there is no such page; /api/v1/openapi.json lists the API",
        )
    };
    let file = Dashboard::get(name.unwrap_or("index.html")).ok_or_else(unknown)?;
    let headers = [
        (header::CONTENT_TYPE, file.metadata.mimetype()),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    Ok((
        headers.map(|(name, value)| (name, value.to_owned())),
        file.data,
    ))
}

/// Answers while the node's loop runs.
#[utoipa::path(get, path = "/healthz", responses((status = OK, body = String), (status = SERVICE_UNAVAILABLE, body = String)))]
pub async fn health(State(api): State<Api>) -> Result<&'static str, Refusal> {
    api.ask(|_, _| "ok").await
}

/// Answers once the node has a master, and that has claimed its switches.
#[utoipa::path(get, path = "/readyz", responses((status = OK, body = String), (status = SERVICE_UNAVAILABLE, body = String)))]
pub async fn readiness(State(api): State<Api>) -> Result<&'static str, Refusal> {
    let unready = |cause| Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, cause));
    match api
        .ask(|_, node| (node.master(), node.is_settled()))
        .await?
    {
        (None, _) => unready("the node has no master"),
        (_, false) => unready("the master has yet to claim some switches"),
        _ => Ok("ready"),
    }
}

/// This description.
#[utoipa::path(get, path = "/api/v1/openapi.json", responses((status = OK, body = Object)))]
pub async fn description() -> impl IntoResponse {
    json_response(super::description())
}
