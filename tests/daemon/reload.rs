//! Reload, by signal and by command.

use nix::sys::signal::Signal;

use crate::folder::Folder;
use crate::nodes::Single;
use crate::web::{get, greylag};

#[test]
fn one_command_adds_a_node_and_changes_the_key_on_all() {
    let mut folder = Folder::new(3);
    folder.write("key", "the first key of the fleet");
    (folder.listed, folder.cluster) = (2, folder.cluster.clone() + "\nkey_file = 'key'");
    let _nodes = [1, 2].map(|id| folder.start(id));
    let before = folder.wait_until(1, "a pair", |it| it.members.len() == 2);

    folder.write("key", "the second key of the fleet");
    folder.listed = 3;
    folder.write_file();
    assert_eq!(
        greylag(folder.http(1), "reload").unwrap(),
        "Node 1 has reloaded.\nNode 2 has reloaded.\n"
    );
    let _third = folder.start(3);
    let after = folder.wait_until(1, "all three", |it| {
        it.members.len() == 3 && it.neighbours.len() == 2
    });
    assert_eq!((after.master, after.term), (before.master, before.term));
}

#[test]
fn a_bad_file_leaves_the_old_one_in_force_and_says_why() {
    let mut folder = Folder::new(1);
    folder.tail = "[[rule]]\nname = 'first'\naction = 'drop'\n".into();
    let (mut node, http) = (folder.start(1), folder.http(1));

    folder.tail = "[[rule]]\nname = 'second'\nactoin = 'drop'\n".into();
    folder.write_file();
    node.signal(Signal::SIGHUP).unwrap();
    let error = folder
        .wait_until(1, "the refusal", |it| it.reload_error.is_some())
        .reload_error
        .unwrap();
    assert!(error.contains("line 11: unknown key `actoin`"), "{error}");
    assert!(greylag(http, "reload").unwrap_err().contains(&error));
    assert!(
        get(http, "/metrics")
            .body()
            .contains("\ngreylag_reload_failed 1\n")
    );
    assert!(greylag(http, "rule list").unwrap().contains("first"));

    folder.tail = "switch = 5".into();
    folder.write_file();
    assert!(
        greylag(http, "reload")
            .unwrap_err()
            .contains("`switch` has changed, which takes a restart")
    );

    folder.tail.clear();
    folder.write_file();
    node.signal(Signal::SIGHUP).unwrap();
    folder.wait_until(1, "the new file", |it| {
        it.reload_error.is_none() && it.rules.all == 0
    });
}

#[test]
fn a_single_controller_has_nothing_to_lose_by_a_reload() {
    let node = Single::start();
    assert_eq!(
        greylag(node.http(), "reload").unwrap(),
        "Node 1 has reloaded.\n"
    );
}
