//! How a core sleeps without missing work, and how it is woken once however many ring.

use std::task::Waker;

use super::sync::{AtomicBool, Mutex, Ordering, fence, unpoisoned};

/// A producer publishes its work and then rings. The sleeper arms the bell and then looks for work
/// once more. Both put a full fence between their two steps, so at least one sees the other.
#[derive(Default)]
pub(crate) struct Doorbell {
    armed: AtomicBool,
    sleeper: Mutex<Option<Waker>>,
}

impl Doorbell {
    /// Wakes the sleeper, if there is one. Always acts as a sequentially consistent fence.
    #[inline]
    pub(crate) fn ring(&self) {
        fence(Ordering::SeqCst);
        self.ring_after_fence();
    }

    /// For a producer that has put a full fence of its own after the sign of its work.
    #[inline]
    pub(crate) fn ring_after_fence(&self) {
        if self.armed.load(Ordering::Relaxed) {
            self.wake();
        }
    }

    #[cold]
    fn wake(&self) {
        if self.armed.swap(false, Ordering::AcqRel) {
            let sleeper = unpoisoned(self.sleeper.lock()).take();
            sleeper.into_iter().for_each(Waker::wake);
        }
    }

    /// Has the next ring wake `waker`. The caller must look for work between this and sleeping.
    pub(crate) fn arm(&self, waker: &Waker) {
        *unpoisoned(self.sleeper.lock()) = Some(waker.clone());
        // Swaps, here and in `disarm`, because loom does not order a store after a rival's swap.
        self.armed.swap(true, Ordering::Release);
        fence(Ordering::SeqCst);
    }

    /// Spares producers the wake-up, because the sleeper is up.
    pub(crate) fn disarm(&self) {
        self.armed.swap(false, Ordering::Relaxed);
    }
}
