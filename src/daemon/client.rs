//! Asks a running node through its HTTP interface.

use std::fmt::Display;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use ureq::http::Response;
use ureq::{Agent, Body};

use crate::election::NodeId;
use crate::node::Status;

const TIMEOUT: Duration = Duration::from_secs(3);

/// The body of a request for a handover, and of its answer.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Handover {
    pub to: Option<NodeId>,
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
    let request = agent().post(format!("http://{address}/api/v1/handover"));
    let body = serde_json::to_vec(&Handover { to })?;
    let answer: Handover = read(
        &address,
        request.content_type("application/json").send(&body),
    )?;
    answer.to.context("the node named no master")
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
    let reply = reply.and_then(|mut it| Ok((it.status(), it.body_mut().read_to_string()?)));
    let (status, body) = reply.with_context(|| format!("no node answers at {address}"))?;
    let is_refusal = matches!(status.as_u16(), 403 | 409 | 503 | 504);
    ensure!(!is_refusal, "{}", body.replace(char::is_control, " "));
    serde_json::from_str(&body).with_context(|| format!("{address} is not a Greylag node"))
}
