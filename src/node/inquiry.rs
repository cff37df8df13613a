//! Reading a switch's flows for a person, out of the app's sight.

use std::time::{Duration, Instant};

use super::Node;
use super::switches::ConnectionId;
use crate::wire::openflow::{Dpid, FlowStatsRequest, Message, Version};

const MOST_AT_ONCE: usize = 8;
/// An answer that nobody has come for is dropped after this.
const SHELF_LIFE: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct Inquiry {
    xid: u32,
    since: Instant,
    /// How many more flows are wanted.
    room: usize,
    replies: Vec<u8>,
    is_answered: bool,
}

impl Node {
    pub fn is_attached(&self, dpid: Dpid) -> bool {
        self.switches.find(dpid).is_some()
    }

    /// Asks for about `limit` flows, and yields the ticket. `None` if the switch is not attached, or is busy with others.
    pub fn ask_flows(&mut self, now: Instant, dpid: Dpid, limit: usize) -> Option<u32> {
        let id = self.switches.find(dpid)?;
        let inquiries = &mut self.switches[id].inquiries;
        inquiries.retain(|it| !it.is_answered || now < it.since + SHELF_LIFE);
        (inquiries.len() < MOST_AT_ONCE).then_some(())?;
        let xid = self
            .switches
            .session(id)
            .send(&Message::FlowStatsRequest(FlowStatsRequest::ALL))
            .ok()?;
        let inquiry = Inquiry {
            xid,
            since: now,
            room: limit,
            replies: Vec::new(),
            is_answered: false,
        };
        self.switches[id].inquiries.push(inquiry);
        Some(xid)
    }

    /// The switch's replies, as a stream of messages, once the last has come.
    pub fn take_flows(&mut self, dpid: Dpid, ticket: u32) -> Option<Vec<u8>> {
        let id = self.switches.find(dpid)?;
        let inquiries = &mut self.switches[id].inquiries;
        let index = inquiries
            .iter()
            .position(|it| it.xid == ticket && it.is_answered)?;
        Some(inquiries.swap_remove(index).replies)
    }

    /// True if the message answers an inquiry.
    pub(super) fn take_inquiry_reply(
        &mut self,
        id: ConnectionId,
        xid: u32,
        message: &Message,
    ) -> bool {
        let Some(inquiry) = self.switches[id]
            .inquiries
            .iter_mut()
            .find(|it| it.xid == xid)
        else {
            return false;
        };
        let (count, more) = match *message {
            Message::FlowStatsReply { flows, more } => (flows.iter().count(), more),
            Message::Error(_) => (0, false),
            _ => return false,
        };
        if inquiry.room > 0 {
            message
                .encode(Version::V1_4, xid, &mut inquiry.replies)
                .expect("it came as one message");
        }
        (inquiry.room, inquiry.is_answered) = (inquiry.room.saturating_sub(count), !more);
        true
    }
}
