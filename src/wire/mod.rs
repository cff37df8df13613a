//! Codecs: OpenFlow, Ethernet frames, link probes and peer messages.

pub mod frame;
pub mod openflow;
