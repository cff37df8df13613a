//! What is fuzzed. A target panics if the product does, or if it breaks a rule that the target knows.

mod files;
pub mod fleet;
mod openflow;
mod packets;
#[allow(dead_code, reason = "only the codec's tests print them")]
#[path = "../../codec/samples.rs"]
mod samples;

pub struct Target {
    pub name: &'static str,
    pub check: fn(&[u8]),
    /// Valid inputs, for mutation to start from.
    pub samples: fn() -> Vec<Vec<u8>>,
}

const TARGETS: &[Target] = &[
    openflow::OPENFLOW,
    packets::FRAME,
    packets::VRRP,
    packets::PEER,
    files::GRAPHML,
    files::NS2,
    fleet::NODE,
    fleet::RELAY,
];

pub fn named(name: &str) -> &'static Target {
    let target = TARGETS.iter().find(|it| it.name == name);
    target.unwrap_or_else(|| panic!("there is no target {name:?}"))
}
