//! Whole messages.

use super::bytes::{Put, Reader};
use super::header::ONF;
use super::{
    AsyncConfig, BundleAdd, BundleControl, DecodeError, Desc, ErrorMessage, Features, FlowMod,
    FlowRemoved, FlowStats, FlowStatsRequest, Header, Hello, List, MessageType, PacketIn,
    PacketOut, Port, PortStatus, RoleMessage, RoleStatus, SwitchConfig, TooLong, Version,
};

const ONF_ROLE_STATUS: u32 = 1911;
const ONF_BUNDLE_CONTROL: u32 = 2300;
const ONF_BUNDLE_ADD: u32 = 2301;

const MULTIPART_DESC: u16 = 0;
const MULTIPART_FLOW: u16 = 1;
const MULTIPART_PORT_DESC: u16 = 13;
pub(super) const MULTIPART_MORE: u16 = 1;

/// Of the body of a multipart request or reply.
pub fn has_more_parts(body: &[u8]) -> bool {
    matches!(*body, [_, _, high, low, ..] if u16::from_be_bytes([high, low]) & MULTIPART_MORE != 0)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message<'a> {
    Hello(Hello<'a>),
    Error(ErrorMessage<'a>),
    EchoRequest(&'a [u8]),
    EchoReply(&'a [u8]),
    FeaturesRequest,
    FeaturesReply(Features),
    GetConfigRequest,
    GetConfigReply(SwitchConfig),
    SetConfig(SwitchConfig),
    PacketIn(PacketIn<'a>),
    PacketOut(PacketOut<'a>),
    FlowMod(FlowMod<'a>),
    FlowRemoved(FlowRemoved<'a>),
    PortStatus(PortStatus<'a>),
    BarrierRequest,
    BarrierReply,
    RoleRequest(RoleMessage),
    RoleReply(RoleMessage),
    RoleStatus(RoleStatus<'a>),
    GetAsyncRequest,
    GetAsyncReply(AsyncConfig<'a>),
    SetAsync(AsyncConfig<'a>),
    DescRequest,
    DescReply(Desc<'a>),
    FlowStatsRequest(FlowStatsRequest<'a>),
    FlowStatsReply {
        flows: List<'a, FlowStats<'a>>,
        more: bool,
    },
    PortDescRequest,
    PortDescReply {
        ports: List<'a, Port<'a>>,
        more: bool,
    },
    BundleControl(BundleControl<'a>),
    BundleAdd(BundleAdd<'a>),
    /// Any other type, multipart kind or version, with all that follows its header.
    Other {
        kind: MessageType,
        body: &'a [u8],
    },
}

impl<'a> Message<'a> {
    /// Decodes exactly one message, as [`next_message`](super::next_message) returns it.
    #[inline]
    pub fn decode(bytes: &'a [u8]) -> Result<(Header, Self), DecodeError> {
        let header = Header::decode(bytes)?;
        match usize::from(header.length) {
            need if need > bytes.len() => {
                return Err(DecodeError::Truncated {
                    what: "the message",
                    need,
                    have: bytes.len(),
                });
            }
            length if length < bytes.len() => {
                return Err(DecodeError::BadLength {
                    what: "the message",
                    length,
                });
            }
            _ => {}
        }
        Ok((header, Self::decode_body(header, &bytes[Header::LENGTH..])?))
    }

    /// A PACKET_IN alone, for a caller that would rather not move the whole of this type about.
    #[inline(always)]
    pub fn decode_packet_in(bytes: &'a [u8]) -> Option<PacketIn<'a>> {
        let header = Header::decode(bytes).ok().filter(|it| {
            it.kind == MessageType::PACKET_IN
                && it.version.is_supported()
                && usize::from(it.length) == bytes.len()
        });
        PacketIn::decode(&mut Reader::new(
            "a PACKET_IN",
            &bytes[header.map(|_| Header::LENGTH)?..],
        ))
        .ok()
    }

    fn decode_body(
        Header {
            version,
            kind,
            length,
            ..
        }: Header,
        body: &'a [u8],
    ) -> Result<Self, DecodeError> {
        let other = Self::Other { kind, body };
        let reader = &mut Reader::new("the message's body", body);
        let message = match kind {
            MessageType::HELLO => Self::Hello(Hello::decode(reader.rest())),
            MessageType::ERROR => Self::Error(ErrorMessage::decode(version, reader)?),
            MessageType::ECHO_REQUEST => Self::EchoRequest(reader.rest()),
            MessageType::ECHO_REPLY => Self::EchoReply(reader.rest()),
            _ if !version.is_supported() => return Ok(other),
            MessageType::FEATURES_REQUEST => Self::FeaturesRequest,
            MessageType::FEATURES_REPLY => Self::FeaturesReply(Features::decode(reader)?),
            MessageType::GET_CONFIG_REQUEST => Self::GetConfigRequest,
            MessageType::GET_CONFIG_REPLY => Self::GetConfigReply(SwitchConfig::decode(reader)?),
            MessageType::SET_CONFIG => Self::SetConfig(SwitchConfig::decode(reader)?),
            MessageType::PACKET_IN => Self::PacketIn(PacketIn::decode(&mut Reader::new(
                "a PACKET_IN",
                reader.rest(),
            ))?),
            MessageType::PACKET_OUT => Self::PacketOut(PacketOut::decode(reader)?),
            MessageType::FLOW_MOD => Self::FlowMod(FlowMod::decode(version, reader)?),
            MessageType::FLOW_REMOVED => Self::FlowRemoved(FlowRemoved::decode(reader)?),
            MessageType::PORT_STATUS => Self::PortStatus(PortStatus::decode(version, reader)?),
            MessageType::BARRIER_REQUEST => Self::BarrierRequest,
            MessageType::BARRIER_REPLY => Self::BarrierReply,
            MessageType::ROLE_REQUEST => Self::RoleRequest(RoleMessage::decode(reader)?),
            MessageType::ROLE_REPLY => Self::RoleReply(RoleMessage::decode(reader)?),
            MessageType::GET_ASYNC_REQUEST => Self::GetAsyncRequest,
            MessageType::GET_ASYNC_REPLY => {
                Self::GetAsyncReply(AsyncConfig::decode(version, reader)?)
            }
            MessageType::SET_ASYNC => Self::SetAsync(AsyncConfig::decode(version, reader)?),
            MessageType::MULTIPART_REQUEST => match multipart_header(reader)? {
                (MULTIPART_DESC, 0) => Self::DescRequest,
                (MULTIPART_FLOW, 0) => Self::FlowStatsRequest(FlowStatsRequest::decode(reader)?),
                (MULTIPART_PORT_DESC, 0) => Self::PortDescRequest,
                _ => return Ok(other),
            },
            MessageType::MULTIPART_REPLY => match multipart_header(reader)? {
                (MULTIPART_DESC, 0) => Self::DescReply(Desc::decode(reader)?),
                (MULTIPART_FLOW, flags) => Self::FlowStatsReply {
                    flows: List::decode(version, reader.rest())?,
                    more: flags & MULTIPART_MORE != 0,
                },
                (MULTIPART_PORT_DESC, flags) => Self::PortDescReply {
                    ports: List::decode(version, reader.rest())?,
                    more: flags & MULTIPART_MORE != 0,
                },
                _ => return Ok(other),
            },
            MessageType::EXPERIMENTER if version == Version::V1_3 => {
                match (reader.u32()?, reader.u32()?) {
                    (ONF, ONF_ROLE_STATUS) => Self::RoleStatus(RoleStatus::decode(reader)?),
                    (ONF, ONF_BUNDLE_CONTROL) => {
                        Self::BundleControl(BundleControl::decode(reader)?)
                    }
                    (ONF, ONF_BUNDLE_ADD) => Self::BundleAdd(BundleAdd::decode(reader)?),
                    _ => return Ok(other),
                }
            }
            _ if version == Version::V1_3 => return Ok(other),
            MessageType::ROLE_STATUS => Self::RoleStatus(RoleStatus::decode(reader)?),
            MessageType::BUNDLE_CONTROL => Self::BundleControl(BundleControl::decode(reader)?),
            MessageType::BUNDLE_ADD_MESSAGE => Self::BundleAdd(BundleAdd::decode(reader)?),
            _ => return Ok(other),
        };
        if !reader.peek().is_empty() {
            return Err(DecodeError::BadLength {
                what: "a message of this type",
                length: length.into(),
            });
        }
        Ok(message)
    }

    /// Appends the message to `out`, which an error leaves as it was.
    ///
    /// HELLO, ERROR, ECHO and `Other` suit any version. The rest have 1.3's layout or 1.4's.
    #[inline]
    pub fn encode(&self, version: Version, xid: u32, out: &mut Vec<u8>) -> Result<(), TooLong> {
        let start = out.len();
        out.u64(0);
        // The answer to a PACKET_IN is inlined into the caller, and the other types cost a call.
        let kind = match self {
            Self::FlowMod(flow) => {
                flow.encode(version, out);
                MessageType::FLOW_MOD
            }
            Self::PacketOut(packet) => {
                packet.encode(out);
                MessageType::PACKET_OUT
            }
            _ => {
                self.encode_body(version, out);
                self.kind(version)
            }
        };
        let length = out.len() - start;
        let Ok([high, low]) = u16::try_from(length).map(u16::to_be_bytes) else {
            out.truncate(start);
            return Err(TooLong { length });
        };
        let [a, b, c, d] = xid.to_be_bytes();
        out[start..start + Header::LENGTH]
            .copy_from_slice(&[version.0, kind.0, high, low, a, b, c, d]);
        Ok(())
    }

    /// Like [`Self::encode`], into a new buffer.
    pub fn to_vec(&self, version: Version, xid: u32) -> Result<Vec<u8>, TooLong> {
        let mut out = Vec::new();
        self.encode(version, xid, &mut out).map(|()| out)
    }

    fn encode_body(&self, version: Version, out: &mut Vec<u8>) {
        if let Some(subtype) = self.onf_subtype(version) {
            out.u32(ONF).u32(subtype);
        }
        if let Some((kind, more)) = self.multipart() {
            out.u16(kind)
                .u16(if more { MULTIPART_MORE } else { 0 })
                .pad(4);
        }
        match self {
            Self::Hello(hello) => hello.encode(out),
            Self::Error(error) => error.encode(version, out),
            Self::EchoRequest(body) | Self::EchoReply(body) | Self::Other { body, .. } => {
                out.extend_from_slice(body)
            }
            Self::FeaturesReply(features) => features.encode(out),
            Self::GetConfigReply(config) | Self::SetConfig(config) => config.encode(out),
            Self::PacketIn(packet) => packet.encode(out),
            Self::PacketOut(packet) => packet.encode(out),
            Self::FlowMod(flow) => flow.encode(version, out),
            Self::FlowRemoved(flow) => flow.encode(out),
            Self::PortStatus(status) => status.encode(version, out),
            Self::RoleRequest(role) | Self::RoleReply(role) => role.encode(out),
            Self::RoleStatus(status) => status.encode(out),
            Self::GetAsyncReply(config) | Self::SetAsync(config) => config.encode(version, out),
            Self::DescReply(desc) => desc.encode(out),
            Self::FlowStatsRequest(request) => request.encode(out),
            Self::FlowStatsReply { flows, .. } => flows.encode(version, out),
            Self::PortDescReply { ports, .. } => ports.encode(version, out),
            Self::BundleControl(control) => control.encode(out),
            Self::BundleAdd(add) => add.encode(out),
            Self::FeaturesRequest
            | Self::GetConfigRequest
            | Self::BarrierRequest
            | Self::BarrierReply
            | Self::GetAsyncRequest
            | Self::DescRequest
            | Self::PortDescRequest => {}
        }
    }

    /// The type that the message has on the wire in `version`.
    pub fn kind(&self, version: Version) -> MessageType {
        match self {
            _ if self.onf_subtype(version).is_some() => MessageType::EXPERIMENTER,
            Self::Hello(_) => MessageType::HELLO,
            Self::Error(_) => MessageType::ERROR,
            Self::EchoRequest(_) => MessageType::ECHO_REQUEST,
            Self::EchoReply(_) => MessageType::ECHO_REPLY,
            Self::FeaturesRequest => MessageType::FEATURES_REQUEST,
            Self::FeaturesReply(_) => MessageType::FEATURES_REPLY,
            Self::GetConfigRequest => MessageType::GET_CONFIG_REQUEST,
            Self::GetConfigReply(_) => MessageType::GET_CONFIG_REPLY,
            Self::SetConfig(_) => MessageType::SET_CONFIG,
            Self::PacketIn(_) => MessageType::PACKET_IN,
            Self::PacketOut(_) => MessageType::PACKET_OUT,
            Self::FlowMod(_) => MessageType::FLOW_MOD,
            Self::FlowRemoved(_) => MessageType::FLOW_REMOVED,
            Self::PortStatus(_) => MessageType::PORT_STATUS,
            Self::BarrierRequest => MessageType::BARRIER_REQUEST,
            Self::BarrierReply => MessageType::BARRIER_REPLY,
            Self::RoleRequest(_) => MessageType::ROLE_REQUEST,
            Self::RoleReply(_) => MessageType::ROLE_REPLY,
            Self::RoleStatus(_) => MessageType::ROLE_STATUS,
            Self::GetAsyncRequest => MessageType::GET_ASYNC_REQUEST,
            Self::GetAsyncReply(_) => MessageType::GET_ASYNC_REPLY,
            Self::SetAsync(_) => MessageType::SET_ASYNC,
            Self::DescRequest | Self::FlowStatsRequest(_) | Self::PortDescRequest => {
                MessageType::MULTIPART_REQUEST
            }
            Self::DescReply(_) | Self::FlowStatsReply { .. } | Self::PortDescReply { .. } => {
                MessageType::MULTIPART_REPLY
            }
            Self::BundleControl(_) => MessageType::BUNDLE_CONTROL,
            Self::BundleAdd(_) => MessageType::BUNDLE_ADD_MESSAGE,
            Self::Other { kind, .. } => *kind,
        }
    }

    fn onf_subtype(&self, version: Version) -> Option<u32> {
        match (version, self) {
            (Version::V1_3, Self::RoleStatus(_)) => Some(ONF_ROLE_STATUS),
            (Version::V1_3, Self::BundleControl(_)) => Some(ONF_BUNDLE_CONTROL),
            (Version::V1_3, Self::BundleAdd(_)) => Some(ONF_BUNDLE_ADD),
            _ => None,
        }
    }

    /// The multipart kind, and whether more parts follow.
    fn multipart(&self) -> Option<(u16, bool)> {
        match *self {
            Self::DescRequest | Self::DescReply(_) => Some((MULTIPART_DESC, false)),
            Self::FlowStatsRequest(_) => Some((MULTIPART_FLOW, false)),
            Self::FlowStatsReply { more, .. } => Some((MULTIPART_FLOW, more)),
            Self::PortDescRequest => Some((MULTIPART_PORT_DESC, false)),
            Self::PortDescReply { more, .. } => Some((MULTIPART_PORT_DESC, more)),
            _ => None,
        }
    }
}

/// Reads a multipart message's kind and flags.
pub(super) fn multipart_header(reader: &mut Reader<'_>) -> Result<(u16, u16), DecodeError> {
    let header = (reader.u16()?, reader.u16()?);
    reader.pad(4)?;
    Ok(header)
}
