//! Movement models and the ns-2 trace reader.

mod support;

use std::time::Duration;

use fastrand::Rng;
use greylag::lab::mobility::{Area, Mobility, Point, Waypoint, WaypointError};
use greylag::lab::topology::Topology;
use support::files::assert_refused;
use support::test_data;

const START: &str = "$node_(0) set X_ 0\n$node_(0) set Y_ 0\n";

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn place(mobility: &Mobility, node: usize, at: u64) -> (f64, f64) {
    let Point { x, y } = mobility.positions(seconds(at))[node];
    (x, y)
}

fn waypoint(duration: u64, seed: u64) -> Mobility {
    let model = Waypoint {
        area: Area {
            width: 1000.0,
            height: 500.0,
        },
        speed: 10.0..=20.0,
        pause: seconds(5),
    };
    Mobility::random_waypoint(5, &model, seconds(duration), &mut Rng::with_seed(seed)).unwrap()
}

#[test]
fn links_within_range_take_as_long_as_light() {
    let still = Mobility::still([0.0, 299_792.458, 700_000.0].map(|x| Point { x, y: 0.0 }));
    let links = still.links(seconds(9), 300_000.0);
    let links: Vec<_> = links.iter().map(|it| (it.a, it.b, it.delay)).collect();
    assert_eq!(links, [(0, 1, Duration::from_millis(1))]);
}

#[test]
fn waypoint_nodes_keep_to_their_area_speeds_and_pauses() {
    let mobility = waypoint(1000, 1);
    let mut steps = Vec::new();
    for at in 0..1000 {
        let [here, there] = [at, at + 1].map(|at| mobility.positions(seconds(at))[0]);
        assert!((0.0..=1000.0).contains(&here.x) && (0.0..=500.0).contains(&here.y));
        steps.push(here.distance_to(there));
    }
    assert!(steps.iter().all(|&it| it <= 20.0));
    assert!(steps.iter().filter(|&&it| it >= 10.0).count() > 600);
    let pauses = steps.split(|&it| it > 0.0).map(<[_]>::len);
    assert_eq!(
        pauses.max(),
        Some(4),
        "whole seconds within a pause of five"
    );
}

#[test]
fn a_seed_fixes_the_waypoints_however_long_the_run() {
    let at = |mobility: Mobility| mobility.positions(seconds(90));
    assert_eq!(at(waypoint(100, 1)), at(waypoint(1000, 1)));
    assert_ne!(at(waypoint(100, 1)), at(waypoint(100, 2)));
}

#[test]
fn a_waypoint_model_that_cannot_run_is_refused() {
    for (side, speed, expected) in [
        (100.0, 2.0..=1.0, WaypointError::Speed),
        (100.0, -1.0..=1.0, WaypointError::Speed),
        (0.0, 1.0..=1.0, WaypointError::TooManyLegs),
    ] {
        let model = Waypoint {
            area: Area::square(side),
            speed,
            pause: Duration::ZERO,
        };
        let outcome = Mobility::random_waypoint(1, &model, seconds(1), &mut Rng::with_seed(1));
        assert_eq!(outcome, Err(expected));
    }
}

#[test]
fn a_random_geometric_topology_is_connected_or_refused() {
    let draw = |range, seed| {
        Topology::random_geometric(15, Area::square(500.0), range, &mut Rng::with_seed(seed))
    };
    for seed in 0..20 {
        assert_eq!(draw(150.0, seed).unwrap().components().len(), 1);
    }
    assert_eq!(draw(150.0, 1), draw(150.0, 1));
    assert_ne!(draw(150.0, 1), draw(150.0, 2));
    let error = draw(1.0, 1).unwrap_err().to_string();
    assert!(error.contains("raise the range"), "{error}");
}

