//! What the switches make of the controllers' messages.

use std::time::Instant;

use anyhow::{Context, anyhow};

use super::{Fate, Rig};
use crate::lab::bench::answers::{FlowForm, lone_output};
use crate::lab::bench::network::{BACK, Host, ONWARD, Request};
use crate::lab::bench::wire::packet_in;
use crate::wire::openflow::{
    ErrorCode, ErrorMessage, FlowCommand, FlowMod, Message, MessageType, PacketOut, PortNo, Role,
    RoleMessage,
};

/// A link drops frames while its far end has this much unsent, which bounds a storm.
const LINK_QUEUE_BYTES: usize = 16 << 20;

impl Rig {
    /// Takes a usual answer without the codec. `None` leaves the message to [`Self::take`].
    #[inline]
    pub(super) fn take_usual(&mut self, index: usize, switch: u32, bytes: &[u8]) -> Option<()> {
        self.wires[index]
            .as_ref()
            .filter(|it| it.role != Role::Slave)?;
        match MessageType(bytes[1]) {
            MessageType::FLOW_MOD => {
                let (dst, port) = self.switches[switch as usize]
                    .forms
                    .iter()
                    .find_map(|it| it.read(bytes))?;
                self.count_flow(switch, Host::of(dst)?, Some(port));
            }
            MessageType::PACKET_OUT => {
                let (port, frame) = lone_output(bytes)?;
                let request = Request::read(frame)?;
                request
                    .dst
                    .filter(|it| it.switch == switch && it.port() == port)?;
                self.fates.push((request, Fate::Delivered));
            }
            _ => return None,
        }
        Some(())
    }

    #[inline(never)]
    pub(super) fn take(&mut self, index: usize, switch: u32, bytes: &[u8]) -> anyhow::Result<()> {
        let (shape, offered) = (self.shape, self.offered);
        let (header, message) = Message::decode(bytes)?;
        let wire = self.wires[index].as_mut().expect("it has just been read");
        match message {
            Message::FlowMod(_) | Message::PacketOut(_) if wire.role == Role::Slave => {
                wire.send(
                    header.xid,
                    Message::Error(ErrorMessage::refusing(ErrorCode::IS_SLAVE, bytes)),
                );
            }
            Message::FlowMod(flow) => self.take_flow(switch, &flow, bytes),
            Message::PacketOut(packet) => self.take_packet(switch, &packet),
            Message::Hello(hello) => {
                let version = hello.negotiate(header.version, offered);
                wire.version = version.with_context(|| {
                    format!(
                        "it offers OpenFlow {}, and the switches {offered}",
                        header.version
                    )
                })?;
            }
            Message::Error(error) if error.code.is_hello_failed() => {
                return Err(anyhow!("{error}"));
            }
            Message::RoleRequest(claim) => {
                self.change_role(index, switch, header.xid, claim, bytes)
            }
            Message::FeaturesRequest => {
                self.last_known_at = Some(Instant::now());
                wire.answer(&shape, switch, header, &message)
            }
            _ => wire.answer(&shape, switch, header, &message),
        }
        self.wire(index);
        Ok(())
    }

    fn take_flow(&mut self, switch: u32, flow: &FlowMod, bytes: &[u8]) {
        if let Some(dst) = flow
            .fields
            .eth_dst()
            .and_then(Host::of)
            .filter(|_| flow.command == FlowCommand::ADD)
        {
            let forms = &mut self.switches[switch as usize].forms;
            *forms = [FlowForm::of(bytes, flow).unwrap_or_default(), forms[0]];
            self.count_flow(switch, dst, flow.instructions.outputs().next());
        }
    }

    #[inline]
    fn count_flow(&mut self, switch: u32, dst: Host, port: Option<PortNo>) {
        self.switches[switch as usize].last_flow = port;
        self.counts.flows += 1;
        self.counts.wrong_flows +=
            u64::from(!port.is_some_and(|it| self.shape.leads_to(switch, it, dst)));
    }

    fn take_packet(&mut self, switch: u32, packet: &PacketOut) {
        let (request, mut outputs) = (Request::read(packet.data), packet.actions.outputs());
        let (first, is_many) = (outputs.next(), outputs.next().is_some());
        let is_flood = is_many || matches!(first, Some(PortNo::FLOOD | PortNo::ALL));
        if let Some(request @ Request { src, dst, .. }) = request {
            let is_there = dst.map_or(src.switch, |it| it.switch) == switch;
            let is_right = first
                .zip(dst)
                .is_some_and(|(port, dst)| self.shape.leads_to(switch, port, dst));
            match (is_flood, is_right) {
                (false, true) if is_there => return self.fates.push((request, Fate::Delivered)),
                (true, _) if is_there => self.fates.push((request, Fate::Flooded)),
                (false, false) => return self.fates.push((request, Fate::Misdirected)),
                _ => {}
            }
        }
        for (end, port) in [BACK, ONWARD].into_iter().enumerate() {
            let is_sent = |it| {
                it == port || matches!(it, PortNo::FLOOD | PortNo::ALL) && port != packet.in_port
            };
            let state = &mut self.switches[switch as usize];
            if let Some((next, in_port)) = self.shape.beyond(switch, port)
                && state.down != Some(port)
                && packet.actions.outputs().any(is_sent)
                && self.wires.len() > next as usize * self.controllers.len()
            {
                let is_heard = self.wires[next as usize * self.controllers.len()..]
                    [..self.controllers.len()]
                    .iter()
                    .flatten()
                    .any(|it| it.is_known && it.role != Role::Slave);
                state.has_probed[end] |= request.is_none() && is_heard;
                for index in self.wires_of(next) {
                    if let Some(wire) = self.wire(index).filter(|it| {
                        it.is_known && it.role != Role::Slave && it.outbox.len() < LINK_QUEUE_BYTES
                    }) {
                        packet_in(wire.version, in_port, packet.data, &mut wire.outbox);
                    }
                }
            }
        }
    }

    fn change_role(
        &mut self,
        index: usize,
        switch: u32,
        xid: u32,
        claim: RoleMessage,
        bytes: &[u8],
    ) {
        let present = self.wires[index].as_ref().map_or(Role::Equal, |it| it.role);
        let state = &mut self.switches[switch as usize];
        let (verdict, fence) = (state.fence.admit(present, claim), state.fence);
        if claim.role == Role::Master && verdict.is_ok() {
            state.claimed_at = Some(Instant::now());
            for other in self.wires_of(switch).filter(|&it| it != index) {
                if let Some(wire) = self.wire(other).filter(|it| it.role == Role::Master) {
                    wire.role = Role::Slave;
                    wire.send(0, fence.deposition());
                }
            }
        }
        let wire = self.wire(index).expect("it has just been read");
        wire.role = verdict.map_or(present, |it| it.role);
        let refusal = |code| Message::Error(ErrorMessage::refusing(code, bytes));
        wire.send(xid, verdict.map_or_else(refusal, Message::RoleReply));
    }
}
