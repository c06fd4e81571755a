//! Decides which shards are too large or too small. The two thresholds are far apart, so that no
//! change calls for its own undoing.

use crate::partition::{self, Scheme, Share};
use crate::routing::ShardIndex;
use crate::shard::{Atlas, Policy, Roster};
use crate::types::CoreId;
use crate::types::limits::{MAX_CORES, MAX_SHARDS};

/// A key-range table aims at about this many shards a core, until they reach their greatest size.
const SHARDS_PER_CORE: u64 = 16;

pub(super) struct Sizes<'a> {
    atlas: &'a Atlas,
    /// A shard above this splits, and two that together are below a quarter of it merge.
    split_bytes: u64,
}

impl<'a> Sizes<'a> {
    pub(super) fn of(policy: &Policy, atlas: &'a Atlas, roster: &Roster) -> Self {
        let mut split_bytes = policy.max_shard_bytes.unwrap_or(u64::MAX);
        if policy.scheme == Scheme::KeyRanges {
            let total: u64 = atlas.shards.iter().map(|shard| shard.size_bytes()).sum();
            let share = total / (SHARDS_PER_CORE * roster.shares().len() as u64);
            split_bytes = split_bytes.min(share.max(16 * policy.least_size_bytes()));
        }
        Self { atlas, split_bytes }
    }

    fn bytes(&self, index: usize) -> u64 {
        self.atlas.shards[index].size_bytes()
    }

    /// The shards to split, the largest first.
    pub(super) fn too_large(&self) -> Vec<ShardIndex> {
        let has_room = self.atlas.map.len() < MAX_SHARDS;
        let is_large = |index: &ShardIndex| {
            has_room
                && self.bytes(index.get()) > self.split_bytes
                && !self.atlas.shard(*index).is_unsplittable()
        };
        let mut large: Vec<_> = self.atlas.map.indexes().filter(is_large).collect();
        large.sort_by_key(|index| std::cmp::Reverse(self.bytes(index.get())));
        large
    }

    /// The lower of two neighbours to merge. Only a cut that the store made is taken away.
    pub(super) fn too_small(&self) -> Option<usize> {
        let is_small = |&lower: &usize| {
            self.atlas.map.is_automatic(ShardIndex::new(lower + 1))
                && self.bytes(lower) + self.bytes(lower + 1) < self.split_bytes / 4
        };
        (0..self.atlas.map.len() - 1).find(is_small)
    }

    /// The core for the upper half of a shard: the one with the least of the table for its weight.
    pub(super) fn core_for_half_of(&self, index: ShardIndex, shares: &[Share]) -> CoreId {
        let (map, half) = (&self.atlas.map, self.bytes(index.get()) as f64 / 2.0);
        let mut loads = vec![0.0; MAX_CORES];
        map.indexes()
            .for_each(|index| loads[map.owner(index).index()] += self.bytes(index.get()) as f64);
        loads[map.owner(index).index()] -= half;
        partition::lightest(shares, half, |core| loads[core.index()]).core
    }
}
