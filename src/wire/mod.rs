//! Codecs: OpenFlow, Ethernet frames, link probes, peer messages and VRRP.

pub mod beacon;
pub mod frame;
pub mod openflow;
pub mod peer;
pub(crate) mod text;
pub mod vrrp;
