//! The running fleet and network of a drill, and the conditions that it waits for.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use nix::sys::signal::Signal;

use super::fleet::{self, Member};
use super::layout::{Layout, network};
use super::ledger::Ledger;
use super::process::Process;
use super::proxy::Proxies;
use super::{Drill, Fault, traffic};
use crate::election::NodeId;
use crate::lab::driver::{Backoff, Driver, Seen};
use crate::lab::network::{HostId, TestFrame};
use crate::lab::switch::Config;
use crate::node::{ControllerState, Status};
use crate::wire::openflow::Dpid;

const START_PATIENCE: Duration = Duration::from_secs(60);
const POLL_PAUSE: Duration = Duration::from_millis(20);
/// Few controllers keep up with a new flow each tick.
const RELAYED_TICKS_PER_FLOW: u64 = 5;
const LOG_LINES: usize = 12;

/// What the thread that sends traffic shares with the one that runs the drill.
pub struct Field {
    pub layout: Layout,
    pub driver: Driver,
    ledger: Mutex<Ledger>,
    is_sending: AtomicBool,
    is_relayed: bool,
}

pub struct Stage {
    pub field: Arc<Field>,
    pub members: Vec<Member>,
    proxies: Option<Proxies>,
}

/// Polls until `probe` succeeds, or yields its last complaint.
pub fn wait<T>(
    patience: Duration,
    mut probe: impl FnMut() -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let deadline = Instant::now() + patience;
    loop {
        match probe() {
            Err(_) if Instant::now() < deadline => thread::sleep(POLL_PAUSE),
            outcome => return outcome,
        }
    }
}

impl Field {
    /// The ledger, brought up to date.
    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        let mut ledger = self.ledger.lock().expect("the ledger does not panic");
        for (at, seen) in self.driver.take_seen() {
            ledger.note(at, &seen);
        }
        ledger
    }

    /// Has hosts send frames, and yields when they did.
    pub fn send(&self, frames: &[(HostId, TestFrame)]) -> Instant {
        self.driver.with(|network, now| {
            traffic::send(network, now, frames);
            now
        })
    }

    fn send_traffic(&self) {
        let ticks_per_flow = if self.is_relayed {
            RELAYED_TICKS_PER_FLOW
        } else {
            1
        };
        let mut due = Instant::now();
        for tick in (0..).take_while(|_| self.is_sending.load(Ordering::Relaxed)) {
            let frames = traffic::of_tick(&self.layout, tick, ticks_per_flow);
            let mut ledger = self.ledger();
            for (host, frame) in &frames {
                ledger.note_sent(*host, frame.tag);
            }
            drop(ledger);
            self.send(&frames);
            // A late tick is not made up for with a burst.
            due = Instant::now().max(due + traffic::TICK);
            thread::sleep(due.saturating_duration_since(Instant::now()));
        }
    }

    /// Whether a packet of the running flow crosses the network without a controller's help.
    fn has_running_path(&self) -> bool {
        let frames = [traffic::running(&self.layout, 1)];
        let mut ledger = self.ledger();
        let sent = self.send(&frames);
        let mut has_crossed = false;
        for (at, seen) in self.driver.take_seen() {
            ledger.note(at, &seen);
            has_crossed |= matches!(seen, Seen::Frame { frame, .. }
                if at == sent && TestFrame::parse(&frame) == Some(frames[0].1));
        }
        has_crossed
    }
}

