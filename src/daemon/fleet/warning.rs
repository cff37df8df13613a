//! Fleets that can run, but whose nodes cannot all hear each other.

use std::net::IpAddr;

use super::Fleet;
use crate::election::NodeId;

/// Something in a valid fleet file that is probably not meant.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Warning {
    #[error("no chain of neighbours leads from node {0} to node {1}")]
    Disconnected(NodeId, NodeId),
    #[error(
        "node {0}'s peer address is IPv4 and node {1}'s is IPv6, so they cannot hear each other"
    )]
    MixedFamilies(NodeId, NodeId),
    /// Often a host name that `/etc/hosts` maps to 127.0.1.1.
    #[error(
        "node {0}'s peer address is loopback and node {1}'s is not, so they must share a machine"
    )]
    MixedLoopback(NodeId, NodeId),
    #[error("node {0} has interfaces but no dial, so no other node can be master of its switch")]
    NoDial(NodeId),
    #[error("node {0} has dial but no switch, so nobody will dial it")]
    NoSwitch(NodeId),
}

impl Fleet {
    /// At most one warning of each kind.
    pub fn warnings(&self) -> Vec<Warning> {
        let mut undialled = self
            .nodes
            .iter()
            .filter(|it| !it.interfaces.is_empty() && it.switch.is_some() && it.dial.is_none());
        let unnamed = self
            .nodes
            .iter()
            .find(|it| it.dial.is_some() && it.switch.is_none());
        let warnings = [
            unnamed.map(|it| Warning::NoSwitch(it.id)),
            undialled.next().map(|it| Warning::NoDial(it.id)),
            self.disconnected_pair()
                .map(|(a, b)| Warning::Disconnected(a, b)),
            self.peers_split_by(IpAddr::is_ipv4)
                .map(|(a, b)| Warning::MixedFamilies(a, b)),
            self.peers_split_by(IpAddr::is_loopback)
                .map(|(a, b)| Warning::MixedLoopback(a, b)),
        ];
        warnings.into_iter().flatten().collect()
    }

    fn disconnected_pair(&self) -> Option<(NodeId, NodeId)> {
        let (first, others) = self.nodes.split_first()?;
        let mut unreached: Vec<_> = others.iter().collect();
        let mut frontier = vec![first];
        while let Some(node) = frontier.pop() {
            frontier.extend(unreached.extract_if(.., |other| {
                node.is_neighbour_of(other) || node.may_hail(other)
            }));
        }
        Some((first.id, unreached.first()?.id))
    }

    /// A node whose peer address passes the test, and one whose address does not.
    fn peers_split_by(&self, test: fn(&IpAddr) -> bool) -> Option<(NodeId, NodeId)> {
        let find = |wanted| {
            self.nodes
                .iter()
                .find(|node| test(&node.peer.ip()) == wanted)
        };
        Some((find(true)?.id, find(false)?.id))
    }
}
