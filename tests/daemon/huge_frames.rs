//! A PACKET_IN of the greatest length that OpenFlow allows.

use greylag::lab::network::TestFrame;
use greylag::wire::openflow::{MatchBuf, PacketIn, PortNo};

use crate::nodes::Single;
use crate::switches::{A, B, C, Switches, unicast};

fn padded(mut frame: Vec<u8>) -> Vec<u8> {
    let length = PacketIn::max_data(MatchBuf::new().in_port(PortNo(1)).view());
    frame.extend((frame.len()..length).map(|index| index as u8));
    frame
}

fn served() -> (Single, Switches) {
    let (node, switches) = (Single::start(), Switches::one());
    node.serve(&switches);
    switches.introduce();
    (node, switches)
}

#[test]
fn a_unicast_arrives_whole() {
    let (_node, switches) = served();
    assert_eq!(switches.deliver(A, &padded(unicast(A, B, 1))), [B]);
}

/// One PACKET_OUT has no room for both outputs beside the frame.
#[test]
fn a_broadcast_arrives_whole_at_every_host() {
    let (_node, switches) = served();
    let frame = padded(TestFrame::broadcast(A.mac(), 1).to_vec());
    assert_eq!(switches.deliver(A, &frame), [B, C]);
}
