//! A store's figures, gathered without stopping or asking its cores.

use std::ops::{AddAssign, Sub};
use std::sync::Arc;

use super::Store;
use crate::runtime::Backend;
use crate::shard::{ShardSet, Way};
use crate::types::{CoreId, CpuId, NodeId, ShardId};

/// Operations so far, by the way that they took to their shard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Operations {
    /// Applied by the owner, from its mailbox.
    pub mailed: u64,
    /// Applied by a task on the owner, with no mail.
    pub on_core: u64,
    /// Read by the caller, with no lock.
    pub direct: u64,
    /// Applied by a caller that took the shard for a moment.
    pub borrowed: u64,
}

impl Operations {
    /// The operations by all ways.
    pub fn total(self) -> u64 {
        self.mailed + self.on_core + self.direct + self.borrowed
    }

    fn combine(self, other: Self, both: fn(u64, u64) -> u64) -> Self {
        Self {
            mailed: both(self.mailed, other.mailed),
            on_core: both(self.on_core, other.on_core),
            direct: both(self.direct, other.direct),
            borrowed: both(self.borrowed, other.borrowed),
        }
    }
}

impl AddAssign for Operations {
    fn add_assign(&mut self, other: Self) {
        *self = self.combine(other, u64::saturating_add);
    }
}

/// The operations since an earlier reading.
impl Sub for Operations {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }
}

/// The figures of a store's present tables. Each is recent, and they are not all of one instant.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Stats {
    /// Each core, in order.
    pub cores: Vec<CoreStats>,
    /// Each shard, by table name and then in order.
    pub shards: Vec<ShardStats>,
    /// The operations on all shards.
    pub operations: Operations,
    /// The keys in all shards.
    pub keys: u64,
    /// The pages that all shards hold, in bytes. This is what the memory limit counts.
    pub bytes: u64,
    /// The same with the free pages that have not gone back to the kernel.
    pub resident_bytes: u64,
    /// The splits, merges and moves of shards so far, asked for or automatic.
    pub reshapes: u64,
    /// The memory limit.
    pub limit_bytes: u64,
}

/// The figures of one core.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CoreStats {
    /// The core.
    pub core: CoreId,
    /// The CPU that it was given.
    pub cpu: CpuId,
    /// The node of that CPU, and of the core's memory.
    pub node: NodeId,
    /// What runs it.
    pub backend: Backend,
    /// Whether the kernel keeps it on its CPU.
    pub pinned: bool,
    /// Its share of each table, against the other cores' weights.
    pub weight: u32,
    /// The messages that wait in its mailbox.
    pub mailbox_depth: usize,
    /// The operations on its shards.
    pub operations: Operations,
    /// The keys in its shards.
    pub keys: u64,
    /// The pages that its shards hold, in bytes.
    pub bytes: u64,
}

/// The figures of one shard.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ShardStats {
    /// The name of its table.
    pub table: Arc<str>,
    /// The shard.
    pub shard: ShardId,
    /// Its owner.
    pub core: CoreId,
    /// The operations on it.
    pub operations: Operations,
    /// The keys in it.
    pub keys: u64,
    /// The pages that it holds for records and index, in bytes.
    pub bytes: u64,
}

impl Store {
    /// The figures of each core and shard. This never waits.
    pub fn stats(&self) -> Stats {
        let inner = &*self.0;
        let (catalog, arenas) = (&inner.dispatcher.catalog, &inner.arenas);
        let (resident_bytes, limit_bytes) =
            (arenas.resident_bytes(), arenas.memory.limit_bytes() as u64);
        let mut stats = Stats { resident_bytes, limit_bytes, ..Stats::default() };
        let roster = catalog.roster();
        for (home, core) in
            roster.homes().filter_map(|home| Some((home, inner.cores.get(home.core)?)))
        {
            stats.cores.push(CoreStats {
                core: home.core,
                cpu: core.cpu.id,
                node: core.cpu.node,
                backend: core.backend,
                pinned: core.is_pinned,
                weight: roster.weight(home.core),
                mailbox_depth: home.mailbox.depth(),
                operations: Operations::default(),
                keys: 0,
                bytes: 0,
            });
        }
        catalog.list().iter().for_each(|set| stats.add_table(set));
        stats
    }
}

impl Stats {
    fn add_table(&mut self, set: &ShardSet) {
        let (table, atlas) = (Arc::<str>::from(&*set.schema.name), set.atlas());
        let direct_reads = set.direct_reads(&atlas.shards);
        for index in atlas.map.indexes() {
            let shard = atlas.shard(index);
            // A new shard that is being filled counts as a part of the one that fills it.
            let new = atlas
                .shards
                .get(atlas.map.len())
                .filter(|_| atlas.transit.is_some_and(|(source, _)| source == index));
            self.add_shard(ShardStats {
                table: table.clone(),
                shard: atlas.map.id(index),
                core: atlas.map.owner(index),
                operations: Operations {
                    mailed: shard.operations(Way::Mailed),
                    on_core: shard.operations(Way::OnCore),
                    direct: direct_reads[index.get()],
                    borrowed: shard.operations(Way::Borrowed),
                },
                keys: shard.keys() + new.map_or(0, |new| new.keys()),
                bytes: shard.bytes() + new.map_or(0, |new| new.bytes()),
            });
        }
        self.keys += atlas.keys();
        self.reshapes += atlas.reshapes;
    }

    fn add_shard(&mut self, shard: ShardStats) {
        if let Ok(core) = self.cores.binary_search_by_key(&shard.core, |core| core.core) {
            let core = &mut self.cores[core];
            core.operations += shard.operations;
            core.keys += shard.keys;
            core.bytes += shard.bytes;
        }
        self.operations += shard.operations;
        self.bytes += shard.bytes;
        self.shards.push(shard);
    }
}
