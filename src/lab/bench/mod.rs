//! A load generator for any OpenFlow 1.3 or 1.4 controller, after RFC 8456.
//!
//! Its switches keep no flows, so that one core can play millions of PACKET_INs a second.

mod answers;
pub mod compare;
pub mod journal;
mod load;
mod network;
pub mod reflector;
mod rig;
mod source;
mod trials;
mod wire;

pub use load::{Load, Pace, Times, Work};
pub use network::{Shape, Wiring};
pub use trials::{Bench, Discovery, Failover, Sessions};
