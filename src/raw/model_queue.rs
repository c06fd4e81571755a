//! What loom uses in place of crossbeam's `ArrayQueue`, whose atomics it cannot see.

use std::collections::VecDeque;
use std::sync::Mutex;

use super::sync::{AtomicU64, Ordering, unpoisoned};

/// A stand-in with the least ordering that a queue can have: a push happens before the pop of its
/// item, and that is all. It may seem full, empty or short because of a stale count. crossbeam's
/// orders more, so what holds with this one does not lean on that. crossbeam's own code is not checked.
pub(crate) struct ArrayQueue<T> {
    pushed: AtomicU64,
    popped: AtomicU64,
    capacity: usize,
    /// To loom this lock is no ordering and no place to switch threads, so the items change in one
    /// step with the count before them.
    items: Mutex<VecDeque<T>>,
}

impl<T> ArrayQueue<T> {
    pub(crate) fn new(capacity: usize) -> Self {
        let (pushed, popped, items) = Default::default();
        Self { pushed, popped, capacity, items }
    }

    pub(crate) fn push(&self, item: T) -> Result<(), T> {
        let count = |pushed: u64| {
            let len = pushed.saturating_sub(self.popped.load(Ordering::Relaxed));
            (len < self.capacity as u64).then_some(pushed + 1)
        };
        if self.pushed.fetch_update(Ordering::Release, Ordering::Relaxed, count).is_err() {
            return Err(item);
        }
        unpoisoned(self.items.lock()).push_back(item);
        Ok(())
    }

    pub(crate) fn pop(&self) -> Option<T> {
        let count = |popped| (popped < self.pushed.load(Ordering::Acquire)).then_some(popped + 1);
        self.popped.fetch_update(Ordering::Relaxed, Ordering::Relaxed, count).ok()?;
        unpoisoned(self.items.lock()).pop_front()
    }

    pub(crate) fn len(&self) -> usize {
        let pushed = self.pushed.load(Ordering::Relaxed);
        pushed.saturating_sub(self.popped.load(Ordering::Relaxed)) as usize
    }
}
