//! The writer's side of the index: placing keys, and splitting and merging one segment at a time.
//!
//! A split or merge builds new segments beside the old ones, so readers are never held up.

use std::ops::Range;

use super::arena::{PAGE_BYTES, PAGE_WORDS, Pages};
use super::bucket::{BUCKET_SLOTS, BUCKET_WORDS, Blueprint, Bucket, SEGMENT_BUCKETS, next_bucket};
use super::directory::{Directory, Link};
use super::page_map::Run;
use super::record::{Address, Record, Shape};
use super::sink::{Scratch, Small};
use super::view::{Located, View};
use crate::raw::prefetch;
use crate::raw::sync::AtomicU64;
use crate::routing::{KeyHash, KeyHasher, Position};
use crate::types::Refusal;

pub(super) const SEGMENT_SLOTS: usize = SEGMENT_BUCKETS * BUCKET_SLOTS;
/// A segment splits at 78% full. Fuller than that, too many keys lie outside their home bucket.
const SPLIT_KEYS: usize = SEGMENT_SLOTS * 25 / 32;
/// Two segments merge if together they fill no more than half of one.
pub(super) const MERGE_KEYS: usize = SEGMENT_SLOTS / 2;
/// A directory past this depth, and this much longer than its segments are many, means keys chosen to
/// collide. Below it, the index of a shard that is receiving a range is lopsided for good reason.
const TRUSTED_DEPTH: u32 = 21;
const MAX_ENTRIES_PER_SEGMENT: usize = 1024;

/// How far ahead of its hashing a record is prefetched.
const RECORDS_AHEAD: usize = 64;

/// The depth at which `keys` fit with no further split, but for bad luck.
pub(super) fn depth_for(keys: u64) -> u32 {
    keys.div_ceil(SPLIT_KEYS as u64 * 7 / 8).next_power_of_two().ilog2()
}

/// The size of the index that a shard gets when it reserves for `keys`.
pub(crate) fn index_bytes_for(keys: u64) -> u64 {
    (PAGE_BYTES as u64).saturating_mul(1 << depth_for(keys))
}

/// The bucket at `word`, for the writer, to whom the index is never rubbish.
#[inline(always)]
fn bucket_at(arena: &[AtomicU64], word: usize) -> Bucket<'_> {
    Bucket::at(arena, word).expect("a segment lies in its arena")
}

/// The record in a slot that has one.
#[inline(always)]
pub(super) fn located_at(
    arena: &[AtomicU64],
    shape: impl Shape,
    bucket_word: usize,
    slot: usize,
) -> Located<'_> {
    let bucket = bucket_at(arena, bucket_word);
    let address = bucket.address(slot);
    Located { bucket, bucket_word, slot, address, record: Record::stored_at(arena, address, shape) }
}

/// The first empty slot from `home` on. Counts the key in each bucket that it passes.
#[inline(always)]
pub(super) fn claim_slot(arena: &[AtomicU64], home: usize) -> (Bucket<'_>, usize) {
    let mut word = home;
    loop {
        let bucket = bucket_at(arena, word);
        if let Some(slot) = bucket.vacant().next() {
            return (bucket, slot);
        }
        bucket.count_overflow(1);
        word = next_bucket(word);
    }
}

/// Takes back the counts of a key that lay in the bucket at `word`.
#[inline(always)]
pub(super) fn release_path(arena: &[AtomicU64], mut home: usize, word: usize) {
    while home != word {
        bucket_at(arena, home).count_overflow(-1);
        home = next_bucket(home);
    }
}

