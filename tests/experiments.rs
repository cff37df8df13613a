//! The experiments, and the targets that `optimal` is held to in them.

use std::fs;
use std::process::{Command, Output};

use greylag::lab::experiments::{Experiment, Sheet};
use indicatif::ProgressBar;

/// Not the seed of the manual's figures, nor one that the search was tried on.
const SEED: u64 = 2;

fn sheets(experiment: Experiment, runs: u32) -> Vec<Sheet> {
    experiment.run(SEED, runs, &ProgressBar::hidden()).unwrap()
}

fn greylag(args: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_greylag"));
    command.arg("experiment").args(args).output().unwrap()
}

#[test]
fn optimal_places_the_master_within_two_and_a_half_percent_of_brute_force() {
    let sheet = &sheets(Experiment::Placement, 200)[0];
    assert_eq!(sheet.points(), [15, 18, 25, 35]);
    for nodes in sheet.points() {
        let value = |method, label| sheet.value(nodes, method, label).unwrap();
        for (mean, over) in [
            ("Tmax ms", "Tmax % over best"),
            ("Oavg", "Oavg % over best"),
        ] {
            assert!(value("optimal", mean) <= 1.025 * value("brute force", mean));
            assert!(
                (0.0..=2.5).contains(&value("optimal", over)),
                "{nodes}: {over}"
            );
            assert!(
                value("optimal", over) < value("dcne", over),
                "{nodes}: {over}"
            );
        }
    }
}

#[test]
fn a_hundred_nodes_are_split_into_few_compact_domains_that_fit() {
    let sheet = &sheets(Experiment::Split, 200)[0];
    let value = |method, label| sheet.value(100, method, label).unwrap();
    let domains = value("optimal", "Domains");
    let bound = value("lower bound", "Domains");
    assert!(
        domains <= 4.07 && (bound..=bound + 0.08).contains(&domains),
        "{domains}, {bound}"
    );
    assert!(value("optimal", "Tmax ms") <= 2.2);
    assert!(value("optimal", "Fullest master %") <= 100.0 + 1e-6);
}

#[test]
fn a_backup_chosen_in_advance_starts_as_good_as_optimal_and_goes_stale() {
    let sheet = &sheets(Experiment::Moving, 30)[1];
    let t_max = |time, method| sheet.value(time, method, "Tmax ms").unwrap();
    assert!(t_max(0, "backup") < 1.02 * t_max(0, "optimal"));
    assert!(t_max(120, "backup") > 1.2 * t_max(120, "optimal"));
}

#[test]
fn only_the_published_walk_leaves_lost_nodes_without_a_master() {
    let sheet = &sheets(Experiment::LostNodes, 30)[0];
    let masterless = |method| sheet.value(15, method, "Masterless %").unwrap();
    assert!(masterless("dcne published") > 0.0);
    assert_eq!(
        [masterless("dcne repaired"), masterless("optimal")],
        [0.0; 2]
    );
}

#[test]
fn a_seed_fixes_the_table_and_the_files() {
    let run = |seed| {
        let folder = tempfile::tempdir().unwrap();
        let out = folder.path().join("new");
        let output = greylag(&[
            "placement",
            "--runs",
            "3",
            "--seed",
            seed,
            "--out",
            out.to_str().unwrap(),
        ]);
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
        let read = |name| fs::read_to_string(out.join(name)).unwrap();
        [
            String::from_utf8(output.stdout).unwrap(),
            read("placement.csv"),
            read("placement.svg"),
        ]
    };
    let first @ [table, csv, svg] = &run("5");
    assert_eq!(first, &run("5"));
    assert_ne!(csv, &run("6")[1]);

    assert!(table.contains("(seed 5, 3 runs)"), "{table}");
    assert!(csv.starts_with("Nodes,Method,Tmax ms,Oavg,"), "{csv}");
    assert_eq!(csv.lines().count(), 1 + 4 * 4);
    let chart = roxmltree::Document::parse(svg).unwrap();
    let mut texts = chart.descendants().filter_map(|it| it.text());
    assert!(texts.any(|it| it.trim() == "brute force"));
}

#[test]
fn a_folder_that_cannot_be_made_is_named_before_anything_runs() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    let output = greylag(&["placement", "--out", path]);
    assert!(!output.status.success() && output.stdout.is_empty());
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(
        error.starts_with(&format!("error: cannot make {path}")),
        "{error}"
    );
}

#[test]
fn in_the_simulator_optimal_elects_sooner_than_the_walk() {
    for sheet in sheets(Experiment::Failover, 1) {
        for nodes in sheet.points() {
            let took = |method| sheet.value(nodes, method, "Election ms").unwrap();
            assert!(took("optimal kill") < took("dcne kill"), "{}", sheet.name);
        }
    }
}
