//! Generated topologies and the GraphML reader.

mod support;

use greylag::lab::topology::{DEFAULT_DELAY, Topology};
use support::test_data;

/// A degree of the equator, at 200 km/ms.
const DEGREE_MICROS: u128 = 555;

fn graphml(body: &str) -> String {
    format!(
        r#"<?xml version="1.0" encoding="utf-8"?><graphml xmlns="http://graphml.graphdrawing.org/xmlns">
        <key id="g" for="graph" attr.name="label"/><key id="n" for="node" attr.name="label"/>
        <key id="y" for="node" attr.name="Latitude"/><key id="x" for="node" attr.name="Longitude"/>
        <graph edgedefault="undirected"><data key="g">Sample</data>
        {body}</graph></graphml>"#
    )
}

fn placed(id: &str, label: &str, latitude: &str, longitude: &str) -> String {
    format!(
        r#"<node id="{id}"><data key="n">{label}</data>
           <data key="y">{latitude}</data><data key="x">{longitude}</data></node>"#
    )
}

fn edges(pairs: &[(&str, &str)]) -> String {
    pairs
        .iter()
        .map(|(a, b)| format!(r#"<edge source="{a}" target="{b}"/>"#))
        .collect()
}

fn ends(topology: &Topology) -> Vec<(usize, usize)> {
    topology.links.iter().map(|link| (link.a, link.b)).collect()
}

#[test]
fn generators_make_their_shapes() {
    assert_eq!(ends(&Topology::line(3)), [(0, 1), (1, 2)]);
    assert_eq!(Topology::full_mesh(5).links.len(), 10);
    let ring = Topology::ring_with_chords(7);
    assert_eq!((ring.links.len(), ring.neighbours(3)), (9, vec![0, 2, 4]));
    assert_eq!(ring.nodes[6].name, "s7");
    for nodes in 0..3 {
        assert_eq!(Topology::ring_with_chords(nodes), Topology::line(nodes));
        assert_eq!(Topology::full_mesh(nodes), Topology::line(nodes));
    }
}

#[test]
fn a_ring_stays_connected_without_any_one_node() {
    for nodes in 3..20 {
        for gone in 0..nodes {
            let mut ring = Topology::ring_with_chords(nodes);
            ring.links.retain(|link| link.a != gone && link.b != gone);
            assert_eq!(ring.components().len(), 2, "node {gone} of {nodes}");
        }
    }
}

#[test]
fn an_untidy_file_gives_a_tidy_topology() {
    let body = [
        edges(&[
            ("a", "b"),
            ("b", "a"),
            ("a", "b"),
            ("c", "c"),
            ("c", "b"),
            ("c", "d"),
        ]),
        placed("a", "Port", "0", "179.5"),
        placed("b", "Port", "0", "-179.5"),
        placed("c", "Zürich &amp; co", " 3.0 ", "-179.5"),
        placed("d", "Port", "nan", ""),
        r#"<node id="alone"/>"#.to_owned(),
    ];
    let text = format!("\u{feff}{}", graphml(&body.concat()).replace('\n', "\r\n"));
    let topology = Topology::from_graphml(&text).unwrap();

    let names: Vec<_> = topology.nodes.iter().map(|node| &node.name).collect();
    assert_eq!(
        names,
        ["Port", "Port (b)", "Zürich & co", "Port (d)", "alone"]
    );
    assert_eq!(ends(&topology), [(0, 1), (1, 2), (2, 3)]);
    let degrees = topology
        .links
        .iter()
        .map(|link| link.delay.as_micros() / DEGREE_MICROS);
    assert_eq!(degrees.collect::<Vec<_>>(), [1, 3, 2]);
    assert_eq!(topology.links[0].delay.as_micros(), DEGREE_MICROS);
    assert_eq!(topology.components(), [vec![0, 1, 2, 3], vec![4]]);
}

#[test]
fn a_file_with_no_coordinates_gets_the_default_delay() {
    let text = r#"<graphml><graph><node id="0"/><node id="1"/><edge source="1" target="0"/></graph></graphml>"#;
    assert_eq!(
        Topology::from_graphml(text).unwrap().links[0].delay,
        DEFAULT_DELAY
    );
}

#[test]
fn a_wrong_file_is_refused_by_name() {
    let node = r#"<node id="a"/>"#;
    for (text, expected) in [
        (
            graphml(&format!("{node}\n{node}")),
            r#"line 6: node "a" is listed twice"#,
        ),
        (
            graphml(&format!("{node}{}", edges(&[("a", "z")]))),
            r#"there is no node "z""#,
        ),
        (
            graphml(&placed("a", "A", "91", "0")),
            r#"node "a": expected a latitude"#,
        ),
        (
            graphml(&placed("a", "A", "0", "4,5")),
            r#"node "a": expected a longitude"#,
        ),
        (graphml("<node/>"), "<node> has no id"),
        (graphml("<hyperedge/>"), "<hyperedge>"),
        (graphml("</graph><graph>"), "a second <graph>"),
        (graphml(""), "there is no <node>"),
        ("<html/>".to_owned(), "expected <graphml>, not <html>"),
        ("graph [ node [ id 0 ] ]".to_owned(), "not well-formed XML"),
    ] {
        let error = Topology::from_graphml(&text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn topology_zoo_networks_load() {
    let Some(folder) = test_data("topologies") else {
        return;
    };
    let load = |name| Topology::load_graphml(&folder.join(format!("{name}.graphml"))).unwrap();
    for (name, nodes, placed, links) in [
        ("Abilene", 11, 11, 14),
        ("Bellcanada", 48, 48, 64),
        ("Cogentco", 197, 186, 243),
        ("Geant2012", 40, 37, 61),
        ("Nsfnet", 13, 13, 15),
    ] {
        let topology = load(name);
        let with_coordinates = topology
            .nodes
            .iter()
            .filter_map(|node| node.coordinates)
            .count();
        assert_eq!(
            (topology.nodes.len(), with_coordinates, topology.links.len()),
            (nodes, placed, links),
            "{name}"
        );
        assert_eq!(topology.components().len(), 1, "{name}");
    }

    // New York is 1,146 km from Chicago.
    let abilene = load("Abilene");
    assert_eq!(
        [&abilene.nodes[0].name, &abilene.nodes[1].name],
        ["New York", "Chicago"]
    );
    assert!(abilene.links[0].delay.as_micros().abs_diff(5730) < 10);
}
