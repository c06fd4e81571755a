//! A letter is dropped on one thread while its receipt is dropped, watched or redeemed on another.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use loom::cell::Cell;
use loom::thread::{self, JoinHandle};

use super::Tally;
use crate::raw::{Envelope, Receipt};

/// loom reports any two uses of the cell that are not ordered, and the drop is one.
#[derive(Default)]
struct Contents {
    trips: Cell<u32>,
    drops: Arc<Tally>,
}

impl Drop for Contents {
    fn drop(&mut self) {
        self.trips.set(0);
        self.drops.add();
    }
}

/// Has another thread count a trip and send the letter back.
fn send(envelope: Envelope<Contents>) -> (Receipt<Contents>, JoinHandle<()>) {
    let (letter, receipt) = envelope.seal();
    (receipt, thread::spawn(move || letter.trips.set(letter.trips.get() + 1)))
}

fn wait_for(mut receipt: Receipt<Contents>) -> Envelope<Contents> {
    loom::future::block_on(poll_fn(|context| {
        if receipt.is_back() {
            return Poll::Ready(());
        }
        receipt.watch(context.waker());
        // A letter that is on its way in has the watcher poll again at once.
        thread::yield_now();
        Poll::Pending
    }));
    receipt.redeem().ok().expect("the envelope is back")
}

#[test]
fn a_dropped_receipt_frees_the_contents_and_wakers_once() {
    for watches in 0..3 {
        loom::model(move || {
            let envelope = Envelope::<Contents>::default();
            let (drops, (wakes, waker)) = (envelope.drops.clone(), Tally::with_waker());
            let (mut receipt, core) = send(envelope);
            (0..watches).for_each(|_| receipt.watch(&waker));
            drop((receipt, waker));
            core.join().unwrap();
            assert_eq!((drops.count(), Arc::strong_count(&wakes)), (1, 1));
        });
    }
}

#[test]
fn an_early_redeem_fails_or_has_the_reply() {
    loom::model(|| {
        let (receipt, core) = send(Envelope::default());
        let early = receipt.redeem().inspect(|envelope| assert_eq!(envelope.trips.get(), 1));
        core.join().unwrap();
        assert!(early.or_else(Receipt::redeem).is_ok_and(|envelope| envelope.trips.get() == 1));
    });
}

#[test]
fn the_last_waker_is_woken_once() {
    loom::model(|| {
        let (mut receipt, core) = send(Envelope::default());
        let [(_, first), (wakes, last)] = [(); 2].map(|()| Tally::with_waker());
        receipt.watch(&first);
        receipt.watch(&last);
        core.join().unwrap();
        assert_eq!((wakes.count(), receipt.is_back()), (1, true));
    });
}

#[test]
fn an_envelope_leaves_again_as_soon_as_it_is_back() {
    super::check_within(3, || {
        let (receipt, first) = send(Envelope::default());
        let (receipt, second) = send(wait_for(receipt));
        assert_eq!(wait_for(receipt).trips.get(), 2);
        [first, second].into_iter().for_each(|core| core.join().unwrap());
    });
}
