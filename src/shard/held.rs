//! One shard, and the right to write it for a moment.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam::utils::CachePadded;

use super::{Op, Reply, ShardSet, Site, apply, role};
use crate::raw::{Latch, LatchGuard, ThreadToken, prefetch_for_write};
use crate::storage::{Key, Records, Shape, Sink, Spot, View, Writer};
use crate::types::{Refusal, ShardId};

/// How an operation came to the shard's writer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    Mailed,
    OnCore,
    Borrowed,
}

/// The figures come right before the latch, so that a write dirties one cache line for both.
#[repr(C)]
pub(crate) struct Shard {
    pub(crate) view: CachePadded<View>,
    keys: AtomicU64,
    bytes: AtomicU64,
    operations: [AtomicU64; 3],
    records: Latch<Records>,
}

impl Shard {
    pub(super) fn new((records, view): (Records, View), keeper: Option<ThreadToken>) -> Self {
        let (keys, bytes, operations) = Default::default();
        Self { view: view.into(), keys, bytes, operations, records: Latch::new(records, keeper) }
    }

    pub(crate) fn keys(&self) -> u64 {
        self.keys.load(Relaxed)
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    pub(crate) fn operations(&self, way: Way) -> u64 {
        self.operations[way as usize].load(Relaxed)
    }

    #[inline(always)]
    pub(crate) fn prefetch_latch(&self) {
        prefetch_for_write(&self.records);
    }
}

/// Adds to a counter that only one thread at a time changes, with no locked instruction.
#[inline(always)]
pub(super) fn count(counter: &AtomicU64) {
    counter.store(counter.load(Relaxed) + 1, Relaxed);
}

/// A shard whose latch this thread has.
pub(crate) struct Held<'a> {
    set: &'a ShardSet,
    id: ShardId,
    shard: &'a Shard,
    records: LatchGuard<'a, Records>,
}

impl<'a> Held<'a> {
    #[inline(always)]
    pub(crate) fn try_new(set: &'a ShardSet, id: ShardId) -> Option<Self> {
        let shard = set.shard(id);
        Some(Self { set, id, shard, records: shard.records.try_hold()? })
    }

    #[inline(always)]
    pub(crate) fn writer(&mut self) -> Writer<'_> {
        Writer { records: &mut self.records, view: &self.shard.view }
    }

    #[inline(always)]
    pub(crate) fn apply(
        &mut self,
        way: Way,
        shape: impl Shape,
        spot: Spot,
        op: Op<'_>,
        sink: &mut impl Sink,
    ) -> Reply {
        count(&self.shard.operations[way as usize]);
        apply::apply(self.writer(), shape, spot, op, sink).unwrap_or_else(Reply::from)
    }

    /// Runs a job, during which any call to a store is an error.
    #[inline(always)]
    pub(crate) fn run<R>(
        &mut self,
        way: Way,
        spot: Spot,
        key: Key<'_>,
        job: impl FnOnce(Site<'_>) -> R,
    ) -> Result<R, Refusal> {
        count(&self.shard.operations[way as usize]);
        let spot = self.shard.view.confirm(spot, key.hash).ok_or(Refusal::Gone)?;
        let _inside = role::InsideWrite::enter();
        Ok(job(Site { writer: self.writer(), spot, key }))
    }
}

impl Drop for Held<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.shard.keys.store(self.records.len(), Relaxed);
        self.shard.bytes.store(self.records.bytes(), Relaxed);
        if self.records.take_alarm() {
            self.set.ask_for_tidying(self.id);
        }
    }
}
