//! Moving masters on purpose: to relieve an overload, to follow the network, or on request.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use tracing::info;

use super::Cluster;
use super::electorate::unfit;
use super::merge::HEADROOM;
use super::profile::Profile;
use super::reigning::Reigning;
use super::role::Role;
use super::settings::Lead;
use super::standing::{Reign, number};
use crate::election::{
    Domain, Election, Graph, Measures, Node, NodeId, best_master, fits, optimal,
};
use crate::wire::peer::proto::relay::Content;

const FIRST_REVIEW: Duration = Duration::from_millis(200);
const REVIEW_PERIOD: Duration = Duration::from_secs(1);
/// The reviews in a row that must find an overload, a more willing node or a better placed one.
const OVERLOAD_REVIEWS: u32 = 2;
const LEAD_REVIEWS: u32 = 3;
const PLACEMENT_REVIEWS: u32 = 10;
/// The reviews that are skipped after one that could not lessen an overload.
const FUTILE_REVIEWS: u32 = 5;
/// How long a master that a person chose stays, unless it fails or is overloaded.
const BY_HAND: Duration = Duration::from_secs(600);
/// A move must shrink a measure, or an overload, to this share of itself.
const CLEAR_GAIN: f64 = 0.8;
/// A smaller gain in Tmax, in milliseconds, may be noise.
const CLEAR_DELAY: f64 = 1.0;
const MOST_HEIRS: usize = 4;
/// Two nodes may be placed so alike that noise decides, and each new heir dials every switch.
const HEIR_LIFE: Duration = Duration::from_secs(10);

/// Why a node cannot be handed the domain.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum HandoverError {
    #[error("this node has no link to a master at the moment")]
    NoMaster,
    #[error("no other node of this domain can be master")]
    NoCandidate,
    #[error("node {0} is not a reachable member of this domain")]
    NotMember(NodeId),
    #[error("node {0} has lead = \"never\"")]
    Unwilling(NodeId),
    #[error("node {0}'s relayed controller is not ready")]
    Unable(NodeId),
    #[error("node {0} does not reach all of the master's switches")]
    OutOfReach(NodeId),
    #[error("node {0} lacks the capacity for this domain's load")]
    TooSmall(NodeId),
}

/// The masters that are over their capacities, and by how much in all.
#[derive(Clone, Copy, Debug)]
struct Overload {
    masters: usize,
    excess: f64,
}

impl Overload {
    fn of(excesses: impl Iterator<Item = f64>) -> Self {
        let over: Vec<_> = excesses.filter(|&it| !fits(it, 0.0)).collect();
        Self {
            masters: over.len(),
            excess: over.iter().sum(),
        }
    }

    /// Counting masters too keeps one overload that nothing can mend from hiding the rest.
    fn is_clearly_less(self, other: Self) -> bool {
        self.excess <= other.excess * CLEAR_GAIN
            || self.masters < other.masters && self.excess < other.excess
    }
}

#[derive(Debug)]
pub struct Planner {
    next_review: Instant,
    stay_until: Instant,
    /// How many reviews in a row have found an overload, and a reason to hand over.
    overloaded: u32,
    misplaced: u32,
    /// The node that the last review found better.
    better: Option<NodeId>,
    /// When each was last expected to succeed this master.
    heirs: BTreeMap<NodeId, Instant>,
}

impl Planner {
    pub fn new(now: Instant, by_hand: bool) -> Self {
        Self {
            next_review: now + FIRST_REVIEW,
            stay_until: now + BY_HAND * u32::from(by_hand),
            overloaded: 0,
            misplaced: 0,
            better: None,
            heirs: BTreeMap::new(),
        }
    }

    pub fn deadline(&self) -> Instant {
        self.next_review
    }
}

impl Cluster {
    pub(super) fn step_planning(&mut self, now: Instant) {
        let (own, stay_until) = match &self.role {
            Role::Master(it) if now >= it.planner.next_review => (it.reign, it.planner.stay_until),
            _ => return,
        };
        self.name_heirs(now, own);
        let better = self.better_master(own).filter(|_| now >= stay_until);
        // One master plans for all, since the room may be in another domain.
        let is_first = self
            .directory
            .masters()
            .next()
            .is_some_and(|(it, _)| it == own);
        let is_overloaded = is_first && self.overload().masters > 0;

        let Role::Master(reigning) = &mut self.role else {
            return;
        };
        let planner = &mut reigning.planner;
        planner.next_review = now + REVIEW_PERIOD;
        planner.overloaded = (planner.overloaded + 1) * u32::from(is_overloaded);
        let heir = better.map(|(id, _)| id);
        let is_same = std::mem::replace(&mut planner.better, heir) == heir;
        planner.misplaced = planner.misplaced * u32::from(is_same) + 1;
        let misplaced = planner.misplaced;
        if planner.overloaded % FUTILE_REVIEWS == OVERLOAD_REVIEWS {
            self.relieve_overload(now);
        } else if let Some((heir, _)) = better.filter(|&(_, reviews)| misplaced >= reviews) {
            info!("node {heir} is the better master: handing over");
            self.appoint(now, own, heir, false);
        }
    }

