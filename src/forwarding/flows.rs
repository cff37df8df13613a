//! The flows that Greylag installs, and the messages that add and remove them.
//!
//! No mix of old and new paths can loop, whoever wrote them and however much of each arrived. A
//! switch has at most one flow that sends a pair's frames to a link, since its match leaves the
//! inlet out. That flow names the inlet instead, and a *guard* passes only the frames that came in
//! there. The first switch that a frame met twice would have had it through two different inlets.

use std::time::Duration;

use pnet::packet::ethernet::EtherTypes;

use super::app::{Context, Place};
use super::hosts::Host;
use crate::wire::beacon::BEACON_GROUP;
use crate::wire::frame::Vlan;
use crate::wire::openflow::{
    Action, Actions, ActionsBuf, Dpid, Field, FieldId, FlowCommand, FlowMod, FlowStats,
    FlowStatsRequest, Instruction, InstructionsBuf, Match, MatchBuf, Message, PacketOut, PortNo,
};

/// High numbers, which other people's pipelines are unlikely to use.
const PATH_TABLE: u8 = 200;
const GUARD_TABLE: u8 = 201;
const PATH_PRIORITY: u16 = 10;
const IDLE_SECONDS: u16 = 60;

/// A flow whose cookie does not start with this is someone else's, and is left alone.
const OWN: u64 = u64::from_be_bytes(*b"glag\0\0\0\0");
const KIND_MASK: u64 = !0 << 24;
/// The rest of a path's cookie. The bits tell a link from a host's port when nothing else does.
const FROM_LINK: u64 = 1 << 16;
const TO_LINK: u64 = 1 << 17;
const COST_MASK: u64 = 0xffff;

/// The priority of a label on a frame that has a tag already. Wi-Fi queues it as it does 0. Were
/// the two alike, Open vSwitch's cache would apply an untagged frame's flow to tagged ones too.
const OVER_A_TAG: u8 = 3;

/// A frame's metadata holds the label that it came with, and below that the inlet that its flow names.
const CAME_WITH: u32 = 48;
const NAMED_LABEL: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Base = 0,
    Guard = 1,
    /// This and the next differ in one bit, so that one request can ask for both.
    Path = 2,
    Radio = 3,
    Grace = 4,
}

impl Kind {
    const fn cookie(self) -> u64 {
        OWN | (self as u64) << 24
    }

    pub fn of(cookie: u64) -> Option<Self> {
        let kinds = [
            Self::Base,
            Self::Path,
            Self::Radio,
            Self::Guard,
            Self::Grace,
        ];
        kinds
            .into_iter()
            .find(|it| it.cookie() == cookie & KIND_MASK)
    }
}

/// The VLAN id that marks one direction of a radio link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Label(pub u16);

impl Label {
    pub const NONE: Self = Self(0);
    /// VLAN 1 is left for a platform's own traffic.
    const IDS: std::ops::RangeInclusive<u16> = 2..=4094;

    /// Every label, going round from this one.
    pub fn all_from(first: u16) -> impl Iterator<Item = Self> {
        let ids = (first..=*Self::IDS.end()).chain(0..first);
        ids.filter(|it| Self::IDS.contains(it)).map(Self)
    }

    /// The one that was removed from a frame with these fields.
    #[inline]
    pub fn carried(fields: Match) -> Self {
        let field = fields.get(FieldId::METADATA);
        let metadata = field
            .and_then(|it| it.value.try_into().ok())
            .map_or(0, u64::from_be_bytes);
        Self((metadata >> CAME_WITH) as u16)
    }

    fn as_metadata(self) -> u64 {
        u64::from(self.0) << CAME_WITH
    }
}

/// Where a frame enters a switch: a port and, on a radio, which of its links.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Inlet {
    pub place: Place,
    pub label: Label,
}

impl From<Place> for Inlet {
    #[inline]
    fn from(place: Place) -> Self {
        let label = Label::NONE;
        Self { place, label }
    }
}

impl Inlet {
    /// The one that a guard or a radio flow is for.
    pub fn of(dpid: Dpid, fields: Match) -> Option<Self> {
        let (port, tag) = (fields.in_port()?, fields.vlan().and_then(Vlan::id));
        Some(Self {
            place: Place { dpid, port },
            label: tag.map_or(Label::carried(fields), Label),
        })
    }

