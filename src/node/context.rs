//! The node as its app sees it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::Node;
use super::reports::Reporter;
use super::switches::Switches;
use crate::cluster::{Cluster, Role, kind};
use crate::election::NodeId;
use crate::forwarding::{App, Context, Event, Forwarding, PortName, PortState};
use crate::switch::PortInfo;
use crate::wire::openflow::{Dpid, Message};
use crate::wire::peer::Key;

/// Makes each node's app, given the built-in forwarding. By default that is the app.
#[derive(Clone)]
pub struct AppMaker(Arc<dyn Fn(Forwarding) -> Box<dyn App> + Send + Sync>);

impl AppMaker {
    pub fn new<A: App + 'static>(make: impl Fn(Forwarding) -> A + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |it| Box::new(make(it))))
    }

    pub(super) fn make(&self, forwarding: Forwarding) -> Box<dyn App> {
        self.0(forwarding)
    }
}

impl Default for AppMaker {
    fn default() -> Self {
        Self::new(|forwarding| forwarding)
    }
}

impl std::fmt::Debug for AppMaker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("AppMaker")
    }
}

pub struct AppContext<'a> {
    now: Instant,
    switches: &'a mut Switches,
    cluster: &'a mut Cluster,
    reporter: &'a mut Reporter,
    longest_round_trip: Duration,
}

impl Node {
    #[inline]
    pub(super) fn app(&mut self, now: Instant) -> (&mut dyn App, AppContext<'_>) {
        let context = AppContext {
            now,
            switches: &mut self.switches,
            cluster: &mut self.cluster,
            reporter: &mut self.reporter,
            longest_round_trip: self.longest_round_trip,
        };
        (&mut *self.app, context)
    }

    pub(super) fn port_state(&self, dpid: Dpid, PortInfo { mac, name }: &PortInfo) -> PortState {
        let directory = self.cluster.directory();
        let is_radio = directory
            .owner(dpid)
            .is_some_and(|id| directory.fleet()[&id].radios.contains(name));
        PortState {
            mac: *mac,
            name: PortName::from(name).unwrap_or_default(),
            is_radio,
        }
    }

    pub(super) fn tell_app(&mut self, now: Instant, event: Event) {
        let (app, mut context) = self.app(now);
        app.event(&mut context, event);
    }
}

impl Context for AppContext<'_> {
    fn now(&self) -> Instant {
        self.now
    }

    fn node(&self) -> u16 {
        self.cluster.id().0
    }

    fn key(&self) -> &Key {
        self.cluster.key()
    }

    fn send(&mut self, dpid: Dpid, message: &Message) -> Option<u32> {
        self.switches.send(dpid, message)
    }

    fn is_backlogged(&self, dpid: Dpid) -> bool {
        self.switches
            .find(dpid)
            .is_some_and(|id| self.switches[id].is_backlogged())
    }

    fn longest_round_trip(&self) -> Duration {
        self.longest_round_trip
    }

    fn write(&mut self, key: &[u8], value: Option<Vec<u8>>) {
        self.cluster.write(self.now, kind::APP, key, value);
    }

    fn tell(&mut self, node: u16, bytes: Vec<u8>) {
        self.cluster.send_to_app(self.now, NodeId(node), bytes);
    }

    fn report(&mut self, kind: &str, what: &dyn Fn() -> (String, Value)) {
        self.reporter.report(self.now, self.cluster, kind, what);
    }

    fn is_master(&self) -> bool {
        matches!(self.cluster.role(), Role::Master(_))
    }

    fn within_hearing(&self, dpid: Dpid) -> Option<Vec<Dpid>> {
        self.cluster.directory().within_hearing(dpid)
    }

    fn is_reachable(&self, node: u16) -> bool {
        self.cluster.directory().is_reachable(NodeId(node))
    }
}
