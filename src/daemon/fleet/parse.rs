//! From a fleet file's text to a [`Fleet`], stopping at the first mistake.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use toml::de::DeTable;

use super::address::{self, Listener};
use super::section::{Field, Schema, Section};
use super::{
    Capacity, DEFAULT_ECHO_INTERVAL, DEFAULT_ECHO_MISSES, Fleet, HOW_TO_MAKE, Mistake, NodeConfig,
    Secret, TlsUse, mesh, rules, station, tls,
};
use crate::daemon::user_file::{line_at, lookalike_hint};
use crate::election::{Election, NodeId};
use crate::node::Lead;
use crate::wire::openflow::Dpid;

const TOP: Schema = Schema {
    place: "at the top level",
    keys: &["cluster", "node", "rule", "tls"],
};
const CLUSTER: Schema = Schema {
    place: "under [cluster]",
    keys: &[
        "election",
        "echo_interval",
        "echo_misses",
        "key_file",
        "token_file",
    ],
};
pub(super) const NODE: Schema = Schema {
    place: "under [[node]]",
    keys: &[
        "id",
        "switch",
        "openflow",
        "peer",
        "http",
        "capacity",
        "neighbours",
        "dial",
        "lead",
        "relay",
        "interfaces",
        "radios",
        "routes",
        "station",
    ],
};

/// Nodes are compared in pairs.
const MOST_NODES: usize = 4096;
const ECHO_INTERVALS: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_secs(60);
const ECHO_MISSES: RangeInclusive<u16> = 1..=100;
const CAPACITIES: RangeInclusive<f64> = 1.0..=1e9;

/// The files that it names are looked for beside `path`.
pub(super) fn fleet(text: &str, path: &Path) -> Result<Fleet, Mistake> {
    let directory = path.parent().unwrap_or(path);
    let document = DeTable::parse(text).map_err(|error| syntax_mistake(text, &error))?;
    let top = Section {
        text,
        table: document.get_ref(),
        offset: 0,
        prefix: String::new(),
    };
    top.check_keys(&TOP, &[&CLUSTER, &NODE, &tls::TLS, &rules::RULE])?;

    let cluster = top
        .get("cluster")
        .map(|field| field.table("one [cluster] table"))
        .transpose()?;
    if let Some(cluster) = &cluster {
        cluster.check_keys(&CLUSTER, &[&NODE, &tls::TLS])?;
    }
    let setting = |key| cluster.as_ref()?.get(key);
    let election = setting("election").map_or(Ok(Election::default()), election)?;
    let echo_interval =
        setting("echo_interval").map_or(Ok(DEFAULT_ECHO_INTERVAL), |it| it.time(ECHO_INTERVALS))?;
    let echo_misses = setting("echo_misses").map_or(Ok(DEFAULT_ECHO_MISSES), echo_misses)?;
    let secret = |key, read: fn(&Path) -> _| {
        setting(key)
            .map(|field| field.string_with(|name| read(&directory.join(name))))
            .transpose()
    };
    let (key, token) = (
        secret("key_file", Secret::read_key)?,
        secret("token_file", Secret::read_token)?,
    );
    let tls = top
        .get("tls")
        .map(|it| tls::tls(&it.table("one [tls] table")?, directory))
        .transpose()?
        .unwrap_or_default();
    let rules = top
        .get("rule")
        .map(rules::rules)
        .transpose()?
        .unwrap_or_default();

    let sections = node_sections(&top)?;
    let mut nodes = Vec::new();
    let mut taken = Taken::default();
    for (id, section) in &sections {
        let node = node(*id, section)?;
        taken.claim(&node, section)?;
        nodes.push(node);
    }
    for (node, (_, section)) in nodes.iter().zip(&sections) {
        check_neighbours(node.id, section, &taken)?;
        mesh::check(node, section, &nodes)?;
        station::check_pair(node, section, &nodes, key.is_some())?;
        tls::check(node, section, &tls)?;
        if let Some(field) = section.get("relay") {
            if let Some(other) = nodes.iter().find(|it| it.relay.is_none()) {
                return Err(field.mistake(format!("node {} has none, and would replace this controller's flows at a failover; give each node one", other.id)));
            }
            if !rules.is_empty() {
                return Err(field.mistake(
                    "[[rule]] needs the built-in forwarding, which a node that relays does not run",
                ));
            }
        }
        for (field, address, name, secret) in [
            ("peer", Some(node.peer), "key_file", &key),
            ("http", node.http, "token_file", &token),
        ] {
            if let Some(address) = address.filter(|it| secret.is_none() && !it.ip().is_loopback()) {
                let what = format!(
                    "{address} is not loopback, so [cluster] needs a {name}; {HOW_TO_MAKE}"
                );
                return Err(section.require(field)?.mistake(what));
            }
        }
    }
    nodes.sort_by_key(|node| node.id);
    Ok(Fleet {
        election,
        echo_interval,
        echo_misses,
        key,
        token,
        tls,
        rules,
        nodes,
        path: std::path::absolute(path).unwrap_or_default(),
    })
}

