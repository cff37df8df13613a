//! Counts the control traffic on each radio link, with the headers that it would have.

use std::collections::BTreeMap;
use std::time::Duration;

use super::scenario::report::{LinkTraffic, Rates};

/// Ethernet, IPv6 and UDP.
pub const DATAGRAM_HEADERS: usize = 14 + 40 + 8;
/// Ethernet, IPv4 and TCP with timestamps: on a segment, and again on its acknowledgement.
pub const SEGMENT_HEADERS: usize = 2 * (14 + 20 + 32);

#[derive(Clone, Copy, Debug)]
pub enum Use {
    Hails,
    Peers,
    Switches,
}

/// The bytes of each [`Use`] on each link, in both directions together.
#[derive(Clone, Debug, Default)]
pub struct Airtime(BTreeMap<(usize, usize), [u64; 3]>);

impl Airtime {
    pub fn count(&mut self, a: usize, b: usize, kind: Use, bytes: usize) {
        self.0.entry((a.min(b), a.max(b))).or_default()[kind as usize] += bytes as u64;
    }

    pub fn over(&self, time: Duration) -> Option<LinkTraffic> {
        let rates = |bytes: [u64; 3], links: usize| {
            let [hails, peers, switches] =
                bytes.map(|it| it as f64 / links as f64 / time.as_secs_f64());
            Rates {
                hails,
                peers,
                switches,
            }
        };
        let busiest = self.0.values().max_by_key(|it| it.iter().sum::<u64>())?;
        let totals = std::array::from_fn(|kind| self.0.values().map(|it| it[kind]).sum());
        Some(LinkTraffic {
            mean: rates(totals, self.0.len()),
            busiest: rates(*busiest, 1),
        })
    }
}
