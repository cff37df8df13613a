//! `greylag handover`.

use std::net::SocketAddr;

use super::{address, print};
use crate::daemon::{DEFAULT_HTTP, client};
use crate::election::NodeId;

#[derive(clap::Args)]
pub struct Args {
    /// The new master [default: the best placed of the others]
    #[arg(long, value_name = "ID")]
    to: Option<u16>,
    /// The HTTP address of any node of the domain that is on this machine
    #[arg(long, value_name = "ADDR", default_value_t = DEFAULT_HTTP, value_parser = address)]
    http: SocketAddr,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let master = client::handover(args.http, args.to.map(NodeId))?;
    print(format_args!("Node {master} is master."))
}
