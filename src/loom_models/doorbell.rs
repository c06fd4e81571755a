//! A core goes to sleep while producers publish work and ring.

use std::sync::Arc;

use loom::thread::{self, JoinHandle};

use super::Tally;
use crate::raw::Doorbell;
use crate::raw::sync::{AtomicBool, Ordering::Relaxed};

/// Work is published with no ordering of its own, so the bell has to give it all.
#[derive(Default)]
struct Core {
    doorbell: Doorbell,
    work: [AtomicBool; 2],
}

impl Core {
    fn produce(self: &Arc<Self>, piece: usize) -> JoinHandle<()> {
        let core = self.clone();
        thread::spawn(move || {
            core.work[piece].store(true, Relaxed);
            core.doorbell.ring();
        })
    }

    /// Arms the bell and takes the last look. Returns the wake-ups and the pieces of work seen.
    fn lie_down(&self) -> (Arc<Tally>, usize) {
        let (wakes, waker) = Tally::with_waker();
        self.doorbell.arm(&waker);
        (wakes, self.work.iter().filter(|piece| piece.load(Relaxed)).count())
    }
}

#[test]
fn a_sleeper_sees_all_work_or_is_woken_once() {
    super::check_within(4, || {
        let core = Arc::new(Core::default());
        let producers = [0, 1].map(|piece| core.produce(piece));
        let (wakes, seen) = core.lie_down();
        producers.into_iter().for_each(|producer| producer.join().unwrap());
        assert!(wakes.count() == 1 || (wakes.count(), seen) == (0, 2));
    });
}

#[test]
fn a_ring_for_one_sleep_does_not_silence_the_next() {
    super::check_within(3, || {
        let core = Arc::new(Core::default());
        let producers = [0, 1].map(|piece| core.produce(piece));
        core.lie_down();
        core.doorbell.disarm();
        let (wakes, seen) = core.lie_down();
        producers.into_iter().for_each(|producer| producer.join().unwrap());
        assert!(wakes.count() == 1 || seen == 2);
    });
}
