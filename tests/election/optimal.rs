//! The `optimal` election, and the brute force that it is measured against.

use greylag::election::{Election, best_master, brute_force, optimal};

use super::*;

fn line(nodes: &[(f64, f64, u32)]) -> Graph {
    build(nodes, (1..nodes.len() as u16).map(|it| (it, it + 1, 1.0)))
}

fn masters(graph: &Graph) -> Vec<u16> {
    optimal(graph).iter().map(|it| it.master.0).collect()
}

pub fn excess(graph: &Graph, domains: &[Domain]) -> f64 {
    let of = |Domain { master, members }: &Domain| {
        let load = graph.load_of(members.iter().copied());
        let capacity = graph.node(*master).unwrap().capacity;
        if fits(load, capacity) {
            0.0
        } else {
            load - capacity
        }
    };
    domains.iter().map(of).sum()
}

#[test]
fn brute_force_matches_the_vectors() {
    for case in vectors("cases") {
        let expected = &case["expected"];
        let optima = brute_force(&graph_of(&case), &ids(&expected["members"])).unwrap();
        for (name, (master, measures)) in [("tmax", optima.t_max), ("oavg", optima.o_avg)] {
            let optimum = &expected["optimum_over_members"][name];
            assert_eq!(master, id(&optimum["node"]), "{}", case["name"]);
            assert_close(&case, measures.t_max, &optimum["Tmax"]);
            assert_close(&case, measures.o_avg, &optimum["Oavg"]);
        }
    }
}

#[test]
fn brute_force_tries_those_that_can_carry_the_load_or_else_everyone() {
    let best = |capacity| {
        let graph = line(&[(1.0, capacity, 1), (1.0, 2.0, 1), (1.0, 2.0, 1)]);
        let optima = brute_force(&graph, &graph.components()[0]).unwrap();
        optima.t_max.0
    };
    assert_eq!([best(3.0), best(2.0)], [NodeId(1), NodeId(2)]);
}

#[test]
fn the_master_is_the_minimax_of_the_vectors() {
    for case in vectors("cases") {
        let (mut graph, expected) = (graph_of(&case), &case["expected"]);
        let members = ids(&expected["members"]);
        let group = graph.induced(|id| members.contains(&id));
        let domain = Domain {
            master: best_master(&group).unwrap(),
            members,
        };
        // The vectors break a tie by id alone, and Greylag by capacity first.
        let (measures, minimax) = (
            Measures::of(&graph, &[domain]),
            &expected["optimum_over_members"]["minimax"],
        );
        assert_close(&case, measures.t_max, &minimax["Tmax"]);
        assert_close(&case, measures.o_avg, &minimax["Oavg"]);

        for node in graph.clone().nodes() {
            graph.add_node(Node {
                capacity: 1e6,
                ..*node
            });
        }
        let initiator = id(&case["input"]["initiator"]);
        let domains = optimal(&graph);
        let domain = domains.iter().find(|it| it.members.contains(&initiator));
        let minimax = &expected["optimum_over_component_ignoring_capacity"]["minimax"];
        assert_eq!(
            domain.unwrap().master,
            id(&minimax["node"]),
            "{}",
            case["name"]
        );
    }
}

#[test]
fn only_one_connected_group_has_a_best_master() {
    assert_eq!(best_master(&Graph::new()), None);
    assert_eq!(best_master(&build(&[(1.0, 9.0, 1); 2], [])), None);
    assert_eq!(optimal(&Graph::new()), []);
}

#[test]
fn noise_does_not_decide_a_tie_but_capacity_and_then_id_do() {
    let mut random = fastrand::Rng::with_seed(1);
    for (load, domains) in [(0.0, 1), (1.0, 1), (4.0, 3)] {
        let mut nodes = [(load, 25.0, 1); 18];
        (nodes[6].1, nodes[9].1) = (26.0, 26.0);
        let exact = optimal(&flat(&nodes));
        assert_eq!(exact.len(), domains);
        assert!(exact.iter().any(|it| it.master == NodeId(7)));
        for _ in 0..20 {
            let noisy = nodes.map(|(l, c, fitness)| (l + random.f64() * 0.004, c, fitness));
            let links = pairs(18).map(|(a, b)| (a, b, 0.996 + random.f64() * 0.008));
            assert_eq!(optimal(&build(&noisy, links)), exact);
        }
    }
}