    fn name(self) -> u64 {
        u64::from(self.label.0) << NAMED_LABEL | u64::from(self.place.port.0)
    }

    #[inline]
    fn fields(self) -> MatchBuf {
        let fields = MatchBuf::new().in_port(self.place.port);
        match self.label {
            Label::NONE => fields,
            label => fields.field(Field::masked(
                FieldId::METADATA,
                &label.as_metadata().to_be_bytes(),
                &(!0_u64 << CAME_WITH).to_be_bytes(),
            )),
        }
    }
}

#[inline]
fn between(fields: MatchBuf, [src, dst]: [Host; 2]) -> MatchBuf {
    fields
        .eth_dst(dst.mac())
        .eth_src(src.mac())
        .vlan(src.vlan())
}

/// One switch's part of a path.
#[derive(Clone, Copy, Debug)]
pub struct PathFlow {
    /// A frame that comes in anywhere else misses, so a host that has moved is noticed.
    pub ingress: Inlet,
    /// The source and the destination.
    pub hosts: [Host; 2],
    /// `None` drops.
    pub out: Option<PortNo>,
    pub out_label: Label,
    pub from_link: bool,
    pub to_link: bool,
    /// That of the path from here on, when it was installed.
    pub cost: u32,
}

impl PathFlow {
    /// Drops what comes in at a port that its destination is on too.
    pub fn dropping(ingress: Place, hosts: [Host; 2]) -> Self {
        Self {
            ingress: ingress.into(),
            hosts,
            out: None,
            out_label: Label::NONE,
            from_link: false,
            to_link: false,
            cost: 0,
        }
    }

    /// One that leads to a link works only once its inlet has a guard.
    #[inline]
    pub fn install(&self, cx: &mut dyn Context) {
        let mut actions = ActionsBuf::new();
        if self.out_label != Label::NONE {
            actions = actions.push_vlan(Vlan::tagged(self.out_label.0));
            if self.hosts[0].vlan() != Vlan::UNTAGGED {
                actions = actions.set_field(FieldId::VLAN_PCP, &[OVER_A_TAG]);
            }
        }
        // A switch skips an output to the ingress port's own number.
        actions.extend(self.out.map(|out| match out == self.ingress.place.port {
            true => PortNo::IN_PORT,
            false => out,
        }));
        let (table, priority, fields, instructions) = if self.to_link {
            let name = Instruction::WriteMetadata {
                value: self.ingress.name(),
                mask: !(!0 << CAME_WITH),
            };
            let written = InstructionsBuf::new().write(actions.view());
            let guarded = written.instruction(name).goto_table(GUARD_TABLE);
            (PATH_TABLE, PATH_PRIORITY, MatchBuf::new(), guarded)
        } else {
            // A frame from a radio leaves table 0 as soon as its label is off.
            let (table, priority) = match self.ingress.label {
                Label::NONE => (0, PATH_PRIORITY),
                _ => (PATH_TABLE, PATH_PRIORITY + 1),
            };
            let applied = InstructionsBuf::new().apply(actions.view());
            (table, priority, self.ingress.fields(), applied)
        };
        let fields = between(fields, self.hosts);
        let flow = FlowMod {
            table,
            cookie: Kind::Path.cookie()
                | (FROM_LINK * u64::from(self.from_link))
                | (TO_LINK * u64::from(self.to_link))
                | u64::from(self.cost).min(COST_MASK),
            priority,
            idle_timeout: IDLE_SECONDS,
            ..FlowMod::add(fields.view(), instructions.view())
        };
        cx.send(self.ingress.place.dpid, &Message::FlowMod(flow));
    }

    /// Passes this flow's frames for `time` or more, although the flow that replaces it names another inlet.
    pub fn install_grace(&self, cx: &mut dyn Context, time: Duration) {
        let (fields, passes) = (
            between(self.ingress.fields(), self.hosts),
            InstructionsBuf::new(),
        );
        let grace = FlowMod {
            table: GUARD_TABLE,
            cookie: Kind::Grace.cookie(),
            priority: PATH_PRIORITY + 1,
            hard_timeout: time.as_secs_f32().round() as u16 + 1,
            ..FlowMod::add(fields.view(), passes.view())
        };
        cx.send(self.ingress.place.dpid, &Message::FlowMod(grace));
    }

