//! The HTTP interface: the dashboard, the API and the metrics. `proto/openapi.json` is made from it.

mod actions;
mod calls;
mod events;
mod flows;
mod guard;
mod object;
mod pages;
mod rules;
mod server;
mod setup;
mod station;
mod views;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use actions::{Handover, Reload, Reloaded};
use anyhow::Context;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
pub use events::EventsQuery;
pub use flows::{FlowView, FlowsQuery};
pub use setup::{NodeSetup, Setup};
pub use station::{DEFAULT_HISTORY, HistoryQuery, MOST_HISTORY, Note, Switchover};
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, watch};
use utoipa::openapi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
pub use views::{DEFAULT_LIMIT, HostsQuery, PathQuery, PortsQuery};

use self::calls::Calls;
use super::event_loop::Handle;
use super::reload::Reloader;
use super::socket;
use crate::node::Node;
use crate::wire::peer::proto::Call;

/// The longest that a change may take to be confirmed.
const PATIENCE: Duration = Duration::from_millis(2500);

#[derive(Clone)]
pub(super) struct Api {
    node: Handle,
    reloader: Arc<Reloader>,
    calls: Arc<Calls>,
    /// Why the rules cannot be saved.
    saving_trouble: watch::Receiver<Option<String>>,
}

/// A status code, and the cause in plain text.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct Refusal(u16, String);

impl Refusal {
    fn new(code: StatusCode, cause: impl ToString) -> Self {
        Self(code.as_u16(), cause.to_string())
    }

    fn conflict(cause: impl ToString) -> Self {
        Self::new(StatusCode::CONFLICT, cause)
    }

    fn gone() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the node is shutting down")
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (
            StatusCode::from_u16(self.0).unwrap_or(StatusCode::BAD_GATEWAY),
            self.1,
        )
            .into_response()
    }
}

impl Api {
    pub fn new(
        node: Handle,
        reloader: Arc<Reloader>,
        saving_trouble: watch::Receiver<Option<String>>,
    ) -> Self {
        Self {
            node,
            reloader,
            calls: Arc::default(),
            saving_trouble,
        }
    }

    async fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(Instant, &mut Node) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        self.node
            .ask(|now, node, _| job(now, node))
            .await
            .ok_or_else(Refusal::gone)
    }

    /// Asks until there is an answer. `otherwise` says what is amiss if the time runs out.
    async fn wait_for<T: Send + 'static>(
        &self,
        limit: Duration,
        otherwise: &str,
        answer: impl Fn(&mut Node) -> Option<T> + Clone + Send + 'static,
    ) -> Result<T, Refusal> {
        let give_up = Instant::now() + limit;
        loop {
            let answer = answer.clone();
            match self.ask(move |_, node| answer(node)).await? {
                Some(answer) => return Ok(answer),
                None if Instant::now() < give_up => {
                    tokio::time::sleep(Duration::from_millis(1)).await
                }
                None => {
                    return Err(Refusal::new(
                        StatusCode::GATEWAY_TIMEOUT,
                        format!("{otherwise} after {limit:?}"),
                    ));
                }
            }
        }
    }

    async fn wait_until(
        &self,
        otherwise: &str,
        is_done: impl Fn(&Node) -> bool + Clone + Send + 'static,
    ) -> Result<(), Refusal> {
        self.wait_for(PATIENCE, otherwise, move |node| is_done(node).then_some(()))
            .await
    }
}

fn guarded_routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(views::status))
        .routes(routes!(views::overview))
        .routes(routes!(views::nodes))
        .routes(routes!(views::switches))
        .routes(routes!(views::ports))
        .routes(routes!(views::links))
        .routes(routes!(views::hosts))
        .routes(routes!(views::path))
        .routes(routes!(views::failovers))
        .routes(routes!(views::stations))
        .routes(routes!(views::metrics))
        .routes(routes!(setup::config))
        .routes(routes!(flows::flows))
        .routes(routes!(events::events))
        .routes(routes!(rules::rules))
        .routes(routes!(rules::rule, rules::set_rule, rules::remove_rule))
        .routes(routes!(actions::handover))
        .routes(routes!(actions::reload))
        .routes(routes!(station::history))
        .routes(routes!(station::note))
        .routes(routes!(station::switchover))
}

fn open_routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(pages::health))
        .routes(routes!(pages::readiness))
        .routes(routes!(pages::description))
}

/// What `proto/openapi.json` holds.
pub fn description() -> String {
    let mut api = guarded_routes().into_openapi();
    let text =
        openapi::ContentBuilder::new().schema(Some(<String as utoipa::PartialSchema>::schema()));
    let refusal = openapi::ResponseBuilder::new()
        .description("Why not, in a line of text")
        .content("text/plain", text.build())
        .build();
    for path in api.paths.paths.values_mut() {
        for operation in [
            &mut path.get,
            &mut path.put,
            &mut path.post,
            &mut path.delete,
        ]
        .into_iter()
        .flatten()
        {
            operation.tags = None;
            operation
                .responses
                .responses
                .insert("default".to_owned(), refusal.clone().into());
            // None on loopback.
            operation.security = Some(vec![
                SecurityRequirement::default(),
                SecurityRequirement::new("token", [""; 0]),
            ]);
        }
    }
    api.merge(open_routes().into_openapi());
    api.info = openapi::Info::new("Greylag", env!("CARGO_PKG_VERSION"));
    let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    api.components
        .get_or_insert_default()
        .add_security_scheme("token", token);
    let json = api.to_pretty_json().expect("it is plain data");
    // utoipa misspells the registered formats of unsigned numbers.
    json.replace("\"u-int", "\"uint") + "\n"
}

/// Answers other nodes' calls, and serves HTTP if the plan has an address for it.
pub(super) fn start(
    side: &Runtime,
    api: Api,
    calls: mpsc::UnboundedReceiver<Call>,
    most_connections: usize,
) -> anyhow::Result<()> {
    side.spawn(api.clone().take_calls(calls));
    let plan = api.reloader.plan();
    if let Some(address) = plan.http {
        let listener = socket::listen(address, plan.is_vip(address));
        let listener = listener.with_context(|| format!("cannot listen for HTTP on {address}"))?;
        let guarded = guarded_routes().layer(from_fn_with_state(api.clone(), guard::admit));
        let router = axum::Router::from(guarded.merge(open_routes())).fallback(pages::dashboard);
        let _context = side.enter();
        let listener = tokio::net::TcpListener::from_std(listener)?;
        side.spawn(server::serve(
            listener,
            router.with_state(api.clone()),
            api,
            most_connections,
        ));
    }
    Ok(())
}
