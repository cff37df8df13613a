//! `greylag elect`, `init` and `check`, and the reading of files, run as a user runs them.

mod support;

use std::fs;
use std::io::pipe;
use std::process::{Command, Output};

use serde_json::{Value, json};
use support::files::from_powershell;

fn greylag(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_greylag"));
    command.args(args).env("RUST_BACKTRACE", "1");
    command
}

/// Runs a command in a directory whose file `input` holds `text`.
fn run_on(text: impl AsRef<[u8]>, args: &[&str]) -> Output {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("input"), text).unwrap();
    greylag(args).current_dir(&directory).output().unwrap()
}

#[track_caller]
fn printed(output: Output) -> String {
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_one_error(output: Output, expected: &str) {
    let error = String::from_utf8(output.stderr).unwrap();
    assert_eq!(
        (output.status.code(), output.stdout.len()),
        (Some(1), 0),
        "{error}"
    );
    assert_eq!(error.lines().count(), 1, "{error}");
    assert!(
        error.starts_with("error: ") && error.contains(expected),
        "{error}"
    );
}

fn elect(text: &str) -> Value {
    serde_json::from_str(&printed(run_on(
        text,
        &["elect", "input", "--election", "dcne", "--json"],
    )))
    .unwrap()
}

const PAIR: &str = r#"{"nodes": [{"id": 1, "l": 0.5, "C": 20}, {"id": 2, "l": 1.5, "C": 30}],
                       "links": [{"a": 1, "b": 2, "delay": 0.75}]}"#;

#[test]
fn elect_reproduces_the_vectors_and_covers_every_node() {
    let vectors: Value = serde_json::from_str(include_str!("election-vectors.json")).unwrap();
    let mut measured = 0;
    for case in vectors["cases"].as_array().unwrap() {
        let (name, repaired) = (&case["name"], &case["other_readings"]["parent_backtrack"]);
        let report = elect(&case["input"].to_string());
        let domains = report["domains"].as_array().unwrap();
        assert_eq!(
            domains[0],
            json!({"master": repaired["winner"], "members": repaired["members"]}),
            "{name}"
        );

        let members = domains
            .iter()
            .flat_map(|domain| domain["members"].as_array().unwrap());
        let mut served: Vec<_> = members.map(Value::as_u64).collect();
        let nodes = case["input"]["nodes"].as_array().unwrap();
        let mut listed: Vec<_> = nodes.iter().map(|node| node["id"].as_u64()).collect();
        served.sort();
        listed.sort();
        assert_eq!(served, listed, "{name}");

        // The vectors measure the published walk's one domain.
        if domains.len() == 1 && repaired["members"] == case["expected"]["members"] {
            measured += 1;
            for key in ["Tmax", "Oavg"] {
                let error = report[key].as_f64().unwrap() - case["expected"][key].as_f64().unwrap();
                assert!(error.abs() <= 1e-9, "{name}: {key}");
            }
        }
    }
    assert_eq!(measured, 10);
}

#[test]
fn elect_measures_each_follower_against_its_own_master() {
    let report = elect(
        r#"{"nodes": [{"id": 1, "l": 1, "C": 20}, {"id": 2, "l": 1, "C": 30},
                      {"id": 3, "l": 1, "C": 25}, {"id": 4, "l": 4, "C": 20}],
            "links": [{"a": 1, "b": 2, "delay": 1}, {"a": 3, "b": 4, "delay": 3}]}"#,
    );
    let domains = json!([{"master": 2, "members": [1, 2]}, {"master": 3, "members": [3, 4]}]);
    assert_eq!(
        report,
        json!({"domains": domains, "Tmax": 5.0, "Oavg": 2.5})
    );
}

#[test]
fn elect_prints_a_table() {
    assert_eq!(
        printed(run_on(PAIR, &["elect", "input"])),
        "MASTER  LOAD   CAPACITY  MEMBERS\n\
         2       2.000  30.000    1 2\n\n\
         Tmax 1.500 ms\nOavg 0.500 packet-hops/ms\n"
    );
}

#[test]
fn elect_places_the_master_best_unless_told_to_walk() {
    let line = r#"{"nodes": [{"id": 1, "l": 1, "C": 90}, {"id": 2, "l": 1, "C": 20},
                             {"id": 3, "l": 1, "C": 20}],
                   "links": [{"a": 1, "b": 2, "delay": 1}, {"a": 2, "b": 3, "delay": 1}]}"#;
    assert_eq!(elect(line)["domains"][0]["master"], 1);
    for choice in [&[][..], &["--election", "optimal"]] {
        let args = [&["elect", "input", "--json"], choice].concat();
        let report: Value = serde_json::from_str(&printed(run_on(line, &args))).unwrap();
        let domains = json!([{"master": 2, "members": [1, 2, 3]}]);
        assert_eq!(
            report,
            json!({"domains": domains, "Tmax": 2.0, "Oavg": 1.0})
        );
    }
}

#[test]
fn elect_reads_an_id_written_with_a_point() {
    assert_eq!(elect(&PAIR.replace(": 1,", ": 1.0,")), elect(PAIR));
}

