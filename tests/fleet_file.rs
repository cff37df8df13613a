//! The fleet file: what it accepts, and how it refuses the rest.

mod support;

use std::fs;
use std::path::Path;
use std::time::Duration;

use greylag::daemon::fleet::{Capacity, Fleet, NodeConfig, Warning};
use greylag::election::Election;
use greylag::election::NodeId;
use greylag::node::Lead;
use greylag::wire::openflow::Dpid;
use proptest::prelude::*;
use support::files::{KEY, assert_refused, from_powershell, load, load_with_key};

const PAIR: &str = r#"[cluster]
key_file = "cluster.key"
echo_interval = "50ms"
echo_misses = 4

[[node]]
id = 1
switch = 26
openflow = "127.0.0.1:6701"
peer = "127.0.0.1:7701"
http = "127.0.0.1:9701"
capacity = 25000
neighbours = [2]
dial = "tcp:127.0.0.1:6801"

[[node]]
id = 2
openflow = "127.0.0.1:6702"
peer = "127.0.0.1:7702"
"#;

#[track_caller]
fn edited(from: &str, to: &str) -> Result<Fleet, String> {
    assert!(PAIR.contains(from), "{from}");
    load(PAIR.replacen(from, to, 1))
}

/// A fleet whose nodes, numbered from 1, have these peer hosts and further lines.
fn machines(nodes: &[(&str, &str)]) -> Result<Fleet, String> {
    let tables = (1..).zip(nodes).map(|(id, (host, lines))| {
        format!(
            "[[node]]\nid = {id}\nopenflow = '127.0.0.1:{}'\npeer = '{host}:{}'\n{lines}\n",
            6700 + id,
            7700 + id
        )
    });
    load(
        "cluster.key_file = 'cluster.key'\ncluster.token_file = 'api.token'\n".to_owned()
            + &tables.collect::<String>(),
    )
}

#[test]
fn every_key_is_read() {
    let fleet = load(PAIR).unwrap();
    assert_eq!(
        (fleet.echo_interval, fleet.echo_misses),
        (Duration::from_millis(50), 4)
    );
    assert_eq!(fleet.key.as_ref().unwrap().as_bytes(), KEY.as_bytes());
    let expected = NodeConfig {
        lead: Lead::Auto,
        tls: Default::default(),
        relay: None,
        id: NodeId(1),
        switch: Some(Dpid(26)),
        openflow: "127.0.0.1:6701".parse().unwrap(),
        peer: "127.0.0.1:7701".parse().unwrap(),
        http: "127.0.0.1:9701".parse().ok(),
        capacity: Capacity::PerSecond(25_000.0),
        listed_neighbours: Some(vec![NodeId(2)]),
        dial: "127.0.0.1:6801".parse().ok(),
        interfaces: Vec::new(),
        radios: Vec::new(),
        routes: true,
        station: None,
    };
    assert_eq!(fleet.node(NodeId(1)), Some(&expected));
}

#[test]
fn only_the_id_and_two_addresses_are_required() {
    let fleet = load("[[node]]\nid = 7\nopenflow = '[::]:6653'\npeer = '[::1]:7653'").unwrap();
    assert_eq!((fleet.election, &fleet.key), (Election::Optimal, &None));
    assert_eq!(
        (fleet.echo_interval, fleet.echo_misses),
        (Duration::from_millis(30), 3)
    );
    let node = &fleet.nodes[0];
    assert_eq!(
        (node.switch, node.http, node.capacity),
        (None, None, Capacity::Auto)
    );
    assert_eq!(node.peer.to_string(), "[::1]:7653");
}

