//! The frames that a drill sends.

use std::time::{Duration, Instant};

use super::layout::Layout;
use crate::lab::network::{HostId, Network, TestFrame};
use crate::wire::frame::Mac;

pub const TICK: Duration = Duration::from_millis(1);
const TICKS_PER_BROADCAST: u64 = 50;
/// A new flow is a new pair of addresses. The receiver has this many, so few hosts make many flows.
const RECEIVER_ADDRESSES: u64 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// One flow, whose path is installed beforehand.
    Running = 1,
    /// The only packet of its flow, which needs a master.
    New = 2,
    Broadcast = 3,
}

impl Kind {
    const SHIFT: u32 = 56;

    pub const fn tag(self, serial: u64) -> u64 {
        (self as u64) << Self::SHIFT | serial
    }

    /// `None` for the frames that prepare the drill.
    pub fn of(tag: u64) -> Option<Self> {
        let mut kinds = [Self::Running, Self::New, Self::Broadcast].into_iter();
        kinds.find(|&kind| kind as u64 == tag >> Self::SHIFT)
    }
}

fn sender_address(number: u64) -> Mac {
    Mac::from_u64(0x02_01 << 32 | number)
}

fn receiver_address(number: u64) -> Mac {
    Mac::from_u64(0x02_02 << 32 | number)
}

/// Broadcasts from every address that the master must know beforehand.
pub fn introductions(layout: &Layout) -> Vec<(HostId, TestFrame)> {
    let own = (0..layout.switches).map(|host| (HostId(host), HostId(host).mac()));
    let more = (0..RECEIVER_ADDRESSES).map(|number| (layout.receiver, receiver_address(number)));
    let introduce = |(host, mac)| (host, TestFrame::broadcast(mac, 0));
    own.chain(more).map(introduce).collect()
}

/// A packet of the running flow.
pub fn running(layout: &Layout, tag: u64) -> (HostId, TestFrame) {
    let frame = TestFrame::unicast(layout.sender.mac(), layout.receiver.mac(), tag);
    (layout.sender, frame)
}

/// What is sent in one tick. Hosts take turns to broadcast.
pub fn of_tick(layout: &Layout, tick: u64, ticks_per_flow: u64) -> Vec<(HostId, TestFrame)> {
    let mut frames = vec![running(layout, Kind::Running.tag(tick))];
    if tick.is_multiple_of(ticks_per_flow) {
        let flow = tick / ticks_per_flow;
        let (src, dst) = (
            sender_address(flow / RECEIVER_ADDRESSES),
            receiver_address(flow % RECEIVER_ADDRESSES),
        );
        frames.push((
            layout.sender,
            TestFrame::unicast(src, dst, Kind::New.tag(tick)),
        ));
    }
    if tick.is_multiple_of(TICKS_PER_BROADCAST) {
        let host = HostId((tick / TICKS_PER_BROADCAST) as usize % layout.switches);
        let broadcast = TestFrame::broadcast(host.mac(), Kind::Broadcast.tag(tick));
        frames.push((host, broadcast));
    }
    frames
}

pub fn send(network: &mut Network, now: Instant, frames: &[(HostId, TestFrame)]) {
    for (host, frame) in frames {
        network.send(now, *host, &frame.to_vec());
    }
}
