//! Every fuzz target on seeded mutations of its samples, and a test for each thing that fuzzing found.

mod findings;
mod targets;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};

fn mutate(name: &str, cases: u32) {
    let target = targets::named(name);
    let byte = prop_oneof![0u8..32, b'0'..=b'9', any::<u8>()];
    let edits = vec((any::<Index>(), 0..3_usize, vec(byte, 0..3)), 0..4);
    let overwrites = vec((any::<Index>(), prop_oneof![0u8..32, any::<u8>()]), 1..4);
    let edits = prop_oneof![
        edits,
        overwrites.prop_map(|all| all
            .into_iter()
            .map(|(at, byte)| (at, 1, vec![byte]))
            .collect())
    ];
    let inputs = (select((target.samples)()), edits).prop_map(|(mut bytes, edits)| {
        for (at, removed, inserted) in edits {
            let start = at.index(bytes.len() + 1);
            bytes.splice(start..bytes.len().min(start + removed), inserted);
        }
        bytes
    });
    let mut runner = TestRunner::new(ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    });
    let check = |bytes: Vec<u8>| {
        (target.check)(&bytes);
        Ok(())
    };
    runner.run(&inputs, check).unwrap();
}

macro_rules! mutations {
    ($($target:ident: $cases:expr,)*) => {$(
        #[test]
        fn $target() {
            mutate(stringify!($target), $cases);
        }
    )*};
}

mutations! {
    openflow: 20_000,
    frame: 5_000,
    vrrp: 5_000,
    peer: 5_000,
    graphml: 3_000,
    ns2: 3_000,
    node: 100,
    relay: 100,
}