#[test]
fn other_spellings_mean_the_same() {
    let meaning =
        |fleet: Result<Fleet, _>| fleet.map(|it| (it.election, it.echo_interval, it.key, it.nodes));
    for (usual, other) in [
        ("25000", "2.5e4"),
        ("25000", "25_000"),
        ("25000", "+25_000.0"),
        ("26", "0x1a"),
        ("26", "'26'"),
        ("26", "'0x1A'"),
        ("26", "'000000000000001a'"),
        ("26", "'00:00:00:00:00:00:00:1a'"),
        ("50ms", "0.05s"),
        ("50ms", "50 ms"),
        ("127.0.0.1:7701", "localhost:7701"),
        ("127.0.0.1:7701", "[::ffff:127.0.0.1]:7701"),
        ("tcp:127.0.0.1", "tcp:localhost"),
        ("127.0.0.1:6701", "tcp:127.0.0.1:6701"),
        ("127.0.0.1:9701", "http://127.0.0.1:9701/"),
        ("[cluster]", "[cluster]\nelection = 'optimal'"),
    ] {
        assert_eq!(
            meaning(edited(usual, other)).unwrap(),
            meaning(load(PAIR)).unwrap(),
            "{other}"
        );
    }
    assert_eq!(
        meaning(load(format!("\u{feff}{}", PAIR.replace('\n', "\r\n")))),
        meaning(load(PAIR))
    );
    assert_eq!(
        edited("25000", "'auto'").unwrap().nodes[0].capacity,
        Capacity::Auto
    );
    assert_eq!(
        edited("26", "0xffffffffffffffff").unwrap().nodes[0].switch,
        Some(Dpid(u64::MAX))
    );
}

#[test]
fn mistakes_are_refused_by_name_and_line() {
    for (right, wrong, error) in [
        (
            "neighbours",
            "neighbors",
            "line 13: unknown key `neighbors` under [[node]]; the nearest is `neighbours`",
        ),
        (
            "[cluster]",
            "[clustre]",
            "line 1: unknown key `clustre` at the top level; the nearest is `cluster`",
        ),
        (
            "[cluster]",
            "",
            "line 2: unknown key `key_file` at the top level; it belongs under [cluster]",
        ),
        (
            "id = 2",
            "ID = 2",
            "line 17: unknown key `ID` under [[node]]; the nearest is `id`",
        ),
        ("id = 2", "", "line 16: `id` is missing"),
        ("id = 2", "id = 2\nid = 3", "line 18: `id` is given twice"),
        (
            "id = 2",
            "id = 1",
            "line 17: node 1: id: 1 is already used on line 7",
        ),
        (
            "id = 2",
            "id = 0",
            "line 17: id: expected a whole number from 1 to 65535, not 0",
        ),
        ("id = 2", "id = 65536", "line 17: id: expected"),
        ("id = 2", "id = 2.5", "line 17: id: expected"),
        (
            "id = 2",
            "id = 2\nswitch = '0x1a'",
            "line 18: node 2: switch: dpid 000000000000001a is already node 1's, on line 8",
        ),
        ("26", "'s1'", "line 8: node 1: switch: \"s1\" is not"),
        ("26", "-1", "line 8: node 1: switch: expected"),
        (
            "peer = \"127.0.0.1:7702\"",
            "",
            "line 16: node 2: `peer` is missing",
        ),
        (
            "6702",
            "9701",
            "line 18: node 2: openflow: 127.0.0.1:9701 is already taken by node 1's http, on line 11",
        ),
        (
            "127.0.0.1:6702",
            "0.0.0.0:6701",
            "line 18: node 2: openflow: 0.0.0.0:6701 is already taken",
        ),
        (
            "127.0.0.1:6702",
            "[::]:6701",
            "line 18: node 2: openflow: [::]:6701 is already taken",
        ),
        (
            "6801",
            "7701",
            "line 14: node 1: dial: 127.0.0.1:7701 is already taken by node 1's peer",
        ),
        (
            "127.0.0.1:7702",
            "0.0.0.0:7702",
            "line 19: node 2: peer: other nodes cannot connect to 0.0.0.0",
        ),
        (
            "127.0.0.1:7702",
            "[::]:7702",
            "line 19: node 2: peer: other nodes cannot connect to ::",
        ),
        (
            "127.0.0.1:7702",
            "127.0.0.1",
            "line 19: node 2: peer: expected HOST:PORT",
        ),
        (
            "127.0.0.1:7702",
            "::1:7702",
            "line 19: node 2: peer: expected HOST:PORT",
        ),
        (
            "127.0.0.1:7702",
            "127.0.1:7702",
            "\"127.0.1\" is not an IPv4 address",
        ),
        ("7702", "0", "line 19: node 2: peer: the port"),
        ("7702", "70000", "line 19: node 2: peer: the port"),
        (
            "tcp:",
            "ptcp:",
            "line 14: node 1: dial: expected \"tcp:HOST:PORT\"",
        ),
        (
            "[2]",
            "[2,\n9]",
            "line 14: node 1: neighbours: there is no node 9",
        ),
        (
            "[2]",
            "[1]",
            "line 13: node 1: neighbours: a node cannot be its own neighbour",
        ),
        ("[2]", "2", "line 13: node 1: neighbours: expected a list"),
        ("25000", "0", "line 12: node 1: capacity: expected"),
        ("25000", "nan", "line 12: node 1: capacity: expected"),
        (
            "\"50ms\"",
            "50",
            "line 3: echo_interval: expected a time with its unit",
        ),
        ("50ms", "0ms", "line 3: echo_interval"),
        ("50ms", "50m", "line 3: echo_interval"),
        ("\"50ms\"", "50ms", "line 3: not valid TOML"),
        ("misses = 4", "misses = 0", "line 4: echo_misses"),
        (
            "[cluster]",
            "[cluster]\nelection = 'raft'",
            "line 2: election: expected \"optimal\" or \"dcne\"",
        ),
        ("cluster.key", "absent.key", "line 2: key_file: cannot read"),
        ("id = 2", "id\u{a0}= 2", "the line has a no-break space"),
        (
            "id = 2",
            "id = 2\n\u{1a}",
            "the line has an invisible character",
        ),
        (
            "id = 2",
            "id = 2\n\u{fffd}",
            "the line is in another encoding",
        ),
        (
            "[[node]]",
            "\u{feff}[[node]]",
            "the line has an invisible character",
        ),
        (PAIR, "", "there is no [[node]]"),
        (
            PAIR,
            "[node]\nid = 1",
            "line 1: node: expected a [[node]] table for each node",
        ),
    ] {
        assert_refused(edited(right, wrong), error);
    }
    assert_refused(load(b"\n# caf\xe9"), "line 2: this is not UTF-8");
    assert_refused(
        load(PAIR.to_owned() + &"#".repeat(1 << 20)),
        "larger than 1 MiB",
    );
}

