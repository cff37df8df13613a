//! How far behind the controller is. Echoes go among the PACKET_INs, and a reply shows that all
//! before it have been read, which the sockets' own buffers would hide for megabytes.

use std::time::{Duration, Instant};

/// With this many PACKET_INs unread, more are dropped.
const WIDTH: u64 = 2048;
/// An echo follows this many PACKET_INs, or fewer once they are this old.
const ECHO_SPACING: u64 = 64;
const ECHO_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub struct Window {
    sent: u64,
    /// How many had been sent at the last echo, and when that was.
    marked: (u64, Instant),
    pub read: u64,
    /// When it last showed that it is getting through them.
    pub progress: Instant,
    /// When the oldest echo that has no reply was sent, or the last reply came.
    pub waiting_since: Option<Instant>,
}

impl Window {
    pub fn new(now: Instant) -> Self {
        Self {
            sent: 0,
            marked: (0, now),
            read: 0,
            progress: now,
            waiting_since: None,
        }
    }

    /// Counts a PACKET_IN, unless there is no room for it.
    pub fn admit(&mut self) -> bool {
        let has_room = self.unread() < WIDTH;
        self.sent += u64::from(has_room);
        has_room
    }

    pub fn unread(&self) -> u64 {
        self.sent - self.read
    }

    /// Whether the controller surely has work waiting.
    pub fn is_busy(&self) -> bool {
        self.unread() > ECHO_SPACING * 2
    }

    /// The payload of an echo, if one is due.
    pub fn poll_echo(&mut self, now: Instant) -> Option<[u8; 8]> {
        let (count, at) = self.marked;
        let is_idle = self.sent > count && self.waiting_since.is_none() && now >= at + ECHO_PAUSE;
        (self.sent >= count + ECHO_SPACING || is_idle).then(|| {
            self.marked = (self.sent, now);
            self.waiting_since.get_or_insert(now);
            self.sent.to_be_bytes()
        })
    }

    pub fn take_reply(&mut self, now: Instant, payload: &[u8]) {
        // A controller that does not return the payload has at least read up to the first echo.
        let count = payload
            .try_into()
            .map_or(self.read + ECHO_SPACING, u64::from_be_bytes);
        self.read = count.clamp(self.read, self.marked.0);
        self.progress = now;
        self.waiting_since = (self.read < self.marked.0).then_some(now);
    }
}
