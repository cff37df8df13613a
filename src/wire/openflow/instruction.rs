//! Instructions: what a flow does when it matches.

use std::fmt;

use super::bytes::{Put, Reader, StackBuf, padding};
use super::{Actions, DecodeError, PortNo};

const GOTO_TABLE: u16 = 1;
const WRITE_METADATA: u16 = 2;
const WRITE_ACTIONS: u16 = 3;
const APPLY_ACTIONS: u16 = 4;
const CLEAR_ACTIONS: u16 = 5;
const METER: u16 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instruction<'a> {
    GotoTable(u8),
    WriteMetadata { value: u64, mask: u64 },
    WriteActions(Actions<'a>),
    ApplyActions(Actions<'a>),
    ClearActions,
    Meter(u32),
    Other { kind: u16, body: &'a [u8] },
}

impl<'a> Instruction<'a> {
    /// Leaves the actions inside unchecked.
    #[inline]
    fn decode(list: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let (kind, body) = list.aligned_tlv()?;
        let mut reader = Reader::new("an instruction", body);
        Ok(match kind {
            GOTO_TABLE => Self::GotoTable(reader.u8()?),
            WRITE_METADATA => Self::WriteMetadata {
                value: reader.pad(4)?.u64()?,
                mask: reader.u64()?,
            },
            WRITE_ACTIONS => Self::WriteActions(Actions(reader.pad(4)?.rest())),
            APPLY_ACTIONS => Self::ApplyActions(Actions(reader.pad(4)?.rest())),
            CLEAR_ACTIONS => Self::ClearActions,
            METER => Self::Meter(reader.u32()?),
            _ => Self::Other { kind, body },
        })
    }

    #[inline(always)]
    fn encode(&self, out: &mut StackBuf) {
        match *self {
            Self::GotoTable(table) => out.u16(GOTO_TABLE).length(8).u8(table).pad(3),
            Self::WriteMetadata { value, mask } => out
                .u16(WRITE_METADATA)
                .length(24)
                .pad(4)
                .u64(value)
                .u64(mask),
            Self::WriteActions(Actions(list)) => out
                .u16(WRITE_ACTIONS)
                .length(8 + list.len())
                .pad(4)
                .bytes(list),
            Self::ApplyActions(Actions(list)) => out
                .u16(APPLY_ACTIONS)
                .length(8 + list.len())
                .pad(4)
                .bytes(list),
            Self::ClearActions => out.u16(CLEAR_ACTIONS).length(8).pad(4),
            Self::Meter(meter) => out.u16(METER).length(8).u32(meter),
            Self::Other { kind, body } => {
                let length = 4 + body.len();
                out.u16(kind)
                    .length(length + padding(length))
                    .bytes(body)
                    .pad(padding(length))
            }
        };
    }

    /// The actions that this applies or writes, if any.
    #[inline]
    pub fn actions(self) -> Actions<'a> {
        match self {
            Self::WriteActions(actions) | Self::ApplyActions(actions) => actions,
            _ => Actions::NONE,
        }
    }
}

/// A length-checked view of a list of instructions.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Instructions<'a>(&'a [u8]);

impl<'a> Instructions<'a> {
    /// Drops the packet.
    pub const NONE: Self = Self(&[]);

    #[inline]
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::new("an instruction", bytes);
        while !reader.peek().is_empty() {
            Actions::from_bytes(Instruction::decode(&mut reader)?.actions().0)?;
        }
        Ok(Self(bytes))
    }

    #[inline]
    pub const fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Instruction<'a>> {
        let mut reader = Reader::new("an instruction", self.0);
        std::iter::from_fn(move || Instruction::decode(&mut reader).ok())
    }

    pub fn meter(self) -> Option<u32> {
        self.iter().find_map(|instruction| match instruction {
            Instruction::Meter(id) => Some(id),
            _ => None,
        })
    }

    /// The groups that the actions send to, applied or written.
    pub fn groups(self) -> impl Iterator<Item = u32> {
        self.iter()
            .flat_map(|instruction| instruction.actions().groups())
    }

    /// The ports of the output actions, applied or written.
    pub fn outputs(self) -> impl Iterator<Item = PortNo> {
        self.iter()
            .flat_map(|instruction| instruction.actions().outputs())
    }
}

impl fmt::Debug for Instructions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// Builds a list of instructions on the stack.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct InstructionsBuf(StackBuf);

impl InstructionsBuf {
    #[inline]
    pub const fn new() -> Self {
        Self(StackBuf::new())
    }

    /// Unlike [`Self::instruction`], this never moves the buffer.
    #[inline(always)]
    pub fn push(&mut self, instruction: Instruction<'_>) {
        instruction.encode(&mut self.0);
    }

    pub fn instruction(mut self, instruction: Instruction<'_>) -> Self {
        self.push(instruction);
        self
    }

    #[inline]
    pub fn apply(mut self, actions: Actions<'_>) -> Self {
        Instruction::ApplyActions(actions).encode(&mut self.0);
        self
    }

    pub fn write(self, actions: Actions<'_>) -> Self {
        self.instruction(Instruction::WriteActions(actions))
    }

    pub fn goto_table(self, table: u8) -> Self {
        self.instruction(Instruction::GotoTable(table))
    }

    #[inline]
    pub fn view(&self) -> Instructions<'_> {
        Instructions(self.0.as_slice())
    }
}

impl From<Instructions<'_>> for InstructionsBuf {
    fn from(instructions: Instructions<'_>) -> Self {
        let mut copy = Self::new();
        copy.0.bytes(instructions.0);
        copy
    }
}
