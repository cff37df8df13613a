//! What a controller has written to a switch that it may not change yet.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::removal::remove_users;
use crate::wire::openflow::{
    ALL_TABLES, ANY_GROUP, ErrorCode, FlowCommand, FlowMod, Header, Match, Message, MessageType,
    MeterMod, PortNo,
};

/// The commands of GROUP_MOD and METER_MOD alike.
pub const ADD: u16 = 0;
pub const MODIFY: u16 = 1;
pub const DELETE: u16 = 2;
/// Open vSwitch's own, for groups.
const ADD_OR_MODIFY: u16 = 0x8000;

/// Groups or meters. Their messages begin alike: two bytes of command, two more, and the id.
#[derive(Clone, Copy, Debug)]
pub struct Shelf {
    pub kind: MessageType,
    /// The id that stands for all of them.
    all: u32,
    pub exists: ErrorCode,
    /// The body of the multipart request that lists them.
    pub listing: &'static [u8],
}

/// Meters, then groups.
pub const SHELVES: [Shelf; 2] = [
    Shelf {
        kind: MessageType::METER_MOD,
        all: u32::MAX,
        exists: ErrorCode::METER_EXISTS,
        listing: MeterMod::LISTING,
    },
    Shelf {
        kind: MessageType::GROUP_MOD,
        all: 0xffff_fffc,
        exists: ErrorCode { kind: 6, code: 0 },
        listing: &[0, 7, 0, 0, 0, 0, 0, 0],
    },
];

fn command_and_id(body: &[u8]) -> Option<(u16, u32)> {
    let &[a, b, _, _, id @ ..] = body.first_chunk::<8>()?;
    Some((u16::from_be_bytes([a, b]), u32::from_be_bytes(id)))
}

/// The groups or the meters that a switch is to have.
#[derive(Debug, Default)]
pub struct Stock {
    /// Whole messages by id.
    pub wanted: BTreeMap<u32, Vec<u8>>,
    pub unwanted: BTreeSet<u32>,
    /// Whether all others are to go.
    pub is_complete: bool,
}

#[derive(Debug, Default)]
pub struct Intent {
    /// Whole FLOW_MODs and their times, since the last that deleted everything.
    flows: Vec<(Vec<u8>, Instant)>,
    pub has_deletions: bool,
    /// Whether the first table has been emptied, and no flow added since.
    pub is_blank: bool,
    /// As in [`SHELVES`].
    pub stocks: [Stock; 2],
    /// The writes of other kinds, in order.
    pub settings: Vec<Vec<u8>>,
    /// What has been written since the last deletion of everything, whether or not it still counts.
    pub bytes: usize,
    has_writes: bool,
}

impl Intent {
    pub fn is_empty(&self) -> bool {
        !self.has_writes
    }

    /// As they would be by now had the switch been given them, so without those whose time is up.
    pub fn take_flows(&mut self, now: Instant) -> Vec<Vec<u8>> {
        let aged = |(bytes, at): (Vec<u8>, Instant)| match Message::decode(&bytes) {
            Ok((
                header,
                Message::FlowMod(
                    flow @ FlowMod {
                        command: FlowCommand::ADD,
                        hard_timeout: 1..,
                        ..
                    },
                ),
            )) => {
                let left = u64::from(flow.hard_timeout)
                    .checked_sub((now - at).as_secs())
                    .filter(|&it| it > 0)?;
                Message::FlowMod(FlowMod {
                    hard_timeout: left as u16,
                    ..flow
                })
                .to_vec(header.version, header.xid)
                .ok()
            }
            _ => Some(bytes),
        };
        self.flows.drain(..).filter_map(aged).collect()
    }

    /// A switch removes the flows that use a group or a meter along with it.
    fn drop_users(&mut self, shelf: Shelf, id: u32) {
        let uses = |flow: &FlowMod| {
            let meter = flow
                .instructions
                .meter()
                .filter(|_| shelf.kind == MessageType::METER_MOD);
            let groups = flow
                .instructions
                .groups()
                .filter(|_| shelf.kind == MessageType::GROUP_MOD);
            groups.chain(meter).any(|it| it == id || id == shelf.all)
        };
        self.has_deletions |= remove_users(&mut self.flows, uses);
    }

    pub fn note(&mut self, now: Instant, bytes: &[u8], message: &Message) {
        let shelf = SHELVES.iter().position(|it| it.kind.0 == bytes[1]);
        let change = shelf.zip(command_and_id(&bytes[Header::LENGTH..]));
        if let Some((shelf, (DELETE, id))) = change {
            self.drop_users(SHELVES[shelf], id);
        }
        match (message, change) {
            (Message::FlowMod(flow), _) => self.note_flow(now, bytes, flow),
            (_, Some((shelf, (DELETE, id)))) if id == SHELVES[shelf].all => {
                self.stocks[shelf] = Stock {
                    is_complete: true,
                    ..Stock::default()
                }
            }
            (_, Some((shelf, (DELETE, id)))) => {
                self.stocks[shelf].wanted.remove(&id);
                self.stocks[shelf].unwanted.insert(id);
            }
            (_, Some((shelf, (ADD | MODIFY | ADD_OR_MODIFY, id)))) => {
                self.stocks[shelf].wanted.insert(id, bytes.to_vec());
            }
            _ => self.settings.push(bytes.to_vec()),
        }
        (self.bytes, self.has_writes) = (self.bytes + bytes.len(), true);
    }

    fn note_flow(&mut self, now: Instant, bytes: &[u8], flow: &FlowMod) {
        let is_unfiltered =
            (flow.fields, flow.out_port, flow.out_group) == (Match::ANY, PortNo::ANY, ANY_GROUP);
        match flow.command {
            FlowCommand::DELETE if is_unfiltered => {
                self.has_deletions = true;
                self.is_blank |= matches!(flow.table, 0 | ALL_TABLES);
                if flow.table == ALL_TABLES && flow.cookie_mask == 0 {
                    self.bytes -= self.flows.drain(..).map(|(it, _)| it.len()).sum::<usize>();
                }
            }
            FlowCommand::DELETE | FlowCommand::DELETE_STRICT => self.has_deletions = true,
            FlowCommand::ADD => self.is_blank = false,
            _ => {}
        }
        self.flows.push((bytes.to_vec(), now));
    }
}
