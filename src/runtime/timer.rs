//! Wakes calls whose timeouts run out, on any runtime. Its thread starts with the first that waits.
//!
//! The cores cannot do this, since a stalled core is the usual reason for a timeout.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex};
use std::task::Waker;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use crate::raw::sync::unpoisoned;

#[derive(Default)]
pub(crate) struct Timer(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    alarms: BTreeMap<(Instant, u64), Waker>,
    alarms_set: u64,
    /// When the thread will look next, unless it is told to look sooner.
    next_look: Option<Instant>,
    thread: Option<JoinHandle<()>>,
    is_stopped: bool,
}

/// Cancels its wake-up when dropped.
pub(super) struct Alarm<'a>(&'a Shared, (Instant, u64));

impl Timer {
    pub(super) fn wake_at(&self, deadline: Instant, waker: &Waker) -> Alarm<'_> {
        let mut state = unpoisoned(self.0.state.lock());
        if state.thread.is_none() && !state.is_stopped {
            let shared = self.0.clone();
            let builder = thread::Builder::new().name("coreshard-timer".into());
            state.thread = builder.spawn(move || shared.run()).ok();
        }
        state.alarms_set += 1;
        let (key, has_thread) = ((deadline, state.alarms_set), state.thread.is_some());
        state.alarms.insert(key, waker.clone());
        if state.next_look.is_none_or(|look| deadline < look) {
            state.next_look = Some(deadline);
            self.0.changed.notify_one();
        }
        drop(state);
        // With no thread to wake it, the caller has to watch the clock itself.
        if !has_thread {
            waker.wake_by_ref();
        }
        Alarm(&self.0, key)
    }

    /// Tells the thread to end, and returns it to be joined.
    pub(crate) fn stop(&self) -> Option<JoinHandle<()>> {
        let mut state = unpoisoned(self.0.state.lock());
        state.is_stopped = true;
        self.0.changed.notify_one();
        state.thread.take()
    }
}

impl Shared {
    fn run(&self) {
        let mut state = unpoisoned(self.state.lock());
        loop {
            let now = Instant::now();
            let is_stopped = state.is_stopped;
            if let Some(alarm) =
                state.alarms.first_entry().filter(|alarm| is_stopped || alarm.key().0 <= now)
            {
                let waker = alarm.remove();
                drop(state);
                waker.wake();
                state = unpoisoned(self.state.lock());
                continue;
            }
            if is_stopped {
                return;
            }
            let first = state.alarms.keys().next().map(|&(deadline, _)| deadline);
            state.next_look = first.or(state.next_look.filter(|&look| look > now));
            state = match state.next_look {
                Some(look) => unpoisoned(self.changed.wait_timeout(state, look - now)).0,
                None => unpoisoned(self.changed.wait(state)),
            };
        }
    }
}

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        let waker = unpoisoned(self.0.state.lock()).alarms.remove(&self.1);
        drop(waker);
    }
}
