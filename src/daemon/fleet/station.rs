//! The `[node.station]` table.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use super::mesh::{interface_name, interface_names};
use super::parse::{dpid, node_id};
use super::section::{Field, Schema, Section};
use super::{Mistake, NodeConfig};
use crate::election::NodeId;
use crate::wire::openflow::Dpid;
use crate::wire::vrrp::CENTISECOND;

pub(super) const STATION: Schema = Schema {
    place: "under [node.station]",
    keys: &[
        "partner",
        "interface",
        "vip",
        "vrid",
        "priority",
        "advert_interval",
        "unicast_peer",
        "pseudo_header",
        "switches",
        "retention",
        "track_interfaces",
        "check",
        "notify",
        "postgres",
        "redis",
    ],
};
const CHECK: Schema = Schema {
    place: "under [[node.station.check]]",
    keys: &["command", "interval", "timeout", "rise", "fall"],
};
const DATABASE: Schema = Schema {
    place: "under [node.station.postgres] or [node.station.redis]",
    keys: &["port", "bin_dir", "user"],
};

const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Debug, PartialEq)]
pub struct StationConfig {
    /// With none, the partner is any VRRP router.
    pub partner: Option<NodeId>,
    pub interface: String,
    pub vip: Ipv4Addr,
    pub prefix_length: u8,
    pub vrid: u8,
    pub priority: u8,
    pub advert_interval: Duration,
    pub unicast_peer: Option<Ipv4Addr>,
    pub pseudo_header: bool,
    pub switches: BTreeSet<Dpid>,
    pub retention: Duration,
    pub track_interfaces: Vec<String>,
    pub checks: Vec<Check>,
    /// A program and its first arguments.
    pub notify: Option<Vec<String>>,
    pub postgres: Option<Database>,
    pub redis: Option<Database>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub command: Vec<String>,
    pub interval: Duration,
    pub timeout: Duration,
    pub rise: u16,
    pub fall: u16,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Database {
    pub port: u16,
    pub bin_dir: Option<PathBuf>,
    /// Whom the server runs as, if the daemon is root.
    pub user: String,
}

fn subsection<'a>(
    field: Field<'a>,
    expected: &str,
    schema: &Schema,
    prefix: String,
) -> Result<Section<'a>, Mistake> {
    let section = Section {
        prefix,
        ..field.table(expected)?
    };
    section.check_keys(schema, &[&STATION, &super::parse::NODE])?;
    Ok(section)
}

pub(super) fn station(field: Field, id: NodeId) -> Result<StationConfig, Mistake> {
    let section = subsection(
        field,
        "a [node.station] table",
        &STATION,
        format!("node {id}: station."),
    )?;
    let (vip, prefix_length) = section.require("vip")?.string_with(address_with_prefix)?;
    let list = |key, expected| {
        section
            .get(key)
            .map_or(Ok(Vec::new()), |it| it.elements(expected))
    };
    let database = |key, port| {
        section
            .get(key)
            .map(|it| database(it, &section.prefix, port))
            .transpose()
    };
    let checks = list("check", "a [[node.station.check]] table for each check")?.into_iter();
    let config = StationConfig {
        partner: section.get("partner").map(node_id).transpose()?,
        interface: interface_name(section.require("interface")?)?,
        vip,
        prefix_length,
        vrid: section.require("vrid")?.whole_number(1..=255)? as u8,
        // 255 is for a router that owns the address for good.
        priority: section
            .get("priority")
            .map_or(Ok(100), |it| it.whole_number(1..=254))? as u8,
        advert_interval: section
            .get("advert_interval")
            .map_or(Ok(CENTISECOND * 3), advert_interval)?,
        unicast_peer: section
            .get("unicast_peer")
            .map(|it| it.string_with(ipv4))
            .transpose()?,
        pseudo_header: section
            .get("pseudo_header")
            .map_or(Ok(true), Field::boolean)?,
        switches: list("switches", "a list of dpids")?
            .into_iter()
            .map(dpid)
            .collect::<Result<_, _>>()?,
        retention: section
            .get("retention")
            .map_or(Ok(DAY * 30), |it| it.time(SECOND..=DAY * 36525))?,
        track_interfaces: section
            .get("track_interfaces")
            .map_or(Ok(Vec::new()), interface_names)?,
        checks: checks
            .map(|it| check(it, &section.prefix))
            .collect::<Result<_, _>>()?,
        notify: section.get("notify").map(command).transpose()?,
        postgres: database("postgres", 5432)?,
        redis: database("redis", 6379)?,
    };
    let is_repeat = |(index, check): (usize, &Check)| {
        config.checks[..index]
            .iter()
            .any(|it| it.command == check.command)
    };
    if config.checks.iter().enumerate().any(is_repeat) {
        return Err(section
            .require("check")?
            .mistake("two checks have the same command"));
    }
    if config.partner.is_none() && config.advert_interval > SECOND {
        return Err(section
            .require("advert_interval")?
            .expected("at most 1s with no partner, or a start would not wait to hear the other"));
    }
    Ok(config)
}

