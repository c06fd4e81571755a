//! How a key's number becomes a record, and how a value that comes back is checked.
//!
//! A value's word is a tag, which ties it to its key, above a revision, which differs from write
//! to write.

use serde::{Deserialize, Serialize};

use super::field::{ByteBuffer, Field, Lengths};
use super::text;

const REVISION_BITS: u32 = 40;
const REVISION_MASK: u64 = (1 << REVISION_BITS) - 1;

/// The key and value types of a table.
pub trait Shape: 'static {
    type Key: Field + ?Sized;
    type Value: Field + ?Sized;

    #[inline]
    fn build_key(buffer: &mut <Self::Key as Field>::Buffer, word: u64, length: usize) {
        Self::Key::build(buffer, word, length);
    }

    /// The word that a key of eight bytes or more was built from. Keys sort as their words do.
    #[inline]
    fn key_word(key: &Self::Key) -> Option<u64> {
        key.word(size_of_val(key), 0)
    }
}

/// 8 B keys and values, as integers.
pub struct Words;
/// 24 B keys and 96 B values, as arrays.
pub struct Arrays;
/// Byte strings of any lengths.
pub struct Bytes;
/// Keys that are 20 B of text, held as byte strings, and integer values.
pub struct Texts;

impl Shape for Words {
    type Key = u64;
    type Value = u64;
}

impl Shape for Arrays {
    type Key = [u8; 24];
    type Value = [u8; 96];
}

impl Shape for Bytes {
    type Key = [u8];
    type Value = [u8];
}

impl Shape for Texts {
    type Key = [u8];
    type Value = u64;

    #[inline]
    fn build_key(buffer: &mut ByteBuffer, word: u64, _: usize) {
        buffer.set(&text::spell(word));
    }

    #[inline]
    fn key_word(key: &[u8]) -> Option<u64> {
        text::read(key)
    }
}

/// Names a [`Shape`] at run time.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Words,
    Arrays,
    Bytes,
    Texts,
}

/// The lengths of a table's keys and values.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sizes {
    pub key: Lengths,
    pub value: Lengths,
}

impl Sizes {
    pub const WORDS: Self = Self { key: Lengths::exactly(8), value: Lengths::exactly(8) };
    pub const ARRAYS: Self = Self { key: Lengths::exactly(24), value: Lengths::exactly(96) };
    pub const TEXTS: Self = Self { key: Lengths::exactly(text::BYTES as u32), ..Self::WORDS };

    pub fn layout(self) -> Layout {
        match self {
            Self::WORDS => Layout::Words,
            Self::ARRAYS => Layout::Arrays,
            Self::TEXTS => Layout::Texts,
            _ => Layout::Bytes,
        }
    }

    pub fn mean_bytes(self) -> f64 {
        self.key.mean() + self.value.mean()
    }

    /// How many of the longest records fit in `bytes`, but at least one.
    pub fn records_in(self, bytes: u64) -> u64 {
        (bytes / u64::from(self.key.max + self.value.max).max(1)).max(1)
    }
}

/// A key's number, scrambled. Its key, its value's tag and both lengths all come from this.
#[derive(Clone, Copy)]
pub struct Seed(u64);

impl Seed {
    /// Both steps are one-to-one on any number of low bits, so short keys are distinct too.
    #[inline]
    pub fn of(number: u64) -> Self {
        let spread = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self(spread ^ (spread << 29))
    }

    /// For ordered tables. The keys of [`of`](Self::of) are evenly spaced and come in a fixed
    /// stride, which a tree would profit from. These are distinct only in all of their eight bytes.
    #[inline]
    pub fn shuffled(number: u64) -> Self {
        let stir = |bits: u64| (bits ^ (bits >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
        let stirred = stir(stir(number));
        Self(stirred ^ (stirred >> 32))
    }

    /// A short key keeps its word's high bytes, so the seed's low ones go there.
    #[inline]
    pub fn key_word(self) -> u64 {
        self.0.swap_bytes()
    }

    #[inline]
    pub fn from_key_word(word: u64) -> Self {
        Self(word.swap_bytes())
    }

    #[inline]
    pub fn build_key<S: Shape>(self, buffer: &mut <S::Key as Field>::Buffer, lengths: Lengths) {
        S::build_key(buffer, self.key_word(), lengths.pick(self.0 as u32));
    }

    #[inline]
    pub fn build_value<V: Field + ?Sized>(
        self,
        buffer: &mut V::Buffer,
        lengths: Lengths,
        revision: u32,
    ) {
        V::build(buffer, self.tag() | u64::from(revision), self.value_length(lengths));
    }

    /// The revision of `value`, unless it is torn, of the wrong length or another key's.
    #[inline]
    pub fn check<V: Field + ?Sized>(self, value: &V, lengths: Lengths) -> Option<u64> {
        let word = value.word(self.value_length(lengths), self.tag())?;
        (word & !REVISION_MASK == self.tag()).then_some(word & REVISION_MASK)
    }

    #[inline]
    fn tag(self) -> u64 {
        self.0 & !REVISION_MASK
    }

    #[inline]
    fn value_length(self, lengths: Lengths) -> usize {
        lengths.pick((self.0 >> 16) as u32)
    }
}

#[cfg(test)]
mod tests {
    use std::borrow::Borrow;
    use std::collections::HashSet;

    use super::super::field::bump;
    use super::*;

    fn value(number: u64, lengths: Lengths, revision: u32) -> Vec<u8> {
        let mut buffer = <[u8]>::buffer(lengths);
        Seed::of(number).build_value::<[u8]>(&mut buffer, lengths, revision);
        Borrow::<[u8]>::borrow(&buffer).to_vec()
    }

    #[test]
    fn the_check_rejects_foreign_torn_and_cut_values() {
        for length in 1..40 {
            let lengths = Lengths::exactly(length);
            let check = |bytes: &[u8]| Seed::of(7).check(bytes, lengths);
            let right = value(7, lengths, 1);
            assert!(check(&right).is_some());
            assert_eq!(check(&value(8, lengths, 1)), None, "foreign, {length} B");
            assert_eq!(check(&right[..right.len() - 1]), None, "cut, {length} B");
            if length >= 16 {
                let torn = [&right[..8], &value(7, lengths, 2)[8..]].concat();
                assert_eq!(check(&torn), None, "torn, {length} B");
            }
        }
    }

    #[test]
    fn the_check_rejects_another_keys_integer() {
        let (lengths, mut word) = (Sizes::WORDS.value, 0);
        Seed::of(7).build_value::<u64>(&mut word, lengths, 3);
        assert_eq!(Seed::of(7).check(&word, lengths), Some(3));
        assert_eq!(Seed::of(8).check(&word, lengths), None);
    }

    #[test]
    fn a_bumped_value_is_the_next_revision() {
        let lengths = Lengths { min: 8, max: 50 };
        for number in 0..200 {
            let mut bytes = value(number, lengths, 255);
            bump(&mut bytes);
            assert_eq!(bytes, value(number, lengths, 256));
        }
    }

    #[test]
    fn short_keys_use_every_bit() {
        let key = |number| {
            let mut key = <[u8]>::buffer(Lengths::exactly(2));
            Seed::of(number).build_key::<Bytes>(&mut key, Lengths::exactly(2));
            Borrow::<[u8]>::borrow(&key).to_vec()
        };
        assert_eq!((0..1 << 16).map(key).collect::<HashSet<_>>().len(), 1 << 16);
    }
}
