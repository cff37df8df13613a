//! Codecs: OpenFlow, Ethernet frames, link probes and peer messages.

pub mod beacon;
pub mod frame;
pub mod openflow;
pub mod peer;
