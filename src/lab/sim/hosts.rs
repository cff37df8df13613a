//! What the hosts send, and what reaches them.

use std::time::Duration;

use super::{Breach, Event, Promise, World};
use crate::lab::network::{HostId, TestFrame};
use crate::wire::beacon::BEACON_GROUP;
use crate::wire::frame::Mac;

impl World {
    /// Sends a frame from a host, and yields the tag by which to ask after it.
    pub fn send(&mut self, from: usize, frame: TestFrame) -> u64 {
        self.frames_sent += 1;
        let tag = self.frames_sent;
        let frame = TestFrame { tag, ..frame }.to_vec();
        self.network
            .send(self.epoch + self.now, HostId(from), &frame);
        self.drain_network();
        tag
    }

    pub fn unicast(&mut self, from: usize, to: usize) -> u64 {
        self.send(
            from,
            TestFrame::unicast(HostId(from).mac(), HostId(to).mac(), 0),
        )
    }

    pub fn broadcast(&mut self, from: usize) -> u64 {
        self.send(from, TestFrame::broadcast(HostId(from).mac(), 0))
    }

    /// Has a host cause this many PACKET_INs a second from now on.
    pub fn set_load(&mut self, host: usize, per_second: f64) {
        self.events
            .retain(|_, event| !matches!(event, Event::Chatter(it) if *it == host));
        self.loads[host] = per_second;
        if per_second > 0.0 {
            self.chatter(host);
        }
    }

    pub(super) fn chatter(&mut self, host: usize) {
        // No bridge passes this address on, so the frame ends at the master.
        const LINK_LOCAL: Mac = Mac([0x01, 0x80, 0xc2, 0, 0, 0x0e]);
        self.send(host, TestFrame::unicast(HostId(host).mac(), LINK_LOCAL, 0));
        self.schedule(
            Duration::from_secs_f64(1.0 / self.loads[host]),
            Event::Chatter(host),
        );
    }

    /// Keeps every frame that reaches these hosts, unchecked, for [`Self::take_tapped`].
    pub fn tap(&mut self, hosts: impl IntoIterator<Item = HostId>) {
        self.taps.extend(hosts);
    }

    pub fn take_tapped(&mut self) -> Vec<(HostId, Vec<u8>)> {
        std::mem::take(&mut self.tapped)
    }

    /// Sends any frame from a host, and yields all that hosts get in the next 100 ms, link probes aside.
    pub fn exchange(&mut self, host: usize, frame: &[u8]) -> Vec<(HostId, Vec<u8>)> {
        let taps = std::mem::replace(
            &mut self.taps,
            (0..self.layout.platforms()).map(HostId).collect(),
        );
        let before = self.tapped.len();
        self.with_network(|network, now| network.send(now, HostId(host), frame));
        self.run_for(Duration::from_millis(100));
        self.taps = taps;
        let frames = self.tapped.drain(before..);
        frames
            .filter(|(_, it)| !it.starts_with(&BEACON_GROUP.0))
            .collect()
    }

    pub fn has_arrived(&self, tag: u64, host: usize) -> bool {
        self.promises.has_arrived(tag, HostId(host))
    }

    /// A running flow's frame has missed its flows, which breaks a promise unless its path may change.
    pub(super) fn note_miss(&mut self, from: usize, to: usize) {
        if !self.promises.may_miss(from, to) {
            let how = format!("the flow from host {} to {} missed", from + 1, to + 1);
            self.report(Promise::Hitless, how);
        }
    }

    /// Sends between each pair of hosts until its frames cross on flows alone. `pause` runs the world between tries.
    pub(super) fn check_reach(
        &mut self,
        mut waiting: Vec<(usize, usize)>,
        tries: u32,
        mut pause: impl FnMut(&mut Self),
    ) -> Result<(), Breach> {
        for _ in 0..tries {
            waiting.retain(|&(from, to)| {
                self.unicast(to, from);
                let tag = self.unicast(from, to);
                !self.has_arrived(tag, to)
            });
            if waiting.is_empty() {
                break;
            }
            pause(self);
        }
        if let Some((from, to)) = waiting.first() {
            let how = format!("host {} cannot reach host {}", from + 1, to + 1);
            self.report(Promise::AlwaysAMaster, how);
        }
        self.verdict()
    }
}
