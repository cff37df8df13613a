//! The election, against vectors from an independent implementation and on random graphs.

mod optimal;
mod search;

use std::collections::BTreeSet;

use greylag::election::{
    Backtrack, Candidate, Claim, Domain, GATE_DIVISOR, Graph, Measures, Node, NodeId, Rank, Step,
    Stop, Token, Walk, Weights, dcne, fits, merge, walk,
};
use proptest::prelude::*;
use serde_json::{Value, json};

fn vectors(list: &str) -> Vec<Value> {
    let file: Value = serde_json::from_str(include_str!("../election-vectors.json")).unwrap();
    items(&file[list]).to_vec()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn id(value: &Value) -> NodeId {
    serde_json::from_value(value.clone()).unwrap()
}

fn ids(list: &Value) -> BTreeSet<NodeId> {
    items(list).iter().map(id).collect()
}

fn graph_of(case: &Value) -> Graph {
    let mut graph = Graph::new();
    for node in items(&case["input"]["nodes"]) {
        let (load, capacity) = (number(&node["l"]), number(&node["C"]));
        graph.add_node(Node {
            id: id(&node["id"]),
            load,
            capacity,
            fitness: 0,
        });
    }
    for link in items(&case["input"]["links"]) {
        graph.add_link(id(&link["a"]), id(&link["b"]), number(&link["delay"]));
    }
    graph
}

#[track_caller]
fn assert_close(case: &Value, actual: f64, expected: &Value) {
    assert!(
        (actual - number(expected)).abs() <= 1e-9,
        "{}: {actual} is not {expected}",
        case["name"]
    );
}

#[track_caller]
fn assert_walk(case: &Value, backtrack: Backtrack, expected: &Value) {
    let graph = graph_of(case);
    let initiator = id(&case["input"]["initiator"]);
    let Walk { route, outcome } = walk(&graph, &Weights::of(&graph), initiator, backtrack).unwrap();
    let stop = match outcome.stop {
        Stop::Exhausted => "exhausted",
        Stop::Capacity => "capacity",
    };
    assert_eq!(
        json!([route, stop, outcome.winner.id, outcome.members]),
        json!([
            expected["walk"],
            expected["stop"],
            expected["winner"],
            expected["members"]
        ]),
        "{}",
        case["name"]
    );
    assert_close(case, outcome.load, &expected["load"]);
}

#[test]
fn weights_match_the_vectors() {
    assert_eq!(vectors("cases").len(), 14);
    for case in vectors("cases") {
        let weights = Weights::of(&graph_of(&case));
        for expected in items(&case["expected"]["nodes"]) {
            let weight = weights.get(id(&expected["id"])).unwrap();
            assert_close(&case, weight.degree as f64, &expected["N"]);
            assert_close(&case, weight.local_load, &expected["L"]);
            assert_close(&case, weight.value, &expected["NW"]);
            for (&share, expected) in weight.shares.iter().zip(items(&expected["w"])) {
                assert_close(&case, share, expected);
            }
        }
    }
}

#[test]
fn those_that_pass_the_gate_start_first_and_the_rest_follow_by_rank() {
    for case in vectors("cases") {
        let weights = Weights::of(&graph_of(&case));
        let (k, gate) = (number(&case["input"]["k"]), ids(&case["expected"]["gate"]));
        let passing = weights.iter().filter(|weight| weight.passes_gate(k));
        assert_eq!(
            passing
                .map(|weight| weight.node.id)
                .collect::<BTreeSet<_>>(),
            gate,
            "{}",
            case["name"]
        );

        let order = weights.start_order(k);
        assert_eq!(order.len(), weights.iter().count());
        let (first, rest) = order.split_at(gate.len());
        assert!(first.iter().all(|id| gate.contains(id)), "{}", case["name"]);
        for group in [first, rest] {
            assert!(group.is_sorted_by(|&a, &b| weights.rank(a) > weights.rank(b)));
        }
    }
}

#[test]
fn the_published_walk_matches_the_vectors() {
    for case in vectors("cases") {
        assert_walk(&case, Backtrack::HighestWeight, &case["expected"]);
    }
}

#[test]
fn the_repaired_walk_matches_the_vectors() {
    for case in vectors("cases") {
        assert_walk(
            &case,
            Backtrack::Parent,
            &case["other_readings"]["parent_backtrack"],
        );
    }
}

#[test]
fn measures_match_the_vectors() {
    for case in vectors("cases") {
        let (graph, expected) = (graph_of(&case), &case["expected"]);
        let optima = expected["optimum_over_members"]
            .as_object()
            .unwrap()
            .values();
        let placements = optima.map(|optimum| (&optimum["node"], optimum));
        for (master, figures) in placements.chain([(&expected["winner"], expected)]) {
            let domain = Domain {
                master: id(master),
                members: ids(&expected["members"]),
            };
            let measures = Measures::of(&graph, &[domain]);
            assert_close(&case, measures.t_max, &figures["Tmax"]);
            assert_close(&case, measures.o_avg, &figures["Oavg"]);
        }
    }
}

#[test]
fn merges_match_the_vectors_from_either_side() {
    let cases = vectors("cases");
    assert_eq!(vectors("merges").len(), 3);
    for vector in vectors("merges") {
        let graph = graph_of(
            cases
                .iter()
                .find(|case| case["name"] == vector["case"])
                .unwrap(),
        );
        let weights = Weights::of(&graph);
        let [a, b] = [0, 1].map(|index| {
            let group = &vector["groups"][index];
            let Candidate { rank, capacity, .. } =
                weights.get(id(&group["controller"])).unwrap().candidate();
            Claim {
                rank,
                capacity,
                load: graph.load_of(ids(&group["members"])),
            }
        });
        let expected = match items(&vector["expected"]) {
            [merged] => Some(id(&merged["controller"])),
            _ => None,
        };
        assert_eq!(
            [merge(a, b), merge(b, a)],
            [expected; 2],
            "{}",
            vector["case"]
        );
    }
}

fn candidate(id: u16, weight: f64) -> Candidate {
    Candidate {
        rank: Rank::new(NodeId(id), 0, weight),
        load: 1.0,
        capacity: 10.0,
    }
}

fn finished(step: Step) -> (u16, Vec<u16>, Stop) {
    let Step::Finished(outcome) = step else {
        panic!("the walk went on: {step:?}")
    };
    (
        outcome.winner.id.0,
        outcome.members.iter().map(|id| id.0).collect(),
        outcome.stop,
    )
}

#[test]
fn fitness_beats_weight_and_weight_beats_the_lower_id() {
    let rank = |id, fitness, weight| Rank::new(NodeId(id), fitness, weight);
    assert!(rank(2, 1, 0.0) > rank(1, 0, 99.0));
    assert!(rank(2, 0, 2.0) > rank(1, 0, 1.0));
    assert!(rank(1, 0, 1.0) > rank(2, 0, 1.0 + 1e-12));
}

#[test]
fn a_step_is_repeated_around_a_neighbour_that_is_gone() {
    let [one, two, three, four] = [1, 2, 3, 4].map(|id| candidate(id, id.into()));
    let mut token = Token::start(one);
    assert_eq!(
        token.step(one, &[two.rank], Backtrack::Parent),
        Step::Forward(NodeId(2))
    );

    let around = [one.rank, three.rank, four.rank];
    assert_eq!(
        token.step(two, &around, Backtrack::Parent),
        Step::Forward(NodeId(4))
    );
    let sent = token.clone();
    assert_eq!(
        token.step(two, &around[..2], Backtrack::Parent),
        Step::Forward(NodeId(3))
    );
    assert_eq!(
        token.step(two, &around[..1], Backtrack::Parent),
        Step::Forward(NodeId(1))
    );
    assert_eq!(token, sent);

    assert_eq!(
        finished(token.step(one, &[two.rank], Backtrack::Parent)),
        (2, vec![1, 2], Stop::Exhausted)
    );
    assert_eq!(token.hops, 2);
}

#[test]
fn the_walk_finishes_where_the_parent_is_gone() {
    let [one, two, three] = [1, 2, 3].map(|id| candidate(id, id.into()));
    let mut token = Token::start(one);
    token.step(two, &[one.rank, three.rank], Backtrack::Parent);
    assert_eq!(
        token.step(three, &[one.rank, two.rank], Backtrack::Parent),
        Step::Forward(NodeId(2))
    );
    let step = token.step(three, &[one.rank], Backtrack::Parent);
    assert_eq!(finished(step), (3, vec![1, 2, 3], Stop::Exhausted));
}

#[test]
fn an_overloaded_initiator_is_its_own_master() {
    let overloaded = Candidate {
        load: 11.0,
        ..candidate(1, 1.0)
    };
    let step =
        Token::start(overloaded).step(overloaded, &[candidate(2, 2.0).rank], Backtrack::Parent);
    assert_eq!(finished(step), (1, vec![1], Stop::Capacity));
}

#[test]
fn the_fastest_of_parallel_links_counts_and_a_self_loop_does_not() {
    let mut graph = Graph::new();
    for id in [1, 2, 3].map(NodeId) {
        graph.add_node(Node {
            id,
            load: 1.0,
            capacity: 10.0,
            fitness: 0,
        });
    }
    for (a, b, delay) in [
        (1, 2, 3.0),
        (2, 1, 1.0),
        (1, 2, 2.0),
        (1, 1, 1.0),
        (1, 9, 1.0),
    ] {
        graph.add_link(NodeId(a), NodeId(b), delay);
    }
    assert_eq!(graph.neighbours(NodeId(1)), [NodeId(2)]);
    assert_eq!(graph.delays_from(NodeId(1))[&NodeId(2)], 1.0);
    assert_eq!(json!(graph.components()), json!([[1, 2], [3]]));

    let cut_off = Domain {
        master: NodeId(1),
        members: [1, 3].map(NodeId).into(),
    };
    assert!(Measures::of(&graph, &[cut_off]).t_max.is_infinite());
}

/// Nodes 1, 2 and so on, each a load, a capacity and a fitness.
fn build(nodes: &[(f64, f64, u32)], links: impl IntoIterator<Item = (u16, u16, f64)>) -> Graph {
    let mut graph = Graph::new();
    for (id, &(load, capacity, fitness)) in (1..).map(NodeId).zip(nodes) {
        graph.add_node(Node {
            id,
            load,
            capacity,
            fitness,
        });
    }
    for (a, b, delay) in links {
        graph.add_link(NodeId(a), NodeId(b), delay);
    }
    graph
}

fn pairs(count: usize) -> impl Iterator<Item = (u16, u16)> {
    (1..=count as u16).flat_map(|b| (1..b).map(move |a| (a, b)))
}

fn flat(nodes: &[(f64, f64, u32)]) -> Graph {
    build(nodes, pairs(nodes.len()).map(|(a, b)| (a, b, 1.0)))
}

#[test]
fn a_graph_counts_its_nodes_and_a_node_is_shown_by_its_number() {
    let (empty, three) = (Graph::new(), flat(&[(1.0, 9.0, 1); 3]));
    assert_eq!((empty.len(), empty.is_empty()), (0, true));
    assert_eq!((three.len(), three.is_empty()), (3, false));
    assert_eq!(NodeId(7).to_string(), "7");
}

#[test]
fn a_load_fits_to_the_billionth() {
    assert!(fits(0.1 + 0.2, 0.3));
    assert!(!fits(1.0 + 1e-9, 1.0));
}

#[test]
fn the_parameters_of_like_nodes_count_equally() {
    for count in 1..20 {
        for weight in Weights::of(&flat(&vec![(0.1, 25.0, 1); count])).iter() {
            assert_eq!(weight.shares, [1.0 / 3.0; 3], "{count} nodes");
        }
    }
}

#[test]
fn of_two_nodes_only_the_capacities_count() {
    let weights = Weights::of(&flat(&[(1.0, 20.0, 1), (5.0, 30.0, 1)]));
    let values: Vec<_> = weights.iter().map(|it| it.value).collect();
    assert_eq!(values, [20.0, 30.0]);
}

#[test]
fn nodes_with_one_neighbourhood_agree_on_its_load_to_the_last_bit() {
    let nodes: Vec<_> = (1..20).map(|it| (1.0 / f64::from(it), 25.0, 1)).collect();
    let weights = Weights::of(&flat(&nodes));
    let loads: BTreeSet<_> = weights.iter().map(|it| it.local_load.to_bits()).collect();
    assert_eq!(loads.len(), 1);
}

fn graphs(highest_load: f64) -> impl Strategy<Value = Graph> {
    let nodes = prop::collection::vec((0.0..highest_load, 20.0..30.0, 0..2_u32), 1..20);
    let links = prop::collection::vec((1..20_u16, 1..20_u16, 0.0..2.0), 0..50);
    (nodes, links).prop_map(|(nodes, links)| build(&nodes, links))
}

proptest! {
    #[test]
    fn with_capacity_to_spare_each_component_elects_its_best_node(graph in graphs(1.0)) {
        let weights = Weights::of(&graph);
        let mut domains = dcne(&graph, None, GATE_DIVISOR);
        domains.sort_by_key(|domain| domain.members.first().copied());
        let expected = graph.components().into_iter().map(|members| Domain {
            master: members.iter().copied().max_by_key(|&id| weights.rank(id)).unwrap(),
            members,
        });
        prop_assert_eq!(domains, expected.collect::<Vec<_>>());
    }

    #[test]
    fn each_walk_starts_from_weights_as_if_worked_out_afresh(graph in graphs(20.0)) {
        let mut lost = graph.clone();
        for domain in dcne(&graph, None, GATE_DIVISOR) {
            let mut weights = Weights::of(&lost);
            let starter = weights.start_order(GATE_DIVISOR)[0];
            let Walk { outcome, .. } = walk(&lost, &weights, starter, Backtrack::Parent).unwrap();
            prop_assert_eq!(&outcome.into_domain(), &domain);
            weights.remove(&mut lost, &domain.members);
            prop_assert_eq!(weights, Weights::of(&lost));
        }
        prop_assert!(lost.is_empty());
    }

    #[test]
    fn a_search_that_stops_early_finds_the_shortest_ways(
        graph in graphs(1.0),
        ids in prop::collection::btree_set((1..20_u16).prop_map(NodeId), 1..4),
    ) {
        let (delays, hops) = (graph.delays_from(NodeId(1)), graph.hops_from(NodeId(1)));
        let expected = ids.iter().map(|id| Some((*delays.get(id)?, f64::from(hops[id]))));
        prop_assert_eq!(graph.distances(NodeId(1), &ids), expected.collect::<Option<_>>());
    }

    #[test]
    fn under_any_load_each_node_is_in_one_connected_domain_that_fits(
        graph in prop_oneof![graphs(8.0), graphs(35.0)],
    ) {
        let mut served = Vec::new();
        for Domain { master, members } in dcne(&graph, Some(NodeId(1)), GATE_DIVISOR) {
            let capacity = graph.node(master).unwrap().capacity;
            prop_assert!(members.contains(&master));
            prop_assert!(members.len() == 1 || fits(graph.load_of(members.clone()), capacity));
            prop_assert_eq!(graph.induced(|id| members.contains(&id)).components().len(), 1);
            served.extend(members);
        }
        served.sort();
        prop_assert_eq!(served, graph.nodes().map(|node| node.id).collect::<Vec<_>>());
    }
}
