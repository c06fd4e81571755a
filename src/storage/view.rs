//! Finding a key in a shard. Any thread may, with no lock, and learns afterwards whether the writer
//! got in its way.
//!
//! Two counters vouch for a read. The bucket's version covers its slots and their records. The
//! shard's epoch covers the directory and the segments, whose pages are freed and used again; it
//! lives outside the arena and never goes back. It also rises when a bucket's version wraps.

use super::bucket::{Bucket, SEGMENT_BUCKETS, next_bucket};
use super::directory::{Directory, Link};
use super::record::{Address, Extent, Layout, Record, Shape};
use super::sink::{Sink, Span};
use crate::raw::sync::{AtomicU32, AtomicU64, Ordering, fence};
use crate::raw::{Region, prefetch, prefetch_for_write};
use crate::routing::KeyHash;
use crate::types::{Refusal, Version};

/// The epoch's lowest bit: the table has been dropped.
const GONE: u64 = 1;
/// A reader makes sure of a value's length before it copies more than this.
const TRUSTED_BYTES: usize = 1024;
/// Beyond this much of a record, the CPU's own prefetcher has seen the pattern.
const PREFETCH_WORDS: usize = 64;

/// A key's home bucket as of one epoch, and its tag.
#[derive(Clone, Copy)]
pub(crate) struct Spot {
    epoch: u64,
    home: u32,
    tag: u8,
    /// After the second stage: the record that the tag pointed at, or 0, and the bucket's stamp then.
    guess: Address,
    stamp: u32,
}

impl Spot {
    /// Good for no epoch, so that whoever is given it finds the home afresh.
    pub(crate) const UNKNOWN: Self =
        Self { epoch: u64::MAX, home: 0, tag: 0, guess: Address(0), stamp: 0 };

    /// The word at which the bucket starts.
    #[inline(always)]
    pub(super) fn home(self) -> usize {
        self.home as usize
    }
}

/// A record, and the slot that points at it.
#[derive(Clone, Copy)]
pub(crate) struct Located<'a> {
    pub(super) bucket: Bucket<'a>,
    pub(super) bucket_word: usize,
    pub(super) slot: usize,
    pub(super) address: Address,
    pub(super) record: Record<'a>,
}

impl Located<'_> {
    #[inline(always)]
    pub(crate) fn version(&self) -> Option<Version> {
        self.record.version()
    }

    #[inline(always)]
    pub(crate) fn copy_value(&self, sink: &mut impl Sink) -> Result<Span, Refusal> {
        self.record.copy_value(sink)
    }
}

/// What readers need of a shard. It changes rarely, and shares no cache line with the writer's state.
pub(crate) struct View {
    epoch: AtomicU64,
    root: AtomicU32,
    /// The size of a typical record, as a hint for prefetching.
    typical_words: AtomicU32,
    region: Region,
}

impl View {
    pub(super) fn new(region: Region) -> Self {
        let (root, typical_words) = (AtomicU32::new(0), AtomicU32::new(16));
        Self { epoch: AtomicU64::new(0), root, typical_words, region }
    }

    #[inline(always)]
    pub(super) fn arena(&self) -> &[AtomicU64] {
        self.region.words()
    }

