//! Users' tasks on a core.
//!
//! The core's loop polls them itself, on either backend. A wake from another thread so rings the
//! core's doorbell, instead of taking glommio's global lock and waiting for its next preemption.

use std::cell::Cell;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::{fmt, thread};

use futures_channel::oneshot;
use futures_lite::FutureExt;
use futures_lite::future::{self, BoxedLocal};

use crate::raw::Doorbell;
use crate::raw::sync::unpoisoned;
use crate::shard::role;
use crate::types::limits::MAX_TASKS_PER_CORE;
use crate::types::{Error, Result};

/// The most tasks that are polled between two looks at the mailbox.
const ROUND_TASKS: usize = 4;

/// What other threads have for a core's tasks.
enum News {
    Start(Box<dyn FnOnce() -> BoxedLocal<()> + Send>),
    /// The task in this place has been woken.
    Woken(usize),
}

/// Where other threads leave tasks for a core, and what wakes the core for a task.
pub(crate) struct Spawner {
    /// Missing once the core has stopped. A task is in it at most once.
    news: Mutex<Option<Vec<News>>>,
    has_news: AtomicBool,
    unfinished: AtomicUsize,
    doorbell: Arc<Doorbell>,
}

impl Spawner {
    pub(crate) fn new(doorbell: Arc<Doorbell>) -> Self {
        let (has_news, unfinished) = Default::default();
        Self { news: Mutex::new(Some(Vec::new())), has_news, unfinished, doorbell }
    }

    pub(crate) fn spawn<Fut>(
        &self,
        start: impl FnOnce() -> Fut + Send + 'static,
    ) -> Result<Task<Fut::Output>>
    where
        Fut: Future<Output: Send + 'static> + 'static,
    {
        let within = |tasks| (tasks < MAX_TASKS_PER_CORE).then_some(tasks + 1);
        self.unfinished
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, within)
            .map_err(|_| Error::Full)?;
        let (sender, result) = oneshot::channel();
        let is_taken = self.tell(News::Start(Box::new(move || {
            let run = AssertUnwindSafe(async move { start().await }).catch_unwind();
            Box::pin(async move { drop(sender.send(run.await)) })
        })));
        if is_taken { Ok(Task(result)) } else { Err(Error::Closed) }
    }

    /// Returns `false` if the core has stopped.
    fn tell(&self, news: News) -> bool {
        let mut queue = unpoisoned(self.news.lock());
        let Some(open) = queue.as_mut() else { return false };
        open.push(news);
        self.has_news.store(true, Ordering::Relaxed);
        drop(queue);
        self.doorbell.ring();
        true
    }
}

/// The waker of one task.
struct Bell {
    place: usize,
    is_rung: AtomicBool,
    spawner: Arc<Spawner>,
}

thread_local! {
    /// The bell of the task that is being polled, until that task rings it.
    static POLLED: Cell<*const Bell> = const { Cell::new(std::ptr::null()) };
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    /// A task that only gives way, as the store's calls do all the time, touches nothing shared.
    fn wake_by_ref(self: &Arc<Self>) {
        if POLLED.get() == Arc::as_ptr(self) {
            POLLED.set(std::ptr::null());
        } else if !self.is_rung.swap(true, Ordering::AcqRel) {
            self.spawner.tell(News::Woken(self.place));
        }
    }
}

struct Running {
    future: BoxedLocal<()>,
    bell: Arc<Bell>,
    waker: Waker,
    is_ready: bool,
}

/// The tasks of one core, on its thread.
pub(super) struct Tasks {
    /// A late wake of a task that has ended only has the next one in its place polled for nothing.
    places: Vec<Option<Running>>,
    vacant: Vec<usize>,
    ready: VecDeque<usize>,
    /// Swapped with the spawner's, so that neither is allocated again.
    news: Vec<News>,
    spawner: Arc<Spawner>,
}

impl Tasks {
    pub(super) fn new(spawner: Arc<Spawner>) -> Self {
        let (places, vacant, ready, news) = Default::default();
        Self { places, vacant, ready, news, spawner }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.places.len() == self.vacant.len()
    }

    #[inline]
    pub(super) fn has_news(&self) -> bool {
        !self.ready.is_empty() || self.spawner.has_news.load(Ordering::Relaxed)
    }

    /// Polls some of the tasks that are ready. Returns whether there were any.
    #[inline]
    pub(super) fn poll(&mut self) -> bool {
        if self.spawner.has_news.load(Ordering::Relaxed) {
            self.take_news();
        }
        let round = self.ready.len().min(ROUND_TASKS);
        (0..round).for_each(|_| self.poll_next());
        round > 0
    }

    fn take_news(&mut self) {
        let mut news = std::mem::take(&mut self.news);
        if let Some(arrived) = unpoisoned(self.spawner.news.lock()).as_mut() {
            self.spawner.has_news.store(false, Ordering::Relaxed);
            std::mem::swap(arrived, &mut news);
        }
        for news in news.drain(..) {
            let place = match news {
                News::Start(start) => self.add(start()),
                News::Woken(place) => place,
            };
            if let Some(task) = &mut self.places[place] {
                task.bell.is_rung.swap(false, Ordering::AcqRel);
                self.ready.extend((!std::mem::replace(&mut task.is_ready, true)).then_some(place));
            }
        }
        self.news = news;
    }

    fn add(&mut self, future: BoxedLocal<()>) -> usize {
        let place = self.vacant.pop().unwrap_or(self.places.len());
        self.places.resize_with(self.places.len().max(place + 1), || None);
        let bell = Arc::new(Bell { place, is_rung: false.into(), spawner: self.spawner.clone() });
        self.places[place] =
            Some(Running { future, waker: bell.clone().into(), bell, is_ready: false });
        place
    }

    fn poll_next(&mut self) {
        let Some(place) = self.ready.pop_front() else { return };
        let Some(task) = &mut self.places[place] else { return };
        POLLED.set(Arc::as_ptr(&task.bell));
        // A task catches its own panics, but not one in the drop of its future or its result.
        let mut context = Context::from_waker(&task.waker);
        let polled = catch_unwind(AssertUnwindSafe(|| task.future.poll(&mut context)));
        task.is_ready = POLLED.replace(std::ptr::null()).is_null();
        if matches!(polled, Ok(Poll::Pending)) {
            self.ready.extend(task.is_ready.then_some(place));
        } else {
            drop_quietly(self.places[place].take());
            self.vacant.push(place);
            self.spawner.unfinished.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

/// Drops what a user made, and survives a panic in that.
fn drop_quietly<T>(value: T) {
    let _ = catch_unwind(AssertUnwindSafe(|| drop(value)));
}

impl Drop for Tasks {
    fn drop(&mut self) {
        let never_started = unpoisoned(self.spawner.news.lock()).take();
        never_started.into_iter().flatten().for_each(drop_quietly);
        self.places.drain(..).for_each(drop_quietly);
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
