//! ns-2 movement traces, as BonnMotion, SUMO and ns-2's own `setdest` write them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::{Mobility, Point, Track};

pub const MOST_TRACE_BYTES: u64 = 64 << 20;
/// Of any coordinate, time or speed. Far larger ones overflow when they are squared.
const LARGEST_NUMBER: f64 = 1e12;

/// Why a trace was refused.
#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error("a trace may have at most {} MiB", MOST_TRACE_BYTES >> 20)]
    TooLarge,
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
        let mut bytes = Vec::new();
        let mut file = File::open(path)?.take(MOST_TRACE_BYTES + 1);
        if file.read_to_end(&mut bytes)? as u64 > MOST_TRACE_BYTES {
            return Err(TraceError::TooLarge);
        }
        // Only a comment can rightly hold anything but ASCII.
        Self::from_ns2(&String::from_utf8_lossy(&bytes))
    }

    /// Nodes come in order of their numbers, which may have gaps. Heights are ignored, as in ns-2.
    pub fn from_ns2(text: &str) -> Result<Self, TraceError> {
        let mut nodes = BTreeMap::<u32, Orders>::new();
        for (line, text) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            // An editor may end lines with a carriage return alone.
            let uncommented = text.split('\r').filter_map(|it| it.split('#').next());
            for command in uncommented.flat_map(|it| it.split(';')) {
                let invalid = |message| TraceError::Invalid { line, message };
                if let Some((node, at, order)) = read_command(command).map_err(invalid)? {
                    let orders = nodes.entry(node).or_insert_with(|| Orders {
                        first_line: line,
                        ..Orders::default()
                    });
                    orders.list.push((at, order));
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

/// The node, time and order in a command, unless it moves nothing.
fn read_command(command: &str) -> Result<Option<(u32, Option<f64>, Order)>, String> {
    let is_gap = |it: char| it.is_whitespace() || matches!(it, '"' | '{' | '}');
    let words: Vec<_> = command.split(is_gap).filter(|it| !it.is_empty()).collect();
    let (at, words) = match words[..] {
        ["$ns_" | "$ns", "at", at, ref words @ ..] if !words.is_empty() => (Some(at), words),
        ref words => (None, words),
    };
    let (subject, words) = match words {
        [] | ["$god_" | "$god", ..] | ["set", "god_", ..] => return Ok(None),
        [subject, words @ ..] => (subject, words),
    };
    let node = node_number(subject).ok_or_else(|| {
        let found: String = command.trim().chars().take(60).collect();
        format!("expected `$node_(N) set` or `$ns_ at TIME \"$node_(N) setdest`, not {found:?}")
    })?;
    let in_node = |message| format!("node {node}: {message}");
    let at = at.map(|it| number(it, "time", 0.0)).transpose();
    let (at, order) = (at.map_err(in_node)?, read_order(words).map_err(in_node)?);
    Ok(order.map(|order| (node, at, order)))
}

fn node_number(word: &str) -> Option<u32> {
    // Inside quotes, some generators escape the dollar sign.
    let rest = word.trim_start_matches('\\').strip_prefix("$node")?;
    let rest = rest.trim_start_matches('_').strip_prefix('(')?;
    rest.strip_suffix(')')?.parse().ok()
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
            let found: String = words.join(" ").chars().take(60).collect();
            let expected = "`set X_ X`, `set Y_ Y` or `setdest X Y SPEED`";
            return Err(format!("expected {expected}, not {found:?}"));
        }
    })
}

fn number(text: &str, name: &str, least: f64) -> Result<f64, String> {
    match text.parse::<f64>() {
        Ok(number) if number.abs() > LARGEST_NUMBER => {
            Err(format!("the {name} {text} is too large"))
        }
        Ok(number) if number >= least => Ok(number),
        _ => Err(format!("expected a {name}, not {text:?}")),
    }
}
