//! The sockets between nodes, and where each neighbour is.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv6Addr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::Context;
use mio::event::Event;
use mio::net::{TcpStream, UdpSocket};
use mio::{Interest, Registry};
use slab::Slab;
use socket2::SockRef;
use tokio::sync::watch::Sender;

use super::Plan;
use super::interfaces::Interfaces;
use super::peer_streams::{Incoming, Outgoing};
use super::routes::Table;
use super::socket::{Acceptor, Source, register_stream, would_block};
use crate::election::NodeId;
use crate::node::{Channel, Node, Receipt, Routes, Transmit};

const DATAGRAMS_PER_TURN: usize = 256;
/// Accepted streams, beyond two for each neighbour.
const SPARE_STREAMS: usize = 16;

pub struct PeerSockets {
    datagrams: UdpSocket,
    has_datagrams: bool,
    acceptor: Acceptor,
    outgoing: BTreeMap<NodeId, Outgoing>,
    incoming: Slab<Incoming>,
    has_frames: bool,
    buffer: Box<[u8]>,
    interfaces: Interfaces,
    /// When the address in use for each neighbour that hails was last seen to work, or was chosen.
    worked_at: BTreeMap<NodeId, Instant>,
    /// How long after that another address may replace it.
    address_life: Duration,
    routes: Routes,
    table: Sender<Table>,
}

impl PeerSockets {
    pub fn new(
        mut address: SocketAddr,
        plan: &Plan,
        table: Sender<Table>,
        registry: &Registry,
    ) -> anyhow::Result<Self> {
        if !plan.interfaces.is_empty() {
            let ip = address.ip();
            UdpSocket::bind((ip, 0).into()).with_context(|| {
                format!(
                    "the peer address {ip} is not this machine's; run `ip address add {ip} dev lo`"
                )
            })?;
            // Neighbours call on link-local addresses, which come and go with the interfaces.
            address.set_ip(Ipv6Addr::UNSPECIFIED.into());
        }
        let failure = || format!("cannot listen for peers on {address}");
        let mut datagrams = UdpSocket::bind(address).with_context(failure)?;
        // In an election every neighbour speaks at once.
        SockRef::from(&datagrams).set_recv_buffer_size(4 << 20)?;
        registry.register(
            &mut datagrams,
            Source::PeerDatagrams.into(),
            Interest::READABLE,
        )?;
        Ok(Self {
            interfaces: Interfaces::join(&plan.interfaces, &datagrams)?,
            worked_at: BTreeMap::new(),
            address_life: Duration::ZERO,
            routes: Routes::new(),
            table,
            datagrams,
            has_datagrams: false,
            acceptor: Acceptor::new(address, plan, registry, Source::PeerListener)
                .with_context(failure)?,
            outgoing: BTreeMap::new(),
            incoming: Slab::new(),
            has_frames: false,
            buffer: vec![0; 64 << 10].into(),
        })
    }

    pub fn follow_plan(&mut self, plan: &Plan) {
        self.address_life = plan.settings.timing.echo_interval * 3 / 2;
        self.worked_at
            .retain(|id, _| !plan.neighbours.contains_key(id));
        self.outgoing.retain(|id, it| {
            self.worked_at.contains_key(id) || plan.neighbours.get(id) == Some(&it.address)
        });
        for (&id, &address) in &plan.neighbours {
            self.outgoing
                .entry(id)
                .or_insert_with(|| Outgoing::new(address));
        }
    }

    pub fn take_event(
        &mut self,
        now: Instant,
        node: &mut Node,
        registry: &Registry,
        event: &Event,
    ) {
        match Source::from(event.token()) {
            Source::PeerDatagrams => self.has_datagrams = true,
            Source::PeerListener => self.acceptor.is_ready = true,
            Source::FromPeer(index) => {
                if let Some(incoming) = self.incoming.get_mut(index) {
                    (incoming.is_readable, self.has_frames) = (true, true);
                }
            }
            Source::ToPeer(id) => {
                let id = NodeId(id);
                if let Some(outgoing) = self.outgoing.get_mut(&id)
                    && let Err(error) = outgoing.take_event(event)
                {
                    outgoing.fail(now, node, registry, id, &error);
                }
            }
            Source::Waker | Source::Adverts | Source::SwitchListener | Source::Switch(_) => {}
        }
    }

