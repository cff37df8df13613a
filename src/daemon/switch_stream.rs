//! One connection to a switch, with or without TLS.

use std::io::{self, ErrorKind, Read, Write};

use mio::net::TcpStream;
use rustls::Connection;

use super::socket::{would_block, write_some};

pub struct SwitchStream {
    pub tcp: TcpStream,
    pub tls: Option<Box<Connection>>,
}

impl SwitchStream {
    /// Fills `buffer` unless nothing more is waiting. A fault of TLS is `InvalidData`.
    #[inline]
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(tls) = &mut self.tls else {
            return self.tcp.read(buffer);
        };
        let mut filled = 0;
        let end = loop {
            match tls.reader().read(&mut buffer[filled..]) {
                Ok(length @ 1..) => filled += length,
                Err(error) if would_block(&error) => {
                    if let Err(error) = tls.read_tls(&mut self.tcp) {
                        break Err(error);
                    }
                    if let Err(fault) = tls.process_new_packets() {
                        break Err(io::Error::new(ErrorKind::InvalidData, fault));
                    }
                }
                end => break end,
            }
        };
        // The handshake's next step, or an alert.
        let flushed = flush(tls, &mut self.tcp);
        match end {
            Err(error) if error.kind() == ErrorKind::InvalidData => Err(error),
            _ if filled > 0 => Ok(filled),
            end => flushed.and(end),
        }
    }

    /// Writes what the socket will take, and removes that from `bytes`.
    #[inline]
    pub fn write_some(&mut self, bytes: &mut Vec<u8>) -> io::Result<()> {
        let Some(tls) = &mut self.tls else {
            return write_some(&self.tcp, bytes);
        };
        let mut taken = 0;
        loop {
            flush(tls, &mut self.tcp)?;
            match tls.writer().write(&bytes[taken..])? {
                0 => break,
                length => taken += length,
            }
        }
        bytes.drain(..taken);
        Ok(())
    }
}

fn flush(tls: &mut Connection, tcp: &mut TcpStream) -> io::Result<()> {
    while tls.wants_write() {
        match tls.write_tls(tcp) {
            Err(error) if would_block(&error) => break,
            written => written?,
        };
    }
    Ok(())
}
