//! The `[[rule]]` tables.

use std::fmt::Display;
use std::str::FromStr;

use clap::ValueEnum;

use super::Mistake;
use super::parse::dpid;
use super::section::{Field, Schema, Section};
use crate::forwarding::{Action, Rule, Rules};

pub(super) const RULE: Schema = Schema {
    place: "under [[rule]]",
    keys: &[
        "name", "action", "priority", "src_mac", "dst_mac", "vlan", "src_ip", "dst_ip", "protocol",
        "src_port", "dst_port", "rate", "switch", "in_port", "output",
    ],
};

pub(super) fn rules(tables: Field) -> Result<Rules, Mistake> {
    const EXPECTED: &str = "a [[rule]] table for each rule";

    let mut rules = Rules::new();
    for table in tables.elements(EXPECTED)? {
        let mut section = table.table(EXPECTED)?;
        section.check_keys(&RULE, &[])?;
        let name: String = section.require("name")?.parse()?;
        section.prefix = format!("rule {}: ", name.escape_debug());
        let rule = rule(&section)?;
        rule.check(&name).map_err(|error| Mistake {
            offset: section
                .get(error.field)
                .map_or(section.offset, Field::offset),
            message: format!("{}{error}", section.prefix),
        })?;
        if rules.len() == Rule::MOST {
            return Err(table.mistake(format!("a file has at most {} rules", Rule::MOST)));
        }
        if rules.insert(name, rule).is_some() {
            return Err(section.require("name")?.mistake("an earlier rule has it"));
        }
    }
    Ok(rules)
}

fn optional<T: FromStr<Err: Display>>(
    section: &Section,
    key: &'static str,
) -> Result<Option<T>, Mistake> {
    section.get(key).map(Field::parse).transpose()
}

fn rule(section: &Section) -> Result<Rule, Mistake> {
    let action = section.require("action")?;
    let number = |key| {
        section
            .get(key)
            .map(|it| it.whole_number(0..=u16::MAX))
            .transpose()
    };
    let output = section
        .get("output")
        .map(|it| it.elements("a list of ports, such as [2]"))
        .transpose()?;
    Ok(Rule {
        action: Action::from_str(action.as_str().unwrap_or_default(), true)
            .map_err(|_| action.expected("\"allow\", \"drop\", \"limit\" or \"output\""))?,
        priority: number("priority")?.unwrap_or(Rule::PRIORITY),
        src_mac: optional(section, "src_mac")?,
        dst_mac: optional(section, "dst_mac")?,
        vlan: number("vlan")?,
        src_ip: optional(section, "src_ip")?,
        dst_ip: optional(section, "dst_ip")?,
        protocol: optional(section, "protocol")?,
        src_port: number("src_port")?,
        dst_port: number("dst_port")?,
        rate: optional(section, "rate")?,
        switch: section.get("switch").map(dpid).transpose()?,
        in_port: optional(section, "in_port")?,
        output: output
            .into_iter()
            .flatten()
            .map(Field::parse)
            .collect::<Result<_, _>>()?,
    })
}
