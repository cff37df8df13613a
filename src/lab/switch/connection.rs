//! One controller's connection, and which messages it is owed.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::Output;
use super::bundle::Bundle;
use crate::wire::openflow::{
    AsyncConfig, AsyncKind, FlowRemovedReason, Message, PacketInReason, Role, Version,
};

const DEFAULT_MISS_SEND_LEN: u16 = 128;

/// Names a connection of one switch. Whoever drives the switch chooses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(pub u64);

/// Which end dialled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// The switch dialled, as with a `tcp:` controller.
    Active,
    /// The switch accepted, as with `ptcp:`. It is silent until SET_CONFIG or SET_ASYNC.
    Passive,
}

pub(super) struct Connection {
    id: ConnectionId,
    direction: Direction,
    /// Known once the controller's HELLO is in.
    pub version: Option<Version>,
    pub role: Role,
    pub miss_send_len: u16,
    pub wanted: AsyncConfig<'static>,
    /// The start of a message whose end has not arrived.
    pub partial: Vec<u8>,
    pub bundles: BTreeMap<u32, Bundle>,
    /// When the controller last spoke, or was probed.
    pub quiet_since: Instant,
    pub is_probed: bool,
}

impl Connection {
    pub fn new(now: Instant, id: ConnectionId, direction: Direction) -> Self {
        Self {
            id,
            direction,
            version: None,
            role: Role::Equal,
            miss_send_len: if direction == Direction::Active {
                DEFAULT_MISS_SEND_LEN
            } else {
                0
            },
            wanted: AsyncConfig::DEFAULT,
            partial: Vec::new(),
            bundles: BTreeMap::new(),
            quiet_since: now,
            is_probed: false,
        }
    }

    fn is_muted(&self) -> bool {
        self.direction == Direction::Passive && self.miss_send_len == 0
    }

    pub fn set_async(&mut self, change: &AsyncConfig<'_>) {
        self.wanted.update(change);
        if self.is_muted() {
            self.miss_send_len = DEFAULT_MISS_SEND_LEN;
        }
    }

    /// The version in which to send such a message, if the controller is to get it.
    pub fn wants(&self, kind: AsyncKind, mut reason: u8) -> Option<Version> {
        let version = self.version.filter(|_| !self.is_muted())?;
        match (kind, version) {
            (AsyncKind::PacketIn, _) => reason = PacketInReason(reason).in_version(version).0,
            // The reasons from there on are new in 1.4.
            (AsyncKind::FlowRemoved, Version::V1_3)
                if reason >= FlowRemovedReason::METER_DELETE.0 =>
            {
                return None;
            }
            _ => {}
        }
        (self.wanted.get(kind, self.role)? >> reason & 1 == 1).then_some(version)
    }

    pub fn probe_deadline(&self, interval: Duration) -> Instant {
        self.quiet_since + interval
    }

    /// Queues a message, in the same output as the last one if that is for this connection too.
    pub fn send(
        &self,
        outputs: &mut VecDeque<Output>,
        version: Version,
        xid: u32,
        message: &Message<'_>,
    ) {
        // Only the report of a flow that nearly filled its own FLOW_MOD can be too long. It is lost.
        match outputs.back_mut() {
            Some(Output::Bytes { connection, bytes }) if *connection == self.id => {
                message.encode(version, xid, bytes).ok();
            }
            _ => {
                let mut bytes = Vec::with_capacity(256);
                if message.encode(version, xid, &mut bytes).is_ok() {
                    outputs.push_back(Output::Bytes {
                        connection: self.id,
                        bytes,
                    });
                }
            }
        }
    }
}
