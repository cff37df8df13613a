//! Handshakes, liveness, and who hears of what.

use std::time::Duration;

use greylag::lab::switch::Direction;
use greylag::wire::openflow::*;

use crate::bench::{Bench, FRAME, XID};
use crate::device::{DPID, PORTS};

scenarios!(
    describes_itself,
    bare_higher_hello_gets_the_lower_version,
    hello_without_a_common_version_fails,
    bytes_may_arrive_one_at_a_time,
    bad_requests_get_errors,
    length_below_eight_closes_only_that_connection,
    silent_controller_is_probed_and_dropped,
    every_new_connection_hears_packet_ins,
    passive_connection_is_silent_until_set_config,
    passive_connection_is_silent_until_set_async,
    set_async_turns_messages_off,
    port_changes_are_reported,
);

fn describes_itself(bench: &mut Bench) {
    let controller = bench.connect();
    let reply = bench.ask(controller, Message::FeaturesRequest);
    let Message::FeaturesReply(features) = reply.message() else {
        panic!("{reply:?}")
    };
    assert_eq!(
        (
            features.dpid,
            features.buffers,
            features.tables,
            features.auxiliary_id
        ),
        (DPID, 0, 254, 0)
    );

    let reply = bench.ask(controller, Message::PortDescRequest);
    let Message::PortDescReply { ports, more: false } = reply.message() else {
        panic!("{reply:?}")
    };
    let (local, ordinary): (Vec<_>, Vec<_>) =
        ports.iter().partition(|port| port.number == PortNo::LOCAL);
    let mut up: Vec<_> = ordinary
        .iter()
        .filter(|port| port.is_up())
        .map(|port| port.number.0)
        .collect();
    up.sort();
    assert_eq!((local.len(), up), (1, PORTS.to_vec()));

    let reply = bench.ask(controller, Message::DescRequest);
    assert!(matches!(reply.message(), Message::DescReply(desc) if !desc.manufacturer.0.is_empty()));
    assert_eq!(
        bench.ask(controller, Message::EchoRequest(b"hi")).message(),
        Message::EchoReply(b"hi")
    );
}

fn bare_higher_hello_gets_the_lower_version(bench: &mut Bench) {
    let (controller, greeting) = bench.open(Direction::Active);
    let Message::Hello(hello) = greeting.message() else {
        panic!("{greeting:?}")
    };
    assert_eq!(
        hello.negotiate(greeting.header().version, Versions::SUPPORTED),
        Some(bench.version)
    );

    bench.device.write(
        controller.0,
        &Message::Hello(Hello::BARE)
            .to_vec(Version::V1_5, 0)
            .unwrap(),
    );
    assert_eq!(
        bench
            .ask(controller, Message::FeaturesRequest)
            .header()
            .version,
        bench.version
    );
}

fn hello_without_a_common_version_fails(bench: &mut Bench) {
    let (controller, _) = bench.open(Direction::Active);
    bench.device.write(
        controller.0,
        &Message::Hello(Hello::BARE)
            .to_vec(Version::V1_0, 0)
            .unwrap(),
    );
    assert_eq!(
        bench.next(controller).unwrap().error(),
        Some(ErrorCode::HELLO_INCOMPATIBLE)
    );
    assert_eq!(bench.next(controller), None);
}

fn bytes_may_arrive_one_at_a_time(bench: &mut Bench) {
    let controller = bench.connect();
    for byte in Message::EchoRequest(b"slowly")
        .to_vec(bench.version, XID)
        .unwrap()
    {
        bench.device.write(controller.0, &[byte]);
    }
    assert_eq!(
        bench.expect_one(controller).message(),
        Message::EchoReply(b"slowly")
    );
}

fn bad_requests_get_errors(bench: &mut Bench) {
    let controller = bench.connect();
    let other = |kind, body| Message::Other { kind, body };
    bench.expect_refusal(controller, other(MessageType(99), &[]), ErrorCode::BAD_TYPE);
    bench.expect_refusal(
        controller,
        other(MessageType::ROLE_REQUEST, &[0; 4]),
        ErrorCode::BAD_LENGTH,
    );
    bench.expect_refusal(
        controller,
        other(MessageType::ROLE_REQUEST, &[9; 16]),
        ErrorCode::BAD_ROLE,
    );
    let unknown_kind = other(MessageType::MULTIPART_REQUEST, &[0, 99, 0, 0, 0, 0, 0, 0]);
    bench.expect_refusal(controller, unknown_kind, ErrorCode::BAD_MULTIPART);

    bench.device.write(
        controller.0,
        &Message::FeaturesRequest.to_vec(Version::V1_5, XID).unwrap(),
    );
    assert_eq!(
        bench.expect_one(controller).error(),
        Some(ErrorCode::BAD_VERSION)
    );
}

