//! A plain socket, for saying what no well-made switch would.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Instant;

use greylag::lab::switch::{Config, ConnectionId, Direction, Flow, Output, Switch};
use greylag::wire::openflow::{Dpid, Header};

use crate::support::PATIENCE;

pub struct Raw(pub TcpStream);

impl Raw {
    pub fn connect(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        Self(stream)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    /// The next message, or `None` if the other end has closed.
    pub fn read(&mut self) -> Option<Vec<u8>> {
        let mut message = vec![0; Header::LENGTH];
        if let Err(error) = self.0.read_exact(&mut message) {
            let ends = [ErrorKind::UnexpectedEof, ErrorKind::ConnectionReset];
            assert!(ends.contains(&error.kind()), "{error}");
            return None;
        }
        message.resize(Header::decode(&message).unwrap().length.into(), 0);
        self.0.read_exact(&mut message[Header::LENGTH..]).unwrap();
        Some(message)
    }

    /// Plays a switch until it has a master's flows. `None` if it is turned away.
    pub fn play(&mut self, dpid: Dpid, mut write: impl FnMut(&mut Self, &[u8])) -> Option<Switch> {
        let (mut switch, id) = (Switch::new(Config::new(dpid)), ConnectionId(0));
        switch.connect(Instant::now(), id, Direction::Active);
        while !switch.flows().any(Flow::is_table_miss) {
            while let Some(Output::Bytes { bytes, .. }) = switch.poll_output() {
                write(self, &bytes);
            }
            switch.receive(Instant::now(), id, &self.read()?);
        }
        Some(switch)
    }

    pub fn read_until_closed(&mut self) -> Vec<Vec<u8>> {
        std::iter::from_fn(|| self.read()).collect()
    }
}
