//! Connects an emulated network to real controllers, over TCP.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Registry, Token};

use super::network::{Endpoint, Event, HostId, Network};
use super::switch::{ConnectionId, Direction};
use crate::switch::Inbox;
use crate::wire::openflow::{DecodeError, Dpid, Message, Role, next_message};

/// A switch's timers count seconds, so looking at them this often is enough.
const TICK: Duration = Duration::from_millis(10);
/// With this much unsent to a controller, its PACKET_INs are dropped.
const BACKLOG: usize = 1 << 20;
/// With this much unsent, the controller is asking without reading, and is hung up on.
const OVERFLOW: usize = 64 << 20;
/// A controller that never pauses must not keep the others, or the timers, waiting.
const READS_PER_TURN: usize = 2;

const INTEREST: Interest = Interest::READABLE.add(Interest::WRITABLE);

/// The pause before a switch dials again. It doubles from `first` to `longest`.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    pub const OPEN_VSWITCH: Self = Self {
        first: Duration::from_secs(1),
        longest: Duration::from_secs(8),
    };
}

/// Something that happened in the network.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Seen {
    Frame {
        host: HostId,
        frame: Vec<u8>,
    },
    Loop(Endpoint),
    /// A controller's message, and the role that its connection had when it arrived.
    Message {
        by: Control,
        role: Role,
        bytes: Vec<u8>,
    },
    /// A connection opened, or could not.
    Dialled {
        by: Control,
        outcome: Result<(), ErrorKind>,
    },
    /// The switch sent the controller an error, which is given in words.
    Refused {
        by: Control,
        error: String,
    },
    /// The controller became the switch's master.
    Claimed(Control),
    Deleted {
        by: Control,
        flows: u64,
    },
}

/// A switch and one of its controllers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Control {
    pub switch: Dpid,
    pub controller: SocketAddr,
}

/// Dropping it closes every connection.
pub struct Driver(Arc<Mutex<State>>);

/// Does a driver's work, on the thread that turns it.
pub struct Pump {
    state: Weak<Mutex<State>>,
    poll: Poll,
    events: Events,
    next_tick: Instant,
}

struct State {
    network: Network,
    registry: Registry,
    backoff: Backoff,
    /// The index is the connection's id and its token.
    wires: Vec<Wire>,
    cut: BTreeSet<SocketAddr>,
    seen: Vec<(Instant, Seen)>,
    buffer: Box<[u8]>,
}

struct Wire {
    ends: Control,
    stream: Option<TcpStream>,
    is_connected: bool,
    dial_at: Instant,
    pause: Duration,
    inbox: Inbox,
    outbox: Vec<u8>,
}

impl Driver {
    /// A driver that works on a thread of its own.
    pub fn start(network: Network, backoff: Backoff) -> io::Result<Self> {
        let (driver, mut pump) = Self::with_pump(network, backoff)?;
        let thread = thread::Builder::new().name("switches".into());
        thread.spawn(move || while pump.turn(TICK) {})?;
        Ok(driver)
    }

    /// A driver that works only while its pump is turned, and so cannot outrun the caller.
    pub fn with_pump(network: Network, backoff: Backoff) -> io::Result<(Self, Pump)> {
        let poll = Poll::new()?;
        let state = Arc::new(Mutex::new(State {
            network,
            registry: poll.registry().try_clone()?,
            backoff,
            wires: Vec::new(),
            cut: BTreeSet::new(),
            seen: Vec::new(),
            buffer: vec![0; 64 << 10].into(),
        }));
        let pump = Pump {
            state: Arc::downgrade(&state),
            poll,
            events: Events::with_capacity(256),
            next_tick: Instant::now(),
        };
        Ok((Self(state), pump))
    }

    /// Has every switch dial a controller, now and whenever the connection ends.
    pub fn attach(&self, controller: SocketAddr) {
        let state = &mut *lock(&self.0);
        let wires = state.network.switches().map(|switch| Wire {
            ends: Control {
                switch: switch.dpid(),
                controller,
            },
            stream: None,
            is_connected: false,
            dial_at: Instant::now(),
            pause: state.backoff.first,
            inbox: Inbox::default(),
            outbox: Vec::new(),
        });
        state.wires.extend(wires);
    }

