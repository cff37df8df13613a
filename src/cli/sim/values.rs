//! The quantities that a scenario's options take.

use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, ensure};

use crate::lab::mobility::Area;

pub type Spread = RangeInclusive<f64>;

fn number(text: &str, allowed: Spread) -> Option<f64> {
    text.trim().parse().ok().filter(|it| allowed.contains(it))
}

/// In metres.
pub fn length(text: &str) -> anyhow::Result<f64> {
    let (figure, unit) = match text.strip_suffix("km") {
        Some(figure) => (figure, 1000.0),
        None => (text.strip_suffix('m').unwrap_or(text), 1.0),
    };
    let figure = number(figure, f64::MIN_POSITIVE..=1e9);
    Ok(unit * figure.context("expected a length above zero, such as 250m or 20km")?)
}

pub fn area(text: &str) -> anyhow::Result<Area> {
    let (width, height) = text.split_once('x').unwrap_or((text, text));
    ensure!(
        width.ends_with("km") || width.ends_with('m') || !height.ends_with("km"),
        "give both sides a unit, such as 50kmx20km"
    );
    Ok(Area {
        width: length(width)?,
        height: length(height)?,
    })
}

pub fn fraction(text: &str) -> anyhow::Result<f64> {
    let fraction = match text.strip_suffix('%') {
        Some(percent) => number(percent, 0.0..=100.0).map(|it| it / 100.0),
        None => number(text, 0.0..=1.0),
    };
    fraction.context("expected from 0 to 1, or from 0% to 100%")
}

pub fn drift(text: &str) -> anyhow::Result<f64> {
    let drift = fraction(text).ok().filter(|&it| it <= 0.5);
    drift.context("expected from 0 to 0.5, or from 0% to 50%")
}

/// One number, or the two between which each node draws its own.
pub fn spread(allowed: Spread) -> impl Fn(&str) -> anyhow::Result<Spread> + Clone {
    move |text| {
        let (low, high) = text.split_once("..").unwrap_or((text, text));
        let ends = number(low, allowed.clone()).zip(number(high, allowed.clone()));
        let spread = ends.map(|(low, high)| low..=high);
        spread.filter(|it| !it.is_empty()).with_context(|| {
            let (least, most) = (allowed.start(), allowed.end());
            format!("expected a number from {least} to {most}, or two as LOW..HIGH")
        })
    }
}

/// Up to a day.
pub fn time_from(least: Duration) -> impl Fn(&str) -> anyhow::Result<Duration> + Clone {
    move |text| {
        let time = humantime::parse_duration(text)?;
        let allowed = least..=Duration::from_secs(24 * 3600);
        ensure!(allowed.contains(&time), "expected from {least:?} to 24h");
        Ok(time)
    }
}
