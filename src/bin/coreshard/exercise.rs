//! Runs on one contender: loading it, and a workload that goes on from round to round.

use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::contender::{Callers, Contender};
use crate::driver::{Orders, Outcome, Timing, Until};
use crate::traffic::{Operation, Script, Stream, Tally, Write, greatest_key_word};

const SWEEP_BATCH: u64 = 64;
const SWEEP_BATCH_BYTES: u64 = 1 << 20;

pub struct Exercise<'a> {
    contender: &'a dyn Contender,
    callers: &'a Callers,
    batch: usize,
    scripts: Vec<Script>,
    stream: Option<Arc<Stream>>,
    /// Of all rounds, warm-ups included.
    tally: Tally,
}

impl<'a> Exercise<'a> {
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
        let until = duration.map_or(Until::End, |span| Until::Deadline(Instant::now() + span));
        self.run_until(until, timing)
    }

    /// Like [`run`](Self::run), with any kind of end.
    pub fn run_until(&mut self, until: Until, timing: Timing) -> Result<Outcome> {
        let orders = Orders {
            sizes: self.contender.sizes(),
            is_ordered: self.contender.is_ordered(),
            batch: self.batch,
            timing,
            until,
        };
        let finished = self.contender.run(self.callers, mem::take(&mut self.scripts), &orders)?;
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

    /// The tally of all rounds. Counters that fail their audit add an error to it, and so do scans
    /// that ran out before the last of the loaded keys.
    pub fn finish(self) -> Result<Tally> {
        let mut tally = self.tally;
        let Some(stream) = self.stream else { return Ok(tally) };
        if stream.mix.write == Write::InsertAmongScans {
            tally.errors += u64::from(tally.ran_out_before(greatest_key_word(stream.keys)));
        }
        if stream.mix.write == Write::Count {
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

/// How many keys are missing or wrong in a sample of those numbered `0..keys`. A contender that
/// dropped inserts would look fast and small.
#[cfg(feature = "peers")]
pub fn read_back(contender: &dyn Contender, callers: &Callers, keys: u64) -> Result<u64> {
    const KEYS_PER_TENTH: u64 = 10_000;
    let errors = |tenth: Range<u64>| {
        let sample = tenth.start..tenth.end.min(tenth.start + KEYS_PER_TENTH);
        Ok(sweep(contender, callers, Operation::Read, sample)?.tally.errors)
    };
    tenths(keys).map(errors).sum()
}

/// Cuts the keys numbered `0..keys` into ten runs, for a load in stages.
pub fn tenths(keys: u64) -> impl ExactSizeIterator<Item = Range<u64>> {
    (0..10).map(move |part| stage(keys, part, 10))
}

/// One of `parts` equal runs of the keys numbered `0..keys`.
pub fn stage(keys: u64, part: usize, parts: usize) -> Range<u64> {
    let edge = |part: usize| keys * part as u64 / parts as u64;
    edge(part)..edge(part + 1)
}

/// Applies `operation` once to each of `keys`, in batches.
pub fn sweep(
    contender: &dyn Contender,
    callers: &Callers,
    operation: Operation,
    keys: Range<u64>,
) -> Result<Outcome> {
    let batch = SWEEP_BATCH.min(contender.sizes().records_in(SWEEP_BATCH_BYTES)) as usize;
    Exercise::sweep(contender, callers, batch, operation, keys).run(None, Timing::Off)
}
