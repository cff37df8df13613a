//! A small reactive controller, for nodes to relay to.

use greylag::wire::frame::Ethernet;
use greylag::wire::openflow::*;

pub fn answer(bytes: &[u8]) -> Vec<u8> {
    let (Header { version, xid, .. }, message) = Message::decode(bytes).unwrap();
    let encode = |message: Message| message.to_vec(version, xid).unwrap();
    let flow = |fields: MatchBuf, port| {
        let instructions = InstructionsBuf::new().apply(ActionsBuf::new().output(port).view());
        encode(Message::FlowMod(FlowMod::add(
            fields.view(),
            instructions.view(),
        )))
    };
    match message {
        Message::Hello(_) => {
            let hello = Message::Hello(Hello::offering(Versions::SUPPORTED));
            [encode(hello), encode(Message::FeaturesRequest)].concat()
        }
        Message::EchoRequest(data) => encode(Message::EchoReply(data)),
        Message::FeaturesReply(_) => flow(MatchBuf::new(), PortNo::CONTROLLER),
        Message::PacketIn(packet) => Ethernet::parse(packet.data).map_or(Vec::new(), |frame| {
            let to_host = ActionsBuf::new().output(PortNo(1));
            let packet = Message::PacketOut(PacketOut::new(to_host.view(), packet.data));
            [
                flow(MatchBuf::new().eth_dst(frame.dst), PortNo(1)),
                encode(packet),
            ]
            .concat()
        }),
        _ => Vec::new(),
    }
}
