//! The station's part of the HTTP interface.

use std::path::PathBuf;
use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::{Api, Local, Refusal, gone, wait_until};
use crate::daemon::client::{HistoryQuery, MOST_HISTORY, Note, Switchover};
use crate::daemon::station::journal::{self, Filter, Line, Store};
use crate::node::SwitchoverError;

const LIMIT: Duration = Duration::from_millis(2500);
const LONGEST_NOTE: usize = 4096;

fn conflict(reason: impl ToString) -> Refusal {
    (StatusCode::CONFLICT, reason.to_string())
}

/// Answers once the other machine leads.
pub async fn switchover(
    State(api): State<Api>,
    _: Local,
    Json(Switchover {}): Json<Switchover>,
) -> Result<Json<Switchover>, Refusal> {
    let asked = api.node.ask(|now, node, _| node.switch_over(now)).await;
    let is_to_lead = asked.ok_or_else(gone)?.map_err(conflict)?;
    wait_until(
        &api.node,
        LIMIT,
        "the other machine has not taken over",
        move |node| {
            let states = node
                .station()
                .and_then(|it| Some([it.stand().state, it.partner()?.state]));
            states.is_some_and(|[own, partner]| {
                (own.leads(), partner.leads()) == (is_to_lead, !is_to_lead)
            })
        },
    )
    .await?;
    Ok(Json(Switchover {}))
}

/// Answers once the note is acknowledged.
pub async fn note(
    State(api): State<Api>,
    _: Local,
    Json(note): Json<Note>,
) -> Result<Json<Note>, Refusal> {
    if note.text.len() > LONGEST_NOTE {
        return Err((
            StatusCode::BAD_REQUEST,
            format!("a note has at most {LONGEST_NOTE} bytes"),
        ));
    }
    let text = note.text.clone();
    let serial = api
        .node
        .ask(move |now, node, _| node.note(now, &text))
        .await;
    let serial = serial
        .ok_or_else(gone)?
        .ok_or_else(|| conflict("this fleet has no station"))?;
    let late = "the node keeps the note and goes on sending it, but no station has acknowledged it";
    wait_until(&api.node, LIMIT, late, move |node| {
        node.is_acknowledged(serial)
    })
    .await?;
    Ok(Json(note))
}

pub async fn history(
    State(api): State<Api>,
    Query(query): Query<HistoryQuery>,
) -> Result<Response, Refusal> {
    let path: PathBuf = api
        .journal
        .ok_or_else(|| conflict(SwitchoverError::NoStation))?;
    if query.limit > MOST_HISTORY {
        return Err((
            StatusCode::BAD_REQUEST,
            format!("the limit is at most {MOST_HISTORY}"),
        ));
    }
    if query
        .kind
        .as_deref()
        .is_some_and(|it| !journal::KINDS.contains(&it))
    {
        return Err((
            StatusCode::BAD_REQUEST,
            format!("the kinds are {}", journal::KINDS.join(", ")),
        ));
    }
    let filter = Filter {
        since: query.since.map_or(i64::MIN, |it| (it * 1e3).round() as i64),
        until: query.until.map_or(i64::MAX, |it| (it * 1e3).round() as i64),
        node: query.node,
        kind: query.kind,
        limit: query.limit,
    };
    let read = move || {
        let lines: Vec<_> = Store::open_to_read(&path)?
            .history(&filter)?
            .into_iter()
            .map(Line::from)
            .collect();
        anyhow::Ok(match query.csv {
            true => (
                [(header::CONTENT_TYPE, "text/csv; charset=utf-8")],
                journal::csv(&lines),
            )
                .into_response(),
            false => Json(lines).into_response(),
        })
    };
    let response = tokio::task::spawn_blocking(read)
        .await
        .map_err(|_| gone())?;
    response.map_err(|it| {
        (
            StatusCode::INTERNAL_SERVER_ERROR,
            format!("cannot read the journal: {it}"),
        )
    })
}
