//! `greylag experiment`.

use std::path::PathBuf;

use comfy_table::CellAlignment;
use indicatif::{ProgressBar, ProgressStyle};

use super::{borderless, make_folder, print};
use crate::lab::experiments::{Experiment, Sheet};

#[derive(clap::Args)]
pub struct Args {
    /// Which experiment
    #[arg(value_enum)]
    name: Experiment,
    /// Fixes the random networks
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// The networks that each figure is taken over [default: 200, or 10 for failover and speed]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    runs: Option<u32>,
    /// A folder to write CSV files and SVG charts to
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    // A folder that cannot be made should be known of before the wait.
    if let Some(folder) = &args.out {
        make_folder(folder)?;
    }
    let runs = args.runs.unwrap_or(args.name.usual_runs());
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} networks, {eta} left")?;
    let progress = ProgressBar::no_length().with_style(style);
    let sheets = args.name.run(args.seed, runs, &progress);
    progress.finish_and_clear();

    for sheet in sheets? {
        let (title, seed, table) = (&sheet.title, args.seed, table(&sheet));
        print(format!("{title} (seed {seed}, {runs} runs)\n\n{table}\n"))?;
        if let Some(folder) = &args.out {
            sheet.save(folder)?;
        }
    }
    Ok(())
}

pub(super) fn table(sheet: &Sheet) -> String {
    let mut table = borderless(sheet.header(), sheet.lines());
    // The figures follow the point and the method.
    for column in table.column_iter_mut().skip(2) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table.trim_fmt()
}
