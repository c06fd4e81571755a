//! A shard's long work, each piece a cursor that moves in short slices: shrinking the index, packing
//! the records, freeing what was cleared, reserving, and scanning.

use super::arena::{PAGE_WORDS, Purpose};
use super::directory::Link;
use super::heap::{Heap, LARGE_WORDS};
use super::index::{self, MERGE_KEYS};
use super::page_map::Run;
use super::record::Address;
use super::records::{Records, Writer};
use super::sink::Span;
use super::view::Located;
use crate::raw::sync::Ordering::Relaxed;
use crate::routing::Position;
use crate::types::Refusal;

/// The most record words that one slice copies, unless a single record has more.
const SLICE_WORDS: usize = 16 << 10;
const SLICE_RUNS: usize = 128;
const SLICE_SEGMENTS: usize = 64;
/// Holes are left alone until they pass this and a quarter of the live records.
const TOLERATED_WORDS: usize = 4 * PAGE_WORDS;

#[derive(Clone, Copy, Default, PartialEq)]
enum Alarm {
    #[default]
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

/// The state of a shard's tidying.
#[derive(Default)]
pub(super) struct Upkeep {
    alarm: Alarm,
    pass: Option<Box<Pass>>,
}

impl Upkeep {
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
                Some(&Pass::Shrinking(next)) => self.shrink_from(next).is_ok(),
                Some(&Pass::Packing { next, .. }) => self.pack_from(next).is_ok(),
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
        let Records { index, pages, layout, hasher, upkeep, .. } = self.records;
        for _ in 0..SLICE_SEGMENTS {
            if index.merge(self.view, pages, *layout, hasher, next)? {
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
        let (slice, after) = self.slice_from(from)?;
        let Records { heap, pages, .. } = self.records;
        let arena = self.view.arena();
        // All the room comes first, so that a refusal leaves every record of the slice where it was.
        let mut moves = Vec::with_capacity(slice.len());
        for (_, old) in slice.iter().filter(|(_, old)| old.record.words.len() <= LARGE_WORDS) {
            match heap.allocate(arena, old.record.words.len(), pages, Purpose::Tidying) {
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
            let copies = arena[start..].iter().zip(old.record.words);
            copies.for_each(|(new, old)| new.store(old.load(Relaxed), Relaxed));
            let address = Address::new(start, old.address.is_full());
            self.change(old, || old.bucket.set_address(old.slot, address));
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

    /// A slice's worth of the records at `from` and after, and the position of the first left out.
    #[expect(clippy::type_complexity)]
    fn slice_from(
        &self,
        from: Position,
    ) -> Result<(Vec<(Position, Located<'a>)>, Option<Position>), Refusal> {
        let segment = self.view.directory().segment(from);
        let (mut slice, mut words) = (Vec::new(), 0);
        slice.try_reserve(index::SEGMENT_SLOTS)?;
        let Records { layout, hasher, .. } = &*self.records;
        index::for_each_in(self.view.arena(), segment, *layout, hasher, |hash, located| {
            if hash.position() >= from {
                words += located.record.words.len();
                slice.push((hash.position(), located));
            }
        })?;
        let mut after = Position::try_from(segment.positions(from).end).ok();
        if words > SLICE_WORDS {
            slice.sort_unstable_by_key(|&(position, _)| position);
            words = 0;
            // Keys of one position stay together, since a cursor cannot stand between them.
            let cut = (1..slice.len()).find(|&n| {
                words += slice[n - 1].1.record.words.len();
                words >= SLICE_WORDS && slice[n].0 != slice[n - 1].0
            });
            if let Some(cut) = cut {
                after = Some(slice[cut].0);
                slice.truncate(cut);
            }
        }
        Ok((slice, after))
    }

    /// Copies a slice of the records at `from` and after to `sink`, and says where each key and
    /// value went. Returns the position to go on from.
    pub(crate) fn scan(
        &self,
        from: Position,
        sink: &mut Vec<u64>,
        copied: &mut Vec<(Span, Span)>,
    ) -> Result<Option<Position>, Refusal> {
        let (slice, after) = self.slice_from(from)?;
        for (_, located) in slice {
            copied.push((located.record.copy_key(sink)?, located.record.copy_value(sink)?));
        }
        Ok(after)
    }

    /// Does one slice of growing the index for `keys`, and returns the position to go on from.
    pub(crate) fn reserve(
        &mut self,
        keys: u64,
        mut from: Position,
    ) -> Result<Option<Position>, Refusal> {
        let Records { index, pages, layout, hasher, reserved, .. } = self.records;
        *reserved = keys.max(*reserved);
        let mut work = 0;
        while work < SLICE_SEGMENTS {
            let segment = self.view.directory().segment(from);
            if index.segments == 0 || segment.depth() < index::depth_for(keys) {
                work +=
                    4 + index.keys_at(self.view, from).map_or(0, |keys| usize::from(*keys)) / 16;
                index.grow(self.view, pages, *layout, hasher, from)?;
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
        self.view.set_root(Link::default());
        self.view.new_epoch();
        let records = &mut *self.records;
        records.remains.extend(runs);
        (records.index, records.heap, records.large) = Default::default();
        (records.len, records.reserved, records.upkeep.pass) = (0, 0, None);
        records.raise_alarm();
    }

    /// All the pages that hold the shard's index and records.
    fn runs(&self) -> impl Iterator<Item = Run> {
        let Records { index, heap, large, upkeep, .. } = &*self.records;
        let old_chunks = match upkeep.pass.as_deref() {
            Some(Pass::Packing { old, .. }) => &old.chunks[..],
            _ => &[],
        };
        index
            .runs(self.view)
            .chain(heap.chunks.iter().chain(old_chunks).copied())
            .chain(large.runs())
    }

    /// The address of each page that holds the shard's index and records.
    pub(crate) fn page_addresses(&self) -> Vec<usize> {
        let address = |page: usize| self.view.arena()[page * PAGE_WORDS..].as_ptr().addr();
        self.runs().flat_map(Run::range).map(address).collect()
    }
}
