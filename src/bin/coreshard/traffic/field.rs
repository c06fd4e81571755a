//! The types that keys and values have. Each is made from one word, and gives that word back.
//!
//! A byte string is the word's big-endian bytes, repeated and cut to length. So it takes a few
//! stores to make, and two loads to see whether both of its ends came from one write.

use std::borrow::Borrow;
use std::fmt;
use std::hash::Hash;

use serde::{Deserialize, Serialize};

/// The lengths that a field may have, in bytes, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lengths {
    pub min: u32,
    pub max: u32,
}

impl Lengths {
    pub const fn exactly(bytes: u32) -> Self {
        Self { min: bytes, max: bytes }
    }

    /// Spreads evenly distributed `bits` evenly over the lengths.
    #[inline]
    pub fn pick(self, bits: u32) -> usize {
        let choices = u64::from(self.max - self.min + 1);
        self.min as usize + ((u64::from(bits) * choices) >> 32) as usize
    }

    pub fn mean(self) -> f64 {
        f64::from(self.min + self.max) / 2.0
    }
}

impl fmt::Display for Lengths {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.min != self.max {
            write!(f, "{} to ", self.min)?;
        }
        write!(f, "{} B", self.max)
    }
}

/// A key or value type. The fixed-width ones ignore the lengths that they are given.
pub trait Field: Hash + Ord + Send + Sync + 'static {
    /// Where a caller builds one, again and again, without allocating.
    type Buffer: Borrow<Self>;

    fn buffer(lengths: Lengths) -> Self::Buffer;

    fn build(buffer: &mut Self::Buffer, word: u64, length: usize);

    /// The word that this was built from, unless it is torn or not `length` long. A field under
    /// eight bytes holds only the start of its word, and takes the rest from `expected`.
    fn word(&self, length: usize, expected: u64) -> Option<u64>;
}

impl Field for u64 {
    type Buffer = Self;

    fn buffer(_: Lengths) -> Self {
        0
    }

    #[inline]
    fn build(buffer: &mut Self, word: u64, _: usize) {
        *buffer = word;
    }

    #[inline]
    fn word(&self, _: usize, _: u64) -> Option<u64> {
        Some(*self)
    }
}

impl<const N: usize> Field for [u8; N] {
    type Buffer = Self;

    fn buffer(_: Lengths) -> Self {
        [0; N]
    }

    #[inline]
    fn build(buffer: &mut Self, word: u64, _: usize) {
        repeat(buffer, word);
    }

    #[inline]
    fn word(&self, _: usize, expected: u64) -> Option<u64> {
        self.as_slice().word(N, expected)
    }
}

/// Room for the longest byte string, in whole words.
pub struct ByteBuffer {
    words: Box<[[u8; 8]]>,
    length: usize,
}

impl ByteBuffer {
    #[inline]
    pub fn set(&mut self, bytes: &[u8]) {
        self.words.as_flattened_mut()[..bytes.len()].copy_from_slice(bytes);
        self.length = bytes.len();
    }
}

impl Borrow<[u8]> for ByteBuffer {
    #[inline]
    fn borrow(&self) -> &[u8] {
        &self.words.as_flattened()[..self.length]
    }
}

impl Field for [u8] {
    type Buffer = ByteBuffer;

    fn buffer(lengths: Lengths) -> ByteBuffer {
        let words = vec![[0; 8]; lengths.max.div_ceil(8) as usize];
        ByteBuffer { words: words.into(), length: 0 }
    }

    #[inline]
    fn build(buffer: &mut ByteBuffer, word: u64, length: usize) {
        // Filling it all costs less than the mispredicted branch of stopping at `length`.
        buffer.words.fill(word.to_be_bytes());
        buffer.length = length;
    }

    #[inline]
    fn word(&self, length: usize, expected: u64) -> Option<u64> {
        if self.len() != length {
            return None;
        }
        let (Some(first), Some(last)) = (self.first_chunk(), self.last_chunk()) else {
            let mut word = expected.to_be_bytes();
            word[..length].copy_from_slice(self);
            return Some(u64::from_be_bytes(word));
        };
        let first = u64::from_be_bytes(*first);
        let phase_bits = (length % 8 * 8) as u32;
        (u64::from_be_bytes(*last) == first.rotate_left(phase_bits)).then_some(first)
    }
}

#[inline]
fn repeat(bytes: &mut [u8], word: u64) {
    let word = word.to_be_bytes();
    let (words, tail) = bytes.as_chunks_mut();
    words.fill(word);
    tail.copy_from_slice(&word[..tail.len()]);
}

/// Adds one to the word that `bytes` repeat: the read-modify-write of a byte string.
#[inline]
pub fn bump(bytes: &mut [u8]) {
    if let Some(&first) = bytes.first_chunk() {
        repeat(bytes, u64::from_be_bytes(first).wrapping_add(1));
    }
}
