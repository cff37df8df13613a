//! The search for few, well-placed domains that fit their masters.

use super::group::{Group, load_steps};
use super::minimax::{Capacity, Region, excess, measure_all};
use super::partition::Partition;
use super::regroup::regroup;
use crate::election::{Measures, fits};

/// The seedings tried, times the nodes: a large group gets fewer, to bound the time.
const EFFORT: usize = 1200;
const MOST_SEEDINGS: usize = 12;
/// Rounds of growing and re-centring, first with no regard to load and then with it.
const FREE_ROUNDS: usize = 3;
const LOADED_ROUNDS: usize = 2;
/// How often added domains may fail to lessen the overload before the search ends.
const PATIENCE: usize = 2;
/// How often domains are added at all. A large star would otherwise shed its leaves one by one.
const MOST_ADDITIONS: usize = 16;

/// Domains that cover a group.
pub struct Split {
    pub regions: Vec<Region>,
    /// The load beyond the masters' capacities, in all.
    pub excess: f64,
    pub measures: Measures,
}

impl Split {
    pub fn elect(group: &Group, parts: Vec<Vec<usize>>, capacity: Capacity) -> Self {
        let elect = |members| Region::elect(group, members, capacity);
        let regions: Vec<_> = parts.into_iter().map(elect).collect();
        Self {
            excess: regions.iter().map(|it| it.excess(group)).sum(),
            measures: measure_all(group, &regions),
            regions,
        }
    }

    pub fn parts(&self) -> Vec<Vec<usize>> {
        self.regions.iter().map(|it| it.members.clone()).collect()
    }

    /// In rounded steps, of which any overload at all is one.
    pub fn overload(&self) -> f64 {
        load_steps(self.excess).max(f64::from(self.excess > 0.0))
    }

    /// The less overloaded, then the one of fewer domains, then the better placed, then `self`.
    pub fn or_better(self, other: Self) -> Self {
        let key = |it: &Self| {
            let Measures { t_max, o_avg } = it.measures;
            (it.overload(), it.regions.len(), t_max * t_max * o_avg)
        };
        if key(&other) < key(&self) {
            other
        } else {
            self
        }
    }
}

pub struct Search<'a> {
    group: &'a Group,
    may_lead: Vec<bool>,
    /// Those that may lead, greatest capacity first.
    leaders: Vec<usize>,
}

impl<'a> Search<'a> {
    /// Only nodes of at least `fitness` lead. The group must have one.
    pub fn new(group: &'a Group, fitness: u32) -> Self {
        let may_lead: Vec<_> = group.nodes.iter().map(|it| it.fitness >= fitness).collect();
        let mut leaders: Vec<_> = (0..group.len()).filter(|&it| may_lead[it]).collect();
        let capacity = |it: usize| load_steps(group.nodes[it].capacity);
        leaders.sort_by(|&a, &b| capacity(b).total_cmp(&capacity(a)));
        Self {
            group,
            may_lead,
            leaders,
        }
    }

    /// The fewest domains found to fit, or failing that the least overloaded.
    pub fn run(&self) -> Split {
        let mut best = self.with_domains(self.fewest_domains());
        let (mut masters, mut setbacks) = (self.more_masters(&best), 0);
        for _ in 0..MOST_ADDITIONS {
            let Some(more) = masters.filter(|_| setbacks < PATIENCE) else {
                break;
            };
            let grown = self.refine(more.clone());
            let next = if more.len() <= MOST_SEEDINGS {
                grown.or_better(self.with_domains(more.len()))
            } else {
                grown
            };
            masters = self.more_masters(&next);
            setbacks += usize::from(next.overload() >= best.overload());
            best = best.or_better(next);
        }
        if best.excess > 0.0 {
            let parts = regroup(self.group, &self.may_lead, &best.regions);
            best = best.or_better(self.judge(parts));
        }
        best
    }

    /// The best of several seedings of this many domains, or of as many as there are leaders.
    pub fn with_domains(&self, domains: usize) -> Split {
        let domains = domains.min(self.leaders.len());
        // The strongest nodes, wherever they are, are the likeliest to fit.
        let strongest = self.refine(self.leaders[..domains].to_vec());
        if domains == 1 || domains == self.leaders.len() {
            return strongest;
        }
        let share = self.group.rounded_loads.iter().sum::<f64>() / domains as f64;
        let is_enough = |&it: &usize| load_steps(self.capacity(it)) >= share;
        let spare = self.leaders.partition_point(is_enough).max(domains) - domains;
        let seedings = (EFFORT / self.group.len()).clamp(2, MOST_SEEDINGS);
        (0..seedings).fold(strongest, |best, seeding| {
            // A wide pool has better-placed nodes, and a narrow one leaves more room.
            let pool = &self.leaders[..domains + spare * (4 - seeding % 4) / 4];
            let seeds = self.farthest_first(pool, pool[seeding % pool.len()], domains);
            best.or_better(self.refine(self.centre_within(pool, seeds)))
        })
    }

