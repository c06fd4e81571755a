//! Seeded steps for a table of any shape.

use std::collections::HashMap;
use std::ops::Range;

use coreshard::Version;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::driver::Shape;
use super::setup::seed;
use super::steps::{Bytes, Call, Edit, Op, Reply, Step};

/// The generator of one part of a test.
pub fn random(stream: u64) -> SmallRng {
    SmallRng::seed_from_u64(seed().rotate_left(32) ^ stream)
}

/// The key of a number. Keys of no fixed width have many lengths, and that of 0 is empty.
pub fn key(shape: Shape, number: u64) -> Bytes {
    let digits = 8 - number.leading_zeros() as usize / 8;
    let padding = if number % 97 == 96 { 1000 + number % 50 } else { number % 23 };
    let mut bytes = number.to_le_bytes().to_vec();
    bytes.resize(shape.key_width.unwrap_or(digits + padding as usize), 0);
    bytes
}

pub struct Workload {
    pub random: SmallRng,
    pub keys: Range<u64>,
    /// Values of no fixed width are up to 40 bytes longer or shorter than one of these.
    pub sizes: &'static [usize],
    shape: Shape,
    /// The last that was shown for each key, which may be out of date.
    versions: HashMap<Bytes, Version>,
}

impl Workload {
    pub fn new(shape: Shape, stream: u64, keys: Range<u64>) -> Self {
        Self { random: random(stream), keys, sizes: &[0, 40], shape, versions: HashMap::new() }
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).unwrap()
    }

    /// Up to `most` steps that `call` can carry. A quarter take the key of an earlier one.
    pub fn steps(&mut self, call: Call, most: usize) -> Vec<Step> {
        let mut steps: Vec<Step> = Vec::new();
        for _ in 0..self.random.random_range(1..=most) {
            let earlier = steps.choose(&mut self.random).filter(|_| self.random.random_ratio(1, 4));
            let key = match earlier {
                Some(step) => step.key.clone(),
                None => key(self.shape, self.random.random_range(self.keys.clone())),
            };
            let op = match call {
                Call::GetMany => Op::Get,
                Call::PutMany => Op::Put(self.value()),
                _ => std::iter::repeat_with(|| self.op(&key))
                    .flatten()
                    .find(|op| call.carries(op))
                    .unwrap(),
            };
            steps.push(Step { key, op });
        }
        steps
    }

    /// Keeps the versions in some replies for later steps to expect.
    pub fn learn(&mut self, steps: &[Step], replies: &[Reply]) {
        for (step, reply) in steps.iter().zip(replies) {
            if let Reply::Set(version) | Reply::Versioned(Some((_, version))) = reply {
                self.versions.insert(step.key.clone(), *version);
            }
        }
    }

    fn op(&mut self, key: &Bytes) -> Option<Op> {
        let version = self.versions.get(key).copied();
        Some(match self.random.random_range(0..24) {
            0 => Op::Get,
            1 => Op::GetWith,
            2 => Op::Contains,
            3 | 4 => Op::GetVersioned,
            5 | 6 => Op::Put(self.value()),
            7 => Op::PutIfAbsent(self.value()),
            8 => Op::Delete,
            9 => Op::Take,
            10 => Op::CompareAndSet(None, self.value()),
            11 => Op::CompareAndSet(version, self.value()),
            12 => Op::CompareAndDelete(version?),
            13 => Op::Update(Some(self.value())),
            14 => Op::Update(None),
            15 => Op::UpdateWith(Some(self.value())),
            16 => Op::UpdateWith(None),
            17 => Op::Edit(Edit::Look),
            18 => Op::Edit(Edit::Delete),
            19 => Op::Edit(Edit::Set(self.value())),
            20 => Op::Edit(Edit::Invert),
            21 if self.shape.value_width.is_none() => {
                Op::Edit(Edit::Append(vec![self.random.random(); self.random.random_range(0..20)]))
            }
            _ => {
                self.shape.counts?;
                Op::Incr(self.random.random::<i64>() >> self.pick(&[0, 31, 56, 61]))
            }
        })
    }

    fn value(&mut self) -> Bytes {
        let near = (self.pick(self.sizes) + self.random.random_range(0..=80)).saturating_sub(40);
        let mut bytes = vec![0; self.shape.value_width.unwrap_or(near)];
        // All zeros and all ones look like empty slots, and are the ends of a counter's range.
        match self.random.random_range(0..16) {
            0 => {}
            1 => bytes.fill(0xff),
            _ => self.random.fill(&mut bytes[..]),
        }
        bytes
    }
}
