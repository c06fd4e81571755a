//! Keys of text: `user`, as in YCSB, and then a word in sixteen letters from `a` to `p`.
//!
//! Each letter is four bits of the word. Decimal digits would cost more to write and to check than
//! a scan takes to find the record.

const PREFIX: [u8; 4] = *b"user";
pub const BYTES: usize = PREFIX.len() + 16;

const ALL_A: u64 = u64::from_be_bytes([b'a'; 8]);
const NIBBLES: u64 = 0x0f0f_0f0f_0f0f_0f0f;
const OCTETS: u64 = 0x00ff_00ff_00ff_00ff;
const PAIRS: u64 = 0x0000_ffff_0000_ffff;

#[inline]
pub fn spell(word: u64) -> [u8; BYTES] {
    let letters = |half: u32| {
        let pairs = (u64::from(half) | u64::from(half) << 16) & PAIRS;
        let octets = (pairs | pairs << 8) & OCTETS;
        (((octets | octets << 4) & NIBBLES) + ALL_A).to_be_bytes()
    };
    let mut text = [0; BYTES];
    text[..4].copy_from_slice(&PREFIX);
    text[4..12].copy_from_slice(&letters((word >> 32) as u32));
    text[12..].copy_from_slice(&letters(word as u32));
    text
}

/// The word that `text` spells, if it spells one.
#[inline]
pub fn read(text: &[u8]) -> Option<u64> {
    let half = |letters: [u8; 8]| {
        let nibbles = u64::from_be_bytes(letters).wrapping_sub(ALL_A);
        let octets = (nibbles | nibbles >> 4) & OCTETS;
        let pairs = (octets | octets >> 8) & PAIRS;
        (nibbles & !NIBBLES == 0).then_some(u64::from((pairs | pairs >> 16) as u32))
    };
    match text.strip_prefix(&PREFIX)?.as_chunks() {
        (&[high, low], []) => Some(half(high)? << 32 | half(low)?),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_reads_back_and_other_text_does_not() {
        assert_eq!(&spell(0x0123_4567_89ab_cdef), b"userabcdefghijklmnop");
        assert_eq!(read(b"userabcdefghijklmnop"), Some(0x0123_4567_89ab_cdef));
        for bad in ["userabcdefghijklmnoq", "userabcdefghijklmno", "Userabcdefghijklmnop"] {
            assert_eq!(read(bad.as_bytes()), None, "{bad}");
        }
    }
}
