//! Values that vouch for themselves: each follows from its table, its key and the wave that wrote it.
//!
//! One writer takes every key through numbered waves and notes each acknowledgement. A read must then
//! equal the value of a wave that stood while it ran, which no torn, stale or foreign one does.

use std::sync::atomic::{AtomicU64, Ordering};

use rand::RngExt;

use super::driver::Subject;
use super::steps::{Bytes, Call, Form, Op, Reply, Step};
use super::workload::{key, random};

pub struct Ledger {
    pub table: Box<dyn Subject>,
    /// Sets this table's values apart from those that another has for the same keys.
    brand: u64,
    /// Whether a key has a value after a wave. None has after wave 0.
    is_present: fn(key: u64, wave: u64) -> bool,
    acknowledged: Vec<AtomicU64>,
}

impl Ledger {
    pub fn new(
        table: Box<dyn Subject>,
        brand: u64,
        keys: u64,
        is_present: fn(u64, u64) -> bool,
    ) -> Self {
        Self { table, brand, is_present, acknowledged: (0..keys).map(|_| 0.into()).collect() }
    }

    pub fn value(&self, key: u64, wave: u64) -> Option<Bytes> {
        (self.is_present)(key, wave).then(|| {
            let mut random = random(self.brand << 56 | wave << 32 | key);
            let longest = match key % 512 {
                0 => 40_000,
                1..16 => 2500,
                _ => 120,
            };
            let len =
                self.table.shape().value_width.unwrap_or_else(|| random.random_range(8..longest));
            let mut bytes = vec![0; len];
            random.fill(&mut bytes[..]);
            bytes
        })
    }

    /// Takes some keys from the wave before to this one.
    pub fn write(&self, call: Call, form: Form, keys: &[u64], wave: u64) {
        let op = |number| self.value(number, wave).map_or(Op::Delete, Op::Put);
        self.table.run(call, form, &self.steps(keys, op));
        keys.iter().for_each(|&key| self.acknowledged[key as usize].store(wave, Ordering::Release));
    }

    /// Takes all keys to a wave in which none is present.
    pub fn clear(&self, form: Form, wave: u64) {
        self.table.clear(form);
        self.acknowledged.iter().for_each(|last| last.store(wave, Ordering::Release));
    }

    /// Reads some keys, and checks what comes back.
    pub fn read(&self, call: Call, form: Form, keys: &[u64]) -> Result<(), String> {
        let wave_of = |key: u64| self.acknowledged[key as usize].load(Ordering::Acquire);
        let oldest: Vec<_> = keys.iter().map(|&key| wave_of(key)).collect();
        let replies = self.table.run(call, form, &self.steps(keys, |_| Op::Get));
        for ((&key, oldest), reply) in keys.iter().zip(oldest).zip(replies) {
            let waves = oldest..=wave_of(key) + 1;
            if !waves.clone().any(|wave| reply == Reply::Value(self.value(key, wave))) {
                return Err(format!(
                    "{call:?}, {form:?}: key {key} in waves {waves:?} gave {reply:?}"
                ));
            }
        }
        Ok(())
    }

    pub fn steps(&self, keys: &[u64], op: impl Fn(u64) -> Op) -> Vec<Step> {
        keys.iter()
            .map(|&number| Step { key: key(self.table.shape(), number), op: op(number) })
            .collect()
    }
}
