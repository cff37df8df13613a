//! A quick sample of random faults.

use greylag::lab::sim::schedule::{random_layout, run};

#[test]
fn random_faults_break_no_promise() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let outcome = run(random_layout(&mut random), &mut random);
        assert!(outcome.is_ok(), "seed {seed}: {outcome:?}");
    }
}
