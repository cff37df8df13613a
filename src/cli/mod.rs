//! The commands, and what they print.

mod elect;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run one election offline, on a graph read from a JSON file
    Elect(elect::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Elect(args) => elect::run(&args),
        }
    }
}

/// Runs the command named on the command line.
pub fn main() -> ExitCode {
    match Cli::parse().command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // This form gives the causes on one line, and never a backtrace. If standard error is
            // closed too, the exit code is all that is left to say it with.
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Prints a line. Unlike `println!`, it lets the reader leave early, as `head` does.
fn print(text: impl std::fmt::Display) -> anyhow::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(anyhow::Error::new(error).context("cannot write to standard output"))
        }
        _ => Ok(()),
    }
}
