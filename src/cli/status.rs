//! `greylag status`.

use std::io::{IsTerminal, Write, stdout};
use std::time::Duration;

use super::target::Target;
use super::{spaced, table};
use crate::node::{Failover, NodeRole, RuleCounts, Status, SwitchStatus};

const WATCH_PERIOD: Duration = Duration::from_millis(200);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub struct Args {
    /// Print it again whenever it changes, also if the node goes and comes back
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(Args { watch, target }: &Args) -> anyhow::Result<()> {
    let client = target.client()?;
    if !watch {
        return target.show(&client.status()?, describe);
    }
    let mut shown = String::new();
    loop {
        let text = match (client.status(), target.json) {
            (Ok(status), true) => serde_json::to_string(&status)?,
            (Ok(status), false) => describe(&status) + "\n",
            (Err(error), true) => serde_json::json!({ "error": format!("{error:#}") }).to_string(),
            (Err(error), false) => format!("{error:#}\n"),
        };
        let clear = if stdout().is_terminal() && !target.json {
            CLEAR_SCREEN
        } else {
            ""
        };
        if text != shown && writeln!(stdout(), "{clear}{text}").is_err() {
            return Ok(());
        }
        shown = text;
        std::thread::sleep(WATCH_PERIOD);
    }
}

fn describe(status: &Status) -> String {
    let header = ["SWITCH", "ROLE", "GENERATION", "OPENFLOW", "LOAD/S"];
    let switches = match status.switches.is_empty() {
        true => "No switch is attached. `greylag doctor` looks for the reason.".to_owned(),
        false => table(header, status.switches.iter().map(row)),
    };
    format!("{}\n\n{switches}", summary(status))
}

fn summary(status: &Status) -> String {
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
    if !status.unreachable.is_empty() {
        lines.push(format!("misses    {}", spaced(&status.unreachable)));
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
    lines.push(match status.controller {
        Some(state) => format!("relay     the controller is {}", super::word(&state)),
        None => format!("network   {links} links, {hosts} hosts"),
    });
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
    let RuleCounts {
        all,
        rejected,
        single_copy,
    } = status.rules;
    if all > 0 {
        lines.push(format!(
            "rules     {all}: {rejected} rejected, {single_copy} with no second copy"
        ));
    }
    if !status.key_awaited.is_empty() {
        lines.push(format!(
            "new key   not in use until it reaches node {}",
            spaced(&status.key_awaited)
        ));
    }
    lines.extend(
        status
            .reload_error
            .as_ref()
            .map(|it| format!("reload    refused: {it}")),
    );
    lines.join("\n")
}

fn row(switch: &SwitchStatus) -> [String; 5] {
    [
        switch.dpid.to_string(),
        format!(
            "{}{}",
            switch.role,
            if switch.reached { "" } else { " (silent)" }
        ),
        super::or_dash(switch.generation),
        switch.version.to_string(),
        switch.load.to_string(),
    ]
}
