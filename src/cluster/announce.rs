//! Announcements: how a result reaches the members of a domain, and how they obey it.

use std::collections::BTreeSet;
use std::time::Instant;

use tracing::info;

use super::Cluster;
use super::dcne::Walker;
use super::following::Following;
use super::reigning::Reigning;
use super::role::Role;
use super::standing::{Announcement, Reign};
use crate::election::NodeId;
use crate::wire::peer::proto::notice::Kind;

impl Cluster {
    /// Sends nodes that have a master to another reign.
    pub(super) fn decree(
        &mut self,
        now: Instant,
        reign: Reign,
        members: BTreeSet<NodeId>,
        predecessor: Option<Reign>,
        by_hand: bool,
    ) {
        let announcement = Announcement {
            reign,
            members,
            predecessor,
            decreed: true,
            by_hand,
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
        let Announcement {
            reign,
            predecessor,
            decreed,
            ..
        } = *announcement;
        let span = self.directory.span();
        let expiry = now + self.timing.timeout() * 2 + span * 2;
        if !self.directory.note(announcement, expiry) {
            return;
        }
        self.term = self.term.max(reign.term);
        let (is_member, own) = (
            announcement.members.contains(&self.id),
            self.standing(now).reign,
        );
        if is_member || decreed || own == predecessor || matches!(self.role, Role::Lost(_)) {
            let recipients = self.neighbours.cover(&mut covered);
            let notice = announcement.encode(&covered);
            for id in recipients {
                let link = self.neighbours.link_mut(id).expect("it was just listed");
                link.notify(now, Kind::Announcement(notice.clone()));
            }
        }

        let loss = match &mut self.role {
            Role::Lost(lost) if !is_member => {
                lost.walker = Walker::default();
                return lost.chooser.hear_of(&announcement.members);
            }
            Role::Lost(lost) => lost.suspect(),
            Role::Leaving => return,
            _ if is_member
                && decreed
                && own != Some(reign)
                && predecessor.is_none_or(|it| own == Some(it)) =>
            {
                None
            }
            _ => return,
        };
        if reign.master == self.id {
            let (term, members) = (reign.term, announcement.members.len());
            info!(
                term,
                members,
                "{} master",
                if decreed { "appointed" } else { "elected" }
            );
            self.begin_reign(now, Reigning::announced(now, announcement, loss));
        } else {
            self.follow_announced(now, reign, predecessor, !decreed);
        }
    }

    pub(super) fn follow_announced(
        &mut self,
        now: Instant,
        reign: Reign,
        predecessor: Option<Reign>,
        elected: bool,
    ) {
        let mut following = Following::new(now, reign, predecessor, self.timing);
        following.upstream = self.directory.next_hop(reign.master);
        // The announcement has yet to reach the master, and its first beat to come back.
        following.allow(now, self.directory.span() * 3);
        self.follow(now, following, elected);
    }
}
