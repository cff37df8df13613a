//! The event stream: each thing as it now is, and then again whenever it changes.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use axum::Extension;
use axum::extract::{Query, State};
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{Stream, StreamExt, stream};
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::Api;
use super::calls::to_json;
use super::guard::{Arrival, Standing};
use crate::forwarding::HostView;
use crate::node::{NodeView, Overview, RuleView, SwitchView};
use crate::wire::peer::Key;

const PERIOD: Duration = Duration::from_millis(50);
/// Looking takes no more than this share of the time, however large the network.
const DUTY: u32 = 20;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, IntoParams, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EventsQuery {
    /// Tell of hosts too
    #[arg(long)]
    pub hosts: bool,
    /// Tell of a node or a switch also when only its figures have changed
    #[arg(long)]
    pub loads: bool,
}

/// By kind and id: what is compared, and what is sent.
type Things = BTreeMap<(&'static str, String), (String, String)>;

fn things(
    overview: Overview,
    rules: Vec<RuleView>,
    hosts: Vec<HostView>,
    with_loads: bool,
) -> Things {
    let mut things = Things::new();
    let mut add = |kind, id, steady: Option<String>, json: String| {
        let compared = steady
            .filter(|_| !with_loads)
            .unwrap_or_else(|| json.clone());
        things.insert((kind, id), (compared, json));
    };
    for node in &overview.nodes {
        let NodeView {
            role,
            master,
            lead,
            capacity,
            ..
        } = node;
        let neighbours: Vec<_> = node.neighbours.iter().map(|it| it.node).collect();
        add(
            "node",
            node.id.to_string(),
            Some(to_json(&(role, master, lead, capacity, neighbours))),
            to_json(node),
        );
    }
    for switch @ SwitchView {
        dpid,
        master,
        ports,
        ..
    } in &overview.switches
    {
        add(
            "switch",
            dpid.to_string(),
            Some(to_json(&(master, ports))),
            to_json(switch),
        );
    }
    for link in &overview.links {
        add(
            "link",
            to_json(&[&link.a, &link.b].map(|it| (it.switch, it.port))),
            None,
            to_json(link),
        );
    }
    for failover in &overview.failovers {
        add(
            "failover",
            format!("{:020.6} {}", failover.at, failover.to),
            None,
            to_json(failover),
        );
    }
    for station in &overview.stations {
        add("station", station.node.to_string(), None, to_json(station));
    }
    for rule in &rules {
        add("rule", rule.name.clone(), None, to_json(rule));
    }
    for host in &hosts {
        add("host", to_json(&(host.mac, host.vlan)), None, to_json(host));
    }
    things
}

fn changes(before: &Things, after: &Things) -> Vec<Event> {
    let changed = after
        .iter()
        .filter(|&(key, (compared, _))| before.get(key).is_none_or(|(old, _)| old != compared));
    let changed = changed.map(|((kind, _), (_, json))| Event::default().event(kind).data(json));
    let gone = before
        .iter()
        .filter(|&(key @ (kind, _), _)| *kind != "failover" && !after.contains_key(key));
    changed
        .chain(gone.map(|((kind, _), (_, json))| {
            Event::default().event(format!("{kind}-gone")).data(json)
        }))
        .collect()
}

/// Server-sent events: first each thing as it is, and then each that changes. An event's name is
/// `node`, `switch`, `link`, `failover`, `station`, `rule` or `host`, with `-gone` added if it is.
/// Its data is as in that thing's list.
#[utoipa::path(get, path = "/api/v1/events", params(EventsQuery), responses((status = OK, content_type = "text/event-stream", body = String)))]
pub async fn events(
    State(api): State<Api>,
    Extension(arrival): Extension<Arrival>,
    Query(query): Query<EventsQuery>,
) -> Sse<impl Stream<Item = Result<Event, Infallible>>> {
    arrival.earn(Standing::Streaming);
    let fingerprint = |api: &Api| {
        api.reloader
            .plan()
            .token
            .as_ref()
            .map(|it| Key::new(it.as_bytes()).fingerprint())
    };
    let token = fingerprint(&api);
    let look = move |(api, before, seen, pause): (Api, Things, Option<u64>, Duration)| async move {
        tokio::time::sleep(pause).await;
        // Whoever had the last token must show the new one.
        (fingerprint(&api) == token).then_some(())?;
        let start = std::time::Instant::now();
        let news = api.ask(move |now, node| {
            let digest = Some(node.digest() ^ node.forwarding().map_or(0, |it| it.rules_digest()));
            (digest != seen).then(|| {
                let hosts = node
                    .forwarding()
                    .filter(|_| query.hosts)
                    .into_iter()
                    .flat_map(|it| it.hosts(None));
                (
                    digest,
                    node.overview(now),
                    node.rules(None),
                    hosts.collect(),
                )
            })
        });
        let Some((digest, overview, rules, hosts)) = news.await.ok()? else {
            return Some((Vec::new(), (api, before, seen, PERIOD)));
        };
        let after = things(overview, rules, hosts, query.loads);
        Some((
            changes(&before, &after),
            (api, after, digest, PERIOD.max(start.elapsed() * DUTY)),
        ))
    };
    let events = stream::unfold((api, Things::new(), None, Duration::ZERO), look);
    Sse::new(events.flat_map(stream::iter).map(Ok)).keep_alive(KeepAlive::default())
}
