//! Compares and writes byte strings in memory that may only be touched as aligned atomic words.
//! Byte `n` of a word is the one of weight 256^n.

use crate::raw::sync::{AtomicU64, Ordering::Relaxed};

/// Whether `words` hold `bytes` from byte `at` on. They must be long enough.
#[inline(always)]
pub(super) fn equals(words: &[AtomicU64], at: usize, bytes: &[u8]) -> bool {
    let mut difference = 0;
    spread(
        words,
        at,
        bytes,
        #[inline(always)]
        |word, bits, mask| difference |= (word.load(Relaxed) ^ bits) & mask,
    );
    difference == 0
}

/// Writes `bytes` from byte `at` on. Keeps the bytes before them, and zeroes the rest of the last word.
#[inline(always)]
pub(super) fn append(words: &[AtomicU64], at: usize, bytes: &[u8]) {
    spread(
        words,
        at,
        bytes,
        #[inline(always)]
        |word, bits, mask| {
            let below = !mask & mask.wrapping_sub(1);
            let kept = if below == 0 { 0 } else { word.load(Relaxed) & below };
            word.store(kept | bits, Relaxed);
        },
    );
}

/// Visits each word that `bytes` would cover from byte `at` on, with its share of them and a mask of
/// that share.
#[inline(always)]
fn spread(
    words: &[AtomicU64],
    at: usize,
    bytes: &[u8],
    mut visit: impl FnMut(&AtomicU64, u64, u64),
) {
    let (words, skew) = (&words[at / 8..], at % 8);
    let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) else {
        let bits = u128::from(short(bytes)) << (8 * skew);
        let mask = ((1u128 << (8 * bytes.len())) - 1) << (8 * skew);
        if !bytes.is_empty() {
            visit(&words[0], bits as u64, mask as u64);
        }
        if skew + bytes.len() > 8 {
            visit(&words[1], (bits >> 64) as u64, (mask >> 64) as u64);
        }
        return;
    };
    visit(&words[0], u64::from_le_bytes(*first) << (8 * skew), u64::MAX << (8 * skew));
    let (whole, tail) = bytes[8 - skew..].as_chunks();
    for (word, chunk) in words[1..][..whole.len()].iter().zip(whole) {
        visit(word, u64::from_le_bytes(*chunk), u64::MAX);
    }
    if !tail.is_empty() {
        let unused = 64 - 8 * tail.len();
        visit(&words[whole.len() + 1], u64::from_le_bytes(*last) >> unused, u64::MAX >> unused);
    }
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
