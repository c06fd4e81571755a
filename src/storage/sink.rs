//! Where values are copied to when they leave a shard.

use crate::types::limits::MAX_BATCH_BYTES;
use crate::types::{Pooled, Refusal};

/// The place of some bytes in a buffer.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    pub(crate) at: u32,
    pub(crate) len: u32,
}

impl Span {
    #[inline(always)]
    pub(crate) fn of(self, buffer: &[u8]) -> &[u8] {
        &buffer[self.at as usize..][..self.len as usize]
    }
}

/// A buffer that takes whole words.
pub(crate) trait Sink {
    /// Copies the words in, and returns the offset of their first byte.
    fn fill_words(&mut self, words: impl ExactSizeIterator<Item = u64>) -> Result<u32, Refusal>;

    /// The buffer that the offset of the last `fill_words` refers to.
    fn bytes(&self) -> &[u8];

    /// A point to [`rewind`](Self::rewind) to.
    #[inline(always)]
    fn mark(&self) -> usize {
        0
    }

    /// Forgets what was filled in since `mark`.
    #[inline(always)]
    fn rewind(&mut self, _mark: usize) {}
}

/// Holds one value, if it fits.
impl<const WORDS: usize> Sink for [u64; WORDS] {
    #[inline(always)]
    fn fill_words(&mut self, words: impl ExactSizeIterator<Item = u64>) -> Result<u32, Refusal> {
        let places = self.get_mut(..words.len()).ok_or(Refusal::OutOfMemory)?;
        places.iter_mut().zip(words).for_each(|(place, word)| *place = word.to_le());
        Ok(0)
    }

    #[inline(always)]
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

/// Room on the stack for a value of the usual size.
pub(crate) type Small = [u64; 32];

/// Collects one value after another.
impl Sink for Vec<u64> {
    #[inline(always)]
    fn fill_words(&mut self, words: impl ExactSizeIterator<Item = u64>) -> Result<u32, Refusal> {
        let at = self.len();
        if words.len() > self.capacity() - at {
            reserve_within(self, words.len(), MAX_BATCH_BYTES / 8)?;
        }
        self.extend(words.map(u64::to_le));
        Ok(at as u32 * 8)
    }

    #[inline(always)]
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }

    #[inline(always)]
    fn mark(&self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn rewind(&mut self, mark: usize) {
        self.truncate(mark);
    }
}

/// Makes room for `more` items, doubling as a `Vec` does but never to a capacity above `most`.
#[cold]
#[inline(never)]
pub(crate) fn reserve_within<T>(
    buffer: &mut Vec<T>,
    more: usize,
    most: usize,
) -> Result<(), Refusal> {
    let len = buffer.len();
    if len + more > most {
        return Err(Refusal::BatchTooLarge);
    }
    if len + more > buffer.capacity() {
        buffer.try_reserve_exact(more.max(len).max(4).min(most - len))?;
    }
    Ok(())
}

/// Holds one value at a time: on the stack if it is small, and else in a pooled buffer.
#[derive(Default)]
pub(crate) struct Scratch {
    small: Small,
    large: Option<Pooled<Vec<u64>>>,
    is_large: bool,
}

impl Sink for Scratch {
    #[inline(always)]
    fn fill_words(&mut self, words: impl ExactSizeIterator<Item = u64>) -> Result<u32, Refusal> {
        self.is_large = words.len() > self.small.len();
        if self.is_large {
            let large = self.large.get_or_insert_default();
            large.clear();
            return large.fill_words(words);
        }
        self.small.fill_words(words)
    }

    #[inline(always)]
    fn bytes(&self) -> &[u8] {
        match &self.large {
            Some(large) if self.is_large => large.bytes(),
            _ => self.small.bytes(),
        }
    }
}