    /// Cuts the way to a controller silently, or mends it. As with TCP, what was sent meanwhile
    /// arrives late.
    pub fn set_cut(&self, controller: SocketAddr, is_cut: bool) {
        let mut state = lock(&self.0);
        if is_cut {
            state.cut.insert(controller);
        } else if state.cut.remove(&controller) {
            (0..state.wires.len()).for_each(|index| state.exchange(index));
        }
    }

    /// Reads or changes the network. Whatever that makes the switches say is sent at once.
    pub fn with<T>(&self, act: impl FnOnce(&mut Network, Instant) -> T) -> T {
        let mut state = lock(&self.0);
        let now = Instant::now();
        let result = act(&mut state.network, now);
        state.dispatch(now);
        result
    }

    pub fn master(&self, switch: Dpid) -> Option<SocketAddr> {
        let state = lock(&self.0);
        let ConnectionId(index) = state.network.switch(switch).master()?;
        Some(state.wires[index as usize].ends.controller)
    }

    /// All that has happened since the last call, in order. It is kept until it is taken.
    pub fn take_seen(&self) -> Vec<(Instant, Seen)> {
        std::mem::take(&mut lock(&self.0).seen)
    }
}

/// A caller's panic is reported where it happened, and need not be repeated here.
fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pump {
    /// Waits for work, never beyond the next tick, and does it. Returns false once the driver is gone.
    pub fn turn(&mut self, longest_wait: Duration) -> bool {
        let wait = self
            .next_tick
            .saturating_duration_since(Instant::now())
            .min(longest_wait);
        if let Err(error) = self.poll.poll(&mut self.events, Some(wait)) {
            assert_eq!(error.kind(), ErrorKind::Interrupted, "cannot poll: {error}");
        }
        let Some(state) = self.state.upgrade() else {
            return false;
        };
        for event in &self.events {
            lock(&state).exchange(event.token().0);
        }
        let now = Instant::now();
        if now >= self.next_tick {
            self.next_tick = now + TICK;
            lock(&state).tick();
        }
        true
    }
}

impl State {
    fn tick(&mut self) {
        let now = Instant::now();
        self.network.handle_timeout(now);
        self.dispatch(now);
        for index in 0..self.wires.len() {
            let wire = &mut self.wires[index];
            let is_due = wire.stream.is_none() && now >= wire.dial_at;
            let may_dial = is_due && !self.cut.contains(&wire.ends.controller);
            if may_dial && let Err(error) = wire.dial(&self.registry, index) {
                self.fail(index, &error);
            }
        }
    }

    fn fail(&mut self, index: usize, error: &io::Error) {
        let wire = &self.wires[index];
        if !wire.is_connected {
            let (by, outcome) = (wire.ends, Err(error.kind()));
            self.seen
                .push((Instant::now(), Seen::Dialled { by, outcome }));
        }
        self.hang_up(index);
    }

    fn hang_up(&mut self, index: usize) {
        let wire = &mut self.wires[index];
        if std::mem::take(&mut wire.is_connected) {
            wire.pause = self.backoff.first;
        }
        (wire.stream, wire.dial_at) = (None, Instant::now() + wire.pause);
        wire.pause = self.backoff.longest.min(wire.pause * 2);
        wire.inbox = Inbox::default();
        wire.outbox.clear();
        self.network
            .disconnect(wire.ends.switch, ConnectionId(index as u64));
    }

    /// Reads a connection's share, and writes all that it allows.
    fn exchange(&mut self, index: usize) {
        if self.cut.contains(&self.wires[index].ends.controller) {
            return;
        }
        match self.read(index) {
            Err(error) if !is_wait(&error) => self.fail(index, &error),
            _ => self.write(index),
        }
    }

