//! Connected domains round given masters, and the moves that improve them.

use super::group::{Group, load_steps};
use super::minimax::excess;

const NO_DOMAIN: usize = usize::MAX;
/// The most domains that load is passed through. Where nothing fits, it would go round for ever.
const LONGEST_CHAIN: usize = 8;

pub struct Partition<'a> {
    group: &'a Group,
    pub masters: Vec<usize>,
    pub members: Vec<Vec<usize>>,
    pub loads: Vec<f64>,
    domain_of: Vec<usize>,
    /// For each domain, how many of its members each node has a link to.
    contacts: Vec<Vec<u16>>,
}

impl<'a> Partition<'a> {
    /// Each node joins the nearest master, and of equally near ones the least full. Nodes join
    /// outwards from the masters, each next to a member, so every domain is connected.
    pub fn grow(group: &'a Group, masters: Vec<usize>) -> Self {
        let domains = masters.len();
        let mut partition = Self {
            group,
            members: vec![Vec::new(); domains],
            loads: vec![0.0; domains],
            domain_of: vec![NO_DOMAIN; group.len()],
            contacts: vec![vec![0; group.len()]; domains],
            masters,
        };
        let mut outwards: Vec<_> = (0..group.len()).map(|node| (i64::MAX, node)).collect();
        for domain in 0..domains {
            let master = partition.masters[domain];
            partition.join(master, domain);
            for ((nearest, _), &delay) in outwards.iter_mut().zip(group.delays_from(master)) {
                *nearest = delay.min(*nearest);
            }
        }
        outwards.sort_unstable();
        for &(nearest, node) in &outwards[domains..] {
            let options = (0..domains)
                .filter(|&it| partition.delay(node, it) == nearest && partition.touches(node, it));
            let domain = options
                .min_by(|&a, &b| partition.fullness(a).total_cmp(&partition.fullness(b)))
                .expect("the next node towards the nearest master has joined one as near");
            partition.join(node, domain);
        }
        partition
    }

    pub fn excess(&self, domain: usize) -> f64 {
        excess(self.loads[domain], self.capacity(domain))
    }

    /// Moves boundary nodes out of overloaded domains. Load runs downhill: a domain with no room
    /// next door raises itself above its lowest neighbour, which must pass the load on in turn.
    pub fn shed(&mut self) {
        let domains = self.masters.len();
        let mut heights = vec![0_u32; domains];
        let mut is_stuck = vec![false; domains];
        for _ in 0..self.group.len() {
            let overloaded = (0..domains).filter(|&it| !is_stuck[it] && self.excess(it) > 0.0);
            let Some(from) = overloaded.max_by_key(|&it| heights[it]) else {
                return;
            };
            match self.cheapest_move(from, &heights) {
                Some((height, node, to)) if height as usize <= domains.min(LONGEST_CHAIN) => {
                    heights[from] = heights[from].max(height);
                    self.leave(node);
                    self.join(node, to);
                }
                _ => is_stuck[from] = true,
            }
        }
    }

    /// Moves boundary nodes to nearer masters that have room.
    pub fn tidy(&mut self) {
        for node in 0..self.group.len() {
            let present = self.delay(node, self.domain_of[node]);
            let nearer = (0..self.masters.len()).filter(|&to| {
                self.delay(node, to) < present && self.touches(node, to) && self.has_room(node, to)
            });
            if let Some(to) = nearer.min_by_key(|&to| self.delay(node, to))
                && self.can_leave(node)
            {
                self.leave(node);
                self.join(node, to);
            }
        }
    }

    /// The height that `from` needs for the move, the node, and where it goes.
    fn cheapest_move(&self, from: usize, heights: &[u32]) -> Option<(u32, usize, usize)> {
        let mut moves = Vec::new();
        for &node in &self.members[from] {
            let load = self.group.nodes[node].load;
            if node == self.masters[from] || load <= 0.0 {
                continue;
            }
            let present = self.delay(node, from) as f64;
            for to in (0..heights.len()).filter(|&to| to != from && self.touches(node, to)) {
                if load + self.group.nodes[self.masters[to]].load > self.capacity(to) {
                    continue;
                }
                let height = if self.has_room(node, to) {
                    0
                } else {
                    heights[to] + 1
                };
                // Squared, since Tmax counts the farthest node as much as all the others together.
                let delay = self.delay(node, to) as f64;
                let cost = (delay * delay - present * present) as i64;
                moves.push((height, cost, node, to));
            }
        }
        while let Some(&(height, _, node, to)) = moves.iter().min() {
            if self.can_leave(node) {
                return Some((height, node, to));
            }
            moves.retain(|&(_, _, other, _)| other != node);
        }
        None
    }

    fn delay(&self, node: usize, domain: usize) -> i64 {
        self.group.delays_from(self.masters[domain])[node]
    }

    fn capacity(&self, domain: usize) -> f64 {
        self.group.nodes[self.masters[domain]].capacity
    }

    fn fullness(&self, domain: usize) -> f64 {
        let members = self.members[domain].iter();
        let load: f64 = members.map(|&it| self.group.rounded_loads[it]).sum();
        load / load_steps(self.capacity(domain)).max(1.0)
    }

    fn touches(&self, node: usize, domain: usize) -> bool {
        self.contacts[domain][node] > 0
    }

    fn has_room(&self, node: usize, domain: usize) -> bool {
        let load = self.loads[domain] + self.group.nodes[node].load;
        excess(load, self.capacity(domain)) == 0.0
    }

    fn can_leave(&self, node: usize) -> bool {
        let domain = self.domain_of[node];
        let rest = self.members[domain].iter().copied();
        self.contacts[domain][node] == 1 || self.group.is_connected(rest.filter(|&it| it != node))
    }

    fn join(&mut self, node: usize, domain: usize) {
        self.domain_of[node] = domain;
        self.members[domain].push(node);
        self.loads[domain] += self.group.nodes[node].load;
        for neighbour in self.group.neighbours(node) {
            self.contacts[domain][neighbour] += 1;
        }
    }

    fn leave(&mut self, node: usize) {
        let domain = self.domain_of[node];
        self.members[domain].retain(|&it| it != node);
        self.loads[domain] -= self.group.nodes[node].load;
        for neighbour in self.group.neighbours(node) {
            self.contacts[domain][neighbour] -= 1;
        }
    }
}
