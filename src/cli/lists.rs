//! The commands that print one of the API's lists.

use std::io::{BufRead, Write, stderr, stdout};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::bail;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::target::Target;
use super::{or_dash, spaced, table, word};
use crate::daemon::http::{
    DEFAULT_LIMIT, EventsQuery, FlowView, FlowsQuery, HostsQuery, PathQuery, PortsQuery,
};
use crate::forwarding::{HostView, LinkEnd, LinkView, PathStep, PortView};
use crate::node::{NodeView, Succession, SwitchView};
use crate::wire::openflow::PortNo;

#[derive(clap::Args)]
pub struct Args<Query: clap::Args> {
    #[command(flatten)]
    query: Query,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args, Serialize)]
pub struct All {}

impl<Query: clap::Args + Serialize> Args<Query> {
    /// Yields how many there were.
    fn list<T: Serialize + DeserializeOwned, const N: usize>(
        &self,
        path: &str,
        header: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> anyhow::Result<usize> {
        let items: Vec<T> = self.target.client()?.get(path, &self.query)?;
        self.target
            .show(&items, |items| table(header, items.iter().map(row)))?;
        Ok(items.len())
    }
}

fn note_limit(count: usize, limit: Option<u32>) {
    if count == limit.unwrap_or(DEFAULT_LIMIT) as usize {
        let _ = writeln!(stderr(), "These are the first {count}; --limit shows more.");
    }
}

fn port(number: u32) -> String {
    PortNo(number).to_string()
}

pub fn nodes(args: &Args<All>) -> anyhow::Result<()> {
    let header = [
        "NODE",
        "ROLE",
        "MASTER",
        "LOAD/S",
        "CAPACITY/S",
        "SWITCH",
        "URL",
        "NEIGHBOURS",
    ];
    let row = |it: &NodeView| {
        [
            it.id.to_string(),
            word(&it.role),
            or_dash(it.master),
            it.load.to_string(),
            it.capacity.to_string(),
            or_dash(it.switch),
            or_dash(it.url.as_ref()),
            spaced(it.neighbours.iter().map(|it| it.node)),
        ]
    };
    args.list("nodes", header, row).map(drop)
}

pub fn switches(args: &Args<All>) -> anyhow::Result<()> {
    let header = ["SWITCH", "MASTER", "NODE", "LOAD/S", "PORTS", "HOSTS"];
    let row = |it: &SwitchView| {
        [
            it.dpid.to_string(),
            or_dash(it.master),
            or_dash(it.node),
            it.load.to_string(),
            it.ports.to_string(),
            it.hosts.to_string(),
        ]
    };
    args.list("switches", header, row).map(drop)
}

pub fn ports(args: &Args<PortsQuery>) -> anyhow::Result<()> {
    let header = ["SWITCH", "PORT", "NAME", "MAC", "KIND", "HOSTS"];
    let row = |it: &PortView| {
        [
            it.switch.to_string(),
            port(it.port),
            it.name.to_string(),
            it.mac.to_string(),
            word(&it.kind),
            it.hosts.to_string(),
        ]
    };
    args.list("ports", header, row).map(drop)
}

pub fn links(args: &Args<All>) -> anyhow::Result<()> {
    let end = |it: &LinkEnd| format!("{}:{} ({})", it.switch, port(it.port), it.name);
    let row = |it: &LinkView| {
        [
            end(&it.a),
            end(&it.b),
            if it.up { "up" } else { "down" }.to_owned(),
            if it.radio { "radio" } else { "cable" }.to_owned(),
        ]
    };
    args.list("links", ["ONE END", "OTHER END", "STATE", "KIND"], row)
        .map(drop)
}

pub fn hosts(args: &Args<HostsQuery>) -> anyhow::Result<()> {
    let row = |it: &HostView| {
        [
            it.mac.to_string(),
            or_dash(it.vlan),
            it.switch.to_string(),
            port(it.port),
        ]
    };
    let count = args.list("hosts", ["MAC", "VLAN", "SWITCH", "PORT"], row);
    count.map(|it| note_limit(it, args.query.limit))
}

pub fn flows(args: &Args<FlowsQuery>) -> anyhow::Result<()> {
    let header = [
        "TABLE", "PRIORITY", "KIND", "PACKETS", "AGE/S", "MATCH", "ACTIONS",
    ];
    let row = |it: &FlowView| {
        [
            it.table.to_string(),
            it.priority.to_string(),
            or_dash(it.kind.as_ref().map(word)),
            it.packets.to_string(),
            it.age_seconds.to_string(),
            it.fields.clone(),
            it.actions.clone(),
        ]
    };
    args.list("flows", header, row)
        .map(|it| note_limit(it, args.query.limit))
}

pub fn path(args: &Args<PathQuery>) -> anyhow::Result<()> {
    let row = |it: &PathStep| [it.switch.to_string(), port(it.in_port), port(it.out_port)];
    args.list("path", ["SWITCH", "IN", "OUT"], row).map(drop)
}

pub fn failovers(args: &Args<All>) -> anyhow::Result<()> {
    let header = ["AT", "FROM", "TO", "CAUSE", "OUTAGE/MS", "WHY"];
    let time = |seconds| {
        humantime::format_rfc3339_millis(
            UNIX_EPOCH + Duration::try_from_secs_f64(seconds).unwrap_or_default(),
        )
    };
    let row = |it: &Succession| {
        [
            time(it.at).to_string(),
            or_dash(it.from),
            it.to.to_string(),
            word(&it.cause),
            or_dash(it.outage_ms.map(|it| format!("{it:.1}"))),
            it.why.clone(),
        ]
    };
    args.list("failovers", header, row).map(drop)
}

/// A line for each event, until the node or the reader goes.
pub fn events(args: &Args<EventsQuery>) -> anyhow::Result<()> {
    let (client, mut name) = (args.target.client()?, String::new());
    for line in client
        .stream("events", &args.query)?
        .lines()
        .map_while(Result::ok)
    {
        let written = match line.split_once(": ") {
            Some(("event", next)) => {
                name = next.to_owned();
                continue;
            }
            Some(("data", data)) if args.target.json => {
                writeln!(stdout(), "{{\"event\":{name:?},\"data\":{data}}}")
            }
            Some(("data", data)) => writeln!(stdout(), "{name:<13}{data}"),
            _ => continue,
        };
        if written.is_err() {
            return Ok(());
        }
    }
    bail!("the node at {client} has gone")
}
