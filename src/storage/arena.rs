//! Deals the pages of one region to shards, within the store's limit, and returns spare ones to the
//! kernel.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::task::Waker;

use arrayvec::ArrayVec;

use super::page_map::{BLOCK_PAGES, PageMap, Run};
use crate::raw::sync::{Mutex, MutexGuard, fence, unpoisoned};
use crate::raw::{Doorbell, HUGE_PAGE_BYTES, Region};
use crate::types::limits::MAX_VALUE_BYTES;
use crate::types::{NodeId, Refusal};

/// loom follows every word, so it gets the smallest page that holds a leaf of the ordered index.
pub(super) const PAGE_BYTES: usize =
    if cfg!(coreshard_loom) { 512 } else { HUGE_PAGE_BYTES / BLOCK_PAGES };
pub(super) const PAGE_WORDS: usize = PAGE_BYTES / 8;

/// How much of an arena's first block is used. Only that has small pages, so that a small store stays
/// small.
const SMALL_PAGES: usize = 64;

/// What the 31 bits of a record's address can reach.
pub(crate) const ARENA_BYTES: usize = 8 << 31;

/// What a store's arenas and shards share. It is touched once for a run of pages or of versions.
pub(crate) struct Memory {
    limit_pages: usize,
    used_pages: AtomicUsize,
    next_version: AtomicU64,
    /// The arenas that will soon need another huge page, or `None` once the store has closed.
    wanting: Mutex<Option<Vec<Weak<Arena>>>>,
    doorbell: Doorbell,
}

impl Memory {
    pub(crate) fn new(limit_bytes: usize) -> Self {
        Self {
            limit_pages: limit_bytes / PAGE_BYTES,
            used_pages: 0.into(),
            next_version: 1.into(),
            wanting: Mutex::new(Some(Vec::new())),
            doorbell: Doorbell::default(),
        }
    }

    pub(crate) fn limit_bytes(&self) -> usize {
        self.limit_pages * PAGE_BYTES
    }

    pub(crate) fn available_bytes(&self) -> usize {
        self.limit_pages.saturating_sub(self.used_pages.load(Ordering::Relaxed)) * PAGE_BYTES
    }

    /// The arenas that want [`Arena::provision`], or `None` once closed. `waker` hears of the next.
    pub(crate) fn take_wanting(&self, waker: &Waker) -> Option<Vec<Arc<Arena>>> {
        self.doorbell.arm(waker);
        let wanting = unpoisoned(self.wanting.lock()).as_mut().map(std::mem::take)?;
        Some(wanting.iter().filter_map(Weak::upgrade).collect())
    }

    pub(crate) fn close(&self) {
        *unpoisoned(self.wanting.lock()) = None;
        self.doorbell.ring();
    }

    /// Version numbers that nobody else has had or will get.
    pub(super) fn lease_versions(&self) -> std::ops::Range<u64> {
        const LEASE: u64 = 1 << 16;
        let first = self.next_version.fetch_add(LEASE, Ordering::Relaxed);
        first..first + LEASE
    }
}

/// One region and the record of its pages.
pub(crate) struct Arena {
    region: Region,
    node: NodeId,
    pages: Mutex<PageMap>,
    memory: Arc<Memory>,
    /// Whether its next huge page should be left to the writer, or has been asked for already.
    is_provided_for: AtomicBool,
}

impl Arena {
    pub(crate) fn new(region: Region, node: NodeId, memory: Arc<Memory>) -> Self {
        let mut pages = PageMap::new(region.words().len() / PAGE_WORDS);
        // Page 0 is never written: it is the index of every empty shard, and no record's address.
        pages.take(1, |_| false);
        pages.set_aside(SMALL_PAGES..BLOCK_PAGES);
        Self { region, node, pages: Mutex::new(pages), memory, is_provided_for: true.into() }
    }

    pub(crate) fn node(&self) -> NodeId {
        self.node
    }

    pub(super) fn region(&self) -> &Region {
        &self.region
    }

    pub(super) fn memory(&self) -> &Memory {
        &self.memory
    }

