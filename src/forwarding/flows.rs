//! The flows that Greylag installs, and the messages that add and remove them.
//!
//! No mix of old and new paths can loop, whoever wrote them and however much of each arrived. A
//! switch has at most one flow that sends a pair's frames to a link, since its match leaves the
//! ingress out. That flow names the ingress instead, and a *guard* passes only the frames that came
//! in there. The first switch that a frame met twice would have had it from two different ingresses.

use tracing::warn;

use super::app::{Context, Place};
use super::hosts::Host;
use crate::wire::beacon::BEACON_GROUP;
use crate::wire::openflow::{
    Actions, ActionsBuf, Dpid, FlowCommand, FlowMod, FlowRemoved, FlowStats, FlowStatsRequest,
    Instruction, InstructionsBuf, Match, MatchBuf, Message, PacketOut, PortNo,
};

/// High numbers, which other people's pipelines are unlikely to use.
const PATH_TABLE: u8 = 200;
const GUARD_TABLE: u8 = 201;

/// "greylag" and a kind. A flow with any other cookie is someone else's, and is left alone.
const BASE_COOKIE: u64 = u64::from_be_bytes(*b"greylag\0");
const PATH_COOKIE: u64 = BASE_COOKIE | 1;
/// Bits of a path's cookie. They tell a link from a host's port when nothing else remembers it.
const FROM_LINK: u64 = 2;
const TO_LINK: u64 = 4;
const PATH_MASK: u64 = !(FROM_LINK | TO_LINK);
const GUARD_COOKIE: u64 = BASE_COOKIE | 8;
const PATH_PRIORITY: u16 = 10;
const IDLE_SECONDS: u16 = 60;

/// One switch's part of a path.
#[derive(Clone, Copy, Debug)]
pub struct PathFlow {
    /// A frame that comes in anywhere else misses, so a host that has moved is noticed.
    pub ingress: Place,
    pub src: Host,
    pub dst: Host,
    /// `None` drops.
    pub out: Option<PortNo>,
    pub from_link: bool,
    pub to_link: bool,
}

impl PathFlow {
    /// One that leads to a link works only once its ingress has a guard.
    #[inline]
    pub fn install(&self, cx: &mut dyn Context) {
        let mut actions = ActionsBuf::new();
        // A switch skips an output to the ingress port's own number.
        actions.extend(self.out.map(|out| match out == self.ingress.port {
            true => PortNo::IN_PORT,
            false => out,
        }));
        let (table, fields, instructions) = match self.to_link {
            true => {
                let ingress = Instruction::WriteMetadata {
                    value: self.ingress.port.0.into(),
                    mask: u64::MAX,
                };
                let written = InstructionsBuf::new().write(actions.view());
                let guarded = written.instruction(ingress).goto_table(GUARD_TABLE);
                (PATH_TABLE, MatchBuf::new(), guarded)
            }
            false => {
                let applied = InstructionsBuf::new().apply(actions.view());
                (0, MatchBuf::new().in_port(self.ingress.port), applied)
            }
        };
        let fields = fields
            .eth_dst(self.dst.mac())
            .eth_src(self.src.mac())
            .vlan(self.src.vlan());
        let flow = FlowMod {
            table,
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
        let named = flow.instructions.iter().find_map(|it| match it {
            Instruction::WriteMetadata { value, .. } => Some(PortNo(value as u32)),
            _ => None,
        });
        let (port, vlan) = (named.or(flow.fields.in_port())?, flow.fields.vlan()?);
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

/// Adds a flow that stays, and whose removal the switch reports.
fn install_lasting(cx: &mut dyn Context, dpid: Dpid, flow: FlowMod) {
    let flags = FlowMod::SEND_FLOW_REMOVED;
    cx.send(dpid, &Message::FlowMod(FlowMod { flags, ..flow }));
}

/// Lets a frame leave if its flow names the port that it came in at.
pub fn install_guard(cx: &mut dyn Context, Place { dpid, port }: Place) {
    let (fields, passes) = (
        MatchBuf::new().in_port(port).metadata(port.0.into()),
        InstructionsBuf::new(),
    );
    let guard = FlowMod {
        table: GUARD_TABLE,
        cookie: GUARD_COOKIE,
        priority: PATH_PRIORITY,
        ..FlowMod::add(fields.view(), passes.view())
    };
    install_lasting(cx, dpid, guard);
}

/// Sends the controller whatever has no flow, and probes even if someone's flow matches them.
pub fn install_base(cx: &mut dyn Context, dpid: Dpid) {
    let probes = MatchBuf::new().eth_dst(BEACON_GROUP);
    let ask = InstructionsBuf::new().apply(ActionsBuf::new().output(PortNo::CONTROLLER).view());
    let refuse = ask.clone().instruction(Instruction::ClearActions);
    let look_further = InstructionsBuf::new().goto_table(PATH_TABLE);
    for (table, priority, fields, instructions) in [
        (GUARD_TABLE, 0, Match::ANY, &refuse),
        (PATH_TABLE, 0, Match::ANY, &ask),
        (0, 0, Match::ANY, &look_further),
        (0, u16::MAX, probes.view(), &ask),
    ] {
        let flow = FlowMod {
            table,
            cookie: BASE_COOKIE,
            priority,
            ..FlowMod::add(fields, instructions.view())
        };
        install_lasting(cx, dpid, flow);
    }
}

/// Puts back a flow that should have stayed, but that someone removed, as `ovs-ofctl del-flows` does.
pub fn restore(cx: &mut dyn Context, dpid: Dpid, removed: &FlowRemoved) {
    match (removed.cookie, removed.fields.in_port()) {
        (BASE_COOKIE, _) => {
            let (table, priority) = (removed.table, removed.priority);
            warn!(
                table,
                priority, "restoring a flow that was removed from switch {dpid}"
            );
            install_base(cx, dpid);
        }
        (GUARD_COOKIE, Some(port)) => install_guard(cx, Place { dpid, port }),
        _ => {}
    }
}

fn deletion(fields: Match) -> FlowMod {
    FlowMod {
        cookie: PATH_COOKIE,
        cookie_mask: PATH_MASK,
        ..FlowMod::delete(fields)
    }
}

/// Removes the paths that leave by a port, and those that enter by it and end here.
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
        table: flow.table,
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
