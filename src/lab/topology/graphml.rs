//! GraphML, as the Internet Topology Zoo, NetworkX, Gephi and yEd write it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::Path;
use std::time::Duration;

use roxmltree::{Document, Node as Element, ParsingOptions};

use super::{Coordinates, DEFAULT_DELAY, Link, MOST_NODES, Node, Topology, distinct_pairs};
use crate::daemon::user_file::{excerpt, lookalike_hint, read_text};

const LARGEST_FILE: u64 = 32 << 20;

/// Why a GraphML file was refused.
#[derive(Debug, thiserror::Error)]
pub enum GraphmlError {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error("not well-formed XML: {error}{hint}")]
    Xml {
        error: roxmltree::Error,
        hint: &'static str,
    },
    #[error("it has more than {most} {what}")]
    TooMany { what: &'static str, most: usize },
    #[error("it declares an <!ENTITY>, which could expand without limit; write out its text")]
    Entity,
    #[error("line {line}: {message}")]
    Invalid { line: u32, message: String },
}

impl Topology {
    /// Reads a file with [`from_graphml`](Self::from_graphml). Errors do not name the file.
    pub fn load_graphml(path: &Path) -> Result<Self, GraphmlError> {
        Self::from_graphml(&read_text(path, LARGEST_FILE)?)
    }

    /// Nodes keep their order. Direction is ignored, parallel edges become one link, and self-loops
    /// are dropped. A link with an end that has no coordinates gets the mean delay of the others.
    pub fn from_graphml(text: &str) -> Result<Self, GraphmlError> {
        let document = parse(text)?;
        let root = document.root_element();
        if !root.has_tag_name("graphml") {
            let name = root.tag_name().name();
            return Err(invalid(root, format!("expected <graphml>, not <{name}>")));
        }
        if let Some(second) = children(root, "graph").nth(1) {
            return Err(invalid(
                second,
                "a second <graph>; a topology is one".to_owned(),
            ));
        }
        if let Some(hyperedge) = descendants(root, "hyperedge").next() {
            return Err(invalid(
                hyperedge,
                "a link has two ends, so <hyperedge> cannot be used".to_owned(),
            ));
        }

        let (nodes, indices) = read_nodes(root)?;
        let edges = descendants(root, "edge").map(|edge| read_edge(edge, &indices));
        let pairs = distinct_pairs(edges.collect::<Result<Vec<_>, _>>()?);
        Ok(Self {
            links: links(&nodes, &pairs),
            nodes,
        })
    }
}

/// First refuses whatever would cost the parser far more than the text's size.
fn parse(text: &str) -> Result<Document<'_>, GraphmlError> {
    if text.contains("<!ENTITY") {
        return Err(GraphmlError::Entity);
    }
    let at_most = |most, what, count| match count <= most {
        true => Ok(()),
        false => Err(GraphmlError::TooMany { what, most }),
    };
    let count = |text: &str, mark| text.bytes().filter(|&it| it == mark).count();
    at_most(1_000_000, "tags", count(text, b'<'))?;
    at_most(1_000_000, "attributes", count(text, b'='))?;
    at_most(10_000, "xmlns declarations", text.matches("xmlns").count())?;
    for tag in text.split('<').filter_map(|it| it.split('>').next()) {
        // A comment may well be a row of equals signs.
        if !tag.starts_with('!') {
            at_most(1000, "attributes in one tag", count(tag, b'='))?;
        }
    }
    let options = ParsingOptions {
        allow_dtd: true,
        ..ParsingOptions::default()
    };
    Document::parse_with_options(text, options).map_err(|error| GraphmlError::Xml {
        hint: lookalike_hint(text, error.pos().row as usize),
        error,
    })
}

/// The nodes, and the index that each GraphML id stands for.
fn read_nodes<'a>(
    root: Element<'a, 'a>,
) -> Result<(Vec<Node>, HashMap<&'a str, usize>), GraphmlError> {
    let label = Attribute::declared(root, &["label", "name"]);
    let latitude = Attribute::declared(root, &["latitude", "lat"]);
    let longitude = Attribute::declared(root, &["longitude", "lon", "lng", "long"]);

    let mut nodes = Vec::new();
    let mut indices = HashMap::new();
    let mut names = HashSet::new();
    let groups = groups(root);
    for element in descendants(root, "node") {
        let id = required(element, "id")?;
        if groups.contains(id) {
            continue;
        }
        if nodes.len() == MOST_NODES {
            return Err(GraphmlError::TooMany {
                what: "nodes",
                most: MOST_NODES,
            });
        }
        if indices.insert(id, nodes.len()).is_some() {
            return Err(invalid(element, format!("node {id:?} is listed twice")));
        }
        let given = label.of(element).or_else(|| drawn_label(element));
        let mut name = excerpt(given.unwrap_or(id)).to_owned();
        while !names.insert(name.clone()) {
            name = format!("{name} ({id})");
        }
        let in_node = |what| invalid(element, format!("node {id:?}: {what}"));
        let latitude = degrees(latitude.of(element), "latitude", 90.0).map_err(in_node)?;
        // Some maps count longitude eastwards all the way round.
        let longitude = degrees(longitude.of(element), "longitude", 360.0).map_err(in_node)?;
        let coordinates = latitude
            .zip(longitude)
            .map(|(latitude, longitude)| Coordinates {
                latitude,
                longitude,
            });
        nodes.push(Node { name, coordinates });
    }
    if nodes.is_empty() {
        return Err(invalid(root, "there is no <node>".to_owned()));
    }
    Ok((nodes, indices))
}

