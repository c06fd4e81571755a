//! Which pages of an arena are in use, and which have memory behind them. Plain bookkeeping.

use std::ops::Range;

/// The pages of one huge page.
pub(super) const BLOCK_PAGES: usize = 512;

/// Consecutive pages of an arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Run {
    pub(super) first: u32,
    pub(super) pages: u32,
}

impl Run {
    fn of(pages: Range<usize>) -> Self {
        Self { first: pages.start as u32, pages: pages.len() as u32 }
    }

    pub(super) fn range(self) -> Range<usize> {
        self.first as usize..(self.first + self.pages) as usize
    }

    /// Each block that the run touches, with the run's pages in it counted from the block's start.
    fn by_block(self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let Range { start, end } = self.range();
        (start / BLOCK_PAGES..end.div_ceil(BLOCK_PAGES)).map(move |block| {
            let base = block * BLOCK_PAGES;
            (block, start.saturating_sub(base)..(end - base).min(BLOCK_PAGES))
        })
    }
}

/// One bit for each page of a block.
#[derive(Clone, Copy, Default, PartialEq)]
struct Bits([u64; BLOCK_PAGES / 64]);

impl Bits {
    fn set(&mut self, pages: Range<usize>, on: bool) {
        for word in pages.start / 64..pages.end.div_ceil(64) {
            let from = pages.start.saturating_sub(word * 64);
            let to = (pages.end - word * 64).min(64);
            let mask = (u64::MAX >> (64 - (to - from))) << from;
            self.0[word] = if on { self.0[word] | mask } else { self.0[word] & !mask };
        }
    }

    fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// The first page from `from` on whose bit is `on`, or the end.
    fn next(&self, from: usize, on: bool) -> usize {
        let in_word = |word: usize| {
            let bits = if on { self.0[word] } else { !self.0[word] };
            let ahead = bits & (u64::MAX << from.saturating_sub(word * 64));
            (ahead != 0).then(|| word * 64 + ahead.trailing_zeros() as usize)
        };
        (from / 64..self.0.len()).find_map(in_word).unwrap_or(BLOCK_PAGES)
    }

    fn stretches(self, on: bool) -> impl Iterator<Item = Range<usize>> {
        let mut from = 0;
        std::iter::from_fn(move || {
            let start = self.next(from, on);
            from = self.next(start, !on);
            (start < from).then_some(start..from)
        })
    }
}

#[derive(Clone, Default)]
struct Block {
    used: Bits,
    /// Includes all that are used.
    resident: Bits,
    used_pages: usize,
    resident_pages: usize,
    /// No free stretch is this long, or 0 if nothing is known.
    too_long: usize,
}

/// Deals the lowest free pages first, so that the highest blocks empty and can be given back whole.
pub(super) struct PageMap {
    /// Those that have ever been used.
    blocks: Vec<Block>,
    capacity_pages: usize,
    /// For each `n`, no block before this one has room for 2^n pages.
    first_with_room: [usize; BLOCK_PAGES.ilog2() as usize + 1],
    pub(super) used_pages: usize,
    pub(super) resident_pages: usize,
}

impl PageMap {
    pub(super) fn new(capacity_pages: usize) -> Self {
        let first_with_room = Default::default();
        Self {
            blocks: Vec::new(),
            capacity_pages,
            first_with_room,
            used_pages: 0,
            resident_pages: 0,
        }
    }

    /// Takes `pages` in a row. `fresh` hears of the run's first page in each block that had no
    /// memory, and says whether that block will now get all of its memory at once.
    pub(super) fn take(&mut self, pages: usize, fresh: impl FnMut(usize) -> bool) -> Option<Run> {
        let first = if pages <= BLOCK_PAGES {
            self.find_within_block(pages)
        } else {
            self.find_blocks(pages)
        };
        self.occupy(first..first + pages, fresh)
    }

    fn occupy(&mut self, pages: Range<usize>, mut fresh: impl FnMut(usize) -> bool) -> Option<Run> {
        if pages.end > self.capacity_pages {
            return None;
        }
        let blocks = self.blocks.len().max(pages.end.div_ceil(BLOCK_PAGES));
        self.blocks.try_reserve(blocks - self.blocks.len()).ok()?;
        self.blocks.resize(blocks, Block::default());
        let run = Run::of(pages);
        for (number, pages) in run.by_block() {
            let whole = self.blocks[number].resident_pages == 0
                && fresh(number * BLOCK_PAGES + pages.start);
            self.change(number, |block| {
                block.resident.set(if whole { 0..BLOCK_PAGES } else { pages.clone() }, true);
                block.used.set(pages, true);
            });
        }
        Some(run)
    }

