//! One OpenFlow connection of a node, and the checks on what the node writes to it.

use greylag::node::ConnectionId;
use greylag::wire::openflow::*;

const REQUESTS_KEPT: usize = 8;

pub struct Connection {
    pub platform: usize,
    pub name: ConnectionId,
    /// Absent on a line to the relayed controller.
    pub switch: Option<Dpid>,
    pub is_dialled: bool,
    /// The far end is not heard, so only forged messages arrive.
    pub is_muted: bool,
    pub version: Version,
    /// The node's latest messages, newest first.
    pub requests: Vec<Vec<u8>>,
    pub role_request: Option<u32>,
    is_master: bool,
}

impl Connection {
    pub fn new(
        platform: usize,
        name: ConnectionId,
        switch: Option<Dpid>,
        is_dialled: bool,
    ) -> Self {
        Self {
            platform,
            name,
            switch,
            is_dialled,
            is_muted: false,
            version: Version::V1_4,
            requests: Vec::new(),
            role_request: None,
            is_master: false,
        }
    }

    /// Follows the role that the switch tells the node.
    pub fn note_told(&mut self, bytes: &[u8]) {
        let (header, message) = Message::decode(bytes).unwrap();
        let is_awaited = self.role_request == Some(header.xid);
        match message {
            Message::RoleStatus(status) => self.is_master = status.role == Role::Master,
            Message::RoleReply(reply) if is_awaited => {
                (self.role_request, self.is_master) = (None, reply.role == Role::Master);
            }
            _ => {}
        }
    }

    pub fn check_written(&mut self, bytes: &[u8]) {
        let (header, message) = Message::decode(bytes)
            .unwrap_or_else(|error| panic!("a node wrote {bytes:02x?}: {error}"));
        let is_write = matches!(
            message.kind(Version::V1_4),
            MessageType::FLOW_MOD
                | MessageType::PACKET_OUT
                | MessageType::GROUP_MOD
                | MessageType::METER_MOD
                | MessageType::PORT_MOD
                | MessageType::TABLE_MOD
                | MessageType::BUNDLE_ADD_MESSAGE
        );
        assert!(
            !is_write || self.is_master || self.switch.is_none(),
            "a node that is not master wrote {message:?}"
        );
        if let Message::RoleRequest(_) = message {
            self.role_request = Some(header.xid);
        }
        self.version = header.version;
        self.requests.truncate(REQUESTS_KEPT - 1);
        self.requests.insert(0, bytes.to_vec());
    }
}

/// The messages of a stream that ends with a whole one.
pub fn messages(mut stream: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let message = next_message(stream).unwrap();
        assert_eq!(message.is_none(), stream.is_empty());
        stream.split_off(..message?.len())
    })
}
