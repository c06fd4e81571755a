//! The loop of a core, the same on both backends: step, poll the tasks, and rest when idle.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

use futures_lite::future;

use super::Backend;
use super::reactor::Watchdog;
use super::tasks::Tasks;
use crate::raw::Doorbell;
use crate::shard::Patience;
use crate::worker::{Step, Worker};

/// How long an idle core polls before it offers its CPU to other threads or, if shared, sleeps.
const DEDICATED_POLLING: Patience = Patience { spins: 1000, yields: 0 };
const SHARED_POLLING: Patience = Patience { spins: 50, yields: 4 };

/// The longest that the reactor can oversleep. On a shared CPU an idle core with tasks wakes this often.
const DEDICATED_WATCHDOG: Duration = Duration::from_millis(5);
const SHARED_WATCHDOG: Duration = Duration::from_millis(20);

/// A borrower does not say when it lets go, so the core looks again after naps that grow to this.
const FIRST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(2);

pub(super) struct CoreLoop {
    pub(super) worker: Worker,
    pub(super) tasks: Tasks,
    pub(super) doorbell: Arc<Doorbell>,
    pub(super) backend: Backend,
    pub(super) is_dedicated: bool,
}

impl CoreLoop {
    pub(super) async fn run(mut self) {
        let unpark = super::thread::unparker();
        let (polling, watchdog_period) = if self.is_dedicated {
            (DEDICATED_POLLING, DEDICATED_WATCHDOG)
        } else {
            (SHARED_POLLING, SHARED_WATCHDOG)
        };
        let mut watchdog = None;
        let (mut patience, mut nap, mut ran_tasks) = (polling, FIRST_NAP, false);
        loop {
            let step = self.worker.step(Instant::now, ran_tasks);
            ran_tasks = self.tasks.poll();
            if step == Step::Stopped {
                return;
            }
            let is_busy = step == Step::Worked || ran_tasks;
            if self.needs_reactor() {
                if watchdog.is_none() {
                    watchdog = Some(Watchdog::start(watchdog_period).await);
                }
                if !is_busy || glommio::executor().need_preempt() {
                    future::yield_now().await;
                }
            } else {
                watchdog = None;
            }
            if is_busy {
                (patience, nap) = (polling, FIRST_NAP);
            } else if patience.wait() {
                continue;
            } else if self.is_dedicated {
                thread::yield_now();
                patience = Patience { spins: polling.spins / 8, ..polling };
            } else if step == Step::Blocked {
                self.sleep(&unpark, Some(nap), false).await;
                nap = LONGEST_NAP.min(nap * 2);
            } else {
                let due = self.worker.next_due();
                let until_due = due.map(|due| due.saturating_duration_since(Instant::now()));
                self.sleep(&unpark, until_due, true).await;
            }
        }
    }

    /// Only tasks can have timers or I/O in glommio's reactor.
    fn needs_reactor(&self) -> bool {
        self.backend == Backend::Glommio && !self.tasks.is_empty()
    }

    /// Sleeps in the reactor only if it must: that wakes more slowly, interrupts the process's other
    /// CPUs on the way in, and is charged as iowait.
    async fn sleep(&self, unpark: &Waker, longest: Option<Duration>, unless_closing: bool) {
        let may_sleep = |waker: &Waker| {
            self.doorbell.arm(waker);
            !(self.worker.has_news()
                || self.tasks.has_news()
                || unless_closing && self.worker.is_closing())
        };
        if self.needs_reactor() {
            let mut slept = false;
            let rung = future::poll_fn(|context| {
                let sleeps = !std::mem::replace(&mut slept, true) && may_sleep(context.waker());
                if sleeps { Poll::Pending } else { Poll::Ready(()) }
            });
            match longest {
                Some(longest) => future::or(rung, glommio::timer::sleep(longest)).await,
                None => rung.await,
            }
        } else if may_sleep(unpark) {
            longest.map_or_else(thread::park, thread::park_timeout);
        }
        self.doorbell.disarm();
    }
}
