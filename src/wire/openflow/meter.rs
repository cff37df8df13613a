//! Meters, which drop what exceeds a rate.

use super::DecodeError;
use super::bytes::{Put, Reader};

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
        let unit = if self.in_packets {
            Meter::IN_PACKETS
        } else {
            Meter::IN_KILOBITS
        };
        let band = Band {
            kind: Band::DROP,
            rate: self.rate,
            burst: self.burst,
        };
        let meter = Meter {
            id: self.meter,
            flags: unit | Meter::HAS_BURST,
            bands: Vec::from_iter((self.command != MeterCommand::DELETE).then_some(band)),
        };
        meter.change(self.command)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Band {
    pub kind: u16,
    pub rate: u32,
    pub burst: u32,
}

impl Band {
    pub const DROP: u16 = 1;
}

/// A meter with any bands. What is peculiar to a kind of band other than a drop is not kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meter {
    pub id: u32,
    pub flags: u16,
    pub bands: Vec<Band>,
}

impl Meter {
    pub const IN_KILOBITS: u16 = 1;
    pub const IN_PACKETS: u16 = 2;
    pub const HAS_BURST: u16 = 4;

    /// The highest id that an ordinary meter may have.
    pub const MAX_ID: u32 = 0xffff_0000;
    pub const SLOW_PATH: u32 = 0xffff_fffd;
    pub const CONTROLLER: u32 = 0xffff_fffe;
    /// The id that deletes or reads every meter.
    pub const EVERY: u32 = u32::MAX;

    /// Reads all that follows the header of a METER_MOD.
    pub fn from_change(body: &[u8]) -> Result<(MeterCommand, Self), DecodeError> {
        let reader = &mut Reader::new("a METER_MOD", body);
        let (command, flags, id) = (MeterCommand(reader.u16()?), reader.u16()?, reader.u32()?);
        let mut bands = Vec::new();
        while !reader.peek().is_empty() {
            let (kind, band) = reader.aligned_tlv()?;
            let band = &mut Reader::new("a band", band);
            let (rate, burst) = (band.u32()?, band.u32()?);
            bands.push(Band { kind, rate, burst });
        }
        Ok((command, Self { id, flags, bands }))
    }

    /// All that follows the header of a METER_MOD.
    pub fn change(&self, command: MeterCommand) -> Vec<u8> {
        let mut out = Vec::new();
        out.u16(command.0).u16(self.flags).u32(self.id);
        for band in &self.bands {
            out.u16(band.kind).length(16);
            out.u32(band.rate).u32(band.burst).pad(4);
        }
        out
    }
}
