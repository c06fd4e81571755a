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
        &buffer[self.at as usize..self.at as usize + self.len as usize]
    }
}

/// A buffer that takes whole words, little-endian.
pub(crate) trait Sink {
    /// Room for some words, and the offset of its first byte.
    fn room(&mut self, words: usize) -> Result<(u32, &mut [u64]), Refusal>;

    /// The buffer that the offset of the last room refers to.
    fn bytes(&self) -> &[u8];

    /// A point to [`rewind`](Self::rewind) to.
    #[inline(always)]
    fn mark(&self) -> usize {
        0
    }

    /// Takes back the room that was given since `mark`.
    #[inline(always)]
    fn rewind(&mut self, _mark: usize) {}
}

/// Holds one value, if it fits.
impl<const WORDS: usize> Sink for [u64; WORDS] {
    #[inline(always)]
    fn room(&mut self, words: usize) -> Result<(u32, &mut [u64]), Refusal> {
        Ok((0, self.get_mut(..words).ok_or(Refusal::OutOfMemory)?))
    }

    #[inline(always)]
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

/// Room on the stack for a value of the usual size.
pub(crate) type Small = [u64; 32];

/// Collects one value after another. Its words stay initialised from one use to the next.
#[derive(Default)]
pub(crate) struct Values {
    words: Vec<u64>,
    used: usize,
    last_used: usize,
}

impl Values {
    #[inline(always)]
    pub(crate) fn used(&self) -> &[u64] {
        &self.words[..self.used]
    }

    #[inline(always)]
    pub(crate) fn last_used(&self) -> &[u64] {
        &self.words[..self.last_used]
    }

    #[inline(always)]
    pub(crate) fn clear(&mut self) {
        self.last_used = std::mem::take(&mut self.used);
    }

    pub(crate) fn capacity_bytes(&self) -> usize {
        self.words.capacity() * size_of::<u64>()
    }

    /// Adds all of `other`, which is left with anything in it, and returns the offset of its first byte.
    #[inline]
    pub(crate) fn append(&mut self, other: &mut Self) -> Result<u32, Refusal> {
        if self.used == 0 && other.used > self.words.len() {
            std::mem::swap(self, other);
            return Ok(0);
        }
        let (at, room) = self.room(other.used)?;
        room.copy_from_slice(other.used());
        Ok(at)
    }
}

impl Sink for Values {
    #[inline(always)]
    fn mark(&self) -> usize {
        self.used
    }

    #[inline(always)]
    fn rewind(&mut self, mark: usize) {
        self.used = mark;
    }

    #[inline(always)]
    fn room(&mut self, words: usize) -> Result<(u32, &mut [u64]), Refusal> {
        let at = self.used;
        if at + words > self.words.len() {
            lengthen(&mut self.words, at + words)?;
        }
        self.used += words;
        Ok((at as u32 * 8, &mut self.words[at..at + words]))
    }

    #[inline(always)]
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.words)
    }
}

#[cold]
#[inline(never)]
fn lengthen(words: &mut Vec<u64>, len: usize) -> Result<(), Refusal> {
    reserve_within(words, len - words.len(), MAX_BATCH_BYTES / 8)?;
    words.resize(words.capacity().min(len + 512), 0);
    Ok(())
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
        // Never under two cache lines, so that a message's buffers share none with another's.
        buffer.try_reserve_exact(more.max(len).max(128 / size_of::<T>()).min(most - len))?;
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
    fn room(&mut self, words: usize) -> Result<(u32, &mut [u64]), Refusal> {
        self.is_large = words > self.small.len();
        if !self.is_large {
            return self.small.room(words);
        }
        let large = self.large.get_or_insert_default();
        if words > large.len() {
            lengthen(large, words)?;
        }
        Ok((0, &mut large[..words]))
    }

    #[inline(always)]
    fn bytes(&self) -> &[u8] {
        match &self.large {
            Some(large) if self.is_large => bytemuck::cast_slice(large),
            _ => self.small.bytes(),
        }
    }
}
