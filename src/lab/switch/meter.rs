//! The meters, each band of which is a token bucket.

use std::collections::BTreeMap;
use std::time::Instant;

use super::{Flow, Switch};
use crate::wire::openflow::{Band, ErrorCode, FlowRemovedReason, Meter, MeterCommand};

const MOST_BANDS: usize = 8;
/// Tokens are billionths of a packet or a kilobit, so a band earns its rate each nanosecond.
const TOKENS_PER_UNIT: u128 = 1_000_000_000;
const TOKENS_PER_BYTE: u128 = TOKENS_PER_UNIT * 8 / 1000;

struct Running {
    meter: Meter,
    /// For each band, how far it is from full.
    spent: Vec<u128>,
    refilled: Instant,
}

#[derive(Default)]
pub(super) struct Meters(BTreeMap<u32, Running>);

impl Meters {
    pub fn contains(&self, id: u32) -> bool {
        self.0.contains_key(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Meter> {
        self.0.values().map(|running| &running.meter)
    }

    /// Charges a frame to a meter, and says whether it may pass.
    pub fn admits(&mut self, now: Instant, id: u32, length: usize) -> bool {
        let Some(running) = self.0.get_mut(&id) else {
            return true;
        };
        let elapsed = now.saturating_duration_since(running.refilled).as_nanos();
        running.refilled = now;
        let has = |flag| running.meter.flags & flag != 0;
        let cost = match has(Meter::IN_PACKETS) {
            true => TOKENS_PER_UNIT,
            false => TOKENS_PER_BYTE * length as u128,
        };
        let mut passes = true;
        for (band, spent) in running.meter.bands.iter().zip(&mut running.spent) {
            let has_burst = has(Meter::HAS_BURST) && band.burst != 0;
            let depth = if has_burst { band.burst } else { band.rate };
            *spent = spent.saturating_sub(elapsed * u128::from(band.rate));
            if *spent + cost <= u128::from(depth) * TOKENS_PER_UNIT {
                *spent += cost;
            } else {
                passes = false;
            }
        }
        passes
    }
}

impl Switch {
    pub(super) fn change_meter(&mut self, now: Instant, body: &[u8]) -> Result<(), ErrorCode> {
        let (command, meter) = Meter::from_change(body).map_err(|_| ErrorCode::BAD_LENGTH)?;
        match (command, self.meters.contains(meter.id)) {
            (MeterCommand::ADD, true) => return Err(ErrorCode::METER_EXISTS),
            (MeterCommand::MODIFY, false) => return Err(ErrorCode::UNKNOWN_METER),
            (MeterCommand::ADD | MeterCommand::MODIFY, _) => {
                check(&meter)?;
                let running = Running {
                    spent: vec![0; meter.bands.len()],
                    refilled: now,
                    meter,
                };
                self.meters.0.insert(running.meter.id, running);
            }
            (MeterCommand::DELETE, _) => {
                let is_doomed = |id| meter.id == id || meter.id == Meter::EVERY;
                self.meters.0.retain(|&id, _| !is_doomed(id));
                let uses_it = |flow: &Flow| flow.instructions().meter().is_some_and(is_doomed);
                let deleted = self.tables.remove_where(uses_it);
                self.report_deleted(now, &deleted, FlowRemovedReason::METER_DELETE);
            }
            _ => return Err(ErrorCode::BAD_METER_COMMAND),
        }
        Ok(())
    }
}

fn check(meter: &Meter) -> Result<(), ErrorCode> {
    let units = meter.flags & (Meter::IN_KILOBITS | Meter::IN_PACKETS);
    let is_valid_id = matches!(
        meter.id,
        1..=Meter::MAX_ID | Meter::SLOW_PATH | Meter::CONTROLLER
    );
    Err(if !is_valid_id {
        ErrorCode::INVALID_METER
    } else if units.count_ones() != 1 {
        ErrorCode::BAD_METER_FLAGS
    } else if !(1..=MOST_BANDS).contains(&meter.bands.len()) {
        ErrorCode::OUT_OF_BANDS
    } else if meter.bands.iter().any(|band| band.rate == 0) {
        ErrorCode::BAD_RATE
    } else if meter.bands.iter().any(|band| band.kind != Band::DROP) {
        ErrorCode::BAD_BAND
    } else {
        return Ok(());
    })
}
