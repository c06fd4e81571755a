//! The cells that set the store against the machine itself: a bare round trip, and doing nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{hint, thread};

use anyhow::Result;
use crossbeam::utils::CachePadded;
use rustix::time::{ClockId, clock_gettime};

use super::Run;
use super::entrant::{Entrant, Opened, Rig, Setup};
use super::figures::{Figures, Series};
use crate::driver::Timing;
use crate::exercise::{self, Exercise};
use crate::host;
use crate::traffic::{Distribution, Mix, Sizes, Stream, Write};

const SMALL_TABLE_KEYS: u64 = 1000;
/// Bounces are timed in runs of this many, so that the clock adds nothing to the yardstick.
const BOUNCES_PER_SAMPLE: u32 = 200;
const IDLE_SETTLING: Duration = Duration::from_millis(200);
/// The idle store is watched for as long as this many rounds take.
const IDLE_ROUNDS: u32 = 12;

fn small_table(setup: Setup, rig: &Rig) -> Result<Opened> {
    let entrant = Entrant::Store(setup);
    let opened = entrant.open(rig, Sizes::WORDS, SMALL_TABLE_KEYS, false)?;
    exercise::load(opened.contender(), &entrant.callers(rig), 0..SMALL_TABLE_KEYS)?;
    Ok(opened)
}

/// The median nanoseconds of a mailed put, and of a cache line's trip between the same two CPUs.
pub fn round_trip(run: &Run<'_>) -> Result<Figures> {
    let (near, others) = run.rig.split()?;
    let far = others[0];
    let rig = Rig { cpus: vec![near, far], tasks: 1 };
    let mix = Mix { write: Write::Update, write_percent: 100, distribution: Distribution::Uniform };
    let stream = Arc::new(Stream::draw(mix, SMALL_TABLE_KEYS, 1, 1));

    let opened = small_table(Setup::Remote, &rig)?;
    opened.park()?;
    let callers = Entrant::Store(Setup::Remote).callers(&rig);
    let mut puts = Exercise::workload(opened.contender(), &callers, 1, &stream);
    let (mut ours, mut bare) = (Series::default(), Series::default());
    for _ in 0..run.rounds {
        let outcome = opened.unparked(|| puts.run(Some(run.round_time), Timing::EveryCall))?;
        ours.0.push(outcome.latency.0.value_at_quantile(0.5) as f64);
        bare.0.push(bounce(near, far, run.round_time));
    }
    Ok(Figures::new(ours, vec![("bare round trip", bare)]))
}

/// The median nanoseconds in which a cache line goes from `near` to `far` and back.
fn bounce(near: usize, far: usize, duration: Duration) -> f64 {
    const STOP: u64 = u64::MAX;
    // The near side writes odd numbers, and the far side answers each with the next even one.
    let line = CachePadded::new(AtomicU64::new(0));
    let wait_past = |sent| loop {
        match line.load(Ordering::Acquire) {
            seen if seen == sent => hint::spin_loop(),
            seen => break seen,
        }
    };
    let serve = || {
        let (mut samples, mut count) = (Series::default(), 0);
        let deadline = Instant::now() + duration;
        while samples.0.is_empty() || Instant::now() < deadline {
            let start = Instant::now();
            for _ in 0..BOUNCES_PER_SAMPLE {
                line.store(count + 1, Ordering::Release);
                count = wait_past(count + 1);
            }
            samples.0.push(start.elapsed().as_nanos() as f64 / f64::from(BOUNCES_PER_SAMPLE));
        }
        line.store(STOP, Ordering::Release);
        samples
    };
    let answer = || {
        let mut count = 0;
        // `STOP` is the one number that has no next.
        while let Some(next) = wait_past(count).checked_add(1) {
            count = next;
            line.store(count, Ordering::Release);
        }
        Series::default()
    };
    let side = |serves| if serves { serve() } else { answer() };
    host::on_pinned_threads([(near, true), (far, false)], side)[0].median()
}

/// The percentage of one CPU that this process uses while it holds an idle store and nothing else.
pub fn idle(run: &Run<'_>) -> Result<Figures> {
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime));
    let _store = small_table(Setup::Threads, &run.rig)?;
    thread::sleep(IDLE_SETTLING);
    let (start, used_before) = (Instant::now(), cpu_time()?);
    thread::sleep(run.round_time * IDLE_ROUNDS);
    let percent = 100.0 * (cpu_time()? - used_before).div_duration_f64(start.elapsed());
    Ok(Figures::new(Series(vec![percent]), Vec::new()))
}

/// Watches whether the peers' allocator gets the huge pages that it asks for.
#[derive(Default)]
pub struct HugePages {
    /// What the largest load of a peer added to anonymous memory, and to huge pages.
    largest: (u64, u64),
}

impl HugePages {
    pub fn watch<R>(&mut self, load: impl FnOnce() -> Result<R>) -> Result<R> {
        let read = |name| host::proc_bytes("/proc/self/smaps_rollup", name);
        let (all, huge) = (read("Anonymous")?, read("AnonHugePages")?);
        let result = load()?;
        let added =
            (read("Anonymous")?.saturating_sub(all), read("AnonHugePages")?.saturating_sub(huge));
        self.largest = self.largest.max(added);
        Ok(result)
    }

    /// The percentage of that load in huge pages, if it was large enough to tell.
    pub fn percent(&self) -> Option<f64> {
        let (all, huge) = self.largest;
        (all >= 64 << 20).then(|| 100.0 * huge.min(all) as f64 / all as f64)
    }
}