fn ipv4(text: &str) -> Result<Ipv4Addr, String> {
    let is_unicast =
        |it: &Ipv4Addr| !it.is_unspecified() && !it.is_multicast() && !it.is_broadcast();
    let address = text.parse().ok().filter(is_unicast);
    address.ok_or_else(|| format!("expected one machine's IPv4 address, not {text:?}"))
}

fn address_with_prefix(text: &str) -> Result<(Ipv4Addr, u8), String> {
    let (address, length) = text.split_once('/').unwrap_or((text, "32"));
    let address = ipv4(address)?;
    let length = length.parse().ok().filter(|it| (1..=32).contains(it));
    let length: u8 =
        length.ok_or_else(|| format!("the prefix length in {text:?} is not from 1 to 32"))?;
    let host_bits = u32::MAX >> (length - 1) >> 1;
    match length < 31 && [0, host_bits].contains(&(address.to_bits() & host_bits)) {
        true => Err(format!(
            "{text} is a network's own or broadcast address, not a machine's"
        )),
        false => Ok((address, length)),
    }
}

fn advert_interval(field: Field) -> Result<Duration, Mistake> {
    let interval = field.time(CENTISECOND..=CENTISECOND * 4095)?;
    match interval.as_nanos().is_multiple_of(CENTISECOND.as_nanos()) {
        true => Ok(interval),
        false => Err(field.expected("a multiple of 10ms, which is VRRP's unit")),
    }
}

fn command(field: Field) -> Result<Vec<String>, Mistake> {
    let words = field
        .as_str()
        .and_then(shlex::split)
        .filter(|it| !it.is_empty());
    words.ok_or_else(|| field.expected("a program and its arguments, in one string"))
}

fn check(field: Field, prefix: &str) -> Result<Check, Mistake> {
    let section = subsection(
        field,
        "a [[node.station.check]] table",
        &CHECK,
        format!("{prefix}check."),
    )?;
    let time = |key, default| {
        section
            .get(key)
            .map_or(Ok(default), |it| it.time(CENTISECOND..=DAY))
    };
    let count = |key| {
        section
            .get(key)
            .map_or(Ok(1), |it| it.whole_number(1..=100))
    };
    let interval = time("interval", SECOND)?;
    Ok(Check {
        command: command(section.require("command")?)?,
        interval,
        timeout: time("timeout", interval)?,
        rise: count("rise")?,
        fall: count("fall")?,
    })
}

fn database(field: Field, prefix: &str, port: u16) -> Result<Database, Mistake> {
    let name = field.key;
    let section = subsection(
        field,
        "a table, which may be empty",
        &DATABASE,
        format!("{prefix}{name}."),
    )?;
    let text = |key| {
        section
            .get(key)
            .map(|it| it.string_with(|text| Ok(text.to_owned())))
            .transpose()
    };
    Ok(Database {
        port: section
            .get("port")
            .map_or(Ok(port), |it| it.whole_number(1..=u16::MAX))?,
        bin_dir: text("bin_dir")?.map(PathBuf::from),
        user: text("user")?.unwrap_or(name.to_owned()),
    })
}

/// Refuses a pair whose two tables disagree.
pub(super) fn check_pair(
    node: &NodeConfig,
    section: &Section,
    all: &[NodeConfig],
    has_key: bool,
) -> Result<(), Mistake> {
    let (Some(own), Some(field)) = (&node.station, section.get("station")) else {
        return Ok(());
    };
    let has_database = own.postgres.is_some() || own.redis.is_some();
    let Some(id) = own.partner else {
        return match has_database {
            true => Err(field.mistake("a database needs a `partner` that is a Greylag")),
            false => Ok(()),
        };
    };
    let partner = all.iter().find(|it| it.id == id && id != node.id);
    let theirs = partner
        .and_then(|it| it.station.as_ref())
        .filter(|it| it.partner == Some(node.id));
    let theirs = theirs.ok_or_else(|| {
        field.mistake(format!("its partner must be another node of this file, with a [node.station] that has partner = {}", node.id))
    })?;
    let differences = [
        (
            "vip",
            (own.vip, own.prefix_length) != (theirs.vip, theirs.prefix_length),
        ),
        ("vrid", own.vrid != theirs.vrid),
        ("switches", own.switches != theirs.switches),
        (
            "postgres",
            own.postgres.is_some() != theirs.postgres.is_some(),
        ),
        ("redis", own.redis.is_some() != theirs.redis.is_some()),
    ];
    match differences.into_iter().find(|&(_, differs)| differs) {
        Some((key, _)) => Err(field.mistake(format!(
            "`{key}` differs from that of its partner, node {id}"
        ))),
        None if has_database && !has_key => Err(field
            .mistake("a database's password is made from the key, so [cluster] needs a key_file")),
        None if node.peer.ip() == own.vip => {
            Err(field.mistake("`peer` must be the machine's own address, not the vip"))
        }
        None => Ok(()),
    }
}
