//! What tests and measures a controller: emulated switches, the drill, the benchmarks, the simulator
//! and the experiments.

pub mod bench;
pub mod drill;
pub mod driver;
pub mod emulate;
pub mod experiments;
pub mod mobility;
pub mod network;
pub mod sim;
pub mod switch;
mod test_frame;
pub mod topology;