impl Stage {
    pub fn start(drill: &Drill, layout: Layout) -> anyhow::Result<Self> {
        // Each switch has a socket for each node.
        let most = crate::daemon::raise_descriptor_limit()?;
        let needed = ((layout.switches + 16) * layout.mesh.len() + 8 * layout.links) as u64;
        ensure!(
            most >= needed,
            "this drill needs {needed} open files, and `ulimit -Hn` allows {most}"
        );

        // A proxy would accept connections for a dead node, and so hide the proof of its death.
        let proxies = (drill.fault == Fault::Partition).then(Proxies::start);
        let proxies = proxies.transpose()?;
        let (greylag, mesh) = (&drill.greylag, &layout.mesh);
        let members = fleet::start(
            greylag,
            mesh,
            drill.echo_interval,
            proxies.as_ref(),
            drill.relay.as_deref(),
        )?;
        let nodes = members.iter().map(|it| (it.openflow(), it.id)).collect();
        let network = network(&drill.topology, Config::new);
        let field = Arc::new(Field {
            ledger: Mutex::new(Ledger::new(nodes, layout.switches, layout.receiver)),
            driver: Driver::start(network, Backoff::OPEN_VSWITCH)?,
            is_sending: AtomicBool::new(false),
            is_relayed: drill.relay.is_some(),
            layout,
        });
        Ok(Self {
            field,
            members,
            proxies,
        })
    }

    /// Waits until the fleet is whole and knows the hosts, and the running flow has its path.
    pub fn prepare(&mut self) -> anyhow::Result<NodeId> {
        let field = Arc::clone(&self.field);
        self.wait_to_start(|stage| stage.statuses().map(drop))?;
        for member in &self.members {
            field.driver.attach(member.openflow());
        }
        self.wait_to_start(|stage| stage.whole(0))?;
        let hosts = traffic::introductions(&field.layout);
        if field.is_relayed {
            // Nothing says when another controller has set the switches up, but that it forwards.
            let receiver = &hosts[field.layout.receiver.0..][..1];
            self.wait_to_start(|_| {
                field.send(receiver);
                ensure!(
                    field.has_running_path(),
                    "the controller sets up no path from the first switch's port 1 to that of the farthest"
                );
                Ok(())
            })?;
        }
        field.send(&hosts);
        self.wait_to_start(|stage| {
            let master = stage.whole(hosts.len())?;
            ensure!(field.has_running_path(), "the running flow has no path");
            Ok(master)
        })
    }

    /// Gives up at once if a node ends.
    fn wait_to_start<T>(
        &mut self,
        probe: impl Fn(&Self) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        wait(START_PATIENCE, || {
            drop(self.field.ledger());
            match self.exited(None) {
                Some(complaint) => Ok(Err(anyhow!(complaint))),
                None => probe(self).map(Ok),
            }
        })?
    }

    /// Says which node has ended, `except` for one that was meant to.
    pub fn exited(&mut self, except: Option<NodeId>) -> Option<String> {
        let mut members = self.members.iter_mut().filter(|it| Some(it.id) != except);
        members.find_map(|it| {
            let controller = it.controller.as_mut().and_then(Process::exit_status);
            let controller =
                controller.map(|status| format!("node {}'s controller ended, {status}", it.id));
            controller.or(it
                .process
                .exit_status()
                .map(|status| format!("node {} ended, {status}", it.id)))
        })
    }

    fn statuses(&self) -> anyhow::Result<Vec<Status>> {
        let status = |it: &Member| {
            let status = it
                .status()
                .ok_or(anyhow!("node {} does not answer", it.id))?;
            ensure!(
                status.controller.is_none_or(|it| it == ControllerState::Up),
                "node {}'s controller does not answer on the port that {{port}} gave it",
                it.id
            );
            Ok(status)
        };
        self.members.iter().map(status).collect()
    }

