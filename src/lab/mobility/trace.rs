//! ns-2 movement traces, as BonnMotion, SUMO and ns-2's own `setdest` write them.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use super::{Mobility, Point, Track};
use crate::daemon::user_file::{self, NOT_TEXT, excerpt, lookalike_hint};
use crate::lab::topology::MOST_NODES;

const LARGEST_FILE: u64 = 64 << 20;
/// More than any command has.
const MOST_WORDS: usize = 16;
/// Of any coordinate, time or speed. Far larger ones overflow when they are squared.
const LARGEST_NUMBER: f64 = 1e12;

/// Why a trace was refused.
#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error("it has more than {MOST_NODES} nodes")]
    TooManyNodes,
    #[error("there is no node; expected lines such as `$node_(0) set X_ 150.0`")]
    Empty,
    #[error("line {line}: {message}")]
    Invalid { line: usize, message: String },
}

#[derive(Clone, Copy)]
enum Order {
    SetX(f64),
    SetY(f64),
    SetDestination(Point, f64),
}

/// What a trace says of one node.
#[derive(Default)]
struct Orders {
    first_line: usize,
    /// Each with its time. Those that have none come before the run.
    list: Vec<(Option<f64>, Order)>,
}

impl Mobility {
    /// Reads a file with [`from_ns2`](Self::from_ns2). Errors do not name the file.
    pub fn load_ns2(path: &Path) -> Result<Self, TraceError> {
        let bytes = user_file::read(path, LARGEST_FILE)?;
        // Only a comment can rightly hold anything but ASCII.
        Self::from_ns2(&String::from_utf8_lossy(&bytes))
    }

    /// Nodes come in order of their numbers, which may have gaps. Heights are ignored, as in ns-2.
    pub fn from_ns2(text: &str) -> Result<Self, TraceError> {
        let mut nodes = BTreeMap::<u32, Orders>::new();
        for (line, text) in (1..).zip(text.lines()) {
            let invalid = |message| TraceError::Invalid {
                line,
                message: format!("{message}{}", lookalike_hint(text, 1)),
            };
            // An editor may end lines with a carriage return alone.
            for text in text.split('\r').filter_map(|it| it.split('#').next()) {
                check_whole(text).map_err(|it| invalid(it.to_owned()))?;
                for command in text.split(';') {
                    if let Some((node, at, order)) = read_command(command).map_err(invalid)? {
                        let orders = nodes.entry(node).or_insert_with(|| Orders {
                            first_line: line,
                            ..Orders::default()
                        });
                        orders.list.push((at, order));
                    }
                }
                if nodes.len() > MOST_NODES {
                    return Err(TraceError::TooManyNodes);
                }
            }
        }
        if nodes.is_empty() {
            return Err(TraceError::Empty);
        }
        let tracks = nodes.into_iter().map(|(node, orders)| orders.track(node));
        Ok(Self {
            tracks: tracks.collect::<Result<_, _>>()?,
        })
    }
}

impl Orders {
    fn track(mut self, node: u32) -> Result<Track, TraceError> {
        let time = |&(at, _): &(Option<f64>, Order)| at.unwrap_or(-1.0);
        self.list.sort_by(|a, b| time(a).total_cmp(&time(b)));
        let (mut x, mut y) = (None, None);
        for (_, order) in self.list.iter().take_while(|it| time(it) <= 0.0) {
            match *order {
                Order::SetX(value) => x = Some(value),
                Order::SetY(value) => y = Some(value),
                Order::SetDestination(..) => {}
            }
        }
        let unset = |name| TraceError::Invalid {
            line: self.first_line,
            message: format!("node {node} has no `set {name}` to start from"),
        };
        let mut track = Track::starting_at(Point {
            x: x.ok_or_else(|| unset("X_"))?,
            y: y.ok_or_else(|| unset("Y_"))?,
        });
        for (at, order) in self.list {
            let at = at.unwrap_or(0.0);
            let here = track.position(at);
            match order {
                Order::SetDestination(to, speed) => track.head_for(at, to, speed),
                _ if at == 0.0 => {}
                Order::SetX(x) => track.jump(at, Point { x, ..here }),
                Order::SetY(y) => track.jump(at, Point { y, ..here }),
            }
        }
        Ok(track)
    }
}

