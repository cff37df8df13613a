//! Networks to run drills on: generated, or read from GraphML.

mod graphml;

use std::collections::BTreeSet;
use std::time::Duration;

use petgraph::unionfind::UnionFind;

pub use graphml::GraphmlError;

/// The most that the simulator takes, and so the most that a file may have.
pub const MOST_NODES: usize = 500;

/// The delay of a link when nothing says how long it is.
pub const DEFAULT_DELAY: Duration = Duration::from_millis(1);

/// An undirected network with no self-loop and at most one link between two nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Topology {
    pub nodes: Vec<Node>,
    /// In order of their ends.
    pub links: Vec<Link>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// Unique in its topology.
    pub name: String,
    pub coordinates: Option<Coordinates>,
}

/// A place on the Earth, in degrees.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Coordinates {
    pub latitude: f64,
    pub longitude: f64,
}

/// A link between two indices into [`Topology::nodes`], of which `a` is the lower.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub a: usize,
    pub b: usize,
    /// One way.
    pub delay: Duration,
}

impl Topology {
    pub fn line(nodes: usize) -> Self {
        Self::generate(nodes, (1..nodes).map(|node| (node - 1, node)))
    }

    pub fn full_mesh(nodes: usize) -> Self {
        Self::generate(nodes, (0..nodes).flat_map(|b| (0..b).map(move |a| (a, b))))
    }

    /// A ring, with a chord across it from every other node of its first half. From three nodes
    /// up it has loops, and stays connected without any one node or link.
    pub fn ring_with_chords(nodes: usize) -> Self {
        let half = nodes / 2;
        let ring = (0..nodes).map(|node| (node, (node + 1) % nodes));
        let chords = (0..half).step_by(2).map(|node| (node, node + half));
        Self::generate(nodes, ring.chain(chords))
    }

    fn generate(nodes: usize, edges: impl Iterator<Item = (usize, usize)>) -> Self {
        let link = |(a, b)| Link {
            a,
            b,
            delay: DEFAULT_DELAY,
        };
        Self::numbered(nodes, distinct_pairs(edges).into_iter().map(link).collect())
    }

    /// Names the nodes s1, s2 and so on, as Mininet names switches.
    pub(super) fn numbered(nodes: usize, links: Vec<Link>) -> Self {
        let node = |number| Node {
            name: format!("s{number}"),
            coordinates: None,
        };
        Self {
            nodes: (1..=nodes).map(node).collect(),
            links,
        }
    }

    /// The nodes one link away from `node`, in order.
    pub fn neighbours(&self, node: usize) -> Vec<usize> {
        let touching = self
            .links
            .iter()
            .filter(|link| link.a == node || link.b == node);
        touching
            .map(|link| if link.a == node { link.b } else { link.a })
            .collect()
    }

    /// The groups of nodes that can reach each other, in order of their first nodes.
    pub fn components(&self) -> Vec<Vec<usize>> {
        let mut sets = UnionFind::new(self.nodes.len());
        for link in &self.links {
            sets.union(link.a, link.b);
        }
        let mut components = vec![Vec::new(); self.nodes.len()];
        for (node, root) in sets.into_labeling().into_iter().enumerate() {
            components[root].push(node);
        }
        components.retain(|component| !component.is_empty());
        components.sort();
        components
    }
}

impl Coordinates {
    /// How long light in fibre takes along the great circle.
    pub fn delay_to(self, other: Self) -> Duration {
        const EARTH_RADIUS_KM: f64 = 6371.0;
        const KM_PER_SECOND: f64 = 200_000.0;

        let haversine = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
        let narrowing = self.latitude.to_radians().cos() * other.latitude.to_radians().cos();
        let of_angle = haversine(other.latitude - self.latitude)
            + narrowing * haversine(other.longitude - self.longitude);
        let angle = 2.0 * of_angle.clamp(0.0, 1.0).sqrt().asin();
        Duration::from_secs_f64(angle * EARTH_RADIUS_KM / KM_PER_SECOND)
    }
}

/// Each pair once, lower end first, without self-loops.
fn distinct_pairs(edges: impl IntoIterator<Item = (usize, usize)>) -> BTreeSet<(usize, usize)> {
    edges
        .into_iter()
        .filter(|(a, b)| a != b)
        .map(|(a, b)| (a.min(b), a.max(b)))
        .collect()
}
