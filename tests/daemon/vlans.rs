//! One address on two VLANs is two hosts.

use greylag::lab::network::TestFrame;
use greylag::wire::frame::Vlan;

use crate::nodes::Single;
use crate::switches::{A, B, C, Switches, triangle};

#[test]
fn tagged_and_untagged_hosts_may_share_an_address() {
    let (node, switches) = (Single::start(), Switches::start(triangle()));
    node.serve(&switches);
    let (shared, tagged) = (B.mac(), Vlan::tagged(7));
    switches.introduce();
    switches.deliver(C, &TestFrame::broadcast(shared, 1).on(tagged).to_vec());

    // The second round follows the flows that the first set up.
    for tag in [2, 3] {
        let frame = TestFrame::unicast(A.mac(), shared, tag);
        assert_eq!(switches.deliver(A, &frame.to_vec()), [B]);
        assert_eq!(switches.deliver(A, &frame.on(tagged).to_vec()), [C]);
    }
    assert_eq!(node.status().hosts, 5);
}
