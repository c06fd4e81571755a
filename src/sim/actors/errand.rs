//! A task's way to its table: the thread that it runs on, and a flight with all that can befall one.

use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::task::Context;

use crate::dispatch::{Flight, Progress, Route, WhenFull};
use crate::routing::Key;
use crate::shard::{Atlas, Kind, OwnedJob, Site};
use crate::sim::checks::{Check, ensure};
use crate::sim::subject::Subject;
use crate::sim::world::{Seat, Sleep, World};
use crate::types::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Landed,
    TimedOut,
    /// Dropped like a future, with no answers.
    Abandoned,
}

/// Where a job leaves its result.
pub(super) type Slot<T> = Arc<Mutex<Option<T>>>;

pub(super) struct Errand {
    pub(super) table: Rc<Subject>,
    pub(super) flight: Flight,
    pub(super) seat: Rc<Seat>,
    when_full: WhenFull,
    has_timed_out: bool,
    /// The core that the task ran on has stopped.
    is_cancelled: bool,
    sleep: Arc<Sleep>,
    /// The newest at the flight's last step, which its next may still see.
    atlas: Arc<Atlas>,
}

impl Errand {
    pub(super) fn new(world: &mut World, table: Rc<Subject>, last: Option<Self>) -> Self {
        let mut flight = last.map(|last| last.flight).unwrap_or_default();
        flight.clear();
        Self {
            flight,
            seat: world.any_seat(),
            when_full: if world.dice.one_in(8) { WhenFull::Fail } else { WhenFull::Wait },
            has_timed_out: false,
            is_cancelled: false,
            sleep: Arc::default(),
            atlas: table.set.atlas(),
            table,
        }
    }

    pub(super) fn can_run(&self) -> bool {
        !self.sleep.is_asleep() || self.seat.has_stopped.get()
    }

    pub(super) fn take_seat(&mut self, world: &mut World) {
        if self.seat.has_stopped.get() {
            (self.seat, self.is_cancelled) = (world.outside_seat(), self.flight.is_flying());
        }
        self.seat.take();
    }

    pub(super) fn route(&self) -> Route<'_> {
        Route { dispatcher: &self.seat.dispatcher, set: &self.table.set }
    }

    fn parts(&mut self) -> (&mut Flight, Route<'_>) {
        (&mut self.flight, Route { dispatcher: &self.seat.dispatcher, set: &self.table.set })
    }

    /// Runs a job on this thread if it can, and otherwise launches it and gives `None`.
    pub(super) fn visit(
        &mut self,
        world: &mut World,
        key: (Kind, Key<'_>),
        job: impl FnOnce(Site<'_>) -> Result<()> + Send + 'static,
    ) -> Option<Result<()>> {
        let (atlas, route) = (self.table.some_atlas(world), self.route());
        match route.run_here(&atlas, route.set.schema.layout, key, job) {
            Ok(ran) => {
                world.note("job run here", ());
                Some(ran.unwrap_or_else(|refusal| Err(route.dispatcher.explain(refusal))))
            }
            Err(job) => {
                self.flight.push_job(key, OwnedJob::boxed(job)).expect("room for a job");
                self.launch();
                None
            }
        }
    }

    pub(super) fn launch(&mut self) {
        let (stages, when_full) = (self.table.stages, self.when_full);
        (self.atlas, self.has_timed_out) = (self.table.set.atlas(), false);
        let (flight, route) = self.parts();
        flight.launch(route, stages, when_full);
    }

    /// Takes one step of the flight, and says how it ended if it has.
    pub(super) fn fly(&mut self, world: &mut World) -> Option<Ending> {
        let gives_up = !world.is_calm && world.doubts_left > 0 && world.dice.one_in(50);
        if !std::mem::take(&mut self.is_cancelled) && !gives_up {
            return self.advance(world).then_some(Ending::Landed);
        }
        world.doubts_left = world.doubts_left.saturating_sub(1);
        self.sleep.set(false);
        self.has_timed_out = gives_up && world.dice.one_in(2);
        world.note(if self.has_timed_out { "timeout" } else { "abandoned" }, self.flight.len());
        if self.has_timed_out {
            self.flight.time_out();
            return Some(Ending::TimedOut);
        }
        if world.dice.one_in(2) {
            self.flight.clear()
        } else {
            self.flight = Flight::default()
        }
        Some(Ending::Abandoned)
    }

    fn advance(&mut self, world: &mut World) -> bool {
        if self.sleep.is_asleep() {
            return false;
        }
        let before = std::mem::replace(&mut self.atlas, self.table.set.atlas());
        if !world.is_calm && !Arc::ptr_eq(&before, &self.atlas) && world.dice.one_in(2) {
            world.note("late lens", before.map.version);
            self.table.set.delay_lens(before);
        }
        let sleep = self.sleep.clone();
        let (flight, route) = self.parts();
        let progress = flight.advance(route);
        // A step that needed no lens must not leave a late one for the next table to find.
        route.set.with_lens(|_| ());
        world.note("advance", progress as u8);
        if progress == Progress::Waiting && world.dice.one_in(2) {
            sleep.set(true);
            flight.watch(route, &mut Context::from_waker(&sleep.into()));
        }
        progress == Progress::Landed
    }

    /// Checks that something has happened which explains an error.
    pub(super) fn excuse(&self, world: &mut World, error: &Error) {
        let (has_cause, event) = match error {
            Error::Timeout(_) => (self.has_timed_out, "unanswered"),
            Error::Full => (self.when_full == WhenFull::Fail, "mailbox full"),
            Error::TableDropped => (self.table.set.is_gone(), "call on dropped table"),
            _ => (*error == Error::Closed && world.catalog.is_closed(), "call on closed store"),
        };
        ensure!(has_cause, Check::Errors, "{}: {error:?} has no cause", self.table.name());
        world.note(event, ());
    }
}
