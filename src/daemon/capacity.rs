//! Measures a node's capacity, C(v), by a short run of the real PACKET_IN path, through a real socket.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::ensure;

use crate::node::{ConnectionId, Node, Settings};
use crate::wire::frame::{Ethernet, Mac, Vlan};
use crate::wire::openflow::{
    Dpid, Features, Generation, Hello, List, MatchBuf, Message, PacketIn, Port, PortNo, Role,
    RoleMessage, Version, next_message,
};

/// A busy switch's PACKET_INs are read about this many at a time.
const BATCH: u64 = 8;
const BATCHES: usize = 200;
const PORTS: [PortNo; 2] = [PortNo(1), PortNo(2)];

/// In PACKET_INs a second, to two digits so that alike machines tend to agree.
pub fn measure() -> anyhow::Result<f64> {
    // The scratch node's log would only confuse.
    let quiet = tracing::subscriber::NoSubscriber::new();
    let mut times = tracing::subscriber::with_default(quiet, time_batches)?;
    times.sort_unstable();
    let rate = BATCH as f64 / times[BATCHES / 2].as_secs_f64();
    Ok(format!("{rate:.1e}").parse()?)
}

fn time_batches() -> anyhow::Result<Vec<Duration>> {
    let mut now = Instant::now();
    let mut node = Node::new(now, &Settings::alone(0), None);
    let id = node.connected(now, String::new());
    node.receive(now, id, &encode(Message::Hello(Hello::BARE), 0)?);
    // Virtual time, in which the node takes the switch and finds that its ports lead to hosts.
    for _ in 0..20 {
        node.step(now);
        answer(&mut node, now, id)?;
        now += Duration::from_millis(10);
    }
    let mut batch = Vec::new();
    for turn in 0..BATCH {
        batch.extend(packet_in(turn as usize % 2)?);
    }
    node.receive(now, id, &batch);

    let (mut switch, mut controller) = UnixStream::pair()?;
    let mut buffer = vec![0; 1 << 16];
    let mut time_batch = || {
        node.outbox(id).clear();
        switch.write_all(&batch)?;
        let start = Instant::now();
        controller.read_exact(&mut buffer[..batch.len()])?;
        let flows = node.receive(now, id, &buffer[..batch.len()]);
        controller.write_all(node.outbox(id))?;
        let time = start.elapsed();
        ensure!(
            flows == BATCH,
            "cannot measure the capacity: set it in the fleet file"
        );
        switch.read_exact(&mut buffer[..node.outbox(id).len()])?;
        Ok(time)
    };
    (0..BATCHES).map(|_| time_batch()).collect()
}

/// Plays just enough of a switch to be taken into service.
fn answer(node: &mut Node, now: Instant, id: ConnectionId) -> anyhow::Result<()> {
    let requests = std::mem::take(node.outbox(id));
    let ports = PORTS.map(|number| Port::new(number, Mac::default(), ""));
    let mut rest = &requests[..];
    while let Some(bytes) = next_message(rest)? {
        rest = &rest[bytes.len()..];
        let (header, request) = Message::decode(bytes)?;
        let reply = match request {
            Message::EchoRequest(data) => Message::EchoReply(data),
            Message::BarrierRequest => Message::BarrierReply,
            Message::FeaturesRequest => Message::FeaturesReply(Features {
                dpid: Dpid(1),
                tables: 1,
                ..Features::default()
            }),
            Message::PortDescRequest => Message::PortDescReply {
                ports: List::new(&ports),
                more: false,
            },
            Message::RoleRequest(asked) if asked.role == Role::NoChange => {
                let (role, generation) = (Role::Equal, Generation::UNSET);
                Message::RoleReply(RoleMessage { role, generation })
            }
            Message::RoleRequest(asked) => Message::RoleReply(asked),
            _ => continue,
        };
        node.receive(now, id, &encode(reply, header.xid)?);
    }
    Ok(())
}

/// A frame from the host on one port to the host on the other.
fn packet_in(from: usize) -> anyhow::Result<Vec<u8>> {
    let host = |index: usize| Mac([2, 0, 0, 0, 0, index as u8]);
    let mut data = Vec::new();
    let frame = Ethernet {
        dst: host(1 - from),
        src: host(from),
        vlan: Vlan::UNTAGGED,
        ethertype: 0x0800,
        payload: &[0; 84],
    };
    frame.encode(&mut data);
    let fields = MatchBuf::new().in_port(PORTS[from]);
    let packet = PacketIn::miss(fields.view(), &data);
    encode(Message::PacketIn(packet), 0)
}

fn encode(message: Message, xid: u32) -> anyhow::Result<Vec<u8>> {
    Ok(message.to_vec(Version::V1_4, xid)?)
}
