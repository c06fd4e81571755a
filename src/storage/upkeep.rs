//! A shard's own long work, each piece a cursor that moves in short slices: shrinking the index,
//! packing the records, freeing what was cleared, and reserving.

use std::ops::Range;

use super::arena::PAGE_WORDS;
use super::directory::Link;
use super::heap::{Heap, LARGE_WORDS};
use super::index::{self, MERGE_KEYS};
use super::page_map::Run;
use super::record::Address;
use super::records::{Records, Writer};
use crate::routing::Position;
use crate::types::Refusal;

const SLICE_RUNS: usize = 128;
const SLICE_SEGMENTS: usize = 64;
/// Holes are left alone until they pass this and a quarter of the live records.
const TOLERATED_WORDS: usize = 4 * PAGE_WORDS;

#[derive(Clone, Copy, PartialEq)]
enum Alarm {
    Quiet,
    /// There is work, and the owner has yet to be told.
    Raised,
    /// The owner knows.
    Heard,
}

enum Pass {
    /// Merging sparse segments, from this position on.
    Shrinking(Position),
    /// Moving records to a new heap. Those from `next` on still live, and are born, in `old`.
    Packing { next: Position, old: Heap },
}

/// The state of a shard's tidying, and of its reports of its size.
#[repr(C)]
pub(super) struct Upkeep {
    alarm: Alarm,
    is_resized: bool,
    pass: Option<Box<Pass>>,
    /// The sizes in words that are not news.
    known_size: Range<usize>,
    least_size_words: usize,
}

impl Upkeep {
    pub(super) fn new(least_size_words: usize) -> Self {
        Self {
            alarm: Alarm::Quiet,
            is_resized: false,
            pass: None,
            known_size: 0..least_size_words,
            least_size_words,
        }
    }

    /// The heap of the record at `position`, given the shard's newest.
    #[inline(always)]
    pub(super) fn heap_for<'a>(
        &'a mut self,
        position: Position,
        newest: &'a mut Heap,
    ) -> &'a mut Heap {
        match self.pass.as_deref_mut() {
            Some(Pass::Packing { next, old }) if position >= *next => old,
            _ => newest,
        }
    }
}

impl Records {
    /// Raises the alarm if a removal has made tidying worth while.
    #[inline(always)]
    pub(super) fn note_waste(&mut self) {
        if self.len * 2 >= self.reserved {
            self.reserved = 0;
        }
        if self.is_sparse() || self.is_holey() || self.pages.wants_trim {
            self.raise_alarm();
        }
    }

    #[inline(always)]
    fn raise_alarm(&mut self) {
        if self.upkeep.alarm == Alarm::Quiet {
            self.upkeep.alarm = Alarm::Raised;
        }
    }

    #[inline(always)]
    pub(super) fn note_size(&mut self) {
        if !self.upkeep.known_size.contains(&self.size_words) {
            self.upkeep.is_resized = true;
        }
    }

    /// Whether there is an alarm or a size to take.
    #[inline(always)]
    pub(crate) fn has_news(&self) -> bool {
        (self.upkeep.alarm == Alarm::Raised) | self.upkeep.is_resized
    }

    /// The size in bytes, once for each time that it has changed by a fifth. A shard that is being
    /// appended to counts double, so that the part which a split leaves behind has room to spare.
    pub(crate) fn take_size(&mut self) -> Option<u64> {
        let (words, least) = (self.size_words, self.upkeep.least_size_words);
        std::mem::take(&mut self.upkeep.is_resized).then(|| {
            let low = if words < least { 0 } else { words - words / 5 };
            self.upkeep.known_size = low..least.max(words + words / 5 + 1);
            let is_appended_to = self.order.as_ref().is_some_and(|order| order.is_appended_to());
            (words as u64 * 8) << u32::from(is_appended_to)
        })
    }

    /// Has the size reported whether or not it has changed.
    pub(crate) fn report_size(&mut self) {
        self.upkeep.is_resized = true;
    }

    /// Raises an alarm again that the shard's former owner heard.
    pub(crate) fn repeat_alarm(&mut self) {
        if self.upkeep.alarm == Alarm::Heard {
            self.upkeep.alarm = Alarm::Raised;
        }
    }

    /// True once for each time that the shard comes to need [`Writer::tidy`].
    #[inline(always)]
    pub(crate) fn take_alarm(&mut self) -> bool {
        let raised = self.upkeep.alarm == Alarm::Raised;
        if raised {
            self.upkeep.alarm = Alarm::Heard;
        }
        raised
    }

    #[inline(always)]
    fn is_sparse(&self) -> bool {
        let segments = self.index.segments;
        segments > 1 && self.reserved == 0 && self.len < (segments * MERGE_KEYS / 3) as u64
    }

    #[inline(always)]
    fn is_holey(&self) -> bool {
        self.heap.dead_words > self.heap.live_words / 4 + TOLERATED_WORDS
    }

    /// Frees some of the pages that are out of use. Returns whether more are left.
    pub(crate) fn free_remains(&mut self) -> bool {
        let keep = self.remains.len().saturating_sub(SLICE_RUNS);
        self.remains.drain(keep..).for_each(|run| self.pages.give(run));
        if keep == 0 {
            self.remains = Vec::new();
        }
        keep > 0
    }
}

