//! The roles of a node, and every change between them.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::dcne::{Electorate, Walker};
use super::following::{Following, Loss, Reason};
use super::merge::{Extent, absorber, yields_unheard};
use super::standing::{Announcement, Reign, Stance, Standing};
use super::{Cluster, Event};
use crate::election::{NodeId, fits};
use crate::wire::peer::proto::notice::Kind;

/// How long a starting node waits for neighbours that do not answer, before it elects without them.
const STARTUP_GRACE: Duration = Duration::from_millis(500);
/// How long a winner disregards what its predecessor last said. By then links show the truth.
const SUCCESSION: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub enum Role {
    Lost(Lost),
    Follower(Following),
    Master(Reigning),
    /// Shutting down, and serving its switches until a successor takes them.
    Leaving,
}

#[derive(Debug)]
pub struct Lost {
    pub since: Instant,
    loss: Option<Loss>,
    pub(super) walker: Walker,
    /// Until then the node listens for a master, and starts no election.
    pub(super) listen_until: Option<Instant>,
    next_search: Instant,
}

#[derive(Debug)]
pub struct Reigning {
    pub reign: Reign,
    pub since: Instant,
    pub predecessor: Option<Reign>,
    /// The predecessor, for as long as there is no sign that it lives.
    outlived: Option<Loss>,
    /// The master that should take this domain, and when to give way to it.
    yielding: Option<(Reign, Instant)>,
    /// The directory's revision when that was worked out.
    reviewed: u64,
    seceded: bool,
}

impl Lost {
    pub(super) fn new(now: Instant, loss: Option<Loss>, listen: Duration) -> Self {
        Self {
            since: now,
            loss,
            walker: Walker::default(),
            listen_until: Some(now + listen),
            next_search: now,
        }
    }

    /// The loss, unless there is no reason to doubt that master.
    pub fn suspect(&self) -> Option<Loss> {
        self.loss.filter(|loss| loss.reason != Reason::Abandoned)
    }
}

impl Reigning {
    /// The lost master whose switches this one may take without waiting.
    pub fn outlived(&self) -> Option<Reign> {
        self.outlived.map(|loss| loss.reign)
    }
}

impl Cluster {
    /// What this node tells its neighbours of itself.
    pub fn standing(&self, now: Instant) -> Standing {
        let standing = match &self.role {
            Role::Lost(lost) => Standing {
                reign: lost.suspect().map(|loss| loss.reign),
                gone: lost.loss.is_some_and(|loss| loss.reason == Reason::Gone),
                ..Standing::default()
            },
            Role::Follower(following) => following.standing(now),
            Role::Master(reigning) => Standing {
                stance: Stance::Master,
                reign: Some(reigning.reign),
                predecessor: reigning.predecessor,
                // Zero would mean no beat.
                beat: self.neighbours.uptime(now) + Duration::from_micros(1),
                ..Standing::default()
            },
            Role::Leaving => Standing {
                stance: Stance::Leaving,
                reign: self.profile.reign,
                ..Standing::default()
            },
        };
        Standing {
            digest: self.store.digest(),
            ..standing
        }
    }

    /// Acts on a standing from a neighbour, or on a master's from a switch.
    pub(super) fn hear(&mut self, now: Instant, from: Option<NodeId>, standing: &Standing) {
        self.term = self.term.max(standing.reign.map_or(0, |reign| reign.term));
        match &mut self.role {
            Role::Lost(lost) => {
                let loss = lost.loss;
                if let Some(reign) = self.joinable(loss, standing) {
                    let timing = self.timing.at_least(standing.interval);
                    let following = Following::new(now, reign, standing.predecessor, timing);
                    self.follow(now, following, false);
                    self.hear_as_follower(now, from, standing);
                }
            }
            Role::Follower(_) => self.hear_as_follower(now, from, standing),
            Role::Master(reigning) => {
                reigning.outlived = reigning.outlived.filter(|it| !it.is_refuted_by(standing));
            }
            Role::Leaving => {}
        }
    }

    fn hear_as_follower(&mut self, now: Instant, from: Option<NodeId>, standing: &Standing) {
        let Role::Follower(following) = &mut self.role else {
            return;
        };
        let Reign { master, .. } = following.reign;
        let link = from.and_then(|id| Some((id, self.neighbours.link(id)?.timing())));
        let about_master = standing.reign == Some(following.reign);
        let from_upstream = from.is_some() && from == following.upstream;

        if from == Some(master) && about_master && standing.stance == Stance::Leaving {
            return self.lose(now, Reason::Gone);
        }
        if from == Some(master) && !about_master && following.has_heard() {
            return self.lose(now, Reason::Abandoned);
        }
        // Another node's proof counts only where this one has no link of its own to judge by.
        if from_upstream && about_master && standing.gone && !self.neighbours.is_up(master) {
            return self.lose(now, Reason::Gone);
        }
        let newer = match link {
            Some((id, timing)) => following.hear_neighbour(now, id, standing, timing, self.id),
            None => following.hear_witness(now, standing),
        };
        self.has_new_beat |= newer;
    }

