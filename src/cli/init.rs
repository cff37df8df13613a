//! `greylag init`: a fleet file to start from.

use crate::daemon::fleet::{DEFAULT_ECHO_INTERVAL, DEFAULT_ECHO_MISSES};
use crate::election::Election;

const OPENFLOW_PORTS: u16 = 6700;
const PEER_PORTS: u16 = 7700;
const HTTP_PORTS: u16 = 9700;

/// With more, the OpenFlow ports would run into the peer ports.
const MOST_NODES: i64 = (PEER_PORTS - OPENFLOW_PORTS) as i64;

#[derive(clap::Args)]
pub struct Args {
    /// How many nodes, all on this machine
    #[arg(long, value_name = "N", default_value_t = 3)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=MOST_NODES))]
    nodes: u16,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let mut tables = vec![cluster()];
    tables.extend((1..=args.nodes).map(|id| node(id, args.nodes)));
    super::print(tables.join("\n\n"))
}

fn cluster() -> String {
    let interval = humantime::format_duration(DEFAULT_ECHO_INTERVAL);
    let settings = [
        (
            format!("election = \"{}\"", Election::default().name()),
            "how lost nodes choose a master",
        ),
        (
            format!("echo_interval = \"{interval}\""),
            "how often a follower checks on its master",
        ),
        (
            format!("echo_misses = {DEFAULT_ECHO_MISSES}"),
            "silent intervals before it elects another",
        ),
        (
            "# key_file = \"cluster.key\"".to_owned(),
            "required once a peer address is not loopback",
        ),
    ];
    let heading = "# A Greylag fleet on one machine. Every node reads this same file:\n\
                   #   greylag run --config FILE --node ID\n\n[cluster]";
    table(heading, settings, true)
}

fn node(id: u16, nodes: u16) -> String {
    let address = |key, ports| format!("{key} = \"127.0.0.1:{}\"", ports + id);
    let mut settings = vec![
        (format!("id = {id}"), "1 to 65535"),
        (
            format!("switch = \"{id:#x}\""),
            "the dpid of this node's own switch",
        ),
        (address("openflow", OPENFLOW_PORTS), "switches connect here"),
        (
            address("peer", PEER_PORTS),
            "other nodes connect here, by UDP and TCP",
        ),
        (address("http", HTTP_PORTS), "status and metrics"),
    ];
    let first = id == 1;
    if first {
        let mut suggest = |setting: &str, comment| settings.push((format!("# {setting}"), comment));
        suggest(
            "capacity = 25000",
            "PACKET_INs a second; measured at start by default",
        );
        suggest(
            "dial = \"tcp:127.0.0.1:5701\"",
            "where its switch listens, for the master to call",
        );
        suggest("lead = \"prefer\"", "or \"never\"; \"auto\" by default");
        if nodes > 1 {
            suggest("neighbours = [2]", "all the other nodes by default");
        }
    }
    table("[[node]]", settings, first)
}

fn table(
    heading: &str,
    settings: impl IntoIterator<Item = (String, &'static str)>,
    commented: bool,
) -> String {
    let lines = settings.into_iter().map(|(setting, comment)| {
        if commented {
            format!("\n{setting:<30} # {comment}")
        } else {
            format!("\n{setting}")
        }
    });
    heading.to_owned() + &lines.collect::<String>()
}
