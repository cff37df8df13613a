//! From rules to the flows and meters that carry them out.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::ops::Bound;

use pnet::packet::ethernet::EtherTypes;
use pnet::packet::ip::IpNextHeaderProtocols;
use sha2::{Digest, Sha256};

use super::Rules;
use super::rule::{Action, Family, Prefix, Protocol, Rate, Rule};
use crate::forwarding::flows::{KIND_MASK, PATH_TABLE};
use crate::wire::frame::Vlan;
use crate::wire::openflow::{
    ActionsBuf, Dpid, Field, FieldId, Instruction, InstructionsBuf, Match, MatchBuf, PortNo,
};

/// Meters have no cookie, so these keep clear of the low ids that people choose.
pub const METERS: std::ops::Range<u32> = 32_768..65_536;

/// What tells one flow of the rules' table from another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub priority: u16,
    /// `None` for every switch.
    switch: Option<Dpid>,
    /// In order of id, which puts each after its prerequisites.
    fields: Vec<u8>,
}

impl Slot {
    pub fn new(switch: Option<Dpid>, priority: u16, fields: Match) -> Self {
        let mut fields: Vec<_> = fields.iter().collect();
        fields.sort_by_key(|it| it.id);
        let fields = fields.into_iter().fold(MatchBuf::new(), MatchBuf::field);
        Self {
            switch,
            priority,
            fields: fields.view().as_bytes().to_vec(),
        }
    }

    /// Each of a rule's priorities spans one for each action. 0 is the gate's.
    fn priority(rule: &Rule) -> u16 {
        1 + rule.priority * 4 + rule.action as u16
    }

    pub fn is_of_limit(priority: u16) -> bool {
        priority.wrapping_sub(1) % 4 == Action::Limit as u16
    }

    pub fn fields(&self) -> Match<'_> {
        Match::from_bytes(&self.fields).expect("they were a match's")
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// All that this one flow carries out.
    pub rules: Vec<String>,
    pub instructions: Vec<u8>,
    pub meter: Option<(u32, Rate)>,
}

impl Entry {
    fn new(rule: &Rule, meter: Option<(u32, Rate)>) -> Self {
        let instructions = instructions(rule, meter.map(|(id, _)| id));
        Self {
            rules: Vec::new(),
            instructions: instructions.view().as_bytes().to_vec(),
            meter,
        }
    }

    pub fn acts_as(&self, other: &Self) -> bool {
        (&self.instructions, self.meter) == (&other.instructions, other.meter)
    }
}

/// The same on every node that has the same rules.
#[derive(Debug, Default)]
pub struct Program {
    pub flows: BTreeMap<Slot, Entry>,
    pub meters: BTreeMap<u32, Rate>,
    pub shadowed: BTreeSet<String>,
    /// Whether any rule names a TCP, UDP or SCTP port.
    pub has_ports: bool,
    pub digest: u64,
}

impl Program {
    pub fn compile(rules: &Rules) -> Self {
        let mut program = Self {
            digest: digest(rules),
            ..Self::default()
        };
        for (name, rule) in rules {
            let meter = rule.rate.map(|rate| (program.add_meter(name, rate), rate));
            let entry = Entry::new(rule, meter);
            for fields in all_fields(rule) {
                let slot = Slot::new(rule.switch, Slot::priority(rule), fields.view());
                program.add_flow(name, slot, &entry);
            }
            program.has_ports |= rule.has_ports();
        }
        let drops = rules.values().filter(|it| it.action == Action::Drop);
        let lowest_drop = drops.map(|it| it.priority).min();
        for (name, rule) in rules {
            if lowest_drop.is_some_and(|it| it < rule.priority) {
                program.pass_later_fragments(name, rule);
            }
        }
        program
    }

    fn add_flow(&mut self, name: &str, slot: Slot, entry: &Entry) {
        let first = self.flows.entry(slot).or_insert_with(|| entry.clone());
        if first.acts_as(entry) {
            first.rules.push(name.to_owned());
        } else {
            self.shadowed.insert(name.to_owned());
        }
    }

