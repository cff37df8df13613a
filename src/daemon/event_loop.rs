//! The loop that owns the node. It serves peers first and bounds each turn, so that an echo's
//! reply proves that OpenFlow work is running, yet does not queue behind it.

use std::io::ErrorKind;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use mio::{Events, Poll, Waker};
use tokio::sync::{oneshot, watch};

use super::Plan;
use super::metrics::Histograms;
use super::peer_sockets::PeerSockets;
use super::routes::Table;
use super::saving::RuleRecords;
use super::socket::Source;
use super::station::Controls;
use super::switch_sockets::SwitchSockets;
use crate::node::{ConnectionId, Node, Output};
use crate::station::Station;
use crate::wire::peer::proto::Call;

/// Switches are read for this long, and then peers and timers have their turn.
const SWITCH_TURN: Duration = Duration::from_millis(1);
/// A write to each of 10,000 switches takes longer than followers wait for an echo.
const WRITES_AT_ONCE: u32 = 128;

type Job = Box<dyn FnOnce(Instant, &mut EventLoop) + Send>;

/// Where the node's outputs go that are for other threads.
pub struct Outlets {
    pub rules: watch::Sender<RuleRecords>,
    pub calls: tokio::sync::mpsc::UnboundedSender<Call>,
    pub station: Option<Controls>,
}

impl Outlets {
    fn controls(&mut self) -> &mut Controls {
        let controls = self.station.as_mut();
        controls.expect("a node that is a station is given its controls")
    }
}

/// How other threads reach the node.
#[derive(Clone)]
pub struct Handle {
    jobs: mpsc::Sender<Job>,
    waker: Arc<Waker>,
}

impl Handle {
    /// Runs a short job on the loop. `None` once the loop has ended.
    pub async fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(Instant, &mut Node, &Histograms) -> T + Send + 'static,
    ) -> Option<T> {
        self.ask_loop(|now, it| job(now, &mut it.node, &it.histograms))
            .await
    }

    async fn ask_loop<T: Send + 'static>(
        &self,
        job: impl FnOnce(Instant, &mut EventLoop) -> T + Send + 'static,
    ) -> Option<T> {
        let (sender, answer) = oneshot::channel();
        self.send(Box::new(|now, it| _ = sender.send(job(now, it))))?;
        answer.await.ok()
    }

    pub async fn follow_plan(&self, plan: Arc<Plan>) -> Option<()> {
        self.ask_loop(move |now, it| it.follow_plan(now, &plan))
            .await
    }

    /// Runs a short job on the loop, without waiting for it.
    pub fn tell(&self, job: impl FnOnce(Instant, &mut Node) + Send + 'static) -> Option<()> {
        self.send(Box::new(|now, it| job(now, &mut it.node)))
    }

    pub async fn tell_station(
        &self,
        change: impl FnOnce(&mut Station) + Send + 'static,
    ) -> Option<()> {
        self.ask(|now, node, _| node.with_station(now, change))
            .await
    }

    fn send(&self, job: Job) -> Option<()> {
        self.jobs.send(job).ok()?;
        self.waker.wake().ok()
    }
}

pub struct EventLoop {
    node: Node,
    poll: Poll,
    switches: SwitchSockets,
    peers: Option<PeerSockets>,
    outlets: Outlets,
    jobs: mpsc::Receiver<Job>,
    histograms: Histograms,
    has_unwritten: bool,
    is_done: bool,
}

impl EventLoop {
    pub fn new(
        node: Node,
        plan: &Plan,
        routes: watch::Sender<Table>,
        mut outlets: Outlets,
    ) -> anyhow::Result<(Self, Handle)> {
        let poll = Poll::new()?;
        let registry = poll.registry();
        let (sender, jobs) = mpsc::channel();
        let handle = Handle {
            jobs: sender,
            waker: Arc::new(Waker::new(registry, Source::Waker.into())?),
        };
        let peers = |address| PeerSockets::new(address, plan, routes, registry);
        if let Some(station) = &mut outlets.station {
            station.register(registry)?;
        }
        let mut event_loop = Self {
            node,
            outlets,
            switches: SwitchSockets::new(plan, registry)?,
            peers: plan.peer.map(peers).transpose()?,
            poll,
            jobs,
            histograms: Histograms::default(),
            has_unwritten: false,
            is_done: false,
        };
        event_loop.follow_plan(Instant::now(), plan);
        Ok((event_loop, handle))
    }

