//! What each node shows the others of itself, besides what elections need.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Node, StationView};
use crate::cluster::kind;
use crate::election::NodeId;

const LATENCY_LIFE: Duration = Duration::from_secs(5);

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Vitals {
    pub website: Option<Website>,
    pub flow_setup: Option<Latency>,
    pub station: Option<StationView>,
    /// The fingerprint of the key in its file.
    pub key: u64,
    /// The digest of the rule records on its disk.
    pub rules_saved: u64,
    /// The digest of its file's rules.
    pub file_rules: Option<u64>,
}

/// Where a node serves its dashboard and its API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Website {
    pub address: SocketAddr,
    pub is_tls: bool,
}

impl std::fmt::Display for Website {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "http{}://{}",
            if self.is_tls { "s" } else { "" },
            self.address
        )
    }
}

/// Over the last second in which flows were set up, of the last five. Each is estimated from a histogram, as Prometheus would.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Latency {
    pub p50_seconds: f64,
    pub p99_seconds: f64,
}

impl Node {
    pub fn set_website(&mut self, website: Option<Website>) {
        self.website = website;
    }

    pub fn set_latency(&mut self, now: Instant, latency: Latency) {
        self.latency = Some((latency, now));
    }

    pub(super) fn publish_vitals(&mut self, now: Instant) {
        let vitals = Vitals {
            website: self.website,
            flow_setup: self
                .latency
                .filter(|&(_, at)| now < at + LATENCY_LIFE)
                .map(|(it, _)| it),
            station: self.station_view(),
            key: self.keyring.newest.fingerprint(),
            rules_saved: self.rulebook.saved_digest(),
            file_rules: Some(self.rulebook.file_digest()),
        };
        let value = serde_json::to_vec(&vitals).expect("vitals are plain data");
        self.cluster.write(
            now,
            kind::VITALS,
            &self.cluster.id().0.to_be_bytes(),
            Some(value),
        );
    }

    pub(super) fn vitals_of(&self, id: NodeId) -> Vitals {
        let value = self.cluster.read(kind::VITALS, &id.0.to_be_bytes());
        value
            .and_then(|it| serde_json::from_slice(it).ok())
            .unwrap_or_default()
    }
}
