//! Calls on a table as a whole, which visit each shard in short slices.

use super::call::{self, Mode};
use super::{Codec, Table};
use crate::message::WINDOW;
use crate::raw::system;
use crate::runtime;
use crate::shard::Site;
use crate::storage::{self, Key, Writer};
use crate::types::{CoreId, Error, NodeId, Refusal, Result, ShardId};

/// Where the kernel keeps one shard's memory. From [`Table::locate_pages`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShardPages {
    /// The shard.
    pub shard: ShardId,
    /// Its owner.
    pub core: CoreId,
    /// The owner's node.
    pub node: NodeId,
    /// The shard's pages of 4 KiB that have memory behind them.
    pub pages: u64,
    /// Those of them that are on the owner's node.
    pub local_pages: u64,
}

impl<K: Codec + ?Sized, V: Codec + ?Sized> Table<K, V> {
    /// Does one slice of work on a shard.
    pub(super) async fn visit_shard<R: Send + 'static>(
        &self,
        shard: ShardId,
        work: impl FnOnce(&mut Writer<'_>) -> Result<R, Refusal> + Send + 'static,
    ) -> Result<R> {
        runtime::end_turn(WINDOW).await;
        let address = Key { bytes: &[], hash: self.set.map.start_of(shard) };
        self.visit_async(address, |mut site: Site<'_>| Ok(work(&mut site.writer)?)).await
    }

    /// The number of keys. It counts every write that has returned, and never waits.
    pub fn len(&self) -> Result<u64> {
        self.check_open(Mode::Async)?;
        Ok(self.keys())
    }

    /// Whether [`len`](Self::len) is 0.
    pub fn is_empty(&self) -> Result<bool> {
        Ok(self.len()? == 0)
    }

    /// Removes every key, one shard at a time. A key that is written meanwhile may stay or go.
    pub fn clear(&self) -> Result<()> {
        call::block_on(self.clear_async())
    }

    /// The async twin of [`clear`](Self::clear).
    pub async fn clear_async(&self) -> Result<()> {
        let mut blame: fn(Error) -> Error = |error| error;
        for shard in self.set.map.shards() {
            let clear = |writer: &mut Writer<'_>| {
                writer.clear();
                Ok(writer.records.free_remains())
            };
            let mut has_remains = self.visit_shard(shard, clear).await.map_err(blame)?;
            blame = Error::into_partial;
            // The pages are freed here and not left to the core, so that a full store has room again
            // when this returns.
            while has_remains {
                let free = |writer: &mut Writer<'_>| Ok(writer.records.free_remains());
                has_remains = self.visit_shard(shard, free).await.map_err(blame)?;
            }
        }
        Ok(())
    }

    /// Grows the index for `additional` more keys, so that adding them does not have to. The table
    /// needs no such help to grow without pauses; this only makes a load faster.
    pub fn reserve(&self, additional: u64) -> Result<()> {
        call::block_on(self.reserve_async(additional))
    }

    /// The async twin of [`reserve`](Self::reserve).
    pub async fn reserve_async(&self, additional: u64) -> Result<()> {
        let (len, shards) = (self.len()?, self.set.map.shards().len() as u64);
        let each = len.saturating_add(additional).div_ceil(shards);
        let growth = storage::index_bytes_for(each) - storage::index_bytes_for(len / shards);
        if growth.saturating_mul(shards) > self.store.0.memory.available_bytes() as u64 {
            return Err(Error::OutOfMemory);
        }
        for shard in self.set.map.shards().filter(|_| additional > 0) {
            let mut next = Some(0);
            while let Some(from) = next {
                next = self.visit_shard(shard, move |writer| writer.reserve(each, from)).await?;
            }
        }
        Ok(())
    }

    /// Asks the kernel on which NUMA node each shard's pages are. This is for checking a machine: it
    /// holds each shard for as long as listing its pages takes.
    pub fn locate_pages(&self) -> Result<Vec<ShardPages>> {
        call::block_on(self.locate_pages_async())
    }

    /// The async twin of [`locate_pages`](Self::locate_pages).
    pub async fn locate_pages_async(&self) -> Result<Vec<ShardPages>> {
        let mut located = Vec::new();
        for shard in self.set.map.shards() {
            let addresses = self.visit_shard(shard, |writer| Ok(writer.page_addresses())).await?;
            let nodes = system::nodes_of(&addresses).map_err(|cause| {
                Error::System(
                    format!("cannot ask where pages are: {cause}; allow `move_pages`").into(),
                )
            })?;
            let core = self.set.map.owner(shard);
            let node = self.route().dispatcher.ports[core.index()].node;
            let pages = nodes.iter().flatten().count() as u64;
            let local_pages = nodes.iter().filter(|&&on| on == Some(node)).count() as u64;
            located.push(ShardPages { shard, core, node, pages, local_pages });
        }
        Ok(located)
    }
}
