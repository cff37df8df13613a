//! `greylag sim`, run as a user runs it.

mod support;

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value, json};
use support::test_data;

const ELECTIONS: [&str; 2] = ["optimal", "dcne"];

/// A ring of three, with a parallel edge, a self-loop, a repeated label, a node with no
/// coordinates, and besides a node with no link.
const UNTIDY_GRAPHML: &str = r#"<graphml>
  <key id="n" for="node" attr.name="label"/>
  <key id="y" for="node" attr.name="Latitude"/><key id="x" for="node" attr.name="Longitude"/>
  <graph>
    <node id="a"><data key="n">Port</data><data key="y">0</data><data key="x">0</data></node>
    <node id="b"><data key="n">Port</data><data key="y">0</data><data key="x">1</data></node>
    <node id="c"/><node id="island"/>
    <edge source="a" target="b"/><edge source="b" target="a"/><edge source="b" target="c"/>
    <edge source="c" target="a"/><edge source="c" target="c"/>
  </graph>
</graphml>"#;

/// The third node is out of range from 7 s to 23 s. The first two stand on one spot.
const OUT_AND_BACK: &str = r#"
$node_(0) set X_ 0; $node_(0) set Y_ 0
$node_(1) set X_ 0; $node_(1) set Y_ 0
$node_(2) set X_ 150; $node_(2) set Y_ 0
$ns_ at 5 "$node_(2) setdest 650 0 50"
$ns_ at 15 "$node_(2) setdest 150 0 50""#;

/// Runs a command line, as a shell would split it.
fn shell(line: &str) -> Output {
    let words = shlex::split(line).expect("the line's quotes are closed");
    assert_eq!(words[0], "greylag");
    let mut command = Command::new(env!("CARGO_BIN_EXE_greylag"));
    command.args(&words[1..]).env_remove("RUST_LOG");
    command.output().unwrap()
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

fn printed(options: &str) -> String {
    let output = shell(&format!("greylag sim {options}"));
    assert!(output.status.success(), "{}", text(&output.stderr));
    text(&output.stdout).to_owned()
}

fn report(options: &str) -> Value {
    serde_json::from_str(&printed(&format!("{options} --json"))).unwrap()
}

fn quoted(path: &Path) -> String {
    shlex::try_quote(path.to_str().unwrap()).unwrap().into()
}

fn with_file<T>(contents: &str, run: impl FnOnce(String) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a sample");
    fs::write(&path, contents).unwrap();
    run(quoted(&path))
}

fn events<'a>(report: &'a Value, kind: &str) -> Vec<&'a Value> {
    let timeline = report["timeline"].as_array().unwrap().iter();
    timeline.filter(|it| it["event"] == kind).collect()
}

/// The members of each domain at a time, in order.
fn domains_at(report: &Value, seconds: f64) -> Value {
    let mut earlier = events(report, "masters");
    earlier.retain(|it| it["at_s"].as_f64().unwrap() <= seconds);
    let domains = earlier.last().unwrap()["domains"].as_array().unwrap();
    let mut members: Vec<_> = domains.iter().map(|it| it["members"].clone()).collect();
    members.sort_by_key(|it| it[0].as_u64());
    members.into()
}

#[test]
fn a_seed_fixes_every_byte_of_a_scenario_and_its_logs() {
    let run = |seed| {
        shell(&format!(
            "greylag sim --waypoint --duration 12s --loss 2% --duplication 2% --jitter 1ms \
             --drift 0.1% --kill-master-every 5s --log --seed {seed}"
        ))
    };
    let first = run(1);
    assert!(first.status.success(), "{}", text(&first.stdout));
    assert!(text(&first.stderr).contains("node{id=1 at="));
    assert_eq!(first, run(1));
    assert_ne!(first.stdout, run(2).stdout);
}

#[test]
fn a_seed_fixes_the_random_faults_however_many_run_at_once() {
    let summary = printed("faults --seed 3 --runs 6 --jobs 1");
    assert!(summary.contains("6 runs from seed 3"), "{summary}");
    assert_eq!(summary, printed("faults --seed 3 --runs 6 --jobs 3"));

    let logs = |seed| {
        let output = shell(&format!("greylag sim faults --log --seed {seed}"));
        let (logs, _speed) = text(&output.stderr).split_once("Took ").unwrap();
        logs.to_owned()
    };
    assert_eq!(logs(3), logs(3));
    assert_ne!(logs(3), logs(4));
}

