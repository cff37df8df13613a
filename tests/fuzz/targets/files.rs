//! GraphML topologies and ns-2 traces.

use std::collections::BTreeSet;
use std::time::Duration;

use greylag::lab::mobility::{Mobility, TraceError};
use greylag::lab::topology::{GraphmlError, Topology};

use super::Target;

pub const GRAPHML: Target = Target {
    name: "graphml",
    check: check_graphml,
    samples: || vec![TRIANGLE.into(), NESTED.into()],
};

pub const NS2: Target = Target {
    name: "ns2",
    check: check_ns2,
    samples: || {
        vec![
            include_bytes!("../../../configs/relay.ns2").into(),
            JUMPS.into(),
        ]
    },
};

const TRIANGLE: &str = r#"<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="a" for="node" attr.name="Latitude"><default>1.5</default></key>
<key id="b" for="node" attr.name="Longitude"/><key id="label"/>
<graph><node id="0"><data key="a">-33.9</data><data key="b">151.2</data><data key="label">x</data></node>
<node id="1"><data key="b">3e2</data><data key="label">x</data></node><node id="2"/>
<edge source="0" target="1"/><edge source="2" target="1"/><edge source="0" target="2"/></graph></graphml>"#;

const NESTED: &str = r#"<?xml version="1.0"?><!DOCTYPE graphml>
<graphml><graph><node id="0"/><node id="box"><graph>
<node id="1"><data><Shape><NodeLabel>a &amp; b</NodeLabel></Shape></data></node>
</graph></node><edge source="0" target="1"/></graph></graphml>"#;

const JUMPS: &str = r#"$node_(0) set X_ 0; $node_(0) set Y_ 1e3; $node_(0) set Z_ 0 # a comment
$node_(7) set X_ -5.5; $node_(7) set Y_ 2
$ns_ at 1.0 "\$node_(7) setdest 1e12 -1e12 1e-300"
$ns at 2 {$node_(0) set X_ 9}
$ns_ at 3 "$god_ set-dist 0 1 1""#;

/// Light in fibre goes halfway round the Earth in less.
const LONGEST_DELAY: Duration = Duration::from_millis(101);

fn check_graphml(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let Topology { nodes, links } = match Topology::from_graphml(&text) {
        Ok(topology) => topology,
        Err(GraphmlError::Invalid { line, .. }) => return check_line(line as usize, &text),
        Err(_) => return,
    };
    let names: BTreeSet<_> = nodes.iter().map(|it| &it.name).collect();
    assert!(!nodes.is_empty());
    assert_eq!(names.len(), nodes.len());
    for place in nodes.iter().filter_map(|it| it.coordinates) {
        assert!(place.latitude.abs() <= 90.0 && place.longitude.abs() <= 360.0);
    }
    assert!(links.is_sorted_by(|one, next| (one.a, one.b) < (next.a, next.b)));
    for link in links {
        assert!(link.a < link.b && link.b < nodes.len() && link.delay <= LONGEST_DELAY);
    }
}

fn check_ns2(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let mobility = match Mobility::from_ns2(&text) {
        Ok(mobility) => mobility,
        Err(TraceError::Invalid { line, .. }) => return check_line(line, &text),
        Err(_) => return,
    };
    let nodes = mobility.nodes();
    assert!(nodes > 0);
    for at in [0, 1, 2, 10, 1 << 40].map(Duration::from_secs) {
        // Every place is finite, so a radio of endless range joins every pair.
        assert_eq!(mobility.links(at, f64::MAX).len(), nodes * (nodes - 1) / 2);
        let places = mobility.positions(at);
        assert!(places.iter().all(|it| (it.x + it.y).is_finite()));
    }
}

fn check_line(line: usize, text: &str) {
    assert!((1..=text.split(['\n', '\r']).count()).contains(&line));
}