#[test]
fn elect_names_what_is_wrong() {
    for (right, wrong, error) in [
        (r#""id": 2"#, r#""id": 1"#, "input: node 1 is listed twice"),
        (r#""b": 2"#, r#""b": 7"#, "link 1-7: there is no node 7"),
        (
            "1.5",
            "-1.5",
            "node 2: l: expected a number from 0 to 1e9, not -1.5",
        ),
        ("1.5", "NaN", "node 2: l: expected a number"),
        ("30", "Infinity", "node 2: C: expected a number"),
        ("30", "null", "node 2: C: expected a number"),
        ("0.75", "-1", "link 1-2: delay: expected a number"),
        (
            r#""links""#,
            r#""initiator": 5, "links""#,
            "initiator: there is no node 5",
        ),
        (
            r#""links""#,
            r#""k": 0, "links""#,
            "k: expected a number above 0",
        ),
        (r#""links""#, r#""edges""#, "unknown field `edges`"),
        (PAIR, r#"{"nodes": []}"#, "there are no nodes"),
        (PAIR, "", "it is empty"),
        ("]}", "", "not valid JSON"),
        ("30", "1e999", "node 2: C: expected a number"),
        (r#""id": 2"#, r#""id": 70000"#, "from 0 to 65535, not 70000"),
    ] {
        assert_one_error(
            run_on(PAIR.replace(right, wrong), &["elect", "input"]),
            error,
        );
    }
    assert_one_error(
        run_on("", &["elect", "absent.json"]),
        "absent.json: No such file",
    );
}

#[test]
fn elect_bounds_its_work() {
    let nodes: Vec<_> = (0..=20_000)
        .map(|id| json!({"id": id, "l": 1, "C": 1}))
        .collect();
    let many = json!({ "nodes": nodes }).to_string();
    assert_one_error(
        run_on(&many, &["elect", "input"]),
        "it has 20001 nodes, and the optimal election takes up to 20000",
    );
    assert_eq!(elect(&many)["domains"].as_array().unwrap().len(), 20_001);

    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    assert_one_error(
        run_on(PAIR.replace("1.5", &deep), &["elect", "input"]),
        &format!(
            "node 2: l: expected a number from 0 to 1e9, not {}\n",
            &deep[..60]
        ),
    );
}

const GRAPHML: &str = r#"<graphml>
<graph><node id="Zürich"/></graph></graphml>"#;

/// Each kind of file: a sample, its limit, and a command that takes it as its last argument.
const KINDS: [(&str, &str, &[&str]); 4] = [
    (include_str!("../configs/fleet.toml"), "1 MiB", &["check"]),
    (PAIR, "64 MiB", &["elect"]),
    (GRAPHML, "32 MiB", &["sim", "--duration=1s", "--topology"]),
    (
        include_str!("../configs/relay.ns2"),
        "64 MiB",
        &["sim", "--duration=1s", "--print-links", "--trace"],
    ),
];

#[test]
fn a_file_saved_on_windows_gives_the_same_result() {
    for (text, _, command) in KINDS {
        let result = |bytes: Vec<u8>| printed(run_on(bytes, &[command, &["input"]].concat()));
        let clean = result(text.into());
        let from_notepad = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(result(from_notepad.into()), clean);
        assert_eq!(result(from_powershell(text)), clean);
    }
}

#[test]
fn a_file_that_cannot_be_read_is_refused_with_the_cause() {
    for (text, limit, command) in KINDS {
        let run = |bytes: &[u8], path| run_on(bytes, &[command, &[path]].concat());
        assert_one_error(run(b"", "/dev/zero"), &format!("larger than {limit}"));
        assert_one_error(run(b"", "."), "Is a directory");
        assert_one_error(run(b"\x1f\x8b\x08\0", "input"), "line 1: this is not UTF-8");
        assert_one_error(run(&from_powershell(text)[2..], "input"), "not UTF-8");
        assert_one_error(
            run(text.replace('"', "”").as_bytes(), "input"),
            "curly quotes",
        );
    }
}

#[test]
fn what_init_prints_passes_check() {
    for nodes in ["1", "2", "17", "1000"] {
        let file = printed(greylag(&["init", "--nodes", nodes]).output().unwrap());
        let summary = printed(run_on(&file, &["check", "input"]));
        assert!(
            summary.starts_with(&format!("input is valid: {nodes} node")),
            "{summary}"
        );
    }
    for nodes in ["0", "1001"] {
        assert_eq!(
            greylag(&["init", "--nodes", nodes])
                .output()
                .unwrap()
                .status
                .code(),
            Some(2)
        );
    }
}

#[test]
fn check_shows_the_fleet_with_inits_suggestions_taken() {
    let mut file = printed(greylag(&["init", "--nodes", "3"]).output().unwrap());
    for key in ["capacity", "dial", "neighbours"] {
        file = file.replace(&format!("# {key} ="), &format!("{key} ="));
    }
    assert_eq!(
        printed(run_on(&file, &["check", "input"])),
        "input is valid: 3 nodes, optimal election, no key (loopback only).
A master is lost after 3 x 30ms without an echo.

NODE  SWITCH            OPENFLOW        PEER            HTTP            DIAL            CAPACITY  NEIGHBOURS
1     0000000000000001  127.0.0.1:6701  127.0.0.1:7701  127.0.0.1:9701  127.0.0.1:5701  25000/s   2
2     0000000000000002  127.0.0.1:6702  127.0.0.1:7702  127.0.0.1:9702  -               auto      all
3     0000000000000003  127.0.0.1:6703  127.0.0.1:7703  127.0.0.1:9703  -               auto      2
"
    );
}

#[test]
fn check_gives_one_error_with_its_line() {
    assert_one_error(
        run_on(
            "[cluster]\necho_intervall = \"30ms\"\n",
            &["check", "input"],
        ),
        "input: line 2: unknown key `echo_intervall` under [cluster]; the nearest is `echo_interval`",
    );
    assert_one_error(
        run_on("", &["check", "absent.toml"]),
        "cannot read absent.toml: No such file",
    );
}

#[test]
fn a_reader_that_leaves_early_is_no_error() {
    let (reader, writer) = pipe().unwrap();
    drop(reader);
    assert_eq!(
        printed(
            greylag(&["init", "--nodes", "1000"])
                .stdout(writer)
                .output()
                .unwrap()
        ),
        ""
    );
}