    /// Only a datagram's first fragment shows its ports, so that one decides, and the rest pass.
    fn pass_later_fragments(&mut self, name: &str, rule: &Rule) {
        if !matches!(rule.action, Action::Allow | Action::Limit) {
            return;
        }
        for family in rule.families() {
            // Open vSwitch gives them the ports 0, and in IPv6 the protocol of their own header.
            let (protocol, port) = match (family, rule.protocol) {
                (Family::Ipv4, protocol) if rule.has_ports() => (protocol, Some(0)),
                (Family::Ipv6, Some(Protocol::Icmp | Protocol::Number(_))) => (
                    Some(Protocol::Number(IpNextHeaderProtocols::Ipv6Frag.0)),
                    None,
                ),
                _ => continue,
            };
            let later = Rule {
                action: Action::Allow,
                protocol,
                src_port: port,
                dst_port: port,
                ..rule.clone()
            };
            let entry = Entry::new(&later, None);
            for vlan in vlans(&later) {
                let slot = Slot::new(
                    None,
                    Slot::priority(&later),
                    fields(&later, family, vlan).view(),
                );
                self.add_flow(name, slot, &entry);
            }
        }
    }

    /// What goes in the cookies of its flows. Any flow that has it is one of them. It is never 0.
    pub fn mark(&self) -> u64 {
        (self.digest & !KIND_MASK).max(1)
    }

    /// From the highest priority down, so that a switch that has some of them decides their frames rightly.
    pub fn flows_of(
        &self,
        dpid: Dpid,
        below: Option<&Slot>,
    ) -> impl Iterator<Item = (&Slot, &Entry)> + use<'_> {
        let flows = self.flows.range::<Slot, _>((
            Bound::Unbounded,
            below.map_or(Bound::Unbounded, Bound::Excluded),
        ));
        flows
            .rev()
            .filter(move |(slot, _)| slot.switch.is_none_or(|it| it == dpid))
    }

    /// The id follows from the name, so that a change to one rule seldom moves another's meter.
    fn add_meter(&mut self, name: &str, rate: Rate) -> u32 {
        let first = METERS.start + (hash(name.as_bytes()) % METERS.len() as u64) as u32;
        let free = (first..METERS.end)
            .chain(METERS)
            .find(|it| !self.meters.contains_key(it));
        let id = free.expect("there are more ids than rules");
        self.meters.insert(id, rate);
        id
    }
}

/// Equal for equal sets of rules, and 0 for none.
pub fn digest(rules: &Rules) -> u64 {
    rules.iter().fold(0, |sum, it| {
        sum ^ hash(&serde_json::to_vec(&it).expect("a rule is plain data"))
    })
}

fn hash(bytes: &[u8]) -> u64 {
    let digest = Sha256::digest(bytes);
    u64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}

fn instructions(rule: &Rule, meter: Option<u32>) -> InstructionsBuf {
    let metered = meter.map(Instruction::Meter).into_iter();
    let metered = metered.fold(InstructionsBuf::new(), InstructionsBuf::instruction);
    match rule.action {
        Action::Drop => metered,
        Action::Allow | Action::Limit => metered.goto_table(PATH_TABLE),
        Action::Output => {
            // A switch skips an output to the ingress port's own number.
            let port = |&it: &u32| {
                if rule.in_port == Some(it) {
                    PortNo::IN_PORT
                } else {
                    PortNo(it)
                }
            };
            metered.apply(rule.output.iter().map(port).collect::<ActionsBuf>().view())
        }
    }
}

fn vlans(rule: &Rule) -> Vec<Option<Vlan>> {
    match rule.vlan {
        None => vec![None],
        // Hosts take a frame whose tag is 0 as an untagged one.
        Some(0) => vec![Some(Vlan::UNTAGGED), Some(Vlan::tagged(0))],
        Some(id) => vec![Some(Vlan::tagged(id))],
    }
}

