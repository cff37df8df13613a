//! A state folder that is full, read-only or stuck, and a node that dies while it writes there.

use std::collections::BTreeSet;
use std::fs;
use std::sync::mpsc::channel;
use std::thread;

use nix::sys::stat::Mode;
use nix::unistd::mkfifo;

use crate::folder::Folder;
use crate::nodes::logged;
use crate::support::{skip, wait_for};
use crate::switches::Switches;
use crate::web::{greylag, json};

fn add_rule(folder: &Folder, name: &str) -> Result<String, String> {
    greylag(folder.http(1), &format!("rule add {name} drop --vlan 7"))
}

fn rule_names(folder: &Folder) -> BTreeSet<String> {
    let rules = json(folder.http(1), "rule list");
    let rules = rules.as_array().unwrap().iter();
    rules
        .map(|it| it["name"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn on_a_full_or_read_only_disk_a_node_forwards_and_saves_once_it_can() {
    if !nix::unistd::geteuid().is_root() {
        return skip("only root can mount a disk");
    }
    let (folder, switches) = (Folder::new(1), Switches::one());
    let state = folder.path("state-1").display().to_string();
    let mounted =
        format!(r#"mkdir {state} && mount -t tmpfs -o size=64k disk {state} && exec "$@""#);
    let node = folder.start_by(
        1,
        &format!(r#"exec unshare --mount sh -c '{mounted}' sh "$@""#),
    );
    let beside_it = |command: &str| {
        let (pid, mut nsenter) = (node.id().to_string(), std::process::Command::new("nsenter"));
        let command = format!("cd {state} && {command}");
        let output = nsenter
            .args(["--mount", "--target", &pid, "sh", "-c", &command])
            .output();
        output.unwrap().status.success()
    };
    folder.serve(1, &switches);
    add_rule(&folder, "first").unwrap();

    let troubles = [
        ("! cat /dev/zero >filler", "No space left", "rm filler"),
        (
            "mount -o remount,ro $PWD",
            "Read-only",
            "mount -o remount,rw $PWD",
        ),
    ];
    for (tag, (spoil, cause, mend)) in (1..).zip(troubles) {
        // A disk cannot be made read-only in mid-write.
        wait_for("the disk to go bad", || beside_it(spoil).then_some(()));
        let name = format!("rule-{tag}");
        let error = add_rule(&folder, &name).unwrap_err();
        assert!(
            error.contains("not saved") && error.contains(cause),
            "{error}"
        );
        logged(&node, cause);
        assert!(beside_it("grep -q first rules"));
        switches.assert_forwards(tag);

        assert!(beside_it(mend));
        wait_for("the rule to be saved", || {
            beside_it(&format!("grep -q {name} rules")).then_some(())
        });
    }
}

#[test]
fn a_disk_that_hangs_holds_up_only_the_acknowledgement() {
    let (folder, switches) = (Folder::new(1), Switches::one());
    let _node = folder.start(1);
    folder.serve(1, &switches);
    // Opening a pipe that has no reader blocks, as a stuck disk does.
    let draft = folder.path("state-1/rules.new");
    mkfifo(&draft, Mode::S_IRWXU).unwrap();
    let error = add_rule(&folder, "first").unwrap_err();
    assert!(error.contains("still being saved"), "{error}");
    switches.assert_forwards(1);

    let moved = folder.path("pipe");
    fs::rename(&draft, &moved).unwrap();
    fs::read(moved).unwrap();
    wait_for("a rule to be acknowledged", || {
        add_rule(&folder, "second").ok()
    });
    assert_eq!(
        rule_names(&folder),
        ["first", "second"].map(String::from).into()
    );
}

#[test]
fn a_node_that_is_killed_in_mid_write_has_every_acknowledged_rule() {
    let (folder, mut acknowledged) = (Folder::new(1), BTreeSet::new());
    for round in 0..8 {
        let node = folder.start(1);
        assert!(rule_names(&folder).is_superset(&acknowledged));
        let (sender, names) = channel();
        thread::scope(|scope| {
            for writer in 0..3 {
                let (folder, sender) = (&folder, sender.clone());
                let names = (0..).map(move |it| format!("r{round}-{writer}-{it}"));
                let added = names.take_while(move |it| add_rule(folder, it).is_ok());
                scope.spawn(move || added.for_each(|it| sender.send(it).unwrap()));
            }
            drop(sender);
            acknowledged.extend(names.iter().take(3));
            let draft = folder.path("state-1/rules.new");
            wait_for("a write to begin", || draft.exists().then_some(()));
            drop(node);
        });
        acknowledged.extend(names);
    }
    let _node = folder.start(1);
    assert!(rule_names(&folder).is_superset(&acknowledged));
}
