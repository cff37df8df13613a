//! How good the splits of `optimal` are. The search is a heuristic, so it is held to its own record.

use greylag::election::{Graph, Measures, optimal};

use super::build;
use super::optimal::excess;

/// A connected network of 3 to `most` nodes. Most need splitting, and some cannot be carried at all.
fn network(most: u16, seed: u64) -> Graph {
    let mut random = fastrand::Rng::with_seed(seed);
    let count = random.u16(3..=most);
    let (load, capacity) = (random.u8(2..12), random.u8(6..40));
    let unfit_in_ten = random.u8(0..8).saturating_sub(3);
    let tier = 1 + seed as u32 % 2;
    let node = |_| {
        let (load, capacity) = (random.u8(0..=load), random.u8(capacity / 4..=capacity));
        let is_fit = random.u8(0..10) >= unfit_in_ten;
        (load.into(), capacity.into(), if is_fit { tier } else { 0 })
    };
    let nodes: Vec<_> = (0..count).map(node).collect();
    let (reach, degree, delay) = (random.u16(1..=count), random.u8(1..4), random.u8(1..10));
    let ends = (2..=count).flat_map(|id| (0..degree).map(move |_| id));
    let link = |id: u16| {
        let other = id - random.u16(1..=reach.min(id - 1));
        (id, other, random.u8(1..=delay).into())
    };
    build(&nodes, ends.map(link))
}

/// A change to the search may lower a figure. One that raises another must be worth it.
#[test]
fn splits_are_in_all_no_worse_than_the_record() {
    const FIGURES: [&str; 4] = ["overload", "domains", "Tmax", "Oavg"];
    for (most_nodes, networks, record) in [
        (10, 2000, [1591, 4413, 15524, 6875]),
        (24, 600, [980, 2366, 5689, 2340]),
        (60, 150, [383, 1192, 1610, 625]),
        (200, 25, [283, 684, 352, 118]),
    ] {
        let totals = (0..networks).fold([0.0; 4], |totals, seed| {
            let graph = network(most_nodes, seed);
            let domains = optimal(&graph);
            let Measures { t_max, o_avg } = Measures::of(&graph, &domains);
            let figures = [excess(&graph, &domains), domains.len() as f64, t_max, o_avg];
            std::array::from_fn(|it| totals[it] + figures[it])
        });
        assert!(
            totals
                .iter()
                .zip(record)
                .all(|(&it, most)| it <= most.into()),
            "with up to {most_nodes} nodes {FIGURES:?} are {totals:.0?}, and were {record:?}"
        );
    }
}