    fn fewest_domains(&self) -> usize {
        // A node that nobody can carry needs one master all the same, and no more.
        let greatest = self.capacity(self.leaders[0]);
        let nodes = self.group.nodes.iter();
        let load: f64 = nodes.map(|it| it.load.min(greatest)).sum();
        let mut capacity = 0.0;
        let too_few = self.leaders.iter().take_while(|&&it| {
            capacity += self.capacity(it);
            !fits(load, capacity)
        });
        too_few.count() + 1
    }

    fn farthest_first(&self, pool: &[usize], first: usize, count: usize) -> Vec<usize> {
        let mut seeds = vec![first];
        let mut gaps = self.group.delays_from(first).to_vec();
        while seeds.len() < count {
            let farthest = pool.iter().min_by_key(|&&it| -gaps[it]);
            let seed = *farthest.expect("the pool holds the first seed");
            for (gap, &delay) in gaps.iter_mut().zip(self.group.delays_from(seed)) {
                *gap = delay.min(*gap);
            }
            seeds.push(seed);
        }
        seeds
    }

    /// Moves each seed to the node of the pool that is most central among those nearest to it.
    fn centre_within(&self, pool: &[usize], mut seeds: Vec<usize>) -> Vec<usize> {
        let mut is_in_pool = vec![false; self.group.len()];
        pool.iter().for_each(|&it| is_in_pool[it] = true);
        for _ in 0..FREE_ROUNDS {
            let partition = Partition::grow(self.group, seeds);
            seeds = self.recentre(&partition, |_, node| is_in_pool[node]);
            if seeds == partition.masters {
                break;
            }
        }
        seeds
    }

    fn refine(&self, mut masters: Vec<usize>) -> Split {
        let mut results = Vec::new();
        for _ in 0..LOADED_ROUNDS {
            let mut partition = Partition::grow(self.group, masters);
            partition.shed();
            partition.tidy();
            masters = self.recentre(&partition, |domain, node| {
                let excess = excess(partition.loads[domain], self.capacity(node));
                self.may_lead[node] && excess <= partition.excess(domain)
            });
            results.push(self.judge(partition.members));
            if masters == partition.masters {
                break;
            }
        }
        let best = results.into_iter().reduce(Split::or_better);
        best.expect("there is at least one round")
    }

    /// Each domain's most central member of those allowed, among which its master always counts.
    fn recentre(&self, partition: &Partition, allow: impl Fn(usize, usize) -> bool) -> Vec<usize> {
        let centre = |(domain, members): (usize, &Vec<usize>)| {
            let key = |node: usize| {
                let delays = self.group.delays_from(node);
                let squares = members
                    .iter()
                    .map(|&it| delays[it] as f64)
                    .map(|it| it * it);
                (squares.sum::<f64>(), -load_steps(self.capacity(node)), node)
            };
            let allowed = members.iter().filter(|&&node| allow(domain, node));
            let first = key(partition.masters[domain]);
            let keys = allowed.map(|&node| key(node));
            let (.., node) = keys.fold(first, |best, next| if next < best { next } else { best });
            node
        };
        partition.members.iter().enumerate().map(centre).collect()
    }

    /// A split whose excess is what the nodes that may lead would leave.
    fn judge(&self, parts: Vec<Vec<usize>>) -> Split {
        let mut split = Split::elect(self.group, parts, Capacity::Binding);
        for region in &mut split.regions {
            if !self.may_lead[region.master] {
                let leaders = region.members.iter().filter(|&&it| self.may_lead[it]);
                let strongest =
                    leaders.min_by(|&&a, &&b| self.capacity(b).total_cmp(&self.capacity(a)));
                region.master = *strongest.expect("each domain grew from a leader");
            }
        }
        split.excess = split.regions.iter().map(|it| it.excess(self.group)).sum();
        split
    }

    /// The split's masters and enough more to carry its excess, from the most overloaded domains.
    /// `None` if no overloaded domain has another leader.
    fn more_masters(&self, split: &Split) -> Option<Vec<usize>> {
        let mut helpers: Vec<_> = (split.regions.iter())
            .filter_map(|region| {
                let excess = Some(region.excess(self.group)).filter(|&it| it > 0.0)?;
                let is_other = |it: &usize| *it != region.master && region.members.contains(it);
                let helper = self.leaders.iter().copied().find(is_other)?;
                Some((excess.min(self.capacity(helper)), helper))
            })
            .collect();
        helpers.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        let mut unserved: f64 = helpers.iter().map(|(excess, _)| excess).sum();
        let mut masters: Vec<_> = split.regions.iter().map(|it| it.master).collect();
        for (_, helper) in helpers {
            if unserved > 0.0 {
                unserved -= self.capacity(helper);
                masters.push(helper);
            }
        }
        (masters.len() > split.regions.len()).then_some(masters)
    }

    fn capacity(&self, node: usize) -> f64 {
        self.group.nodes[node].capacity
    }
}
