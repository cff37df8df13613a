//! Signed peer messages that no node sent: real ones, with a few fields changed.

use greylag::lab::sim::node_id;
use greylag::wire::peer::proto::envelope::Body;
use greylag::wire::peer::proto::notice::Kind;
use greylag::wire::peer::proto::relay::Content;
use greylag::wire::peer::proto::*;
use prost::Message;

use super::choices::Choices;
use super::forge_openflow::host_frame;
use super::rig::Rig;
use super::vary::{Vary, bodies};

pub fn forge(rig: &mut Rig, choices: &mut Choices) -> Option<()> {
    let (&(from, to), link) = choices.among(rig.peers.links.iter())?;
    let standing = link.bodies.iter().find_map(|body| match body {
        Body::Hello(Hello { standing, .. }) | Body::Ack(Ack { standing, .. }) => *standing,
        _ => None,
    });
    let relay = |content| Relay {
        destination: node_id(to).0.into(),
        hops_left: 1,
        content: Some(content),
    };
    let body = match choices.below(10) {
        0 => choices.among(link.bodies.iter())?.clone().varied(choices),
        1 => choices.of(&bodies()).varied(choices),
        2 | 3 => Body::Beat(standing?.varied(choices)),
        4 => Body::Hello(Hello {
            standing,
            notices: vec![Notice {
                id: link.envelope.stamp,
                kind: Some(notice(standing?, choices)),
            }],
        }),
        5 => Body::Relay(relay(Content::plain().varied(choices))),
        6 => {
            let errand = Errand {
                frame: host_frame(choices),
                ..Errand::plain()
            };
            Body::Relay(relay(Content::Payload(
                errand.varied(choices).encode_to_vec(),
            )))
        }
        _ => {
            let record = choices.among(rig.peers.records.values())?;
            let later = Record {
                clock: record.clock.saturating_add(1000),
                ..record.clone()
            };
            Body::Update(Update {
                records: vec![later.varied(choices)],
                covered: Vec::new(),
            })
        }
    };
    let mut envelope = rig.peers.envelope((from, to), body);
    if choices.rarely() {
        envelope = envelope.varied(choices);
    }
    rig.post(to, &envelope);
    Some(())
}

fn notice(standing: Standing, choices: &mut Choices) -> Kind {
    let announcement = Announcement {
        reign: Some(Reign {
            master: choices.number() as u32,
            term: choices.number(),
        }),
        members: vec![1, 2, 3],
        predecessor: standing.reign,
        decreed: true,
        ..Announcement::default()
    };
    let kinds = [
        Kind::Announcement(announcement),
        Kind::Token(Token::plain()),
    ];
    choices.of(&kinds).varied(choices)
}
