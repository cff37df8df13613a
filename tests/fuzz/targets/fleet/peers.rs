//! Sits between the nodes. It checks and remembers what they say, and can speak in their names.

use std::collections::BTreeMap;

use greylag::node::Channel;
use greylag::wire::peer::proto::envelope::Body;
use greylag::wire::peer::proto::{Envelope, Record};
use greylag::wire::peer::{Key, MAX_DATAGRAM, MAX_FRAME, Purpose};

use super::vary::Vary;

const BODIES_KEPT: usize = 4;

#[derive(Default)]
pub struct Link {
    /// The last envelope, less its body.
    pub envelope: Envelope,
    /// The latest few, newest first.
    pub bodies: Vec<Body>,
    sequence: u64,
}

pub struct Peers {
    pub key: Key,
    /// By the sender's platform and the receiver's.
    pub links: BTreeMap<(usize, usize), Link>,
    pub records: BTreeMap<Vec<u8>, Record>,
}

impl Peers {
    pub fn new(key: Key) -> Self {
        let load = Record::plain();
        Self {
            key,
            links: BTreeMap::new(),
            records: BTreeMap::from([(load.key.clone(), load)]),
        }
    }

    /// Numbers a node's message anew, so that forged ones fit in between.
    pub fn pass(&mut self, ends: (usize, usize), channel: Channel, bytes: &[u8]) -> Vec<u8> {
        let longest = match channel {
            Channel::Datagram => MAX_DATAGRAM,
            Channel::Stream => MAX_FRAME,
        };
        assert!(bytes.len() <= longest);
        let opened = self.key.open(Purpose::Envelope, bytes);
        let mut envelope: Envelope = opened.expect("a node's message opens");
        let body = envelope.body.take().expect("a node's message has a body");
        if let Body::Update(update) = &body {
            let records = update.records.iter();
            self.records
                .extend(records.map(|it| (it.key.clone(), it.clone())));
        }
        let link = self.links.entry(ends).or_default();
        link.envelope = envelope;
        link.bodies.truncate(BODIES_KEPT - 1);
        link.bodies.insert(0, body.clone());
        let envelope = self.envelope(ends, body);
        self.key.seal(Purpose::Envelope, &envelope)
    }

    /// One that the receiver takes for the sender's next.
    pub fn envelope(&mut self, ends: (usize, usize), body: Body) -> Envelope {
        let link = self.links.entry(ends).or_default();
        link.sequence += 1;
        let envelope = Envelope {
            sequence: link.sequence,
            body: Some(body),
            ..link.envelope.clone()
        };
        link.envelope.stamp += 1;
        envelope
    }
}
