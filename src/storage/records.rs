//! The write path of one shard. Every change to a record is [`Writer::write`] or [`Writer::remove`].

use std::ops::Range;
use std::sync::Arc;

use super::arena::{Arena, PAGE_BYTES, Pages, Purpose};
use super::heap::{Heap, LARGE_WORDS, LargeRecords, size_class};
use super::index::{self, Index};
use super::page_map::Run;
use super::record::{Address, Extent, Layout, Record, Shape};
use super::upkeep::Upkeep;
use super::view::{Key, Located, Spot, View};
use crate::routing::{KeyHash, KeyHasher};
use crate::types::{Refusal, Version};

/// The state of a shard that only its writer has. The fields that every write reads come first.
#[repr(C)]
pub(crate) struct Records {
    pub(super) len: u64,
    pub(super) upkeep: Upkeep,
    pub(super) pages: Pages,
    pub(super) heap: Heap,
    pub(super) index: Index,
    pub(super) large: LargeRecords,
    /// Runs that are out of use and not yet freed.
    pub(super) remains: Vec<Run>,
    /// The keys that the index was made to hold, and will not shrink below until half have come.
    pub(super) reserved: u64,
    versions: Range<u64>,
    pub(super) layout: Layout,
    pub(super) hasher: KeyHasher,
}

impl Records {
    /// An empty shard, which holds no pages.
    pub(crate) fn new(arena: Arc<Arena>, layout: Layout, hasher: KeyHasher) -> (Self, View) {
        let view = View::new(arena.region().clone());
        let records = Self {
            len: 0,
            upkeep: Upkeep::default(),
            pages: Pages { arena, held: 0, wants_trim: false },
            heap: Heap::default(),
            index: Index::default(),
            large: LargeRecords::default(),
            remains: Vec::new(),
            reserved: 0,
            versions: 0..0,
            layout,
            hasher,
        };
        (records, view)
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    #[inline(always)]
    pub(crate) fn bytes(&self) -> u64 {
        (self.pages.held * PAGE_BYTES) as u64
    }

    pub(crate) fn arena(&self) -> &Arc<Arena> {
        &self.pages.arena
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
        self.view.find(shape, spot, key)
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
                let record = Record { extent, ..old.record };
                if record.rewrites_at_once() {
                    record.rewrite(value, version);
                } else {
                    self.change(
                        old,
                        #[inline(always)]
                        || record.rewrite(value, version),
                    );
                }
            }
            Some(old) if fits_in_place_of(old, extent) => {
                let record = self.record_at(old.address, extent);
                self.change(
                    old,
                    #[inline(always)]
                    || record.write(key.bytes, value, version),
                );
            }
            Some(old) => {
                let address = self.allocate(key.hash, extent)?;
                self.record_at(address, extent).write(key.bytes, value, version);
                self.change(old, || old.bucket.set_address(old.slot, address));
                self.free(key.hash, old);
            }
            None => {
                let home = self.make_room(shape, spot, key.hash)?;
                let address = self.allocate(key.hash, extent)?;
                self.record_at(address, extent).write(key.bytes, value, version);
                self.link(home, key.hash, address);
            }
        }
        Ok(version)
    }

    /// Removes the record that [`find`](Self::find) has just returned.
    #[inline(always)]
    pub(crate) fn remove(&mut self, spot: Spot, hash: KeyHash, old: Located<'a>) {
        self.change(old, || old.bucket.set_tag(old.slot, 0));
        index::release_path(self.view.arena(), spot.home, old.bucket_word);
        self.count(hash, -1);
        self.free(hash, old);
    }

    #[inline(always)]
    pub(super) fn change(&self, at: Located<'_>, change: impl FnOnce()) {
        at.bucket.change(change, || self.view.new_epoch());
    }

    #[inline(always)]
    pub(super) fn record_at(&self, address: Address, extent: Extent) -> Record<'a> {
        Record { words: &self.view.arena()[address.word()..][..extent.words()], extent }
    }

    /// Grows the index until the key's segment has room, and returns the key's home.
    #[inline(always)]
    fn make_room(
        &mut self,
        shape: impl Shape,
        mut spot: Spot,
        hash: KeyHash,
    ) -> Result<usize, Refusal> {
        while self.records.index.room_at(self.view, hash.position()).is_none() {
            let Records { index, pages, hasher, heap, len, .. } = self.records;
            index.grow(self.view, pages, shape, hasher, hash.position())?;
            if *len > 0 {
                self.view.set_typical_words(heap.live_words.div_ceil(*len as usize));
            }
            spot = self.view.locate(hash);
        }
        Ok(spot.home)
    }

    #[inline(always)]
    fn link(&mut self, home: usize, hash: KeyHash, address: Address) {
        let (bucket, slot) = index::claim_slot(self.view.arena(), home);
        let fill = || {
            bucket.set_address(slot, address);
            bucket.set_tag(slot, hash.tag());
        };
        bucket.change(fill, || self.view.new_epoch());
        self.count(hash, 1);
    }

    #[inline(always)]
    fn count(&mut self, hash: KeyHash, change: i16) {
        let keys = self.records.index.keys_at(self.view, hash.position());
        let keys = keys.expect("a key has a segment");
        *keys = keys.wrapping_add_signed(change);
        self.records.len = self.records.len.wrapping_add_signed(change.into());
    }

    #[inline(always)]
    fn allocate(&mut self, hash: KeyHash, extent: Extent) -> Result<Address, Refusal> {
        let Records { heap, upkeep, large, pages, .. } = self.records;
        let start = if extent.words() > LARGE_WORDS {
            large.allocate(extent.words(), pages)?
        } else {
            let heap = upkeep.heap_for(hash.position(), heap);
            heap.allocate(self.view.arena(), extent.words(), pages, Purpose::Growth)?
        };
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
        self.records.note_waste();
    }
}

/// Whether a record of `extent` has the form and the size class of `old`.
#[inline(always)]
fn fits_in_place_of(old: Located<'_>, extent: Extent) -> bool {
    extent.words() <= LARGE_WORDS
        && extent.is_full() == old.address.is_full()
        && size_class(extent.words()) == size_class(old.record.words.len())
}
