//! What the directory says of the nodes that find their own neighbours: how to reach each one's
//! addresses, and whose switches are within hearing of each other.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::Directory;
use crate::election::NodeId;
use crate::wire::openflow::Dpid;

/// The neighbour through which each address is reached.
pub type Routes = BTreeMap<IpAddr, NodeId>;

impl Directory {
    pub fn is_in_mesh(&self, id: NodeId) -> bool {
        self.fleet().get(&id).is_some_and(|it| it.is_in_mesh)
    }

    /// The node beside a switch, if that is in a mesh.
    pub fn mesh_owner(&self, dpid: Dpid) -> Option<NodeId> {
        self.owner(dpid).filter(|&id| self.is_in_mesh(id))
    }

    /// The first hop to a node's machine. One that has gone silent is sought where it last was,
    /// since its switch may have outlived its controller.
    pub fn hop_to_machine(&self, id: NodeId) -> Option<NodeId> {
        self.next_hop(id).or_else(|| {
            let last_neighbours = self.profile(id)?.links.keys();
            let (_, nearest) = last_neighbours
                .filter_map(|&it| Some((self.hops_to(it)?, it)))
                .min()?;
            let hop = self.next_hop(nearest)?;
            Some(if hop == self.id() { id } else { hop })
        })
    }

    pub fn mesh_routes(&self) -> Routes {
        let others = self.fleet().iter().filter(|&(&id, _)| id != self.id());
        let mut others: Vec<_> = others.collect();
        // An address may have passed to another node, and the live one comes last.
        others.sort_by_key(|&(&id, _)| self.is_reachable(id));
        let mut routes = Routes::new();
        for (&id, peer) in others {
            // A node outside the mesh is reached through its gateway.
            let hop = match peer.is_in_mesh {
                true => self.hop_to_machine(id),
                false => self.next_hop(id),
            };
            let addresses = peer.address.into_iter().chain(peer.dial.map(|it| it.ip()));
            routes.extend(
                addresses
                    .filter(|it| !it.is_loopback())
                    .filter_map(|it| Some((it, hop?))),
            );
        }
        routes
    }

    /// If a switch's own node is in a mesh, the switches of that node's neighbours.
    pub fn within_hearing(&self, dpid: Dpid) -> Option<Vec<Dpid>> {
        let neighbours = self.links_of(self.mesh_owner(dpid)?);
        Some(
            neighbours
                .filter_map(|(id, _)| self.fleet()[&id].switch)
                .collect(),
        )
    }
}
