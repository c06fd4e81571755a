//! Background work that any thread can leave for a core.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, fence};

use crossbeam::queue::SegQueue;

use super::{Shard, ShardSet};
use crate::raw::Doorbell;
use crate::types::Bug;

pub(crate) enum Chore {
    Tidy(Arc<Shard>),
    /// Free this core's shards of a dropped table.
    Retire(Arc<ShardSet>),
    /// A shard of the table has changed in size.
    Review(Arc<ShardSet>),
    /// The next step of the store's changes of layout is this core's.
    Reshape,
}

/// Bounded by the number of shards and tables, since each asks once until it has been served.
pub(crate) struct Chores {
    queue: SegQueue<Chore>,
    is_closed: AtomicBool,
    doorbell: Arc<Doorbell>,
}

impl Chores {
    pub(crate) fn new(doorbell: Arc<Doorbell>) -> Self {
        Self { queue: SegQueue::new(), is_closed: false.into(), doorbell }
    }

    pub(crate) fn push(&self, chore: Chore) {
        self.queue.push(chore);
        if !Bug::ChoreRingsNoBell.is_planted() {
            self.doorbell.ring();
        }
        if self.is_closed.load(Ordering::Relaxed) {
            self.close();
        }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub(crate) fn pop(&self) -> Option<Chore> {
        self.queue.pop()
    }

    /// Drops all chores, now and from now on. A shard refers to its core's chores, so one that was
    /// left here would never be freed.
    pub(crate) fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        while self.pop().is_some() {}
    }
}
