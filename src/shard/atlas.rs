//! One version of a table's routing map, with the shards and cores that it names.

use std::sync::Arc;

use super::{Kind, Roster, Shard};
use crate::routing::{Key, RoutingMap, ShardIndex, Tokenizer};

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

    #[inline(always)]
    pub(crate) fn index_of(&self, kind: Kind, key: Key<'_>) -> ShardIndex {
        match kind {
            Kind::ShardJob => self.map.index_of_token(key.bytes),
            _ => self.map.index_of(&self.tokenizer, key),
        }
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
