//! Chooses the way to a shard, and takes the ways that need no mail for a single operation.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use crate::message::{Access, Sender};
use crate::raw::system;
use crate::routing::Key;
use crate::shard::{
    Atlas, Catalog, Held, Kind, Lens, Op, Patience, Probe, Reply, Shard, ShardSet, Site, Way, role,
};
use crate::storage::{Shape, Sink};
use crate::types::{CoreId, Error, NodeId, Refusal, StoreId};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Borrows {
    Nowhere,
    On(NodeId),
    Everywhere,
}

/// A calling thread at one moment. It may be on another node by the next.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    pub(super) core: Option<CoreId>,
    pub(super) borrows: Borrows,
}

impl Caller {
    /// Whether the thread may apply operations to the shards of `owner` itself.
    #[inline(always)]
    pub(super) fn reaches(self, atlas: &Atlas, owner: CoreId) -> bool {
        (self.core == Some(owner))
            | match self.borrows {
                Borrows::Nowhere => false,
                Borrows::On(node) => atlas.roster.get(owner).is_some_and(|home| home.node == node),
                Borrows::Everywhere => true,
            }
    }
}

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
    /// Where this thread is now.
    #[inline(always)]
    pub(super) fn caller(&self) -> Caller {
        let borrows = match &*self.nodes_by_cpu {
            _ if !self.borrows => Borrows::Nowhere,
            [] => Borrows::Everywhere,
            nodes => {
                let node = system::current_cpu().and_then(|cpu| nodes.get(cpu.index()));
                node.map_or(Borrows::Nowhere, |&node| Borrows::On(node))
            }
        };
        Caller { core: role::core_of(self.store), borrows }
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

/// How long this thread waits for a held shard. A core has its mailbox to get back to.
fn patience() -> Patience {
    if role::is_core() { Patience::OWNER } else { Patience::BORROWER }
}

impl Route<'_> {
    /// The terms on which this thread, which is the core `own` if any, applies operations.
    #[inline(always)]
    pub(super) fn access(self, atlas: &Atlas, own: Option<CoreId>) -> Access {
        let patience = (!self.set.is_kept).then(patience);
        Access {
            version: atlas.map.version,
            way: if self.set.is_kept { Way::OnCore } else { Way::Borrowed },
            own,
            patience,
        }
    }

    /// Does `op` on this thread if it is a usual case. Otherwise it does nothing and gives `None`.
    #[inline(always)]
    pub(crate) fn apply_quickly(
        self,
        lens: &Lens,
        shape: impl Shape,
        op: Op<'_>,
        sink: &mut impl Sink,
    ) -> Option<Reply> {
        let atlas: &Atlas = lens;
        if op.kind.is_read() && self.dispatcher.reads_directly {
            let index = atlas.index_of(op.key.hash, || (op.kind, op.key.bytes));
            let (mut probe, reader) = (atlas.probe(index, op.key.hash, 0), lens.reader());
            // A record of several cache lines has them all fetched at once.
            if shape.layout().value.is_none_or(|bytes| bytes > 32) {
                probe.prefetch_record(shape, false);
            }
            return reader.read_quickly(shape, &probe, (op.kind, op.key.bytes), sink);
        }
        let (mut held, way, probe) = self.hold(atlas, shape, (op.kind, op.key))?;
        let mut reply = held.apply_guessed(way, shape, probe.spot, op, sink);
        if reply.is_none() {
            reply = held.apply_quickly((way, atlas.map.version), shape, probe.spot, op, sink);
        }
        drop(held);
        publish_writes();
        reply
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
        let Some((mut held, way, probe)) = self.hold(atlas, shape, (kind, key)) else {
            return Err(job);
        };
        let mut job = Some(job);
        let ran = held.run(
            (way, atlas.map.version),
            (kind, key, probe.spot),
            #[inline(always)]
            |site| job.take().expect("a job runs once")(site),
        );
        drop(held);
        publish_writes();
        ran.map_err(|_| job.expect("a detour comes before the job"))
    }

    /// Takes a shard's latch, if this thread may. The key's misses come first, to keep the hold short.
    #[inline(always)]
    fn hold<'a>(
        self,
        atlas: &'a Atlas,
        shape: impl Shape,
        (kind, key): (Kind, Key<'_>),
    ) -> Option<(Held<'a>, Way, Probe<'a>)> {
        let index = atlas.index_of(key.hash, || (kind, key.bytes));
        let (caller, owner) = (self.dispatcher.caller(), atlas.map.owner(index));
        if !caller.reaches(atlas, owner) {
            return None;
        }
        let way = if caller.core == Some(owner) { Way::OnCore } else { Way::Borrowed };
        let mut probe = atlas.probe(index, key.hash, 0);
        probe.shard.prefetch_latch();
        if kind != Kind::ShardJob {
            probe.prefetch_record(shape, true);
        }
        let held = Held::try_new(probe.shard).or_else(
            #[inline(always)]
            || self.wait_for(probe.shard),
        )?;
        Some((held, way, probe))
    }

    #[cold]
    #[inline(never)]
    fn wait_for(self, shard: &Shard) -> Option<Held<'_>> {
        (!self.set.is_kept).then(patience)?.retry(|| Held::try_new(shard))
    }
}