    #[inline(always)]
    pub(super) fn directory(&self) -> Directory<'_> {
        Directory { arena: self.arena(), root: Link(self.root.load(Ordering::Acquire)) }
    }

    pub(super) fn set_root(&self, root: Link) {
        self.root.store(root.0, Ordering::Release);
    }

    pub(super) fn set_typical_words(&self, words: usize) {
        // Sizes spread around their mean, and a line too many costs less than one too few.
        self.typical_words.store((words + words / 2).min(PREFETCH_WORDS) as u32, Ordering::Relaxed);
    }

    /// Fails every read under way. Comes after a new structure is in place, and before the old one
    /// is freed or the new one written.
    #[cold]
    pub(super) fn new_epoch(&self) {
        self.epoch.fetch_add(2, Ordering::Release);
        fence(Ordering::Release);
    }

    /// Fails every read from now on, and tells writers to stay away.
    pub(crate) fn mark_gone(&self) {
        self.epoch.fetch_or(GONE, Ordering::SeqCst);
    }

    #[inline(always)]
    pub(crate) fn is_gone(&self) -> bool {
        self.epoch.load(Ordering::Acquire) & GONE != 0
    }

    #[inline(always)]
    pub(crate) fn locate(&self, hash: KeyHash) -> Spot {
        // With the flag cleared, a spot in a dropped table matches no epoch.
        let epoch = self.epoch.load(Ordering::Acquire) & !GONE;
        let segment = self.directory().segment(hash.position());
        Spot { epoch, home: segment.home(hash) as u32, tag: hash.tag(), ..Spot::UNKNOWN }
    }

    /// For the writer: whether `spot` still holds. None does in a table that is gone.
    #[inline(always)]
    pub(crate) fn is_current(&self, spot: Spot) -> bool {
        self.epoch.load(Ordering::Relaxed) == spot.epoch
    }

    /// For the writer: `spot` if it still holds, else a new one, or `None` if the table is gone.
    #[inline(always)]
    pub(crate) fn confirm(&self, spot: Spot, hash: KeyHash) -> Option<Spot> {
        if self.is_current(spot) {
            Some(spot)
        } else {
            (!self.is_gone()).then(|| self.locate(hash))
        }
    }

    /// The first stage of a batch.
    #[inline(always)]
    pub(crate) fn prefetch_bucket(&self, spot: Spot) {
        prefetch(self.arena().as_ptr().wrapping_add(spot.home()));
    }

    /// The second stage of a batch: fetches the records that may be the key's, and notes the first in
    /// `spot`. With none, it fetches the next bucket if the search will go on.
    #[inline(always)]
    pub(crate) fn prefetch_record(&self, shape: impl Shape, spot: &mut Spot, write: bool) {
        let arena = self.arena();
        let Some(bucket) = Bucket::at(arena, spot.home()) else { return };
        let head = bucket.head();
        let mut candidates = bucket.tagged(head, spot.tag);
        // A value of one word is written with no change to its bucket.
        if write && (candidates.is_empty() || shape.layout().value.is_none_or(|bytes| bytes > 8)) {
            prefetch_for_write(arena.as_ptr().wrapping_add(spot.home()));
        }
        let Some(first) = candidates.next() else {
            if head.overflow() > 0 || write && bucket.vacant().is_empty() {
                prefetch(arena.as_ptr().wrapping_add(next_bucket(spot.home())));
            }
            return;
        };
        // An odd stamp is noted as the even one before it, which the bucket will never show again.
        (spot.guess, spot.stamp) = (bucket.address(first), head.at_rest().stamp());
        self.prefetch_address(shape, spot.guess, write);
        for slot in candidates {
            self.prefetch_address(shape, bucket.address(slot), write);
        }
    }

    /// Fetches as much as a record of this table is likely to have.
    #[inline(always)]
    pub(super) fn prefetch_address(&self, shape: impl Shape, address: Address, write: bool) {
        let first = self.arena().as_ptr().wrapping_add(address.word());
        let fetch = |word| {
            let line = first.wrapping_add(word);
            if write { prefetch_for_write(line) } else { prefetch(line) }
        };
        let last = match shape.layout() {
            Layout { key: Some(key), value: Some(value) } => {
                Extent::of(shape, key, value, false).words().min(PREFETCH_WORDS) - 1
            }
            _ => self.typical_words.load(Ordering::Relaxed) as usize,
        };
        if shape.is_fixed() || last > 32 {
            (0..last).step_by(8).for_each(fetch);
        } else {
            for line in 0..4 {
                fetch(last.min(8 * line));
            }
        }
        fetch(last);
    }

    /// The compact record that the second stage guessed, if it has the key. Until
    /// [`unchanged`](Self::unchanged) says otherwise, it may be rubbish.
    #[inline(always)]
    pub(super) fn guessed(&self, shape: impl Shape, spot: Spot, key: &[u8]) -> Option<Record<'_>> {
        if spot.guess == Address(0) || spot.guess.is_full() {
            return None;
        }
        let record = Record::at(self.arena(), spot.guess, shape)?;
        (record.extent.value <= TRUSTED_BYTES && record.has_key(key)).then_some(record)
    }

    /// The home bucket, if it is as the second stage saw it.
    #[inline(always)]
    pub(super) fn unchanged(&self, spot: Spot) -> Option<Bucket<'_>> {
        fence(Ordering::Acquire);
        Bucket::at(self.arena(), spot.home())
            .filter(|bucket| bucket.head().stamp() == spot.stamp && self.is_current(spot))
    }

    /// Copies the key's value, if the second stage guessed its record and nothing has changed since.
    /// This needs no search, and any thread may do it.
    #[inline(always)]
    pub(crate) fn read_guessed(
        &self,
        shape: impl Shape,
        spot: Spot,
        key: &[u8],
        sink: &mut impl Sink,
    ) -> Option<Span> {
        let value = self.guessed(shape, spot, key)?.copy_value(sink).ok()?;
        self.unchanged(spot).map(|_| value)
    }

    /// One try at a direct read. `visit` copies what it needs, which may be rubbish. The result is
    /// `None` if the writer interfered, and otherwise says what the key held at one moment.
    #[inline(always)]
    pub(crate) fn try_read<T>(
        &self,
        shape: impl Shape,
        spot: Spot,
        key: &[u8],
        visit: impl FnOnce(Located<'_>) -> T,
    ) -> Option<Option<T>> {
        self.search::<true, T, _>(shape, spot, key, visit)
    }

    /// The writer's search, with a confirmed `spot`. Nothing disturbs it, but a compact one may give up.
    #[inline(always)]
    pub(crate) fn find(
        &self,
        shape: impl Shape,
        spot: Spot,
        key: &[u8],
    ) -> Option<Option<Located<'_>>> {
        self.search::<false, _, _>(shape, spot, key, |located| located)
    }

    #[inline(always)]
    fn search<'a, const CHECKED: bool, T, S: Shape>(
        &'a self,
        shape: S,
        spot: Spot,
        key: &[u8],
        visit: impl FnOnce(Located<'a>) -> T,
    ) -> Option<Option<T>> {
        let arena = self.arena();
        let mut bucket_word = spot.home();
        for _ in 0..SEGMENT_BUCKETS {
            let bucket = Bucket::at(arena, bucket_word)?;
            let head = bucket.head();
            let undisturbed = || {
                !CHECKED || {
                    fence(Ordering::Acquire);
                    bucket.head() == head
                        && !head.is_changing()
                        && self.epoch.load(Ordering::Relaxed) == spot.epoch
                }
            };
            for slot in bucket.tagged(head, spot.tag) {
                let address = bucket.address(slot);
                if S::IS_COMPACT && address.is_full() {
                    return None;
                }
                let record = Record::at(arena, address, shape)?;
                if record.has_key(key) {
                    if record.extent.value > TRUSTED_BYTES && !undisturbed() {
                        return None;
                    }
                    let seen = visit(Located { bucket, bucket_word, slot, address, record });
                    return undisturbed().then_some(Some(seen));
                }
            }
            if !undisturbed() {
                return None;
            }
            if head.overflow() == 0 {
                break;
            }
            bucket_word = next_bucket(bucket_word);
        }
        Some(None)
    }
}
