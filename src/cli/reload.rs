//! `greylag reload`.

use anyhow::ensure;
use ureq::http::Method;

use super::target::Target;
use crate::daemon::http::{Reload, Reloaded};

#[derive(clap::Args)]
pub struct Args {
    /// Only the node that is asked, rather than every node that it reaches
    #[arg(long)]
    only: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(Args { only, target }: &Args) -> anyhow::Result<()> {
    let outcomes: Vec<Reloaded> =
        target
            .client()?
            .write(Method::POST, "reload", &Reload { all: !only })?;
    let line = |Reloaded { node, error }: &Reloaded| match error {
        Some(error) => format!("Node {node} keeps its old settings: {error}"),
        None => format!("Node {node} has reloaded."),
    };
    target.show(&outcomes, |all| {
        all.iter().map(line).collect::<Vec<_>>().join("\n")
    })?;
    ensure!(
        outcomes.iter().all(|it| it.error.is_none()),
        "not every node has reloaded"
    );
    Ok(())
}