#[test]
fn machines_may_repeat_ports_and_local_addresses() {
    let node = |id, http| {
        format!(
            "[[node]]\nid = {id}\nopenflow = '127.0.0.1:6653'\npeer = '192.0.2.{id}:7653'\n\
             http = '{http}:9653'\nswitch = {id}\ndial = 'tcp:127.0.0.1:6654'\n"
        )
    };
    let keyed = |http| {
        load(format!(
            "cluster.key_file = 'cluster.key'\ncluster.token_file = 'api.token'\n{}{}",
            node(1, http),
            node(2, http)
        ))
    };
    assert_eq!(keyed("0.0.0.0").unwrap().warnings(), []);
    assert_refused(
        keyed("192.0.2.1"),
        "node 2: http: 192.0.2.1:9653 is already taken by node 1's http",
    );
    assert_refused(
        load(node(1, "127.0.0.1")),
        "line 4: node 1: peer: 192.0.2.1:7653 is not loopback, so [cluster] needs a key_file",
    );
}

#[test]
fn the_key_is_trimmed_long_enough_and_never_shown() {
    let fleet = load_with_key(PAIR, format!("\u{feff} {KEY}\r\n")).unwrap();
    assert_eq!(fleet.key.as_ref().unwrap().as_bytes(), KEY.as_bytes());
    assert_eq!(format!("{:?}", fleet.key), "Some(Secret(..))");
    assert_refused(
        load_with_key(PAIR, format!("{}\n\n", &KEY[1..])),
        "shorter than 16 bytes",
    );
    assert!(!load(KEY).unwrap_err().contains("sixteen"));
}