    /// The reign in a standing, if a node that has suffered this loss should follow it.
    fn joinable(&self, loss: Option<Loss>, standing: &Standing) -> Option<Reign> {
        let reign = standing.live_reign().filter(|it| it.master != self.id)?;
        let fresh = standing.age < self.timing.at_least(standing.interval).patience();
        let welcome = match loss {
            Some(loss) if loss.reign == reign => loss.is_refuted_by(standing),
            // The lost master's switches need an election, unless there has been one.
            Some(loss) if loss.reason != Reason::Abandoned => {
                let succeeded = standing.predecessor == Some(loss.reign)
                    || self.directory.is_succeeded(loss.reign);
                succeeded && self.has_room(reign)
            }
            _ => self.has_room(reign),
        };
        (fresh && !standing.beat.is_zero() && welcome).then_some(reign)
    }

    fn has_room(&self, reign: Reign) -> bool {
        let Some(master) = self.directory.profile(reign.master) else {
            return true;
        };
        let own = self.directory.load(self.id);
        let members = self.directory.members(reign).into_iter();
        let others = members.filter(|&id| id != self.id);
        let load: f64 = others.map(|id| self.directory.load(id)).sum();
        own == 0.0 || fits(load + own, master.capacity)
    }

    /// Does what the role calls for at this time.
    pub(super) fn step_role(&mut self, now: Instant) {
        if let Role::Follower(following) = &mut self.role {
            following.upstream = following.upstream.filter(|&id| self.neighbours.is_up(id));
            if now >= following.expiry() {
                let reason = following.timeout_reason();
                self.lose(now, reason);
            } else if following.search_is_due(now) {
                self.neighbours.up_mut().for_each(|link| link.ask(now));
            }
        }
        self.step_election(now);
        self.step_reign(now);
    }

    fn step_election(&mut self, now: Instant) {
        let Role::Lost(lost) = &mut self.role else {
            return;
        };
        if now >= lost.next_search {
            lost.next_search = now + self.timing.echo_interval;
            self.neighbours.up_mut().for_each(|link| link.ask(now));
        }
        lost.listen_until = lost.listen_until.filter(|&until| now < until);
        let has_met_all = self.neighbours.all_up() || self.neighbours.uptime(now) >= STARTUP_GRACE;
        let ready = lost.listen_until.is_none() && (has_met_all || lost.loss.is_some());
        let predecessor = lost.suspect().map(|loss| loss.reign);
        let mut electorate = Electorate {
            id: self.id,
            lost: predecessor,
            timing: self.timing,
            directory: &self.directory,
            neighbours: &mut self.neighbours,
        };
        if let Some(domain) = lost.walker.step(now, ready, &mut electorate) {
            let announcement = Announcement {
                reign: self.next_reign(domain.master),
                members: domain.members,
                predecessor,
                decreed: false,
            };
            self.spread(now, &announcement, BTreeSet::new());
        }
    }

    fn step_reign(&mut self, now: Instant) {
        let Role::Master(reigning) = &mut self.role else {
            return;
        };
        let outlived = reigning.outlived;
        reigning.outlived = outlived.filter(|_| now < reigning.since + SUCCESSION);
        let revision = self.directory.revision();
        if reigning.reviewed != revision || outlived.is_some() != reigning.outlived.is_some() {
            reigning.reviewed = revision;
            let other = absorber(&self.directory, reigning.reign, reigning.outlived());
            if other != reigning.yielding.map(|(other, _)| other) {
                // Records lag, most of all just after two groups meet.
                let patience = || self.timing.timeout() + self.directory.span() * 2;
                reigning.yielding = other.map(|other| (other, now + patience()));
            }
        }
        if let Some((other, _)) = reigning.yielding.filter(|&(_, at)| now >= at) {
            let own = reigning.reign;
            self.give_way(now, own, other);
        }
    }

    pub(super) fn role_deadline(&self) -> Option<Instant> {
        match &self.role {
            Role::Lost(lost) => [
                Some(lost.next_search),
                lost.listen_until,
                lost.walker.deadline(),
            ]
            .into_iter()
            .flatten()
            .min(),
            Role::Follower(following) => Some(following.deadline()),
            Role::Master(reigning) => reigning.yielding.map(|(_, at)| at),
            Role::Leaving => None,
        }
    }

    fn next_reign(&mut self, master: NodeId) -> Reign {
        self.term = self.term.max(self.directory.highest_term()) + 1;
        Reign {
            term: self.term,
            master,
        }
    }

    /// Takes a master's heartbeat from a switch. True if this node gave way to that master.
    pub fn witness(
        &mut self,
        now: Instant,
        standing: &Standing,
        hold: Duration,
        extent: Extent,
    ) -> bool {
        let was_sparse = match &self.role {
            Role::Follower(following) => following.is_sparse(now),
            _ => true,
        };
        self.hear(now, None, standing);
        let gave_way = self.meet_unheard(now, standing, extent);
        // A master that does not know of this node sends it only slow heartbeats.
        if let Role::Follower(following) = &mut self.role
            && was_sparse
            && Some(following.reign) == standing.live_reign()
            && following.upstream.is_none()
        {
            following.allow(now, hold);
        }
        gave_way
    }