#[test]
fn a_trickle_of_packets_does_not_pull_the_master_to_the_edge() {
    let mut nodes = [(0.0, 25.0, 1); 7];
    nodes[0].0 = 0.01;
    assert_eq!(masters(&line(&nodes)), [4]);
}

#[test]
fn a_flat_network_is_split_evenly() {
    let domains = optimal(&flat(&[(1.0, 25.0, 1); 30]));
    let sizes: Vec<_> = domains.iter().map(|it| it.members.len()).collect();
    assert_eq!(sizes, [15, 15]);
}

#[test]
fn a_domain_is_added_when_only_a_far_node_could_carry_them_all() {
    let mut nodes = [(1.0, 8.0, 1); 11];
    nodes[5].1 = 20.0;
    assert_eq!(masters(&line(&nodes)), [6]);
    nodes.swap(5, 0);
    let domains = optimal(&line(&nodes));
    assert_eq!((domains.len(), excess(&line(&nodes), &domains)), (2, 0.0));
}

#[test]
fn a_third_domain_is_added_when_only_far_nodes_could_carry_two() {
    let mut nodes = [(1.0, 4.0, 1); 12];
    (nodes[2].1, nodes[9].1) = (6.0, 6.0);
    assert_eq!(masters(&line(&nodes)), [3, 10]);
    nodes.swap(2, 0);
    nodes.swap(9, 11);
    assert_eq!(masters(&line(&nodes)).len(), 3);
}

#[test]
fn a_master_is_filled_to_its_capacity_whatever_the_last_bit_of_the_sum() {
    assert_eq!(masters(&flat(&[(0.1, 0.3, 1); 3])), [1]);
    assert_eq!(masters(&flat(&[(0.1, 0.3, 1); 6])).len(), 2);
}

#[test]
fn the_fittest_node_that_can_carry_the_domain_leads_it() {
    let mut nodes = [(1.0, 20.0, 1); 5];
    nodes[0].2 = 2;
    assert_eq!(masters(&line(&nodes)), [1]);
    nodes[0].1 = 4.0;
    assert_eq!(masters(&line(&nodes)), [3]);
}

#[test]
fn an_unfit_node_leads_only_to_lessen_an_overload() {
    let with = |capacity| flat(&[(2.0, capacity, 1), (2.0, capacity, 1), (2.0, 9.0, 0)]);
    assert_eq!(masters(&with(6.0)), [1]);
    assert_eq!(masters(&with(4.0)), [1, 2]);
    assert_eq!(masters(&with(2.0)), [3]);
}

#[test]
fn an_unfit_node_is_not_given_more_just_to_save_a_domain() {
    let nodes = [
        (8.0, 13.0, 1),
        (1.0, 7.0, 1),
        (8.0, 8.0, 1),
        (11.0, 21.0, 0),
    ];
    let star = build(&nodes, [(2, 1, 7.0), (2, 3, 7.0), (2, 4, 1.0)]);
    assert_eq!(masters(&star), [1, 4, 3]);
}

#[test]
fn an_overload_too_small_to_survive_rounding_is_still_avoided() {
    let graph = line(&[(4.0004, 5.0, 1), (0.0, 6.0, 1), (4.0004, 4.0, 1)]);
    assert_eq!(excess(&graph, &optimal(&graph)), 0.0);
}

#[test]
fn a_switch_that_nobody_can_carry_overloads_one_master_and_splits_no_further() {
    let mut nodes = [(1.0, 25.0, 1); 12];
    nodes[4].0 = 100.0;
    let domains = optimal(&flat(&nodes));
    assert_eq!((domains.len(), excess(&flat(&nodes), &domains)), (2, 75.0));
}

