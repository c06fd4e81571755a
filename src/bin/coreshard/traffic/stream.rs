//! The random part of a workload, drawn before the clock starts: which key, and read or write.

use std::thread;

use clap::ValueEnum;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::Zipf;
use serde::Serialize;

use crate::host;

/// A step keeps one bit for itself.
pub const MAX_KEYS: u64 = 1 << 31;

const ZIPF_EXPONENT: f64 = 0.99;
/// A prime above [`MAX_KEYS`], so multiplying by it permutes the keys, however many there are.
const SCATTER: u64 = 2_654_435_761;
/// Too long for a branch predictor to learn.
const MIN_STEPS: usize = 1 << 20;
/// Going round this many distinct keys takes a gibibyte of cache lines, which no cache holds.
const MAX_STEPS: usize = 1 << 24;

/// How keys are chosen.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Distribution {
    /// Every key alike
    Uniform,
    /// Zipf 0.99, with the popular keys scattered over the table
    #[value(alias = "zipfian")]
    Zipf,
    /// Zipf 0.99, with the newest keys the most popular
    Latest,
}

/// What a workload's writes do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Write {
    /// Replace a value.
    Update,
    /// Read, change and write a value atomically.
    Modify,
    /// Add one to a counter. Afterwards, the counts that came back are audited.
    Count,
    /// Add a new key.
    Insert,
    /// Add a new key, in a workload whose reads are short scans from the loaded keys.
    InsertAmongScans,
    /// Add a new key and delete the oldest, by turns.
    Churn,
}

/// A workload.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mix {
    pub write: Write,
    pub write_percent: u32,
    pub distribution: Distribution,
}

/// One operation, in four bytes, so that reading the stream takes little from the caches.
#[derive(Clone, Copy, Default)]
pub struct Step(u32);

impl Step {
    /// How many keys are newer than the chosen one.
    #[inline]
    pub fn age(self) -> u64 {
        u64::from(self.0 >> 1)
    }

    #[inline]
    pub fn writes(self) -> bool {
        self.0 & 1 == 1
    }
}

/// The steps of all callers, for a table that starts with the keys numbered `0..keys`.
pub struct Stream {
    pub mix: Mix,
    pub keys: u64,
    pub steps: Box<[Step]>,
}

impl Stream {
    /// Draws a stream that is long enough for `callers` callers, `batch` steps at a time.
    pub fn draw(mix: Mix, keys: u64, callers: usize, batch: usize) -> Self {
        let length = (2 * keys as usize).clamp(MIN_STEPS, MAX_STEPS);
        let length = length.max(callers * batch.max(1 << 14));
        let mut steps = vec![Step::default(); length].into_boxed_slice();
        thread::scope(|scope| {
            for (seed, part) in (0..).zip(steps.chunks_mut(length.div_ceil(host::parallelism()))) {
                scope.spawn(move || draw_part(mix, keys, seed, part));
            }
        });
        Self { mix, keys, steps }
    }
}

fn draw_part(mix: Mix, keys: u64, seed: u64, steps: &mut [Step]) {
    let mut random = SmallRng::seed_from_u64(seed);
    let zipf = Zipf::new(keys as f64, ZIPF_EXPONENT).expect("there is at least one key");
    steps.fill_with(|| {
        let age = match mix.distribution {
            Distribution::Uniform => random.random_range(0..keys),
            Distribution::Zipf => random.sample(zipf) as u64 * SCATTER % keys,
            Distribution::Latest => (random.sample(zipf) as u64 - 1).min(keys - 1),
        };
        Step((age as u32) << 1 | u32::from(random.random_ratio(mix.write_percent, 100)))
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_has_its_share_of_writes_and_its_skew() {
        const KEYS: u64 = 1000;
        let mix = Mix { write: Write::Update, write_percent: 5, distribution: Distribution::Zipf };
        let steps = Stream::draw(mix, KEYS, 1, 1).steps;
        let share = |count: usize| count as f64 / steps.len() as f64;
        assert!((share(steps.iter().filter(|step| step.writes()).count()) - 0.05).abs() < 0.002);

        let mut hits = [0; KEYS as usize];
        steps.iter().for_each(|step| hits[step.age() as usize] += 1);
        hits.sort_unstable();
        let harmonic: f64 = (1..=KEYS).map(|rank| (rank as f64).powf(-0.99)).sum();
        assert!((share(hits[hits.len() - 1]) - 1.0 / harmonic).abs() < 0.002);
        assert!(hits[0] > 0, "scattering left a key out");
    }
}
