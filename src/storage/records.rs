//! The write path of one shard. Every change to a record is [`Writer::write`], its short cut
//! [`Guessed::overwrite`], or [`Writer::remove`].

use std::ops::Range;
use std::sync::Arc;

use super::arena::{Arena, PAGE_BYTES, Pages};
use super::bucket::Bucket;
use super::heap::{Heap, LARGE_WORDS, LargeRecords, size_class};
use super::index::{self, Index};
use super::order::{Tokens, Tree};
use super::page_map::Run;
use super::record::{Address, Extent, Layout, Record, Shape};
use super::sink::{Sink, Span};
use super::upkeep::Upkeep;
use super::view::{Located, Spot, View};
use crate::routing::{Key, KeyHash, Tokenizer};
use crate::types::{Refusal, Version};

/// What a record's share of the indexes is reckoned at, in the size of a shard.
const INDEX_WORDS: usize = 1;

/// The state of a shard that only its writer has. The fields that every write reads come first.
#[repr(C)]
pub(crate) struct Records {
    pub(super) len: u64,
    pub(super) upkeep: Upkeep,
    pub(super) pages: Pages,
    /// The words of the live records, with a share of the indexes for each.
    pub(super) size_words: usize,
    pub(super) order: Option<Box<Tree>>,
    pub(super) heap: Heap,
    pub(super) index: Index,
    pub(super) large: LargeRecords,
    /// Runs that are out of use and not yet freed.
    pub(super) remains: Vec<Run>,
    /// The keys that the index was made to hold, and will not shrink below until half have come.
    pub(super) reserved: u64,
    versions: Range<u64>,
    pub(super) layout: Layout,
    pub(super) tokenizer: Tokenizer,
}

impl Records {
    /// An empty shard, which holds no pages. It reports changes of size above `least_size_bytes`.
    pub(crate) fn new(
        arena: Arc<Arena>,
        layout: Layout,
        tokenizer: Tokenizer,
        least_size_bytes: u64,
    ) -> (Self, View) {
        let view = View::new(arena.region().clone());
        let records = Self {
            len: 0,
            upkeep: Upkeep::new(least_size_bytes as usize / 8),
            pages: Pages { arena, held: 0, wants_trim: false, is_moving: false },
            size_words: 0,
            order: tokenizer.is_ordered().then(Box::default),
            heap: Heap::default(),
            index: Index::default(),
            large: LargeRecords::default(),
            remains: Vec::new(),
            reserved: 0,
            versions: 0..0,
            layout,
            tokenizer,
        };
        (records, view)
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// The pages that the shard holds, in bytes.
    #[inline(always)]
    pub(crate) fn bytes(&self) -> u64 {
        (self.pages.held * PAGE_BYTES) as u64
    }

    pub(crate) fn arena(&self) -> &Arc<Arena> {
        &self.pages.arena
    }

    pub(crate) fn layout(&self) -> Layout {
        self.layout
    }

    pub(crate) fn tokenizer(&self) -> &Tokenizer {
        &self.tokenizer
    }

    fn fresh_version(&mut self) -> Option<Version> {
        if self.versions.is_empty() {
            self.versions = self.pages.arena.memory().lease_versions();
        }
        self.versions.next().and_then(Version::new)
    }
}

/// The one who may change a shard now.
pub(crate) struct Writer<'a> {
    pub(crate) records: &'a mut Records,
    pub(crate) view: &'a View,
}

impl<'a> Writer<'a> {
    /// Finds a key. `spot` has been confirmed since the last change to the shard.
    #[inline(always)]
    pub(crate) fn find(&self, shape: impl Shape, spot: Spot, key: Key<'_>) -> Option<Located<'a>> {
        self.view.find(shape, spot, key.bytes).flatten()
    }

    #[inline(always)]
    pub(crate) fn guessed(self, shape: impl Shape, spot: Spot, key: &[u8]) -> Option<Guessed<'a>> {
        let record = self.view.guessed(shape, spot, key)?;
        Some(Guessed { view: self.view, bucket: self.view.unchanged(spot)?, record })
    }

