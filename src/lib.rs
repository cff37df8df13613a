//! An OpenFlow 1.4 controller for networks that cannot count on any one machine.
//!
//! Everything from [`wire`] to [`node`] is free of I/O: it takes the time and an input, and yields
//! outputs and its next deadline. [`daemon`] drives it with sockets, and [`lab`] with a virtual clock.

pub mod app;
pub mod cli;
pub mod cluster;
pub mod daemon;
pub mod election;
pub mod forwarding;
pub mod lab;
pub mod node;
pub mod relay;
pub mod station;
pub mod switch;
pub mod wire;
