//! Roles and generation ids.

use greylag::lab::switch::Direction;
use greylag::wire::openflow::Role::{Equal, Master, Slave};
use greylag::wire::openflow::*;

use crate::bench::{Bench, Controller, FRAME, XID};

scenarios!(
    only_an_older_generation_is_stale,
    generations_wrap,
    slave_requests_check_and_store_the_generation,
    deposed_master_is_told,
    slave_cannot_write,
    equal_writes_beside_a_master,
    slave_hears_only_of_ports,
    heartbeat_reaches_a_slave_that_asked,
    generation_and_flows_outlive_connections,
    restart_forgets_generation_and_flows,
);

const UNSET: u64 = Generation::UNSET.0;

fn master_and_slave(bench: &mut Bench) -> (Controller, Controller) {
    let (master, slave) = (bench.connect(), bench.connect());
    assert_eq!(bench.claim(master, Master, 1), Ok((Master, 1)));
    assert_eq!(bench.claim(slave, Slave, 1), Ok((Slave, 1)));
    (master, slave)
}

fn only_an_older_generation_is_stale(bench: &mut Bench) {
    let controller = bench.connect();
    assert_eq!(bench.role(controller), (Equal, UNSET));
    assert_eq!(bench.claim(controller, Master, 10), Ok((Master, 10)));
    assert_eq!(bench.claim(controller, Master, 10), Ok((Master, 10)));
    assert_eq!(
        bench.claim(controller, Master, 9),
        Err(ErrorCode::ROLE_STALE)
    );
    assert_eq!(bench.role(controller), (Master, 10));
    assert_eq!(bench.claim(controller, Equal, 3), Ok((Equal, 10)));
}

fn generations_wrap(bench: &mut Bench) {
    let controller = bench.connect();
    let mut stored = Generation::UNSET;
    let half = 1 << 63;
    for (generation, accepted) in [
        (half + 9, true),
        (UNSET - 1, true),
        (5, true),
        (UNSET - 1, false),
        (half + 5, false),
        (half + 4, true),
    ] {
        assert_eq!(
            bench.claim(controller, Master, generation).is_ok(),
            accepted,
            "{generation}"
        );
        assert_eq!(Generation(generation).is_stale(stored), !accepted);
        stored = Generation(bench.role(controller).1);
    }
    // All ones can be stored too. It then reads as unset, yet still makes older ids stale.
    assert_eq!(bench.claim(controller, Master, UNSET), Ok((Master, UNSET)));
    assert_eq!(
        bench.claim(controller, Master, UNSET - 1),
        Err(ErrorCode::ROLE_STALE)
    );
}

fn slave_requests_check_and_store_the_generation(bench: &mut Bench) {
    let (master, other) = (bench.connect(), bench.connect());
    bench.claim(master, Master, 10).unwrap();
    assert_eq!(bench.claim(other, Slave, 9), Err(ErrorCode::ROLE_STALE));
    assert_eq!(bench.role(other), (Equal, 10));
    assert_eq!(bench.claim(other, Slave, 11), Ok((Slave, 11)));
    assert_eq!(bench.role(master), (Master, 11));
    assert_eq!(bench.claim(master, Master, 10), Err(ErrorCode::ROLE_STALE));
}

fn deposed_master_is_told(bench: &mut Bench) {
    // It is told even on a connection that hears nothing else, and even by an equal id.
    let (old, new, bystander) = (
        bench.connect_as(Direction::Passive),
        bench.connect(),
        bench.connect(),
    );
    bench.claim(old, Master, 4).unwrap();
    assert_eq!(bench.claim(new, Master, 4), Ok((Master, 4)));

    let told = bench.expect_one(old);
    let status = RoleStatus {
        role: Slave,
        reason: RoleReason::MASTER_REQUEST,
        generation: Generation(4),
        properties: &[],
    };
    assert_eq!(told.message(), Message::RoleStatus(status));
    assert_eq!(
        told.header().kind == MessageType::EXPERIMENTER,
        bench.version == Version::V1_3
    );
    assert_eq!(bench.role(old), (Slave, 4));
    assert_eq!(bench.role(bystander), (Equal, 4));
}

fn slave_cannot_write(bench: &mut Bench) {
    let (master, slave) = master_and_slave(bench);
    bench.add_table_miss(master);
    let (flood, frame) = (ActionsBuf::new().output(PortNo::FLOOD), FRAME.to_vec());
    let delete = Message::FlowMod(FlowMod::delete(Match::ANY));
    let bundled = delete.to_vec(bench.version, XID).unwrap();
    let flags = BundleControl::ATOMIC;
    for write in [
        delete,
        Message::PacketOut(PacketOut::new(flood.view(), &frame)),
        Message::BundleControl(BundleControl {
            bundle: 1,
            command: BundleCommand::OPEN_REQUEST,
            flags,
            properties: &[],
        }),
        Message::BundleAdd(BundleAdd {
            bundle: 1,
            flags,
            message: &bundled,
            properties: &[],
        }),
    ] {
        bench.expect_refusal(slave, write, ErrorCode::IS_SLAVE);
    }
    assert_eq!(bench.cookies(slave), [0]);
    assert_eq!(bench.transmitted(master), []);
}