    fn follow_plan(&mut self, now: Instant, plan: &Plan) {
        self.switches.follow_plan(plan);
        self.peers.iter_mut().for_each(|it| it.follow_plan(plan));
        self.node.set_website(plan.website());
        self.node.set_file_rules(now, &plan.rules);
        self.node.reconfigure(now, &plan.settings);
    }

    /// Runs until the node has left the fleet.
    pub fn run(mut self) -> anyhow::Result<Node> {
        let mut events = Events::with_capacity(1024);
        while !self.is_done {
            self.switches.resume(&self.node);
            let has_backlog = self.has_unwritten
                || self.switches.has_readable()
                || self
                    .outlets
                    .station
                    .as_ref()
                    .is_some_and(Controls::has_readable)
                || self.peers.as_ref().is_some_and(PeerSockets::has_readable);
            let timeout = match has_backlog {
                true => Duration::ZERO,
                false => self.node.deadline() - Instant::now(),
            };
            match self.poll.poll(&mut events, Some(timeout)) {
                // A thaw interrupts the wait, and what came meanwhile must be read before any timeout.
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            }
            self.turn(Instant::now(), &events);
        }
        Ok(self.node)
    }

    fn turn(&mut self, now: Instant, events: &Events) {
        self.node.wake(now);
        if events.iter().any(|it| it.token() == Source::Waker.into()) {
            while let Ok(job) = self.jobs.try_recv() {
                job(now, self);
            }
        }
        let (node, registry) = (&mut self.node, self.poll.registry());
        for event in events {
            match (Source::from(event.token()), &mut self.peers) {
                (Source::SwitchListener, _) => self.switches.acceptor.is_ready = true,
                (Source::Switch(id), _) => {
                    self.switches.take_event(now, node, ConnectionId(id), event)
                }
                (_, Some(peers)) => peers.take_event(now, node, registry, event),
                (_, None) => {}
            }
        }
        if let Some(peers) = &mut self.peers {
            peers.read(now, node, registry);
        }
        if let Some(station) = &mut self.outlets.station {
            station.read_adverts(
                now,
                node,
                events.iter().any(|it| it.token() == Source::Adverts.into()),
            );
        }
        self.switches.accept(now, node, registry);
        self.carry_out(now);

        while let Some(turn) = self.switches.read_next(now, &mut self.node) {
            self.carry_out(now);
            let answered = Instant::now();
            self.histograms
                .flow_setup
                .observe(answered - turn.since, turn.flows);
            if answered >= now + SWITCH_TURN {
                break;
            }
        }
        if now >= self.node.deadline() {
            self.node.step(now);
            self.carry_out(now);
        }
    }

    fn carry_out(&mut self, now: Instant) {
        let (node, registry) = (&mut self.node, self.poll.registry());
        let mut writes = 0;
        while (writes < WRITES_AT_ONCE || self.is_done)
            && let Some(output) = node.poll_output()
        {
            match output {
                Output::Write(id) => {
                    self.switches.write(now, node, id);
                    writes += 1;
                }
                Output::Dial(id, address) => self.switches.dial(now, node, registry, (id, address)),
                Output::Routes(routes) => self
                    .peers
                    .as_mut()
                    .expect("a node of a mesh has a peer address")
                    .route(routes),
                Output::Close(id) => self.switches.close(now, node, id),
                Output::Transmit(message) => {
                    let peers = self
                        .peers
                        .as_mut()
                        .expect("a node with neighbours has a peer address");
                    peers.transmit(now, node, registry, message);
                }
                Output::FlowSetUp(time) => self.histograms.flow_setup.observe(time, 1),
                Output::FailedOver(outage) => self.histograms.failover.observe(outage, 1),
                Output::Station(output) => self.outlets.controls().carry_out(registry, output),
                Output::Journal(from, content) => {
                    self.outlets.controls().take_report(from, content)
                }
                Output::SaveRules(revision, records) => {
                    _ = self.outlets.rules.send_replace((revision, records))
                }
                Output::Call(call) => _ = self.outlets.calls.send(call),
                Output::Exit => self.is_done = true,
            }
        }
        self.has_unwritten = writes >= WRITES_AT_ONCE;
    }
}