    /// Names the winners of the election that this master's death would cause.
    fn name_heirs(&mut self, now: Instant, own: Reign) {
        if self.directory.dialable().is_empty() {
            return;
        }
        let members = self.directory.members(own);
        let survives = |id| id != self.id && members.contains(&id);
        let domains = self
            .election
            .run(&self.directory.graph(Some(self.id), survives));
        let Role::Master(Reigning { planner, .. }) = &mut self.role else {
            return;
        };
        planner
            .heirs
            .retain(|id, named_at| members.contains(id) && now < *named_at + HEIR_LIFE);
        planner
            .heirs
            .extend(domains.iter().map(|it| (it.master, now)));
        let mut heirs: Vec<_> = planner.heirs.keys().copied().collect();
        heirs.sort_by_key(|id| std::cmp::Reverse(planner.heirs[id]));
        let heirs = heirs.into_iter().take(MOST_HEIRS).collect();
        if self.profile.heirs != heirs {
            self.profile.heirs = heirs;
            self.profile_changed(now);
        }
    }

    fn overload(&self) -> Overload {
        let masters = self.directory.masters();
        Overload::of(masters.map(|(_, it)| (self.directory.carried(it) - it.capacity) / 1e3))
    }

    fn relieve_overload(&mut self, now: Instant) {
        let mut graph = self
            .directory
            .graph(None, |id| self.directory.is_staying(id));
        // Room is of no use on a node that misses the switches.
        let held = || {
            self.directory
                .masters()
                .flat_map(|(_, it)| &it.holdings.held)
        };
        for node in graph.nodes().copied().collect::<Vec<_>>() {
            let reaches =
                |it: &Profile| held().all(|&dpid| self.directory.could_reach(&it.holdings, dpid));
            if !self.directory.profile(node.id).is_some_and(reaches) {
                graph.add_node(unfit(node));
            }
        }
        let overload = |domains: &[Domain]| {
            let over = |it: &Domain| {
                let capacity = graph.node(it.master).map_or(0.0, |node| node.capacity);
                graph.load_of(it.members.iter().copied()) - capacity
            };
            Overload::of(domains.iter().map(over))
        };
        // With room to spare if that can be had, so that the next small rise moves nothing.
        let mut plan = self.election.run(&with_headroom(&graph, None));
        if overload(&plan).masters > 0 {
            plan = optimal(&graph);
        }
        if !overload(&plan).is_clearly_less(self.overload()) {
            return;
        }
        info!(
            domains = plan.len(),
            "a master is overloaded: sharing the nodes out afresh"
        );
        let reigns: Vec<_> = self.directory.masters().map(|(reign, _)| reign).collect();
        for Domain { master, members } in plan {
            let reign = reigns.iter().copied().find(|reign| reign.master == master);
            let reign = reign.unwrap_or_else(|| self.next_reign(master));
            self.decree(now, reign, members, None, false);
        }
    }

    /// A domain's graph, in which a node that could not be handed it has no fitness.
    fn candidates(&self, reign: Reign) -> Graph {
        let members = self.directory.members(reign);
        let mut graph = self.directory.graph(None, |id| members.contains(&id));
        for &node in &graph.nodes().copied().collect::<Vec<_>>() {
            let is_able = node.id == reign.master || self.check_heir(reign, node.id).is_ok();
            let fitness = u32::from(is_able) * (self.directory.lead(node.id) as u32 + 1);
            graph.add_node(Node { fitness, ..node });
        }
        with_headroom(&graph, Some(reign.master))
    }

    /// A node that should be master instead, and for how many reviews that must stay so.
    fn better_master(&self, own: Reign) -> Option<(NodeId, u32)> {
        let graph = self.candidates(own);
        let best = *graph.node(best_master(&graph)?)?;
        let current = *graph.node(self.id)?;
        let load = graph.load_of(graph.nodes().map(|it| it.id));
        if best.id == self.id || best.fitness < current.fitness || !fits(load, best.capacity) {
            return None;
        }
        if best.fitness > current.fitness {
            return Some((best.id, LEAD_REVIEWS));
        }
        let is_due =
            self.election == Election::Optimal && is_clearly_better(&graph, best.id, self.id);
        is_due.then_some((best.id, PLACEMENT_REVIEWS))
    }

