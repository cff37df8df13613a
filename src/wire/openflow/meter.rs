//! Meters, which drop what exceeds a rate.

use super::bytes::Put;

const DROP_BAND: u16 = 1;
const IN_KILOBITS: u16 = 1;
const IN_PACKETS: u16 = 2;
const HAS_BURST: u16 = 4;

open_enum! {
    MeterCommand(u16) {
        ADD = 0,
        MODIFY = 1,
        DELETE = 2,
    }
}

/// A METER_MOD with one band, which drops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MeterMod {
    pub command: MeterCommand,
    pub meter: u32,
    /// Whether `rate` and `burst` count packets rather than kilobits.
    pub in_packets: bool,
    pub rate: u32,
    pub burst: u32,
}

impl MeterMod {
    /// The body of the multipart request that lists a switch's meters.
    pub const LISTING: &[u8] = &[0, 10, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0];

    /// The ids in the body of its reply. A list of groups has the same form.
    pub fn listed(body: &[u8]) -> impl Iterator<Item = u32> {
        let mut entries = body.get(8..).unwrap_or_default();
        std::iter::from_fn(move || {
            let &[high, low, _, _, id @ ..] = entries.first_chunk::<8>()?;
            entries = entries.get(usize::from(u16::from_be_bytes([high, low])).max(8)..)?;
            Some(u32::from_be_bytes(id))
        })
    }

    /// All that follows the header.
    pub fn body(&self) -> Vec<u8> {
        let (mut out, unit) = (
            Vec::new(),
            if self.in_packets {
                IN_PACKETS
            } else {
                IN_KILOBITS
            },
        );
        out.u16(self.command.0)
            .u16(unit | HAS_BURST)
            .u32(self.meter);
        if self.command != MeterCommand::DELETE {
            out.u16(DROP_BAND)
                .length(16)
                .u32(self.rate)
                .u32(self.burst)
                .pad(4);
        }
        out
    }
}