#[test]
fn a_key_of_text_is_the_same_however_it_was_saved_and_any_other_is_its_bytes() {
    let key = |bytes: &[u8]| load_with_key(PAIR, bytes).unwrap().key.unwrap();
    let wrapped = format!("{KEY}\n{KEY}");
    for saved in [
        from_powershell(&format!("{wrapped}\n")),
        wrapped.replace('\n', "\r\n").into(),
        format!("{wrapped}\u{a0}\n").into(),
    ] {
        assert_eq!(key(&saved).as_bytes(), wrapped.as_bytes());
    }
    let random = b"\xff\0\x80\r\n0123456789abcdef\xa0";
    assert_eq!(key(random).as_bytes(), random);
    for saved in [
        &from_powershell(KEY)[2..],
        format!("{KEY}\n\u{1a}").as_bytes(),
    ] {
        assert_refused(load_with_key(PAIR, saved), "text with NUL or Ctrl-Z");
    }
    assert_refused(load_with_key(PAIR, KEY.repeat(4097)), "larger than 64 KiB");
}

#[test]
fn counts_and_nesting_have_limits() {
    assert_refused(
        machines(&[("127.0.0.1", ""); 4097]),
        "a file has at most 4096 nodes",
    );
    let names: Vec<_> = (0..1025).map(|it| format!("wlan{it}")).collect();
    assert_refused(
        edited("id = 1", &format!("id = 1\nradios = {names:?}")),
        "radios: a list has at most 1024 names",
    );
    for deep in [
        format!("a = {}", "[".repeat(100_000)),
        format!("{}a = 1", "a.".repeat(100_000)),
    ] {
        assert_refused(load(deep), "recursion");
    }
}

#[test]
fn a_list_narrows_a_nodes_neighbours_and_a_link_is_written_once() {
    let neighbours = |lines: [&str; 3]| {
        let fleet = machines(&lines.map(|line| ("127.0.0.1", line))).unwrap();
        [1, 2, 3].map(|id| {
            fleet
                .neighbours(NodeId(id))
                .iter()
                .map(|id| id.0)
                .collect::<Vec<_>>()
        })
    };
    assert_eq!(neighbours(["", "", ""]), [[2, 3], [1, 3], [1, 2]]);
    let line = [vec![2], vec![1, 3], vec![2]];
    assert_eq!(neighbours(["", "", "neighbours = [2]"]), line);
    assert_eq!(
        neighbours(["neighbours = [2]", "neighbours = [3]", ""]),
        line
    );
    assert_eq!(
        neighbours(["neighbours = []", "", ""]),
        [vec![], vec![3], vec![2]]
    );
}

#[test]
fn nodes_that_cannot_hear_each_other_draw_a_warning() {
    let warnings = |second| machines(&[("127.0.0.1", ""), second]).unwrap().warnings();
    let (one, two) = (NodeId(1), NodeId(2));
    assert_eq!(warnings(("127.0.0.2", "")), []);
    assert_eq!(
        warnings(("127.0.0.1", "neighbours = []")),
        [Warning::Disconnected(one, two)]
    );
    assert_eq!(warnings(("[::1]", "")), [Warning::MixedFamilies(one, two)]);
    assert_eq!(
        warnings(("192.0.2.2", "")),
        [Warning::MixedLoopback(one, two)]
    );
}

