//! Asks a running node through its HTTP interface.

use std::fmt::Display;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use ureq::http::Response;
use ureq::{Agent, Body};

use super::station::journal::Line;
use crate::election::NodeId;
use crate::node::Status;

const TIMEOUT: Duration = Duration::from_secs(3);

/// The body of a request for a handover, and of its answer.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Handover {
    pub to: Option<NodeId>,
}

/// The body of a request for a switchover, and of its answer.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Switchover {}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Note {
    pub text: String,
}

pub const DEFAULT_HISTORY: u32 = 1000;
pub const MOST_HISTORY: u32 = 1_000_000;

/// The times are Unix seconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HistoryQuery {
    pub since: Option<f64>,
    pub until: Option<f64>,
    pub node: Option<u16>,
    pub kind: Option<String>,
    #[serde(default = "default_limit")]
    pub limit: u32,
    #[serde(default)]
    pub csv: bool,
}

fn default_limit() -> u32 {
    DEFAULT_HISTORY
}

/// `address` is a host and a port.
pub fn status(address: impl Display) -> anyhow::Result<Status<f64>> {
    read(
        &address,
        agent()
            .get(format!("http://{address}/api/v1/status"))
            .call(),
    )
}

/// Yields the new master, once it has the switches.
pub fn handover(address: impl Display, to: Option<NodeId>) -> anyhow::Result<NodeId> {
    post(address, "handover", Handover { to })?
        .to
        .context("the node named no master")
}

pub fn switch_over(address: impl Display) -> anyhow::Result<()> {
    post(address, "station/switchover", Switchover {}).map(drop)
}

/// Returns once the note is acknowledged.
pub fn note(address: impl Display, text: &str) -> anyhow::Result<()> {
    post(
        address,
        "station/notes",
        Note {
            text: text.to_owned(),
        },
    )
    .map(drop)
}

pub fn history(address: impl Display, query: &HistoryQuery) -> anyhow::Result<Vec<Line>> {
    let query = serde_urlencoded::to_string(query)?;
    let request = agent().get(format!("http://{address}/api/v1/station/history?{query}"));
    read(
        &address,
        request
            .config()
            .timeout_global(Some(TIMEOUT * 20))
            .build()
            .call(),
    )
}

/// Each answer has the form of its request.
fn post<T: Serialize + DeserializeOwned>(
    address: impl Display,
    path: &str,
    body: T,
) -> anyhow::Result<T> {
    let request = agent().post(format!("http://{address}/api/v1/{path}"));
    read(
        &address,
        request
            .content_type("application/json")
            .send(&serde_json::to_vec(&body)?),
    )
}

fn agent() -> Agent {
    // A node is never behind the web proxy that the environment may name.
    let config = Agent::config_builder()
        .timeout_global(Some(TIMEOUT))
        .proxy(None);
    config.http_status_as_error(false).build().new_agent()
}

fn read<T: DeserializeOwned>(
    address: &impl Display,
    reply: Result<Response<Body>, ureq::Error>,
) -> anyhow::Result<T> {
    let reply =
        reply.and_then(|mut it| Ok((it.status(), it.body_mut().with_config().read_to_string()?)));
    let (status, body) = reply.with_context(|| format!("no node answers at {address}"))?;
    let is_refusal = matches!(status.as_u16(), 400 | 403 | 409 | 500 | 503 | 504);
    ensure!(!is_refusal, "{}", body.replace(char::is_control, " "));
    serde_json::from_str(&body).with_context(|| format!("{address} is not a Greylag node"))
}
