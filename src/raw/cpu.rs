//! Prefetching and tag matching. On x86-64 they use only what every such CPU has.

/// Starts to load the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch cannot fault or change memory, and SSE is part of x86-64.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch cannot fault or change memory.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
    let _ = address;
}

/// Like [`prefetch`], and also takes the line from other CPUs' caches.
#[inline(always)]
pub(crate) fn prefetch_for_write<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch cannot fault or change memory. CPUs without this one ignore it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch cannot fault or change memory.
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
    let _ = address;
}

/// A mask with bit `n` set where byte `n` of the two words, lowest first, equals `byte`.
#[inline(always)]
pub(crate) fn equal_bytes(low: u64, high: u64, byte: u8) -> u32 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: these work on registers alone, and SSE2 is part of x86-64.
    unsafe {
        use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_movemask_epi8, _mm_set_epi64x, _mm_set1_epi8};
        let bytes = _mm_set_epi64x(high as i64, low as i64);
        _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(byte as i8))) as u32
    }
    #[cfg(not(target_arch = "x86_64"))]
    equal_bytes_portably(low, high, byte)
}

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn equal_bytes_portably(low: u64, high: u64, byte: u8) -> u32 {
    const ONES: u64 = 0x0101_0101_0101_0101;
    const LOW_BITS: u64 = 0x7f * ONES;
    let in_word = |word: u64| {
        let difference = word ^ (u64::from(byte) * ONES);
        let top_bit_where_zero = !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS);
        // The product gathers the eight top bits in its highest byte.
        ((top_bit_where_zero >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u32
    };
    in_word(low) | in_word(high) << 8
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    #[test]
    fn both_matchers_agree_with_a_loop() {
        let mut random = StdRng::seed_from_u64(1);
        let mut pick = || *[0, 1, 2, 0x7f, 0x80, 0x81, 0xff].choose(&mut random).unwrap();
        for _ in 0..10_000 {
            let (bytes, byte): ([u8; 16], u8) = (std::array::from_fn(|_| pick()), pick());
            let expected = (0..16).map(|n| u32::from(bytes[n] == byte) << n).sum::<u32>();
            let both = u128::from_le_bytes(bytes);
            let (low, high) = (both as u64, (both >> 64) as u64);
            assert_eq!(super::equal_bytes(low, high, byte), expected);
            assert_eq!(super::equal_bytes_portably(low, high, byte), expected);
        }
    }
}