/// Does not quote the line: the file may be the key, given by mistake.
fn syntax_mistake(text: &str, error: &toml::de::Error) -> Mistake {
    let span = error.span().unwrap_or_default();
    let message = match (error.message(), text.get(span.clone())) {
        ("duplicate key", Some(key)) => format!("`{key}` is given twice"),
        (message, _) => {
            let hint = lookalike_hint(text, line_at(text.as_bytes(), span.start));
            format!("not valid TOML: {message}{hint}")
        }
    };
    Mistake {
        offset: span.start,
        message,
    }
}

fn one_of<T: Copy>(field: Field, choices: &[(&str, T)]) -> Result<T, Mistake> {
    let given = field.as_str().unwrap_or_default();
    let choice = choices
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(given));
    let names: Vec<_> = choices
        .iter()
        .map(|(name, _)| format!("{name:?}"))
        .collect();
    choice
        .map(|&(_, value)| value)
        .ok_or_else(|| field.expected(&names.join(" or ")))
}

fn election(field: Field) -> Result<Election, Mistake> {
    one_of(field, &Election::ALL.map(|it| (it.name(), it)))
}

fn lead(field: Field) -> Result<Lead, Mistake> {
    one_of(
        field,
        &[
            ("auto", Lead::Auto),
            ("prefer", Lead::Prefer),
            ("never", Lead::Never),
        ],
    )
}

fn echo_misses(field: Field) -> Result<u32, Mistake> {
    field.whole_number(ECHO_MISSES).map(u32::from)
}

/// Each `[[node]]` table with its id, which its other mistakes then name.
fn node_sections<'a>(top: &'a Section<'a>) -> Result<Vec<(NodeId, Section<'a>)>, Mistake> {
    const EXPECTED: &str = "a [[node]] table for each node";

    let mut sections = Vec::new();
    for field in top
        .get("node")
        .map_or(Ok(Vec::new()), |field| field.elements(EXPECTED))?
    {
        if sections.len() == MOST_NODES {
            return Err(field.mistake(format!("a file has at most {MOST_NODES} nodes")));
        }
        let mut section = field.table(EXPECTED)?;
        section.check_keys(&NODE, &[&CLUSTER, &station::STATION, &tls::TLS])?;
        let id = node_id(section.require("id")?)?;
        section.prefix = format!("node {id}: ");
        sections.push((id, section));
    }
    if sections.is_empty() {
        let message = "there is no [[node]]; `greylag init --nodes 3` prints a file to start from";
        return Err(Mistake {
            offset: 0,
            message: message.to_owned(),
        });
    }
    Ok(sections)
}

fn node(id: NodeId, section: &Section) -> Result<NodeConfig, Mistake> {
    let listener =
        |field: Field, schemes| field.string_with(|it| address::resolve_listener(it, schemes));
    let (openflow, is_openflow_tls) = listener(section.require("openflow")?, ["tcp:", "ssl:"])?;
    let http = section
        .get("http")
        .map(|it| listener(it, ["http://", "https://"]))
        .transpose()?;
    let dial = section
        .get("dial")
        .map(|it| it.string_with(address::resolve_dial))
        .transpose()?;
    let node_ids = |field| neighbour_fields(field)?.into_iter().map(node_id).collect();
    let names = |key| section.get(key).map(mesh::interface_names).transpose();
    let interfaces = names("interfaces")?.unwrap_or_default();
    Ok(NodeConfig {
        id,
        station: section
            .get("station")
            .map(|it| station::station(it, id))
            .transpose()?,
        radios: names("radios")?.unwrap_or_else(|| interfaces.clone()),
        interfaces,
        routes: section.get("routes").map_or(Ok(true), Field::boolean)?,
        switch: section.get("switch").map(dpid).transpose()?,
        openflow,
        peer: section
            .require("peer")?
            .string_with(address::resolve_reachable)?,
        http: http.map(|it| it.0),
        capacity: section
            .get("capacity")
            .map_or(Ok(Capacity::Auto), capacity)?,
        listed_neighbours: section.get("neighbours").map(node_ids).transpose()?,
        dial: dial.map(|it| it.0),
        relay: section
            .get("relay")
            .map(|it| it.string_with(address::resolve_relay))
            .transpose()?,
        tls: TlsUse {
            openflow: is_openflow_tls,
            dial: dial.is_some_and(|it| it.1),
            http: http.is_some_and(|it| it.1),
        },
        lead: section.get("lead").map_or(Ok(Lead::Auto), lead)?,
    })
}

