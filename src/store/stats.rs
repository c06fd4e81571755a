//! A store's figures, gathered without stopping or asking its cores.

use std::ops::{AddAssign, Sub};
use std::sync::Arc;

use super::Store;
use crate::runtime::Backend;
use crate::shard::Way;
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
        let arenas = inner.homes.iter().flat_map(|home| &home.arenas);
        let mut stats = Stats {
            resident_bytes: arenas.map(|arena| arena.resident_bytes() as u64).sum(),
            limit_bytes: inner.memory.limit_bytes() as u64,
            ..Stats::default()
        };
        for ((id, core), port) in self.cores().zip(&inner.cores).zip(&inner.dispatcher.ports) {
            stats.cores.push(CoreStats {
                core: id,
                cpu: core.cpu.id,
                node: core.cpu.node,
                backend: core.backend,
                pinned: core.is_pinned,
                mailbox_depth: port.mailbox.depth(),
                operations: Operations::default(),
                keys: 0,
                bytes: 0,
            });
        }
        for set in inner.dispatcher.catalog.list() {
            let table = Arc::<str>::from(&*set.schema.name);
            for id in set.map.shards() {
                let shard = set.shard(id);
                stats.add(ShardStats {
                    table: table.clone(),
                    shard: id,
                    core: set.map.owner(id),
                    operations: Operations {
                        mailed: shard.operations(Way::Mailed),
                        on_core: shard.operations(Way::OnCore),
                        direct: set.direct_reads(id),
                        borrowed: shard.operations(Way::Borrowed),
                    },
                    keys: shard.keys(),
                    bytes: shard.bytes(),
                });
            }
        }
        stats
    }
}

impl Stats {
    fn add(&mut self, shard: ShardStats) {
        let core = &mut self.cores[shard.core.index()];
        for (operations, keys, bytes) in [
            (&mut core.operations, &mut core.keys, &mut core.bytes),
            (&mut self.operations, &mut self.keys, &mut self.bytes),
        ] {
            *operations += shard.operations;
            *keys += shard.keys;
            *bytes += shard.bytes;
        }
        self.shards.push(shard);
    }
}