#[test]
fn a_run_among_many_is_the_same_by_itself() {
    let seconds = |options: &str| -> u64 {
        let summary = printed(&format!("faults --election dcne {options}"));
        assert!(!summary.contains("optimal"), "{summary}");
        let (before, _) = summary.split_once(" simulated seconds").unwrap();
        before.rsplit(' ').next().unwrap().parse().unwrap()
    };
    let alone = (5..8).map(|seed| seconds(&format!("--seed {seed} --runs 1")));
    let rounding = alone.sum::<u64>().abs_diff(seconds("--seed 5 --runs 3"));
    assert!(rounding <= 2, "{rounding}");
}

#[test]
fn a_breach_prints_a_command_that_replays_it() {
    // No fleet keeps its promises when nothing gets through.
    let failed = with_file(UNTIDY_GRAPHML, |file| {
        let line = format!("greylag sim --topology {file} --loss 100% --duration 2s");
        let failed = shell(&line);
        let (_, replay) = text(&failed.stderr).split_once("replay: ").unwrap();
        assert_eq!(shell(replay), failed);
        failed
    });
    assert_eq!(failed.status.code(), Some(1));
    assert!(text(&failed.stderr).contains("\"always a master\" broke at"));
}

#[test]
fn each_killed_master_is_replaced_and_no_running_flow_notices() {
    for election in ELECTIONS {
        let report = report(&format!(
            "--kill-master-every 4s --duration 13s --election {election}"
        ));
        let failovers = events(&report, "failover");
        let times = failovers
            .iter()
            .map(|it| it["at_s"].as_f64().unwrap() as u64);
        assert_eq!(times.collect::<Vec<_>>(), [4, 8, 12], "{election}");
        assert!(failovers.iter().all(|it| it["cause"] == "gone"));
        let flows = &report["delivery"]["running_flows"];
        assert!(flows["sent"].as_u64().unwrap() > 3000);
        assert_eq!(flows["sent"], flows["delivered"]);
    }
}

#[test]
fn a_partition_has_a_master_on_each_side_until_it_heals() {
    let report = report("--nodes 5 --duration 15s --fault 3s:partition:1,2 --fault 8s:heal");
    assert_eq!(domains_at(&report, 7.0), json!([[1, 2], [3, 4, 5]]));
    assert_eq!(domains_at(&report, 15.0), json!([[1, 2, 3, 4, 5]]));
}

#[test]
fn placement_is_measured_as_the_paper_defines_it() {
    // The middle of five in a line has followers 1, 1, 2 and 2 links of 1 ms away.
    let report = report("--nodes 5 --shape line --load 10 --duration 30s");
    let last = report["placement"].as_array().unwrap().last().unwrap();
    assert_eq!([&last["Tmax"], &last["Oavg"]], [3.5, 15.0]);
}

#[test]
fn load_beyond_one_nodes_capacity_makes_more_domains() {
    let report = report("--nodes 6 --load 100 --capacity 400 --duration 20s");
    assert!(domains_at(&report, 20.0).as_array().unwrap().len() >= 2);
}

#[test]
fn neither_loss_nor_a_flapping_follower_changes_a_master() {
    for election in ELECTIONS {
        for control in ["flat", "mesh"] {
            for trouble in [
                "--loss 10% --duration 2m",
                "--fault 3s:flap:follower,neighbour:150ms --duration 20s",
            ] {
                let options = format!("--election {election} --control {control} {trouble}");
                let report = report(&options);
                assert_eq!(report["master_changes"], 0, "{options}");
                assert!(!report.to_string().contains("skipped"), "{options}");
            }
        }
    }
}

#[test]
fn a_slowly_flapping_link_moves_only_a_switch_that_the_master_cannot_reach() {
    // A mesh has a way round the link. On a management network the follower must take its own switch.
    for (control, fewest_kept) in [("mesh", 7), ("flat", 6)] {
        let report = report(&format!(
            "--control {control} --fault 3s:flap:master,neighbour:2s --duration 20s"
        ));
        let entries = events(&report, "masters");
        let master = &entries[0]["domains"][0]["master"];
        let kept = entries.iter().map(|entry| {
            let mut domains = entry["domains"].as_array().unwrap().iter();
            let domain = domains.find(|it| &it["master"] == master);
            domain.map_or(0, |it| it["members"].as_array().unwrap().len())
        });
        assert_eq!(kept.min(), Some(fewest_kept), "{control}");
    }
}

#[test]
fn a_node_that_flies_out_of_range_leads_itself_until_it_returns() {
    let report = with_file(OUT_AND_BACK, |file| {
        report(&format!("--trace {file} --duration 30s"))
    });
    let together = json!([[1, 2, 3]]);
    assert_eq!(domains_at(&report, 6.9), together);
    assert_eq!(domains_at(&report, 8.0), json!([[1, 2], [3]]));
    assert_eq!(domains_at(&report, 22.9), json!([[1, 2], [3]]));
    assert_eq!(domains_at(&report, 30.0), together);
}

