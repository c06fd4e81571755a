//! Calls on a table as a whole, which visit each shard in short slices.

use super::call::{self, Mode};
use super::{Codec, Table};
use crate::partition::Scheme;
use crate::raw::system;
use crate::shard::Site;
use crate::storage;
use crate::types::{CoreId, Error, NodeId, Result, ShardId};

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
    /// The number of keys. It counts every write that has returned, and never waits.
    pub fn len(&self) -> Result<u64> {
        self.check_open(Mode::Async)?;
        Ok(self.set.with_lens(|lens| lens.keys()))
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
        self.all().delete_async().await.map(drop)
    }

    /// Grows the index for `additional` more keys, so that adding them does not have to. The table
    /// needs no such help to grow without pauses; this only makes a load faster.
    pub fn reserve(&self, additional: u64) -> Result<()> {
        call::block_on(self.reserve_async(additional))
    }

    /// The async twin of [`reserve`](Self::reserve).
    pub async fn reserve_async(&self, additional: u64) -> Result<()> {
        let (len, atlas, policy) = (self.len()?, self.set.atlas(), &self.set.policy);
        let shards = atlas.map.len() as u64;
        let each = len.saturating_add(additional).div_ceil(shards);
        let growth = storage::index_bytes_for(each) - storage::index_bytes_for(len / shards);
        if growth.saturating_mul(shards) > self.store.0.arenas.memory.available_bytes() as u64 {
            return Err(Error::OutOfMemory);
        }
        // Key ranges that split by themselves do not know yet which of them the keys will go to.
        if additional == 0 || policy.scheme == Scheme::KeyRanges && policy.max_shard_bytes.is_some()
        {
            return Ok(());
        }
        for index in atlas.map.indexes() {
            let mut next = Some(0);
            while let Some(from) = next {
                let grow = move |mut site: Site<'_>| Ok(site.writer.reserve(each, from)?);
                next = self.visit_shard(atlas.map.bounds(index).start, grow).await?;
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
        let (atlas, mut located) = (self.set.atlas(), Vec::new());
        for index in atlas.map.indexes() {
            let list = |site: Site<'_>| Ok(site.writer.page_addresses());
            let addresses = self.visit_shard(atlas.map.bounds(index).start, list).await?;
            let nodes = system::nodes_of(&addresses).map_err(|cause| {
                Error::System(
                    format!("cannot ask where pages are: {cause}; allow `move_pages`").into(),
                )
            })?;
            let (shard, core) = (atlas.map.id(index), atlas.map.owner(index));
            let node = atlas.roster.home(core)?.node;
            let pages = nodes.iter().flatten().count() as u64;
            let local_pages = nodes.iter().filter(|&&on| on == Some(node)).count() as u64;
            located.push(ShardPages { shard, core, node, pages, local_pages });
        }
        Ok(located)
    }
}
