//! Answering a PACKET_IN must not allocate.

use greylag::lab::network::TestFrame;
use greylag::wire::frame::{Ethernet, Mac, Vlan};
use greylag::wire::openflow::*;

fn answer(stream: &[u8], out: &mut Vec<u8>) {
    let (header, message) = Message::decode(next_message(stream).unwrap().unwrap()).unwrap();
    let Message::PacketIn(packet) = message else {
        panic!("{message:?}")
    };
    let frame = Ethernet::parse(packet.data).unwrap();
    let fields = MatchBuf::new()
        .in_port(packet.in_port().unwrap())
        .vlan(frame.vlan)
        .eth_src(frame.src)
        .eth_dst(frame.dst);
    let actions = ActionsBuf::new().output(PortNo(2));
    let instructions = InstructionsBuf::new().apply(actions.view());
    Message::FlowMod(FlowMod::add(fields.view(), instructions.view()))
        .encode(header.version, 0, out)
        .unwrap();
    Message::PacketOut(PacketOut::new(actions.view(), packet.data))
        .encode(header.version, 0, out)
        .unwrap();
}

#[test]
fn answering_a_packet_in_does_not_allocate() {
    let frame = TestFrame::unicast(Mac::from_u64(1), Mac::from_u64(2), 0).on(Vlan::tagged(5));
    let (data, ingress) = (&frame.to_vec(), MatchBuf::new().in_port(PortNo(1)));
    let reason = PacketInReason::TABLE_MISS;
    let packet = PacketIn {
        buffer_id: NO_BUFFER,
        total_len: 64,
        reason,
        table: 0,
        cookie: 0,
        fields: ingress.view(),
        data,
    };
    let stream = Message::PacketIn(packet).to_vec(Version::V1_4, 0).unwrap();

    let mut out = Vec::with_capacity(1024);
    assert_eq!(
        allocation_counter::measure(|| answer(&stream, &mut out)).count_total,
        0
    );

    let (_, Message::FlowMod(flow)) =
        Message::decode(next_message(&out).unwrap().unwrap()).unwrap()
    else {
        panic!("the flow comes first");
    };
    assert_eq!(
        (flow.fields.in_port(), flow.fields.vlan()),
        (Some(PortNo(1)), Some(frame.vlan))
    );
    assert_eq!(
        (flow.fields.eth_src(), flow.fields.eth_dst()),
        (Some(frame.src), Some(frame.dst))
    );
}

#[test]
fn a_reused_flood_list_does_not_allocate() {
    let ports = (1..=48).map(PortNo);
    let mut flood = ActionsBuf::from_iter(ports.clone());
    let refill = allocation_counter::measure(|| {
        flood.clear();
        flood.extend(ports.clone());
    });
    assert_eq!(refill.count_total, 0);
    assert!(flood.view().outputs().eq(ports));
}
