//! One switch's session: the handshake, echoes, roles and the PACKET_IN rate.

mod inbox;
mod liveness;
mod load;
mod roles;
mod session;

pub use inbox::Inbox;
pub use liveness::Liveness;
pub use load::Load;
pub use roles::{Roles, claimant, next_generation};
pub use session::{Event, Fault, PortInfo, Session, refuse_hello};
