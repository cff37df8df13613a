//! The flows that Greylag installs, and the messages that add and remove them.

use tracing::warn;

use super::app::{Context, Place};
use super::hosts::Host;
use crate::wire::beacon::BEACON_GROUP;
use crate::wire::openflow::{
    Actions, ActionsBuf, Dpid, FlowCommand, FlowMod, FlowRemoved, FlowStats, FlowStatsRequest,
    InstructionsBuf, Match, MatchBuf, Message, PacketOut, PortNo,
};

/// "greylag" and a kind. A flow with any other cookie is someone else's, and is left alone.
const BASE_COOKIE: u64 = u64::from_be_bytes(*b"greylag\0");
const PATH_COOKIE: u64 = u64::from_be_bytes(*b"greylag\x01");
/// Bits of a path's cookie. They tell a link from a host's port when nothing else remembers it.
const FROM_LINK: u64 = 2;
const TO_LINK: u64 = 4;
const PATH_MASK: u64 = !(FROM_LINK | TO_LINK);
const PATH_PRIORITY: u16 = 10;
const IDLE_SECONDS: u16 = 60;

/// One switch's part of a path.
#[derive(Clone, Copy, Debug)]
pub struct PathFlow {
    /// Matching the ingress port makes a host that has moved miss, and so be noticed.
    pub ingress: Place,
    pub src: Host,
    pub dst: Host,
    /// `None` drops.
    pub out: Option<PortNo>,
    pub from_link: bool,
    pub to_link: bool,
}

impl PathFlow {
    #[inline]
    pub fn install(&self, cx: &mut dyn Context) {
        let fields = MatchBuf::new()
            .in_port(self.ingress.port)
            .eth_dst(self.dst.mac())
            .eth_src(self.src.mac())
            .vlan(self.src.vlan());
        let instructions = match self.out {
            // A switch skips an output to the ingress port's own number.
            Some(out) if out == self.ingress.port => output_to(PortNo::IN_PORT),
            Some(out) => output_to(out),
            None => InstructionsBuf::new(),
        };
        let flow = FlowMod {
            cookie: PATH_COOKIE
                | (FROM_LINK * u64::from(self.from_link))
                | (TO_LINK * u64::from(self.to_link)),
            priority: PATH_PRIORITY,
            idle_timeout: IDLE_SECONDS,
            ..FlowMod::add(fields.view(), instructions.view())
        };
        cx.send(self.ingress.dpid, &Message::FlowMod(flow));
    }

    pub fn read(dpid: Dpid, flow: &FlowStats) -> Option<Self> {
        let (port, vlan) = (flow.fields.in_port()?, flow.fields.vlan()?);
        let out = flow.instructions.outputs().next();
        (flow.cookie & PATH_MASK == PATH_COOKIE).then_some(Self {
            from_link: flow.cookie & FROM_LINK != 0,
            to_link: flow.cookie & TO_LINK != 0,
            ingress: Place { dpid, port },
            src: Host::new(vlan, flow.fields.eth_src()?),
            dst: Host::new(vlan, flow.fields.eth_dst()?),
            out: out.map(|out| if out == PortNo::IN_PORT { port } else { out }),
        })
    }
}

#[inline]
fn output_to(port: PortNo) -> InstructionsBuf {
    InstructionsBuf::new().apply(ActionsBuf::new().output(port).view())
}

/// Sends the controller whatever has no flow, and probes even if someone's flow matches them.
pub fn install_base(cx: &mut dyn Context, dpid: Dpid) {
    let (probes, instructions) = (
        MatchBuf::new().eth_dst(BEACON_GROUP),
        output_to(PortNo::CONTROLLER),
    );
    for (priority, fields) in [(0, Match::ANY), (u16::MAX, probes.view())] {
        let flow = FlowMod {
            cookie: BASE_COOKIE,
            flags: FlowMod::SEND_FLOW_REMOVED,
            priority,
            ..FlowMod::add(fields, instructions.view())
        };
        cx.send(dpid, &Message::FlowMod(flow));
    }
}

/// Puts the base flows back after someone has removed one, as `ovs-ofctl del-flows` does.
pub fn restore_base(cx: &mut dyn Context, dpid: Dpid, removed: &FlowRemoved) {
    if removed.cookie == BASE_COOKIE {
        warn!(
            priority = removed.priority,
            "restoring a flow that was removed from switch {dpid}"
        );
        install_base(cx, dpid);
    }
}

fn deletion(fields: Match) -> FlowMod {
    FlowMod {
        cookie: PATH_COOKIE,
        cookie_mask: PATH_MASK,
        ..FlowMod::delete(fields)
    }
}

/// Removes the paths that enter or leave by a port.
pub fn delete_through(cx: &mut dyn Context, Place { dpid, port }: Place) {
    let leaving = FlowMod {
        out_port: port,
        ..deletion(Match::ANY)
    };
    cx.send(dpid, &Message::FlowMod(leaving));
    let entering = MatchBuf::new().in_port(port);
    cx.send(dpid, &Message::FlowMod(deletion(entering.view())));
}

/// Removes a switch's paths to and from a host.
pub fn delete_of(cx: &mut dyn Context, dpid: Dpid, host: Host) {
    let on_vlan = || MatchBuf::new().vlan(host.vlan());
    for fields in [on_vlan().eth_dst(host.mac()), on_vlan().eth_src(host.mac())] {
        cx.send(dpid, &Message::FlowMod(deletion(fields.view())));
    }
}

pub fn delete_exactly(cx: &mut dyn Context, dpid: Dpid, flow: &FlowStats) {
    let strict = FlowMod {
        command: FlowCommand::DELETE_STRICT,
        priority: flow.priority,
        ..deletion(flow.fields)
    };
    cx.send(dpid, &Message::FlowMod(strict));
}

pub fn request_paths(cx: &mut dyn Context, dpid: Dpid) {
    let request = FlowStatsRequest {
        cookie: PATH_COOKIE,
        cookie_mask: PATH_MASK,
        ..FlowStatsRequest::ALL
    };
    cx.send(dpid, &Message::FlowStatsRequest(request));
}

/// Sends a frame out of a switch's ports.
#[inline]
pub fn emit(cx: &mut dyn Context, dpid: Dpid, outputs: Actions, frame: &[u8]) {
    cx.send(dpid, &Message::PacketOut(PacketOut::new(outputs, frame)));
}

#[inline]
pub fn emit_at(cx: &mut dyn Context, Place { dpid, port }: Place, frame: &[u8]) {
    emit(cx, dpid, ActionsBuf::new().output(port).view(), frame);
}