#[test]
fn the_shipped_fleet_and_the_references_examples_load() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let shipped = Fleet::load(&root.join("configs/fleet.toml")).unwrap();
    assert_eq!((shipped.nodes.len(), shipped.warnings()), (3, vec![]));

    let reference = fs::read_to_string(root.join("docs/configuration.md")).unwrap();
    let rule = fs::read_to_string(root.join("docs/rules.md")).unwrap();
    let rule = rule
        .split("```toml")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    assert_eq!(load(format!("{PAIR}{rule}")).unwrap().rules.len(), 1);
    let examples: Vec<_> = reference.split("```toml").skip(1).collect();
    assert!(!examples.is_empty());
    for example in examples {
        assert_eq!(
            load(example.split("```").next().unwrap())
                .unwrap()
                .warnings(),
            []
        );
    }
}

proptest! {
    #[test]
    fn any_value_for_a_number_is_read_or_refused_on_its_line(
        number in prop::sample::select(vec![("misses = 4", 4), ("switch = 26", 8), ("capacity = 25000", 12)]),
        value in "[-+0-9a-fxin_.:\"é ]{0,20}",
    ) {
        let (setting, line) = number;
        let (key, _) = setting.split_once('=').unwrap();
        prop_assume!(!value.contains("\"\"\""));
        if let Err(error) = edited(setting, &format!("{key}= {value}")) {
            prop_assert!(error.contains(&format!(": line {line}: ")), "{}", error);
        }
    }
}

const PLATFORM: &str = include_str!("../configs/platform.toml");

/// Loads a platform's file beside the certificates that it names.
fn load_platform(text: impl AsRef<[u8]>) -> Result<Fleet, String> {
    let folder = tempfile::tempdir().unwrap();
    let make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=test \
        -keyout ctl-privkey.pem -out ctl-cert.pem && cp ctl-cert.pem switch-ca.pem";
    let made = std::process::Command::new("sh")
        .args(["-c", make])
        .current_dir(&folder)
        .output();
    assert!(made.as_ref().unwrap().status.success(), "{made:?}");
    support::files::load_in(&folder, text, support::files::KEY)
}

#[test]
fn a_platforms_file_names_only_itself() {
    let fleet = load_platform(PLATFORM).unwrap();
    let node = &fleet.nodes[0];
    assert_eq!(
        (&node.interfaces, &node.radios),
        (&vec!["wlan0".to_owned()], &node.interfaces)
    );
    assert_eq!((node.routes, fleet.warnings()), (true, vec![]));

    let uncommented = PLATFORM
        .replace("# routes", "routes")
        .replace("# radios = [\"wlan0\"]", "radios = []");
    let node = &load_platform(uncommented).unwrap().nodes[0];
    assert_eq!((node.routes, node.radios.len()), (false, 0));
    let undialled = load_platform(PLATFORM.replace("dial =", "# dial =")).unwrap();
    assert_eq!(undialled.warnings(), [Warning::NoDial(NodeId(7))]);
}

#[test]
fn platforms_in_one_file_still_find_each_other_and_hail_on_one_port() {
    let (_, entry) = PLATFORM.split_once("[[node]]").unwrap();
    let entry = entry
        .replace("= 7 ", "= 8 ")
        .replace("0x7", "0x8")
        .replace("0.7:", "0.8:");
    let fleet = load_platform(format!("{PLATFORM}[[node]]{entry}")).unwrap();
    assert_eq!(
        (fleet.neighbours(NodeId(7)), fleet.warnings()),
        (vec![], vec![])
    );
    let other_port = format!("{PLATFORM}[[node]]{}", entry.replace("7653", "7654"));
    assert_refused(
        load_platform(other_port),
        "hail each other on one port, and node 8 has 7654",
    );
}

#[test]
fn a_platforms_mistakes_are_named() {
    for (from, to, expected) in [
        (
            "10.200.0.7:7653",
            "127.0.0.1:7653",
            "line 17: node 7: peer: no route across the mesh",
        ),
        (
            "10.200.0.7:6654",
            "127.0.0.1:6654",
            "line 18: node 7: dial: no route across the mesh",
        ),
        (
            "[\"wlan0\"]\n",
            "\"wlan0\"\n",
            "interfaces: expected a list of names",
        ),
        (
            "[\"wlan0\"]\n",
            "[\"wlan0, wlan1\"]\n",
            "interfaces: expected an interface's name",
        ),
        (
            "[\"wlan0\"]\n",
            "[\"wlan0\", \"wlan0\"]\n",
            "\"wlan0\" is given twice",
        ),
        (
            "# routes = false",
            "routes = \"no\"",
            "routes: expected true or false",
        ),
        ("key_file", "# key_file", "needs a key_file"),
    ] {
        assert_refused(load_platform(PLATFORM.replacen(from, to, 1)), expected);
    }
}

