//! Asks a running node through its API.

use std::fmt;
use std::io::BufReader;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::http::{Method, Request, Response, header};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::fleet::Secret;
use super::http::Handover;
use super::tls::{provider, read_certificates};
use crate::election::NodeId;
use crate::node::Status;

/// A live node answers for itself within this.
const QUICK: Duration = Duration::from_secs(3);
/// What it must ask a switch, a disk or another node for may take this long.
const SLOW: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
#[error("{0}; --ca-file names the authority to trust")]
pub struct Untrusted(String);

#[derive(Clone, Debug)]
pub struct Client {
    url: String,
    token: Option<Secret>,
    agent: Agent,
}

/// For a node on loopback.
impl From<SocketAddr> for Client {
    fn from(address: SocketAddr) -> Self {
        Self::new(&address.to_string(), None, None).expect("there is no file to read")
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.url.trim_start_matches("http://"))
    }
}

impl Client {
    /// `address` is a host and a port, or a URL. Without `ca_file`, the system's authorities vouch for the node.
    pub fn new(
        address: &str,
        token_file: Option<&Path>,
        ca_file: Option<&Path>,
    ) -> anyhow::Result<Self> {
        let scheme = if address.contains("://") {
            ""
        } else {
            "http://"
        };
        let authorities = match ca_file {
            Some(path) => read_certificates(path).map_err(anyhow::Error::msg)?,
            None if address.starts_with("https:") => rustls_native_certs::load_native_certs().certs,
            None => Vec::new(),
        };
        let authorities: Vec<_> = authorities
            .iter()
            .map(|it| Certificate::from_der(it).to_owned())
            .collect();
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(provider())
            .root_certs(RootCerts::new_with_certs(&authorities));
        // A node is never behind the web proxy that the environment may name.
        let config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .tls_config(tls.build());
        Ok(Self {
            url: format!("{scheme}{}", address.trim_end_matches('/')),
            token: token_file
                .map(Secret::read_token)
                .transpose()
                .map_err(anyhow::Error::msg)?,
            agent: config
                .timeout_connect(Some(QUICK))
                .http_status_as_error(false)
                .build()
                .new_agent(),
        })
    }

    /// The same credentials, for another node.
    pub fn at(&self, url: &str) -> Self {
        Self {
            url: url.to_owned(),
            ..self.clone()
        }
    }

    pub fn status(&self) -> anyhow::Result<Status> {
        self.read(self.send(Method::GET, "status", Vec::new(), Some(QUICK))?)
    }

    /// Yields the new master, once it has the switches.
    pub fn hand_over(&self, to: Option<NodeId>) -> anyhow::Result<NodeId> {
        let answer: Handover =
            self.write(Method::POST, "handover", &Handover { to, from: None })?;
        answer.to.context("the node named no master")
    }

    /// `path` is what follows `/api/v1/`.
    pub fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &impl Serialize,
    ) -> anyhow::Result<T> {
        let path = format!("{path}?{}", serde_urlencoded::to_string(query)?);
        self.read(self.send(Method::GET, &path, Vec::new(), Some(SLOW))?)
    }

    pub fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> anyhow::Result<T> {
        self.read(self.send(method, path, serde_json::to_vec(body)?, Some(SLOW))?)
    }

    pub fn delete(&self, path: &str) -> anyhow::Result<()> {
        self.send(Method::DELETE, path, Vec::new(), Some(SLOW))
            .map(drop)
    }

    /// An answer that does not end.
    pub fn stream(
        &self,
        path: &str,
        query: &impl Serialize,
    ) -> anyhow::Result<BufReader<ureq::BodyReader<'static>>> {
        let path = format!("{path}?{}", serde_urlencoded::to_string(query)?);
        Ok(BufReader::new(
            self.send(Method::GET, &path, Vec::new(), None)?
                .into_body()
                .into_reader(),
        ))
    }

    fn send(
        &self,
        method: Method,
        path: &str,
        body: Vec<u8>,
        limit: Option<Duration>,
    ) -> anyhow::Result<Response<Body>> {
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}/api/v1/{path}", self.url));
        if let Some(token) = &self.token {
            request = request.header(
                header::AUTHORIZATION,
                [b"Bearer ", token.as_bytes()].concat(),
            );
        }
        let request = request
            .header(header::CONTENT_TYPE, "application/json")
            .body(body);
        let request =
            request.with_context(|| format!("{self} is not an address such as 127.0.0.1:9653"))?;
        let request = self
            .agent
            .configure_request(request)
            .timeout_global(limit)
            .build();
        let mut response = self.agent.run(request).map_err(|it| self.explain(it))?;
        match response.body().mime_type() {
            _ if response.status().is_success() => Ok(response),
            Some("text/plain") => bail!(
                "{}",
                response
                    .body_mut()
                    .read_to_string()?
                    .replace(char::is_control, " ")
            ),
            _ => bail!("{self} is not a Greylag node"),
        }
    }

    fn explain(&self, error: ureq::Error) -> anyhow::Error {
        let of_tls = match &error {
            ureq::Error::Io(it) => it.get_ref().and_then(|it| it.downcast_ref()),
            _ => None,
        };
        if let Some(rustls::Error::InvalidCertificate(why)) = of_tls {
            return Untrusted(format!("cannot trust the certificate of {self}: {why}")).into();
        }
        let hint = match error {
            ureq::Error::Protocol(_) if self.url.starts_with("http:") => {
                " (under TLS, begin the address with https://)"
            }
            _ => "",
        };
        anyhow::Error::new(error).context(format!("no node answers at {self}{hint}"))
    }

    fn read<T: DeserializeOwned>(&self, mut response: Response<Body>) -> anyhow::Result<T> {
        let body = response
            .body_mut()
            .with_config()
            .read_to_vec()
            .with_context(|| format!("no node answers at {self}"))?;
        serde_json::from_slice(&body).with_context(|| format!("{self} is not a Greylag node"))
    }
}
