//! Chooses the way to a shard, and takes the ways that need no mail for a single operation.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use crate::message::{Access, Sender};
use crate::raw::system;
use crate::routing::{Key, ShardIndex};
use crate::shard::{
    Atlas, Catalog, Held, Kind, Lens, Op, Patience, Reply, ShardSet, Site, Way, role,
};
use crate::storage::{Shape, Sink, Spot};
use crate::types::{CoreId, Error, NodeId, Refusal, StoreId};

/// What callers know of a store. None of it changes.
pub(crate) struct Dispatcher {
    pub(crate) store: StoreId,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) reads_directly: bool,
    pub(crate) borrows: bool,
    /// Empty on a machine with one node.
    pub(crate) nodes_by_cpu: Box<[NodeId]>,
}

impl Dispatcher {
    /// The way from this thread, where it is now, to a shard of `owner`.
    #[inline(always)]
    pub(super) fn way_to(&self, atlas: &Atlas, owner: CoreId) -> Way {
        if role::core_of(self.store) == Some(owner) {
            Way::OnCore
        } else if self.borrows && (self.nodes_by_cpu.is_empty() || self.is_near(atlas, owner)) {
            Way::Borrowed
        } else {
            Way::Mailed
        }
    }

    fn is_near(&self, atlas: &Atlas, owner: CoreId) -> bool {
        let node = system::current_cpu().and_then(|cpu| self.nodes_by_cpu.get(cpu.index()));
        atlas.roster.get(owner).is_some_and(|home| node == Some(&home.node))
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

impl Route<'_> {
    /// The terms on which this thread applies operations. A core has its mailbox to get back to.
    #[inline(always)]
    pub(super) fn access(self, way: Way) -> Access {
        let patience = if role::is_core() { Patience::OWNER } else { Patience::BORROWER };
        Access { way, patience: (!self.set.is_kept).then_some(patience) }
    }

    /// Does `op` on this thread, or returns `None` if it has to go in a flight.
    #[inline(always)]
    pub(crate) fn apply_here(
        self,
        lens: &Lens,
        shape: impl Shape,
        op: Op<'_>,
        sink: &mut impl Sink,
    ) -> Option<Reply> {
        let index = lens.index_of(op.kind, op.key);
        if op.kind.is_read() && self.dispatcher.reads_directly {
            let spot = lens.shard(index).view.locate(op.key.hash);
            return lens.read(shape, (index, spot), op, sink);
        }
        let (mut held, way, spot) = self.hold(lens, shape, index, Some(op.key))?;
        let reply = held.apply((way, lens.map.version), shape, spot, op, sink);
        drop(held);
        publish_writes();
        reply.ok()
    }

    /// Runs `job` on this thread, or hands it back if it has to go in a flight.
    #[inline(always)]
    pub(crate) fn run_here<R, F>(
        self,
        atlas: &Atlas,
        shape: impl Shape,
        (kind, key): (Kind, Key<'_>),
        job: F,
    ) -> Result<Result<R, Refusal>, F>
    where
        F: FnOnce(Site<'_>) -> R,
    {
        let record = (kind == Kind::Job).then_some(key);
        let Some((mut held, way, spot)) =
            self.hold(atlas, shape, atlas.index_of(kind, key), record)
        else {
            return Err(job);
        };
        let mut job = Some(job);
        let ran = held.run(
            (way, atlas.map.version),
            (kind, key, spot),
            #[inline(always)]
            |site| job.take().expect("a job runs once")(site),
        );
        drop(held);
        publish_writes();
        ran.map_err(|_| job.expect("a detour comes before the job"))
    }

    /// Takes a shard's latch, if this thread may. The misses for `key` come first, to keep the hold short.
    #[inline(always)]
    fn hold<'a>(
        self,
        atlas: &'a Atlas,
        shape: impl Shape,
        index: ShardIndex,
        key: Option<Key<'_>>,
    ) -> Option<(Held<'a>, Way, Spot)> {
        let way = self.dispatcher.way_to(atlas, atlas.map.owner(index));
        if way == Way::Mailed {
            return None;
        }
        let (shard, mut spot) = (atlas.shard(index), Spot::UNKNOWN);
        if let Some(key) = key {
            shard.prefetch_latch();
            spot = shard.view.locate(key.hash);
            shard.view.prefetch_record(shape, spot, key.hash, true);
        }
        let held = Held::try_new(shard)
            .or_else(|| self.access(way).patience?.retry(|| Held::try_new(shard)));
        Some((held?, way, spot))
    }
}
