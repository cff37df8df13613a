//! What the manual shows must be true of the program.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::error::ErrorKind;

const GREYLAG: &str = env!("CARGO_BIN_EXE_greylag");

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(root().join("docs"))
        .unwrap()
        .map(|it| it.unwrap().path());
    let paths = docs.filter(|it| it.extension().is_some_and(|it| it == "md"));
    let paths = paths.chain(["README.md", "proto/README.md"].map(|it| root().join(it)));
    paths
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

#[test]
fn the_apis_description_is_the_one_that_the_code_makes() {
    let (path, made) = (
        root().join("proto/openapi.json"),
        greylag::daemon::http::description(),
    );
    if std::env::var_os("GREYLAG_BLESS").is_some() {
        fs::write(&path, &made).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == made,
        "run this test with GREYLAG_BLESS=1"
    );
}

#[test]
fn every_command_that_is_shown_is_one_that_exists() {
    let mut count = 0;
    for (path, text) in pages() {
        let blocks = text
            .split("```sh\n")
            .skip(1)
            .map(|it| it.split("```").next().unwrap().replace("\\\n", " "));
        for line in blocks.collect::<String>().lines() {
            let words = shlex::split(line).unwrap_or_default();
            let words = words
                .iter()
                .skip_while(|it| *it == "sudo")
                .take_while(|it| !it.trim_start_matches('2').starts_with(['>', '&', '|']));
            let words: Vec<_> = words.collect();
            if words.first().is_some_and(|it| *it == "greylag") {
                count += 1;
                if let Err(error) = greylag::cli::grammar().try_get_matches_from(words) {
                    assert_eq!(
                        error.kind(),
                        ErrorKind::DisplayHelp,
                        "{}: {line}\n{error}",
                        path.display()
                    );
                }
            }
        }
    }
    assert!(count > 50, "{count}");
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-")
            .replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
    };
    for (path, text) in pages() {
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|it| it.split(')').next())
            .filter(|it| !it.contains("://"))
        {
            let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            };
            let has_heading = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|it| it.starts_with('#') && anchor(it) == fragment)
            };
            assert!(
                target.exists() && (fragment.is_empty() || has_heading()),
                "{}: {link}",
                path.display()
            );
        }
    }
}

#[test]
fn completions_and_man_pages_cover_the_subcommands() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Command::new(GREYLAG)
            .args(["completions", shell])
            .output()
            .unwrap()
            .stdout;
        assert!(
            String::from_utf8(script).unwrap().contains("dst-port"),
            "{shell}"
        );
    }
    let folder = tempfile::tempdir().unwrap();
    assert!(
        Command::new(GREYLAG)
            .arg("man")
            .arg(folder.path())
            .status()
            .unwrap()
            .success()
    );
    assert!(
        fs::read_to_string(folder.path().join("greylag-rule-add.1"))
            .unwrap()
            .contains(r"dst\-port")
    );
    assert!(!folder.path().join("greylag-run-as.1").exists());
}

#[test]
fn every_test_that_a_promise_names_exists() {
    let files = [
        "tests/fleet",
        "tests/daemon",
        "tests/station",
        "tests/mininet",
        "src/daemon",
    ]
    .iter()
    .flat_map(|it| fs::read_dir(root().join(it)).unwrap());
    let tests: String = files
        .filter_map(|it| fs::read_to_string(it.unwrap().path()).ok())
        .map(|it| it.replace("\n    ", "\n"))
        .collect();
    let page = fs::read_to_string(root().join("docs/reliability.md")).unwrap();
    let quoted = page.split('`').skip(1).step_by(2);
    let names: Vec<_> = quoted
        .filter(|it| it.matches('_').count() > 3 && !it.starts_with("greylag_"))
        .collect();
    assert!(!names.is_empty());
    for name in names {
        let forms = [format!("#[test]\nfn {name}()"), format!("\ndef {name}(")];
        assert!(forms.iter().any(|it| tests.contains(it)), "{name}");
    }
}
