//! The flows that carry one pair of hosts' frames.

use std::time::Duration;

use super::{
    CAME_WITH, GUARD_TABLE, Inlet, KIND_MASK, Kind, Label, NAMED_LABEL, PATH_PRIORITY, PATH_TABLE,
};
use crate::forwarding::app::{Context, Place};
use crate::forwarding::hosts::Host;
use crate::wire::frame::Vlan;
use crate::wire::openflow::{
    ActionsBuf, Dpid, Field, FieldId, FlowMod, FlowStats, FlowStatsRequest, Instruction,
    InstructionsBuf, Match, MatchBuf, Message, PortNo,
};

const IDLE_SECONDS: u16 = 60;
/// The rest of a path's cookie: the label that it sends with, two bits that tell a link from a
/// host's port when nothing else does, and its cost.
const OUT_LABEL: u32 = 12;
const FROM_LINK: u64 = 1 << 11;
const TO_LINK: u64 = 1 << 10;
const COST_MASK: u64 = 0x3ff;
const LABEL_MASK: u64 = 0xfff << OUT_LABEL;

/// The priority of a label on a frame that has a tag already. Wi-Fi queues it as it does 0. Were
/// the two alike, Open vSwitch's cache would apply an untagged frame's flow to tagged ones too.
const OVER_A_TAG: u8 = 3;

#[inline(always)]
fn push_pair(fields: &mut MatchBuf, [src, dst]: [Host; 2]) {
    fields.push(Field::exact(FieldId::ETH_DST, &dst.mac().0));
    fields.push(Field::exact(FieldId::ETH_SRC, &src.mac().0));
    fields.push(Field::exact(FieldId::VLAN_VID, &src.vlan().0.to_be_bytes()));
}

fn between(mut fields: MatchBuf, hosts: [Host; 2]) -> MatchBuf {
    push_pair(&mut fields, hosts);
    fields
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

    fn labelling(&self) -> ActionsBuf {
        let actions = ActionsBuf::new().push_vlan(Vlan::tagged(self.out_label.0));
        match self.hosts[0].vlan() {
            Vlan::UNTAGGED => actions,
            _ => actions.set_field(FieldId::VLAN_PCP, &[OVER_A_TAG]),
        }
    }

    /// One that leads to a link works only once its inlet has a guard.
    #[inline]
    pub fn install(&self, cx: &mut dyn Context) {
        let (mut fields, mut actions, mut instructions) =
            (MatchBuf::new(), ActionsBuf::new(), InstructionsBuf::new());
        if self.out_label != Label::NONE {
            actions = self.labelling();
        }
        if let Some(out) = self.out {
            // A switch skips an output to the ingress port's own number.
            actions.push_output(if out == self.ingress.place.port {
                PortNo::IN_PORT
            } else {
                out
            });
        }
        if self.to_link {
            instructions.push(Instruction::WriteActions(actions.view()));
            instructions.push(Instruction::WriteMetadata {
                value: self.ingress.name(),
                mask: !(!0 << CAME_WITH),
            });
            instructions.push(Instruction::GotoTable(GUARD_TABLE));
        } else {
            instructions.push(Instruction::ApplyActions(actions.view()));
            self.ingress.push_fields(&mut fields);
        }
        push_pair(&mut fields, self.hosts);
        let flow = FlowMod {
            table: PATH_TABLE,
            cookie: Kind::Path.cookie()
                | (FROM_LINK * u64::from(self.from_link))
                | (TO_LINK * u64::from(self.to_link))
                | u64::from(self.out_label.0) << OUT_LABEL
                | u64::from(self.cost).min(COST_MASK),
            priority: PATH_PRIORITY + u16::from(!self.to_link),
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

    /// Asks a switch for the flows that start a path to another.
    pub fn request_origins(cx: &mut dyn Context, dpid: Dpid) {
        let request = FlowStatsRequest {
            cookie: Kind::Path.cookie() | TO_LINK,
            cookie_mask: KIND_MASK | TO_LINK | FROM_LINK,
            ..FlowStatsRequest::ALL
        };
        cx.send(dpid, &Message::FlowStatsRequest(request));
    }

    /// Removes a switch's flows to one radio link.
    pub fn delete_labelled(cx: &mut dyn Context, dpid: Dpid, label: Label) {
        let deletion = FlowMod {
            cookie: Kind::Path.cookie() | u64::from(label.0) << OUT_LABEL,
            cookie_mask: KIND_MASK | LABEL_MASK,
            ..FlowMod::delete(Match::ANY)
        };
        cx.send(dpid, &Message::FlowMod(deletion));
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
        let (out, vlan) = (flow.instructions.outputs().next(), flow.fields.vlan()?);
        Some(Self {
            ingress: Inlet {
                place: Place { dpid, port },
                label,
            },
            hosts: [flow.fields.eth_src()?, flow.fields.eth_dst()?].map(|it| Host::new(vlan, it)),
            out: out.map(|out| if out == PortNo::IN_PORT { port } else { out }),
            out_label: Label(((flow.cookie & LABEL_MASK) >> OUT_LABEL) as u16),
            from_link: flow.cookie & FROM_LINK != 0,
            to_link: flow.cookie & TO_LINK != 0,
            cost: (flow.cookie & COST_MASK) as u32,
        })
    }
}
