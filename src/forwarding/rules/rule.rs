//! A rule, as the fleet file, the API and the command line all give it.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::wire::frame::Mac;
use crate::wire::openflow::{Dpid, PortNo};
use crate::wire::text::{OrNumber, as_text};

const LONGEST_NAME: usize = 64;
const HIGHEST_PRIORITY: u16 = 10_000;
const HIGHEST_VLAN: u16 = 4094;
const MOST_OUTPUTS: usize = 256;

/// It applies to the frames that fit all of the fields that it gives.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::Args)]
#[serde(deny_unknown_fields)]
#[command(about = None)]
pub struct Rule {
    #[arg(value_enum)]
    pub action: Action,
    /// From 0 to 10000. Of the rules that fit a frame, the highest decides
    #[arg(long, value_name = "N", default_value_t = Rule::PRIORITY)]
    #[serde(default = "default_priority")]
    #[schema(maximum = 10_000)]
    pub priority: u16,
    #[arg(long, value_name = "MAC")]
    pub src_mac: Option<Mac>,
    #[arg(long, value_name = "MAC")]
    pub dst_mac: Option<Mac>,
    /// From 1 to 4094, or 0 for untagged frames
    #[arg(long, value_name = "ID")]
    #[schema(maximum = 4094)]
    pub vlan: Option<u16>,
    /// An IPv4 or IPv6 address or prefix
    #[arg(long, value_name = "PREFIX")]
    pub src_ip: Option<Prefix>,
    /// Likewise
    #[arg(long, value_name = "PREFIX")]
    pub dst_ip: Option<Prefix>,
    /// tcp, udp, sctp, icmp, arp, ip, ipv4, ipv6 or an IP protocol's number
    #[arg(long)]
    #[schema(value_type = Option<OrNumber<Protocol>>, inline)]
    pub protocol: Option<Protocol>,
    /// One port of tcp, udp or sctp
    #[arg(long, value_name = "PORT")]
    pub src_port: Option<u16>,
    /// Likewise
    #[arg(long, value_name = "PORT")]
    pub dst_port: Option<u16>,
    /// For limit: such as 500kbit, 10mbit or 100pps
    #[arg(long)]
    pub rate: Option<Rate>,
    /// For output: the switch
    #[arg(long, value_name = "DPID")]
    #[schema(value_type = Option<OrNumber<Dpid>>, inline)]
    pub switch: Option<Dpid>,
    /// For output: only what comes in at this port
    #[arg(long, value_name = "PORT")]
    pub in_port: Option<u32>,
    /// For output: the ports to send to
    #[arg(long, value_name = "PORTS", value_delimiter = ',')]
    #[serde(default)]
    pub output: Vec<u32>,
}

fn default_priority() -> u16 {
    Rule::PRIORITY
}

/// Between rules of one priority, the later of these decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// Forward as usual, whatever lower rules say
    Allow,
    /// Forward up to a rate, on each switch
    Limit,
    /// Send out of given ports of one switch: a static flow
    Output,
    /// Forward nothing
    Drop,
}

/// What is wrong with a rule, and in which of its fields.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {reason}")]
pub struct RuleError {
    pub field: &'static str,
    pub reason: String,
}

impl Rule {
    pub const PRIORITY: u16 = 100;
    /// In the fleet file, and as many again by the API.
    pub const MOST: usize = 4096;

    /// One that applies to every frame. Narrow it with `..` syntax.
    pub const fn new(action: Action) -> Self {
        Self {
            action,
            priority: Self::PRIORITY,
            src_mac: None,
            dst_mac: None,
            vlan: None,
            src_ip: None,
            dst_ip: None,
            protocol: None,
            src_port: None,
            dst_port: None,
            rate: None,
            switch: None,
            in_port: None,
            output: Vec::new(),
        }
    }

    #[rustfmt::skip]
    pub fn check(&self, name: &str) -> Result<(), RuleError> {
        let is_plain = |it: u8| it.is_ascii_alphanumeric() || b"-_.".contains(&it);
        let is_name = name.starts_with(char::is_alphanumeric) && name.len() <= LONGEST_NAME && name.bytes().all(is_plain);
        let has_ports = matches!(self.protocol, Some(Protocol::TCP | Protocol::UDP | Protocol::SCTP));
        let (limits, outputs) = (self.action == Action::Limit, self.action == Action::Output);
        let is_port = |&it: &u32| (1..=PortNo::MAX.0).contains(&it);
        let address = if self.dst_ip.is_some() { "dst_ip" } else { "src_ip" };
        let demands = [
            ("name", is_name, "expected up to 64 letters, digits, dots, dashes and underscores, with a letter or digit first"),
            ("priority", self.priority <= HIGHEST_PRIORITY, "expected from 0 to 10000"),
            ("vlan", self.vlan <= Some(HIGHEST_VLAN), "expected from 1 to 4094, or 0 for untagged frames"),
            (address, self.families().next().is_some(), "no packet has these addresses and this protocol"),
            ("src_port", has_ports || self.src_port.is_none(), "it needs the protocol tcp, udp or sctp"),
            ("dst_port", has_ports || self.dst_port.is_none(), "it needs the protocol tcp, udp or sctp"),
            ("rate", limits == self.rate.is_some(), "the action limit needs it, and no other takes it"),
            ("switch", outputs == self.switch.is_some(), "the action output needs it; other rules hold on every switch"),
            ("output", outputs != self.output.is_empty(), "the action output needs it, and no other takes it"),
            ("output", self.output.len() <= MOST_OUTPUTS && self.output.iter().all(is_port), "expected up to 256 ports' numbers"),
            ("in_port", outputs || self.in_port.is_none(), "only the action output takes it"),
            ("in_port", self.in_port.iter().all(is_port), "expected a port's number"),
        ];
        let unmet = demands.into_iter().find(|&(_, is_met, _)| !is_met);
        unmet.map_or(Ok(()), |(field, _, reason)| Err(RuleError { field, reason: reason.to_owned() }))
    }

