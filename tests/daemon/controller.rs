//! A controller that says only what a test tells it to, and answers echoes.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread;

use greylag::switch::Inbox;
use greylag::wire::openflow::{DecodeError, Header, Hello, Message, MessageType, Version};

use crate::support::PATIENCE;

pub struct Controller {
    pub address: SocketAddr,
    /// While a test holds this, the controller reads nothing from its switches.
    pub reading: Arc<Mutex<()>>,
    switches: Receiver<Line>,
}

/// A connection that has said which switch it is.
pub struct Line {
    version: Version,
    stream: Arc<Mutex<TcpStream>>,
    heard: Receiver<Vec<u8>>,
}

impl Controller {
    pub fn start(version: Version) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, (found, switches)) = (listener.local_addr().unwrap(), channel());
        let reading = Arc::new(Mutex::new(()));
        let gate = reading.clone();
        thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                let (found, gate) = (found.clone(), gate.clone());
                thread::spawn(move || serve(stream, version, &found, &gate));
            }
        });
        Self {
            address,
            reading,
            switches,
        }
    }

    pub fn next_switch(&self) -> Line {
        self.switches.recv_timeout(PATIENCE).unwrap()
    }

    pub fn try_next_switch(&self) -> Option<Line> {
        self.switches.try_recv().ok()
    }
}

fn serve(mut stream: TcpStream, version: Version, found: &Sender<Line>, gate: &Mutex<()>) {
    let (writer, (hear, heard)) = (Arc::new(Mutex::new(stream.try_clone().unwrap())), channel());
    let say = |xid, message: Message| {
        _ = writer
            .lock()
            .unwrap()
            .write_all(&message.to_vec(version, xid).unwrap())
    };
    let mut line = Some(Line {
        version,
        stream: writer.clone(),
        heard,
    });
    say(1, Message::Hello(Hello::BARE));
    say(2, Message::FeaturesRequest);
    let (mut inbox, mut buffer) = (Inbox::default(), [0; 4096]);
    while let Ok(length @ 1..) = stream.read(&mut buffer) {
        drop(line.is_none().then(|| gate.lock()));
        let take = |bytes: &[u8]| {
            match Message::decode(bytes)? {
                (_, Message::Hello(_)) => {}
                (header, Message::EchoRequest(data)) => say(header.xid, Message::EchoReply(data)),
                (Header { xid: 2, .. }, Message::FeaturesReply(_)) => {
                    _ = found.send(line.take().unwrap())
                }
                _ => _ = hear.send(bytes.to_vec()),
            }
            Ok::<_, DecodeError>(())
        };
        inbox.feed(&buffer[..length], take).unwrap();
    }
}

impl Line {
    pub fn send(&self, xid: u32, message: Message) {
        // The relay may have closed it, which what the test then hears will show.
        let _ = self
            .stream
            .lock()
            .unwrap()
            .write_all(&message.to_vec(self.version, xid).unwrap());
    }

    /// `None` once the relay has closed it.
    pub fn next(&self) -> Option<Vec<u8>> {
        match self.heard.recv_timeout(PATIENCE) {
            Err(std::sync::mpsc::RecvTimeoutError::Timeout) => {
                panic!("the controller hears nothing")
            }
            heard => heard.ok(),
        }
    }

    /// All that comes ahead of the reply to a barrier, by type and xid.
    pub fn drain(&self) -> Vec<(MessageType, u32)> {
        const LAST: u32 = 0xbeef;
        self.send(LAST, Message::BarrierRequest);
        let headers = std::iter::from_fn(|| self.next()).map(|it| Header::decode(&it).unwrap());
        headers
            .take_while(|it| it.xid != LAST)
            .map(|it| (it.kind, it.xid))
            .collect()
    }

    pub fn hang_up(&self) {
        let _ = self.stream.lock().unwrap().shutdown(Shutdown::Both);
    }
}
