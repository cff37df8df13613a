//! How long the controller takes to set up a flow. Nothing in OpenFlow ties a FLOW_MOD to its
//! PACKET_IN, so this goes by their order and their MAC addresses.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::wire::frame::{Ethernet, Mac};
use crate::wire::openflow::{FlowCommand, FlowMod};

/// A PACKET_IN that has had no answer for this long will have none.
const MEMORY: Duration = Duration::from_secs(1);
const MOST_KEPT: usize = 4096;
/// How many of the oldest an answer is compared with.
const SEARCH: usize = 256;

#[derive(Debug)]
struct Question {
    at: Instant,
    addresses: [Mac; 2],
    has_flow: bool,
}

#[derive(Debug, Default)]
pub struct Answers(VecDeque<Question>);

fn addresses(frame: &[u8]) -> [Mac; 2] {
    Ethernet::parse(frame)
        .map(|it| [it.src, it.dst])
        .unwrap_or_default()
}

impl Answers {
    /// The controller has yet to read the latest `unread`.
    pub fn note_packet_in(&mut self, now: Instant, frame: &[u8], unread: u64) {
        let is_stale =
            |all: &VecDeque<Question>| all.len() as u64 > unread && now > all[0].at + MEMORY;
        while self.0.len() >= MOST_KEPT || is_stale(&self.0) {
            self.0.pop_front();
        }
        self.0.push_back(Question {
            at: now,
            addresses: addresses(frame),
            has_flow: false,
        });
    }

    /// True if it answers a PACKET_IN.
    pub fn note_packet_out(&mut self, frame: &[u8]) -> bool {
        let addresses = addresses(frame);
        let index = self
            .0
            .iter()
            .take(SEARCH)
            .position(|it| it.addresses == addresses);
        index.inspect(|&it| drop(self.0.drain(..=it))).is_some()
    }

    /// Yields the time since the PACKET_IN that this is the first flow for.
    pub fn note_flow(&mut self, now: Instant, flow: &FlowMod) -> Option<Duration> {
        let named = [flow.fields.eth_src(), flow.fields.eth_dst()];
        let is_about = |it: &Question| named.iter().flatten().all(|mac| it.addresses.contains(mac));
        let index = self
            .0
            .iter()
            .take(SEARCH)
            .position(|it| !it.has_flow && is_about(it));
        self.0
            .drain(..index.filter(|_| flow.command == FlowCommand::ADD)?);
        self.0[0].has_flow = true;
        Some(now - self.0[0].at)
    }
}
