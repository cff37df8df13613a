//! Asks a running node through its HTTP interface.

use std::fmt::Display;
use std::time::Duration;

use anyhow::Context;

use crate::node::Status;

const TIMEOUT: Duration = Duration::from_secs(3);

/// `address` is a host and a port.
pub fn status(address: impl Display) -> anyhow::Result<Status<f64>> {
    // A node is never behind the web proxy that the environment may name.
    let config = ureq::Agent::config_builder()
        .timeout_global(Some(TIMEOUT))
        .proxy(None);
    let request = config
        .build()
        .new_agent()
        .get(format!("http://{address}/api/v1/status"));
    let body = request
        .call()
        .and_then(|mut reply| reply.body_mut().read_to_vec());
    let body = body.with_context(|| format!("no node answers at {address}"))?;
    serde_json::from_slice(&body).with_context(|| format!("{address} is not a Greylag node"))
}
