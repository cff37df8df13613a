//! Reads the two messages that make up an answer. A controller's are nearly all alike, so the codec
//! is asked only about one whose form is new. Otherwise the switches would be slower than the controller.

use crate::wire::frame::Mac;
use crate::wire::openflow::{FieldId, FlowCommand, FlowMod, Header, PortNo};

const COMMAND: usize = 25;
/// The first four bytes of an output action, and of a whole destination address in a match.
const OUTPUT: [u8; 4] = [0, 0, 0, 16];
const ETH_DST: [u8; 4] = (FieldId::ETH_DST.0 << 9 | 6).to_be_bytes();
/// The length of a PACKET_OUT's actions when they are one output, its padding, and the start of that.
const ONE_OUTPUT: [u8; 12] = [0, 16, 0, 0, 0, 0, 0, 0, 0, 0, 0, 16];
const ACTIONS_LENGTH: usize = Header::LENGTH + 8;

/// Where the FLOW_MODs of one length have their destination and their first output.
#[derive(Clone, Copy, Debug, Default)]
pub struct FlowForm {
    length: usize,
    dst: usize,
    output: usize,
}

impl FlowForm {
    pub fn of(bytes: &[u8], flow: &FlowMod) -> Option<Self> {
        let find = |start: [u8; 4], value: &[u8]| {
            bytes
                .windows(4 + value.len())
                .position(|it| it[..4] == start && it[4..] == *value)
        };
        Some(Self {
            length: bytes.len(),
            dst: find(ETH_DST, &flow.fields.eth_dst()?.0)?,
            output: find(OUTPUT, &flow.instructions.outputs().next()?.0.to_be_bytes())?,
        })
    }

    #[inline]
    pub fn read(&self, bytes: &[u8]) -> Option<(Mac, PortNo)> {
        (bytes.len() == self.length && bytes[COMMAND] == FlowCommand::ADD.0).then_some(())?;
        let dst = bytes[self.dst..].strip_prefix(&ETH_DST)?.first_chunk()?;
        let port = bytes[self.output..].strip_prefix(&OUTPUT)?.first_chunk()?;
        Some((Mac(*dst), PortNo(u32::from_be_bytes(*port))))
    }
}

/// The port and the frame of a PACKET_OUT that has one output.
#[inline]
pub fn lone_output(bytes: &[u8]) -> Option<(PortNo, &[u8])> {
    let (port, rest) = bytes
        .get(ACTIONS_LENGTH..)?
        .strip_prefix(&ONE_OUTPUT)?
        .split_first_chunk()?;
    Some((PortNo(u32::from_be_bytes(*port)), rest.get(8..)?))
}
