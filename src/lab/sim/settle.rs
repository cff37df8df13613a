//! Waits for a fleet to come to rest, and checks the promises that only rest can show.

use std::time::Duration;

use super::{Breach, Promise, World};
use crate::lab::network::dpid;
use crate::node::NodeRole;

const GLANCE: Duration = Duration::from_millis(10);
/// Longer than any wait after which a node acts on something that it already knew.
const REST: Duration = Duration::from_secs(2);
/// Time for a dead connection to be dropped and made again, and for all that follows from it.
const LIMIT: Duration = Duration::from_secs(20);

impl World {
    /// What is amiss, unless every switch that a running node reaches has a master that reaches it.
    pub fn masterless(&self) -> Option<String> {
        let platforms = || 0..self.layout.platforms();
        let is_served = |&switch: &usize| {
            let master = self.master_of(switch);
            master.is_some_and(|node| {
                self.talks_to(node, switch)
                    && (self.masters().contains(&node) || self.leads_station(node))
            }) || !platforms().any(|node| self.reaches(node, switch))
        };
        let is_lost = |&it: &usize| self.node(it).is_some_and(|it| it.role() == NodeRole::Lost);
        let switch = platforms().find(|switch| !is_served(switch));
        let switch = switch.map(|it| format!("switch {} has no master", it + 1));
        switch.or_else(|| {
            platforms()
                .find(is_lost)
                .map(|it| format!("node {} is lost", it + 1))
        })
    }

    fn leads_station(&self, node: usize) -> bool {
        self.node(node)
            .and_then(|it| it.station())
            .is_some_and(|it| it.stand().state.leads())
    }

    /// Who is master, and of what.
    fn mastery(&self) -> impl PartialEq + use<> {
        let claim = |switch| {
            (
                self.master_of(switch),
                self.network.switch(dpid(switch)).generation(),
            )
        };
        let claims: Vec<_> = (0..self.layout.platforms()).map(claim).collect();
        (self.masters(), claims)
    }

    /// Runs until every switch has a master, `also` finds nothing amiss, and it has all stayed so.
    /// `each_glance` may send traffic.
    pub fn settle_while(
        &mut self,
        also: impl Fn(&Self) -> Option<String>,
        mut each_glance: impl FnMut(&mut Self),
    ) -> Result<(), Breach> {
        let (give_up, mut since, mut before) = (self.now + LIMIT, self.now, self.mastery());
        while self.now < since + REST {
            each_glance(self);
            self.run_for(GLANCE);
            let (after, amiss) = (self.mastery(), self.masterless().or_else(|| also(self)));
            if after != before || amiss.is_some() {
                (since, before) = (self.now, after);
                match amiss {
                    _ if self.now < give_up => {}
                    Some(how) => self.report(Promise::AlwaysAMaster, how),
                    None => self.report(Promise::Calm, "masters are still changing".to_owned()),
                }
            }
            self.verdict()?;
        }
        Ok(())
    }

    pub fn settle(&mut self) -> Result<(), Breach> {
        self.settle_while(|_| None, |_| ())
    }

    /// No flow may have been deleted, unless paths had reason to change.
    pub(super) fn check_flows_kept(&mut self) {
        let deleted: u64 = self.network.switches().map(|it| it.flows_deleted()).sum();
        if deleted > 0 && !self.promises.may_remove_flows() {
            self.report(Promise::Hitless, format!("{deleted} flows were removed"));
        }
    }

    pub(super) fn report(&mut self, promise: Promise, how: String) {
        self.promises.report(promise, self.now, how);
    }
}
