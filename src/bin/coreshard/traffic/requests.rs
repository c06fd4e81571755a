//! A caller's next few requests, built in place.
//!
//! Single calls are built several at a time too. Hashing a key straight after writing it would
//! stall on store forwarding, and that keeps the cache misses of neighbouring calls from
//! overlapping, which slows the peers most.

use std::borrow::Borrow;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::field::{Field, Lengths};
use super::record::{Seed, Shape, Sizes};
use super::scanned::Scanned;
use super::script::{Operation, Script};
use super::tally::Tally;

const LONGEST_SCAN: u8 = 100;

pub struct Request<S: Shape> {
    pub operation: Operation,
    scan_limit: u8,
    seed: Seed,
    value_lengths: Lengths,
    key: <S::Key as Field>::Buffer,
    value: <S::Value as Field>::Buffer,
}

impl<S: Shape> Request<S> {
    #[inline]
    pub fn key(&self) -> &S::Key {
        self.key.borrow()
    }

    /// The value to write. It is built only for puts.
    #[inline]
    pub fn value(&self) -> &S::Value {
        self.value.borrow()
    }

    /// The revision of `value`, if that is a whole value of this key.
    #[inline]
    pub fn check(&self, value: &S::Value) -> Option<u64> {
        self.seed.check(value, self.value_lengths)
    }

    /// The most records that a scan takes, and an empty account of those that it gives.
    #[inline]
    pub fn start_scan(&self) -> (usize, Scanned) {
        (self.scan_limit.into(), Scanned::new(self.value_lengths))
    }

    #[inline]
    pub fn tally_scan(&self, scanned: &Scanned, tally: &mut Tally) {
        scanned.tally(self.seed.key_word(), self.scan_limit.into(), tally);
    }
}

pub struct Requests<S: Shape> {
    sizes: Sizes,
    slots: Box<[Request<S>]>,
    length: usize,
    /// The positions of the puts and of the rest. Walking each list spares a second and a third
    /// mispredicted branch for every request of a mixed batch.
    puts: Box<[usize]>,
    queries: Box<[usize]>,
    put_count: usize,
    only_reads: bool,
    revision: u32,
    is_ordered: bool,
    has_scans: bool,
    scan_limits: SmallRng,
}

impl<S: Shape> Requests<S> {
    pub fn new(sizes: Sizes, capacity: usize, is_ordered: bool) -> Self {
        let blank = |_| Request {
            operation: Operation::Read,
            scan_limit: 0,
            seed: Seed::of(0),
            value_lengths: sizes.value,
            key: S::Key::buffer(sizes.key),
            value: S::Value::buffer(sizes.value),
        };
        Self {
            sizes,
            slots: (0..capacity).map(blank).collect(),
            length: 0,
            puts: vec![0; capacity].into(),
            queries: vec![0; capacity].into(),
            put_count: 0,
            only_reads: true,
            // Two callers' writes must differ, or a mixture of them would pass the check.
            revision: rand::rng().random(),
            is_ordered,
            has_scans: false,
            scan_limits: SmallRng::seed_from_u64(0),
        }
    }

    /// Replaces the requests with the next ones of `script`. There are none once it has ended.
    pub fn refill(&mut self, script: &mut Script) {
        if !self.is_ordered {
            return self.refill_with(script, Seed::of);
        }
        self.refill_with(script, Seed::shuffled);
        self.has_scans = script.scans();
        if self.has_scans {
            for request in &mut self.slots {
                request.scan_limit = self.scan_limits.random_range(1..=LONGEST_SCAN);
            }
        }
    }

    fn refill_with(&mut self, script: &mut Script, seed_of: impl Fn(u64) -> Seed) {
        let key_lengths = self.sizes.key;
        let mut only_reads = true;
        self.length = script.advance(&mut self.slots, |request, operation, number| {
            request.operation = operation;
            request.seed = seed_of(number);
            request.seed.build_key::<S>(&mut request.key, key_lengths);
            only_reads &= operation == Operation::Read;
        });
        self.only_reads = only_reads;
        if !only_reads {
            self.build_values();
        }
    }

    fn build_values(&mut self) {
        let mut put_count = 0;
        for (position, request) in self.slots[..self.length].iter().enumerate() {
            self.puts[put_count] = position;
            self.queries[position - put_count] = position;
            put_count += usize::from(request.operation.is_put());
        }
        self.put_count = put_count;
        for &position in &self.puts[..put_count] {
            let request = &mut self.slots[position];
            self.revision = self.revision.wrapping_add(1);
            // A new key starts at revision zero, so that a counter's revision is its count.
            let revision = if request.operation == Operation::Insert { 0 } else { self.revision };
            request.seed.build_value::<S::Value>(&mut request.value, self.sizes.value, revision);
        }
    }

    #[inline]
    pub fn all(&self) -> &[Request<S>] {
        &self.slots[..self.length]
    }

    /// Whether the requests that are not puts are scans.
    #[inline]
    pub fn has_scans(&self) -> bool {
        self.has_scans
    }

    #[inline]
    pub fn at(&self, positions: &[usize]) -> impl Iterator<Item = &Request<S>> {
        positions.iter().map(|&position| &self.slots[position])
    }

    /// The positions of the puts and of the other requests, or nothing if all are reads.
    #[inline]
    pub fn puts_and_queries(&self) -> Option<(&[usize], &[usize])> {
        (!self.only_reads)
            .then(|| (&self.puts[..self.put_count], &self.queries[..self.length - self.put_count]))
    }
}
