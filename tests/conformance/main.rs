//! Holds the emulated switch and Open vSwitch to the same scenarios, in OpenFlow 1.3 and 1.4.

/// Makes four tests of each scenario.
macro_rules! scenarios {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            use greylag::wire::openflow::Version;

            use crate::bench::Bench;

            #[test]
            fn emulated_1_3() {
                super::$scenario(&mut Bench::emulated(Version::V1_3));
            }

            #[test]
            fn emulated_1_4() {
                super::$scenario(&mut Bench::emulated(Version::V1_4));
            }

            #[test]
            fn open_vswitch_1_3() {
                Bench::open_vswitch(Version::V1_3).iter_mut().for_each(super::$scenario);
            }

            #[test]
            fn open_vswitch_1_4() {
                Bench::open_vswitch(Version::V1_4).iter_mut().for_each(super::$scenario);
            }
        }
    )*};
}

mod bench;
mod bundles;
mod connections;
mod device;
mod flows;
mod groups;
mod headers;
mod meters;
mod pipeline;
mod roles;
#[path = "../support/mod.rs"]
mod support;