    /// The kinds of frame that it can fit. Each takes a flow of its own.
    pub(super) fn families(&self) -> impl Iterator<Item = Family> {
        let prefixes = [self.src_ip, self.dst_ip].into_iter().flatten();
        let families: &[Family] = match self.protocol {
            None if prefixes.clone().next().is_none() => &[Family::Any],
            Some(Protocol::Arp) => &[Family::Arp],
            Some(Protocol::Ipv4) => &[Family::Ipv4],
            Some(Protocol::Ipv6) => &[Family::Ipv6],
            None | Some(Protocol::Ip | Protocol::Icmp | Protocol::Number(_)) => {
                &[Family::Ipv4, Family::Ipv6]
            }
        };
        let fits = move |&family: &Family| {
            prefixes
                .clone()
                .all(|it| it.0.addr().is_ipv6() == (family == Family::Ipv6))
        };
        families.iter().copied().filter(fits)
    }

    pub(super) fn has_ports(&self) -> bool {
        self.src_port.or(self.dst_port).is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    Any,
    Arp,
    Ipv4,
    Ipv6,
}

/// A value that is not of its kind.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected {0}, not {1:?}")]
pub struct Unreadable(&'static str, String);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prefix(pub IpNet);

as_text!(Prefix, "192.0.2.0/24");

impl FromStr for Prefix {
    type Err = Unreadable;

    fn from_str(text: &str) -> Result<Self, Unreadable> {
        let prefix = text
            .parse()
            .ok()
            .or(text.parse::<IpAddr>().ok().map(IpNet::from));
        let expected = "an address or a prefix, such as 192.0.2.0/24";
        prefix
            .map(|it| Self(it.trunc()))
            .ok_or_else(|| Unreadable(expected, text.into()))
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Arp,
    /// Of either version.
    Ip,
    Ipv4,
    Ipv6,
    /// Of either IP version, although their numbers differ.
    Icmp,
    Number(u8),
}

as_text!(Protocol, "tcp");

impl Protocol {
    pub const TCP: Self = Self::Number(6);
    pub const UDP: Self = Self::Number(17);
    pub const SCTP: Self = Self::Number(132);
    const NAMES: [(&str, Self); 8] = [
        ("tcp", Self::TCP),
        ("udp", Self::UDP),
        ("sctp", Self::SCTP),
        ("icmp", Self::Icmp),
        ("arp", Self::Arp),
        ("ip", Self::Ip),
        ("ipv4", Self::Ipv4),
        ("ipv6", Self::Ipv6),
    ];
}

impl FromStr for Protocol {
    type Err = Unreadable;

    fn from_str(text: &str) -> Result<Self, Unreadable> {
        let named = Self::NAMES
            .into_iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(text));
        let protocol = named
            .map(|(_, it)| it)
            .or(text.parse().ok().map(Self::Number));
        let expected = "tcp, udp, sctp, icmp, arp, ip, ipv4, ipv6 or a number up to 255";
        protocol.ok_or_else(|| Unreadable(expected, text.into()))
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (Self::NAMES.iter().find(|(_, it)| it == self), self) {
            (Some((name, _)), _) => f.write_str(name),
            (None, Self::Number(number)) => number.fmt(f),
            (None, _) => unreachable!("all others have names"),
        }
    }
}

/// So many a second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    Kilobits(u32),
    Packets(u32),
}

as_text!(Rate, "10mbit");

impl FromStr for Rate {
    type Err = Unreadable;

    /// There is no "mbps", which is bytes to `tc` and bits to everyone else.
    fn from_str(text: &str) -> Result<Self, Unreadable> {
        let lower = text.to_lowercase();
        let count = |unit, scale: f64| {
            let number: f64 = lower
                .trim_end_matches("/s")
                .strip_suffix(unit)?
                .trim()
                .parse()
                .ok()?;
            let count = (number * scale).round();
            (1.0..=1e9).contains(&count).then_some(count as u32)
        };
        let kilobits = count("kbit", 1.0)
            .or(count("mbit", 1e3))
            .or(count("gbit", 1e6));
        let rate = kilobits
            .map(Self::Kilobits)
            .or(count("pps", 1.0).map(Self::Packets));
        rate.ok_or_else(|| {
            Unreadable(
                "a rate such as 500kbit, 10mbit, 1gbit or 100pps",
                text.into(),
            )
        })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Kilobits(count) if count % 1000 == 0 => write!(f, "{}mbit", count / 1000),
            Self::Kilobits(count) => write!(f, "{count}kbit"),
            Self::Packets(count) => write!(f, "{count}pps"),
        }
    }
}
