//! A glommio executor whose reactor cannot oversleep.
//!
//! If its preemption timer runs out just before it turns to its tasks, which happens whenever the
//! thread loses its CPU there, glommio 0.12 takes that for having nothing to run. It then sleeps until
//! its next timer, or for ever. So preemption is off until there is sure to be a next timer.

use std::panic::catch_unwind;
use std::time::Duration;

use futures_lite::future;
use glommio::timer::{Timer, sleep};
use glommio::{Latency, LocalExecutor, LocalExecutorBuilder, Placement, Shares};

/// The least that glommio takes. It counts against the limit on locked memory.
const IO_MEMORY_BYTES: usize = 64 << 10;
/// How often a core that does not sleep looks at the timers of its tasks. It is well over what a pass
/// of the reactor takes on a slow machine, or the tasks would never get their turn.
const REACTOR_PERIOD: Duration = Duration::from_millis(10);
const NO_PREEMPTION: Duration = Duration::from_secs(24 * 3600);

/// The reactor can oversleep again before the watchdog has run and renewed its timer. So it has this
/// many more, each twice as long as the last.
const BACKSTOPS: usize = 16;

pub(super) struct Executor(LocalExecutor);

impl Executor {
    /// An executor on this thread, or the reason why there can be none.
    pub(super) fn new() -> Result<Self, String> {
        // The thread is pinned already. glommio's own placement would read all of sysfs again.
        let make = || {
            LocalExecutorBuilder::new(Placement::Unbound)
                .io_memory(IO_MEMORY_BYTES)
                .preempt_timer(NO_PREEMPTION)
                .make()
        };
        let made = catch_unwind(make).map_err(|_| "it panicked while starting")?;
        made.map(Self).map_err(|refusal| refusal.to_string())
    }

    /// Runs a core's loop, which must have a [`Watchdog`] whenever it yields.
    pub(super) fn run(&self, core_loop: impl Future<Output = ()> + 'static) {
        self.0.run(async {
            let latency = Latency::Matters(REACTOR_PERIOD);
            let queue =
                glommio::executor().create_task_queue(Shares::default(), latency, "coreshard");
            glommio::spawn_local_into(core_loop, queue)
                .expect("the queue has just been made")
                .await;
        });
    }
}

/// Bounds the reactor's sleep until it is dropped.
pub(super) struct Watchdog(
    #[expect(dead_code, reason = "dropping it cancels the task")] glommio::Task<()>,
);

impl Watchdog {
    pub(super) async fn start(period: Duration) -> Self {
        let task = glommio::spawn_local(async move {
            loop {
                let mut backstops =
                    std::array::from_fn::<_, BACKSTOPS, _>(|n| Timer::new(period * (2 << n)));
                for backstop in &mut backstops {
                    future::poll_once(backstop).await;
                }
                sleep(period).await;
            }
        });
        // The queue's preemption starts with the reactor's next pass.
        sleep(Duration::from_micros(10)).await;
        Self(task)
    }
}
