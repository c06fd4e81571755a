//! Chooses the way to a shard, and takes the ways that need no mail for a single operation.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use crate::message::{Mailbox, Sender};
use crate::raw::system;
use crate::shard::{Catalog, Held, Op, Patience, Reply, ShardSet, Site, Way, role};
use crate::storage::{Key, Shape, Sink, Spot};
use crate::types::{CoreId, Error, NodeId, Refusal, ShardId, StoreId};

/// A core as callers see it.
pub(crate) struct Port {
    pub(crate) mailbox: Arc<Mailbox>,
    pub(crate) node: NodeId,
}

/// What callers know of a store. None of it changes.
pub(crate) struct Dispatcher {
    pub(crate) store: StoreId,
    pub(crate) ports: Box<[Port]>,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) reads_directly: bool,
    pub(crate) borrows: bool,
    /// Empty on a machine with one node.
    pub(crate) nodes_by_cpu: Box<[NodeId]>,
}

impl Dispatcher {
    /// The way from this thread, where it is now, to a shard of `owner`.
    #[inline(always)]
    pub(super) fn way_to(&self, owner: CoreId) -> Way {
        if role::core_of(self.store) == Some(owner) {
            Way::OnCore
        } else if self.borrows && (self.nodes_by_cpu.is_empty() || self.is_near(owner)) {
            Way::Borrowed
        } else {
            Way::Mailed
        }
    }

    fn is_near(&self, owner: CoreId) -> bool {
        let node = system::current_cpu().and_then(|cpu| self.nodes_by_cpu.get(cpu.index()));
        node == Some(&self.ports[owner.index()].node)
    }

    pub(super) fn sender(&self) -> Sender {
        role::core_of(self.store).map_or(Sender::Outside, |_| Sender::Core)
    }

    /// The error for a refusal. A table that went with its store is reported as the store's closing.
    #[cold]
    pub(crate) fn explain(&self, refusal: Refusal) -> Error {
        if refusal == Refusal::Gone && self.catalog.is_closed() {
            Error::Closed
        } else {
            refusal.into()
        }
    }
}

/// How long this thread waits for a held shard. A core has its mailbox to get back to.
#[inline(always)]
pub(super) fn patience() -> Patience {
    if role::is_core() { Patience::OWNER } else { Patience::BORROWER }
}

/// Comes between a write that was applied on this thread and its acknowledgement. Readers take no
/// lock, so they could otherwise miss a write that still sat in this CPU's store buffer.
#[inline(always)]
pub(super) fn publish_writes() {
    fence(Ordering::SeqCst);
}

/// One table as its callers reach it.
#[derive(Clone, Copy)]
pub(crate) struct Route<'a> {
    pub(crate) dispatcher: &'a Dispatcher,
    pub(crate) set: &'a ShardSet,
}

impl<'a> Route<'a> {
    /// Does `op` on this thread, or returns `None` if it has to be mailed.
    #[inline(always)]
    pub(crate) fn apply_here(
        self,
        shape: impl Shape,
        op: Op<'_>,
        sink: &mut impl Sink,
    ) -> Option<Reply> {
        let shard = self.set.map.shard_of(op.key.hash);
        if op.kind.is_read() && self.dispatcher.reads_directly {
            let spot = self.set.shard(shard).view.locate(op.key.hash);
            return self.set.reader().read(shape, (shard, spot), op, sink);
        }
        let (mut held, way, spot) = self.hold(shape, shard, op.key)?;
        let reply = held.apply(way, shape, spot, op, sink);
        drop(held);
        publish_writes();
        Some(reply)
    }

    /// Runs `job` on this thread, or hands it back if it has to be mailed.
    #[inline(always)]
    pub(crate) fn run_here<R, F>(
        self,
        shape: impl Shape,
        key: Key<'_>,
        job: F,
    ) -> Result<Result<R, Refusal>, F>
    where
        F: FnOnce(Site<'_>) -> R,
    {
        let shard = self.set.map.shard_of(key.hash);
        let Some((mut held, way, spot)) = self.hold(shape, shard, key) else { return Err(job) };
        let result = held.run(way, spot, key, job);
        drop(held);
        publish_writes();
        Ok(result)
    }

    /// Takes a shard's latch, if this thread may. The misses come first, to keep the hold short.
    #[inline(always)]
    fn hold(self, shape: impl Shape, id: ShardId, key: Key<'_>) -> Option<(Held<'a>, Way, Spot)> {
        let way = self.dispatcher.way_to(self.set.map.owner(id));
        if way == Way::Mailed {
            return None;
        }
        let shard = self.set.shard(id);
        shard.prefetch_latch();
        let spot = shard.view.locate(key.hash);
        shard.view.prefetch_record(shape, spot, key.hash, true);
        Some((patience().retry(|| Held::try_new(self.set, id))?, way, spot))
    }
}
