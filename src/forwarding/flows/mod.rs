//! The flows that Greylag installs, and the messages that add and remove them.
//!
//! No mix of old and new paths can take a host's frame round a loop, whoever wrote them and however
//! much of each arrived. A switch has at most one flow that sends a pair's frames to a link, since
//! its match leaves the inlet out. That flow names the inlet instead, and a *guard* passes only the
//! frames that came in there. The first switch that a frame met twice would have had it through
//! two different inlets.

mod lasting;
mod path;

pub use lasting::{
    delete_radio_flow, install_base, install_gate, install_guard, install_radio_flow,
    install_shut_gate,
};
pub use path::PathFlow;

use super::app::{Context, Place};
use super::hosts::Host;
use crate::wire::frame::Vlan;
use crate::wire::openflow::{
    Actions, ActionsBuf, Dpid, Field, FieldId, FlowCommand, FlowMod, FlowStats, FlowStatsRequest,
    Match, MatchBuf, Message, PacketOut,
};

/// Where a flow of table 0 sends a frame to be forwarded as usual. The numbers are high ones, which
/// other people's pipelines are unlikely to use.
pub const RULE_TABLE: u8 = 199;
pub const PATH_TABLE: u8 = 200;
const GUARD_TABLE: u8 = 201;
const PATH_PRIORITY: u16 = 10;

/// A flow whose cookie does not start with this is someone else's, and is left alone.
const OWN: u64 = u64::from_be_bytes(*b"glag\0\0\0\0");
pub const KIND_MASK: u64 = !0 << 24;
/// A frame's metadata holds the label that it came with, and below that the inlet that its flow names.
const CAME_WITH: u32 = 48;
const NAMED_LABEL: u32 = 32;

/// What one of Greylag's own flows is for.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[schema(as = FlowKind)]
pub enum Kind {
    Base = 0,
    Guard = 1,
    /// This and the next differ in one bit, so that one request can ask for both.
    Path = 2,
    Radio = 3,
    Grace = 4,
    Rule = 5,
}

impl Kind {
    pub(super) const fn cookie(self) -> u64 {
        OWN | (self as u64) << 24
    }

    pub fn of(cookie: u64) -> Option<Self> {
        let kinds = [
            Self::Base,
            Self::Path,
            Self::Radio,
            Self::Guard,
            Self::Grace,
            Self::Rule,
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

    #[inline(always)]
    fn push_fields(self, fields: &mut MatchBuf) {
        fields.push(Field::exact(
            FieldId::IN_PORT,
            &self.place.port.0.to_be_bytes(),
        ));
        if self.label != Label::NONE {
            let [value, mask] = [self.label.as_metadata(), !0 << CAME_WITH].map(u64::to_be_bytes);
            fields.push(Field::masked(FieldId::METADATA, &value, &mask));
        }
    }

    fn fields(self) -> MatchBuf {
        let mut fields = MatchBuf::new();
        self.push_fields(&mut fields);
        fields
    }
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
    let with_priority = (host.vlan() == Vlan::UNTAGGED).then_some(Vlan::tagged(0));
    for vlan in with_priority.into_iter().chain([host.vlan()]) {
        let on_vlan = || MatchBuf::new().vlan(vlan);
        for fields in [on_vlan().eth_dst(host.mac()), on_vlan().eth_src(host.mac())] {
            cx.send(dpid, &Message::FlowMod(deletion(Kind::Path, fields.view())));
        }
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
    let mut output = ActionsBuf::new();
    output.push_output(port);
    emit(cx, dpid, output.view(), frame);
}