#[test]
fn with_too_little_capacity_in_all_every_controller_is_used() {
    assert_eq!(masters(&flat(&[(30.0, 25.0, 1); 4])), [1, 2, 3, 4]);
    assert_eq!(masters(&flat(&[(30.0, 0.0, 1); 4])), [1]);
}

#[test]
fn elections_are_known_by_name() {
    for election in Election::ALL {
        assert_eq!(election.to_string().parse(), Ok(election));
    }
    let error = "raft".parse::<Election>().unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"expected "optimal" or "dcne", not "raft""#
    );
}

#[test]
fn optimal_elects_the_best_placed_node_and_dcne_the_heaviest() {
    let graph = line(&[(0.0, 90.0, 1), (0.0, 20.0, 1), (0.0, 20.0, 1)]);
    let master = |election: Election| election.run(&graph)[0].master.0;
    assert_eq!([Election::Optimal, Election::Dcne].map(master), [2, 1]);
}

/// From idle to hopeless, with ties, zeros and unfit nodes.
fn any_graph() -> impl Strategy<Value = Graph> {
    let loads = prop::sample::select(&[0.0, 1.0, 4.0, 12.0, 20.0, 60.0][..]);
    let capacities = prop::sample::select(&[0.0, 20.0][..]);
    (loads, capacities, 1..40_u16).prop_flat_map(|(load, least, count)| {
        let share = prop_oneof![1 => Just(0.0), 1 => Just(1.0), 4 => 0.0..1.0];
        let capacity = prop_oneof![1 => Just(least), 4 => least..30.0];
        let node = (share.prop_map(move |it| it * load), capacity, 0..3_u32);
        let link = (
            1..=count,
            1..=count,
            prop_oneof![Just(0.0), Just(1.0), 0.0..2.0],
        );
        let nodes = prop::collection::vec(node, usize::from(count));
        let links = prop::collection::vec(link, 0..usize::from(count) * 5);
        (nodes, links).prop_map(|(nodes, links)| build(&nodes, links))
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn each_node_is_in_one_connected_domain_under_its_fittest_able_member(graph in any_graph()) {
        let mut served = Vec::new();
        for Domain { master, members } in optimal(&graph) {
            let own = graph.induced(|id| members.contains(&id));
            prop_assert_eq!(own.components().len(), 1);
            let (master, load) = (own.node(master).unwrap(), own.load_of(members.clone()));
            for able in own.nodes().filter(|it| fits(load, it.capacity)) {
                prop_assert!(fits(load, master.capacity) && master.fitness >= able.fitness);
            }
            served.extend(members);
        }
        served.sort();
        prop_assert_eq!(served, graph.nodes().map(|node| node.id).collect::<Vec<_>>());
    }

    #[test]
    fn nobody_is_overloaded_if_each_node_can_carry_itself(mut graph in any_graph()) {
        for node in graph.clone().nodes() {
            graph.add_node(Node { load: node.load.min(node.capacity), ..*node });
        }
        prop_assert_eq!(excess(&graph, &optimal(&graph)), 0.0);
    }

    #[test]
    fn an_overloaded_domain_elected_again_stays_as_it_is(graph in any_graph()) {
        for domain in optimal(&graph) {
            let (own, alone) = (graph.induced(|id| domain.members.contains(&id)), [domain]);
            if excess(&own, &alone) > 0.0 {
                prop_assert_eq!(optimal(&own), alone);
            }
        }
    }

    #[test]
    fn the_order_in_which_the_graph_was_learnt_does_not_matter(graph in any_graph(), seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut nodes, mut links) = (Vec::from_iter(graph.nodes()), Vec::from_iter(graph.links()));
        random.shuffle(&mut nodes);
        random.shuffle(&mut links);
        let mut shuffled = Graph::new();
        nodes.into_iter().for_each(|node| shuffled.add_node(*node));
        links.into_iter().for_each(|(a, b, delay)| shuffled.add_link(b, a, delay));
        prop_assert_eq!(optimal(&shuffled), optimal(&graph));
    }
}
