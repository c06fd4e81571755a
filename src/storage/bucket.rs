//! A bucket of the index: one cache line with twelve slots, and the version that readers check.
//!
//! | Words | Contents |
//! | --- | --- |
//! | 0 | Tags of slots 0 to 7. A tag of 0 marks an empty slot. |
//! | 1 | The [`Head`]: tags of slots 8 to 11, an overflow count (8 bits) and a version (24). |
//! | 2 to 7 | Twelve record addresses. |
//!
//! A key whose home is full goes to the next bucket of the segment that has room, and is counted in
//! each that it passes. A search ends at a count of 0, so a delete leaves no tombstone.

use super::arena::PAGE_WORDS;
use super::record::Address;
use crate::raw::equal_bytes;
use crate::raw::sync::{AtomicU64, Ordering, fence};

pub(super) const BUCKET_WORDS: usize = 8;
pub(super) const BUCKET_SLOTS: usize = 12;
/// A segment is one page of buckets.
pub(super) const SEGMENT_BUCKETS: usize = PAGE_WORDS / BUCKET_WORDS;

const OVERFLOW_ONE: u64 = 1 << 32;
const VERSION_ONE: u64 = 1 << 40;

/// The word at which the bucket after the one at `word` starts, wrapping within the segment.
#[inline(always)]
pub(super) fn next_bucket(word: usize) -> usize {
    word & !(PAGE_WORDS - 1) | (word + BUCKET_WORDS) & (PAGE_WORDS - 1)
}

/// A bucket's second word, as it was at one moment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Head(u64);

impl Head {
    #[inline(always)]
    pub(super) fn at_rest(self) -> Self {
        Self(self.0 & !VERSION_ONE)
    }

    /// The version and the count. While it is even and the same, so is every slot.
    #[inline(always)]
    pub(super) fn stamp(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    pub(super) fn is_changing(self) -> bool {
        self.0 & VERSION_ONE != 0
    }

    /// How many keys have passed this bucket. At 255 it sticks until the segment is rebuilt.
    #[inline(always)]
    pub(super) fn overflow(self) -> u8 {
        (self.0 / OVERFLOW_ONE) as u8
    }
}

/// Some of a bucket's slots.
#[derive(Clone, Copy)]
pub(super) struct Slots(u32);

impl Slots {
    const ALL: u32 = (1 << BUCKET_SLOTS) - 1;

    #[inline(always)]
    pub(super) fn has(self, slot: usize) -> bool {
        self.0 >> slot & 1 == 1
    }

    #[inline(always)]
    pub(super) fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl Iterator for Slots {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let slot = (self.0 != 0).then_some(self.0.trailing_zeros() as usize);
        self.0 &= self.0.wrapping_sub(1);
        slot
    }
}

#[derive(Clone, Copy)]
pub(super) struct Bucket<'a>(&'a [AtomicU64; BUCKET_WORDS]);

impl<'a> Bucket<'a> {
    #[inline(always)]
    pub(super) fn at(arena: &'a [AtomicU64], word: usize) -> Option<Self> {
        arena.get(word..word + BUCKET_WORDS)?.first_chunk().map(Self)
    }

    #[inline(always)]
    pub(super) fn head(self) -> Head {
        Head(self.0[1].load(Ordering::Acquire))
    }

    #[inline(always)]
    pub(super) fn tagged(self, head: Head, tag: u8) -> Slots {
        Slots(equal_bytes(self.0[0].load(Ordering::Relaxed), head.0, tag) & Slots::ALL)
    }

    #[inline(always)]
    pub(super) fn vacant(self) -> Slots {
        self.tagged(self.head(), 0)
    }

    #[inline(always)]
    pub(super) fn occupied(self) -> Slots {
        Slots(self.vacant().0 ^ Slots::ALL)
    }

    #[inline(always)]
    pub(super) fn address(self, slot: usize) -> Address {
        let pair = self.0[(2 + slot / 2) % BUCKET_WORDS].load(Ordering::Relaxed);
        Address((pair >> (slot % 2 * 32)) as u32)
    }

    #[inline(always)]
    pub(super) fn set_address(self, slot: usize, address: Address) {
        self.set_bits(2 + slot / 2, slot % 2 * 32, u32::MAX.into(), address.0.into());
    }

    #[inline(always)]
    pub(super) fn set_tag(self, slot: usize, tag: u8) {
        self.set_bits(slot / 8, slot % 8 * 8, u8::MAX.into(), tag.into());
    }

    #[inline(always)]
    fn set_bits(self, word: usize, shift: usize, mask: u64, bits: u64) {
        let word = &self.0[word % BUCKET_WORDS];
        let others = word.load(Ordering::Relaxed) & !(mask << shift);
        word.store(others | bits << shift, Ordering::Relaxed);
    }

    /// Counts a key that passes this bucket (1) or no longer does (-1).
    #[inline]
    pub(super) fn count_overflow(self, change: i64) {
        let head = self.head();
        if head.overflow() < u8::MAX {
            let counted = head.0.wrapping_add_signed(change * OVERFLOW_ONE as i64);
            self.0[1].store(counted, Ordering::Release);
        }
    }

    /// Runs `change`, which may alter the bucket's slots and their records, with the version odd.
    /// `wrapped` is called before a version can be seen for the second time.
    #[inline(always)]
    pub(super) fn change(self, change: impl FnOnce(), wrapped: impl FnOnce()) {
        let head = &self.0[1];
        head.store(head.load(Ordering::Relaxed) + VERSION_ONE, Ordering::Relaxed);
        // A reader that sees any later store, even to memory freed by this change, sees this one.
        fence(Ordering::Release);
        change();
        let (even, overflowed) = head.load(Ordering::Relaxed).overflowing_add(VERSION_ONE);
        if overflowed {
            wrapped();
        }
        head.store(even, Ordering::Release);
    }
}

/// A segment that is put together on the stack, and then stored in one go.
pub(super) struct Blueprint {
    /// Each bucket as little-endian halves of its words.
    buckets: [[u32; 2 * BUCKET_WORDS]; SEGMENT_BUCKETS],
    filled: [u8; SEGMENT_BUCKETS],
}

impl Blueprint {
    pub(super) fn new() -> Self {
        Self { buckets: [[0; 2 * BUCKET_WORDS]; SEGMENT_BUCKETS], filled: [0; SEGMENT_BUCKETS] }
    }

    #[inline(always)]
    pub(super) fn add(&mut self, home: usize, tag: u8, address: Address) {
        let mut at = home % SEGMENT_BUCKETS;
        while usize::from(self.filled[at]) >= BUCKET_SLOTS {
            let overflow = &mut bytemuck::bytes_of_mut(&mut self.buckets[at])[BUCKET_SLOTS];
            *overflow = overflow.saturating_add(1);
            at = (at + 1) % SEGMENT_BUCKETS;
        }
        let slot = usize::from(self.filled[at]);
        bytemuck::bytes_of_mut(&mut self.buckets[at])[slot] = tag;
        self.buckets[at][4 + slot] = address.0.to_le();
        self.filled[at] += 1;
    }

    pub(super) fn keys(&self) -> u16 {
        self.filled.iter().map(|&keys| u16::from(keys)).sum()
    }

    pub(super) fn store(&self, page: &[AtomicU64]) {
        let words = bytemuck::cast_slice::<_, [u8; 8]>(self.buckets.as_flattened());
        page.iter()
            .zip(words)
            .for_each(|(to, &word)| to.store(u64::from_le_bytes(word), Ordering::Relaxed));
    }
}