    /// Asks a switch for its flow that sends a pair's frames to a link. Yields the xid.
    pub fn request(cx: &mut dyn Context, dpid: Dpid, hosts: [Host; 2]) -> Option<u32> {
        let fields = between(MatchBuf::new(), hosts);
        let request = FlowStatsRequest {
            table: PATH_TABLE,
            cookie: Kind::Path.cookie() | TO_LINK,
            cookie_mask: KIND_MASK | TO_LINK,
            fields: fields.view(),
            ..FlowStatsRequest::ALL
        };
        cx.send(dpid, &Message::FlowStatsRequest(request))
    }

    pub fn read(dpid: Dpid, flow: &FlowStats) -> Option<Self> {
        Kind::of(flow.cookie).filter(|&it| it == Kind::Path)?;
        let named = flow.instructions.iter().find_map(|it| match it {
            Instruction::WriteMetadata { value, .. } => {
                Some((PortNo(value as u32), Label((value >> NAMED_LABEL) as u16)))
            }
            _ => None,
        });
        let (port, label) = named.or(flow
            .fields
            .in_port()
            .map(|it| (it, Label::carried(flow.fields))))?;
        let mut actions = flow.instructions.iter().flat_map(|it| it.actions().iter());
        let tag = actions.find_map(|action| match action {
            Action::SetField(field) => Vlan(u16::from_be_bytes(field.value.try_into().ok()?)).id(),
            _ => None,
        });
        let (out, vlan) = (flow.instructions.outputs().next(), flow.fields.vlan()?);
        Some(Self {
            ingress: Inlet {
                place: Place { dpid, port },
                label,
            },
            hosts: [flow.fields.eth_src()?, flow.fields.eth_dst()?].map(|it| Host::new(vlan, it)),
            out: out.map(|out| if out == PortNo::IN_PORT { port } else { out }),
            out_label: tag.map_or(Label::NONE, Label),
            from_link: flow.cookie & FROM_LINK != 0,
            to_link: flow.cookie & TO_LINK != 0,
            cost: (flow.cookie & COST_MASK) as u32,
        })
    }
}

fn ask_controller() -> InstructionsBuf {
    InstructionsBuf::new().apply(ActionsBuf::new().output(PortNo::CONTROLLER).view())
}

/// Adds a flow that stays, and whose removal the switch reports.
fn install_lasting(
    cx: &mut dyn Context,
    dpid: Dpid,
    (kind, table, priority): (Kind, u8, u16),
    fields: &MatchBuf,
    instructions: &InstructionsBuf,
) {
    let flow = FlowMod {
        table,
        priority,
        cookie: kind.cookie(),
        flags: FlowMod::SEND_FLOW_REMOVED,
        ..FlowMod::add(fields.view(), instructions.view())
    };
    cx.send(dpid, &Message::FlowMod(flow));
}

/// Lets a frame leave if its flow names the inlet that it came through.
pub fn install_guard(cx: &mut dyn Context, inlet: Inlet) {
    let fields = MatchBuf::new().in_port(inlet.place.port);
    let fields = fields.metadata(inlet.label.as_metadata() | inlet.name());
    let rank = (Kind::Guard, GUARD_TABLE, PATH_PRIORITY);
    install_lasting(cx, inlet.place.dpid, rank, &fields, &InstructionsBuf::new());
}

fn radio_fields(Inlet { place, label }: Inlet) -> (u16, MatchBuf) {
    let fields = MatchBuf::new().in_port(place.port);
    match label {
        Label::NONE => (1, fields),
        Label(id) => (2, fields.vlan(Vlan::tagged(id))),
    }
}

