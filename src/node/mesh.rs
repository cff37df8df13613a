//! What follows when the links of a mesh change: routes, stalled connections and paths.

use std::collections::BTreeSet;
use std::time::Instant;

use super::custody::Custody;
use super::{Node, Output};
use crate::cluster::Routes;
use crate::election::NodeId;
use crate::forwarding::Event;
use crate::wire::openflow::Dpid;

/// What has been acted on.
#[derive(Debug, Default)]
pub struct MeshView {
    link_changes: u64,
    link_losses: u64,
    routes: Routes,
    reachable: BTreeSet<NodeId>,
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
            let before =
                std::mem::replace(&mut self.mesh.reachable, directory.reachable().collect());
            for id in self.mesh.reachable.difference(&before) {
                directory.fleet()[id]
                    .switch
                    .inspect(|&dpid| self.dialler.hurry(now, dpid));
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

    /// Whether the switch's own node is in this node's domain, and its last master out of reach.
    /// In a mesh the switch is then beyond that master too, whatever signs it has left there.
    pub(super) fn is_left_behind(&self, dpid: Dpid, custody: &Custody) -> bool {
        let directory = self.cluster.directory();
        let is_member =
            |id| directory.is_reachable(id) && directory.reign_of(id) == self.cluster.live_reign();
        let last_master = custody.occupant.and_then(|it| it.node);
        directory.mesh_owner(dpid).is_some_and(is_member)
            && last_master.is_some_and(|id| directory.is_in_mesh(id) && !directory.is_reachable(id))
    }
}
