//! Changing the fleet's key while it runs. A node that is given a new key passes both at once, but
//! signs with the old until every node in reach has the new. So they can be reloaded in any order.

use std::time::{Duration, Instant};

use tracing::info;

use super::Node;
use crate::election::NodeId;
use crate::wire::peer::Key;

/// Time for every node to see that all have the new key, before the old is refused.
const RETIREMENT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Keyring {
    /// The one in the fleet file.
    pub newest: Key,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Settled,
    Offered,
    Retiring(Instant),
}

impl Keyring {
    pub fn new(newest: Key) -> Self {
        Self {
            newest,
            stage: Stage::Settled,
        }
    }
}

impl Node {
    pub(super) fn offer_key(&mut self, key: &Key) {
        if key.fingerprint() != self.keyring.newest.fingerprint() {
            info!("the key has changed; it will be used once every node in reach has it");
            self.cluster.set_key(self.cluster.key().accepting(key));
            self.keyring = Keyring {
                newest: key.clone(),
                stage: Stage::Offered,
            };
        }
    }

    /// The nodes that must be given the new key before this one uses it.
    pub(super) fn key_awaited(&self) -> Vec<NodeId> {
        if self.keyring.stage != Stage::Offered {
            return Vec::new();
        }
        let fingerprint = self.keyring.newest.fingerprint();
        let others = self.cluster.directory().reachable_others();
        others
            .filter(|&id| self.vitals_of(id).key != fingerprint)
            .collect()
    }

    pub(super) fn review_keys(&mut self, now: Instant) {
        match self.keyring.stage {
            Stage::Offered if self.key_awaited().is_empty() => {
                info!("signing with the new key");
                self.cluster
                    .set_key(self.keyring.newest.accepting(self.cluster.key()));
                self.keyring.stage = Stage::Retiring(now + RETIREMENT);
            }
            Stage::Retiring(at) if now >= at => {
                self.cluster.set_key(self.keyring.newest.clone());
                self.keyring.stage = Stage::Settled;
            }
            _ => {}
        }
    }
}
