//! Copies, compares and writes byte strings in memory that may only be touched as aligned atomic
//! words. Byte `n` of a word is the one of weight 256^n.
//!
//! Where lengths vary, the time goes in mispredicted loop ends. So words go four at a time, and a last
//! group that is short does some again in place of a second loop.

use crate::raw::sync::{AtomicU64, Ordering::Relaxed};

/// Visits each index below `count` at least once. `is_fixed` says that `count` is a constant.
#[inline(always)]
fn cover(count: usize, is_fixed: bool, mut visit: impl FnMut(usize)) {
    // Loops and not adapters, here and on all hot paths: an adapter around a long closure is not inlined.
    if is_fixed {
        for index in 0..count {
            visit(index);
        }
    } else if count > 4 {
        let mut first = 0;
        while first < count - 4 {
            for step in 0..4 {
                visit(first + step);
            }
            first += 4;
        }
        for back in 1..5 {
            visit(count - back);
        }
    } else if let Some(last) = count.checked_sub(1) {
        for index in 0..4 {
            visit(last.min(index));
        }
    }
}

#[inline(always)]
pub(super) fn copy(words: &[AtomicU64], room: &mut [u64], is_fixed: bool) {
    let room = &mut room[..words.len()];
    cover(
        words.len(),
        is_fixed,
        #[inline(always)]
        |index| room[index] = words[index].load(Relaxed).to_le(),
    );
}

/// Whether `words` hold `bytes` from byte `at` on. They must be long enough.
#[inline(always)]
pub(super) fn equals(words: &[AtomicU64], at: usize, bytes: &[u8], is_fixed: bool) -> bool {
    let mut difference = 0;
    spread(
        words,
        (at, bytes),
        is_fixed,
        #[inline(always)]
        |word, bits, mask| difference |= (word.load(Relaxed) ^ bits) & mask,
    );
    difference == 0
}

/// Writes `bytes` from byte `at` on. Keeps the bytes before them, and zeroes the rest of the last word.
#[inline(always)]
pub(super) fn append(words: &[AtomicU64], at: usize, bytes: &[u8], is_fixed: bool) {
    let below = (1 << (8 * (at % 8))) - 1;
    let mut kept = if is_fixed && below == 0 || bytes.is_empty() {
        0
    } else {
        words[at / 8].load(Relaxed) & below
    };
    spread(
        words,
        (at, bytes),
        is_fixed,
        #[inline(always)]
        |word, bits, _| word.store(std::mem::take(&mut kept) | bits, Relaxed),
    );
}

/// Visits each word that `bytes` would cover from byte `at` on, with its share of them and a mask of
/// that share. The first word comes first, and only once.
#[inline(always)]
fn spread(
    words: &[AtomicU64],
    (at, bytes): (usize, &[u8]),
    is_fixed: bool,
    mut visit: impl FnMut(&AtomicU64, u64, u64),
) {
    let (words, skew, len) = (&words[at / 8..(at + bytes.len()).div_ceil(8)], at % 8, bytes.len());
    let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) else {
        let (bits, mask) = (short(bytes), (1 << (8 * len)) - 1);
        if len > 0 {
            visit(&words[0], bits << (8 * skew), mask << (8 * skew));
        }
        if skew + len > 8 {
            visit(&words[1], bits >> (64 - 8 * skew), mask >> (64 - 8 * skew));
        }
        return;
    };
    visit(&words[0], u64::from_le_bytes(*first) << (8 * skew), u64::MAX << (8 * skew));
    let [_, middle @ .., end] = words else { return };
    let chunks = &bytes[8 - skew..].as_chunks().0[..middle.len()];
    cover(
        middle.len(),
        is_fixed,
        #[inline(always)]
        |index| visit(&middle[index], u64::from_le_bytes(chunks[index]), u64::MAX),
    );
    let unused = 8 * ((skew + len).wrapping_neg() % 8);
    visit(end, u64::from_le_bytes(*last) >> unused, u64::MAX >> unused);
}

/// Fewer than eight bytes as a word, by overlapping loads instead of a loop.
#[inline(always)]
fn short(bytes: &[u8]) -> u64 {
    let len = bytes.len();
    if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u64::from(u32::from_le_bytes(*first))
            | u64::from(u32::from_le_bytes(*last)) << (8 * (len - 4))
    } else if len > 0 {
        let byte = |n: usize| u64::from(bytes[n]) << (8 * n);
        byte(0) | byte(len / 2) | byte(len - 1)
    } else {
        0
    }
}
