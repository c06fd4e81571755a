//! One thread's copy of a table's atlas, through which it routes and reads with no shared writes.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::state::count;
use super::{Atlas, Op, Reply, Status, apply};
use crate::routing::ShardIndex;
use crate::storage::{Shape, Sink, Spot};
use crate::types::Bug;

pub(crate) struct Lens {
    pub(crate) atlas: Arc<Atlas>,
    /// This thread's direct reads of each shard. They are handed in when the lens drops.
    pub(super) reads: Box<[AtomicU64]>,
}

impl Lens {
    pub(crate) fn new(atlas: Arc<Atlas>) -> Self {
        Self { reads: atlas.shards.iter().map(|_| AtomicU64::new(0)).collect(), atlas }
    }

    /// Reads without the shard's latch. Gives `None` if the operation has to go to the writer.
    #[inline(always)]
    pub(crate) fn read(
        &self,
        shape: impl Shape,
        (index, spot): (ShardIndex, Spot),
        op: Op<'_>,
        sink: &mut impl Sink,
    ) -> Option<Reply> {
        let shard = self.shard(index);
        let mut reply = apply::read_directly(&shard.view, shape, spot, op, sink)?;
        if reply.status == Status::Absent && !shard.is_settled_by(self.map.version) {
            reply = self.read_target(shape, index, op, sink)?;
        }
        count(&self.reads[index.get()], 1);
        Some(reply)
    }

    /// Looks for a key where its shard's records are going. Only a hit says anything.
    #[cold]
    #[inline(never)]
    fn read_target(
        &self,
        shape: impl Shape,
        source: ShardIndex,
        op: Op<'_>,
        sink: &mut impl Sink,
    ) -> Option<Reply> {
        let (_, target) = self.transit.filter(|transit| transit.0 == source)?;
        let view = &self.shard(target).view;
        let reply = apply::read_directly(view, shape.layout(), view.locate(op.key.hash), op, sink)?;
        (reply.status == Status::Present || Bug::ReadTrustsMiss.is_planted()).then_some(reply)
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