    fn meet_unheard(&mut self, now: Instant, standing: &Standing, extent: Extent) -> bool {
        let (Role::Master(reigning), Some(other)) = (&self.role, standing.live_reign()) else {
            return false;
        };
        let own = reigning.reign;
        let is_due = now >= reigning.since + self.timing.timeout()
            // It was for want of that master that this one seceded.
&& (!reigning.seceded || self.profile.holdings.held.is_empty())
&& yields_unheard(&self.directory, own, other, extent);
        if is_due {
            self.give_way(now, own, other);
        }
        is_due
    }

    /// Sends this master's whole domain over to another master.
    fn give_way(&mut self, now: Instant, own: Reign, other: Reign) {
        info!("giving way to master {}", other.master);
        let announcement = Announcement {
            reign: other,
            members: self.directory.members(own),
            predecessor: Some(own),
            decreed: true,
        };
        self.spread(now, &announcement, BTreeSet::new());
    }

    /// Passes an announcement on to the neighbours that are not `covered`, and obeys it.
    pub(super) fn spread(
        &mut self,
        now: Instant,
        announcement: &Announcement,
        mut covered: BTreeSet<NodeId>,
    ) {
        let span = self.directory.span();
        let expiry = now + self.timing.timeout() * 2 + span * 2;
        if !self.directory.note(announcement, expiry) {
            return;
        }
        self.term = self.term.max(announcement.reign.term);
        let is_member = announcement.members.contains(&self.id);
        let in_predecessor = self.standing(now).reign == announcement.predecessor;
        if is_member || in_predecessor || matches!(self.role, Role::Lost(_)) {
            let recipients = self.neighbours.cover(&mut covered);
            let notice = announcement.encode(&covered);
            for id in recipients {
                let link = self.neighbours.link_mut(id).expect("it was just listed");
                link.notify(now, Kind::Announcement(notice.clone()));
            }
        }

        let loss = match &mut self.role {
            Role::Lost(lost) if !is_member => return lost.walker = Walker::default(),
            Role::Lost(lost) => lost.suspect(),
            Role::Leaving => return,
            _ if is_member && announcement.decreed && in_predecessor => None,
            _ => return,
        };
        let Announcement { reign, .. } = *announcement;
        if reign.master == self.id {
            let members = announcement.members.len();
            info!(term = reign.term, members, "elected master");
            self.reign(now, reign, announcement.predecessor, loss);
        } else {
            let mut following = Following::new(now, reign, announcement.predecessor, self.timing);
            following.upstream = self.directory.next_hop(reign.master);
            // The announcement has yet to reach the master, and its first beat to come back.
            following.allow(now, span * 3);
            self.follow(now, following, !announcement.decreed);
        }
    }

    /// Becomes master of a domain of its own, for switches that no master can reach.
    pub fn secede(&mut self, now: Instant) {
        let reign = self.next_reign(self.id);
        self.reign(now, reign, None, None);
        if let Role::Master(reigning) = &mut self.role {
            reigning.seceded = true;
        }
    }

    /// Gives up a reign whose switches another master has taken.
    pub fn step_down(&mut self, now: Instant) {
        warn!("deposed: another controller has taken the switches");
        self.change_role(now, Role::Lost(Lost::new(now, None, self.timing.timeout())));
    }

    /// Tells the neighbours that this node is shutting down.
    pub fn leave(&mut self, now: Instant) {
        self.change_role(now, Role::Leaving);
    }

    fn reign(
        &mut self,
        now: Instant,
        reign: Reign,
        predecessor: Option<Reign>,
        loss: Option<Loss>,
    ) {
        let reigning = Reigning {
            reign,
            since: now,
            predecessor: loss.map(|loss| loss.reign).or(predecessor),
            outlived: loss,
            yielding: None,
            reviewed: 0,
            seceded: false,
        };
        self.change_role(now, Role::Master(reigning));
        self.events.push_back(Event::Elected);
    }

    fn follow(&mut self, now: Instant, following: Following, elected: bool) {
        let Reign { master, term } = following.reign;
        info!(term, "following master {master}");
        self.change_role(now, Role::Follower(following));
        self.events.push_back(Event::Following { elected });
    }

    pub(super) fn lose(&mut self, now: Instant, reason: Reason) {
        let Role::Follower(following) = self.role else {
            return;
        };
        let loss = following.into_loss(now, reason);
        let (master, silence) = (loss.reign.master, now - loss.last_alive);
        let mut listen = Duration::ZERO;
        match reason {
            Reason::Silent => warn!("lost master {master}: silent for {silence:.0?}"),
            Reason::Gone => warn!("lost master {master}: it has stopped"),
            Reason::Abandoned => {
                info!("no longer following master {master}");
                listen = self.timing.echo_interval;
            }
        }
        self.change_role(now, Role::Lost(Lost::new(now, Some(loss), listen)));
        self.events.push_back(Event::Lost(loss));
    }

    fn change_role(&mut self, now: Instant, role: Role) {
        self.role = role;
        self.neighbours.up_mut().for_each(|link| link.tell(now));
        self.update_profile(now);
    }
}
