//! Health checks, and the command that is told of each change of state.

use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use futures_util::TryStreamExt;
use nix::net::if_::if_nametoindex;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use rtnetlink::packet_route::link::LinkFlags;
use tokio::process::Command;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};
use tracing::warn;

use crate::daemon::event_loop::Handle;
use crate::daemon::fleet::{Check, StationConfig};
use crate::station::{INTERFACE, State, Verdict};

const TRACKING_PERIOD: Duration = Duration::from_millis(50);
const NOTIFY_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Change {
    pub from: State,
    pub to: State,
    pub why: String,
}

pub fn index_of(interface: &str) -> anyhow::Result<u32> {
    let index = if_nametoindex(interface).ok();
    index.with_context(|| {
        format!("there is no interface {interface:?}; `ip link` lists this machine's")
    })
}

/// Fails if an interface or a program does not exist.
pub fn verify(config: &StationConfig) -> anyhow::Result<()> {
    config
        .track_interfaces
        .iter()
        .try_for_each(|it| index_of(it).map(drop))?;
    for command in config
        .checks
        .iter()
        .map(|it| &it.command)
        .chain(&config.notify)
    {
        let program = &command[0];
        which::which(program).ok().with_context(|| {
            format!("cannot run {program:?}; give the whole path of a file that may be executed")
        })?;
    }
    Ok(())
}

/// Each tracked interface, after its check's name.
fn tracked(config: &StationConfig) -> impl Iterator<Item = (String, &String)> {
    let others = config
        .track_interfaces
        .iter()
        .map(|it| (format!("{INTERFACE} {it}"), it));
    others.chain([(INTERFACE.to_owned(), &config.interface)])
}

fn name_of(check: &Check) -> String {
    format!("`{}`", check.command.join(" "))
}

pub fn names(config: &StationConfig) -> impl Iterator<Item = String> {
    tracked(config)
        .map(|(name, _)| name)
        .chain(config.checks.iter().map(name_of))
}

pub async fn track_interfaces(
    config: StationConfig,
    netlink: rtnetlink::Handle,
    node: Handle,
) -> Option<()> {
    let mut known: Vec<_> = tracked(&config).map(|it| (it, None)).collect();
    loop {
        for ((name, interface), was_up) in &mut known {
            let link = netlink
                .link()
                .get()
                .match_name(interface.as_str())
                .execute()
                .try_next()
                .await;
            let is_up = matches!(link, Ok(Some(it)) if it.header.flags.contains(LinkFlags::Up | LinkFlags::LowerUp));
            if was_up.replace(is_up) != Some(is_up) {
                let (name, verdict) = (
                    name.clone(),
                    is_up.then_some(()).ok_or(format!("{interface} is down")),
                );
                node.tell_station(move |it| it.set_check(&name, verdict))
                    .await?;
            }
        }
        sleep(TRACKING_PERIOD).await;
    }
}

/// The first result counts at once. After that it takes `rise` or `fall` in a row to change it.
pub async fn repeat(check: Check, node: Handle) -> Option<()> {
    let (mut ticks, mut passes, mut contrary) = (interval(check.interval), None, 0);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let verdict = run(&mut command(&check.command), check.timeout).await;
        contrary = if passes == Some(verdict.is_ok()) {
            0
        } else {
            contrary + 1
        };
        if passes.is_none()
            || contrary
                >= if verdict.is_ok() {
                    check.rise
                } else {
                    check.fall
                }
        {
            (passes, contrary) = (Some(verdict.is_ok()), 0);
            let name = name_of(&check);
            node.tell_station(move |it| it.set_check(&name, verdict))
                .await?;
        }
    }
}

/// Runs the command for one change at a time, in order.
pub async fn notify(
    words: Option<Vec<String>>,
    mut changes: UnboundedReceiver<Change>,
) -> Option<()> {
    let words = words?;
    loop {
        let Change { from, to, why } = changes.recv().await?;
        let mut command = command(&words);
        if let Err(reason) = run(command.args([to.name(), from.name(), &why]), NOTIFY_TIMEOUT).await
        {
            warn!("the notify command failed: {reason}");
        }
    }
}

fn command(words: &[String]) -> Command {
    let mut command = Command::new(&words[0]);
    command
        .args(&words[1..])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .process_group(0);
    command
}

async fn run(command: &mut Command, limit: Duration) -> Verdict {
    let mut child = command
        .spawn()
        .map_err(|it| format!("it cannot start: {it}"))?;
    match timeout(limit, child.wait()).await {
        Ok(Ok(status)) if status.success() => Ok(()),
        Ok(Ok(status)) => Err(status.to_string()),
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => {
            // Its own children would outlive it, and pile up.
            child
                .id()
                .map(|id| killpg(Pid::from_raw(id as i32), Signal::SIGKILL));
            Err(format!("it took longer than {limit:?}"))
        }
    }
}
