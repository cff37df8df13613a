//! Experiments that compare the elections: the paper's two, and Greylag's own. A seed fixes all
//! their figures, except the times that `speed` takes from the clock.

mod chart;
mod failover;
mod geometry;
mod moving;
mod placement;
mod sheet;
mod speed;
mod split;

use fastrand::Rng;
use indicatif::ProgressBar;

pub use chart::percentile_chart;
pub use sheet::{Column, Sheet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Experiment {
    /// How far each election's master is from the best, on random graphs
    Placement,
    /// How many domains each election makes of a network too large for one master
    Split,
    /// The paper's first: 18 moving nodes, whose master fails every 20 s
    Moving,
    /// The paper's second: placement against the number of lost nodes
    LostNodes,
    /// The time and the messages that a failover takes, in the simulator
    Failover,
    /// How long this machine takes to work out the optimal election
    Speed,
}

impl Experiment {
    /// The random networks that each figure is taken over, unless the user says otherwise.
    pub fn usual_runs(self) -> u32 {
        match self {
            Self::Placement | Self::Split | Self::Moving | Self::LostNodes => 200,
            Self::Failover | Self::Speed => 10,
        }
    }

    pub fn run(self, seed: u64, runs: u32, progress: &ProgressBar) -> anyhow::Result<Vec<Sheet>> {
        let trials = Trials {
            seed,
            runs,
            progress,
        };
        match self {
            Self::Placement => placement::run(&trials),
            Self::Split => split::run(&trials),
            Self::Moving => moving::over_time(&trials),
            Self::LostNodes => moving::against_lost_nodes(&trials),
            Self::Failover => failover::run(&trials),
            Self::Speed => speed::run(&trials),
        }
    }
}

struct Trials<'a> {
    seed: u64,
    runs: u32,
    progress: &'a ProgressBar,
}

impl Trials<'_> {
    /// Runs a trial of each case many times. Each has a generator of its own, so that asking for
    /// more runs only adds to the same ones.
    fn repeat<Case: Copy>(
        &self,
        cases: impl IntoIterator<Item = Case>,
        mut trial: impl FnMut(Case, &mut Rng) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let cases: Vec<_> = cases.into_iter().collect();
        let total = cases.len() as u64 * u64::from(self.runs);
        self.progress.set_length(total);
        let mut of_experiment = Rng::with_seed(self.seed);
        for case in cases {
            let mut of_case = of_experiment.fork();
            for _ in 0..self.runs {
                trial(case, &mut of_case.fork())?;
                self.progress.inc(1);
            }
        }
        Ok(())
    }
}

/// Every pair of one of each.
fn pairs<A: Copy, B: Copy>(first: impl IntoIterator<Item = A>, second: &[B]) -> Vec<(A, B)> {
    let with = |a| second.iter().map(move |&b| (a, b));
    first.into_iter().flat_map(with).collect()
}
