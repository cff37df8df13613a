//! The *socket limit*: a controller that answers each of the benchmark's PACKET_INs with a flow and a
//! PACKET_OUT, copied from a model. It looks nothing up, since a host's address gives its port.

use std::convert::Infallible;
use std::io::{self, ErrorKind, Read};
use std::net::SocketAddr;

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};
use slab::Slab;

use super::network::Host;
use crate::daemon::write_some;
use crate::switch::Inbox;
use crate::wire::frame::{Mac, Vlan};
use crate::wire::openflow::{
    ActionsBuf, DecodeError, FlowMod, Hello, InstructionsBuf, MatchBuf, Message, MessageType,
    PacketOut, PortNo, Version, Versions,
};

const LISTENER: Token = Token(usize::MAX);
/// Where the benchmark's PACKET_INs have their frames.
const FRAME: usize = 42;
/// Where the model's flow has its two addresses.
const ADDRESSES: [usize; 2] = [56, 66];

struct Connection {
    stream: TcpStream,
    inbox: Inbox,
    outbox: Vec<u8>,
}

/// A flow like Greylag's, and then a PACKET_OUT with no frame yet. Yields the flow's length too.
fn model() -> (Vec<u8>, usize) {
    let fields = MatchBuf::new()
        .eth_dst(Mac::default())
        .eth_src(Mac::default())
        .vlan(Vlan::UNTAGGED)
        .in_port(PortNo(1));
    let output = ActionsBuf::new().output(PortNo(1));
    let instructions = InstructionsBuf::new().apply(output.view());
    let messages = [
        Message::FlowMod(FlowMod::add(fields.view(), instructions.view())),
        Message::PacketOut(PacketOut::new(output.view(), &[])),
    ];
    let [flow, packet] = messages.map(|it| it.to_vec(Version::V1_4, 0).expect("it is short"));
    ([&flow[..], &packet].concat(), flow.len())
}

#[inline]
fn reflect(request: &[u8], (model, flow_length): &(Vec<u8>, usize), out: &mut Vec<u8>) {
    let Some(frame @ &[a, b, c, d, e, f, _, _, _, _, _, _, ..]) = request
        .get(FRAME..)
        .filter(|_| request[1] == MessageType::PACKET_IN.0)
    else {
        return;
    };
    let port = Host::of(Mac([a, b, c, d, e, f]))
        .map_or(PortNo(1), Host::port)
        .0
        .to_be_bytes();
    let start = out.len();
    out.extend_from_slice(model);
    let (flow, packet) = out[start..].split_at_mut(*flow_length);
    flow[ADDRESSES[0]..][..6].copy_from_slice(&frame[..6]);
    flow[ADDRESSES[1]..][..6].copy_from_slice(&frame[6..12]);
    let length = (packet.len() + frame.len()) as u16;
    packet[2..4].copy_from_slice(&length.to_be_bytes());
    for message in [flow, packet] {
        // Each ends with its output action.
        let end = message.len();
        message[0] = request[0];
        message[end - 12..end - 8].copy_from_slice(&port);
    }
    out.extend_from_slice(frame);
}

pub fn serve(address: SocketAddr) -> io::Result<Infallible> {
    crate::daemon::raise_descriptor_limit()?;
    let (mut poll, mut listener) = (Poll::new()?, TcpListener::bind(address)?);
    poll.registry()
        .register(&mut listener, LISTENER, Interest::READABLE)?;
    let (mut events, mut connections, mut buffer, model) = (
        Events::with_capacity(1024),
        Slab::new(),
        vec![0; 64 << 10],
        model(),
    );
    loop {
        match poll.poll(&mut events, None) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            polled => polled?,
        }
        for event in &events {
            while let Some(Ok((mut stream, _))) =
                (event.token() == LISTENER).then(|| listener.accept())
            {
                stream.set_nodelay(true)?;
                poll.registry().register(
                    &mut stream,
                    Token(connections.vacant_key()),
                    Interest::READABLE | Interest::WRITABLE,
                )?;
                let hello = Message::Hello(Hello::offering(Versions::SUPPORTED))
                    .to_vec(Version::V1_4, 0)
                    .expect("it is short");
                connections.insert(Connection {
                    stream,
                    inbox: Inbox::default(),
                    outbox: hello,
                });
            }
            let index = event.token().0;
            if connections
                .get_mut(index)
                .is_some_and(|it| it.serve(&mut buffer, &model).is_none())
            {
                connections.remove(index);
            }
        }
    }
}

impl Connection {
    /// `None` once it has ended.
    fn serve(&mut self, buffer: &mut [u8], model: &(Vec<u8>, usize)) -> Option<()> {
        loop {
            let length = match self.stream.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
                read => read.ok().filter(|&it| it > 0)?,
            };
            let answer = |request: &[u8]| {
                match MessageType(request[1]) {
                    MessageType::HELLO => Message::FeaturesRequest
                        .encode(Version(request[0]), 0, &mut self.outbox)
                        .expect("it is short"),
                    _ => reflect(request, model, &mut self.outbox),
                }
                Ok::<_, DecodeError>(())
            };
            self.inbox.feed(&buffer[..length], answer).ok()?;
            write_some(&self.stream, &mut self.outbox).ok()?;
            if length < buffer.len() {
                return Some(());
            }
        }
    }
}
