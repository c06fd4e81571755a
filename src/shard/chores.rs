//! Background work that any thread can leave for a core.

use std::sync::Arc;

use crossbeam::queue::SegQueue;

use super::ShardSet;
use crate::raw::Doorbell;
use crate::types::ShardId;

pub(crate) enum Chore {
    Tidy(Arc<ShardSet>, ShardId),
    /// Free this core's shards of a dropped table.
    Retire(Arc<ShardSet>),
}

/// Bounded by the number of shards and tables, since each asks once until it has been served.
pub(crate) struct Chores {
    queue: SegQueue<Chore>,
    doorbell: Arc<Doorbell>,
}

impl Chores {
    pub(crate) fn new(doorbell: Arc<Doorbell>) -> Self {
        Self { queue: SegQueue::new(), doorbell }
    }

    pub(super) fn push(&self, chore: Chore) {
        self.queue.push(chore);
        self.doorbell.ring();
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub(crate) fn pop(&self) -> Option<Chore> {
        self.queue.pop()
    }
}
