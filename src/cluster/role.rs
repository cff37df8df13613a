//! The roles of a node, and every change between them.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::dcne::Walker;
use super::electorate::Electorate;
use super::following::{Following, Loss, Reason};
use super::optimal::Chooser;
use super::reigning::Reigning;
use super::standing::{Announcement, Reign, Stance, Standing};
use super::{Cluster, Event};
use crate::election::{Election, NodeId, fits};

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
    pub(super) chooser: Chooser,
    /// Until then the node listens for a master, and starts no election.
    pub(super) listen_until: Option<Instant>,
    next_search: Instant,
}

impl Lost {
    pub(super) fn new(now: Instant, loss: Option<Loss>, listen: Duration) -> Self {
        Self {
            since: now,
            loss,
            walker: Walker::default(),
            chooser: Chooser::default(),
            listen_until: Some(now + listen),
            next_search: now,
        }
    }

    /// The loss, unless there is no reason to doubt that master.
    pub fn suspect(&self) -> Option<Loss> {
        self.loss.filter(|loss| loss.reason != Reason::Abandoned)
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
            profiles_digest: self.store.profiles_digest(),
            station: self.station,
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
                    let replaces = |loss: Loss| standing.predecessor == Some(loss.reign);
                    self.follow(now, following, loss.is_some_and(replaces));
                    self.hear_as_follower(now, from, standing);
                }
            }
            Role::Follower(_) => self.hear_as_follower(now, from, standing),
            Role::Master(reigning) => {
                reigning.hear(standing);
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
        let mut members = self.directory.members(reign);
        members.insert(self.id);
        let own = self.directory.load_of(&BTreeSet::from([self.id]));
        own == 0.0 || fits(self.directory.load_of(&members), master.capacity)
    }

    /// Does what the role calls for at this time.
    pub(super) fn step_role(&mut self, now: Instant) {
        if let Role::Follower(following) = &mut self.role {
            following.upstream = following.upstream.filter(|&id| self.neighbours.is_up(id));
            if now >= following.expiry() {
                let reason = following.timeout_reason();
                self.lose(now, reason);
            } else if following.search_is_due(now) {
                self.events.push_back(Event::Doubt);
                self.ask_neighbours(now);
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
        let has_met_all = self.neighbours.has_met_all(now);
        let ready = lost.listen_until.is_none() && (has_met_all || lost.loss.is_some());
        let predecessor = lost.suspect().map(|loss| loss.reign);
        let mut electorate = Electorate {
            id: self.id,
            lost: predecessor,
            timing: self.timing,
            directory: &self.directory,
            neighbours: &mut self.neighbours,
        };
        let won = match self.election {
            Election::Optimal => lost.chooser.step(now, ready, &electorate),
            Election::Dcne => lost.walker.step(now, ready, &mut electorate),
        };
        if let Some(domain) = won {
            let announcement = Announcement {
                reign: self.next_reign(domain.master),
                members: domain.members,
                predecessor,
                decreed: false,
                by_hand: false,
            };
            self.spread(now, &announcement, BTreeSet::new());
        }
    }

    pub(super) fn role_deadline(&self) -> Option<Instant> {
        match &self.role {
            Role::Lost(lost) => [
                Some(lost.next_search),
                lost.listen_until,
                lost.walker.deadline(),
                lost.chooser.deadline(),
            ]
            .into_iter()
            .flatten()
            .min(),
            Role::Follower(following) => Some(following.deadline()),
            Role::Master(reigning) => Some(reigning.deadline()),
            Role::Leaving => None,
        }
    }

    pub(super) fn next_reign(&mut self, master: NodeId) -> Reign {
        self.term = self
            .term
            .max(self.directory.highest_term())
            .saturating_add(1);
        Reign {
            term: self.term,
            master,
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

    pub(super) fn follow(&mut self, now: Instant, following: Following, elected: bool) {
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
        // The election may have ended before this node knew that it was lost.
        let appointment = self.directory.appointment_after(self.id, Some(loss.reign));
        if let Some(reign) = appointment.filter(|it| it.master != self.id) {
            self.follow_announced(now, reign, Some(loss.reign), true);
        }
    }

    pub(super) fn change_role(&mut self, now: Instant, role: Role) {
        self.role = role;
        self.neighbours.up_mut().for_each(|link| link.tell(now));
        self.update_profile(now);
    }
}