    fn pages(&self) -> MutexGuard<'_, PageMap> {
        unpoisoned(self.pages.lock())
    }

    /// Takes `pages` in a row, with any contents.
    fn take(self: &Arc<Self>, pages: usize, may_pass_limit: bool) -> Result<Run, Refusal> {
        let Memory { used_pages, limit_pages, .. } = &*self.memory;
        let within =
            |used: usize| Some(used + pages).filter(|total| total <= limit_pages || may_pass_limit);
        used_pages
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, within)
            .map_err(|_| Refusal::OutOfMemory)?;
        let mut fresh = ArrayVec::<usize, { MAX_VALUE_BYTES / HUGE_PAGE_BYTES + 2 }>::new();
        let mut map = self.pages();
        let run = map.take(pages, |page| page >= BLOCK_PAGES && fresh.try_push(page).is_ok());
        let is_running_out = is_running_out(&map);
        drop(map);
        if is_running_out && !self.is_provided_for.swap(true, Ordering::Relaxed) {
            unpoisoned(self.memory.wanting.lock())
                .iter_mut()
                .for_each(|wanting| wanting.push(Arc::downgrade(self)));
            self.memory.doorbell.ring();
        }
        // A direct reader of the pages' last shard that sees a store to them must see their freeing.
        fence(Ordering::Release);
        fresh.into_iter().for_each(|page| self.region.touch_huge_page(page * PAGE_WORDS));
        run.ok_or_else(|| {
            used_pages.fetch_sub(pages, Ordering::Relaxed);
            Refusal::OutOfMemory
        })
    }

    /// Faults in the next huge page if the arena is about to need it, and asks for the one after in
    /// its time. Until this is first called, writers fault in their own.
    pub(crate) fn provision(&self) {
        let block = Some(self.pages())
            .filter(|map| is_running_out(map))
            .and_then(|mut map| map.take_fresh_block());
        if let Some(block) = block {
            self.region.touch_huge_page(block.range().start * PAGE_WORDS);
            self.pages().give(block, true);
        }
        self.is_provided_for.store(false, Ordering::Relaxed);
    }

    /// Frees a run. Returns whether so much is now spare that the arena should be trimmed.
    pub(super) fn give(&self, run: Run) -> bool {
        self.memory.used_pages.fetch_sub(run.pages as usize, Ordering::Relaxed);
        let mut pages = self.pages();
        pages.give(run, true);
        has_excess(&pages)
    }

    /// Returns at most one huge page's worth of spare memory to the kernel, and whether it did.
    pub(crate) fn trim(&self) -> bool {
        let spare = Some(self.pages())
            .filter(|pages| has_excess(pages))
            .map(|mut pages| pages.take_spare());
        let spare = spare.unwrap_or_default();
        for &run in &spare {
            self.region.discard(run.range().start * PAGE_WORDS..run.range().end * PAGE_WORDS);
            self.pages().give(run, false);
        }
        !spare.is_empty()
    }

    /// Returns all memory to the kernel. No shard of the arena may be written afterwards.
    pub(crate) fn discard_all(&self) {
        self.region.discard(0..self.region.words().len());
        *self.pages() = PageMap::new(0);
    }

    pub(crate) fn resident_bytes(&self) -> usize {
        self.pages().resident_pages.saturating_sub(BLOCK_PAGES - SMALL_PAGES) * PAGE_BYTES
    }
}

/// Whether less than most of a block is ready for use, in an arena that has used half its small pages.
fn is_running_out(pages: &PageMap) -> bool {
    pages.used_pages > BLOCK_PAGES - SMALL_PAGES / 2
        && pages.resident_pages - pages.used_pages < BLOCK_PAGES * 3 / 4
}

/// Two blocks' worth is kept: the one that is being filled, and the next.
fn has_excess(pages: &PageMap) -> bool {
    pages.resident_pages - pages.used_pages > 2 * BLOCK_PAGES + pages.used_pages / 32
}

/// One shard's account with its arena.
pub(super) struct Pages {
    pub(super) arena: Arc<Arena>,
    pub(super) held: usize,
    /// Set when a run that was freed left the arena with memory to give back.
    pub(super) wants_trim: bool,
    /// Set while data that the store has already taken is put in another place. That may pass the
    /// memory limit, so that a full store can still be tidied and reshaped.
    pub(super) is_moving: bool,
}

impl Pages {
    pub(super) fn take(&mut self, pages: usize) -> Result<Run, Refusal> {
        let run = self.arena.take(pages, self.is_moving)?;
        self.held += pages;
        Ok(run)
    }

    pub(super) fn give(&mut self, run: Run) {
        self.held -= run.pages as usize;
        self.wants_trim |= self.arena.give(run);
    }
}
