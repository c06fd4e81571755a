//! A latch that is shared, kept or handed over, and a closure that is lent.

use std::sync::Arc;

use loom::cell::Cell;
use loom::thread;

use super::Tally;
use crate::raw::sync::{AtomicBool, Ordering::Relaxed};
use crate::raw::{Argument, Latch, Loan, ThreadToken};

/// loom reports any two uses of the cell that are not ordered.
type Counter = Latch<Cell<usize>>;

/// Counts under the latch if it can be had, and says whether it could.
fn try_count(latch: &Counter) -> bool {
    latch.try_hold().map(|count| count.set(count.get() + 1)).is_some()
}

fn total(latch: &Counter) -> Option<usize> {
    latch.try_hold().map(|count| count.get())
}

#[test]
fn a_shared_latch_has_one_holder_at_a_time() {
    loom::model(|| {
        let latch = Arc::new(Counter::new(Cell::new(0), None));
        let borrowers = [latch.clone(), latch.clone()];
        let borrowers = borrowers.map(|latch| thread::spawn(move || try_count(&latch)));
        let mut holds = usize::from(try_count(&latch));
        holds += borrowers.map(|other| usize::from(other.join().unwrap())).iter().sum::<usize>();
        assert!(holds > 0);
        assert_eq!(total(&latch), Some(holds));
    });
}

#[test]
fn a_kept_latch_is_always_there_for_its_keeper_alone() {
    loom::model(|| {
        let latch = Arc::new(Counter::new(Cell::new(0), Some(ThreadToken::current())));
        let theirs = latch.clone();
        let stranger = thread::spawn(move || {
            let before_it_has_a_token = try_count(&theirs);
            ThreadToken::current();
            before_it_has_a_token || try_count(&theirs)
        });
        assert!(try_count(&latch) && try_count(&latch));
        assert!(!stranger.join().unwrap());
    });
}

#[test]
fn a_latch_that_is_handed_over_takes_its_writes_along() {
    for is_kept in [true, false] {
        loom::model(move || {
            let latch = Arc::new(Counter::new(Cell::new(0), None));
            let new_owner = is_kept.then(ThreadToken::current);
            let (theirs, (kept, is_old_owners)) = (latch.clone(), loom::sync::mpsc::channel());
            let old_owner = thread::spawn(move || {
                theirs.try_hold().unwrap().leave_to(Some(ThreadToken::current()));
                kept.send(()).unwrap();
                let mut count = theirs.try_hold().unwrap();
                count.set(10);
                count.leave_to(new_owner);
                drop(count);
                try_count(&theirs)
            });
            is_old_owners.recv().unwrap();
            let is_early = try_count(&latch);
            let has_returned = old_owner.join().unwrap();
            assert!(!(is_kept && has_returned));
            assert_eq!(total(&latch), Some(10 + usize::from(is_early) + usize::from(has_returned)));
        });
    }
}

struct Number;

impl Argument for Number {
    type For<'a> = usize;
}

#[test]
fn a_lent_closure_runs_wholly_within_its_scope_or_not_at_all() {
    loom::model(|| {
        let (loan, calls) = (Arc::new(Loan::<Number>::default()), Tally::default());
        let (has_left, mut sum) = (AtomicBool::new(false), 0);
        let mut closure = |number| {
            calls.add();
            // Read by a swap, which cannot be stale and lets the lender run first.
            assert!(!has_left.swap(false, Relaxed));
            sum += number;
        };
        let theirs = loan.clone();
        let core = loan.lend(&mut closure, || thread::spawn(move || theirs.call(7)));
        has_left.store(true, Relaxed);
        core.join().unwrap();
        assert_eq!(sum, 7 * calls.count());
    });
}
