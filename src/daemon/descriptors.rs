//! File descriptors, shared out so that connections never take those that peers and the disk need.

use nix::sys::resource::{Resource, getrlimit, setrlimit};

const MOST_OPENFLOW: u64 = 32_768;
const MOST_HTTP: u64 = 512;
/// Enough for HTTP, the files, and three streams for each of 400 neighbours.
const KEPT_FROM_OPENFLOW: u64 = 2048;

/// How many connections of each kind may be open.
#[derive(Clone, Copy, Debug)]
pub struct Shares {
    pub openflow: usize,
    pub http: usize,
}

impl Shares {
    pub fn of(limit: u64) -> Self {
        let kept = KEPT_FROM_OPENFLOW.min(limit / 2);
        Self {
            openflow: MOST_OPENFLOW.min(limit - kept) as usize,
            http: MOST_HTTP.min(kept / 2) as usize,
        }
    }
}

/// Each switch and each peer takes a descriptor, and the usual soft limit is 1,024. Yields the new one.
pub fn raise_descriptor_limit() -> nix::Result<u64> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most).map(|()| most)
}
