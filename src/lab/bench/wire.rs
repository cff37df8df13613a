//! One switch's connection to one controller, and the switch's side of the handshake.

use std::io::{self, ErrorKind};

use mio::net::TcpStream;

use super::network::Shape;
use crate::daemon::write_some;
use crate::switch::Inbox;
use crate::wire::frame::Mac;
use crate::wire::openflow::{
    Desc, Dpid, Features, Header, Hello, List, MatchBuf, Message, MessageType, PacketIn, Port,
    PortNo, PortReason, PortStatus, Role, SwitchConfig, Version, Versions,
};

/// Where a PACKET_IN has its ingress port.
const IN_PORT: std::ops::Range<usize> = 32..36;

pub struct Wire {
    pub stream: TcpStream,
    pub inbox: Inbox,
    pub outbox: Vec<u8>,
    pub version: Version,
    pub role: Role,
    pub is_connected: bool,
    /// Whether the controller has asked which switch it is.
    pub is_known: bool,
    pub is_queued: bool,
}

fn port(switch: u32, number: PortNo) -> Port<'static> {
    Port::new(
        number,
        Mac::from_u64(0x0a << 40 | u64::from(switch) << 8 | u64::from(number.0)),
        "bench",
    )
}

pub fn packet_in(version: Version, in_port: PortNo, data: &[u8], out: &mut Vec<u8>) {
    let fields = MatchBuf::new().in_port(in_port);
    let packet = PacketIn::miss(fields.view(), data);
    // A frame too long for a PACKET_IN is lost, as on any switch.
    let _ = Message::PacketIn(packet).encode(version, 0, out);
}

impl Wire {
    pub fn new(stream: TcpStream, offered: Versions) -> Self {
        let version = offered.highest().expect("some version is offered");
        let mut wire = Self {
            stream,
            inbox: Inbox::default(),
            outbox: Vec::new(),
            version,
            role: Role::Equal,
            is_connected: false,
            is_known: false,
            is_queued: false,
        };
        wire.send(0, Message::Hello(Hello::offering(offered)));
        wire
    }

    pub fn send(&mut self, xid: u32, message: Message) {
        message
            .encode(self.version, xid, &mut self.outbox)
            .expect("it is short, or came as one message");
    }

    /// Copies a PACKET_IN that was encoded beforehand, and yields its frame.
    #[inline]
    pub fn send_like(&mut self, model: &[u8], frame_size: usize, in_port: PortNo) -> &mut [u8] {
        let start = self.outbox.len();
        self.outbox.extend_from_slice(model);
        let message = &mut self.outbox[start..];
        message[0] = self.version.0;
        message[IN_PORT].copy_from_slice(&in_port.0.to_be_bytes());
        &mut message[model.len() - frame_size..]
    }

    pub fn report_down(&mut self, switch: u32, number: PortNo) {
        let port = Port {
            state: Port::STATE_LINK_DOWN,
            ..port(switch, number)
        };
        self.send(
            0,
            Message::PortStatus(PortStatus {
                reason: PortReason::MODIFY,
                port,
            }),
        );
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if !self.is_connected {
            self.stream.take_error()?.map_or(Ok(()), Err)?;
            match self.stream.peer_addr() {
                Err(error) if error.kind() == ErrorKind::NotConnected => return Ok(()),
                address => self.is_connected = address.map(|_| true)?,
            }
        }
        write_some(&self.stream, &mut self.outbox)
    }

    /// Answers what only asks about the switch.
    pub fn answer(
        &mut self,
        shape: &Shape,
        switch: u32,
        Header { xid, .. }: Header,
        request: &Message,
    ) {
        match *request {
            Message::EchoRequest(data) => self.send(xid, Message::EchoReply(data)),
            Message::BarrierRequest => self.send(xid, Message::BarrierReply),
            Message::GetConfigRequest => self.send(
                xid,
                Message::GetConfigReply(SwitchConfig {
                    flags: 0,
                    miss_send_len: u16::MAX,
                }),
            ),
            Message::DescRequest => self.send(
                xid,
                Message::DescReply(Desc {
                    manufacturer: "Greylag".into(),
                    ..Desc::default()
                }),
            ),
            Message::FlowStatsRequest(_) => self.send(
                xid,
                Message::FlowStatsReply {
                    flows: List::new(&[]),
                    more: false,
                },
            ),
            Message::FeaturesRequest => {
                self.is_known = true;
                self.send(
                    xid,
                    Message::FeaturesReply(Features {
                        dpid: Dpid(u64::from(switch) + 1),
                        tables: 254,
                        ..Features::default()
                    }),
                );
            }
            Message::PortDescRequest => {
                let ports: Vec<_> = shape.ports(switch).map(|it| port(switch, it)).collect();
                self.send(
                    xid,
                    Message::PortDescReply {
                        ports: List::new(&ports),
                        more: false,
                    },
                );
            }
            // It has none of whatever else is asked for.
            Message::Other {
                kind: MessageType::MULTIPART_REQUEST,
                body: &[high, low, ..],
            } => {
                self.send(
                    xid,
                    Message::Other {
                        kind: MessageType::MULTIPART_REPLY,
                        body: &[high, low, 0, 0, 0, 0, 0, 0],
                    },
                );
            }
            _ => {}
        }
    }
}
