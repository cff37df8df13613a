//! What comes from switches: the PACKET_IN path, and where every other message goes.

use std::time::Instant;

use super::Node;
use super::connections::CLOGGED;
use super::switches::{ConnectionId, State};
use crate::forwarding::{self, Handled, Place};
use crate::switch::{Event, Fault};
use crate::wire::beacon::BEACON_GROUP;
use crate::wire::openflow::{ErrorCode, Message, PacketIn, PortNo};

impl Node {
    /// Takes bytes from a connection, and yields how many flows the app set up for them.
    pub fn receive(&mut self, now: Instant, id: ConnectionId, bytes: &[u8]) -> u64 {
        if let Some(index) = id.line() {
            self.receive_from_controller(now, index, bytes);
            return 0;
        }
        let connection = &mut self.switches[id];
        if connection.state == State::Closing {
            return 0;
        }
        connection.session.liveness.hear(now);
        let mut inbox = std::mem::take(&mut connection.inbox);
        let mut flows = 0;
        let fed = inbox.feed(bytes, |bytes| {
            match Message::decode_packet_in(bytes).filter(|_| self.relay.is_none()) {
                Some(packet) => {
                    flows += u64::from(self.packet_in(now, id, &packet));
                    Ok(())
                }
                None => self.take_message(now, id, bytes),
            }
        });
        let connection = &mut self.switches[id];
        match fed.and_then(|()| connection.session.check_start(inbox.pending())) {
            Ok(()) if connection.is_clogged() => self.refuse(now, id, CLOGGED),
            Ok(()) => connection.inbox = inbox,
            Err(fault) => self.refuse(now, id, fault),
        }
        if flows > 0 {
            self.note_flow(now);
        }
        flows
    }

    #[inline(never)]
    fn take_message(&mut self, now: Instant, id: ConnectionId, bytes: &[u8]) -> Result<(), Fault> {
        match Message::decode(bytes)? {
            (header, message)
                if self.relay.is_some()
                    && self.relay_from_switch(now, id, (header, &message), bytes) => {}
            (_, Message::PacketIn(packet)) => _ = self.packet_in(now, id, &packet),
            (header, message) => {
                if let Some(event) = self.switches.session(id).handle(now, header, &message)? {
                    self.on_session(now, id, event, header.xid, &message);
                }
            }
        }
        Ok(())
    }

    /// True if it set up a flow.
    #[inline]
    fn packet_in(&mut self, now: Instant, id: ConnectionId, packet: &PacketIn) -> bool {
        let connection = &self.switches[id];
        let (State::Attached(dpid), Some(port)) = (connection.state, packet.in_port()) else {
            return false;
        };
        if port == PortNo::CONTROLLER {
            self.take_heartbeat(now, id, packet.data);
            return false;
        }
        if !connection.is_served() {
            return false;
        }
        let is_cut_short = usize::from(packet.total_len) > packet.data.len();
        let handled = if is_cut_short
            || connection.is_backlogged() && !packet.data.starts_with(&BEACON_GROUP.0)
        {
            self.counters.packet_ins_dropped += 1;
            Handled::Otherwise
        } else {
            let (app, mut context) = self.app(now);
            app.packet_in(&mut context, Place { dpid, port }, packet)
        };
        self.switches[id].packet_ins += u64::from(handled != Handled::Probe);
        handled == Handled::FlowSetUp
    }

    fn on_session(
        &mut self,
        now: Instant,
        id: ConnectionId,
        event: Event,
        xid: u32,
        message: &Message,
    ) {
        let connection = &self.switches[id];
        let serving = connection.is_served();
        match (event, connection.state) {
            (Event::Ready(dpid), State::Handshaking) => self.admit(now, id, dpid),
            (Event::GenerationRead { previous }, State::Attached(dpid)) => {
                self.take_generation(now, id, dpid, Some(previous));
            }
            (Event::BecameMaster, State::Attached(dpid)) => {
                self.take_mastery(now, id, dpid);
                self.step_leg(now, id);
            }
            (Event::Deposed, State::Attached(dpid)) => {
                self.take_deposition(now, id, dpid);
                self.step_leg(now, id);
            }
            (Event::PortChanged(port), State::Attached(dpid)) if serving => {
                let info = connection.session.ports().get(&port);
                let state = info.map(|it| self.port_state(dpid, it));
                self.tell_app(now, forwarding::Event::Port(Place { dpid, port }, state));
            }
            (Event::Unhandled, State::Attached(dpid)) => {
                // A meter is both added and changed, since either may be what it needs.
                if let Message::Error(error) = message
                    && error.code != ErrorCode::METER_EXISTS
                {
                    self.counters.switch_errors += 1;
                    self.warn(now, format_args!("switch {dpid} reports an error: {error}"));
                }
                if !self.take_inquiry_reply(id, xid, message) && serving {
                    self.tell_app(now, forwarding::Event::Message { dpid, xid, message });
                }
            }
            _ => {}
        }
    }
}
