//! All that the engine knows of one table: its schema, its routing map and its shards.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use thread_local::ThreadLocal;

use super::{Chore, Chores, Op, Reply, Shard, apply, held};
use crate::raw::ThreadToken;
use crate::routing::{KeyHasher, RoutingMap};
use crate::storage::{Arena, Key, Layout, Records, Shape, Sink, Spot};
use crate::types::{ShardId, TableId};

/// A table's name and types.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Schema {
    pub(crate) name: String,
    pub(crate) key_type: String,
    pub(crate) value_type: String,
    pub(crate) layout: Layout,
}

/// What a core gives to the shards that it owns.
pub(crate) struct Home {
    pub(crate) arenas: Vec<Arc<Arena>>,
    /// The core's thread, if no other may write its shards.
    pub(crate) keeper: Option<ThreadToken>,
    pub(crate) chores: Arc<Chores>,
}

pub(crate) struct ShardSet {
    pub(crate) id: TableId,
    pub(crate) map: RoutingMap,
    /// Whether each shard is written by its owner alone.
    pub(crate) is_kept: bool,
    pub(crate) schema: Schema,
    hasher: KeyHasher,
    shards: Box<[Shard]>,
    /// Each thread's direct reads of each shard.
    direct_reads: ThreadLocal<Box<[AtomicU64]>>,
    homes: Arc<[Home]>,
    this: Weak<Self>,
}

impl ShardSet {
    /// `turn` differs from table to table, and spreads small ones over the cores and their arenas.
    pub(crate) fn new(
        schema: Schema,
        hasher: KeyHasher,
        shards: usize,
        homes: Arc<[Home]>,
        turn: usize,
    ) -> Arc<Self> {
        let map = RoutingMap::hash_ranges(shards, homes.len(), turn);
        let new_shard = |id: ShardId| {
            let home = &homes[map.owner(id).index()];
            let arena = &home.arenas[(turn + id.index()) / homes.len() % home.arenas.len()];
            Shard::new(Records::new(arena.clone(), schema.layout, hasher), home.keeper)
        };
        let shards = map.shards().map(new_shard).collect();
        Arc::new_cyclic(|this| Self {
            id: TableId::fresh(),
            map,
            is_kept: homes[0].keeper.is_some(),
            schema,
            hasher,
            shards,
            direct_reads: ThreadLocal::new(),
            homes,
            this: this.clone(),
        })
    }

    #[inline(always)]
    pub(crate) fn key<'a>(&self, bytes: &'a [u8]) -> Key<'a> {
        Key { bytes, hash: self.hasher.hash(bytes) }
    }

    #[inline(always)]
    pub(crate) fn shard(&self, id: ShardId) -> &Shard {
        &self.shards[id.index()]
    }

    pub(crate) fn is_gone(&self) -> bool {
        self.shards[0].view.is_gone()
    }

    /// This thread's means to read the table directly.
    #[inline(always)]
    pub(crate) fn reader(&self) -> Reader<'_> {
        let counts = self.direct_reads.get().unwrap_or_else(|| self.first_read());
        Reader { shards: &self.shards, counts }
    }

    #[cold]
    #[expect(clippy::borrowed_box)]
    fn first_read(&self) -> &Box<[AtomicU64]> {
        self.direct_reads.get_or(|| self.shards.iter().map(|_| AtomicU64::new(0)).collect())
    }

    pub(crate) fn direct_reads(&self, shard: ShardId) -> u64 {
        self.direct_reads.iter().map(|counts| counts[shard.index()].load(Relaxed)).sum()
    }

    #[cold]
    pub(super) fn ask_for_tidying(&self, shard: ShardId) {
        if let Some(set) = self.this.upgrade() {
            self.homes[self.map.owner(shard).index()].chores.push(Chore::Tidy(set, shard));
        }
    }

    /// Makes every later operation fail, and has the cores free the shards.
    pub(super) fn retire(self: &Arc<Self>) {
        self.shards.iter().for_each(|shard| shard.view.mark_gone());
        self.homes.iter().for_each(|home| home.chores.push(Chore::Retire(self.clone())));
    }
}

/// Reads a table directly, and counts its reads in words of this thread's own.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    shards: &'a [Shard],
    counts: &'a [AtomicU64],
}

impl Reader<'_> {
    /// Gives `None` if the operation has to go to the shard's writer.
    #[inline(always)]
    pub(crate) fn read(
        self,
        shape: impl Shape,
        (shard, spot): (ShardId, Spot),
        op: Op<'_>,
        sink: &mut impl Sink,
    ) -> Option<Reply> {
        let reply = apply::read_directly(&self.shards[shard.index()].view, shape, spot, op, sink)?;
        held::count(&self.counts[shard.index()]);
        Some(reply)
    }
}
