//! One thread's copy of a table's atlas, through which it routes and reads with no shared writes.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::state::count;
use super::{Atlas, Kind, Op, Probe, Reply, Status, apply};
use crate::storage::{Compact, Layout, Shape, Sink};
use crate::types::Bug;

#[repr(align(128))]
pub(crate) struct Lens {
    pub(crate) atlas: Arc<Atlas>,
    /// That of the atlas.
    pub(super) version: u64,
    /// This thread's direct reads of each shard. They are handed in when the lens drops.
    pub(super) reads: Box<[AtomicU64]>,
}

/// The little of a lens that most reads need, to be kept in registers.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    version: u64,
    reads: &'a [AtomicU64],
}

impl Reader<'_> {
    /// The cheapest try at a get, which needs the second stage and finds only a key that is there.
    #[inline(always)]
    pub(crate) fn get_guessed(
        self,
        shape: impl Shape,
        probe: &Probe<'_>,
        key: &[u8],
        sink: &mut impl Sink,
    ) -> Option<Reply> {
        let value = probe.shard.view.read_guessed(shape, probe.spot, key, sink)?;
        count(&self.reads[probe.index.get()], 1);
        Some(Reply { value: Some(value), ..Status::Present.into() })
    }

    /// One try at a read of the usual kind. It gives `None` for anything else, which is then a case for
    /// [`Lens::read`].
    #[inline(always)]
    pub(crate) fn read_quickly(
        self,
        shape: impl Shape,
        probe: &Probe<'_>,
        (kind, key): (Kind, &[u8]),
        sink: &mut impl Sink,
    ) -> Option<Reply> {
        if kind == Kind::GetVersioned {
            return None;
        }
        let reply =
            apply::try_read(&probe.shard.view, Compact(shape), probe.spot, (kind, key), sink)?
                .ok()?;
        if reply.status == Status::Absent && !probe.shard.is_settled_by(self.version) {
            return None;
        }
        count(&self.reads[probe.index.get()], 1);
        Some(reply)
    }
}

impl Lens {
    pub(crate) fn new(atlas: Arc<Atlas>) -> Self {
        // The spare words keep the next allocation off the cache lines of these.
        let reads = (0..atlas.shards.len() + 16).map(|_| AtomicU64::new(0)).collect();
        Self { version: atlas.map.version, reads, atlas }
    }

    #[inline(always)]
    pub(crate) fn reader(&self) -> Reader<'_> {
        Reader { version: self.version, reads: &self.reads }
    }

    /// Reads without the shard's latch. Gives `None` if the operation has to go to the writer.
    #[inline(never)]
    pub(crate) fn read(&self, layout: Layout, op: Op<'_>, sink: &mut impl Sink) -> Option<Reply> {
        let index = self.index_of(op.key.hash, || (op.kind, op.key.bytes));
        let shard = self.shard(index);
        let mut reply = apply::read_directly(&shard.view, layout, op, sink)?;
        if reply.status == Status::Absent && !shard.is_settled_by(self.version) {
            // The record may have gone where the shard's records are going. Only a hit says anything.
            let (_, target) = self.transit.filter(|transit| transit.0 == index)?;
            reply = apply::read_directly(&self.shard(target).view, layout, op, sink)?;
            if reply.status == Status::Absent && !Bug::ReadTrustsMiss.is_planted() {
                return None;
            }
        }
        count(&self.reads[index.get()], 1);
        Some(reply)
    }
}

impl Deref for Lens {
    type Target = Atlas;

    #[inline(always)]
    fn deref(&self) -> &Atlas {
        &self.atlas
    }
}

impl Drop for Lens {
    fn drop(&mut self) {
        for (shard, reads) in self.atlas.shards.iter().zip(&self.reads) {
            let reads = reads.load(Relaxed);
            if reads > 0 {
                shard.direct_reads.fetch_add(reads, Relaxed);
            }
        }
    }
}
