//! A caller's next few requests, built in place.
//!
//! Single calls are built several at a time too. Hashing a key straight after writing it would
//! stall on store forwarding, and that keeps the cache misses of neighbouring calls from
//! overlapping, which slows the peers most.

use std::borrow::Borrow;

use rand::RngExt;

use super::field::{Field, Lengths};
use super::record::{Seed, Shape, Sizes};
use super::script::{Operation, Script};

pub struct Request<S: Shape> {
    pub operation: Operation,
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
}

impl<S: Shape> Requests<S> {
    pub fn new(sizes: Sizes, capacity: usize) -> Self {
        let blank = |_| Request {
            operation: Operation::Read,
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
        }
    }

    /// Replaces the requests with the next ones of `script`. There are none once it has ended.
    pub fn refill(&mut self, script: &mut Script) {
        let key_lengths = self.sizes.key;
        let mut only_reads = true;
        self.length = script.advance(&mut self.slots, |request, operation, number| {
            request.operation = operation;
            request.seed = Seed::of(number);
            request.seed.build_key::<S::Key>(&mut request.key, key_lengths);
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

    /// The positions of the puts and of the other requests, or nothing if all are reads.
    #[inline]
    pub fn puts_and_queries(&self) -> Option<(&[usize], &[usize])> {
        (!self.only_reads)
            .then(|| (&self.puts[..self.put_count], &self.queries[..self.length - self.put_count]))
    }
}
