//! Messages to any node in reach, passed from neighbour to neighbour. Each arrives at most once.

use std::time::Instant;

use super::neighbours::Channel;
use super::role::Role;
use super::standing::{node_id, number};
use super::{Cluster, Event};
use crate::election::NodeId;
use crate::wire::peer::proto::envelope::Body;
use crate::wire::peer::proto::relay::Content;
use crate::wire::peer::proto::{Call, Relay, StationMessage};

/// Ends a message that loops while nodes disagree on the way.
const MOST_HOPS: u32 = 64;

impl Cluster {
    pub fn send_to_app(&mut self, now: Instant, to: NodeId, payload: Vec<u8>) {
        self.send(now, to, Content::Payload(payload));
    }

    pub fn send_to_api(&mut self, now: Instant, to: NodeId, call: Call) {
        self.send(now, to, Content::Call(call));
    }

    pub fn send_to_station(&mut self, now: Instant, to: NodeId, message: StationMessage) {
        self.send(now, to, Content::Station(message));
    }

    pub(super) fn send(&mut self, now: Instant, to: NodeId, content: Content) {
        let relay = Relay {
            destination: number(to),
            hops_left: MOST_HOPS,
            content: Some(content),
        };
        self.pass_on(now, relay);
    }

    pub(super) fn pass_on(&mut self, now: Instant, mut relay: Relay) -> Option<()> {
        let destination = node_id(relay.destination)?;
        if destination != self.id {
            relay.hops_left = relay.hops_left.checked_sub(1)?;
            let next = self.directory.next_hop(destination)?;
            self.neighbours
                .send(now, next, Channel::Stream, Body::Relay(relay));
            return Some(());
        }
        match relay.content? {
            Content::Station(message) => self.events.push_back(Event::Station(message)),
            Content::Call(call) => self.events.push_back(Event::Call(call)),
            Content::Payload(payload) => self.events.push_back(Event::Told(payload)),
            // The node that asked has checked already, and sees whether it happens.
            Content::Handover(heir) if matches!(self.role, Role::Master(_)) => {
                self.hand_over(now, Some(node_id(heir)?)).ok()?;
            }
            Content::Handover(_) => {}
        }
        Some(())
    }
}
