//! How a caller waits for a flight: polling while a reply is likely soon, and then asleep.

use std::task::Poll;
use std::time::{Duration, Instant};

use futures_lite::future;

use super::Timer;
use crate::dispatch::{Flight, Progress, Route};
use crate::shard::{Patience, role};

/// A task on a core polls between the core's steps. That keeps the replying core from the cost of
/// a wake, which is more than that of a short batch.
const POLLS_ON_CORE: u32 = 64;

/// One call's way of waiting.
#[derive(Clone, Copy)]
pub(crate) struct Waiter<'a> {
    pub(crate) route: Route<'a>,
    pub(crate) timer: &'a Timer,
    pub(crate) timeout: Option<Duration>,
    pub(crate) is_blocking: bool,
}

impl Waiter<'_> {
    fn patience(&self) -> Patience {
        match (self.route.set.is_kept, self.is_blocking) {
            (true, true) => Patience { spins: 500, yields: 32 },
            (true, false) => Patience { spins: 150, yields: 0 },
            (false, true) => Patience { spins: 50, yields: 4 },
            (false, false) => Patience { spins: 0, yields: 0 },
        }
    }

    /// Advances a launched flight until it lands. Returns `false` if the timeout ran out first.
    pub(crate) async fn land(self, flight: &mut Flight) -> bool {
        let (mut patience, mut polls) = (self.patience(), 0);
        let (mut deadline, mut alarm) = (None, None);
        // A task whose flights never wait must still give way. It does so first, since a batch whose
        // run was dropped after landing would seem to have been run.
        if role::turn_is_over(0) {
            future::yield_now().await;
        }
        role::count_work(flight.len());
        future::poll_fn(|context| {
            loop {
                let yields = match flight.advance(self.route) {
                    Progress::Landed => return Poll::Ready(true),
                    Progress::Working => role::is_core(),
                    Progress::Waiting if role::is_core() && polls < POLLS_ON_CORE => {
                        polls += 1;
                        true
                    }
                    Progress::Waiting if !role::is_core() && patience.wait() => false,
                    Progress::Waiting => break,
                };
                if yields {
                    role::end_turn();
                    context.waker().wake_by_ref();
                    return Poll::Pending;
                }
            }
            let from_now = || self.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
            if let Some(deadline) = *deadline.get_or_insert_with(from_now) {
                if deadline <= Instant::now() {
                    return Poll::Ready(false);
                }
                alarm.replace(self.timer.wake_at(deadline, context.waker()));
            }
            flight.watch(self.route, context);
            Poll::Pending
        })
        .await
    }
}

/// Lets the core serve its mailbox if this task has done many operations without waiting.
#[inline(always)]
pub(crate) async fn end_turn(operations: usize) {
    if role::turn_is_over(operations) {
        future::yield_now().await;
    }
}
