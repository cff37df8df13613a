//! File descriptors, shared out so that connections never take those that peers and the disk need.

use anyhow::ensure;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::Plan;
use crate::node::Room;

/// For listeners, files, a station's servers and the spare streams from peers.
const OWN: usize = 64;
const FOR_EACH_NEIGHBOUR: usize = 3;
const LEAST_SHARED: usize = 32;
const MOST_HTTP: usize = 512;

/// How many connections of each kind may be open.
#[derive(Clone, Copy, Debug)]
pub struct Shares {
    pub openflow: Room,
    pub http: usize,
}

impl Shares {
    pub fn of(limit: u64, plan: &Plan) -> anyhow::Result<Self> {
        let (limit, own) = (
            limit as usize,
            OWN + FOR_EACH_NEIGHBOUR * plan.neighbours.len(),
        );
        let least = own + LEAST_SHARED;
        ensure!(
            limit >= least,
            "it may open {limit} files and needs at least {least}; raise `ulimit -Hn`"
        );
        let shared = limit - own;
        let http = MOST_HTTP.min(shared / 4);
        let handshakes = Room::MOST.handshakes.min(shared / 8);
        // As many again are left for dials, and for neighbours that come later.
        let rest = shared - http - handshakes * 2;
        let for_each_switch = if plan.settings.relay.is_some() { 2 } else { 1 };
        let switches = Room::MOST.switches.min(rest / for_each_switch);
        Ok(Self {
            openflow: Room {
                switches,
                handshakes,
            },
            http,
        })
    }
}

/// Each switch and each peer takes a descriptor, and the usual soft limit is 1,024. Yields the new one.
pub fn raise_descriptor_limit() -> nix::Result<u64> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most).map(|()| most)
}