/// Visits each record of a segment with its hash, its address, and the word and slot of its bucket.
#[inline(always)]
pub(super) fn for_each_in(
    arena: &[AtomicU64],
    segment: Link,
    shape: impl Shape,
    hasher: &KeyHasher,
    mut visit: impl FnMut(KeyHash, Address, (usize, usize)),
) {
    // Every slot is written down and the empty ones are then overwritten, which takes no branch.
    let (mut found, mut count) = ([(Address(0), 0u16); SEGMENT_SLOTS + 1], 0);
    for number in 0..SEGMENT_BUCKETS {
        let bucket = bucket_at(arena, segment.word() + number * BUCKET_WORDS);
        let occupied = bucket.occupied();
        for slot in 0..BUCKET_SLOTS {
            found[count] = (bucket.address(slot), (number * 16 + slot) as u16);
            count += usize::from(occupied.has(slot));
        }
    }
    let found = &found[..count];
    let fetch =
        |&(address, _): &(Address, u16)| prefetch(arena.as_ptr().wrapping_add(address.word()));
    found.iter().take(RECORDS_AHEAD).for_each(fetch);
    let (mut small, mut scratch) = (Small::default(), Scratch::default());
    for (done, &(address, place)) in found.iter().enumerate() {
        found.get(done + RECORDS_AHEAD).into_iter().for_each(fetch);
        let is_usual = shape.is_fixed()
            && shape.layout().key <= Some(size_of::<Small>())
            && !address.is_full();
        let hash = match is_usual {
            true => hasher.hash(Record::stored_at(arena, address, shape).key(&mut small)),
            false => hasher.hash(Record::stored_at(arena, address, shape).key(&mut scratch)),
        };
        visit(
            hash,
            address,
            (segment.word() + usize::from(place / 16) * BUCKET_WORDS, usize::from(place % 16)),
        );
    }
}

/// A segment that readers cannot reach yet.
struct Draft {
    link: Link,
    blueprint: Blueprint,
}

impl Draft {
    fn new(page: Run, depth: u32) -> Self {
        Self { link: Link::new(page.first, depth), blueprint: Blueprint::new() }
    }

    #[inline(always)]
    fn add(&mut self, hash: KeyHash, address: Address) {
        self.blueprint.add(hash.bucket(), hash.tag(), address);
    }

    fn store(&self, arena: &[AtomicU64]) -> Link {
        self.blueprint.store(&arena[self.link.word()..][..PAGE_WORDS]);
        self.link
    }
}

/// What only the writer knows of the index.
#[derive(Default)]
pub(super) struct Index {
    /// The keys in each segment, at its first directory entry. Empty until there is a segment.
    keys: Vec<u16>,
    pub(super) segments: usize,
}

impl Index {
    /// The first directory entry of the segment of `position`, by which the index knows it.
    #[inline(always)]
    pub(super) fn segment_of(view: &View, position: Position) -> usize {
        let directory = view.directory();
        directory.entry_of(directory.segment(position).positions(position).start)
    }

    /// The number of keys in the segment of `position`, or `None` if there are no segments.
    pub(super) fn keys_at(&self, view: &View, position: Position) -> Option<u16> {
        self.keys.get(Self::segment_of(view, position)).copied()
    }

    #[inline(always)]
    pub(super) fn has_room(&self, segment: usize) -> bool {
        self.keys.get(segment).is_some_and(|&keys| usize::from(keys) < SPLIT_KEYS)
    }

    #[inline(always)]
    pub(super) fn count(&mut self, segment: usize, change: i16) {
        self.keys[segment] = self.keys[segment].wrapping_add_signed(change);
    }

    /// Splits the segment of `position` in two, or makes the first segment.
    #[inline(never)]
    pub(super) fn grow(
        &mut self,
        view: &View,
        pages: &mut Pages,
        shape: impl Shape,
        hasher: &KeyHasher,
        position: Position,
    ) -> Result<(), Refusal> {
        let arena = view.arena();
        if self.keys.is_empty() {
            self.keys.try_reserve(1)?;
            view.set_root(Draft::new(pages.take(1)?, 0).store(arena));
            view.new_epoch();
            self.keys.push(0);
            self.segments = 1;
            return Ok(());
        }
        let old = view.directory().segment(position);
        let (depth, positions) = (old.depth() + 1, old.positions(position));
        if depth > view.directory().root.depth().max(TRUSTED_DEPTH)
            && 1 << depth > self.segments * MAX_ENTRIES_PER_SEGMENT
        {
            return Err(Refusal::TooManyCollisions);
        }
        let low = pages.take(1)?;
        let high = pages.take(1).inspect_err(|_| pages.give(low))?;
        let mut halves = [Draft::new(low, depth), Draft::new(high, depth)];
        for_each_in(
            arena,
            old,
            shape,
            hasher,
            #[inline(always)]
            |hash, address, _| {
                halves[(hash.position() >> (32 - depth)) as usize & 1].add(hash, address);
            },
        );
        self.resize_directory(view, pages, view.directory().root.depth().max(depth))
            .inspect_err(|_| [low, high].into_iter().for_each(|page| pages.give(page)))?;
        let middle = positions.start.midpoint(positions.end);
        self.install(view, positions.start..middle, &halves[0]);
        self.install(view, middle..positions.end, &halves[1]);
        view.new_epoch();
        pages.give(old.page());
        self.segments += 1;
        Ok(())
    }