/// A line that was cut short may otherwise pass, with part of its last number.
fn check_whole(line: &str) -> Result<(), &'static str> {
    let count = |mark| line.bytes().filter(|&it| it == mark).count();
    if count(0) > 0 {
        Err(NOT_TEXT)
    } else if count(b'"') % 2 == 1 {
        Err("a quote is not closed")
    } else {
        Ok(())
    }
}

/// The node, time and order in a command, unless it moves nothing.
fn read_command(command: &str) -> Result<Option<(u32, Option<f64>, Order)>, String> {
    let is_gap = |it: char| it.is_whitespace() || matches!(it, '"' | '{' | '}');
    let words: Vec<_> = command
        .split(is_gap)
        .filter(|it| !it.is_empty())
        .take(MOST_WORDS)
        .collect();
    let (at, words) = match words[..] {
        ["$ns_" | "$ns", "at", at, ref words @ ..] if !words.is_empty() => (Some(at), words),
        ref words => (None, words),
    };
    let (subject, words) = match words {
        [] | ["$god_" | "$god", ..] | ["set", "god_", ..] => return Ok(None),
        [subject, words @ ..] => (subject, words),
    };
    let node = node_number(subject).ok_or_else(|| {
        let found = excerpt(command.trim());
        format!("expected `$node_(N) set` or `$ns_ at TIME \"$node_(N) setdest`, not {found:?}")
    })?;
    let node: u32 = node.parse().map_err(|_| {
        format!(
            "expected a node's number from 0 to {}, not {:?}",
            u32::MAX,
            excerpt(node)
        )
    })?;
    let in_node = |message| format!("node {node}: {message}");
    let at = at.map(|it| number(it, "time", 0.0)).transpose();
    let (at, order) = (at.map_err(in_node)?, read_order(words).map_err(in_node)?);
    Ok(order.map(|order| (node, at, order)))
}

fn node_number(word: &str) -> Option<&str> {
    // Inside quotes, some generators escape the dollar sign.
    let rest = word.trim_start_matches('\\').strip_prefix("$node")?;
    let rest = rest.trim_start_matches('_').strip_prefix('(')?;
    rest.strip_suffix(')')
}

fn read_order(words: &[&str]) -> Result<Option<Order>, String> {
    let coordinate = |text| number(text, "coordinate", -LARGEST_NUMBER);
    Ok(match *words {
        ["set", "X_", x] => Some(Order::SetX(coordinate(x)?)),
        ["set", "Y_", y] => Some(Order::SetY(coordinate(y)?)),
        ["set", "Z_", z] => coordinate(z).map(|_| None)?,
        ["setdest", x, y, speed] => {
            let (x, y) = (coordinate(x)?, coordinate(y)?);
            let speed = number(speed, "speed", 0.0)?;
            Some(Order::SetDestination(Point { x, y }, speed))
        }
        _ => {
            let found = words.join(" ");
            let expected = "`set X_ X`, `set Y_ Y` or `setdest X Y SPEED`";
            return Err(format!("expected {expected}, not {:?}", excerpt(&found)));
        }
    })
}

fn number(text: &str, name: &str, least: f64) -> Result<f64, String> {
    match text.parse::<f64>() {
        Ok(number) if number.abs() > LARGEST_NUMBER => {
            Err(format!("the {name} {} is too large", excerpt(text)))
        }
        Ok(number) if number >= least => Ok(number),
        _ => Err(format!("expected a {name}, not {:?}", excerpt(text))),
    }
}