#[test]
fn an_untidy_topology_has_a_master_for_each_island() {
    let report = with_file(UNTIDY_GRAPHML, |file| {
        report(&format!("--topology {file} --duration 5s"))
    });
    assert_eq!(report["nodes"], json!(["Port", "Port (b)", "c", "island"]));
    assert_eq!(report["links"], 3);
    assert_eq!(domains_at(&report, 5.0), json!([[1, 2, 3], [4]]));
    let broadcasts = &report["delivery"]["broadcasts"];
    assert_eq!(broadcasts["sent"], broadcasts["delivered"]);
}

#[test]
fn a_single_node_is_its_own_master_and_has_no_follower_to_break() {
    let summary = printed("--nodes 1 --duration 5s --fault 2s:kill:follower");
    assert!(summary.contains("node 1 has 1 switch,"), "{summary}");
    assert!(summary.contains("skipped a fault"), "{summary}");
}

#[test]
fn a_wrong_option_is_refused_with_its_reason() {
    for (options, expected) in [
        ("--nodes 0", "1..=500"),
        ("--loss 10", "from 0% to 100%"),
        ("--load 20..5", "LOW..HIGH"),
        ("--range 5km", "--range needs --waypoint"),
        ("--waypoint --shape line", "cannot be used with"),
        ("--shape geometric --range 1m", "raise the range"),
        ("--trace no-such-file", "no-such-file: "),
        ("--fault 1s:smash:1", "there is no action \"smash\""),
        ("--fault 1s:kill", "kill takes nodes"),
        ("--fault 1s:kill:8", "there is no node 8"),
        ("--fault 1s:cut:1", "two ends of a link"),
        ("--fault 1s:cut:1,3", "nodes 1 and 3 have no link"),
        ("--fault 1s:stall:1", "stall needs a time"),
        ("--fault 2m:heal", "never comes"),
        ("faults --log --runs 2", "--log shows one run"),
    ] {
        let output = shell(&format!("greylag sim {options}"));
        let error = text(&output.stderr);
        assert!(
            !output.status.success() && error.contains(expected),
            "{error}"
        );
    }
}

#[test]
fn other_peoples_topologies_and_traces_run_as_they_are() {
    for (folder, option) in [("topologies", "--topology"), ("mobility", "--trace")] {
        let Some(folder) = test_data(folder) else {
            return;
        };
        for entry in fs::read_dir(folder).unwrap() {
            let file = quoted(&entry.unwrap().path());
            let report = report(&format!("{option} {file} --duration 4s --load 0"));
            let domains = domains_at(&report, f64::INFINITY);
            let count = |list: &Value| list.as_array().unwrap().len();
            assert_eq!(count(&domains[0]), count(&report["nodes"]), "{file}");
        }
    }
}

#[test]
fn moving_radios_keep_the_promises_and_a_slower_hail_costs_less() {
    let hails = ["30ms", "300ms"].map(|interval| {
        let report = report(&format!(
            "--control radio --waypoint --nodes 10 --speed 600 --duration 30s --loss 2% \
             --fault 12s:partition:master:6s --echo-interval {interval}"
        ));
        let pairs = &report["delivery"]["random_pairs"];
        assert!(pairs["delivered"].as_f64().unwrap() > 0.9 * pairs["sent"].as_f64().unwrap());
        report["link_bytes_per_s"]["mean"]["hails"]
            .as_f64()
            .unwrap()
    });
    assert!((8.0..12.0).contains(&(hails[0] / hails[1])), "{hails:?}");
}

#[test]
fn the_links_of_each_step_can_be_printed_for_a_lab() {
    let trace = "$node_(0) set X_ 0\n$node_(0) set Y_ 0\n$node_(1) set X_ 240\n$node_(1) set Y_ 0\n\
                 $ns_ at 0 \"$node_(1) setdest 500 0 20\"\n";
    let text = with_file(trace, |file| {
        printed(&format!("--trace {file} --duration 1s --print-links"))
    });
    let steps: Vec<Value> = text
        .lines()
        .map(|it| serde_json::from_str(it).unwrap())
        .collect();
    let links: Vec<_> = steps
        .iter()
        .map(|it| it["links"].as_array().unwrap().len())
        .collect();
    assert_eq!(links, [1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0]);
    assert_eq!(steps[10]["positions"][1][0], 260.0);
}
