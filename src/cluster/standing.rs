//! Reigns, standings and announcements, and their forms on the wire.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::election::{NodeId, Rank, Token};
use crate::wire::peer::proto;

pub use proto::standing::Role as Stance;

/// One node's time as master.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reign {
    /// Higher than any term that the electors had heard of.
    pub term: u64,
    pub master: NodeId,
}

/// Where a node stands, as it tells its neighbours. `proto/peer.proto` explains the fields.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Standing {
    pub stance: Stance,
    pub reign: Option<Reign>,
    pub predecessor: Option<Reign>,
    pub beat: Duration,
    pub age: Duration,
    pub upstream: Option<NodeId>,
    pub hops: u32,
    pub interval: Duration,
    pub gone: bool,
    pub digest: u64,
    pub profiles_digest: u64,
    pub station: Option<proto::StationStanding>,
}

impl Standing {
    /// The reign that the node leads or follows.
    pub fn live_reign(&self) -> Option<Reign> {
        self.reign
            .filter(|_| matches!(self.stance, Stance::Master | Stance::Follower))
    }
}

/// These members now follow this reign.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Announcement {
    pub reign: Reign,
    pub members: BTreeSet<NodeId>,
    /// The reign that the members come from.
    pub predecessor: Option<Reign>,
    /// Made by a master, rather than by nodes that lost theirs.
    pub decreed: bool,
    pub by_hand: bool,
}

pub fn node_id(number: u32) -> Option<NodeId> {
    u16::try_from(number).ok().filter(|&id| id != 0).map(NodeId)
}

pub fn node_ids<C: FromIterator<NodeId>>(numbers: &[u32]) -> C {
    numbers.iter().copied().filter_map(node_id).collect()
}

pub fn number(id: NodeId) -> u32 {
    id.0.into()
}

pub fn numbers<'a>(ids: impl IntoIterator<Item = &'a NodeId>) -> Vec<u32> {
    ids.into_iter().copied().map(number).collect()
}

/// Saturates at about 71 minutes.
pub fn micros(duration: Duration) -> u32 {
    duration.as_micros().try_into().unwrap_or(u32::MAX)
}

impl Reign {
    pub fn from_parts(master: u32, term: u64) -> Option<Self> {
        node_id(master).map(|master| Self { term, master })
    }

    fn decode(wire: Option<proto::Reign>) -> Option<Self> {
        wire.and_then(|wire| Self::from_parts(wire.master, wire.term))
    }
}

impl From<Reign> for proto::Reign {
    fn from(reign: Reign) -> Self {
        Self {
            master: number(reign.master),
            term: reign.term,
        }
    }
}

impl From<Standing> for proto::Standing {
    fn from(standing: Standing) -> Self {
        Self {
            role: standing.stance.into(),
            reign: standing.reign.map(Into::into),
            predecessor: standing.predecessor.map(Into::into),
            beat: standing.beat.as_micros() as u64,
            age_us: micros(standing.age),
            upstream: standing.upstream.map_or(0, number),
            hops: standing.hops,
            interval_us: micros(standing.interval),
            gone: standing.gone,
            digest: standing.digest,
            profiles_digest: standing.profiles_digest,
            station: standing.station,
        }
    }
}

impl From<proto::Standing> for Standing {
    fn from(wire: proto::Standing) -> Self {
        Self {
            stance: wire.role(),
            reign: Reign::decode(wire.reign),
            predecessor: Reign::decode(wire.predecessor),
            beat: Duration::from_micros(wire.beat),
            age: Duration::from_micros(wire.age_us.into()),
            upstream: node_id(wire.upstream),
            hops: wire.hops,
            interval: Duration::from_micros(wire.interval_us.into()),
            gone: wire.gone,
            digest: wire.digest,
            profiles_digest: wire.profiles_digest,
            station: wire.station,
        }
    }
}

impl Announcement {
    pub fn encode(&self, covered: &BTreeSet<NodeId>) -> proto::Announcement {
        proto::Announcement {
            reign: Some(self.reign.into()),
            members: numbers(&self.members),
            predecessor: self.predecessor.map(Into::into),
            decreed: self.decreed,
            by_hand: self.by_hand,
            covered: numbers(covered),
        }
    }

    pub fn decode(wire: &proto::Announcement) -> Option<Self> {
        Some(Self {
            reign: Reign::decode(wire.reign)?,
            members: node_ids(&wire.members),
            predecessor: Reign::decode(wire.predecessor),
            decreed: wire.decreed,
            by_hand: wire.by_hand,
        })
    }
}

pub fn encode_token(token: &Token) -> proto::Token {
    let rank = |rank: Rank| proto::Rank {
        node: number(rank.id),
        fitness: rank.fitness,
        weight: rank.weight,
    };
    proto::Token {
        initiator: Some(rank(token.initiator)),
        best: Some(rank(token.best)),
        best_capacity: token.best_capacity,
        members: numbers(&token.members),
        load: token.load,
        stack: numbers(&token.stack),
        hops: token.hops,
    }
}

pub fn decode_token(wire: &proto::Token) -> Option<Token> {
    let rank = |wire: proto::Rank| {
        node_id(wire.node).map(|id| Rank {
            id,
            fitness: wire.fitness,
            weight: wire.weight,
        })
    };
    Some(Token {
        initiator: rank(wire.initiator?)?,
        best: rank(wire.best?)?,
        best_capacity: wire.best_capacity,
        members: node_ids(&wire.members),
        load: wire.load,
        stack: node_ids(&wire.stack),
        hops: wire.hops,
    })
}
