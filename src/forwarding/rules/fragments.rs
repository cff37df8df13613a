//! Has Open vSwitch read the ports of a first fragment. Otherwise a large datagram would pass any
//! rule on ports.

use super::program::Program;
use crate::forwarding::app::Context;
use crate::wire::openflow::{Dpid, Message, SwitchConfig, WHOLE_PACKET};

/// To any other switch it means to drop fragments.
const MATCH_FIRST_FRAGMENTS: u16 = 3;

#[derive(Debug, Default)]
pub struct FragmentMode {
    matters: bool,
    is_open_vswitch: bool,
}

impl FragmentMode {
    /// True once whenever the rules come to name ports. The switch must then be asked what it is.
    pub fn begins_to_matter(&mut self, program: &Program) -> bool {
        !std::mem::replace(&mut self.matters, program.has_ports) && program.has_ports
    }

    pub fn take_hardware(&mut self, hardware: &str) {
        self.is_open_vswitch = hardware == "Open vSwitch";
    }

    pub fn set(&self, cx: &mut dyn Context, dpid: Dpid, program: &Program) {
        if program.has_ports && self.is_open_vswitch {
            let config = SwitchConfig {
                flags: MATCH_FIRST_FRAGMENTS,
                miss_send_len: WHOLE_PACKET,
            };
            cx.send(dpid, &Message::SetConfig(config));
        }
    }
}
