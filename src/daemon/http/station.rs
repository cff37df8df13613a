//! The station's part of the API. A node that is no station passes these on to the one that leads.

use axum::Json;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::openapi::{ObjectBuilder, Type};
use utoipa::{IntoParams, ToSchema};

use super::calls::{Task, json_response, to_json};
use super::object::Object;
use super::{Api, Refusal};
use crate::daemon::station::journal::{self, Filter, Line, Store};
use crate::election::NodeId;
use crate::node::SwitchoverError;

const LONGEST_NOTE: usize = 4096;
pub const DEFAULT_HISTORY: u32 = 1000;
pub const MOST_HISTORY: u32 = 1_000_000;

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Switchover {}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Note {
    /// Of up to 4,096 bytes.
    #[schema(max_length = 4096)]
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct HistoryQuery {
    /// In Unix seconds.
    pub since: Option<f64>,
    pub until: Option<f64>,
    #[param(maximum = 65_535)]
    pub node: Option<u16>,
    #[param(schema_with = kinds, required = false)]
    pub kind: Option<String>,
    /// Only the newest so many, up to 1,000,000. The default is 1,000.
    #[param(maximum = 1_000_000)]
    pub limit: Option<u32>,
    #[serde(default)]
    pub csv: bool,
}

fn kinds() -> ObjectBuilder {
    let text = ObjectBuilder::new().schema_type(Type::String);
    text.enum_values(Some(journal::KINDS))
}

fn bad_request(cause: String) -> Refusal {
    Refusal::new(StatusCode::BAD_REQUEST, cause)
}

/// Makes the standby machine the active one. Answers once it leads.
#[utoipa::path(post, path = "/api/v1/station/switchover", request_body = Switchover, responses((status = OK, body = Switchover)))]
pub async fn switchover(
    State(api): State<Api>,
    Object(Switchover {}): Object<Switchover>,
) -> Result<Response, Refusal> {
    api.perform_at(api.station().await?, Task::Switchover)
        .await
        .map(json_response)
}

/// Adds a line to the journal. Answers once it is acknowledged.
#[utoipa::path(post, path = "/api/v1/station/notes", request_body = Note, responses((status = OK, body = Note)))]
pub async fn note(
    State(api): State<Api>,
    Object(note): Object<Note>,
) -> Result<Json<Note>, Refusal> {
    if note.text.len() > LONGEST_NOTE {
        return Err(bad_request(format!(
            "a note has at most {LONGEST_NOTE} bytes"
        )));
    }
    let text = note.text.clone();
    let serial = api.ask(move |now, node| node.note(now, &text)).await?;
    let serial = serial.ok_or_else(|| Refusal::conflict("this fleet has no station"))?;
    let late = "the node keeps the note and goes on sending it, but no station has acknowledged it";
    api.wait_until(late, move |node| node.is_acknowledged(serial))
        .await?;
    Ok(Json(note))
}

/// What the fleet has reported, oldest first.
#[utoipa::path(get, path = "/api/v1/station/history", params(HistoryQuery), responses((status = OK, content((Vec<Line> = "application/json"), (String = "text/csv")))))]
pub async fn history(
    State(api): State<Api>,
    Query(query): Query<HistoryQuery>,
) -> Result<Response, Refusal> {
    if query.limit > Some(MOST_HISTORY) {
        return Err(bad_request(format!("the limit is at most {MOST_HISTORY}")));
    }
    if [query.since, query.until]
        .iter()
        .flatten()
        .any(|it| !it.is_finite())
    {
        return Err(bad_request(
            "since and until are numbers of Unix seconds".into(),
        ));
    }
    if query
        .kind
        .as_deref()
        .is_some_and(|it| !journal::KINDS.contains(&it))
    {
        return Err(bad_request(format!(
            "the kinds are {}",
            journal::KINDS.join(", ")
        )));
    }
    let content_type = if query.csv {
        "text/csv; charset=utf-8"
    } else {
        "application/json"
    };
    let body = api
        .perform_at(api.station().await?, Task::History(query))
        .await?;
    Ok(([(header::CONTENT_TYPE, content_type)], body).into_response())
}

impl Api {
    /// The machine that leads, unless this node is a station itself.
    async fn station(&self) -> Result<Option<NodeId>, Refusal> {
        self.ask(|_, node| node.collector().filter(|_| node.station().is_none()))
            .await
    }

    pub(super) async fn switch_over(&self) -> Result<String, Refusal> {
        let is_to_lead = self
            .ask(|now, node| node.switch_over(now))
            .await?
            .map_err(Refusal::conflict)?;
        let is_done = move |node: &crate::node::Node| {
            let states = node
                .station()
                .and_then(|it| Some([it.stand().state, it.partner()?.state]));
            states.is_some_and(|[own, partner]| {
                (own.leads(), partner.leads()) == (is_to_lead, !is_to_lead)
            })
        };
        self.wait_until("the other machine has not taken over", is_done)
            .await?;
        Ok(to_json(&Switchover {}))
    }

    pub(super) async fn read_history(&self, query: HistoryQuery) -> Result<String, Refusal> {
        let plan = self.reloader.plan();
        let folder = plan.state_dir.as_ref().filter(|_| plan.station.is_some());
        let path = folder
            .ok_or_else(|| Refusal::conflict(SwitchoverError::NoStation))?
            .join(journal::FILE);
        let filter = Filter {
            since: query.since.map_or(i64::MIN, |it| (it * 1e3).round() as i64),
            until: query.until.map_or(i64::MAX, |it| (it * 1e3).round() as i64),
            node: query.node,
            kind: query.kind,
            limit: query.limit.unwrap_or(DEFAULT_HISTORY),
        };
        let read = move || {
            let lines: Vec<_> = Store::open_to_read(&path)?
                .history(&filter)?
                .into_iter()
                .map(Line::from)
                .collect();
            anyhow::Ok(if query.csv {
                journal::csv(&lines)
            } else {
                to_json(&lines)
            })
        };
        let body = tokio::task::spawn_blocking(read)
            .await
            .map_err(|_| Refusal::gone())?;
        body.map_err(|it| {
            Refusal::new(
                StatusCode::INTERNAL_SERVER_ERROR,
                format!("cannot read the journal: {it}"),
            )
        })
    }
}