impl<'a> Writer<'a> {
    /// Does one slice of tidying. Returns whether there is more.
    pub(crate) fn tidy(&mut self) -> bool {
        if self.view.is_gone() && self.records.pages.held > 0 && self.records.remains.is_empty() {
            self.clear();
        }
        let more = self.records.free_remains()
            || match self.records.upkeep.pass.as_deref() {
                // Without memory to tidy with, the pass stays where it is until the next alarm.
                Some(&Pass::Shrinking(next)) => {
                    self.moving(|writer| writer.shrink_from(next)).is_ok()
                }
                Some(&Pass::Packing { next, .. }) => {
                    self.moving(|writer| writer.pack_from(next)).is_ok()
                }
                None => self.begin_pass(),
            }
            || (self.view.is_gone() && self.records.pages.held > 0);
        if !more {
            self.records.upkeep.alarm = Alarm::Quiet;
            self.records.pages.wants_trim = false;
        }
        more
    }

    fn begin_pass(&mut self) -> bool {
        let records = &mut *self.records;
        // Uneven segments can stay sparse however often they are tried, so each pass must be able
        // to merge something.
        let pass = if records.is_sparse() && records.index.can_merge(self.view) {
            Pass::Shrinking(0)
        } else if records.is_holey() {
            Pass::Packing { next: 0, old: std::mem::take(&mut records.heap) }
        } else {
            return false;
        };
        records.upkeep.pass = Some(Box::new(pass));
        true
    }

    fn shrink_from(&mut self, mut next: Position) -> Result<(), Refusal> {
        let Records { index, pages, layout, tokenizer, upkeep, .. } = self.records;
        for _ in 0..SLICE_SEGMENTS {
            if index.merge(self.view, pages, *layout, &tokenizer.hasher, next)? {
                break;
            }
            let Ok(after) = self.view.directory().segment(next).positions(next).end.try_into()
            else {
                upkeep.pass = None;
                return index.fit_directory(self.view, pages);
            };
            next = after;
        }
        upkeep.pass = Some(Box::new(Pass::Shrinking(next)));
        Ok(())
    }

    fn pack_from(&mut self, from: Position) -> Result<(), Refusal> {
        let (slice, after) = self.positioned_from(from, usize::MAX, |_| true)?;
        let Records { heap, pages, .. } = self.records;
        let arena = self.view.arena();
        // All the room comes first, so that a refusal leaves every record of the slice where it was.
        let mut moves = Vec::with_capacity(slice.len());
        for (_, old) in slice.iter().filter(|(_, old)| old.record.words.len() <= LARGE_WORDS) {
            match heap.allocate(arena, old.record.words.len(), pages) {
                Ok(start) => moves.push((start, old)),
                Err(refusal) => {
                    moves
                        .iter()
                        .for_each(|&(start, old)| heap.free(arena, start, old.record.words.len()));
                    return Err(refusal);
                }
            }
        }
        for (start, &old) in moves {
            let address = Address::new(start, old.address.is_full());
            self.record_at(self.records.layout, address, old.record.extent).copy_from(old.record);
            self.repoint(self.records.layout, old, address);
        }
        let Records { upkeep, remains, .. } = self.records;
        if let Some(Pass::Packing { next, old }) = upkeep.pass.as_deref_mut() {
            match after {
                Some(after) => *next = after,
                None => {
                    remains.append(&mut old.chunks);
                    upkeep.pass = None;
                }
            }
        }
        Ok(())
    }

    /// Does one slice of growing the index for `keys`, and returns the position to go on from.
    pub(crate) fn reserve(
        &mut self,
        keys: u64,
        mut from: Position,
    ) -> Result<Option<Position>, Refusal> {
        let Records { index, pages, layout, tokenizer, reserved, .. } = self.records;
        *reserved = keys.max(*reserved);
        let mut work = 0;
        while work < SLICE_SEGMENTS {
            let segment = self.view.directory().segment(from);
            if index.segments == 0 || segment.depth() < index::depth_for(keys) {
                work += 4 + index.keys_at(self.view, from).map_or(0, usize::from) / 16;
                index.grow(self.view, pages, *layout, &tokenizer.hasher, from)?;
            } else if let Ok(after) = segment.positions(from).end.try_into() {
                work += 1;
                from = after;
            } else {
                return Ok(None);
            }
        }
        Ok(Some(from))
    }

    /// Removes every record at once. Their pages wait for [`Records::free_remains`].
    pub(crate) fn clear(&mut self) {
        let runs: Vec<Run> = self.runs().collect();
        // No read may find the shard empty while an earlier one can still find a record in it.
        for root in [Link::NOWHERE, Link::default()] {
            self.view.set_root(root);
            self.view.new_epoch();
        }
        let records = &mut *self.records;
        records.remains.extend(runs);
        (records.index, records.heap, records.large) = Default::default();
        (records.len, records.size_words, records.reserved, records.upkeep.pass) =
            Default::default();
        records.order = records.order.take().map(|_| Box::default());
        records.note_size();
        records.raise_alarm();
    }

    /// All the pages that hold the shard's index and records.
    fn runs(&self) -> impl Iterator<Item = Run> {
        let Records { index, heap, large, upkeep, order, .. } = &*self.records;
        let leaves = order.iter().flat_map(|order| &order.pages);
        let old_chunks = match upkeep.pass.as_deref() {
            Some(Pass::Packing { old, .. }) => &old.chunks[..],
            _ => &[],
        };
        index
            .runs(self.view)
            .chain(heap.chunks.iter().chain(old_chunks).chain(leaves).copied())
            .chain(large.runs())
    }

    /// The address of each page that holds the shard's index and records.
    pub(crate) fn page_addresses(&self) -> Vec<usize> {
        let address = |page: usize| self.view.arena()[page * PAGE_WORDS..].as_ptr().addr();
        self.runs().flat_map(Run::range).map(address).collect()
    }
}
