//! A switch's flows, read from the switch itself.

use std::time::Duration;

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::calls::{Task, json_response, to_json};
use super::{Api, DEFAULT_LIMIT, Refusal};
use crate::forwarding::FlowKind;
use crate::switch::Inbox;
use crate::wire::openflow::{DecodeError, Dpid, FlowStats, Message};

const PATIENCE: Duration = Duration::from_secs(10);
const MOST_FLOWS: u32 = 100_000;

#[derive(Clone, Copy, Debug, Serialize, Deserialize, IntoParams, clap::Args)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct FlowsQuery {
    /// The switch's dpid
    pub switch: Dpid,
    /// Only the first so many, up to 100000 [default: 1000]
    #[arg(long, value_name = "N")]
    #[param(maximum = 100_000)]
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FlowView {
    pub table: u8,
    pub priority: u16,
    /// What Greylag installed it for. Absent on other people's.
    pub kind: Option<FlowKind>,
    /// In hexadecimal.
    pub cookie: String,
    #[serde(rename = "match")]
    pub fields: String,
    pub actions: String,
    pub packets: u64,
    pub bytes: u64,
    pub age_seconds: u32,
}

impl From<FlowStats<'_>> for FlowView {
    fn from(flow: FlowStats) -> Self {
        Self {
            table: flow.table,
            priority: flow.priority,
            kind: FlowKind::of(flow.cookie),
            cookie: format!("{:#x}", flow.cookie),
            fields: flow.fields.to_string(),
            actions: flow.instructions.to_string(),
            packets: flow.packets,
            bytes: flow.bytes,
            age_seconds: flow.duration_sec,
        }
    }
}

/// A switch's flows, by table and from the highest priority down.
#[utoipa::path(get, path = "/api/v1/flows", params(FlowsQuery), responses((status = OK, body = Vec<FlowView>)))]
pub async fn flows(
    State(api): State<Api>,
    Query(query): Query<FlowsQuery>,
) -> Result<Response, Refusal> {
    let dpid = query.switch;
    if query.limit > Some(MOST_FLOWS) {
        return Err(Refusal::new(
            StatusCode::BAD_REQUEST,
            format!("the limit is at most {MOST_FLOWS}"),
        ));
    }
    let reader = api.ask(move |_, node| match node.is_attached(dpid) {
        true => Some(node.id()),
        false => {
            node.switches()
                .into_iter()
                .find(|it| it.dpid == dpid)?
                .master
        }
    });
    let unknown = || {
        Refusal::new(
            StatusCode::NOT_FOUND,
            format!("no node in reach has switch {dpid}"),
        )
    };
    let reader = reader.await?.ok_or_else(unknown)?;
    api.perform_at(Some(reader), Task::Flows(query))
        .await
        .map(json_response)
}

impl Api {
    pub(super) async fn read_flows(
        &self,
        FlowsQuery { switch, limit }: FlowsQuery,
    ) -> Result<String, Refusal> {
        let limit = limit.unwrap_or(DEFAULT_LIMIT) as usize;
        let ticket = self
            .ask(move |now, node| node.ask_flows(now, switch, limit))
            .await?;
        let busy = || {
            Refusal::new(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("switch {switch} has gone, or is being read by many others"),
            )
        };
        let ticket = ticket.ok_or_else(busy)?;
        let late = format!("switch {switch} has not sent its flows");
        let replies = self
            .wait_for(PATIENCE, &late, move |node| node.take_flows(switch, ticket))
            .await?;

        let (mut views, mut refusal) = (Vec::new(), None);
        let read = Inbox::default().feed(&replies, |bytes| {
            match Message::decode(bytes)? {
                (_, Message::FlowStatsReply { flows, .. }) => {
                    views.extend(flows.iter().map(FlowView::from))
                }
                (_, Message::Error(error)) => refusal = Some(error.to_string()),
                _ => {}
            }
            Ok::<_, DecodeError>(())
        });
        if let Some(cause) = refusal.or(read.err().map(|it| it.to_string())) {
            return Err(Refusal::new(
                StatusCode::BAD_GATEWAY,
                format!("cannot read switch {switch}: {cause}"),
            ));
        }
        views.sort_by_key(|it| (it.table, std::cmp::Reverse(it.priority)));
        views.truncate(limit);
        Ok(to_json(&views))
    }
}
