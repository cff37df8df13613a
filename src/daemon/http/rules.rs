//! Rules. Any node takes a change, and the shared store brings it to the masters.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use utoipa::IntoParams;

use super::object::Object;
use super::{Api, Refusal};
use crate::forwarding::{Rule, RuleState};
use crate::node::{Node, RuleRefusal, RuleView};

/// How long an answer waits for the switches' verdict on a rule.
const VERDICT_PATIENCE: Duration = Duration::from_secs(1);

#[derive(IntoParams)]
#[into_params(names("name"), parameter_in = Path)]
#[expect(dead_code, reason = "it only describes")]
struct RuleName(#[param(pattern = "^[0-9a-zA-Z][-_.0-9a-zA-Z]{0,63}$")] String);

impl From<RuleRefusal> for Refusal {
    fn from(refusal: RuleRefusal) -> Self {
        let code = match refusal {
            RuleRefusal::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            RuleRefusal::Unknown(_) => StatusCode::NOT_FOUND,
            _ => StatusCode::CONFLICT,
        };
        Self::new(code, refusal)
    }
}

fn view(node: &Node, name: &str) -> Result<RuleView, RuleRefusal> {
    let found = node.rules(Some(name)).pop();
    found.ok_or_else(|| RuleRefusal::Unknown(name.to_owned()))
}

impl Api {
    async fn change_rule(&self, name: String, rule: Option<Rule>) -> Result<(), Refusal> {
        let revision = self
            .ask(move |now, node| node.set_rule(now, &name, rule.as_ref()))
            .await??;
        let late =
            "the change is in force, and is still being saved, but no second node has it on disk";
        let safety = self
            .wait_until(late, move |node| node.are_rules_safe(revision))
            .await;
        safety.map_err(|late| match &*self.saving_trouble.borrow() {
            Some(cause) => Refusal::new(
                StatusCode::INTERNAL_SERVER_ERROR,
                format!("the change is in force, but not saved: {cause}"),
            ),
            None => late,
        })
    }
}

/// The rules of this node's file and those from the API, by name.
#[utoipa::path(get, path = "/api/v1/rules", responses((status = OK, body = Vec<RuleView>)))]
pub async fn rules(State(api): State<Api>) -> Result<Json<Vec<RuleView>>, Refusal> {
    api.ask(|_, node| node.rules(None)).await.map(Json)
}

/// One rule.
#[utoipa::path(get, path = "/api/v1/rules/{name}", params(RuleName), responses((status = OK, body = RuleView)))]
pub async fn rule(
    State(api): State<Api>,
    Path(name): Path<String>,
) -> Result<Json<RuleView>, Refusal> {
    Ok(Json(api.ask(move |_, node| view(node, &name)).await??))
}

/// Adds or replaces a rule. Answers once it is on this node's disk, and on another's if any is in reach.
#[utoipa::path(put, path = "/api/v1/rules/{name}", params(RuleName), request_body = Rule, responses((status = OK, body = RuleView)))]
pub async fn set_rule(
    State(api): State<Api>,
    Path(name): Path<String>,
    Object(new): Object<Rule>,
) -> Result<Json<RuleView>, Refusal> {
    api.change_rule(name.clone(), Some(new)).await?;
    let awaited = name.clone();
    let verdict = move |node: &mut Node| {
        let has_switches = node.forwarding().is_some_and(|it| it.switch_count() > 0);
        view(node, &awaited)
            .ok()
            .filter(|it| it.progress.state != RuleState::Pending || !has_switches)
    };
    match api.wait_for(VERDICT_PATIENCE, "", verdict).await {
        Ok(view) => Ok(Json(view)),
        Err(_) => rule(State(api), Path(name)).await,
    }
}

/// Removes a rule, with the same promise.
#[utoipa::path(delete, path = "/api/v1/rules/{name}", params(RuleName), responses((status = NO_CONTENT)))]
pub async fn remove_rule(
    State(api): State<Api>,
    Path(name): Path<String>,
) -> Result<StatusCode, Refusal> {
    api.change_rule(name, None)
        .await
        .map(|()| StatusCode::NO_CONTENT)
}
