//! TOML tables and values that remember where they were written, so that a mistake has a line.

use std::ops::RangeInclusive;
use std::time::Duration;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Mistake;
use crate::daemon::user_file::{excerpt, line_at};

/// A kind of table, and the keys that it may have.
pub(super) struct Schema {
    pub place: &'static str,
    pub keys: &'static [&'static str],
}

/// One table of the file.
pub(super) struct Section<'a> {
    pub text: &'a str,
    pub table: &'a DeTable<'a>,
    pub offset: usize,
    /// What its mistakes begin with, such as "node 3: ".
    pub prefix: String,
}

/// A key's value, or one element of it.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    section: &'a Section<'a>,
    pub key: &'static str,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Section<'a> {
    pub fn get(&'a self, key: &'static str) -> Option<Field<'a>> {
        self.table.get(key).map(|value| Field {
            section: self,
            key,
            value,
        })
    }

    pub fn require(&'a self, key: &'static str) -> Result<Field<'a>, Mistake> {
        self.get(key).ok_or_else(|| Mistake {
            offset: self.offset,
            message: format!("{}`{key}` is missing", self.prefix),
        })
    }

    /// Refuses the first key that `schema` lacks. It may be one that `others` have, misplaced.
    pub fn check_keys(&self, schema: &Schema, others: &[&Schema]) -> Result<(), Mistake> {
        let unknown = self
            .table
            .keys()
            .filter(|key| !schema.keys.contains(&&**key.get_ref()));
        let Some(unknown) = unknown.min_by_key(|key| key.span().start) else {
            return Ok(());
        };
        let key = &**unknown.get_ref();
        let advice = match others.iter().find(|other| other.keys.contains(&key)) {
            Some(home) => format!("it belongs {}", home.place),
            None => format!("the nearest is `{}`", nearest(key, schema.keys)),
        };
        Err(Mistake {
            offset: unknown.span().start,
            message: format!(
                "unknown key `{}` {}; {advice}",
                key.escape_debug(),
                schema.place
            ),
        })
    }
}

fn nearest(key: &str, known: &[&'static str]) -> &'static str {
    let key = key.to_lowercase();
    let likeness = |candidate: &str| strsim::jaro_winkler(&key, candidate);
    let nearest = known
        .iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    nearest.expect("every schema has a key")
}

impl<'a> Field<'a> {
    pub fn offset(self) -> usize {
        self.value.span().start
    }

    /// Text, or a whole number, as `T` reads it.
    pub fn parse<T: std::str::FromStr<Err: std::fmt::Display>>(self) -> Result<T, Mistake> {
        let text = self
            .as_str()
            .map(str::to_owned)
            .or(self.as_f64().map(|it| it.to_string()));
        text.ok_or_else(|| self.expected("a string in quotes, or a number"))?
            .parse()
            .map_err(|error| self.mistake(error))
    }

    pub fn line(self) -> usize {
        line_at(self.section.text.as_bytes(), self.value.span().start)
    }

    pub fn mistake(self, what: impl std::fmt::Display) -> Mistake {
        Mistake {
            offset: self.value.span().start,
            message: format!("{}{}: {what}", self.section.prefix, self.key),
        }
    }

    pub fn expected(self, what: &str) -> Mistake {
        let written = self.section.text.get(self.value.span()).map(excerpt);
        self.mistake(format!(
            "expected {what}, not {}",
            written.unwrap_or("this")
        ))
    }

    pub fn as_str(self) -> Option<&'a str> {
        self.value.get_ref().as_str().map(str::trim)
    }

    pub fn as_u64(self) -> Option<u64> {
        let integer = self.value.get_ref().as_integer()?;
        u64::from_str_radix(integer.as_str(), integer.radix()).ok()
    }

    pub fn as_f64(self) -> Option<f64> {
        match self.value.get_ref() {
            DeValue::Float(float) => float.as_str().parse().ok(),
            _ => self.as_u64().map(|integer| integer as f64),
        }
    }

    pub fn time(self, range: RangeInclusive<Duration>) -> Result<Duration, Mistake> {
        let time = self
            .as_str()
            .and_then(|text| humantime::parse_duration(text).ok());
        time.filter(|it| range.contains(it)).ok_or_else(|| {
            let [least, most] =
                [range.start(), range.end()].map(|&it| humantime::format_duration(it));
            self.expected(&format!(
                "a time with its unit, from \"{least}\" to \"{most}\""
            ))
        })
    }

    pub fn boolean(self) -> Result<bool, Mistake> {
        let value = self.value.get_ref().as_bool();
        value.ok_or_else(|| self.expected("true or false, without quotes"))
    }

    /// A whole number, however it is written: 300, 0x12c or 3e2.
    pub fn whole_number(self, range: RangeInclusive<u16>) -> Result<u16, Mistake> {
        let (low, high) = range.into_inner();
        self.as_f64()
            .filter(|number| number.fract() == 0.0 && (low.into()..=high.into()).contains(number))
            .map(|number| number as u16)
            .ok_or_else(|| self.expected(&format!("a whole number from {low} to {high}")))
    }

    /// A string, as `read` understands it.
    pub fn string_with<T>(
        self,
        read: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<T, Mistake> {
        let text = self
            .as_str()
            .ok_or_else(|| self.expected("a string in quotes"))?;
        read(text).map_err(|what| self.mistake(what))
    }

    pub fn elements(self, expected: &str) -> Result<Vec<Self>, Mistake> {
        let array = self
            .value
            .get_ref()
            .as_array()
            .ok_or_else(|| self.expected(expected))?;
        Ok(array.iter().map(|value| Self { value, ..self }).collect())
    }

    pub fn table(self, expected: &str) -> Result<Section<'a>, Mistake> {
        Ok(Section {
            text: self.section.text,
            table: self
                .value
                .get_ref()
                .as_table()
                .ok_or_else(|| self.expected(expected))?,
            offset: self.value.span().start,
            prefix: String::new(),
        })
    }
}
