//! What fuzzing has found.

use std::time::Duration;

use greylag::cluster::Profile;
use greylag::daemon::http::description;
use greylag::lab::sim::{Control, Layout, dpid, node_id};
use greylag::lab::topology::Topology;
use greylag::node::NodeRole;
use greylag::wire::frame::Mac;
use greylag::wire::openflow::*;
use greylag::wire::peer::proto::envelope::Body;
use greylag::wire::peer::proto::{NodeRecord, Reign, Standing, StationStanding};
use prost::Message as _;
use serde_json::{Value, json};

use crate::targets::fleet::rig::Rig;

fn pair() -> Layout {
    Layout::new(Topology::line(2), Control::Flat)
}

fn settled(layout: Layout) -> Rig {
    let mut rig = Rig::new(layout, false);
    rig.run_for(Duration::from_millis(700));
    rig
}

fn last_words(rig: &mut Rig, from: usize, standing: Standing) {
    let envelope = rig.peers.envelope((from, 1 - from), Body::Beat(standing));
    rig.post(1 - from, &envelope);
    rig.stop(from);
    rig.run_for(Duration::from_secs(1));
}

#[test]
fn a_master_is_elected_after_the_highest_term() {
    let mut rig = settled(pair());
    let master = rig.with_node(0, |node, _| node.master()).unwrap().unwrap();
    let from = usize::from(master == node_id(1));
    let reign = Reign {
        master: 9,
        term: u64::MAX,
    };
    let standing = Standing {
        reign: Some(reign),
        ..Standing::default()
    };
    last_words(&mut rig, from, standing);
    let role = rig.with_node(1 - from, |node, _| node.role());
    assert_eq!(role, Some(NodeRole::Master));
}

#[test]
fn a_station_takes_the_lead_after_the_highest_epoch() {
    let mut rig = settled(Layout {
        pair: Some([0, 1]),
        ..pair()
    });
    let stand = |rig: &mut Rig, platform| {
        let stand = rig.with_node(platform, |node, _| node.station().unwrap().stand());
        stand.unwrap()
    };
    let from = usize::from(stand(&mut rig, 1).state.leads());
    let station = StationStanding {
        state: stand(&mut rig, from).state as u32,
        healthy: true,
        epoch: u64::MAX,
        ..StationStanding::default()
    };
    let standing = Standing {
        station: Some(station),
        ..Standing::default()
    };
    last_words(&mut rig, from, standing);
    let survivor = stand(&mut rig, 1 - from);
    assert_eq!((survivor.state.leads(), survivor.epoch), (true, u64::MAX));
}

#[test]
fn a_profile_whose_capacity_is_no_amount_is_ignored() {
    let decode = |capacity| {
        let record = NodeRecord {
            capacity,
            ..NodeRecord::default()
        };
        Profile::decode(&record.encode_to_vec())
    };
    assert!(decode(1.0).is_some());
    for capacity in [-1.0, f64::NAN, f64::INFINITY] {
        assert_eq!(decode(capacity), None);
    }
}

#[test]
fn a_list_of_ports_is_no_answer_to_a_request_for_flows() {
    let mut rig = settled(pair());
    let asked = rig.with_node(0, |node, now| node.ask_flows(now, dpid(1), 10));
    let ticket = asked.unwrap().unwrap();
    // They fit a message of 1.3, but not one of 1.4.
    let ports = vec![Port::new(PortNo(1), Mac::default(), "eth1"); 1023];
    let reply = Message::PortDescReply {
        ports: List::new(&ports),
        more: false,
    };
    let mut connections = rig.connections.iter();
    let found = connections.find(|(_, it)| (it.platform, it.switch) == (0, Some(dpid(1))));
    let id = *found.unwrap().0;
    rig.tell(id, &reply.to_vec(Version::V1_3, ticket).unwrap());

    rig.run_for(Duration::from_millis(1));
    let replies = rig.with_node(0, |node, _| node.take_flows(dpid(1), ticket));
    let replies = replies.unwrap().unwrap();
    let (_, reply) = Message::decode(&replies).unwrap();
    assert!(matches!(reply, Message::FlowStatsReply { .. }));
}

#[test]
fn the_padding_of_1_3_is_not_read_as_importance() {
    let plain = FlowMod::delete(Match::ANY);
    let important = Message::FlowMod(FlowMod {
        importance: 4,
        ..plain
    });
    let mut bytes = important.to_vec(Version::V1_4, 0).unwrap();
    bytes[0] = Version::V1_3.0;
    assert_eq!(Message::decode(&bytes).unwrap().1, Message::FlowMod(plain));
}

fn schemas() -> Value {
    let api: Value = serde_json::from_str(&description()).unwrap();
    api["components"]["schemas"].clone()
}

#[test]
fn the_api_says_that_a_failover_may_be_unfinished() {
    let fields = &schemas()["Failover_f64"]["properties"];
    for time in ["elected", "claimed", "first_flow"] {
        assert_eq!(fields[time]["type"], json!(["number", "null"]), "{time}");
    }
}

#[test]
fn the_api_gives_the_range_of_a_number() {
    let id = &schemas()["NodeId"];
    assert_eq!(
        [&id["format"], &id["maximum"]],
        [&json!("uint16"), &json!(65_535)]
    );
}