/// Takes in the frames that have a link's label or, with no label, drops all others.
pub fn install_radio_flow(cx: &mut dyn Context, inlet: Inlet) {
    let ((priority, fields), mut instructions) = (radio_fields(inlet), InstructionsBuf::new());
    if inlet.label != Label::NONE {
        let remember = Instruction::WriteMetadata {
            value: inlet.label.as_metadata(),
            mask: u64::MAX,
        };
        let untagged = instructions.apply(ActionsBuf::new().pop_vlan().view());
        instructions = untagged.instruction(remember).goto_table(PATH_TABLE);
    } else {
        // A switch that reads only one tag would take a host's VLAN, under a label, for none.
        for tag in [EtherTypes::Vlan, EtherTypes::PBridge] {
            let unread = MatchBuf::new().vlan(Vlan::UNTAGGED).eth_type(tag.0);
            install_lasting(
                cx,
                inlet.place.dpid,
                (Kind::Base, PATH_TABLE, PATH_PRIORITY + 2),
                &unread,
                &ask_controller(),
            );
        }
    }
    install_lasting(
        cx,
        inlet.place.dpid,
        (Kind::Radio, 0, priority),
        &fields,
        &instructions,
    );
}

/// With no label, this removes all of the port's.
pub fn delete_radio_flow(cx: &mut dyn Context, inlet: Inlet) {
    let (_, fields) = radio_fields(inlet);
    cx.send(
        inlet.place.dpid,
        &Message::FlowMod(deletion(Kind::Radio, fields.view())),
    );
}

/// Sends the controller whatever has no flow, and probes even if someone's flow matches them.
pub fn install_base(cx: &mut dyn Context, dpid: Dpid) {
    let (any, probes) = (MatchBuf::new(), MatchBuf::new().eth_dst(BEACON_GROUP));
    let ask = ask_controller();
    let refuse = ask.clone().instruction(Instruction::ClearActions);
    let look_further = InstructionsBuf::new().goto_table(PATH_TABLE);
    let mut install = |table, priority, fields: &_, instructions: &_| {
        install_lasting(
            cx,
            dpid,
            (Kind::Base, table, priority),
            fields,
            instructions,
        );
    };
    install(GUARD_TABLE, 0, &any, &refuse);
    install(PATH_TABLE, 0, &any, &ask);
    install(0, 0, &any, &look_further);
    install(0, u16::MAX, &probes, &ask);
}

fn deletion(kind: Kind, fields: Match) -> FlowMod {
    FlowMod {
        cookie: kind.cookie(),
        cookie_mask: KIND_MASK,
        ..FlowMod::delete(fields)
    }
}

/// Removes the paths that leave by a port, and those that enter by it and end here.
pub fn delete_through(cx: &mut dyn Context, Place { dpid, port }: Place) {
    let leaving = FlowMod {
        out_port: port,
        ..deletion(Kind::Path, Match::ANY)
    };
    cx.send(dpid, &Message::FlowMod(leaving));
    let entering = MatchBuf::new().in_port(port);
    cx.send(
        dpid,
        &Message::FlowMod(deletion(Kind::Path, entering.view())),
    );
}

/// Removes a switch's paths to and from a host.
pub fn delete_of(cx: &mut dyn Context, dpid: Dpid, host: Host) {
    let on_vlan = || MatchBuf::new().vlan(host.vlan());
    for fields in [on_vlan().eth_dst(host.mac()), on_vlan().eth_src(host.mac())] {
        cx.send(dpid, &Message::FlowMod(deletion(Kind::Path, fields.view())));
    }
}

pub fn delete_exactly(cx: &mut dyn Context, dpid: Dpid, flow: &FlowStats) {
    let strict = FlowMod {
        command: FlowCommand::DELETE_STRICT,
        table: flow.table,
        priority: flow.priority,
        cookie: flow.cookie,
        cookie_mask: u64::MAX,
        ..FlowMod::delete(flow.fields)
    };
    cx.send(dpid, &Message::FlowMod(strict));
}

/// Asks for the flows of the paths and of the radios.
pub fn request_flows(cx: &mut dyn Context, dpid: Dpid) {
    let request = FlowStatsRequest {
        cookie: Kind::Path.cookie(),
        cookie_mask: KIND_MASK & !(Kind::Path.cookie() ^ Kind::Radio.cookie()),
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
