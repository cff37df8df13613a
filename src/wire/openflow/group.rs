//! Groups, which are lists of actions that flows share.

use super::bytes::{Put, Reader};
use super::{ANY_GROUP, Actions, ActionsBuf, DecodeError, PortNo};

const BUCKET_HEADER: usize = 16;

open_enum! {
    GroupCommand(u16) {
        ADD = 0,
        MODIFY = 1,
        DELETE = 2,
    }
}

open_enum! {
    GroupKind(u8) {
        ALL = 0,
        SELECT = 1,
        INDIRECT = 2,
        FAST_FAILOVER = 3,
    }
}

#[derive(Clone, Debug)]
pub struct Bucket {
    pub weight: u16,
    pub watch_port: PortNo,
    pub watch_group: u32,
    pub actions: ActionsBuf,
}

impl Bucket {
    /// A bucket with no weight, which watches nothing.
    pub const fn new(actions: ActionsBuf) -> Self {
        Self {
            weight: 0,
            watch_port: PortNo::ANY,
            watch_group: ANY_GROUP,
            actions,
        }
    }

    pub fn is_watching(&self) -> bool {
        self.watch_port != PortNo::ANY || self.watch_group != ANY_GROUP
    }

    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let (what, length) = ("a bucket", usize::from(reader.u16()?));
        let actions_length = length.checked_sub(BUCKET_HEADER);
        let actions_length = actions_length.ok_or(DecodeError::BadLength { what, length })?;
        Ok(Self {
            weight: reader.u16()?,
            watch_port: PortNo(reader.u32()?),
            watch_group: reader.u32()?,
            actions: Actions::from_bytes(reader.pad(4)?.take(actions_length)?)?
                .iter()
                .fold(ActionsBuf::new(), ActionsBuf::action),
        })
    }
}

#[derive(Clone, Debug)]
pub struct Group {
    pub id: u32,
    pub kind: GroupKind,
    pub buckets: Vec<Bucket>,
}

impl Group {
    /// The highest id that a group may have.
    pub const MAX_ID: u32 = 0xffff_ff00;
    /// The id that deletes every group.
    pub const EVERY: u32 = 0xffff_fffc;

    /// Reads all that follows the header of a GROUP_MOD.
    pub fn from_change(body: &[u8]) -> Result<(GroupCommand, Self), DecodeError> {
        let reader = &mut Reader::new("a GROUP_MOD", body);
        let command = GroupCommand(reader.u16()?);
        let (kind, id) = (GroupKind(reader.u8()?), reader.pad(1)?.u32()?);
        let mut buckets = Vec::new();
        while !reader.peek().is_empty() {
            buckets.push(Bucket::decode(reader)?);
        }
        Ok((command, Self { id, kind, buckets }))
    }

    /// All that follows the header of a GROUP_MOD.
    pub fn change(&self, command: GroupCommand) -> Vec<u8> {
        let mut out = Vec::new();
        out.u16(command.0).u8(self.kind.0).pad(1).u32(self.id);
        for bucket in &self.buckets {
            let actions = bucket.actions.view().as_bytes();
            out.length(BUCKET_HEADER + actions.len()).u16(bucket.weight);
            out.u32(bucket.watch_port.0).u32(bucket.watch_group);
            out.pad(4).bytes(actions);
        }
        out
    }
}
