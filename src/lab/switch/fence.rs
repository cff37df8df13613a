//! The generation id by which a switch refuses a stale master.

use crate::wire::openflow::{
    ErrorCode, Generation, Message, Role, RoleMessage, RoleReason, RoleStatus,
};

#[derive(Clone, Copy, Debug, Default)]
pub struct Fence(Option<Generation>);

impl Fence {
    pub fn generation(self) -> Generation {
        self.0.unwrap_or(Generation::UNSET)
    }

    /// Judges a role request from a connection that has the role `present`, and yields the reply.
    pub fn admit(&mut self, present: Role, claim: RoleMessage) -> Result<RoleMessage, ErrorCode> {
        if matches!(claim.role, Role::Master | Role::Slave) {
            if self
                .0
                .is_some_and(|stored| claim.generation.precedes(stored))
            {
                return Err(ErrorCode::ROLE_STALE);
            }
            self.0 = Some(claim.generation);
        }
        Ok(RoleMessage {
            role: if claim.role == Role::NoChange {
                present
            } else {
                claim.role
            },
            generation: self.generation(),
        })
    }

    /// What the last master is told, whatever it asked to hear, as Open vSwitch does.
    pub fn deposition(self) -> Message<'static> {
        Message::RoleStatus(RoleStatus {
            role: Role::Slave,
            reason: RoleReason::MASTER_REQUEST,
            generation: self.generation(),
            properties: &[],
        })
    }
}
