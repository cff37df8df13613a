//! Which asynchronous messages a connection gets.

use super::bytes::{Put, Reader, padding};
use super::{DecodeError, PacketInReason, Role, Version};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AsyncKind {
    PacketIn,
    PortStatus,
    FlowRemoved,
    RoleStatus,
    TableStatus,
    RequestForward,
}

impl AsyncKind {
    pub const ALL: [Self; 6] = [
        Self::PacketIn,
        Self::PortStatus,
        Self::FlowRemoved,
        Self::RoleStatus,
        Self::TableStatus,
        Self::RequestForward,
    ];

    /// The type of the 1.4 property. A master and an equal share one.
    const fn property(self, role: Role) -> usize {
        2 * self as usize + !matches!(role, Role::Slave) as usize
    }
}

/// The masks of the 1.3 layout, in its order.
const LAYOUT_1_3: [(AsyncKind, Role); 6] = [
    (AsyncKind::PacketIn, Role::Master),
    (AsyncKind::PacketIn, Role::Slave),
    (AsyncKind::PortStatus, Role::Master),
    (AsyncKind::PortStatus, Role::Slave),
    (AsyncKind::FlowRemoved, Role::Master),
    (AsyncKind::FlowRemoved, Role::Slave),
];

/// For each kind of message and each role, a mask with bit n set if reason n is wanted.
///
/// 1.4 leaves alone the masks that are not given. 1.3 always sets its three kinds, so there a
/// missing mask is sent as in [`Self::DEFAULT`], and reasons that it lacks are folded or left out.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct AsyncConfig<'a> {
    masks: [Option<u32>; 12],
    /// The properties as received, which keeps their order and those that are not masks.
    received: &'a [u8],
}

impl<'a> AsyncConfig<'a> {
    pub const EMPTY: Self = Self {
        masks: [None; 12],
        received: &[],
    };

    /// Every mask, and no reason in any.
    pub const NOTHING: Self = Self {
        masks: [Some(0); 12],
        received: &[],
    };

    /// What the specification gives a new connection: a slave hears only of ports.
    pub const DEFAULT: Self = Self::EMPTY
        .with(
            AsyncKind::PacketIn,
            Role::Master,
            0x3f & !PacketInReason::INVALID_TTL.bit(),
        )
        .with(AsyncKind::PacketIn, Role::Slave, 0)
        .with(AsyncKind::PortStatus, Role::Master, 0x07)
        .with(AsyncKind::PortStatus, Role::Slave, 0x07)
        .with(AsyncKind::FlowRemoved, Role::Master, 0x3f)
        .with(AsyncKind::FlowRemoved, Role::Slave, 0);

    /// Sets one mask. Every role but [`Role::Slave`] means the master's.
    pub const fn with(mut self, kind: AsyncKind, role: Role, reasons: u32) -> Self {
        self.masks[kind.property(role)] = Some(reasons);
        self
    }

    pub const fn get(&self, kind: AsyncKind, role: Role) -> Option<u32> {
        self.masks[kind.property(role)]
    }

    /// Takes over the masks that `change` gives.
    pub fn update(&mut self, change: &AsyncConfig<'_>) {
        for (mask, new) in self.masks.iter_mut().zip(change.masks) {
            *mask = new.or(*mask);
        }
    }

    fn properties(&self) -> impl Iterator<Item = (u16, &'a [u8])> {
        let mut reader = Reader::new("a property", self.received);
        std::iter::from_fn(move || reader.tlv().ok())
    }

    /// The type and body of each property that is not a mask.
    pub fn other_properties(&self) -> impl Iterator<Item = (u16, &'a [u8])> {
        self.properties()
            .filter(|&(kind, _)| usize::from(kind) >= self.masks.len())
    }

    pub(super) fn decode(version: Version, reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let mut config = Self::EMPTY;
        if version == Version::V1_3 {
            for (kind, role) in LAYOUT_1_3 {
                config = config.with(kind, role, reader.u32()?);
            }
            return Ok(config);
        }
        config.received = reader.peek();
        while !reader.peek().is_empty() {
            let (kind, body) = reader.tlv()?;
            if let Some(mask) = config.masks.get_mut(usize::from(kind)) {
                let wrong_length = DecodeError::BadLength {
                    what: "a mask",
                    length: body.len(),
                };
                *mask = Some(u32::from_be_bytes(body.try_into().or(Err(wrong_length))?));
            }
        }
        Ok(config)
    }

    pub(super) fn encode(&self, version: Version, out: &mut Vec<u8>) {
        if version == Version::V1_3 {
            for (kind, role) in LAYOUT_1_3 {
                let mask = self.get(kind, role).or(Self::DEFAULT.get(kind, role));
                out.u32(mask_in_1_3(kind, mask.unwrap_or(0)));
            }
            return;
        }
        let mut unwritten = self.masks;
        for (kind, body) in self.properties() {
            match unwritten.get_mut(usize::from(kind)).map(Option::take) {
                Some(Some(mask)) => out.u16(kind).length(8).u32(mask),
                Some(None) => continue,
                None => out
                    .u16(kind)
                    .length(4 + body.len())
                    .bytes(body)
                    .pad(padding(4 + body.len())),
            };
        }
        for (kind, mask) in (0..).zip(unwritten) {
            if let Some(mask) = mask {
                out.u16(kind).length(8).u32(mask);
            }
        }
    }
}

fn mask_in_1_3(kind: AsyncKind, mask: u32) -> u32 {
    match kind {
        AsyncKind::PacketIn => (0..32)
            .map(PacketInReason)
            .filter(|reason| mask & reason.bit() != 0)
            .fold(0, |folded, reason| {
                folded | reason.in_version(Version::V1_3).bit()
            }),
        // METER_DELETE and EVICTION are new in 1.4.
        AsyncKind::FlowRemoved => mask & !0x30,
        _ => mask,
    }
}

impl PartialEq for AsyncConfig<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.masks == other.masks && self.other_properties().eq(other.other_properties())
    }
}

impl Eq for AsyncConfig<'_> {}
