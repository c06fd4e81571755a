//! A shard's allocator for records: packed one after another in chunks, with a free list for each size.

use std::collections::HashMap;

use super::arena::{PAGE_WORDS, Pages};
use super::page_map::Run;
use crate::raw::prefetch_for_write;
use crate::raw::sync::{AtomicU64, Ordering::Relaxed};
use crate::types::Refusal;

/// Up to this, a record gets just the words that it needs. Above, sizes go up in steps of 1.6 to 3%.
const EXACT_WORDS: usize = 128;
/// Above this, a record gets pages of its own and is never moved.
pub(super) const LARGE_WORDS: usize = 4096;
/// A chunk is an eighth of the heap so far, up to this, unless its records are long.
const CHUNK_PAGES: usize = 8;

/// The free list of records of `words`, and the words that each of them takes.
#[inline(always)]
pub(super) fn size_class(words: usize) -> (usize, usize) {
    if words <= EXACT_WORDS {
        return (words, words);
    }
    let shift = (words - 1).ilog2() as usize - 5;
    let steps = words.div_ceil(1 << shift);
    (EXACT_WORDS + (shift - 2) * 32 + steps - 32, steps << shift)
}

#[derive(Default)]
pub(super) struct Heap {
    /// What is left of the newest chunk.
    next: usize,
    end: usize,
    pub(super) live_words: usize,
    /// On the free lists.
    pub(super) dead_words: usize,
    /// The first free record of each class, or 0. Its first word has the next.
    free: Vec<u32>,
    pub(super) chunks: Vec<Run>,
}

impl Heap {
    /// Returns the first word of room for `words`, which is at most [`LARGE_WORDS`].
    #[inline(always)]
    pub(super) fn allocate(
        &mut self,
        arena: &[AtomicU64],
        words: usize,
        pages: &mut Pages,
    ) -> Result<usize, Refusal> {
        let (class, words) = size_class(words);
        if class >= self.free.len() {
            self.free.try_reserve(class + 1 - self.free.len())?;
            self.free.resize(class + 1, 0);
        }
        let mut start = self.free[class] as usize;
        let upcoming = if start != 0 {
            self.free[class] = arena[start].load(Relaxed) as u32;
            self.dead_words -= words;
            self.free[class] as usize
        } else {
            if self.end - self.next < words {
                self.add_chunk(words, pages)?;
            }
            start = self.next;
            self.next += words;
            self.next + 8
        };
        prefetch_for_write(arena.as_ptr().wrapping_add(upcoming));
        self.live_words += words;
        Ok(start)
    }

    #[cold]
    fn add_chunk(&mut self, words: usize, pages: &mut Pages) -> Result<(), Refusal> {
        let wanted = (self.live_words / 8).min((CHUNK_PAGES * PAGE_WORDS).max(16 * words));
        let least = words.div_ceil(PAGE_WORDS);
        self.chunks.try_reserve(1)?;
        let chunk = pages.take((wanted / PAGE_WORDS).max(least)).or_else(|_| pages.take(least))?;
        self.chunks.push(chunk);
        (self.next, self.end) = (chunk.range().start * PAGE_WORDS, chunk.range().end * PAGE_WORDS);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn free(&mut self, arena: &[AtomicU64], start: usize, words: usize) {
        let (class, words) = size_class(words);
        arena[start].store(self.free[class].into(), Relaxed);
        self.free[class] = start as u32;
        self.live_words -= words;
        self.dead_words += words;
    }
}

/// The runs of the records above [`LARGE_WORDS`], by their first word.
#[derive(Default)]
pub(super) struct LargeRecords(HashMap<usize, Run, foldhash::fast::FixedState>);

impl LargeRecords {
    #[cold]
    pub(super) fn allocate(&mut self, words: usize, pages: &mut Pages) -> Result<usize, Refusal> {
        self.0.try_reserve(1)?;
        let run = pages.take(words.div_ceil(PAGE_WORDS))?;
        let start = run.range().start * PAGE_WORDS;
        self.0.insert(start, run);
        Ok(start)
    }

    #[cold]
    pub(super) fn free(&mut self, start: usize, pages: &mut Pages) {
        pages.give(self.0.remove(&start).expect("a large record has a run"));
    }

    pub(super) fn runs(&self) -> impl Iterator<Item = Run> {
        self.0.values().copied()
    }
}