/// The ids of the nodes that only hold others, as yEd's boxes do, and have no edge of their own.
fn groups<'a>(root: Element<'a, 'a>) -> HashSet<&'a str> {
    let mut groups: HashSet<_> = descendants(root, "node")
        .filter(|&node| children(node, "graph").next().is_some())
        .filter_map(|node| node.attribute("id"))
        .collect();
    let ends = descendants(root, "edge")
        .flat_map(|edge| ["source", "target"].map(|end| edge.attribute(end)));
    for id in ends.flatten() {
        groups.remove(id);
    }
    groups
}

/// yEd keeps a label inside the node's shape.
fn drawn_label<'a>(node: Element<'a, 'a>) -> Option<&'a str> {
    let shapes = children(node, "data").flat_map(|data| data.children());
    first_text(shapes.flat_map(|shape| children(shape, "NodeLabel")))
}

fn degrees(text: Option<&str>, name: &str, limit: f64) -> Result<Option<f64>, String> {
    let Some(text) = text else { return Ok(None) };
    match text.parse::<f64>() {
        // This is how numeric libraries write a missing value.
        Ok(degrees) if degrees.is_nan() => Ok(None),
        Ok(degrees) if degrees.abs() <= limit => Ok(Some(degrees)),
        _ => Err(format!(
            "expected a {name} from -{limit} to {limit}, not {:?}",
            excerpt(text)
        )),
    }
}

fn read_edge(
    edge: Element,
    indices: &HashMap<&str, usize>,
) -> Result<(usize, usize), GraphmlError> {
    let (source, target) = (required(edge, "source")?, required(edge, "target")?);
    let index = |id| {
        let unknown = || {
            invalid(
                edge,
                format!("edge {source:?}-{target:?}: there is no node {id:?}"),
            )
        };
        indices.get(id).copied().ok_or_else(unknown)
    };
    Ok((index(source)?, index(target)?))
}

fn links(nodes: &[Node], pairs: &BTreeSet<(usize, usize)>) -> Vec<Link> {
    let measured =
        |&(a, b): &(usize, usize)| Some(nodes[a].coordinates?.delay_to(nodes[b].coordinates?));
    let known: Vec<_> = pairs.iter().filter_map(measured).collect();
    let mean = known
        .iter()
        .sum::<Duration>()
        .checked_div(known.len() as u32);
    let link = |pair @ &(a, b)| Link {
        a,
        b,
        delay: measured(pair).or(mean).unwrap_or(DEFAULT_DELAY),
    };
    pairs.iter().map(link).collect()
}

/// A node attribute. NetworkX declares one `<key>` for each type that its values have.
struct Attribute<'a> {
    /// The place of each key's id in the order of preference.
    places: HashMap<&'a str, usize>,
    default: Option<&'a str>,
}

impl<'a> Attribute<'a> {
    /// `names` are its usual spellings, in order of preference.
    fn declared(root: Element<'a, 'a>, names: &[&'static str]) -> Self {
        let named = |name: &'static str| {
            children(root, "key").filter(move |key| {
                let declared = key.attribute("attr.name").or(key.attribute("id"));
                matches!(key.attribute("for"), None | Some("node" | "all"))
                    && declared.is_some_and(|declared| declared.eq_ignore_ascii_case(name))
            })
        };
        let keys = || names.iter().copied().flat_map(named);
        let mut places = HashMap::new();
        for (place, id) in keys().filter_map(|key| key.attribute("id")).enumerate() {
            places.entry(id).or_insert(place);
        }
        Self {
            places,
            default: first_text(keys().flat_map(|key| children(key, "default"))),
        }
    }

    fn of(&self, node: Element<'a, 'a>) -> Option<&'a str> {
        let given = children(node, "data").filter_map(|data| {
            Some((
                self.places.get(data.attribute("key")?)?,
                first_text([data])?,
            ))
        });
        given.min_by_key(|it| it.0).map(|it| it.1).or(self.default)
    }
}

fn first_text<'a>(elements: impl IntoIterator<Item = Element<'a, 'a>>) -> Option<&'a str> {
    let texts = elements.into_iter().filter_map(|element| element.text());
    texts.map(str::trim).find(|text| !text.is_empty())
}

fn children<'a>(
    parent: Element<'a, 'a>,
    tag: &'static str,
) -> impl Iterator<Item = Element<'a, 'a>> {
    parent
        .children()
        .filter(move |child| child.has_tag_name(tag))
}

/// The members of the graph and of any graphs nested in it, but not look-alikes inside `<data>`.
fn descendants<'a>(
    root: Element<'a, 'a>,
    tag: &'static str,
) -> impl Iterator<Item = Element<'a, 'a>> {
    root.descendants().filter(move |element| {
        element.has_tag_name(tag)
            && element
                .parent()
                .is_some_and(|parent| parent.has_tag_name("graph"))
    })
}

fn required<'a>(element: Element<'a, 'a>, attribute: &str) -> Result<&'a str, GraphmlError> {
    let missing = || {
        invalid(
            element,
            format!("<{}> has no {attribute}", element.tag_name().name()),
        )
    };
    element.attribute(attribute).ok_or_else(missing)
}

fn invalid(element: Element, message: String) -> GraphmlError {
    GraphmlError::Invalid {
        line: element.document().text_pos_at(element.range().start).row,
        message,
    }
}
