//! The routing map: token ranges to shards to cores.

use super::KeyHash;
use crate::types::{CoreId, ShardId};

/// Equal ranges of the hash, each a shard, dealt to the cores in turn.
pub(crate) struct RoutingMap {
    owners: Box<[CoreId]>,
}

impl RoutingMap {
    /// Deals `shards` ranges to `cores` cores, starting at `first`, so that tables of few shards do
    /// not all sit on one core.
    pub(crate) fn hash_ranges(shards: usize, cores: usize, first: usize) -> Self {
        let owner = |shard| CoreId::new(((first + shard) % cores) as u16);
        Self { owners: (0..shards).map(owner).collect() }
    }

    #[inline(always)]
    pub(crate) fn shard_of(&self, hash: KeyHash) -> ShardId {
        ShardId::new((((hash.0 >> 32) * self.owners.len() as u64) >> 32) as u16)
    }

    #[inline(always)]
    pub(crate) fn owner(&self, shard: ShardId) -> CoreId {
        self.owners[shard.index()]
    }

    /// The lowest hash in a shard's range: the address of work that is for the shard as a whole.
    pub(crate) fn start_of(&self, shard: ShardId) -> KeyHash {
        KeyHash(((shard.index() as u64) << 32).div_ceil(self.owners.len() as u64) << 32)
    }

    /// All shards, in the order of their ranges.
    pub(crate) fn shards(&self) -> impl ExactSizeIterator<Item = ShardId> + use<> {
        (0..self.owners.len() as u16).map(ShardId::new)
    }
}
