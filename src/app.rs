//! All that an app needs. `docs/apps.md` is the guide.
//!
//! ```no_run
//! use greylag::app::*;
//!
//! /// The built-in forwarding, which ignores one host.
//! struct Shun(Forwarding);
//!
//! impl App for Shun {
//!     fn packet_in(&mut self, cx: &mut dyn Context, at: Place, packet: &PacketIn) -> Handled {
//!         match Ethernet::parse(packet.data) {
//!             Some(frame) if frame.src == Mac([2, 0, 0, 0, 0, 9]) => Handled::Otherwise,
//!             _ => self.0.packet_in(cx, at, packet),
//!         }
//!     }
//!
//!     fn event(&mut self, cx: &mut dyn Context, event: Event) {
//!         self.0.event(cx, event);
//!     }
//!
//!     fn forwarding(&self) -> Option<&Forwarding> {
//!         Some(&self.0)
//!     }
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     greylag::app::main(Shun)
//! }
//! ```

pub use crate::forwarding::{
    App, Context, Event, Forwarding, Handled, Place, PortState, RULE_TABLE,
};
pub use crate::wire::frame::{Ethernet, Mac, Vlan};
pub use crate::wire::openflow::*;

/// The whole `greylag` command, whose nodes run the app that `make` builds round the built-in forwarding.
pub fn main<A: App + 'static>(
    make: impl Fn(Forwarding) -> A + Send + Sync + 'static,
) -> std::process::ExitCode {
    crate::cli::main(crate::node::AppMaker::new(make))
}

/// A fleet that runs an app, on emulated switches and a virtual clock.
pub mod testing {
    use std::time::Duration;

    use super::{App, Forwarding};
    pub use crate::lab::network::HostId;
    use crate::lab::sim::{Control, Layout};
    pub use crate::lab::sim::{Fault, World};
    pub use crate::lab::topology::Topology;
    use crate::node::AppMaker;

    /// A node, a switch and a host for each node of the topology, at rest. Each host has been heard once.
    ///
    /// # Panics
    ///
    /// If the fleet does not come to rest with a master.
    pub fn fleet<A: App + 'static>(
        topology: Topology,
        make: impl Fn(Forwarding) -> A + Send + Sync + 'static,
    ) -> World {
        let mut world = World::new(
            Layout {
                app: AppMaker::new(make),
                ..Layout::new(topology, Control::Flat)
            },
            1,
        );
        world.settle().expect("the fleet comes to rest");
        for host in 0..world.layout().platforms() {
            world.broadcast(host);
        }
        world.run_for(Duration::from_millis(200));
        world
    }
}
