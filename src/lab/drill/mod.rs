//! The drill: real controller processes, emulated switches, traffic, and a master that breaks.

pub mod fleet;
mod keep;
pub mod layout;
pub mod ledger;
pub mod process;
mod proxy;
pub mod report;
mod stage;
pub mod traffic;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{anyhow, ensure};
use serde::Serialize;

use self::layout::Layout;
use self::report::{Gaps, Promise, Report, Timeline};
use self::stage::Stage;
pub use self::stage::wait;
use super::topology::Topology;
use crate::election::NodeId;
use crate::node::{ControllerState, NodeRole};
use crate::wire::openflow::Dpid;

/// How long gaps are measured for, with no fault and again after the failover.
const WINDOW: Duration = Duration::from_secs(1);
/// How long the old master is watched once it follows. It spans a new master's audit of the flows.
const PROBATION: Duration = Duration::from_secs(2);
/// Time for the last packets to arrive.
const DRAIN: Duration = Duration::from_millis(200);
const FAILOVER_PATIENCE: Duration = Duration::from_secs(5);
/// Switches dial a restarted node only after a pause of up to 8 s.
const RETURN_PATIENCE: Duration = Duration::from_secs(20);
const SENDERS_SWITCH: Dpid = Dpid(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// SIGTERM: the master hands over and exits
    Stop,
    /// SIGKILL: its sockets close without a word
    Kill,
    /// SIGSTOP: its sockets stay open and silent
    Freeze,
    /// It runs on, silently cut off from peers and switches
    Partition,
    /// With --relay: SIGKILL for its controller alone
    KillController,
    /// With --relay: SIGSTOP for its controller alone
    FreezeController,
}

impl Fault {
    pub fn is_of_controller(self) -> bool {
        matches!(self, Self::KillController | Self::FreezeController)
    }
}

pub struct Drill {
    /// The executable that the nodes run.
    pub greylag: PathBuf,
    pub topology: Topology,
    pub fault: Fault,
    /// `None` for the fleet file's default.
    pub echo_interval: Option<Duration>,
    /// The words that start the controller to relay to, with `{port}` and `{node}` to be filled in.
    pub relay: Option<Vec<String>>,
}

/// How far a drill has come.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Starting {
        nodes: usize,
        switches: usize,
        links: usize,
    },
    Sending(NodeId),
    Breaking(NodeId),
    Returning(NodeId),
    /// A node that is being kept up has started.
    Up {
        node: NodeId,
        process: u32,
        http: std::net::SocketAddr,
    },
}

/// When the master was broken, by this process's clock and by the one that nodes report in.
#[derive(Clone, Copy)]
struct Moment {
    instant: Instant,
    unix_seconds: f64,
}

struct Course {
    started: Instant,
    broken: Moment,
    new_master: Option<NodeId>,
    timeline: Timeline,
    returned: Option<Instant>,
    ended: Instant,
}

impl Drill {
    /// A relayed controller may remove whichever flows it likes.
    pub fn promises(&self) -> impl Iterator<Item = Promise> {
        Promise::ALL
            .into_iter()
            .filter(|&it| it != Promise::NoFlowCleared || self.relay.is_none())
    }

    /// Yields a whole fleet, and its master.
    fn raise(&self, mut tell: impl FnMut(Step)) -> anyhow::Result<(Stage, NodeId)> {
        let mut layout = Layout::of(&self.topology)?;
        if self.relay.is_some() {
            // Its topology most likely has no loop, and the loss of a node would part the rest.
            layout.join_all();
        }
        let (nodes, switches, links) = (layout.mesh.len(), layout.switches, layout.links);
        tell(Step::Starting {
            nodes,
            switches,
            links,
        });
        let mut stage = Stage::start(self, layout)?;
        let master = stage.prepare().map_err(|error| {
            let logs = format_logs(&stage.logs());
            anyhow!("the fleet did not come up: {error:#}\n{logs}")
        })?;
        tell(Step::Sending(master));
        Ok((stage, master))
    }

    /// An error means that there was no drill. A broken promise is in the report.
    pub fn run(&self, mut tell: impl FnMut(Step)) -> anyhow::Result<Report> {
        let (mut stage, master) = self.raise(&mut tell)?;
        let Layout {
            switches, links, ..
        } = stage.field.layout;
        let nodes = stage.members.len();
        let course = stage.with_traffic(|stage| self.play(stage, master, tell))?;
        thread::sleep(DRAIN);

        let crash = stage.exited(course.returned.is_none().then_some(master));
        let mut ledger = stage.field.ledger();
        if let Some(detail) = crash {
            ledger.breach(Promise::NoCrash, detail);
        }
        let (fault, returned, ended) = (course.broken.instant, course.returned, course.ended);
        let mut broken = ledger.judge(master, fault, returned);
        broken.retain(|promise, _| self.promises().any(|it| it == *promise));
        let gap = |start, end| milliseconds(ledger.longest_gap(start, end).as_secs_f64());
        Ok(Report {
            fault: self.fault,
            nodes,
            switches,
            links,
            old_master: master,
            new_master: course.new_master,
            timeline_ms: course.timeline,
            longest_gap_ms: Gaps {
                no_fault: gap(course.started, fault),
                fault: gap(fault, returned.unwrap_or(ended)),
                afterwards: returned.map(|returned| gap(returned, ended)),
            },
            packets: ledger.packets(),
            logs: match broken.is_empty() {
                true => BTreeMap::new(),
                false => stage.logs(),
            },
            broken,
        })
    }

