//! A core's bounded, lock-free mailbox.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use event_listener::{Event, EventListener};

use super::Parcel;
use crate::raw::sync::{AtomicBool, Ordering, fence, yield_now};
use crate::raw::{Doorbell, Letter, Ring};

/// Cores have a queue of their own, so that a flood from outside cannot stop them.
#[derive(Clone, Copy)]
pub(crate) enum Sender {
    Outside,
    Core,
}

pub(crate) struct Mailbox {
    queues: [Ring<Letter<Parcel>>; 2],
    doorbell: Arc<Doorbell>,
    is_closed: AtomicBool,
    /// Somebody listens for room.
    is_crowded: AtomicBool,
    room: Event,
}

impl Mailbox {
    pub(crate) fn new(capacity: usize, doorbell: Arc<Doorbell>) -> Self {
        Self {
            queues: [(); 2].map(|()| Ring::new(capacity)),
            doorbell,
            is_closed: AtomicBool::new(false),
            is_crowded: AtomicBool::new(false),
            room: Event::new(),
        }
    }

    /// Posts a letter, or hands it back if the queue is full. A closed mailbox sends it home unserved.
    #[inline]
    pub(crate) fn post(
        &self,
        sender: Sender,
        letter: Letter<Parcel>,
    ) -> Result<(), Letter<Parcel>> {
        let posted = self.queues[sender as usize].push(letter);
        self.doorbell.ring_after_fence();
        // The push has a fence, so either this sees the close or the close counts the letter.
        if self.is_closed.load(Ordering::Relaxed) {
            self.return_all();
            return Ok(());
        }
        posted
    }

    /// Completes when there may be room again. Post once more after this, and only then wait.
    pub(crate) fn listen_for_room(&self) -> EventListener {
        let listener = self.room.listen();
        self.is_crowded.store(true, Ordering::Release);
        fence(Ordering::SeqCst);
        listener
    }

    /// Hands `admit` up to `most` letters from each queue. If there were any, which it returns, the
    /// caller must soon [`announce_room`](Self::announce_room).
    #[inline]
    pub(crate) fn collect(&self, most: usize, mut admit: impl FnMut(Letter<Parcel>)) -> bool {
        let mut any = false;
        for queue in &self.queues {
            for letter in std::iter::from_fn(|| queue.pop()).take(most) {
                admit(letter);
                any = true;
            }
        }
        any
    }

    /// Wakes every listener, since one that is never polled again must not keep room from the others.
    pub(crate) fn announce_room(&self) {
        fence(Ordering::SeqCst);
        if self.is_crowded.load(Ordering::Relaxed) && self.is_crowded.swap(false, Ordering::AcqRel)
        {
            self.room.notify(usize::MAX);
        }
    }

    pub(crate) fn depth(&self) -> usize {
        self.queues.iter().map(Ring::len).sum()
    }

    /// Sends every letter home unserved, now and from now on, and tells the core to stop.
    pub(crate) fn close(&self) {
        self.is_closed.store(true, Ordering::Release);
        self.doorbell.ring();
        self.return_all();
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Acquire)
    }

    #[cold]
    fn return_all(&self) {
        // A letter that is counted and not yet stored is a few instructions from being so.
        while self.depth() > 0 {
            if !self.collect(usize::MAX, send_home) {
                yield_now();
            }
        }
        self.announce_room();
    }
}

/// Runs the caller's waker, or the drops of an abandoned closure. A panic in those is not this
/// thread's.
#[inline]
pub(crate) fn send_home(letter: Letter<Parcel>) {
    let _ = catch_unwind(AssertUnwindSafe(|| drop(letter)));
}
