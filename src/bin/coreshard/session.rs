//! Runs on one contender: loading it, and a workload that goes on from round to round.

use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::contender::{Callers, Contender};
use crate::driver::{Orders, Outcome, Timing};
use crate::traffic::{Operation, Script, Stream, Tally, Write};

const SWEEP_BATCH: u64 = 64;
const SWEEP_BATCH_BYTES: u64 = 1 << 20;

pub struct Session<'a> {
    contender: &'a dyn Contender,
    callers: &'a Callers,
    batch: usize,
    scripts: Vec<Script>,
    stream: Option<Arc<Stream>>,
    /// Of all rounds, warm-ups included.
    tally: Tally,
}

impl<'a> Session<'a> {
    /// Runs `stream` on a contender that holds its keys.
    pub fn workload(
        contender: &'a dyn Contender,
        callers: &'a Callers,
        batch: usize,
        stream: &Arc<Stream>,
    ) -> Self {
        let scripts = Script::lanes(stream, callers.count());
        let stream = Some(Arc::clone(stream));
        Self { contender, callers, batch, scripts, stream, tally: Tally::default() }
    }

    /// Applies `operation` once to each of `keys`.
    pub fn sweep(
        contender: &'a dyn Contender,
        callers: &'a Callers,
        batch: usize,
        operation: Operation,
        keys: Range<u64>,
    ) -> Self {
        let scripts = Script::sweeps(operation, keys, callers.count());
        Self { contender, callers, batch, scripts, stream: None, tally: Tally::default() }
    }

    /// Runs all callers for `duration`, or to the end of a sweep. The outcome's time is from the
    /// first one's start to the last one's end.
    pub fn run(&mut self, duration: Option<Duration>, timing: Timing) -> Result<Outcome> {
        let orders = Orders {
            sizes: self.contender.sizes(),
            batch: self.batch,
            timing,
            deadline: duration.map(|duration| Instant::now() + duration),
        };
        let finished = self.contender.run(self.callers, mem::take(&mut self.scripts), orders)?;
        let first = finished.iter().map(|caller| caller.started).min();
        let last = finished.iter().map(|caller| caller.started + caller.outcome.elapsed).max();

        let mut outcome = Outcome::default();
        for caller in finished {
            outcome.append(&caller.outcome);
            self.scripts.push(caller.script);
        }
        outcome.elapsed = first.zip(last).map_or(Duration::ZERO, |(first, last)| last - first);
        self.tally += outcome.tally;
        Ok(outcome)
    }

    /// The tally of all rounds. Counters that fail their audit add an error to it.
    pub fn finish(self) -> Result<Tally> {
        let mut tally = self.tally;
        if let Some(stream) = self.stream.filter(|stream| stream.mix.write == Write::Count) {
            let last =
                sweep(self.contender, self.callers, Operation::Modify, 0..stream.keys)?.tally;
            tally.errors += u64::from(!tally.counts_agree_with(&last));
            tally += last;
        }
        Ok(tally)
    }
}

/// Inserts the keys numbered `keys`, in batches.
pub fn load(contender: &dyn Contender, callers: &Callers, keys: Range<u64>) -> Result<Outcome> {
    sweep(contender, callers, Operation::Insert, keys)
}

/// Cuts the keys numbered `0..keys` into ten runs, for a load in stages.
pub fn tenths(keys: u64) -> impl ExactSizeIterator<Item = Range<u64>> {
    (0..10u32).map(u64::from).map(move |part| keys * part / 10..keys * (part + 1) / 10)
}

/// Applies `operation` once to each of `keys`, in batches.
pub fn sweep(
    contender: &dyn Contender,
    callers: &Callers,
    operation: Operation,
    keys: Range<u64>,
) -> Result<Outcome> {
    let batch = SWEEP_BATCH.min(contender.sizes().records_in(SWEEP_BATCH_BYTES)) as usize;
    Session::sweep(contender, callers, batch, operation, keys).run(None, Timing::Off)
}