#[test]
fn an_untidy_trace_moves_its_nodes_as_ns_2_would() {
    let text = r#"# Orders need not come in order of time.
        set god_ [God instance]
        $ns_ at 20.0 "$node_(7) setdest 0 0 0.0" ;# stops on the way
        $ns_ at 10.0 "$node_(7) setdest 10 100 2"
        $ns_ at 0.0 "\$node_(7) setdest 100 0 1"
        $node_(7) set X_ 0.0; $node_(7) set Y_ 0.0
        $node_(7) set Z_ 12.5

        $node_(2)	set X_ -3e1
        $node_(2) set Y_ 0
        $god_ set-dist 2 7 1
        $ns_ at 3.0 "$god_ set-dist 2 7 2"
        $ns_ at 5 {$node_(2) setdest -30 8 4}
        $ns_ at 30 "$node_(2) set X_ 500""#;
    for newline in ["\n", "\r\n", "\r"] {
        let trace = Mobility::from_ns2(&text.replace('\n', newline)).unwrap();
        assert_eq!(
            [5, 6, 29, 30].map(|at| place(&trace, 0, at)),
            [(-30.0, 0.0), (-30.0, 4.0), (-30.0, 8.0), (500.0, 8.0)]
        );
        assert_eq!(
            [5, 15, 20, 99].map(|at| place(&trace, 1, at)),
            [(5.0, 0.0), (10.0, 10.0), (10.0, 20.0), (10.0, 20.0)]
        );
        assert!(trace.links(seconds(30), 35.0).is_empty());
        let ever = trace.ever_in_range([30, 0].map(seconds), 35.0);
        assert_eq!(ever.neighbours(0), [1]);
    }
}

#[test]
fn a_wrong_trace_is_refused_by_line_and_node() {
    for (line, expected) in [
        ("$node_(0) set X_ 1,5", "node 0: expected a coordinate"),
        ("$node_(0) set X_ nan", "node 0: expected a coordinate"),
        ("$node_(0) set Y_ 1e300", "node 0: the coordinate 1e300 is"),
        ("$node_(4) set X_ 1", "node 4 has no `set Y_`"),
        (r#"$ns_ at 1 "$node_(4) setdest 1 1 1""#, "node 4 has no"),
        (r#"$ns_ at 1 "$node_(0) setdest 1 1""#, "node 0: expected `"),
        (
            r#"$ns_ at 1 "$node_(0) setdest 1 1 -2""#,
            "node 0: expected a speed",
        ),
        (
            r#"$ns_ at -1 "$node_(0) setdest 1 1 2""#,
            "node 0: expected a time",
        ),
        (
            r#"$ns_ at 1 "$node_(0) setdest 1 1 2"#,
            "a quote is not closed",
        ),
        (
            "$node_(99999999999) set X_ 1",
            "expected a node's number from 0 to",
        ),
        ("0.0 131.8 247.2", "expected `$node_(N) set`"),
    ] {
        let error = Mobility::from_ns2(&format!("{START}{line}")).unwrap_err();
        let expected = format!("line 3: {expected}");
        assert!(error.to_string().starts_with(&expected), "{error}");
    }
    let error = Mobility::from_ns2("# nothing\n").unwrap_err();
    assert!(error.to_string().contains("there is no node"), "{error}");
}

#[test]
fn a_trace_may_have_500_nodes_whatever_their_numbers() {
    let trace = |nodes: u32| {
        let start = |it| START.replace("(0)", &format!("({})", u32::MAX - it));
        Mobility::from_ns2(&(0..nodes).map(start).collect::<String>())
    };
    assert_eq!(trace(500).unwrap().nodes(), 500);
    assert_refused(trace(501), "more than 500 nodes");
}

#[test]
fn a_bonnmotion_trace_loads() {
    let Some(path) = test_data("mobility/rwp_10.ns_movements") else {
        return;
    };
    let trace = Mobility::load_ns2(&path).unwrap();
    assert_eq!(trace.nodes(), 10);
    // The file's own comment has the first node arrive at 290.8 s.
    assert_ne!(place(&trace, 0, 290), place(&trace, 0, 291));
    assert_eq!(place(&trace, 0, 291), place(&trace, 0, 330));
}