    fn check_heir(&self, reign: Reign, id: NodeId) -> Result<(), HandoverError> {
        let directory = &self.directory;
        let master = directory
            .profile(reign.master)
            .ok_or(HandoverError::NoMaster)?;
        let is_member = directory.is_reachable(id) && directory.reign_of(id) == Some(reign);
        let heir = directory.profile(id).filter(|it| is_member && !it.leaving);
        let heir = heir.ok_or(HandoverError::NotMember(id))?;
        let mut switches = master.holdings.held.iter();
        if heir.unable {
            Err(HandoverError::Unable(id))
        } else if directory.lead(id) == Lead::Never {
            Err(HandoverError::Unwilling(id))
        } else if !switches.all(|&dpid| directory.could_reach(&heir.holdings, dpid)) {
            Err(HandoverError::OutOfReach(id))
        } else {
            Ok(())
        }
    }

    /// Has this node's master hand over, to the best other node if none is named. Yields the heir.
    pub fn hand_over(&mut self, now: Instant, to: Option<NodeId>) -> Result<NodeId, HandoverError> {
        let reign = self
            .live_reign()
            .filter(|it| self.directory.is_reachable(it.master));
        let reign = reign.ok_or(HandoverError::NoMaster)?;
        let heir = to
            .or_else(|| self.best_heir(reign))
            .ok_or(HandoverError::NoCandidate)?;
        if heir != reign.master {
            self.check_heir(reign, heir)?;
        }
        let capacity = |id| self.directory.profile(id).map_or(0.0, |it| it.capacity);
        let load = self.directory.load_of(&self.directory.members(reign));
        if capacity(heir) < load.min(capacity(reign.master)) {
            return Err(HandoverError::TooSmall(heir));
        }
        match &mut self.role {
            Role::Master(it) if heir == self.id => it.planner.stay_until = now + BY_HAND,
            Role::Master(_) => {
                info!("handing over to node {heir}, as asked");
                self.appoint(now, reign, heir, true);
            }
            _ => self.send(now, reign.master, Content::Handover(number(heir))),
        }
        Ok(heir)
    }

    /// Hands over at once, if this node is master and another can be.
    pub fn abdicate(&mut self, now: Instant) {
        let own = self.live_reign().filter(|it| it.master == self.id);
        if let Some((own, heir)) = own.and_then(|it| Some((it, self.best_heir(it)?))) {
            info!("handing over to node {heir}, whose controller is ready");
            self.appoint(now, own, heir, false);
        }
    }

    fn best_heir(&self, reign: Reign) -> Option<NodeId> {
        let mut graph = self.candidates(reign);
        let master = *graph.node(reign.master)?;
        graph.add_node(unfit(master));
        best_master(&graph).filter(|&id| graph.node(id).is_some_and(|it| it.fitness > 0))
    }

    fn appoint(&mut self, now: Instant, own: Reign, heir: NodeId, by_hand: bool) {
        let reign = self.next_reign(heir);
        self.decree(now, reign, self.directory.members(own), Some(own), by_hand);
    }
}

/// The graph with a margin taken off each capacity, `except` that of the present master.
fn with_headroom(graph: &Graph, except: Option<NodeId>) -> Graph {
    let mut margined = graph.clone();
    for &node in graph.nodes().filter(|it| Some(it.id) != except) {
        let capacity = node.capacity * HEADROOM;
        margined.add_node(Node { capacity, ..node });
    }
    margined
}

/// Whether a candidate is so much better placed that a move pays. On one flat network no node is,
/// whatever the loads and the noise in the delays.
fn is_clearly_better(graph: &Graph, candidate: NodeId, master: NodeId) -> bool {
    let members: BTreeSet<_> = graph.nodes().map(|it| it.id).collect();
    let measure = |master| {
        let members = members.clone();
        Measures::of(graph, &[Domain { master, members }])
    };
    let radius = |id| graph.hops_from(id).into_values().max();
    let (new, old) = (measure(candidate), measure(master));
    let nearer = new.t_max <= old.t_max * CLEAR_GAIN
        && (old.t_max - new.t_max >= CLEAR_DELAY || radius(candidate) < radius(master));
    // Oavg is a mean over the followers, so this is the hops that the mean PACKET_IN is spared.
    let spared = (old.o_avg - new.o_avg) * (members.len() - 1) as f64
        / graph.load_of(members.iter().copied());
    let lighter =
        new.o_avg <= old.o_avg * CLEAR_GAIN && spared > 1.01 && new.t_max <= old.t_max / CLEAR_GAIN;
    nearer || lighter
}
