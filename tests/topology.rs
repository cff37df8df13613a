//! Generated topologies and the GraphML reader.

mod support;

use greylag::lab::topology::{DEFAULT_DELAY, Topology};
use support::files::assert_refused;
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
        assert_refused(Topology::from_graphml(&text), expected);
    }
}

#[test]
fn a_yed_drawing_keeps_its_labels_and_its_boxes_are_no_nodes() {
    let text = r#"<graphml xmlns:y="http://www.yworks.com/xml/graphml">
        <key for="node" id="d6" yfiles.type="nodegraphics"/>
        <graph><node id="n0" yfiles.foldertype="group"><graph id="n0:">
            <node id="n0::n0"><data key="d6"><y:ShapeNode>
                <y:NodeLabel>Core<y:LabelModel/></y:NodeLabel></y:ShapeNode></data></node>
        </graph></node>
        <node id="n1"><graph id="n1:"/></node>
        <edge source="n0::n0" target="n1"/></graph></graphml>"#;
    let topology = Topology::from_graphml(text).unwrap();
    let names: Vec<_> = topology.nodes.iter().map(|node| &node.name).collect();
    assert_eq!(names, ["Core", "n1"]);
    assert_eq!(ends(&topology), [(0, 1)]);
}

#[test]
fn a_label_comes_before_a_name_and_either_before_a_default() {
    let text = r#"<graphml><key id="name"/><key id="label"><default>none</default></key><graph>
        <node id="0"><data key="name">b</data><data key="label">a</data></node>
        <node id="1"><data key="label"> </data><data key="name">b</data></node>
        <node id="2"/></graph></graphml>"#;
    let nodes = Topology::from_graphml(text).unwrap().nodes;
    let names: Vec<_> = nodes.iter().map(|node| &node.name).collect();
    assert_eq!(names, ["a", "b", "none"]);
}

#[test]
fn counts_have_limits_and_nesting_takes_no_stack() {
    let read = |body: String| Topology::from_graphml(&graphml(&body));
    let nodes = |count| {
        (0..count)
            .map(|id| format!("<node id='{id}'/>"))
            .collect::<String>()
    };
    let deep = nodes(500) + &"<a>".repeat(100_000) + &"</a>".repeat(100_000);
    assert_eq!(read(deep).unwrap().nodes.len(), 500);
    for (body, expected) in [
        (nodes(501), "more than 500 nodes"),
        ("<a/>".repeat(1_000_000), "more than 1000000 tags"),
        (
            "<a b='' c=''/>".repeat(500_000),
            "more than 1000000 attributes",
        ),
        ("<a xmlns:b='c'/>".repeat(10_000), "more than 10000 xmlns"),
        (
            format!("<a{}/>", " b=''".repeat(1001)),
            "attributes in one tag",
        ),
    ] {
        assert_refused(read(body), expected);
    }
    let declaring = |subset| {
        let text = format!(
            "<!DOCTYPE graphml {subset}><graphml><graph>{}</graph></graphml>",
            nodes(1)
        );
        Topology::from_graphml(&text)
    };
    assert!(declaring("SYSTEM 'graphml.dtd'").is_ok());
    assert_refused(declaring("[<!ENTITY a 'b'>]"), "<!ENTITY>");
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
