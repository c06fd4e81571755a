//! loom's checks of the races inside a step. They run the real code on loom's primitives:
//!
//! ```sh
//! RUSTFLAGS="--cfg coreshard_loom" cargo test --release --no-default-features --lib \
//!     --target-dir target/loom loom
//! ```

mod borrowing;
mod direct_read;
mod doorbell;
mod envelope;
mod mailbox;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Wake, Waker};

/// Tries the schedules with up to `preemptions` forced switches, or as many as
/// `LOOM_MAX_PREEMPTIONS` says.
fn check_within(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound.get_or_insert(preemptions);
    checker.max_branches = 10_000;
    checker.check(model);
}

/// Counts events out of loom's sight, so that counting orders nothing. It serves as a waker too.
#[derive(Default)]
struct Tally(AtomicUsize);

impl Tally {
    fn with_waker() -> (Arc<Self>, Waker) {
        let tally = Arc::new(Self::default());
        (tally.clone(), tally.into())
    }

    fn add(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    fn count(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

impl Wake for Tally {
    fn wake(self: Arc<Self>) {
        self.add();
    }
}
