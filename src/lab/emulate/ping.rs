//! A ping-all: each host tries its peers in turn, round and round, until they have all answered.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::host::{self, Heard};
use crate::lab::network::HostId;

/// How long a host waits before it tries its next peer. An answer that comes later still counts.
const TURN: Duration = Duration::from_millis(100);

/// How far one host has got with another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    Untried,
    NoArpReply,
    NoEchoReply,
    Answered,
}

struct Pinger {
    /// By peer. A host counts as having answered itself.
    progress: Vec<Progress>,
    peer: usize,
    next_turn: Instant,
}

pub struct PingAll(Vec<Pinger>);

impl PingAll {
    pub fn new(now: Instant, hosts: usize) -> Self {
        let pinger = |host| {
            let mut progress = vec![Progress::Untried; hosts];
            progress[host] = Progress::Answered;
            Pinger {
                progress,
                peer: host,
                next_turn: now,
            }
        };
        Self((0..hosts).map(pinger).collect())
    }

    /// The frames that begin the pings now due.
    pub fn begin_due(&mut self, now: Instant) -> Vec<(HostId, Vec<u8>)> {
        let hosts = self.0.len();
        let begin = |(host, pinger): (usize, &mut Pinger)| {
            if now < pinger.next_turn && pinger.progress[pinger.peer] != Progress::Answered {
                return None;
            }
            let mut peers = (1..=hosts).map(|step| (pinger.peer + step) % hosts);
            let peer = peers.find(|&peer| pinger.progress[peer] != Progress::Answered)?;
            (pinger.peer, pinger.next_turn) = (peer, now + TURN);
            pinger.progress[peer] = pinger.progress[peer].max(Progress::NoArpReply);
            Some((HostId(host), host::arp_request(HostId(host), HostId(peer))))
        };
        self.0.iter_mut().enumerate().filter_map(begin).collect()
    }

    /// Returns the frame that the host sends next.
    pub fn hear(&mut self, host: HostId, heard: Heard) -> Option<Vec<u8>> {
        let progress = &mut self.0[host.0].progress;
        match heard {
            Heard::Request(answer) => Some(answer),
            Heard::ArpReply { peer, mac } => {
                let progress = progress.get_mut(peer.0);
                *progress.filter(|it| **it != Progress::Answered)? = Progress::NoEchoReply;
                Some(host::echo_request(host, peer, mac))
            }
            Heard::EchoReply { peer } => {
                *progress.get_mut(peer.0)? = Progress::Answered;
                None
            }
            Heard::Itself => None,
        }
    }

    /// Each host and peer that has not answered it.
    pub fn unanswered(&self) -> impl Iterator<Item = (HostId, HostId, Progress)> {
        let pairs = self.0.iter().enumerate().flat_map(|(host, pinger)| {
            let peers = pinger.progress.iter().enumerate();
            peers.map(move |(peer, &progress)| (HostId(host), HostId(peer), progress))
        });
        pairs.filter(|&(.., progress)| progress != Progress::Answered)
    }
}
