//! `greylag sim faults`.

use std::collections::BTreeMap;
use std::io::{Write, stderr};
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::ensure;
use fastrand::Rng;

use super::{REPLAY, counted, name_of, progress_bar, start_logging};
use crate::cli::{print, table};
use crate::election::Election;
use crate::lab::sim::{Control, schedule};

#[derive(clap::Args)]
pub struct Args {
    /// The first run's seed; each further run takes the next
    #[arg(long, value_name = "S", default_value_t = 1)]
    seed: u64,
    /// How many schedules to run [default: 100, or 1 with --log]
    #[arg(long, value_name = "N")]
    runs: Option<NonZero<u64>>,
    /// Use only this election [default: either, as the seed decides]
    #[arg(long, value_enum)]
    election: Option<Election>,
    /// How many to run at once [default: one for each core]
    #[arg(long, value_name = "J", value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
    /// Show the faults and the nodes' logs of a single run, on standard error
    #[arg(long)]
    log: bool,
}

struct Run {
    seed: u64,
    nodes: usize,
    control: Control,
    election: Election,
    simulated: Duration,
    failure: Option<String>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let runs = args.runs.map_or(if args.log { 1 } else { 100 }, u64::from);
    if args.log {
        ensure!(runs == 1, "--log shows one run; leave --runs out");
        start_logging()?;
    }
    let (bar, began) = (progress_bar(runs, "runs", args.log), Instant::now());
    let mut done = Vec::new();
    let mut failures = 0;
    run_in_parallel(args, runs, |run| {
        if let Some(failure) = &run.failure {
            failures += 1;
            bar.set_message(format!("({failures} failed)"));
            // If standard output has failed, printing the summary says so.
            let _ = bar.suspend(|| print(run.describe(failure)));
        }
        bar.inc(1);
        done.push(run);
    });
    bar.finish_and_clear();

    let simulated: f64 = done.iter().map(|it| it.simulated.as_secs_f64()).sum();
    let (total, took) = (counted(done.len(), "run"), began.elapsed().as_secs_f64());
    print(summarise(&done))?;
    print(format_args!(
        "\n{total} from seed {}, {simulated:.0} simulated seconds, {failures} failed.",
        args.seed
    ))?;
    // This alone differs from one time to the next, so it stays out of standard output.
    let speed = simulated / took;
    let _ = writeln!(stderr(), "Took {took:.1} s: {speed:.0} times real time.");
    ensure!(failures == 0, "{failures} of {total} failed");
    Ok(())
}

/// Hands the runs to `take` in order of seed, so that the output does not depend on the threads.
fn run_in_parallel(args: &Args, runs: u64, mut take: impl FnMut(Run)) {
    let cores = || thread::available_parallelism().map_or(1, usize::from);
    let jobs = args.jobs.map_or_else(cores, usize::from);
    let (next, (sender, results)) = (&AtomicU64::new(0), mpsc::channel());
    thread::scope(|scope| {
        for sender in vec![sender; jobs] {
            scope.spawn(move || {
                let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                indices.take_while(|&it| it < runs).try_for_each(|index| {
                    sender.send((index, Run::of(args.seed.wrapping_add(index), args.election)))
                })
            });
        }
        let (mut early, mut taken) = (BTreeMap::new(), 0);
        for (index, run) in results {
            early.insert(index, run);
            while let Some(run) = early.remove(&taken) {
                take(run);
                taken += 1;
            }
        }
    });
}

impl Run {
    fn of(seed: u64, election: Option<Election>) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut layout = schedule::random_layout(&mut random);
        layout.election = election.unwrap_or(layout.election);
        let mut run = Self {
            seed,
            nodes: layout.platforms(),
            control: layout.control,
            election: layout.election,
            simulated: Duration::ZERO,
            failure: None,
        };
        REPLAY.set(Some(run.replay()));
        match catch_unwind(AssertUnwindSafe(|| schedule::run(layout, &mut random))) {
            Ok(Ok(simulated)) => run.simulated = simulated,
            Ok(Err(breach)) => (run.simulated, run.failure) = (breach.at, Some(breach.to_string())),
            Err(_) => run.failure = Some("it panicked".to_owned()),
        }
        run
    }

    fn replay(&self) -> String {
        let (seed, election) = (self.seed, self.election.name());
        format!("greylag sim faults --seed {seed} --runs 1 --election {election}")
    }

    fn describe(&self, failure: &str) -> String {
        let (seed, nodes, control) = (self.seed, self.nodes, name_of(self.control));
        let replay = self.replay();
        format!("seed {seed} ({nodes} nodes, {control}): {failure}\nreplay: {replay}\n")
    }
}

fn summarise(runs: &[Run]) -> String {
    let row = |name: String, belongs: &dyn Fn(&Run) -> bool| {
        let group = || runs.iter().filter(|run| belongs(run));
        let failed = group().filter(|run| run.failure.is_some()).count();
        let count = group().count();
        (count > 0).then(|| [name, count.to_string(), failed.to_string()])
    };
    let sizes = [3..=5, 6..=10, 11..=25, 26..=50].map(|sizes| {
        let name = format!("{}-{} nodes", sizes.start(), sizes.end());
        row(name, &|run| sizes.contains(&run.nodes))
    });
    let elections = Election::ALL.map(|it| row(name_of(it), &|run| run.election == it));
    let controls = [
        Control::Flat,
        Control::Narrowed,
        Control::Mesh,
        Control::Radio,
    ];
    let controls = controls.map(|it| row(name_of(it), &|run| run.control == it));
    let rows = sizes.into_iter().chain(elections).chain(controls);
    table(["FLEETS", "RUNS", "FAILED"], rows.flatten())
}
