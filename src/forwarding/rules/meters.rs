//! Writes and lists the meters that limits use.

use std::collections::BTreeSet;

use super::rule::Rate;
use crate::forwarding::app::Context;
use crate::wire::openflow::{Dpid, Message, MessageType, MeterCommand, MeterMod, has_more_parts};

/// A meter lets this share of a second's worth through at once, and at least a few frames.
const BURST_SHARE: u32 = 10;
const LEAST_BURST_KILOBITS: u32 = 160;

/// The reading of one switch's meters.
#[derive(Debug, Default)]
pub struct MeterListing {
    /// The xid of the request.
    asked: Option<u32>,
    listed: BTreeSet<u32>,
}

impl MeterListing {
    /// A switch that refuses is not asked again.
    pub fn ask(&mut self, cx: &mut dyn Context, dpid: Dpid) {
        if self.asked.is_none() {
            let (kind, body) = (MessageType::MULTIPART_REQUEST, MeterMod::LISTING);
            self.asked = cx.send(dpid, &Message::Other { kind, body });
        }
    }

    pub fn awaits(&self, xid: u32) -> bool {
        self.asked == Some(xid)
    }

    /// Yields every meter's id, with the reply's last part.
    pub fn take_part(&mut self, body: &[u8]) -> Option<BTreeSet<u32>> {
        self.listed.extend(MeterMod::listed(body));
        (!has_more_parts(body)).then(|| std::mem::take(self).listed)
    }
}

pub fn write_meter(
    cx: &mut dyn Context,
    dpid: Dpid,
    command: MeterCommand,
    (meter, rate): (u32, Rate),
) -> Option<u32> {
    let (in_packets, rate, least_burst) = match rate {
        Rate::Kilobits(rate) => (false, rate, LEAST_BURST_KILOBITS),
        Rate::Packets(rate) => (true, rate, 1),
    };
    let change = MeterMod {
        command,
        meter,
        in_packets,
        rate,
        burst: (rate / BURST_SHARE).max(least_burst),
    };
    let (kind, body) = (MessageType::METER_MOD, &change.body());
    cx.send(dpid, &Message::Other { kind, body })
}

pub fn remove_meter(cx: &mut dyn Context, dpid: Dpid, meter: u32) {
    write_meter(cx, dpid, MeterCommand::DELETE, (meter, Rate::Packets(0)));
}