#[test]
fn a_rule_is_read_as_the_api_would_read_it() {
    let text = "[[rule]]\nname = 'slow'\naction = 'Limit'\nrate = '1.5 Mbit/s'\npriority = 2e2\n\
                src_ip = '192.0.2.7/24'\ndst_ip = '192.0.2.1'\nprotocol = 17\ndst_port = 53\nvlan = 0";
    let expected = r#"{"action": "limit", "rate": "1500kbit", "priority": 200, "src_ip": "192.0.2.0/24",
                       "dst_ip": "192.0.2.1/32", "protocol": "udp", "dst_port": 53, "vlan": 0}"#;
    assert_eq!(
        load(format!("{PAIR}{text}")).unwrap().rules["slow"],
        serde_json::from_str(expected).unwrap()
    );
}

#[test]
fn a_rules_mistakes_are_refused_by_name_and_line() {
    for (lines, expected) in [
        (
            "action = 'deny'",
            "line 22: rule r: action: expected \"allow\"",
        ),
        (
            "action = 'drop'\ndst_prot = 1",
            "line 23: unknown key `dst_prot` under [[rule]]; the nearest is `dst_port`",
        ),
        (
            "action = 'drop'\ndst_port = 22",
            "line 23: rule r: dst_port: it needs the protocol tcp",
        ),
        (
            "action = 'drop'\nsrc_ip = '10.0.0'",
            "line 23: rule r: src_ip: expected an address or a prefix",
        ),
        (
            "action = 'drop'\nsrc_ip = '::1'\ndst_ip = '10.0.0.1'",
            "line 24: rule r: dst_ip: no packet has",
        ),
        (
            "action = 'limit'",
            "line 20: rule r: rate: the action limit needs it",
        ),
        (
            "action = 'limit'\nrate = '10mbps'",
            "line 23: rule r: rate: expected a rate such as",
        ),
        (
            "action = 'drop'\nswitch = 1",
            "line 23: rule r: switch: the action output needs it; other rules hold on every switch",
        ),
        (
            "action = 'drop'\n[[rule]]\nname = 'r'\naction = 'allow'",
            "line 24: rule r: name: an earlier rule has it",
        ),
    ] {
        assert_refused(
            load(format!("{PAIR}[[rule]]\nname = 'r'\n{lines}")),
            expected,
        );
    }
}

#[test]
fn an_open_api_needs_a_token_and_tls_its_files() {
    for (from, to, expected) in [
        (
            "127.0.0.1:9701",
            "0.0.0.0:9701",
            "line 11: node 1: http: 0.0.0.0:9701 is not loopback, so [cluster] needs a token_file",
        ),
        (
            "127.0.0.1:9701",
            "https://127.0.0.1:9701",
            "line 11: node 1: http: it asks for TLS, so [tls] needs http_certificate",
        ),
        (
            "127.0.0.1:6701",
            "ssl:127.0.0.1:6701",
            "line 9: node 1: openflow: it asks for TLS",
        ),
        ("tcp:", "ssl:", "line 14: node 1: dial: it asks for TLS"),
        (
            "[cluster]",
            "[tls]\nswitch_ca = 'cluster.key'\n[cluster]",
            "holds no certificate in PEM form",
        ),
        (
            "[cluster]",
            "[cluster]\ntoken_file = 'cluster.key'",
            "must be one word of ASCII",
        ),
    ] {
        assert_refused(edited(from, to), expected);
    }
}
