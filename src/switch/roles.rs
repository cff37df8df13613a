//! A connection's role on its switch, and the generation ids that order claims to it.

use crate::wire::openflow::{Generation, Role, RoleMessage};

const NODE_BITS: u32 = 16;

/// The id with which a node in this term takes a switch that holds `stored`.
///
/// A switch accepts an id equal to its own, so the node's number makes each one unique.
pub fn next_generation(stored: Generation, term: u64, node: u16) -> Generation {
    let of_term = |term: u64| Generation(term << NODE_BITS | u64::from(node));
    let stored_term = stored.0 >> NODE_BITS;
    let candidates = [term, stored_term + 1, stored_term + 2].map(of_term);
    let passes = |id: &Generation| *id != Generation::UNSET && !id.is_stale(stored);
    let first = candidates.into_iter().find(passes);
    first.expect("at most one of two terms in a row gives the unset id")
}

/// The node that made a generation id, if it was a node at all.
pub fn claimant(generation: Generation) -> Option<u16> {
    (generation != Generation::UNSET).then_some(generation.0 as u16)
}

/// What the switch last said of this connection, and what it has yet to answer.
#[derive(Clone, Copy, Debug)]
pub struct Roles {
    pub role: Role,
    pub generation: Generation,
    /// The xid and role of the request that is under way.
    request: Option<(u32, Role)>,
}

impl Default for Roles {
    fn default() -> Self {
        Self {
            role: Role::Equal,
            generation: Generation::UNSET,
            request: None,
        }
    }
}

impl Roles {
    pub fn is_master(&self) -> bool {
        self.role == Role::Master
    }

    pub fn is_claiming(&self) -> bool {
        matches!(self.request, Some((_, Role::Master)))
    }

    pub fn is_waiting(&self) -> bool {
        self.request.is_some()
    }

    pub(super) fn ask(&mut self, xid: u32, role: Role) {
        self.request = Some((xid, role));
    }

    /// The role that was asked for, if this xid is the request's.
    pub(super) fn settle(&mut self, xid: u32) -> Option<Role> {
        let (_, role) = self.request.take_if(|&mut (asked, _)| asked == xid)?;
        Some(role)
    }

    pub(super) fn update(&mut self, reply: RoleMessage) {
        (self.role, self.generation) = (reply.role, reply.generation);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_passes_whatever_the_switch_holds() {
        let half = 1 << 63;
        let near = |middle: u64| [-0x1_0000, -2, -1, 0, 1].map(|by| middle.wrapping_add_signed(by));
        for stored in [near(0), near(half), near(5 << 16)]
            .concat()
            .into_iter()
            .map(Generation)
        {
            for node in [1, 2, u16::MAX] {
                let claim = next_generation(stored, 5, node);
                assert!(!claim.is_stale(stored), "{claim:?} after {stored:?}");
                assert_eq!(claimant(claim), Some(node));
            }
        }
    }

    #[test]
    fn a_master_that_reconnects_keeps_its_id() {
        let first = next_generation(Generation::UNSET, 1, 1);
        assert_eq!(first, Generation(65537));
        assert_eq!(next_generation(first, 1, 1), first);
    }

    #[test]
    fn a_node_whose_term_is_behind_the_switch_takes_the_next_term() {
        let stored = Generation(9 << 16 | 2);
        for node in [1, 2, 3] {
            let next = Generation(10 << 16 | u64::from(node));
            assert_eq!(next_generation(stored, 5, node), next);
        }
    }

    #[test]
    fn the_term_that_would_give_the_unset_id_is_skipped() {
        let last_term = u64::MAX >> 16;
        let stored = Generation((last_term - 1) << 16);
        let claim = next_generation(stored, last_term - 2, u16::MAX);
        assert_eq!(claim, Generation(u16::MAX.into()));
        assert_eq!(claimant(Generation::UNSET), None);
    }

    #[test]
    fn a_request_is_under_way_until_its_own_xid_is_answered() {
        for role in [Role::Master, Role::Slave] {
            let mut roles = Roles::default();
            roles.ask(7, role);
            assert_eq!(roles.settle(6), None);
            assert!(roles.is_waiting() && !roles.is_master());
            assert_eq!(roles.is_claiming(), role == Role::Master);

            assert_eq!(roles.settle(7), Some(role));
            let generation = Generation(3);
            roles.update(RoleMessage { role, generation });
            assert!(!roles.is_waiting() && !roles.is_claiming());
            assert_eq!(roles.is_master(), role == Role::Master);
            assert_eq!(roles.generation, generation);
        }
    }
}