fn length_below_eight_closes_only_that_connection(bench: &mut Bench) {
    let (broken, healthy) = (bench.connect(), bench.connect());
    bench
        .device
        .write(broken.0, &[bench.version.0, 2, 0, 7, 0, 0, 0, 0]);
    assert_eq!(bench.next(broken), None);
    bench.expect_nothing(healthy);
}

fn silent_controller_is_probed_and_dropped(bench: &mut Bench) {
    let controller = bench.connect();
    bench.device.advance(Duration::from_millis(3900));
    bench.expect_nothing(controller);
    bench.device.advance(Duration::from_secs(7));
    assert_eq!(
        bench.next(controller).unwrap().message(),
        Message::EchoRequest(&[])
    );
    bench.device.advance(Duration::from_secs(5));
    assert_eq!(bench.next(controller), None);
}

fn every_new_connection_hears_packet_ins(bench: &mut Bench) {
    let controllers = [bench.connect(), bench.connect()];
    bench.add_table_miss(controllers[0]);
    bench.device.inject(1, &FRAME.to_vec());
    for controller in controllers {
        assert_eq!(
            bench.expect_one(controller).packet_in().data,
            FRAME.to_vec()
        );
    }
}

fn passive_connection_is_silent_until(bench: &mut Bench, waking: Message<'_>) {
    let controller = bench.connect_as(Direction::Passive);
    assert_eq!(
        bench.claim(controller, Role::Master, 1),
        Ok((Role::Master, 1))
    );
    bench.add_table_miss(controller);
    bench.tell(
        controller,
        Message::SetConfig(SwitchConfig {
            flags: 0,
            miss_send_len: 0,
        }),
    );
    bench.device.inject(1, &FRAME.to_vec());
    bench.device.set_port_up(3, false);
    bench.expect_nothing(controller);

    bench.tell(controller, waking);
    bench.device.inject(1, &FRAME.to_vec());
    assert_eq!(
        bench.expect_one(controller).packet_in().data,
        FRAME.to_vec()
    );
}

fn passive_connection_is_silent_until_set_config(bench: &mut Bench) {
    passive_connection_is_silent_until(
        bench,
        Message::SetConfig(SwitchConfig {
            flags: 0,
            miss_send_len: 20,
        }),
    );
}

fn passive_connection_is_silent_until_set_async(bench: &mut Bench) {
    passive_connection_is_silent_until(bench, Message::SetAsync(AsyncConfig::DEFAULT));
}

fn set_async_turns_messages_off(bench: &mut Bench) {
    let controller = bench.connect();
    let reply = bench.ask(controller, Message::GetAsyncRequest);
    let Message::GetAsyncReply(config) = reply.message() else {
        panic!("{reply:?}")
    };
    let reasons = if bench.version == Version::V1_3 {
        0x03
    } else {
        0x3b
    };
    assert_eq!(config.get(AsyncKind::PacketIn, Role::Master), Some(reasons));

    bench.add_table_miss(controller);
    bench.tell(
        controller,
        Message::SetAsync(AsyncConfig::EMPTY.with(AsyncKind::PacketIn, Role::Master, 0)),
    );
    bench.device.inject(1, &FRAME.to_vec());
    bench.expect_nothing(controller);

    let reply = bench.ask(controller, Message::GetAsyncRequest);
    let Message::GetAsyncReply(config) = reply.message() else {
        panic!("{reply:?}")
    };
    assert_eq!(config.get(AsyncKind::PacketIn, Role::Master), Some(0));
    assert_eq!(config.get(AsyncKind::PortStatus, Role::Slave), Some(7));
    let removals = if bench.version == Version::V1_3 {
        0x0f
    } else {
        0x3f
    };
    assert_eq!(
        config.get(AsyncKind::FlowRemoved, Role::Master),
        Some(removals)
    );
}

fn port_changes_are_reported(bench: &mut Bench) {
    let controller = bench.connect();
    // Open vSwitch may report one change in several steps.
    let expect = |bench: &mut Bench, reason, is_up| {
        let received = bench.drain(controller);
        let statuses = received.iter().map(|received| match received.message() {
            Message::PortStatus(status) if status.port.number == PortNo(4) => status,
            other => panic!("{other:?}"),
        });
        let statuses: Vec<_> = statuses.collect();
        assert!(
            statuses.iter().any(|status| status.reason == reason),
            "{statuses:?}"
        );
        assert_eq!(statuses.last().unwrap().port.is_up(), is_up);
    };
    bench.device.add_port(4);
    expect(bench, PortReason::ADD, true);
    bench.device.set_port_up(4, false);
    expect(bench, PortReason::MODIFY, false);
    bench.device.set_port_up(4, true);
    expect(bench, PortReason::MODIFY, true);
    bench.device.delete_port(4);
    expect(bench, PortReason::DELETE, true);
}
