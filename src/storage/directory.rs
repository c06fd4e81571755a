//! The directory of extendible hashing: from the top bits of a position to a segment.
//!
//! It lies in the arena, two entries to a word. A segment of depth `d` holds the positions that share
//! their top `d` bits, and has an entry for each way to continue them to the directory's depth.

use std::ops::Range;

use super::arena::PAGE_WORDS;
use super::bucket::{BUCKET_WORDS, SEGMENT_BUCKETS};
use super::page_map::Run;
use crate::raw::sync::{AtomicU64, Ordering};
use crate::routing::{KeyHash, Position};

/// A page and a depth in 32 bits: a segment, or the directory itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Link(pub(super) u32);

impl Link {
    /// Outside every arena, so that a read which follows it fails.
    pub(super) const NOWHERE: Self = Self(1 << 31);

    pub(super) fn new(page: u32, depth: u32) -> Self {
        Self(page * PAGE_WORDS as u32 + depth)
    }

    /// The word at which the page starts.
    #[inline(always)]
    pub(super) fn word(self) -> usize {
        self.0 as usize & !(PAGE_WORDS - 1)
    }

    #[inline(always)]
    pub(super) fn depth(self) -> u32 {
        self.0 % 32
    }

    /// The word at which a key's home bucket in this segment starts.
    #[inline(always)]
    pub(super) fn home(self, hash: KeyHash) -> usize {
        self.word() + hash.bucket() % SEGMENT_BUCKETS * BUCKET_WORDS
    }

    /// The page of a segment.
    pub(super) fn page(self) -> Run {
        Run { first: self.0 / PAGE_WORDS as u32, pages: 1 }
    }

    /// The positions of this segment, given any one of them.
    #[inline(always)]
    pub(super) fn positions(self, within: Position) -> Range<u64> {
        let width = 1 << (32 - self.depth());
        let start = u64::from(within) & !(width - 1);
        start..start + width
    }
}

/// A directory. At depth 0 it has no page, and its link is that of the only segment.
#[derive(Clone, Copy)]
pub(super) struct Directory<'a> {
    pub(super) arena: &'a [AtomicU64],
    pub(super) root: Link,
}

impl Directory<'_> {
    pub(super) fn pages_at(depth: u32) -> usize {
        if depth == 0 { 0 } else { (1usize << depth).div_ceil(2 * PAGE_WORDS) }
    }

    pub(super) fn run(self) -> Option<Run> {
        let pages = Self::pages_at(self.root.depth()) as u32;
        (pages > 0).then_some(Run { pages, ..self.root.page() })
    }

    #[inline(always)]
    pub(super) fn entry_of(self, position: u64) -> usize {
        (position << self.root.depth() >> 32) as usize
    }

    /// The segment of a position. A reader whose directory has been freed gets rubbish.
    #[inline(always)]
    pub(super) fn segment(self, position: Position) -> Link {
        if self.root.depth() == 0 {
            return self.root;
        }
        let entry = self.entry_of(position.into());
        let pair = self.arena.get(self.root.word() + entry / 2);
        Link(pair.map_or(0, |pair| pair.load(Ordering::Acquire) >> (entry % 2 * 32)) as u32)
    }

    /// Each segment once, with its positions, in order.
    pub(super) fn segments(self) -> impl Iterator<Item = (Link, Range<u64>)> {
        let at = move |position: u64| {
            let position = Position::try_from(position).ok()?;
            let segment = self.segment(position);
            Some((segment, segment.positions(position)))
        };
        std::iter::successors(at(0), move |(_, positions)| at(positions.end))
    }

    /// Points the entries of `positions` at `segment`. The depth is at least 1.
    pub(super) fn point(self, positions: Range<u64>, segment: Link) {
        for entry in self.entry_of(positions.start)..self.entry_of(positions.end) {
            let (pair, shift) = (&self.arena[self.root.word() + entry / 2], entry % 2 * 32);
            let other = pair.load(Ordering::Relaxed) & !(u64::from(u32::MAX) << shift);
            pair.store(other | u64::from(segment.0) << shift, Ordering::Release);
        }
    }
}
