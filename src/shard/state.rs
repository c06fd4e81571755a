//! One shard: what any thread may read of it, and what lies behind its latch.

use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use crossbeam::utils::CachePadded;

use super::{Claim, Home, ShardSet};
use crate::raw::{Latch, prefetch_for_write, sync};
use crate::routing::Bounds;
use crate::storage::{Records, View};
use crate::types::{CoreId, NodeId};

/// How an operation came to the shard's writer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    Mailed,
    OnCore,
    Borrowed,
}

#[repr(C)]
pub(crate) struct Shard {
    pub(crate) view: View,
    /// A map of this version or later routes here only keys that the shard has or would have.
    settled_at: sync::AtomicU64,
    /// The node of its memory.
    pub(crate) node: NodeId,
    pub(super) owner: AtomicU16,
    /// The records that came from other shards, less those that went to them, wrapping.
    pub(super) adopted: AtomicU64,
    /// As last reported.
    pub(super) size_bytes: AtomicU64,
    pub(super) is_unsplittable: AtomicBool,
    /// Those that threads have handed in from their own counters.
    pub(super) direct_reads: AtomicU64,
    pub(super) hot: CachePadded<Hot>,
}

/// The figures come right before the latch, so that a write dirties one cache line for both.
#[repr(C)]
pub(super) struct Hot {
    /// The records that users added here, less those that they removed here, wrapping. Unlike the
    /// number of records, it does not change when they move, so a table's sum is always right.
    pub(super) added: AtomicU64,
    pub(super) bytes: AtomicU64,
    pub(super) operations: [AtomicU64; 3],
    pub(super) latch: Latch<Guarded>,
}

#[repr(C)]
pub(super) struct Guarded {
    pub(super) records: Records,
    pub(super) claim: Claim,
    pub(super) owner: Arc<Home>,
    pub(super) set: Weak<ShardSet>,
    pub(super) this: Weak<Shard>,
}

impl Shard {
    pub(super) fn new(
        (records, view): (Records, View),
        range: Bounds<'_>,
        owner: &Arc<Home>,
        set: Weak<ShardSet>,
    ) -> Arc<Self> {
        let node = records.arena().node();
        let guarded =
            |this| Guarded { records, claim: Claim::of(range), owner: owner.clone(), set, this };
        let (added, bytes, operations, adopted, size_bytes, direct_reads) = Default::default();
        Arc::new_cyclic(|this| Self {
            view,
            settled_at: sync::AtomicU64::new(0),
            node,
            owner: (owner.core.index() as u16).into(),
            adopted,
            size_bytes,
            is_unsplittable: false.into(),
            direct_reads,
            hot: Hot {
                added,
                bytes,
                operations,
                latch: Latch::new(guarded(this.clone()), owner.keeper),
            }
            .into(),
        })
    }

    /// Whether a key that a map of this version routed here, and that is not here, is nowhere.
    #[inline(always)]
    pub(super) fn is_settled_by(&self, version: u64) -> bool {
        self.settled_at.load(Relaxed) <= version
    }

    /// Called with the latch held: with `None` before any record leaves, and then with the version of
    /// the map that has the shard's new range.
    pub(crate) fn settle(&self, version: Option<u64>) {
        self.settled_at.store(version.unwrap_or(u64::MAX), Relaxed);
    }

    #[inline(always)]
    pub(crate) fn owner(&self) -> CoreId {
        CoreId::new(self.owner.load(Relaxed))
    }

    pub(crate) fn added(&self) -> u64 {
        self.hot.added.load(Relaxed)
    }

    pub(crate) fn keys(&self) -> u64 {
        (self.added().wrapping_add(self.adopted.load(Relaxed)) as i64).max(0) as u64
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.hot.bytes.load(Relaxed)
    }

    pub(crate) fn size_bytes(&self) -> u64 {
        self.size_bytes.load(Relaxed)
    }

    pub(crate) fn is_unsplittable(&self) -> bool {
        self.is_unsplittable.load(Relaxed)
    }

    pub(crate) fn operations(&self, way: Way) -> u64 {
        self.hot.operations[way as usize].load(Relaxed)
    }

    #[inline(always)]
    pub(crate) fn prefetch_latch(&self) {
        prefetch_for_write(&self.hot.latch);
    }
}

/// Adds to a counter that only one thread at a time changes, with no locked instruction.
#[inline(always)]
pub(super) fn count(counter: &AtomicU64, more: u64) {
    counter.store(counter.load(Relaxed).wrapping_add(more), Relaxed);
}