    /// The one master, if every node follows it and knows all that it would need to succeed it.
    fn whole(&self, hosts: usize) -> anyhow::Result<NodeId> {
        let layout = &self.field.layout;
        let master = self.master_of(Dpid(1));
        let master = master.ok_or(anyhow!("switch {} has no master", Dpid(1)))?;
        for switch in layout.dpids() {
            let is_held = self.master_of(switch) == Some(master);
            ensure!(is_held, "master {master} has not taken switch {switch}");
        }
        for status in self.statuses()? {
            let node = status.node;
            let follows = status.master == Some(master);
            ensure!(follows, "node {node} does not follow master {master}");
            let counts = [
                ("nodes", status.members.len(), self.members.len()),
                ("switches", status.switches.len(), layout.switches),
                ("links", status.links, layout.links),
                ("hosts", status.hosts, hosts),
            ];
            // A node that relays learns no links and no hosts.
            for (what, known, all) in &counts[..if self.field.is_relayed { 2 } else { 4 }] {
                ensure!(known == all, "node {node} knows {known} of {all} {what}");
            }
        }
        Ok(master)
    }

    pub fn master_of(&self, switch: Dpid) -> Option<NodeId> {
        let address = self.field.driver.master(switch)?;
        let member = self.members.iter().find(|it| it.openflow() == address);
        member.map(|member| member.id)
    }

    pub fn member(&mut self, id: NodeId) -> &mut Member {
        let member = self.members.iter_mut().find(|member| member.id == id);
        member.expect("the node is one of the fleet's")
    }

    /// Sends traffic for as long as `act` takes.
    pub fn with_traffic<T>(&mut self, act: impl FnOnce(&mut Self) -> T) -> T {
        self.field.is_sending.store(true, Ordering::Relaxed);
        let field = Arc::clone(&self.field);
        let sender = thread::spawn(move || field.send_traffic());
        let result = act(self);
        self.field.is_sending.store(false, Ordering::Relaxed);
        sender.join().expect("sending does not panic");
        result
    }

    pub fn inflict(&mut self, fault: Fault, id: NodeId) -> anyhow::Result<()> {
        let signal = match fault {
            Fault::Stop => Signal::SIGTERM,
            Fault::Kill | Fault::KillController => Signal::SIGKILL,
            Fault::Freeze | Fault::FreezeController => Signal::SIGSTOP,
            Fault::Partition => {
                self.set_cut(id, true);
                return Ok(());
            }
        };
        self.victim(fault, id).signal(signal)
    }

    fn victim(&mut self, fault: Fault, id: NodeId) -> &mut Process {
        let member = self.member(id);
        member
            .controller
            .as_mut()
            .filter(|_| fault.is_of_controller())
            .unwrap_or(&mut member.process)
    }

    pub fn undo(&mut self, fault: Fault, id: NodeId) -> anyhow::Result<()> {
        let member = self.member(id);
        match fault {
            Fault::Stop | Fault::Kill => {
                wait(START_PATIENCE, || {
                    let ended = member.process.exit_status();
                    ended.ok_or(anyhow!("node {id} did not end"))
                })?;
                member.restart()
            }
            Fault::KillController => member.start_controller(),
            Fault::Freeze | Fault::FreezeController => {
                self.victim(fault, id).signal(Signal::SIGCONT)
            }
            Fault::Partition => {
                self.set_cut(id, false);
                Ok(())
            }
        }
    }

    fn set_cut(&mut self, id: NodeId, is_cut: bool) {
        let proxies = self.proxies.as_ref().expect("a partition has proxies");
        proxies.isolate(is_cut.then_some(id));
        let controller = self.member(id).openflow();
        self.field.driver.set_cut(controller, is_cut);
    }

    /// The last lines of each node's log, without the many that only list switches.
    pub fn logs(&self) -> BTreeMap<NodeId, Vec<String>> {
        let last_lines = |process: &Process| {
            let log = process.log();
            let lines = log.lines().filter(|line| !line.contains(" attached ("));
            lines
                .rev()
                .take(LOG_LINES)
                .map(String::from)
                .collect::<Vec<_>>()
                .into_iter()
                .rev()
        };
        let tail = |member: &Member| {
            (
                member.id,
                member
                    .controller
                    .iter()
                    .chain([&member.process])
                    .flat_map(last_lines)
                    .collect(),
            )
        };
        self.members.iter().map(tail).collect()
    }
}
