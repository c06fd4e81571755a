//! Users' tasks on a core.
//!
//! The core's loop polls them itself, on either backend. A wake from another thread so rings the
//! core's doorbell, instead of taking glommio's global lock and waiting for its next preemption.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::{fmt, thread};

use futures_channel::oneshot;
use futures_lite::future::{self, BoxedLocal};
use futures_lite::{FutureExt, StreamExt};
use futures_util::stream::FuturesUnordered;

use crate::raw::Doorbell;
use crate::raw::sync::unpoisoned;
use crate::shard::role;
use crate::types::limits::MAX_TASKS_PER_CORE;
use crate::types::{Error, Result};

type Start = Box<dyn FnOnce() -> BoxedLocal<()> + Send>;

/// Where other threads leave tasks for a core, and what wakes the core for a task.
pub(crate) struct Spawner {
    /// Missing once the core has stopped.
    arrivals: Mutex<Option<Vec<Start>>>,
    has_arrivals: AtomicBool,
    has_news: AtomicBool,
    unfinished: AtomicUsize,
    doorbell: Arc<Doorbell>,
}

impl Spawner {
    pub(crate) fn new(doorbell: Arc<Doorbell>) -> Self {
        let (has_arrivals, has_news, unfinished) = Default::default();
        Self {
            arrivals: Mutex::new(Some(Vec::new())),
            has_arrivals,
            has_news,
            unfinished,
            doorbell,
        }
    }

    pub(crate) fn spawn<Fut>(
        &self,
        start: impl FnOnce() -> Fut + Send + 'static,
    ) -> Result<Task<Fut::Output>>
    where
        Fut: Future<Output: Send + 'static> + 'static,
    {
        let (sender, result) = oneshot::channel();
        let mut arrivals = unpoisoned(self.arrivals.lock());
        let queue = arrivals.as_mut().ok_or(Error::Closed)?;
        if self.unfinished.load(Ordering::Relaxed) >= MAX_TASKS_PER_CORE {
            return Err(Error::Full);
        }
        self.unfinished.fetch_add(1, Ordering::Relaxed);
        queue.push(Box::new(move || {
            let run = AssertUnwindSafe(async move { start().await }).catch_unwind();
            Box::pin(async move { drop(sender.send(run.await)) })
        }));
        drop(arrivals);
        self.has_arrivals.store(true, Ordering::Release);
        self.ring();
        Ok(Task(result))
    }

    fn ring(&self) {
        self.has_news.store(true, Ordering::Release);
        self.doorbell.ring();
    }
}

impl Wake for Spawner {
    fn wake(self: Arc<Self>) {
        self.ring();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.ring();
    }
}

/// The tasks of one core, on its thread.
pub(super) struct Tasks {
    running: FuturesUnordered<BoxedLocal<()>>,
    spawner: Arc<Spawner>,
    waker: Waker,
}

impl Tasks {
    pub(super) fn new(spawner: Arc<Spawner>) -> Self {
        Self { running: FuturesUnordered::new(), waker: spawner.clone().into(), spawner }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    #[inline]
    pub(super) fn has_news(&self) -> bool {
        self.spawner.has_news.load(Ordering::Relaxed)
    }

    /// Polls some of the tasks that are ready. Returns whether there were any.
    #[inline]
    pub(super) fn poll(&mut self) -> bool {
        let Spawner { arrivals, has_arrivals, has_news, unfinished, .. } = &*self.spawner;
        if !(self.has_news() && has_news.swap(false, Ordering::AcqRel)) {
            return false;
        }
        if has_arrivals.load(Ordering::Relaxed) && has_arrivals.swap(false, Ordering::AcqRel) {
            let arrived = unpoisoned(arrivals.lock()).replace(Vec::new());
            self.running.extend(arrived.into_iter().flatten().map(|start| start()));
        }
        // A task catches its own panics, but not one in the drop of its future or its result.
        let mut context = Context::from_waker(&self.waker);
        let polled = catch_unwind(AssertUnwindSafe(|| self.running.poll_next(&mut context)));
        if !matches!(polled, Ok(Poll::Pending | Poll::Ready(None))) {
            unfinished.fetch_sub(1, Ordering::Relaxed);
            self.spawner.ring();
        }
        true
    }
}

impl Drop for Tasks {
    fn drop(&mut self) {
        let never_started = unpoisoned(self.spawner.arrivals.lock()).take();
        let cancelled = (never_started, std::mem::take(&mut self.running));
        let _ = catch_unwind(AssertUnwindSafe(|| drop(cancelled)));
    }
}

/// A task on a core. Await it or [`join`](Self::join) it for its result; dropped, it runs on.
///
/// If the task panics, the panic is resumed in whoever waits for it.
pub struct Task<R>(oneshot::Receiver<thread::Result<R>>);

impl<R> Task<R> {
    /// Blocks until the task has finished.
    pub fn join(self) -> Result<R> {
        role::check_call(true)?;
        future::block_on(self)
    }
}

impl<R> Future for Task<R> {
    type Output = Result<R>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<R>> {
        role::check_call(false)?;
        self.0.poll(context).map(|ended| {
            Ok(ended
                .map_err(|_| Error::TaskCancelled)?
                .unwrap_or_else(|panic| resume_unwind(panic)))
        })
    }
}

impl<R> fmt::Debug for Task<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").finish_non_exhaustive()
    }
}
