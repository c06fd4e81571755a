//! What reshaping costs a table's callers: steady rounds, by turns with rounds of constant change.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::cells::{BATCH, Cell, Test};
use super::entrant::{Entrant, Setup};
use super::figures::{Figures, Series};
use super::steady::WARM_UP_DIVISOR;
use super::{Run, distinct, take_turns};
use crate::contender::store::Settings;
use crate::driver::{Outcome, Timing};
use crate::exercise::{self, Exercise};
use crate::reshaping::{self, Changes};
use crate::traffic::{Distribution, Mix, Sizes, Stream, Write};

/// These rounds are longer than the others, so that each sees a large shard through all its changes.
const ROUND_FACTOR: u32 = 4;

/// A table of integers, and how it is called.
#[derive(Clone, Copy, PartialEq)]
pub struct Subject {
    pub keys: u64,
    pub ordered: bool,
    pub setup: Setup,
}

#[derive(Clone, Copy)]
pub enum Figure {
    Throughput,
    P99,
}

struct Rounds {
    steady: Vec<Outcome>,
    reshaped: Vec<Outcome>,
    /// Those that ended while the callers were timed.
    changes: u64,
    errors: u64,
}

/// Measures those of `cells` that are of this kind.
pub fn measure_all<'a>(run: &mut Run<'a>, cells: &[&'a Cell]) -> Result<()> {
    let mut wanted = Vec::new();
    for &cell in cells {
        if let Test::Reshaping(subject, figure) = cell.test {
            wanted.push((subject, cell, figure));
        }
    }
    for subject in distinct(wanted.iter().map(|&(subject, ..)| subject)) {
        let sharing: Vec<_> = wanted.iter().filter(|cell| cell.0 == subject).collect();
        let name = &sharing[0].1.name;
        run.bar.set_message(name.clone());
        let rounds = measure(run, subject).with_context(|| name.clone())?;
        for &&(_, cell, figure) in &sharing {
            run.record(cell, rounds.figures(figure));
        }
        ensure!(rounds.errors == 0, "coreshard gave {} wrong answers in {name}", rounds.errors);
    }
    Ok(())
}

fn measure(run: &Run<'_>, Subject { keys, ordered, setup }: Subject) -> Result<Rounds> {
    let callers = Entrant::Store(setup).callers(&run.rig);
    let mix = Mix { write: Write::Update, write_percent: 50, distribution: Distribution::Uniform };
    let stream = Arc::new(Stream::draw(mix, keys, callers.count(), BATCH));
    let table = Settings { ordered, ..setup.settings(&run.rig)? }.open(Sizes::WORDS)?;
    exercise::load(&*table, &callers, 0..keys)?;

    let mut exercise = Exercise::workload(&*table, &callers, BATCH, &stream);
    let (round_time, mut timed_changes) = (Some(run.round_time * ROUND_FACTOR), 0);
    let mut outcomes = take_turns(2, run.rounds, |turn| {
        table.settle();
        exercise.run(Some(run.round_time / WARM_UP_DIVISOR), Timing::Off)?;
        if turn == 0 {
            return exercise.run(round_time, Timing::Sampled);
        }
        let changes = Changes::default();
        reshaping::during(&*table, &changes, |_| {
            let outcome = exercise.run(round_time, Timing::Sampled);
            timed_changes += changes.completed();
            outcome
        })
    })?;
    let errors = exercise.finish()?.errors + table.store().stats().keys.abs_diff(keys);
    table.store().close()?;
    let (reshaped, steady) = (outcomes.remove(1), outcomes.remove(0));
    Ok(Rounds { steady, reshaped, changes: timed_changes, errors })
}

impl Rounds {
    fn figures(&self, figure: Figure) -> Figures {
        let of = |outcome: &Outcome| match figure {
            Figure::Throughput => outcome.operations_per_second() / 1e6,
            Figure::P99 => outcome.latency.microseconds_at(0.99),
        };
        Figures {
            ours: Series::of(&self.reshaped, of),
            others: vec![("steady", Series::of(&self.steady, of))],
            beside: vec![
                ("Changes", self.changes.to_string()),
                ("Errors", self.errors.to_string()),
            ],
        }
    }
}