    pub fn has_readable(&self) -> bool {
        self.has_datagrams || self.has_frames
    }

    /// Reads a bounded share of what is waiting.
    pub fn read(&mut self, now: Instant, node: &mut Node, registry: &Registry) {
        for _ in 0..DATAGRAMS_PER_TURN {
            match self
                .has_datagrams
                .then(|| self.datagrams.recv_from(&mut self.buffer))
            {
                Some(Ok((length, source))) => {
                    let receipt = node.receive_from_peer(now, source, &self.buffer[..length]);
                    if let Some(Receipt::Hail { from, is_answering }) =
                        receipt.filter(|_| self.interfaces.lead_to(source))
                    {
                        self.locate(now, from, source, is_answering);
                    }
                }
                Some(Err(error)) => self.has_datagrams = !would_block(&error),
                None => break,
            }
        }
        for _ in 0..SPARE_STREAMS {
            let Some((stream, source)) = self.acceptor.accept() else {
                break;
            };
            // A stream that cannot be set up is dropped, and its dialler tries again.
            let _ = self.adopt(now, node, registry, stream, source);
        }
        if std::mem::take(&mut self.has_frames) {
            self.incoming.retain(|_, incoming| {
                let is_open = !incoming.is_readable || incoming.read(now, node, &mut self.buffer);
                self.has_frames |= is_open && incoming.is_readable;
                is_open
            });
        }
    }

    fn adopt(
        &mut self,
        now: Instant,
        node: &mut Node,
        registry: &Registry,
        mut stream: TcpStream,
        source: SocketAddr,
    ) -> io::Result<()> {
        if self.incoming.len() >= self.outgoing.len() * 2 + SPARE_STREAMS {
            let streams = self.incoming.iter();
            let least_wanted = streams.min_by_key(|(_, it)| (it.is_proved, it.accepted_at));
            let (index, _) = least_wanted.expect("there are many");
            self.incoming.remove(index);
            node.over_limit.peer_streams += 1;
        }
        register_stream(
            &mut stream,
            registry,
            Source::FromPeer(self.incoming.vacant_key()),
        )?;
        self.incoming.insert(Incoming::new(now, stream, source)?);
        Ok(())
    }

    /// An address stays in use while hails come from it and the neighbour answers, or no other hails.
    fn locate(&mut self, now: Instant, id: NodeId, source: SocketAddr, is_answering: bool) {
        let is_known = self
            .outgoing
            .get(&id)
            .is_some_and(|it| it.address == source);
        let is_failing = self
            .worked_at
            .get(&id)
            .is_none_or(|&at| now >= at + self.address_life);
        if is_known && is_answering {
            self.worked_at.insert(id, now);
        } else if !is_known && is_failing {
            self.worked_at.insert(id, now);
            self.outgoing.insert(id, Outgoing::new(source));
            self.publish_routes();
        }
    }

    pub fn route(&mut self, routes: Routes) {
        self.routes = routes;
        self.publish_routes();
    }

    /// A way that starts with a listed neighbour is the IP network's to find.
    fn publish_routes(&self) {
        let resolve = |(&address, hop)| match self.outgoing.get(hop)?.address {
            SocketAddr::V6(via) if self.worked_at.contains_key(hop) => Some((address, via)),
            _ => None,
        };
        self.table
            .send_replace(self.routes.iter().filter_map(resolve).collect());
    }

    pub fn transmit(
        &mut self,
        now: Instant,
        node: &mut Node,
        registry: &Registry,
        message: Transmit,
    ) {
        match message {
            Transmit::Hail(bytes) => self.interfaces.hail(now, &self.datagrams, &bytes),
            Transmit::HangUp(id) => {
                if let Some(outgoing) = self.outgoing.get_mut(&id) {
                    *outgoing = Outgoing::new(outgoing.address);
                }
            }
            Transmit::To(id, channel, bytes) => {
                // Its hails may have come by an interface that is not listed.
                let Some(outgoing) = self.outgoing.get_mut(&id) else {
                    return;
                };
                outgoing.keep_open(now, node, registry, (id, channel));
                if channel == Channel::Datagram {
                    // A datagram that cannot be sent is a lost one, and those are resent.
                    let _ = self.datagrams.send_to(&bytes, outgoing.address);
                } else if let Err(error) = outgoing.send(node, &bytes) {
                    outgoing.fail(now, node, registry, id, &error);
                }
            }
        }
    }
}
