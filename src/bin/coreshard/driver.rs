//! The one loop that every caller runs, whatever it calls and wherever it runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use hdrhistogram::Histogram;

use crate::traffic::{Request, Requests, Script, Shape, Sizes, Tally};

/// How many single calls are built at a time. The first of them is the one that is sampled.
const SINGLES_PER_TURN: u64 = 64;
/// One batch in this many is sampled.
const BATCHES_PER_SAMPLE: u64 = 16;
const OPERATIONS_PER_CLOCK_READ: u64 = 2048;
/// Large records cut the counts above down to about this much data.
const STRIDE_BYTES: u64 = 1 << 20;

/// One caller's way of calling a contender. A blocking one never returns `Pending`.
pub trait Client<S: Shape> {
    /// Makes one call for each request.
    async fn call_each(&mut self, requests: &[Request<S>], tally: &mut Tally) -> Result<()>;

    /// Makes one call for all the requests.
    async fn call_batch(&mut self, requests: &Requests<S>, tally: &mut Tally) -> Result<()>;
}

/// Which calls are timed. Two clock reads cost more than an operation does.
#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    Off,
    Sampled,
    #[cfg(feature = "peers")]
    EveryCall,
}

/// What all the callers of one run are told.
#[derive(Clone)]
pub struct Orders {
    pub sizes: Sizes,
    pub is_ordered: bool,
    /// Operations in a call. One means the single calls.
    pub batch: usize,
    pub timing: Timing,
    pub until: Until,
}

/// When a caller stops, if its script has not ended by then.
#[derive(Clone)]
#[cfg_attr(not(feature = "peers"), expect(dead_code, reason = "only `compare` uses them all"))]
pub enum Until {
    End,
    Deadline(Instant),
    /// It has made this many operations.
    Operations(u64),
    /// The flag is up.
    Flag(Arc<AtomicBool>),
}

/// What some callers did.
#[derive(Default)]
pub struct Outcome {
    pub operations: u64,
    pub elapsed: Duration,
    pub tally: Tally,
    pub latency: Latency,
}

impl Outcome {
    pub fn operations_per_second(&self) -> f64 {
        self.operations as f64 / self.elapsed.as_secs_f64()
    }

    /// Adds a run that came before or after this one.
    pub fn append(&mut self, other: &Self) {
        self.operations += other.operations;
        self.elapsed += other.elapsed;
        self.tally += other.tally;
        self.latency.0 += &other.latency.0;
    }
}

/// The times of calls, in nanoseconds, to three digits.
pub struct Latency(pub Histogram<u64>);

impl Default for Latency {
    fn default() -> Self {
        Self(Histogram::new(3).expect("three digits are supported"))
    }
}

impl Latency {
    #[cfg(feature = "peers")]
    pub fn microseconds_at(&self, quantile: f64) -> f64 {
        self.0.value_at_quantile(quantile) as f64 / 1e3
    }

    fn record_since(&mut self, start: Instant) {
        let nanoseconds = start.elapsed().as_nanos() as u64;
        self.0.record(nanoseconds).expect("the histogram grows to fit");
    }
}

/// A caller that has stopped, with its script, to go on from where it was.
pub struct Finished {
    pub script: Script,
    pub started: Instant,
    pub outcome: Outcome,
}

/// Calls `client` with the operations of `script` until that ends or its orders say to stop.
pub async fn drive<S: Shape>(
    mut client: impl Client<S>,
    mut script: Script,
    orders: Orders,
) -> Result<Finished> {
    let stride = orders.sizes.records_in(STRIDE_BYTES);
    let singles = orders.batch == 1;
    let per_turn = if singles { SINGLES_PER_TURN.min(stride) as usize } else { orders.batch };
    let mut requests = Requests::new(orders.sizes, per_turn, orders.is_ordered);
    let mut outcome = Outcome::default();
    let Outcome { operations, tally, latency, .. } = &mut outcome;
    let mut next_clock_read = 0;
    let started = Instant::now();

    for turn in 0u64.. {
        requests.refill(&mut script);
        let all = requests.all();
        if all.is_empty() {
            break;
        }
        let timed = match orders.timing {
            Timing::Off => 0,
            // The first batch of a run allocates its buffers, so it is not the one.
            Timing::Sampled => usize::from(singles || turn % BATCHES_PER_SAMPLE == 1),
            #[cfg(feature = "peers")]
            Timing::EveryCall => all.len(),
        };
        if singles {
            for request in all[..timed].chunks(1) {
                let start = Instant::now();
                client.call_each(request, tally).await?;
                latency.record_since(start);
            }
            client.call_each(&all[timed..], tally).await?;
        } else {
            let start = (timed > 0).then(Instant::now);
            client.call_batch(&requests, tally).await?;
            if let Some(start) = start {
                latency.record_since(start);
            }
        }
        *operations += all.len() as u64;
        let is_over = match &orders.until {
            Until::Deadline(deadline) if turn > 0 && *operations >= next_clock_read => {
                next_clock_read = *operations + OPERATIONS_PER_CLOCK_READ.min(stride);
                Instant::now() >= *deadline
            }
            Until::Deadline(_) | Until::End => false,
            Until::Operations(most) => *operations >= *most,
            Until::Flag(flag) => flag.load(Ordering::Relaxed),
        };
        if is_over {
            break;
        }
    }
    outcome.elapsed = started.elapsed();
    Ok(Finished { script, started, outcome })
}
