//! A leaf of the ordered index: up to 64 words in the arena, each a record's address under its head.
//!
//! A head is the four bytes of the record's token that follow those which the leaf's two fences
//! share. Only where heads are equal does a search have to look at the records.

use std::ops::Range;

use crate::raw::prefetch;
use crate::raw::sync::{AtomicU64, Ordering::Relaxed};
use crate::routing::{TokenBytes, Tokenizer, word_at};
use crate::storage::record::{Address, Record, Shape};
use crate::storage::sink::Scratch;

pub(super) const LEAF_WORDS: usize = 64;

/// The means to get from an address to a token.
#[derive(Clone, Copy)]
pub(in crate::storage) struct Tokens<'a, S> {
    pub(in crate::storage) arena: &'a [AtomicU64],
    pub(in crate::storage) shape: S,
    pub(in crate::storage) tokenizer: &'a Tokenizer,
}

/// Holds one token that was read from a record.
#[derive(Default)]
pub(in crate::storage) struct TokenBuffer(Scratch, TokenBytes);

impl<S: Shape> Tokens<'_, S> {
    #[inline(always)]
    pub(in crate::storage) fn read(self, address: Address, buffer: &mut TokenBuffer) -> &[u8] {
        let record = Record::stored_at(self.arena, address, self.shape);
        let key = record.key(&mut buffer.0);
        self.tokenizer.token(&key[..self.shape.layout().key.unwrap_or(key.len())], &mut buffer.1)
    }

    #[inline(always)]
    pub(in crate::storage) fn prefetch(self, address: Address) {
        prefetch(self.arena.as_ptr().wrapping_add(address.word()));
    }
}

#[inline(always)]
pub(super) fn address_in(entry: &AtomicU64) -> Address {
    Address(entry.load(Relaxed) as u32)
}

#[derive(Clone, Copy)]
pub(super) struct Leaf {
    pub(super) word: u32,
    pub(super) len: u32,
    /// The bytes of each token that come before its head.
    pub(super) skip: u32,
}

impl Leaf {
    #[inline(always)]
    pub(super) fn entries(self, arena: &[AtomicU64]) -> &[AtomicU64] {
        &arena[self.word as usize..][..self.len as usize]
    }

    #[inline(always)]
    pub(super) fn prefetch(self, arena: &[AtomicU64]) {
        let first = arena.as_ptr().wrapping_add(self.word as usize);
        (0..LEAF_WORDS).step_by(8).for_each(|word| prefetch(first.wrapping_add(word)));
    }

    #[inline(always)]
    fn head(self, token: &[u8]) -> u64 {
        word_at(token, self.skip as usize) >> 32
    }

    /// How many of the leaf's tokens are below `token`, which lies between its fences.
    #[inline(always)]
    pub(super) fn rank(self, tokens: Tokens<'_, impl Shape>, token: &[u8]) -> usize {
        let (entries, head) = (self.entries(tokens.arena), self.head(token));
        let rank = entries.partition_point(|entry| entry.load(Relaxed) >> 32 < head);
        match entries.get(rank) {
            Some(entry) if entry.load(Relaxed) >> 32 == head => {
                let ties =
                    entries[rank..].partition_point(|entry| entry.load(Relaxed) >> 32 == head);
                rank + rank_among(&entries[rank..rank + ties], tokens, token)
            }
            _ => rank,
        }
    }

    /// Adds an entry to a leaf that has room.
    #[inline(always)]
    pub(super) fn insert(
        &mut self,
        arena: &[AtomicU64],
        rank: usize,
        token: &[u8],
        address: Address,
    ) {
        self.len += 1;
        let mut carried = self.head(token) << 32 | u64::from(address.0);
        for entry in &self.entries(arena)[rank..] {
            let next = entry.load(Relaxed);
            entry.store(carried, Relaxed);
            carried = next;
        }
    }

    #[inline]
    pub(super) fn rank_of(self, arena: &[AtomicU64], address: Address) -> usize {
        let rank = self.entries(arena).iter().position(|entry| address_in(entry) == address);
        rank.expect("a record is in the leaf of its token")
    }

    #[inline]
    pub(super) fn remove(&mut self, arena: &[AtomicU64], rank: usize) {
        for pair in self.entries(arena)[rank..].windows(2) {
            pair[0].store(pair[1].load(Relaxed), Relaxed);
        }
        self.len -= 1;
    }

    pub(super) fn readdress(self, arena: &[AtomicU64], old: Address, new: Address) {
        let entry = &self.entries(arena)[self.rank_of(arena, old)];
        entry.store(entry.load(Relaxed) >> 32 << 32 | u64::from(new.0), Relaxed);
    }

    /// Copies some of another leaf's entries to the end of this one, heads and all.
    pub(super) fn append(&mut self, arena: &[AtomicU64], other: Self, ranks: Range<usize>) {
        let start = self.len as usize;
        self.len += ranks.len() as u32;
        let pairs = self.entries(arena)[start..].iter().zip(&other.entries(arena)[ranks]);
        pairs.for_each(|(to, from)| to.store(from.load(Relaxed), Relaxed));
    }

    /// Makes the heads afresh for another `skip`.
    pub(super) fn make_heads(&mut self, tokens: Tokens<'_, impl Shape>, skip: usize) {
        self.skip = skip as u32;
        let (entries, mut buffer) = (self.entries(tokens.arena), TokenBuffer::default());
        entries.iter().for_each(|entry| tokens.prefetch(address_in(entry)));
        for entry in entries {
            let address = address_in(entry);
            entry.store(
                self.head(tokens.read(address, &mut buffer)) << 32 | u64::from(address.0),
                Relaxed,
            );
        }
    }
}

/// The rank among entries of one head. The last is tried first, since that is where appends go.
#[inline(never)]
fn rank_among(ties: &[AtomicU64], tokens: Tokens<'_, impl Shape>, token: &[u8]) -> usize {
    let mut buffer = TokenBuffer::default();
    let mut is_below = |entry: &AtomicU64| tokens.read(address_in(entry), &mut buffer) < token;
    let Some((last, others)) = ties.split_last() else { return 0 };
    if is_below(last) {
        return ties.len();
    }
    others.iter().for_each(|entry| tokens.prefetch(address_in(entry)));
    others.partition_point(is_below)
}
