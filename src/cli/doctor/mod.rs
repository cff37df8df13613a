//! `greylag doctor`: the usual mistakes, each with the command that mends it.

mod bridges;
mod ovs;
mod peers;

use std::net::{IpAddr, UdpSocket};
use std::path::PathBuf;

use anyhow::ensure;
use serde::Serialize;

use super::target::Target;
use crate::daemon::client::{Client, Untrusted};
use crate::daemon::fleet::Fleet;
use crate::daemon::http::{NodeSetup, Setup};
use crate::node::Status;

#[derive(clap::Args)]
pub struct Args {
    /// The fleet file, by which to find this machine's node and to judge the bridges if none runs
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Look at this bridge alone [default: those that seem to be the fleet's]
    #[arg(long, value_name = "NAME")]
    bridge: Vec<String>,
    #[command(flatten)]
    target: Target,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    problem: String,
    fix: String,
}

#[derive(Default)]
struct Report {
    findings: Vec<Finding>,
    /// What was looked at, and what could not be.
    notes: Vec<String>,
}

impl Report {
    fn add(&mut self, check: &'static str, problem: String, fix: String) {
        self.findings.push(Finding {
            check,
            problem,
            fix,
        });
    }
}

/// A running node, and what it says.
struct Patient {
    client: Client,
    status: Status,
    setup: Setup,
}

impl Patient {
    fn ask(client: Client) -> anyhow::Result<Self> {
        Ok(Self {
            status: client.status()?,
            setup: client.get("config", &())?,
            client,
        })
    }
}

/// Names from a switch or a file stay one word to the shell.
fn command<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let quote = |word: S| {
        let word = word.as_ref().replace('\0', "");
        let is_plain = !word.is_empty()
            && word
                .bytes()
                .all(|it| it.is_ascii_alphanumeric() || b"+,-./:=@_".contains(&it));
        match is_plain {
            true => word,
            false => shlex::try_quote(&word).expect("it has no NUL").into_owned(),
        }
    };
    super::spaced(words.into_iter().map(quote))
}

fn is_local(address: IpAddr) -> bool {
    UdpSocket::bind((address, 0)).is_ok()
}

/// Its machine's address, unless that is this machine.
fn remote_host(node: &NodeSetup) -> Option<IpAddr> {
    node.peer.map(|it| it.ip()).filter(|&it| !is_local(it))
}

fn find_patient(target: &Target, file: Option<&Setup>) -> anyhow::Result<Patient> {
    let client = target.client()?;
    let nodes = file
        .filter(|_| target.http.is_none())
        .into_iter()
        .flat_map(|it| &it.nodes);
    let urls = nodes
        .filter(|it| remote_host(it).is_none())
        .filter_map(|it| it.url.as_ref());
    let mut tries = urls.map(|url| Patient::ask(client.at(url)));
    match tries.next() {
        Some(Err(error)) => tries.find(Result::is_ok).unwrap_or(Err(error)),
        Some(found) => found,
        None => Patient::ask(client.clone()),
    }
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let file = args
        .config
        .as_deref()
        .map(Fleet::load)
        .transpose()?
        .as_ref()
        .map(Setup::of_fleet);
    let mut report = Report::default();
    let patient = find_patient(&args.target, file.as_ref());
    let setup = patient.as_ref().ok().map(|it| it.setup.clone()).or(file);
    match (&patient, &setup) {
        (Ok(patient), _) => peers::examine(patient, &args.target, &mut report),
        (Err(error), _) if error.is::<Untrusted>() => report.add(
            "node",
            error.to_string(),
            "export GREYLAG_CA_FILE=FILE".to_owned(),
        ),
        (Err(error), Some(setup)) => {
            let own = setup.nodes.iter().find(|it| remote_host(it).is_none());
            report.add(
                "node",
                format!("{error:#}"),
                peers::start_command(setup, own.unwrap_or(&setup.nodes[0])),
            );
        }
        (Err(error), None) => report.add(
            "node",
            format!("{error:#}; for a fleet's node, give --http or --config"),
            "greylag run".to_owned(),
        ),
    }
    match ovs::bridges() {
        Ok(all) => bridges::examine(
            &all,
            &args.bridge,
            setup,
            patient.as_ref().ok(),
            &mut report,
        )?,
        Err(error) => report
            .notes
            .push(format!("Open vSwitch was not looked at: {error:#}")),
    }

    let Report { findings, notes } = report;
    args.target.show(&findings, |findings| {
        let found = findings.iter().map(|it| {
            format!(
                "\n{}\n    {}",
                it.problem.replace(char::is_control, " "),
                it.fix
            )
        });
        let verdict = findings.is_empty().then(|| "Nothing is amiss.".to_owned());
        notes
            .into_iter()
            .chain(found)
            .chain(verdict)
            .collect::<Vec<_>>()
            .join("\n")
    })?;
    ensure!(findings.is_empty(), "{} to mend", findings.len());
    Ok(())
}
