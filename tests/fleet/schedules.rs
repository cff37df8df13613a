//! A quick sample of random faults.

use greylag::lab::sim::schedule::{random_layout, run};

#[test]
fn random_faults_break_no_promise() {
    (0..40).for_each(assert_keeps_promises);
}

#[test]
fn schedules_that_once_broke_a_promise_do_not() {
    for seed in [
        500_316, 500_525, 500_550, 501_209, 503_098, 503_482, 703_654, 710_354,
    ] {
        assert_keeps_promises(seed);
    }
}

fn assert_keeps_promises(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let outcome = run(random_layout(&mut random), &mut random);
    assert!(outcome.is_ok(), "seed {seed}: {outcome:?}");
}