    /// Keeps pages from ever being dealt. They count as used and resident.
    pub(super) fn set_aside(&mut self, pages: Range<usize>) {
        self.occupy(pages, |_| false);
    }

    /// Takes the lowest block, but for the first, that has no memory.
    pub(super) fn take_fresh_block(&mut self) -> Option<Run> {
        let is_fresh =
            |&number: &usize| self.blocks.get(number).is_none_or(|block| block.resident_pages == 0);
        let first = (1..).find(is_fresh)? * BLOCK_PAGES;
        self.occupy(first..first + BLOCK_PAGES, |_| true)
    }

    fn find_within_block(&mut self, pages: usize) -> usize {
        let order = pages.ilog2() as usize;
        for number in self.first_with_room[order]..self.blocks.len() {
            let block = &mut self.blocks[number];
            if block.too_long == 0 || pages < block.too_long {
                let mut longest = 0;
                for free in block.used.stretches(false) {
                    if free.len() >= pages {
                        return number * BLOCK_PAGES + free.start;
                    }
                    longest = longest.max(free.len());
                }
                block.too_long = longest + 1;
            }
            if block.too_long <= 1 << order && self.first_with_room[order] == number {
                self.first_with_room[order] += 1;
            }
        }
        self.blocks.len() * BLOCK_PAGES
    }

    fn find_blocks(&self, pages: usize) -> usize {
        let mut start = 0;
        for (number, block) in self.blocks.iter().enumerate() {
            if block.used_pages > 0 {
                start = number + 1;
            } else if (number + 1 - start) * BLOCK_PAGES >= pages {
                break;
            }
        }
        start * BLOCK_PAGES
    }

    /// Frees a run, whose memory is still there or has been discarded.
    pub(super) fn give(&mut self, run: Run, resident: bool) {
        for (number, pages) in run.by_block() {
            self.change(number, |block| {
                block.resident.set(pages.clone(), resident);
                block.used.set(pages, false);
                block.too_long = 0;
            });
            self.first_with_room.iter_mut().for_each(|first| *first = number.min(*first));
        }
    }

    /// Takes the free but resident pages of the block that has the most of them, if that is enough
    /// to be worth breaking up a huge page.
    pub(super) fn take_spare(&mut self) -> Vec<Run> {
        let spare = self.blocks.iter().map(|block| block.resident_pages - block.used_pages);
        let most = spare.enumerate().max_by_key(|&(_, spare)| spare);
        let Some((number, _)) = most.filter(|&(number, spare)| {
            spare > 0 && spare * 4 >= self.blocks[number].resident_pages
        }) else {
            return Vec::new();
        };
        let Block { used, resident, .. } = self.blocks[number];
        self.change(number, |block| block.used = resident);
        let spare = Bits(std::array::from_fn(|word| resident.0[word] & !used.0[word]));
        let base = number * BLOCK_PAGES;
        spare.stretches(true).map(|pages| Run::of(base + pages.start..base + pages.end)).collect()
    }

    fn change(&mut self, number: usize, change: impl FnOnce(&mut Block)) {
        let block = &mut self.blocks[number];
        change(block);
        let (used, resident) = (block.used.count(), block.resident.count());
        self.used_pages = self.used_pages + used - std::mem::replace(&mut block.used_pages, used);
        self.resident_pages =
            self.resident_pages + resident - std::mem::replace(&mut block.resident_pages, resident);
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn runs_never_overlap_and_all_pages_come_back() {
        let mut random = StdRng::seed_from_u64(2);
        let mut map = PageMap::new(40 * BLOCK_PAGES);
        let mut used = vec![false; 40 * BLOCK_PAGES];
        let mut runs = Vec::new();
        for _ in 0..20_000 {
            let longest = *[1, 16, 600, 2000].choose(&mut random).unwrap();
            match map.take(random.random_range(1..=longest), |_| true) {
                Some(run) => {
                    assert!(run.range().all(|page| !std::mem::replace(&mut used[page], true)));
                    runs.push(run);
                }
                None => {
                    let run = runs.swap_remove(random.random_range(..runs.len()));
                    used[run.range()].fill(false);
                    map.give(run, true);
                    for spare in map.take_spare() {
                        assert!(spare.range().all(|page| !used[page]));
                        map.give(spare, false);
                    }
                }
            }
            assert_eq!(map.used_pages, runs.iter().map(|run| run.pages as usize).sum::<usize>());
        }
        runs.into_iter().for_each(|run| map.give(run, true));
        for _ in 0..40 {
            map.take_spare().into_iter().for_each(|spare| map.give(spare, false));
        }
        assert_eq!((map.used_pages, map.resident_pages), (0, 0));
        assert!(map.take(40 * BLOCK_PAGES, |_| true).is_some());
    }
}