    /// The segment of `position` and its other half, if they should be one.
    fn sparse_halves(&self, view: &View, position: Position) -> Option<[Link; 2]> {
        let depth = view.directory().segment(position).depth();
        let both = [position, position ^ 1u32.checked_shl(32 - depth)?];
        let halves = both.map(|position| view.directory().segment(position));
        let keys = self.keys_at(view, both[0])? + self.keys_at(view, both[1])?;
        (halves[1].depth() == depth && usize::from(keys) <= MERGE_KEYS).then_some(halves)
    }

    pub(super) fn can_merge(&self, view: &View) -> bool {
        let mut starts =
            view.directory().segments().map(|(_, positions)| positions.start as Position);
        starts.any(|position| self.sparse_halves(view, position).is_some())
    }

    /// Merges the segment of `position` with its other half, if they are sparse. Says whether it did.
    pub(super) fn merge(
        &mut self,
        view: &View,
        pages: &mut Pages,
        shape: impl Shape,
        hasher: &KeyHasher,
        position: Position,
    ) -> Result<bool, Refusal> {
        let Some(halves) = self.sparse_halves(view, position) else { return Ok(false) };
        let (arena, depth) = (view.arena(), halves[0].depth());
        let page = pages.take(1)?;
        let mut merged = Draft::new(page, depth - 1);
        for half in halves {
            for_each_in(arena, half, shape, hasher, |hash, address, _| merged.add(hash, address));
        }
        self.install(view, merged.link.positions(position), &merged);
        view.new_epoch();
        halves.into_iter().for_each(|half| pages.give(half.page()));
        self.segments -= 1;
        Ok(true)
    }

    fn install(&mut self, view: &View, positions: Range<u64>, segment: &Draft) {
        self.keys[view.directory().entry_of(positions.start)] = segment.blueprint.keys();
        view.directory().point(positions, segment.store(view.arena()));
    }

    /// Makes the directory no deeper than its deepest segment.
    pub(super) fn fit_directory(&mut self, view: &View, pages: &mut Pages) -> Result<(), Refusal> {
        let deepest = view.directory().segments().map(|(segment, _)| segment.depth()).max();
        self.resize_directory(view, pages, deepest.unwrap_or(0))
    }

    fn resize_directory(
        &mut self,
        view: &View,
        pages: &mut Pages,
        depth: u32,
    ) -> Result<(), Refusal> {
        let old = view.directory();
        if depth == old.root.depth() {
            return Ok(());
        }
        let mut keys = Vec::new();
        keys.try_reserve_exact(1 << depth)?;
        keys.resize(1 << depth, 0);
        let root = match Directory::pages_at(depth) {
            0 => old.segment(0),
            needed => Link::new(pages.take(needed)?.first, depth),
        };
        let new = Directory { root, ..old };
        for (segment, positions) in old.segments() {
            keys[new.entry_of(positions.start)] = self.keys[old.entry_of(positions.start)];
            if depth > 0 {
                new.point(positions, segment);
            }
        }
        self.keys = keys;
        view.set_root(root);
        view.new_epoch();
        old.run().into_iter().for_each(|run| pages.give(run));
        Ok(())
    }

    /// The pages of the directory and of all segments.
    pub(super) fn runs(&self, view: &View) -> impl Iterator<Item = Run> {
        let segments = view.directory().segments().take(self.segments);
        segments.map(|(segment, _)| segment.page()).chain(view.directory().run())
    }
}
