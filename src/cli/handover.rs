//! `greylag handover`.

use ureq::http::Method;

use super::or_dash;
use super::target::Target;
use crate::daemon::http::Handover;
use crate::election::NodeId;

#[derive(clap::Args)]
pub struct Args {
    /// The new master [default: the best placed of the others]
    #[arg(long, value_name = "ID")]
    to: Option<u16>,
    /// The master to replace [default: that of the new one, or else of the node asked]
    #[arg(long, value_name = "ID")]
    from: Option<u16>,
    #[command(flatten)]
    target: Target,
}

pub fn run(Args { to, from, target }: &Args) -> anyhow::Result<()> {
    let [to, from] = [to, from].map(|it| it.map(NodeId));
    let done: Handover =
        target
            .client()?
            .write(Method::POST, "handover", &Handover { to, from })?;
    target.show(&done, |it| format!("Node {} is master.", or_dash(it.to)))
}