    fn play(
        &self,
        stage: &mut Stage,
        master: NodeId,
        mut tell: impl FnMut(Step),
    ) -> anyhow::Result<Course> {
        let started = Instant::now();
        thread::sleep(WINDOW);
        tell(Step::Breaking(master));
        let broken = Moment::now();
        stage.inflict(self.fault, master)?;
        let slack = self.echo_interval.unwrap_or_default() * 10;
        let has_failed_over = expect(
            stage,
            Promise::AlwaysAMaster,
            FAILOVER_PATIENCE + slack,
            |stage| is_served(stage, Some(master)),
        );
        thread::sleep(WINDOW);
        let new_master = stage.master_of(SENDERS_SWITCH).filter(|&it| it != master);
        let timeline = timeline(stage, broken, new_master);

        let mut returned = None;
        if has_failed_over {
            tell(Step::Returning(master));
            returned = Some(Instant::now());
            stage.undo(self.fault, master)?;
            expect(stage, Promise::Calm, RETURN_PATIENCE + slack, |stage| {
                follows(stage, master)
            });
            thread::sleep(PROBATION);
            expect(stage, Promise::AlwaysAMaster, WINDOW, |stage| {
                is_served(stage, None)
            });
        }
        Ok(Course {
            started,
            broken,
            new_master,
            timeline,
            returned,
            ended: Instant::now(),
        })
    }
}

/// Waits for a condition, without which `promise` is broken.
fn expect(
    stage: &mut Stage,
    promise: Promise,
    patience: Duration,
    condition: impl Fn(&mut Stage) -> anyhow::Result<()>,
) -> bool {
    let outcome = wait(patience, || condition(stage));
    if let Err(complaint) = &outcome {
        let detail = format!("after {patience:?}, {complaint}");
        stage.field.ledger().breach(promise, detail);
    }
    outcome.is_ok()
}

/// Whether every switch has a master other than `broken`, and new flows are getting through.
fn is_served(stage: &Stage, broken: Option<NodeId>) -> anyhow::Result<()> {
    const LATELY: Duration = Duration::from_millis(500);
    for switch in stage.field.layout.dpids() {
        let master = stage.master_of(switch).filter(|&it| Some(it) != broken);
        ensure!(master.is_some(), "switch {switch} has no live master");
    }
    let (ledger, lately) = (stage.field.ledger(), Instant::now() - LATELY);
    let since = ledger.claims_since(lately).last().map(|claim| claim.at);
    let arrival = ledger.first_new_flow(since.unwrap_or(lately));
    ensure!(arrival.is_some(), "no new flow gets through");
    Ok(())
}

fn follows(stage: &mut Stage, node: NodeId) -> anyhow::Result<()> {
    let status = stage.member(node).status();
    let status = status.ok_or(anyhow!("node {node} does not answer"))?;
    let is_follower = status.role == NodeRole::Follower;
    ensure!(is_follower, "node {node} follows no master");
    ensure!(
        status.controller.is_none_or(|it| it == ControllerState::Up),
        "node {node}'s controller is not ready"
    );
    let slaves = status.switches.iter().filter(|it| it.role == "slave");
    let (slaves, all) = (slaves.count(), stage.field.layout.switches);
    ensure!(
        slaves == all,
        "node {node} is a slave on only {slaves} of {all} switches"
    );
    Ok(())
}

/// Only the winner can say when it noticed and when it won. The rest is seen in the network.
fn timeline(stage: &mut Stage, broken: Moment, winner: Option<NodeId>) -> Timeline {
    let failover = winner.and_then(|winner| stage.member(winner).status()?.failover);
    let reported = |time: f64| milliseconds(time - broken.unix_seconds);
    let observed = |at: Instant| milliseconds((at - broken.instant).as_secs_f64());
    let ledger = stage.field.ledger();
    let claims: BTreeMap<_, _> = ledger
        .claims_since(broken.instant)
        .map(|claim| (claim.switch, claim.at))
        .collect();
    let has_all = claims.len() == stage.field.layout.switches;
    let ingress = claims.get(&SENDERS_SWITCH);
    let first_new_flow = ingress.and_then(|&at| ledger.first_new_flow(at));
    Timeline {
        detected: failover.map(|it| reported(it.detected)),
        elected: failover.and_then(|it| it.elected).map(reported),
        switches_claimed: claims.into_values().max().filter(|_| has_all).map(observed),
        first_new_flow: first_new_flow.map(observed),
    }
}

impl Moment {
    fn now() -> Self {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            instant: Instant::now(),
            unix_seconds: since_epoch.as_secs_f64(),
        }
    }
}

/// To the nearest microsecond.
fn milliseconds(seconds: f64) -> f64 {
    (seconds * 1e6).round() / 1e3
}

pub fn format_logs(logs: &BTreeMap<NodeId, Vec<String>>) -> String {
    let section = |(node, lines): (_, &Vec<String>)| {
        format!("\nThe log of node {node} ends:\n  {}", lines.join("\n  "))
    };
    logs.iter().map(section).collect::<Vec<_>>().join("\n")
}
