//! A connection that never says which switch it is. It shows whether the controller lives, which
//! versions it speaks, and roughly how fast it is.

use std::time::{Duration, Instant};

use super::{Fault, append};
use crate::switch::refuse_hello;
use crate::wire::openflow::{Hello, Message, Version, Versions};

const ECHO_PERIOD: Duration = Duration::from_millis(100);
/// The echoes that are sent at once, to time the controller.
const TRIAL: u32 = 256;

#[derive(Debug)]
pub struct Sentinel {
    pub outbox: Vec<u8>,
    /// Those that switches are to be offered, once it has said hello.
    pub versions: Option<Versions>,
    /// The echoes a second that it answered in the trial.
    pub speed: Option<f64>,
    /// When the last hello or echo was sent.
    asked_at: Instant,
    replies_due: u32,
}

impl Sentinel {
    pub fn new(now: Instant) -> Self {
        let mut outbox = Vec::new();
        append(
            &mut outbox,
            Version::V1_4,
            0,
            Message::Hello(Hello::offering(Versions::SUPPORTED)),
        );
        Self {
            outbox,
            versions: None,
            speed: None,
            asked_at: now,
            replies_due: 1,
        }
    }

    pub fn waiting_since(&self) -> Option<Instant> {
        (self.replies_due > 0).then_some(self.asked_at)
    }

    fn send(&mut self, xid: u32, message: Message) {
        let version = self
            .versions
            .and_then(Versions::highest)
            .unwrap_or(Version::V1_4);
        append(&mut self.outbox, version, xid, message);
    }

    pub fn step(&mut self, now: Instant) {
        let count = if self.speed.is_none() { TRIAL } else { 1 };
        if self.replies_due == 0 && now >= self.asked_at + ECHO_PERIOD {
            (self.asked_at, self.replies_due) = (now, count);
            (0..count).for_each(|xid| self.send(xid, Message::EchoRequest(&[])));
        }
    }

    pub fn receive(&mut self, now: Instant, bytes: &[u8]) -> Result<(), Fault> {
        match Message::decode(bytes)? {
            (header, Message::Hello(hello)) if self.versions.is_none() => {
                let Some(highest) = hello.negotiate(header.version, Versions::SUPPORTED) else {
                    refuse_hello(header, Versions::SUPPORTED, &mut self.outbox);
                    return Err(Fault::NoCommonVersion(header.version));
                };
                // With no bitmap it may speak 1.3 as well, and a switch that has 1.4 will choose that.
                let guess = Versions::only(highest).with(Version::V1_3);
                self.versions = Some(
                    hello
                        .bitmap()
                        .map_or(guess, |it| Versions(it.0 & Versions::SUPPORTED.0)),
                );
                self.replies_due = 0;
            }
            (header, Message::EchoRequest(data)) => self.send(header.xid, Message::EchoReply(data)),
            (_, Message::EchoReply(_)) if self.replies_due > 0 => {
                self.replies_due -= 1;
                if self.replies_due == 0 {
                    self.speed.get_or_insert(
                        f64::from(TRIAL) / (now - self.asked_at).as_secs_f64().max(1e-6),
                    );
                }
            }
            _ => {}
        }
        Ok(())
    }
}