fn equal_writes_beside_a_master(bench: &mut Bench) {
    let (master, newcomer) = (bench.connect(), bench.connect());
    bench.claim(master, Master, 1).unwrap();
    bench.add(newcomer, 5, MatchBuf::new(), PortNo(2));
    assert_eq!(bench.cookies(master), [5]);
}

fn slave_hears_only_of_ports(bench: &mut Bench) {
    let (master, slave) = master_and_slave(bench);
    let to_controller = crate::bench::output(PortNo::CONTROLLER);
    bench.change(
        master,
        FlowMod {
            flags: FlowMod::SEND_FLOW_REMOVED,
            ..FlowMod::add(Match::ANY, to_controller.view())
        },
    );
    bench.device.inject(1, &FRAME.to_vec());
    assert_eq!(
        bench.expect_one(master).header().kind,
        MessageType::PACKET_IN
    );
    bench.send(master, Message::FlowMod(FlowMod::delete(Match::ANY)));
    assert_eq!(
        bench.expect_one(master).header().kind,
        MessageType::FLOW_REMOVED
    );
    bench.expect_nothing(slave);

    bench.device.set_port_up(1, false);
    assert_eq!(
        bench.drain(slave)[0].header().kind,
        MessageType::PORT_STATUS
    );
}

fn heartbeat_reaches_a_slave_that_asked(bench: &mut Bench) {
    let (master, slave) = master_and_slave(bench);
    let (actions, frame) = (ActionsBuf::new().output(PortNo::CONTROLLER), FRAME.to_vec());
    let heartbeat = Message::PacketOut(PacketOut::new(actions.view(), &frame));
    bench.send(master, heartbeat);
    assert_eq!(
        bench.expect_one(master).packet_in().data,
        frame,
        "by default a master hears its own"
    );
    bench.expect_nothing(slave);

    let wanted = AsyncConfig::DEFAULT
        .with(
            AsyncKind::PacketIn,
            Role::Master,
            PacketInReason::TABLE_MISS.bit(),
        )
        .with(
            AsyncKind::PacketIn,
            Role::Slave,
            PacketInReason::PACKET_OUT.bit(),
        );
    bench.tell(slave, Message::SetAsync(wanted));
    bench.tell(master, Message::SetAsync(wanted));
    bench.tell(master, heartbeat);
    let heard = bench.expect_one(slave);
    let packet = heard.packet_in();
    assert_eq!(
        packet.reason,
        PacketInReason::PACKET_OUT.in_version(bench.version)
    );
    assert_eq!(
        (packet.in_port(), packet.cookie, packet.data),
        (Some(PortNo::CONTROLLER), u64::MAX, &frame[..])
    );

    // A table miss is another reason in both versions, so the slave is spared ordinary traffic.
    bench.add_table_miss(master);
    bench.device.inject(1, &frame);
    assert_eq!(
        bench.expect_one(master).packet_in().reason,
        PacketInReason::TABLE_MISS
    );
    bench.expect_nothing(slave);

    // A flow's own output to the controller shares the heartbeat's reason in 1.3.
    bench.add(master, 1, MatchBuf::new(), PortNo::CONTROLLER);
    bench.device.inject(1, &frame);
    assert_eq!(
        bench.drain(slave).len(),
        usize::from(bench.version == Version::V1_3)
    );
}

fn generation_and_flows_outlive_connections(bench: &mut Bench) {
    let first = bench.connect();
    bench.claim(first, Master, 8).unwrap();
    bench.add_table_miss(first);
    bench.device.close(first.0);

    let second = bench.connect();
    assert_eq!(bench.role(second), (Equal, 8));
    assert_eq!(bench.cookies(second), [0]);
}

fn restart_forgets_generation_and_flows(bench: &mut Bench) {
    let before = bench.connect_as(Direction::Passive);
    bench.claim(before, Master, 8).unwrap();
    bench.add_table_miss(before);
    bench.device.restart();
    assert_eq!(bench.next(before), None);

    let after = bench.connect_as(Direction::Passive);
    assert_eq!(bench.role(after), (Equal, UNSET));
    assert_eq!(bench.cookies(after), [0u64; 0]);
}