pub(super) fn node_id(field: Field) -> Result<NodeId, Mistake> {
    field.whole_number(1..=u16::MAX).map(NodeId)
}

pub(super) fn dpid(field: Field) -> Result<Dpid, Mistake> {
    match field.as_str() {
        Some(text) => text.parse().map_err(|error| field.mistake(error)),
        None => field
            .as_u64()
            .map(Dpid)
            .ok_or_else(|| field.expected("a dpid, such as \"0x1\"")),
    }
}

fn capacity(field: Field) -> Result<Capacity, Mistake> {
    if field
        .as_str()
        .is_some_and(|text| text.eq_ignore_ascii_case("auto"))
    {
        return Ok(Capacity::Auto);
    }
    let rate = field.as_f64().filter(|rate| CAPACITIES.contains(rate));
    rate.map(Capacity::PerSecond)
        .ok_or_else(|| field.expected("\"auto\" or a number of PACKET_INs a second, from 1 to 1e9"))
}

fn neighbour_fields(field: Field) -> Result<Vec<Field>, Mistake> {
    field.elements("a list of ids, such as [2, 3]")
}

fn check_neighbours(id: NodeId, section: &Section, taken: &Taken) -> Result<(), Mistake> {
    for field in section
        .get("neighbours")
        .map_or(Ok(Vec::new()), neighbour_fields)?
    {
        let neighbour = node_id(field)?;
        if neighbour == id {
            return Err(field.mistake("a node cannot be its own neighbour"));
        }
        if !taken.ids.contains_key(&neighbour) {
            return Err(field.mistake(format!("there is no node {neighbour}")));
        }
    }
    Ok(())
}

/// What only one node may have, and where the node that has it said so.
#[derive(Default)]
struct Taken<'a> {
    ids: BTreeMap<NodeId, Field<'a>>,
    switches: HashMap<Dpid, (NodeId, Field<'a>)>,
    ports: HashMap<u16, Vec<(Listener, NodeId, Field<'a>)>>,
}

impl<'a> Taken<'a> {
    fn claim(&mut self, node: &NodeConfig, section: &'a Section<'a>) -> Result<(), Mistake> {
        let field = section.require("id")?;
        if let Some(first) = self.ids.insert(node.id, field) {
            return Err(field.mistake(format!(
                "{} is already used on line {}",
                node.id,
                first.line()
            )));
        }
        if let Some((dpid, field)) = node.switch.zip(section.get("switch"))
            && let Some((owner, first)) = self.switches.insert(dpid, (node.id, field))
        {
            let line = first.line();
            return Err(field.mistake(format!(
                "dpid {dpid} is already node {owner}'s, on line {line}"
            )));
        }
        // The switch listens on `dial`, so that port is as taken as the controller's own.
        let addresses = [
            ("openflow", Some(node.openflow)),
            ("peer", Some(node.peer)),
            ("http", node.http),
            ("dial", node.dial),
            ("relay", node.relay),
        ];
        for (key, address) in addresses {
            if let Some((address, field)) = address.zip(section.get(key)) {
                self.listen(
                    Listener {
                        address,
                        machine: node.peer.ip(),
                    },
                    node.id,
                    field,
                )?;
            }
        }
        Ok(())
    }

    fn listen(&mut self, listener: Listener, id: NodeId, field: Field<'a>) -> Result<(), Mistake> {
        let on_port = self.ports.entry(listener.address.port()).or_default();
        if let Some((_, owner, first)) = on_port
            .iter()
            .find(|(other, ..)| other.clashes_with(listener))
        {
            return Err(field.mistake(format!(
                "{} is already taken by node {owner}'s {}, on line {}",
                listener.address,
                first.key,
                first.line()
            )));
        }
        on_port.push((listener, id, field));
        Ok(())
    }
}
