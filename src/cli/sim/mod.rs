//! `greylag sim`.

mod faults;
mod options;
mod scenario;
mod values;

use std::cell::RefCell;
use std::io::{IsTerminal, Write, stderr};
use std::panic;

use anyhow::Context;
use indicatif::{ProgressBar, ProgressStyle};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    scenario: options::Args,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run random fleets under random faults, and check every promise
    Faults(faults::Args),
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    name_replays_on_panic();
    match &args.command {
        Some(Command::Faults(args)) => faults::run(args),
        None => scenario::run(&args.scenario),
    }
}

thread_local! {
    /// The command that repeats what this thread is simulating.
    static REPLAY: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// A release build aborts on a panic, so only a hook can still say which run it was.
fn name_replays_on_panic() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        if let Some(replay) = REPLAY.take() {
            let _ = writeln!(stderr(), "replay: {replay}");
        }
    }));
}

/// The nodes' spans carry the virtual time, so the real one is left out.
fn start_logging() -> anyhow::Result<()> {
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into());
    tracing_subscriber::fmt()
        .with_env_filter(filter.from_env().context("RUST_LOG is not a filter")?)
        .with_writer(stderr)
        .with_ansi(stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false)
        .without_time()
        .init();
    Ok(())
}

/// It shows only on a terminal, and never among log lines.
fn progress_bar(length: u64, unit: &str, is_logging: bool) -> ProgressBar {
    if is_logging {
        return ProgressBar::hidden();
    }
    let template = format!("{{wide_bar}} {{pos}}/{{len}} {unit}, {{eta}} left {{msg}}");
    let style = ProgressStyle::with_template(&template).expect("the template is well-formed");
    ProgressBar::new(length).with_style(style)
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The word by which the command line knows a value.
fn name_of(value: impl clap::ValueEnum) -> String {
    let value = value.to_possible_value().expect("no value is hidden");
    value.get_name().to_owned()
}