fn all_fields(rule: &Rule) -> Vec<MatchBuf> {
    let mut all: Vec<_> = rule
        .families()
        .flat_map(|family| {
            vlans(rule)
                .into_iter()
                .map(move |vlan| fields(rule, family, vlan))
        })
        .collect();
    if rule.action == Action::Drop && rule.families().all(|it| it != Family::Any) {
        // The switch cannot see what is under more tags than it reads, and a host may still unwrap it.
        let outside = Rule {
            src_mac: rule.src_mac,
            dst_mac: rule.dst_mac,
            ..Rule::new(Action::Drop)
        };
        let any_tag = Vlan::tagged(0).0.to_be_bytes();
        let tagged = match rule.vlan {
            Some(id) => fields(&outside, Family::Any, Some(Vlan::tagged(id))),
            None => fields(&outside, Family::Any, None).field(Field::masked(
                FieldId::VLAN_VID,
                &any_tag,
                &any_tag,
            )),
        };
        all.extend([EtherTypes::Vlan, EtherTypes::PBridge].map(|it| tagged.clone().eth_type(it.0)));
    }
    all
}

fn fields(rule: &Rule, family: Family, vlan: Option<Vlan>) -> MatchBuf {
    let (ethertype, address_ids) = match family {
        Family::Any => (None, [FieldId::IPV4_SRC, FieldId::IPV4_DST]),
        Family::Arp => (Some(EtherTypes::Arp), [FieldId::ARP_SPA, FieldId::ARP_TPA]),
        Family::Ipv4 => (
            Some(EtherTypes::Ipv4),
            [FieldId::IPV4_SRC, FieldId::IPV4_DST],
        ),
        Family::Ipv6 => (
            Some(EtherTypes::Ipv6),
            [FieldId::IPV6_SRC, FieldId::IPV6_DST],
        ),
    };
    let protocol = match (rule.protocol, family) {
        (Some(Protocol::Number(number)), _) => Some(number),
        (Some(Protocol::Icmp), Family::Ipv6) => Some(IpNextHeaderProtocols::Icmpv6.0),
        (Some(Protocol::Icmp), _) => Some(IpNextHeaderProtocols::Icmp.0),
        _ => None,
    };
    let [src_port, dst_port] = match rule.protocol {
        Some(Protocol::TCP) => [FieldId::TCP_SRC, FieldId::TCP_DST],
        Some(Protocol::UDP) => [FieldId::UDP_SRC, FieldId::UDP_DST],
        _ => [FieldId::SCTP_SRC, FieldId::SCTP_DST],
    };
    let two_bytes = |it: u16| it.to_be_bytes().to_vec();
    let exact = [
        (
            FieldId::IN_PORT,
            rule.in_port.map(|it| it.to_be_bytes().to_vec()),
        ),
        (FieldId::ETH_DST, rule.dst_mac.map(|it| it.0.to_vec())),
        (FieldId::ETH_SRC, rule.src_mac.map(|it| it.0.to_vec())),
        (FieldId::ETH_TYPE, ethertype.map(|it| two_bytes(it.0))),
        (FieldId::VLAN_VID, vlan.map(|it| two_bytes(it.0))),
        (FieldId::IP_PROTO, protocol.map(|it| vec![it])),
        (src_port, rule.src_port.map(two_bytes)),
        (dst_port, rule.dst_port.map(two_bytes)),
    ];
    let exact = exact
        .iter()
        .filter_map(|(id, value)| Some(Field::exact(*id, value.as_ref()?)));
    let prefixes = address_ids.into_iter().zip([rule.src_ip, rule.dst_ip]);
    let prefixes = prefixes.filter_map(|(id, prefix)| Some((id, prefix?)));
    prefixes.fold(exact.fold(MatchBuf::new(), MatchBuf::field), with_prefix)
}

/// In the one form that a switch reports it in.
fn with_prefix(fields: MatchBuf, (id, Prefix(prefix)): (FieldId, Prefix)) -> MatchBuf {
    let [value, mask] = [prefix.addr(), prefix.netmask()].map(|it| match it {
        IpAddr::V4(it) => it.octets().to_vec(),
        IpAddr::V6(it) => it.octets().to_vec(),
    });
    match prefix.prefix_len() {
        0 => fields,
        length if length == prefix.max_prefix_len() => fields.field(Field::exact(id, &value)),
        _ => fields.field(Field::masked(id, &value, &mask)),
    }
}
