//! Emulated switches and networks, for tests and drills.

pub mod topology;

pub mod network;
pub mod sim;
pub mod switch;
