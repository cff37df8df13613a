//! The promises that are checked on every packet and message, as the simulation runs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use crate::lab::network::{HostId, TestFrame};
use crate::lab::switch::{ConnectionId, Switch, is_write};
use crate::wire::frame::Mac;
use crate::wire::openflow::{Dpid, Message, Role, next_message};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    OneWriter,
    AlwaysAMaster,
    Hitless,
    Calm,
    NoStorm,
}

/// A broken promise.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("\"{promise}\" broke at {at:.3?}: {how}")]
pub struct Breach {
    pub promise: Promise,
    pub at: Duration,
    pub how: String,
}

impl fmt::Display for Promise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OneWriter => "one writer",
            Self::AlwaysAMaster => "always a master",
            Self::Hitless => "hitless",
            Self::Calm => "calm",
            Self::NoStorm => "no storm",
        })
    }
}

#[derive(Debug, Default)]
pub struct Promises {
    breach: Option<Breach>,
    /// The hosts that each test frame has reached.
    deliveries: BTreeMap<u64, BTreeSet<HostId>>,
    /// Who has asked for each generation id of each switch.
    claimants: BTreeMap<(Dpid, u64), usize>,
    is_disturbed: bool,
    /// The sources and destinations whose paths may rightly change.
    excused: Option<BTreeSet<(Mac, Mac)>>,
}

impl Promises {
    /// The first breach.
    pub fn verdict(&self) -> Result<(), Breach> {
        self.breach.clone().map_or(Ok(()), Err)
    }

    pub fn is_broken(&self) -> bool {
        self.breach.is_some()
    }

    pub fn report(&mut self, promise: Promise, at: Duration, how: String) {
        self.breach.get_or_insert(Breach { promise, at, how });
    }

    /// The data plane itself has changed, so flows may rightly be removed and packets lost.
    pub fn note_disturbance(&mut self) {
        self.is_disturbed = true;
    }

    /// Nobody can tell a platform whose node is silent from one that has gone, so paths leave it.
    pub fn excuse_paths_through(&mut self, switch: &Switch) {
        let pairs = switch
            .flows()
            .filter_map(|it| it.fields().eth_src().zip(it.fields().eth_dst()));
        self.excused.get_or_insert_default().extend(pairs);
    }

    /// Whether a running flow's frames may rightly miss their flows.
    pub fn may_miss(&self, from: usize, to: usize) -> bool {
        let pair = (HostId(from).mac(), HostId(to).mac());
        self.is_disturbed || self.excused.as_ref().is_some_and(|it| it.contains(&pair))
    }

    pub fn may_remove_flows(&self) -> bool {
        self.is_disturbed || self.excused.is_some()
    }

    pub fn has_arrived(&self, tag: u64, host: HostId) -> bool {
        let hosts = self.deliveries.get(&tag);
        hosts.is_some_and(|hosts| hosts.contains(&host))
    }

    /// Keeps a long run's memory bounded.
    pub fn forget_frames_before(&mut self, tag: u64) {
        self.deliveries = self.deliveries.split_off(&tag);
    }

    pub fn check_delivery(&mut self, at: Duration, frame: TestFrame, host: HostId) {
        let TestFrame { tag, dst, .. } = frame;
        let is_repeat = !self.deliveries.entry(tag).or_default().insert(host);
        // A frame for an unknown host is flooded. If a link appears unannounced just then, a copy
        // can cross it and meet an old flow.
        if is_repeat && (dst.is_multicast() || !self.is_disturbed) {
            let how = format!("frame {tag}, for {dst}, reached host {} twice", host.0 + 1);
            self.report(Promise::NoStorm, at, how);
        }
    }

    /// A switch fences its slaves by itself. What it cannot refuse is a write on a connection that
    /// has no role yet, or a generation id that two nodes share.
    pub fn check_writes(
        &mut self,
        at: Duration,
        node: usize,
        switch: &Switch,
        connection: ConnectionId,
        mut bytes: &[u8],
    ) {
        let (dpid, id) = (switch.dpid(), node + 1);
        let is_unfenced = || switch.roles().any(|it| it == (connection, Role::Equal));
        while let Ok(Some(message)) = next_message(bytes) {
            bytes = &bytes[message.len()..];
            let how = match Message::decode(message) {
                Ok((_, message)) if is_write(&message) && is_unfenced() => {
                    format!("node {id} wrote to switch {dpid} without being its master")
                }
                Ok((_, Message::RoleRequest(request))) if request.role == Role::Master => {
                    let first = *self
                        .claimants
                        .entry((dpid, request.generation.0))
                        .or_insert(id);
                    if first == id {
                        continue;
                    }
                    format!("nodes {first} and {id} claimed switch {dpid} with one generation id")
                }
                _ => continue,
            };
            self.report(Promise::OneWriter, at, how);
        }
    }
}
