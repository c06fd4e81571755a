//! Measurements of a table that grows from empty.
//!
//! Each runs in a child process, so that memory which one contender freed can neither serve
//! another nor count against it.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::Run;
use super::cells::Data;
use super::entrant::{Entrant, Rig, Setup};
use super::figures::Figures;
use crate::driver::{Latency, Timing};
use crate::exercise::{self, Exercise};
use crate::host;
use crate::traffic::Operation;

const SLOWEST_INSERTS: usize = 100;
/// A round here takes seconds, whatever the time of a round is set to.
const MOST_ROUNDS: usize = 3;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Growth {
    /// Millions of batched inserts a second.
    Load,
    /// The milliseconds that one caller's slowest single inserts took together.
    Stalls,
    /// Resident bytes per key beyond key and value, averaged over the tenths of the load.
    Memory,
}

const FIRST_KEYS: u64 = 1000;

/// What a child process is asked for.
#[derive(Serialize, Deserialize)]
struct Probe {
    growth: Growth,
    entrant: Entrant,
    data: Data,
    rig: Rig,
}

pub fn measure(run: &Run<'_>, data: Data, growth: Growth, setup: Setup) -> Result<Figures> {
    let entrants: Vec<_> = [Entrant::Store(setup)].into_iter().chain(Entrant::peers()).collect();
    let rounds = if growth == Growth::Memory { 1 } else { run.rounds.min(MOST_ROUNDS) };
    let figures = super::alternate(entrants.len(), rounds, |turn| {
        Probe { growth, entrant: entrants[turn], data, rig: run.rig.clone() }.ask_child()
    })?;
    Ok(Figures::against_peers(setup, &entrants, &figures))
}

/// The child's side: takes the measurement that `json` describes, and prints its figure.
pub fn answer_probe(json: &str) -> Result<()> {
    let probe: Probe = serde_json::from_str(json).context("this command is for `compare` alone")?;
    println!("{}", probe.take()?);
    Ok(())
}

impl Probe {
    fn ask_child(&self) -> Result<f64> {
        // Unlike the program's path, this names the running binary even after a rebuild.
        let mut command = Command::new("/proc/self/exe");
        command.arg("probe").arg(serde_json::to_string(self)?).stderr(Stdio::inherit());
        if self.growth == Growth::Memory {
            // Otherwise a table that a peer has outgrown counts against it for another second.
            command.env("MIMALLOC_PURGE_DELAY", "0");
        }
        let output = command.output().context("cannot start a child process")?;
        ensure!(
            output.status.success(),
            "{}'s process failed: {}",
            self.entrant.name(),
            output.status
        );
        Ok(str::from_utf8(&output.stdout)?.trim().parse()?)
    }

    fn take(&self) -> Result<f64> {
        let Data { sizes, keys } = self.data;
        let opened = self.entrant.open(&self.rig, sizes, 0, self.growth == Growth::Stalls)?;
        // The process is about to end, which frees millions of records faster than a drop.
        let opened = std::mem::ManuallyDrop::new(opened);
        let contender = opened.contender();
        let mut callers = self.entrant.callers(&self.rig);

        let figure = match self.growth {
            Growth::Load => {
                exercise::load(contender, &callers, 0..keys)?.operations_per_second() / 1e6
            }
            Growth::Stalls => {
                callers.cpus.truncate(1);
                let mut inserts =
                    Exercise::sweep(contender, &callers, 1, Operation::Insert, 0..keys);
                slowest_nanoseconds(&inserts.run(None, Timing::EveryCall)?.latency) as f64 / 1e6
            }
            Growth::Memory => {
                // The first keys bring in code, stacks and each thread's first huge page of heap. That
                // is the cost of a process, and not of a key.
                let first_keys = FIRST_KEYS.min(keys / 20);
                exercise::load(contender, &callers, 0..first_keys)?;
                let (resident_before, mut overheads) = (host::resident_bytes()?, Vec::new());
                for stage in exercise::tenths(keys).filter(|stage| !stage.is_empty()) {
                    let loaded = stage.end as f64;
                    exercise::load(contender, &callers, stage.start.max(first_keys)..stage.end)?;
                    let resident = host::resident_bytes()?.saturating_sub(resident_before);
                    overheads.push(resident as f64 / loaded - sizes.mean_bytes());
                }
                overheads.iter().sum::<f64>() / overheads.len() as f64
            }
        };

        let errors = exercise::read_back(contender, &callers, keys)?;
        ensure!(errors == 0, "{errors} loaded keys were missing or wrong");
        Ok(figure)
    }
}

fn slowest_nanoseconds(Latency(histogram): &Latency) -> u64 {
    let ascending: Vec<_> = histogram.iter_recorded().collect();
    let calls = ascending.iter().rev().flat_map(|bucket| {
        std::iter::repeat_n(bucket.value_iterated_to(), bucket.count_at_value() as usize)
    });
    calls.take(SLOWEST_INSERTS).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_slowest_calls_are_added_up() {
        let mut latency = Latency::default();
        for (nanoseconds, calls) in [(10, 5000), (200, 97), (1000, 2)] {
            latency.0.record_n(nanoseconds, calls).unwrap();
        }
        assert_eq!(slowest_nanoseconds(&latency), 2 * 1000 + 97 * 200 + 10);
    }
}
