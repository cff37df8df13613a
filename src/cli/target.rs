//! The options of every command that asks a running node.

use std::path::PathBuf;

use serde::Serialize;

use crate::daemon::DEFAULT_HTTP;
use crate::daemon::client::Client;

#[derive(clap::Args)]
#[command(next_help_heading = "Asking a node")]
pub struct Target {
    /// Any node's HTTP address, or its URL [default: 127.0.0.1:9653]
    #[arg(long, global = true, value_name = "ADDR", env = "GREYLAG_HTTP")]
    pub http: Option<String>,
    /// The file that holds the API's token, which is needed off loopback
    #[arg(long, global = true, value_name = "FILE", env = "GREYLAG_TOKEN_FILE")]
    pub token_file: Option<PathBuf>,
    /// The certificate that vouches for an https node [default: the system's]
    #[arg(long, global = true, value_name = "FILE", env = "GREYLAG_CA_FILE")]
    pub ca_file: Option<PathBuf>,
    /// Print JSON, as the API gives it
    #[arg(long, global = true)]
    pub json: bool,
}

impl Target {
    pub fn client(&self) -> anyhow::Result<Client> {
        let address = self.http.clone().unwrap_or(DEFAULT_HTTP.to_string());
        Client::new(
            &address,
            self.token_file.as_deref(),
            self.ca_file.as_deref(),
        )
    }

    pub fn show<T: Serialize>(
        &self,
        value: &T,
        describe: impl FnOnce(&T) -> String,
    ) -> anyhow::Result<()> {
        super::show(self.json, value, describe)
    }
}
