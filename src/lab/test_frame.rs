//! The frames that emulated hosts send in tests and drills.

use crate::wire::frame::{Ethernet, Mac, Vlan};

/// A frame that carries a number by which to recognise it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TestFrame {
    pub src: Mac,
    pub dst: Mac,
    pub vlan: Vlan,
    pub tag: u64,
}

impl TestFrame {
    /// IEEE 802's first type for local experiments.
    pub const ETHERTYPE: u16 = 0x88b5;
    const MINIMUM_PAYLOAD: usize = 46;

    pub const fn unicast(src: Mac, dst: Mac, tag: u64) -> Self {
        Self {
            src,
            dst,
            vlan: Vlan::UNTAGGED,
            tag,
        }
    }

    pub const fn broadcast(src: Mac, tag: u64) -> Self {
        Self::unicast(src, Mac::BROADCAST, tag)
    }

    pub const fn on(self, vlan: Vlan) -> Self {
        Self { vlan, ..self }
    }

    pub fn to_vec(self) -> Vec<u8> {
        let Self {
            src,
            dst,
            vlan,
            tag,
        } = self;
        let mut payload = [0; Self::MINIMUM_PAYLOAD];
        payload[..8].copy_from_slice(&tag.to_be_bytes());
        let mut frame = Vec::with_capacity(64);
        Ethernet {
            dst,
            src,
            vlan,
            ethertype: Self::ETHERTYPE,
            payload: &payload,
        }
        .encode(&mut frame);
        frame
    }

    /// `None` for any other frame, such as a link probe.
    pub fn parse(frame: &[u8]) -> Option<Self> {
        let Ethernet {
            dst,
            src,
            vlan,
            ethertype,
            payload,
        } = Ethernet::parse(frame)?;
        let tag = u64::from_be_bytes(*payload.first_chunk()?);
        (ethertype == Self::ETHERTYPE).then_some(Self {
            src,
            dst,
            vlan,
            tag,
        })
    }
}
