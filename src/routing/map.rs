//! The routing map: token ranges to shards to cores, as plain, numbered data.

use super::{Bounds, Fences, KeyHash, Token, TokenBytes, Tokenizer, word_at};
use crate::types::{CoreId, ShardId};

/// So many slots for each shard that few have more than one.
const SLOTS_PER_SHARD: usize = 32;
const SEVERAL: ShardIndex = ShardIndex(u16::MAX);

/// A shard's place in one version of the map.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ShardIndex(u16);

impl ShardIndex {
    #[inline(always)]
    pub(crate) fn new(index: usize) -> Self {
        Self(index as u16)
    }

    #[inline(always)]
    pub(crate) fn get(self) -> usize {
        self.0.into()
    }
}

/// Where a shard starts, and who owns it. A table's layout is a sorted list of these, of which the
/// first starts at the empty token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cut {
    pub(crate) start: Token,
    pub(crate) core: CoreId,
    /// Made by the store and not by its user, and so the store's to remove.
    pub(crate) is_automatic: bool,
}

#[derive(Clone, Copy)]
struct Part {
    id: ShardId,
    core: CoreId,
    is_automatic: bool,
}

#[derive(Clone)]
pub(crate) struct RoutingMap {
    /// Rises with each change.
    pub(crate) version: u64,
    parts: Vec<Part>,
    /// In a hash table, the shard that has all hashes with these top bits, or [`SEVERAL`]. Else empty.
    by_top_bits: Vec<ShardIndex>,
    shift: u32,
    starts: Fences,
    next_id: u32,
}

impl RoutingMap {
    pub(crate) fn new(cuts: &[Cut], tokenizer: &Tokenizer) -> Self {
        let part = |(cut, id): (&Cut, u32)| Part {
            id: ShardId::new(id),
            core: cut.core,
            is_automatic: cut.is_automatic,
        };
        let mut map = Self {
            version: 1,
            parts: cuts.iter().zip(0..).map(part).collect(),
            by_top_bits: Vec::from_iter((!tokenizer.is_ordered()).then_some(SEVERAL)),
            shift: 0,
            starts: cuts.iter().map(|cut| cut.start.as_bytes()).collect(),
            next_id: cuts.len() as u32,
        };
        map.index_hashes();
        map
    }

    fn index_hashes(&mut self) {
        if self.by_top_bits.is_empty() {
            return;
        }
        let bits = (self.len() * SLOTS_PER_SHARD).next_power_of_two().ilog2().min(16);
        self.shift = 64 - bits;
        self.by_top_bits.clear();
        for index in self.indexes() {
            let end = self.bounds(index).end.map_or(1 << 64, |end| u128::from(word_at(end, 0)));
            let whole_slots = ((end >> self.shift) as usize).max(self.by_top_bits.len());
            self.by_top_bits.resize(whole_slots, index);
            self.by_top_bits.resize(end.div_ceil(1 << self.shift) as usize, SEVERAL);
        }
    }

    /// The shard of a key, where its hash alone decides that in one step. Otherwise its token does.
    #[inline(always)]
    pub(crate) fn index_of_hash(&self, hash: KeyHash) -> Option<ShardIndex> {
        self.by_top_bits
            .get((hash.0 >> self.shift) as usize)
            .copied()
            .filter(|&index| index != SEVERAL)
    }

    #[inline(always)]
    pub(crate) fn index_of_token(&self, token: &[u8]) -> ShardIndex {
        ShardIndex::new(self.starts.part_of(token))
    }

    /// The shard that has the tokens just below `end`.
    pub(crate) fn index_before(&self, end: Option<&[u8]>) -> ShardIndex {
        let Some(end) = end else { return ShardIndex::new(self.len() - 1) };
        let index = self.starts.part_of(end);
        ShardIndex::new(index - usize::from(index > 0 && self.starts.at(index) == end))
    }

    pub(crate) fn find(&self, id: ShardId) -> Option<ShardIndex> {
        self.parts.iter().position(|part| part.id == id).map(ShardIndex::new)
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.parts.len()
    }

    /// All shards, in the order of their ranges.
    pub(crate) fn indexes(&self) -> impl DoubleEndedIterator<Item = ShardIndex> + use<> {
        (0..self.len()).map(ShardIndex::new)
    }

    #[inline(always)]
    pub(crate) fn owner(&self, index: ShardIndex) -> CoreId {
        self.parts[index.get()].core
    }

    pub(crate) fn id(&self, index: ShardIndex) -> ShardId {
        self.parts[index.get()].id
    }

    pub(crate) fn is_automatic(&self, index: ShardIndex) -> bool {
        self.parts[index.get()].is_automatic
    }

    #[inline]
    pub(crate) fn bounds(&self, index: ShardIndex) -> Bounds<'_> {
        Bounds { start: self.starts.at(index.get()), end: self.starts.get(index.get() + 1) }
    }

    pub(crate) fn cuts(&self) -> Vec<Cut> {
        let cut = |index| Cut {
            start: Token(TokenBytes::from_slice(self.bounds(index).start)),
            core: self.owner(index),
            is_automatic: self.is_automatic(index),
        };
        self.indexes().map(cut).collect()
    }

    /// Gives the tokens of a shard from `start` on to a new one on the same core.
    pub(crate) fn split(&mut self, index: ShardIndex, start: &[u8], is_automatic: bool) {
        let upper =
            Part { id: ShardId::new(self.next_id), is_automatic, ..self.parts[index.get()] };
        self.next_id = self.next_id.wrapping_add(1);
        self.parts.insert(index.get() + 1, upper);
        self.starts.insert(index.get() + 1, start);
        self.index_hashes();
    }

    /// Gives a shard the tokens of the next one.
    pub(crate) fn merge(&mut self, index: ShardIndex) {
        self.parts.remove(index.get() + 1);
        self.starts.remove(index.get() + 1);
        self.index_hashes();
    }

    pub(crate) fn assign(&mut self, index: ShardIndex, core: CoreId) {
        self.parts[index.get()].core = core;
    }
}
