//! The OpenFlow codec.

use greylag::daemon::http::FlowView;
use greylag::switch::Inbox;
use greylag::wire::openflow::*;

use super::Target;
use super::samples::{VERSIONS, samples};

pub const OPENFLOW: Target = Target {
    name: "openflow",
    check,
    samples: || VERSIONS.into_iter().flat_map(messages).collect(),
};

/// A message of each kind, those that travel as [`Message::Other`] too.
pub fn messages(version: Version) -> Vec<Vec<u8>> {
    let group = Group {
        id: 1,
        kind: GroupKind::ALL,
        buckets: vec![Bucket::new(ActionsBuf::new().output(PortNo(1)))],
    };
    let meter = MeterMod {
        command: MeterCommand::ADD,
        meter: 1,
        in_packets: true,
        rate: 100,
        burst: 10,
    };
    let groups = StatisticsRequest::Groups;
    let others = [
        (MessageType::GROUP_MOD, group.change(GroupCommand::ADD)),
        (MessageType::METER_MOD, meter.body()),
        (MessageType::MULTIPART_REQUEST, MeterMod::LISTING.to_vec()),
        (
            MessageType::MULTIPART_REPLY,
            groups.replies([group.entry()]).concat(),
        ),
    ];
    let others = others.iter().map(|(kind, body)| {
        let message = Message::Other { kind: *kind, body };
        message.to_vec(version, 1).unwrap()
    });
    let modelled = samples(version).into_iter().map(|it| it.bytes);
    modelled.chain(others).collect()
}

fn check(bytes: &[u8]) {
    check_framing(bytes);
    // With its true length in the header, a mutation gets as far as the body.
    if let Ok(length @ 8..) = u16::try_from(bytes.len()) {
        check_message(&[&bytes[..2], &length.to_be_bytes(), &bytes[4..]].concat());
    }
}

fn check_framing(stream: &[u8]) {
    let read_in = |size| {
        let (mut inbox, mut messages) = (Inbox::default(), Vec::new());
        let outcome = stream.chunks(size).try_for_each(|part| {
            inbox.feed(part, |message| {
                messages.push(message.to_vec());
                Ok::<_, DecodeError>(())
            })
        });
        if outcome.is_ok() {
            assert_eq!([&messages.concat(), inbox.pending()].concat(), stream);
        }
        (messages, outcome)
    };
    let size = usize::from(stream.last().copied().unwrap_or_default()) + 1;
    assert_eq!(read_in(size), read_in(usize::MAX));
}

fn check_message(bytes: &[u8]) {
    let decoded = Message::decode(bytes);
    let packet_in = match decoded {
        Ok((_, Message::PacketIn(packet))) => Some(packet),
        _ => None,
    };
    assert_eq!(Message::decode_packet_in(bytes), packet_in);
    let (Header { version, xid, .. }, message) = match decoded {
        Ok(decoded) => decoded,
        Err(error) => return assert!(error.to_string().contains(char::is_numeric), "{error}"),
    };
    // Padding is not kept, so the first encoding may differ from the input.
    let once = message.to_vec(version, xid).unwrap();
    let (_, again) = Message::decode(&once).unwrap();
    assert_eq!(again.to_vec(version, xid).unwrap(), once);
    match message {
        // In 1.3, the reasons that only 1.4 has are folded into others.
        Message::SetAsync(_) | Message::GetAsyncReply(_) => {
            assert!(again == message || version == Version::V1_3);
        }
        _ => assert_eq!(describe(&again), describe(&message)),
    }
    if let Message::Other { body, .. } = message {
        check_body(body);
    }
}

/// Walks every view inside the message.
fn describe(message: &Message) -> String {
    let detail = match *message {
        Message::Hello(hello) => {
            format!("{:?}", hello.negotiate(Version::V1_5, Versions::SUPPORTED))
        }
        Message::Error(error) => error.to_string(),
        Message::FlowMod(flow) => format!("{} {}", flow.fields, flow.instructions),
        Message::PacketIn(packet) => format!("{} {:?}", packet.fields, packet.in_port()),
        Message::PacketOut(packet) => packet.actions.to_string(),
        Message::PortStatus(status) => status.port.name.to_string(),
        Message::FlowStatsReply { flows, .. } => {
            format!("{:?}", Vec::from_iter(flows.iter().map(FlowView::from)))
        }
        _ => String::new(),
    };
    format!("{message:?} {detail}")
}

fn check_body(body: &[u8]) {
    if let Ok((command, group)) = Group::from_change(body) {
        let once = group.change(command);
        let (command, again) = Group::from_change(&once).unwrap();
        assert_eq!(again.change(command), once);
    }
    if let Ok((command, meter)) = Meter::from_change(body) {
        let again = Meter::from_change(&meter.change(command));
        assert_eq!(again, Ok((command, meter)));
    }
    if let Ok(Some(request)) = StatisticsRequest::decode(body) {
        let again = StatisticsRequest::decode(&request.body());
        assert_eq!(again, Ok(Some(request)));
    }
    assert!(MeterMod::listed(body).count() <= body.len() / 8);
}
