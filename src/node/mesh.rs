//! What follows when the links of a mesh change: routes, stalled connections and paths.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{Node, Output};
use crate::cluster::Routes;
use crate::election::NodeId;
use crate::forwarding::Event;
use crate::wire::openflow::Dpid;

/// How a switch's own node stands to this one, in a mesh.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tie {
    /// It is in this node's domain.
    Member,
    /// It is in another domain, or out of reach.
    Outsider,
    /// It has only just come into reach.
    Unknown,
}

/// What has been acted on.
#[derive(Debug, Default)]
pub struct MeshView {
    link_changes: u64,
    link_losses: u64,
    routes: Routes,
    /// Since when each node has been reachable.
    reachable: BTreeMap<NodeId, Instant>,
}

impl Node {
    pub(super) fn is_in_mesh(&self) -> bool {
        self.cluster.directory().is_in_mesh(self.cluster.id())
    }

    pub(super) fn review_mesh(&mut self, now: Instant) {
        let directory = self.cluster.directory();
        let (changes, losses) = (directory.link_changes(), directory.link_losses());
        if std::mem::replace(&mut self.mesh.link_changes, changes) == changes {
            return;
        }
        if self.is_in_mesh() {
            let routes = directory.mesh_routes();
            if routes != self.mesh.routes {
                self.mesh.routes.clone_from(&routes);
                self.outputs.push_back(Output::Routes(routes));
            }
            self.mesh
                .reachable
                .retain(|&id, _| directory.is_reachable(id));
            for id in directory.reachable() {
                self.mesh.reachable.entry(id).or_insert_with(|| {
                    if let Some(dpid) = directory.fleet()[&id].switch {
                        self.dialler.hurry(now, dpid);
                    }
                    now
                });
            }
            if std::mem::replace(&mut self.mesh.link_losses, losses) != losses {
                self.prod_dialled(now);
            }
        }
        self.tell_app(now, Event::Mesh);
    }

    /// What went by the old route is lost. More bytes show that to TCP long before its timer would.
    fn prod_dialled(&mut self, now: Instant) {
        for (id, _) in self.switches.attached_ids() {
            let connection = &self.switches[id];
            if connection.dialled.is_some() && connection.custody.is_reached() {
                self.switches.session(id).echo(now);
            }
        }
    }

    /// How long a node that has come back into reach may still have its old profile here.
    pub(super) fn catching_up(&self) -> Duration {
        (self.cluster.timing().timeout() * 3 + self.cluster.directory().span())
            * u32::from(self.is_in_mesh())
    }

    /// How a switch's own node stands to this one, if both are in a mesh.
    pub(super) fn mesh_tie(&self, now: Instant, dpid: Dpid) -> Option<Tie> {
        let directory = self.cluster.directory();
        let owner = directory.mesh_owner(dpid).filter(|_| self.is_in_mesh())?;
        let known_at = |&since: &Instant| since + self.catching_up();
        Some(match self.mesh.reachable.get(&owner).map(known_at) {
            _ if owner == self.cluster.id() => Tie::Member,
            Some(at) if now < at => Tie::Unknown,
            Some(_) if directory.reign_of(owner) == self.cluster.live_reign() => Tie::Member,
            _ => Tie::Outsider,
        })
    }

    /// Whether a node is out of touch in a mesh. What it has left on a switch then binds nobody in
    /// the domain of that switch's own node.
    pub(super) fn has_left_mesh(&self, id: NodeId) -> bool {
        self.shares_mesh_with(id) && !self.cluster.directory().is_reachable(id)
    }

    /// Whether both nodes are in a mesh. One that this node has never heard of counts as in it.
    pub(super) fn shares_mesh_with(&self, id: NodeId) -> bool {
        self.is_in_mesh()
            && self
                .cluster
                .directory()
                .fleet()
                .get(&id)
                .is_none_or(|it| it.is_in_mesh)
    }
}