    fn read(&mut self, index: usize) -> io::Result<()> {
        for _ in 0..READS_PER_TURN {
            let (now, wire) = (Instant::now(), &mut self.wires[index]);
            let Some(stream) = &mut wire.stream else {
                return Ok(());
            };
            if !wire.is_connected {
                stream.take_error()?.map_or(Ok(()), Err)?;
                stream.peer_addr()?;
                wire.is_connected = true;
                let (by, id, outcome) = (wire.ends, ConnectionId(index as u64), Ok(()));
                self.seen.push((now, Seen::Dialled { by, outcome }));
                self.network.connect(now, by.switch, id, Direction::Active);
            } else {
                let length @ 1.. = stream.read(&mut self.buffer)? else {
                    return Err(ErrorKind::UnexpectedEof.into());
                };
                let mut inbox = std::mem::take(&mut wire.inbox);
                let buffer = std::mem::take(&mut self.buffer);
                let fed = inbox.feed(&buffer[..length], |message| {
                    self.receive(now, index, message);
                    Ok::<_, DecodeError>(())
                });
                (self.wires[index].inbox, self.buffer) = (inbox, buffer);
                fed.map_err(io::Error::other)?;
            }
            self.dispatch(now);
        }
        // Registering again has whatever is still unread reported again.
        let stream = self.wires[index].stream.as_mut();
        stream.map_or(Ok(()), |it| {
            self.registry.reregister(it, Token(index), INTEREST)
        })
    }

    /// Gives the switch one message at a time, so that each effect has its cause.
    fn receive(&mut self, now: Instant, index: usize, message: &[u8]) {
        let (by, id) = (self.wires[index].ends, ConnectionId(index as u64));
        let before = self.network.switch(by.switch);
        let (Some(role), deleted) = (before.role(id), before.flows_deleted()) else {
            return;
        };
        let bytes = message.to_vec();
        self.seen.push((now, Seen::Message { by, role, bytes }));
        self.network.receive(now, by.switch, id, message);
        let after = self.network.switch(by.switch);
        if role != Role::Master && after.role(id) == Some(Role::Master) {
            self.seen.push((now, Seen::Claimed(by)));
        }
        if let flows @ 1.. = after.flows_deleted() - deleted {
            self.seen.push((now, Seen::Deleted { by, flows }));
        }
    }

    fn dispatch(&mut self, now: Instant) {
        let mut unsent = BTreeSet::new();
        while let Some(event) = self.network.poll_event() {
            match event {
                Event::Bytes {
                    connection, bytes, ..
                } => {
                    self.queue(now, connection.0 as usize, &bytes);
                    unsent.insert(connection.0 as usize);
                }
                Event::Closed { connection, .. } => {
                    self.write(connection.0 as usize);
                    self.hang_up(connection.0 as usize);
                }
                Event::Delivered { host, frame } => {
                    self.seen.push((now, Seen::Frame { host, frame }));
                }
                Event::Loop { at, .. } => self.seen.push((now, Seen::Loop(at))),
            }
        }
        unsent.into_iter().for_each(|index| self.write(index));
    }

    fn queue(&mut self, now: Instant, index: usize, mut bytes: &[u8]) {
        let wire = &mut self.wires[index];
        while let (true, Ok(Some(message))) = (wire.is_connected, next_message(bytes)) {
            bytes = &bytes[message.len()..];
            match Message::decode(message) {
                Ok((_, Message::PacketIn(_))) if wire.outbox.len() >= BACKLOG => continue,
                Ok((_, Message::Error(error))) => {
                    let (by, error) = (wire.ends, error.to_string());
                    self.seen.push((now, Seen::Refused { by, error }));
                }
                _ => {}
            }
            wire.outbox.extend_from_slice(message);
        }
    }

    fn write(&mut self, index: usize) {
        let wire = &mut self.wires[index];
        if self.cut.contains(&wire.ends.controller) {
            return;
        }
        if wire.flush().is_err_and(|it| !is_wait(&it)) || wire.outbox.len() > OVERFLOW {
            self.hang_up(index);
        }
    }
}

impl Wire {
    fn dial(&mut self, registry: &Registry, index: usize) -> io::Result<()> {
        let stream = self
            .stream
            .insert(TcpStream::connect(self.ends.controller)?);
        stream.set_nodelay(true)?;
        registry.register(stream, Token(index), INTEREST)
    }

    fn flush(&mut self) -> io::Result<()> {
        while let (Some(stream), false) = (&mut self.stream, self.outbox.is_empty()) {
            let written = stream.write(&self.outbox)?;
            self.outbox.drain(..written);
        }
        Ok(())
    }
}

/// Whether the socket is only not ready yet.
fn is_wait(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::WouldBlock | ErrorKind::NotConnected
    )
}