    /// Gives `key` a value, where `old` is what [`find`](Self::find) has just returned for it. The
    /// record gets a new version if it had one or `versioned` is set. A refusal changes nothing.
    #[inline(always)]
    pub(crate) fn write(
        &mut self,
        shape: impl Shape,
        (spot, old): (Spot, Option<Located<'a>>),
        key: Key<'_>,
        value: &[u8],
        versioned: bool,
    ) -> Result<Option<Version>, Refusal> {
        let versioned = versioned || old.is_some_and(|old| old.version().is_some());
        let version = if versioned { self.records.fresh_version() } else { None };
        let extent = Extent::of(shape, key.bytes.len(), value.len(), versioned);
        match old {
            // A long copy is made aside, so that readers are not turned away meanwhile.
            Some(old) if old.record.extent == extent && extent.words() <= LARGE_WORDS => {
                rewrite(
                    self.view,
                    old.bucket,
                    Record::new(old.record.words, extent, shape),
                    value,
                    version,
                );
            }
            _ => self.write_anew(
                shape,
                spot,
                old.map(|old| (old.bucket_word, old.slot)),
                (key, value, version),
            )?,
        }
        Ok(version)
    }

    /// The rest of [`write`](Self::write), kept apart so that an overwrite has its registers to itself.
    #[inline(never)]
    fn write_anew(
        &mut self,
        shape: impl Shape,
        spot: Spot,
        old: Option<(usize, usize)>,
        (Key { bytes: key, hash }, value, version): (Key<'_>, &[u8], Option<Version>),
    ) -> Result<(), Refusal> {
        let Layout { key: key_width, value: value_width } = shape.layout();
        let (key, value) =
            (&key[..key_width.unwrap_or(key.len())], &value[..value_width.unwrap_or(value.len())]);
        let extent = Extent::of(shape, key.len(), value.len(), version.is_some());
        let Some((bucket_word, slot)) = old else {
            return match version {
                None => self.insert(
                    shape,
                    spot,
                    hash,
                    Extent::of(shape, key.len(), value.len(), false),
                    #[inline(always)]
                    |new| new.write(key, value, None),
                ),
                _ => self.insert(shape.layout(), spot, hash, extent, |new| {
                    new.write(key, value, version)
                }),
            };
        };
        let old = index::located_at(self.view.arena(), shape, bucket_word, slot);
        if fits_in_place_of(old, extent) {
            let record = self.record_at(shape, old.address, extent);
            self.change(old, || record.write(key, value, version));
            self.records.size_words =
                self.records.size_words + extent.words() - old.record.words.len();
        } else {
            let address = self.allocate(hash, extent)?;
            self.record_at(shape, address, extent).write(key, value, version);
            self.repoint(shape, old, address);
            self.free(hash, old);
        }
        Ok(())
    }

    /// Adds a record for a key that has none. `fill` writes it.
    #[inline(always)]
    pub(super) fn insert(
        &mut self,
        shape: impl Shape,
        spot: Spot,
        hash: KeyHash,
        extent: Extent,
        fill: impl FnOnce(Record<'a>),
    ) -> Result<(), Refusal> {
        self.with_order(
            shape,
            #[inline(always)]
            |order, tokens, pages| order.make_room(tokens, pages),
        )
        .transpose()?;
        let (home, segment) = self.make_room(shape, spot, hash)?;
        let address = self.allocate(hash, extent)?;
        fill(self.record_at(shape, address, extent));
        let (bucket, slot) = index::claim_slot(self.view.arena(), home);
        let link = || {
            bucket.set_address(slot, address);
            bucket.set_tag(slot, hash.tag());
        };
        bucket.change(link, || self.view.new_epoch());
        self.count(segment, 1);
        self.with_order(
            shape,
            #[inline(always)]
            |order, _, _| order.add(address),
        );
        Ok(())
    }

    /// Removes the record that [`find`](Self::find) has just returned.
    #[inline(always)]
    pub(crate) fn remove(
        &mut self,
        shape: impl Shape,
        spot: Spot,
        hash: KeyHash,
        old: Located<'a>,
    ) {
        self.change(old, || old.bucket.set_tag(old.slot, 0));
        index::release_path(self.view.arena(), spot.home(), old.bucket_word);
        self.count(Index::segment_of(self.view, hash.position()), -1);
        self.with_order(
            shape,
            #[inline(always)]
            |order, tokens, pages| order.remove(tokens, pages, old.address),
        );
        self.free(hash, old);
    }

    /// Points the indexes at a new record in place of `old`.
    #[inline(always)]
    pub(super) fn repoint(&mut self, shape: impl Shape, old: Located<'_>, new: Address) {
        self.change(old, || old.bucket.set_address(old.slot, new));
        self.with_order(
            shape,
            #[inline(always)]
            |order, tokens, _| order.readdress(tokens, old.address, new),
        );
    }

    /// Works on the ordered index, if the table has one.
    #[inline(always)]
    pub(super) fn with_order<S: Shape, R>(
        &mut self,
        shape: S,
        work: impl FnOnce(&mut Tree, Tokens<'_, S>, &mut Pages) -> R,
    ) -> Option<R> {
        let Records { order, tokenizer, pages, .. } = self.records;
        Some(work(
            order.as_deref_mut()?,
            Tokens { arena: self.view.arena(), shape, tokenizer },
            pages,
        ))
    }

    /// Lets `work` pass the memory limit, because it only rearranges what the store holds.
    #[inline(always)]
    pub(super) fn moving<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        self.records.pages.is_moving = true;
        let result = work(self);
        self.records.pages.is_moving = false;
        result
    }

    #[inline(always)]
    fn change(&self, at: Located<'_>, change: impl FnOnce()) {
        at.bucket.change(change, || self.view.new_epoch());
    }

    #[inline(always)]
    pub(super) fn record_at(
        &self,
        shape: impl Shape,
        address: Address,
        extent: Extent,
    ) -> Record<'a> {
        Record::new(&self.view.arena()[address.word()..][..extent.words()], extent, shape)
    }

    /// Grows the index until the key's segment has room, and returns the key's home and segment.
    #[inline(always)]
    fn make_room(
        &mut self,
        shape: impl Shape,
        mut spot: Spot,
        hash: KeyHash,
    ) -> Result<(usize, usize), Refusal> {
        loop {
            let Records { index, pages, tokenizer, size_words, len, .. } = self.records;
            let segment = Index::segment_of(self.view, hash.position());
            if index.has_room(segment) {
                return Ok((spot.home(), segment));
            }
            index.grow(self.view, pages, shape, &tokenizer.hasher, hash.position())?;
            if *len > 0 {
                self.view.set_typical_words(size_words.div_ceil(*len as usize) - INDEX_WORDS);
            }
            spot = self.view.locate(hash);
        }
    }

    #[inline(always)]
    fn count(&mut self, segment: usize, change: i16) {
        self.records.index.count(segment, change);
        self.records.len = self.records.len.wrapping_add_signed(change.into());
    }

    #[inline(always)]
    fn allocate(&mut self, hash: KeyHash, extent: Extent) -> Result<Address, Refusal> {
        let Records { heap, upkeep, large, pages, .. } = self.records;
        let start = if extent.words() > LARGE_WORDS {
            large.allocate(extent.words(), pages)?
        } else {
            upkeep.heap_for(hash.position(), heap).allocate(
                self.view.arena(),
                extent.words(),
                pages,
            )?
        };
        self.records.size_words += extent.words() + INDEX_WORDS;
        self.records.note_size();
        Ok(Address::new(start, extent.is_full()))
    }

    #[inline(always)]
    fn free(&mut self, hash: KeyHash, old: Located<'_>) {
        let Records { heap, upkeep, large, pages, .. } = self.records;
        let (start, words) = (old.address.word(), old.record.words.len());
        if words > LARGE_WORDS {
            large.free(start, pages);
        } else {
            upkeep.heap_for(hash.position(), heap).free(self.view.arena(), start, words);
        }
        self.records.size_words -= words + INDEX_WORDS;
        self.records.note_size();
        self.records.note_waste();
    }
}

/// Gives a record a value of the length that it has.
#[inline(always)]
fn rewrite(
    view: &View,
    bucket: Bucket<'_>,
    record: Record<'_>,
    value: &[u8],
    version: Option<Version>,
) {
    if record.rewrites_at_once() {
        record.rewrite(value, version);
    } else {
        bucket.change(
            #[inline(always)]
            || record.rewrite(value, version),
            || view.new_epoch(),
        );
    }
}

/// A record that the second stage guessed right, for the writer to overwrite with no search.
pub(crate) struct Guessed<'a> {
    view: &'a View,
    bucket: Bucket<'a>,
    record: Record<'a>,
}

impl Guessed<'_> {
    #[inline(always)]
    pub(crate) fn copy_value(&self, sink: &mut impl Sink) -> Result<Span, Refusal> {
        self.record.copy_value(sink)
    }

    /// Does nothing, and gives `None`, unless the value is as long as the old one.
    #[inline(always)]
    pub(crate) fn overwrite(self, value: &[u8]) -> Option<()> {
        if value.len() != self.record.extent.value {
            return None;
        }
        rewrite(self.view, self.bucket, self.record, value, None);
        Some(())
    }
}

/// Whether a record of `extent` has the form and the size class of `old`.
#[inline(always)]
fn fits_in_place_of(old: Located<'_>, extent: Extent) -> bool {
    extent.words() <= LARGE_WORDS
        && extent.is_full() == old.address.is_full()
        && size_class(extent.words()) == size_class(old.record.words.len())
}
