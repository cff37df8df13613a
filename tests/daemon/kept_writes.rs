//! A takeover leaves a switch as it would be had the controller written to it directly.

use std::collections::BTreeSet;
use std::time::Instant;

use fastrand::Rng;
use greylag::lab::switch::{Config, ConnectionId, Direction, Output, Switch};
use greylag::wire::openflow::{MessageType as Kind, *};

use crate::leg::{Rig, VERSION, take_messages, xid};

const CONNECTION: ConnectionId = ConnectionId(1);

fn connected(now: Instant) -> Switch {
    let mut switch = Switch::new(Config::new(Dpid(1)));
    switch.connect(now, CONNECTION, Direction::Active);
    let hello = Message::Hello(Hello::BARE).to_vec(VERSION, 0).unwrap();
    answers(&mut switch, now, &hello);
    switch
}

fn answers(switch: &mut Switch, now: Instant, bytes: &[u8]) -> Vec<Vec<u8>> {
    switch.receive(now, CONNECTION, bytes);
    let mut answers = Vec::new();
    while let Some(Output::Bytes { mut bytes, .. }) = switch.poll_output() {
        answers.extend(take_messages(&mut bytes));
    }
    answers
}

fn table(switch: &mut Switch, now: Instant) -> BTreeSet<String> {
    let request = Message::FlowStatsRequest(FlowStatsRequest::ALL).to_vec(VERSION, 0);
    let reply = answers(switch, now, &request.unwrap()).concat();
    let Message::FlowStatsReply { flows, .. } = Message::decode(&reply).unwrap().1 else {
        panic!("{reply:?}")
    };
    let line = |it: FlowStats| {
        let fields: BTreeSet<_> = it.fields.iter().map(|it| format!("{it:?}")).collect();
        let identity = (it.table, it.priority, it.cookie, fields);
        format!("{identity:?} {}", it.instructions)
    };
    flows.iter().map(line).collect()
}

fn random_fields(random: &mut Rng) -> MatchBuf {
    let mut fields = [
        Field::exact(FieldId::IN_PORT, &[0, 0, 0, 1]),
        match random.bool() {
            true => Field::exact(FieldId::ETH_DST, &[2, 0, 0, 0, 0, 1]),
            false => Field::masked(FieldId::ETH_DST, &[2, 0, 0, 0, 0, 0], &[3, 0, 0, 0, 0, 0]),
        },
    ];
    random.shuffle(&mut fields);
    let some = fields.into_iter().take(random.usize(..=2));
    some.fold(MatchBuf::new(), MatchBuf::field)
}

fn random_write(random: &mut Rng) -> Vec<u8> {
    let (id, is_addition) = (random.u32(1..=2), random.u8(..3) > 0);
    let (kind, body) = match random.u8(..8) {
        0 | 1 => {
            let (kind, buckets) = (GroupKind::ALL, Vec::new());
            let command = [GroupCommand::DELETE, GroupCommand::ADD][usize::from(is_addition)];
            (Kind::GROUP_MOD, Group { id, kind, buckets }.change(command))
        }
        2 => {
            let (kind, flags) = (Band::DROP, Meter::IN_PACKETS);
            let bands = vec![Band {
                kind,
                rate: 1,
                burst: 0,
            }];
            let command = [MeterCommand::DELETE, MeterCommand::ADD][usize::from(is_addition)];
            (Kind::METER_MOD, Meter { id, flags, bands }.change(command))
        }
        _ => return random_flow(random, id),
    };
    Message::Other { kind, body: &body }
        .to_vec(VERSION, 1)
        .unwrap()
}

fn random_flow(random: &mut Rng, id: u32) -> Vec<u8> {
    use FlowCommand as Command;
    let applying = |action| InstructionsBuf::new().apply(ActionsBuf::new().action(action).view());
    let instructions = match random.u8(..4) {
        0 => InstructionsBuf::new().apply(ActionsBuf::new().output(PortNo(id)).view()),
        1 => InstructionsBuf::new().instruction(Instruction::Meter(id)),
        _ => applying(Action::Group(id)),
    };
    let commands = [
        Command::ADD,
        Command::ADD,
        Command::MODIFY,
        Command::MODIFY_STRICT,
    ];
    let fields = random_fields(random);
    let flow = FlowMod {
        command: random.choice(commands).unwrap(),
        table: random.u8(..2),
        priority: random.u16(..2),
        cookie: random.u64(..2),
        cookie_mask: random.u64(..2),
        ..FlowMod::add(fields.view(), instructions.view())
    };
    Message::FlowMod(flow).to_vec(VERSION, 1).unwrap()
}

#[test]
fn flows_share_the_fate_of_the_groups_and_meters_that_they_use_last() {
    for seed in 0..500 {
        let (mut random, mut rig) = (Rng::with_seed(seed), Rig::new());
        let (mut direct, mut relayed) = (connected(rig.now), connected(rig.now));
        for _ in 0..40 {
            let write = random_write(&mut random);
            if answers(&mut direct, rig.now, &write).is_empty() {
                rig.controller_says(1, Message::decode(&write).unwrap().1);
            }
        }
        let mut sent = rig.begin_takeover();
        while !sent.is_empty() {
            for answer in answers(&mut relayed, rig.now, &sent.concat()) {
                rig.switch_says(xid(&answer), Message::decode(&answer).unwrap().1);
            }
            sent = rig.sent_to_switch();
        }
        assert_eq!(rig.leg.outbox, [0; 0], "seed {seed}");
        let tables = [relayed, direct].map(|mut it| table(&mut it, rig.now));
        assert_eq!(tables[0], tables[1], "seed {seed}");
    }
}

#[test]
fn a_group_that_is_written_by_open_vswitchs_own_command_stays() {
    let (mut rig, add_or_modify) = (Rig::new(), GroupCommand(0x8000));
    rig.write_group(GroupCommand::DELETE, 1, Action::PopVlan);
    rig.write_group(add_or_modify, 1, Action::PopVlan);
    let sent = rig.begin_takeover();
    assert_eq!(sent[0][1], Kind::GROUP_MOD.0);
    assert_eq!(rig.confirm(&sent), [[0; 0]; 0]);
}
