//! One version of a table's routing map, with the shards and cores that it names.

use std::sync::Arc;

use super::{Kind, Roster, Shard};
use crate::routing::{Key, KeyHash, RoutingMap, ShardIndex, TokenBytes, Tokenizer};
use crate::storage::{Shape, Spot};

/// A lookup that has begun.
#[derive(Clone, Copy)]
pub(crate) struct Probe<'a> {
    pub(crate) shard: &'a Shard,
    pub(crate) spot: Spot,
    pub(crate) index: ShardIndex,
    offset: u8,
}

impl Probe<'_> {
    /// The place of its operation in the window.
    #[inline(always)]
    pub(crate) fn offset(&self) -> usize {
        self.offset.into()
    }

    /// The second stage.
    #[inline(always)]
    pub(crate) fn prefetch_record(&mut self, shape: impl Shape, write: bool) {
        self.shard.view.prefetch_record(shape, &mut self.spot, write);
    }
}

/// It never changes once it is published.
#[derive(Clone)]
pub(crate) struct Atlas {
    pub(crate) map: RoutingMap,
    pub(crate) tokenizer: Tokenizer,
    /// Those of the map, and after them a new one if it is being filled.
    pub(crate) shards: Vec<Arc<Shard>>,
    /// The source and the target, while records are moving.
    pub(crate) transit: Option<(ShardIndex, ShardIndex)>,
    pub(crate) roster: Arc<Roster>,
    /// The sum of [`Shard::added`] over the shards that are no more, wrapping.
    pub(crate) added_before: u64,
    /// The splits, merges and moves that have led here.
    pub(crate) reshapes: u64,
}

impl Atlas {
    #[inline(always)]
    pub(crate) fn shard(&self, index: ShardIndex) -> &Arc<Shard> {
        &self.shards[index.get()]
    }

    /// The shard of an operation, whose kind and key are looked at only if its hash does not decide.
    #[inline(always)]
    pub(crate) fn index_of<'a>(
        &self,
        hash: KeyHash,
        op: impl FnOnce() -> (Kind, &'a [u8]),
    ) -> ShardIndex {
        self.map.index_of_hash(hash).unwrap_or_else(
            #[inline(always)]
            || self.index_by_token(op()),
        )
    }

    #[inline(never)]
    fn index_by_token(&self, (kind, key): (Kind, &[u8])) -> ShardIndex {
        let mut buffer = TokenBytes::new();
        self.map.index_of_token(if kind == Kind::ShardJob {
            key
        } else {
            self.tokenizer.token(key, &mut buffer)
        })
    }

    /// The address of a job for the shard that has a token.
    pub(crate) fn address(token: &[u8]) -> (Kind, Key<'_>) {
        (Kind::ShardJob, Key { bytes: token, hash: KeyHash::of_token(token) })
    }

    /// The first stage of a lookup: finds the key's bucket and starts to fetch it.
    #[inline(always)]
    pub(crate) fn probe(&self, index: ShardIndex, hash: KeyHash, offset: usize) -> Probe<'_> {
        let shard = &**self.shard(index);
        let spot = shard.view.locate(hash);
        shard.view.prefetch_bucket(spot);
        Probe { shard, spot, index, offset: offset as u8 }
    }

    /// The keys in the table.
    pub(crate) fn keys(&self) -> u64 {
        let added = self
            .shards
            .iter()
            .fold(self.added_before, |sum, shard| sum.wrapping_add(shard.added()));
        // A removal may have been counted and the insert before it, into another shard, missed.
        (added as i64).max(0) as u64
    }
}
