//! `greylag status`.

use std::net::SocketAddr;

use super::{address, print, spaced, table};
use crate::daemon::{DEFAULT_HTTP, client};
use crate::node::{Failover, NodeRole, Status, SwitchStatus};

#[derive(clap::Args)]
pub struct Args {
    /// The node's HTTP address
    #[arg(long, value_name = "ADDR", default_value_t = DEFAULT_HTTP, value_parser = address)]
    http: SocketAddr,
    /// Print what /api/v1/status gives
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let status = client::status(args.http)?;
    if args.json {
        return print(serde_json::to_string_pretty(&status)?);
    }
    print(summary(&status))?;
    if status.switches.is_empty() {
        return print("\nNo switch is attached.");
    }
    let header = ["switch", "role", "generation", "OpenFlow", "load/s"];
    print(format_args!(
        "\n{}",
        table(header, status.switches.iter().map(row))
    ))
}

fn summary(status: &Status<f64>) -> String {
    let Status {
        node,
        links,
        hosts,
        capacity,
        ..
    } = status;
    let mut lines = vec![match (status.role, status.master) {
        (NodeRole::Master, _) => format!("Node {node} is master."),
        (NodeRole::Follower, Some(master)) => format!("Node {node} follows master {master}."),
        _ => format!("Node {node} is lost: it has no master."),
    }];
    lines.push(format!("members   {}", spaced(&status.members)));
    if !status.neighbours.is_empty() {
        lines.push(format!("hears     {}", spaced(&status.neighbours)));
    }
    if status.masters.len() > 1 {
        lines.push(format!("masters   {}", spaced(&status.masters)));
    }
    let verdict = if status.overloaded {
        ": the master is overloaded"
    } else {
        ""
    };
    lines.push(format!(
        "load      {} PACKET_INs a second in this domain{verdict}",
        status.load
    ));
    lines.push(format!("network   {links} links, {hosts} hosts"));
    lines.push(format!("capacity  {capacity} PACKET_INs a second"));
    lines.extend(
        status
            .station
            .as_ref()
            .map(|it| format!("station   {}", it.state.name())),
    );
    if let Some(Failover {
        from: Some(from),
        detected,
        claimed: Some(claimed),
        ..
    }) = status.failover
    {
        let time = (claimed - detected) * 1e3;
        lines.push(format!(
            "failover  took over from node {from}, {time:.1} ms after detection"
        ));
    }
    lines.join("\n")
}

fn row(switch: &SwitchStatus) -> [String; 5] {
    [
        switch.dpid.clone(),
        format!(
            "{}{}",
            switch.role,
            if switch.reached { "" } else { " (silent)" }
        ),
        switch.generation.clone().unwrap_or("-".to_owned()),
        switch.version.clone(),
        switch.load.to_string(),
    ]
}
