//! A group of operations on one table, from the first that is added to the last reply.

use std::cell::RefCell;
use std::pin::Pin;
use std::task::Context;
use std::thread::LocalKey;

use event_listener::EventListener;

use super::Route;
use super::lane::Lane;
use super::sweep::Sweep;
use crate::message::{Parcel, Stages};
use crate::routing::Key;
use crate::shard::{Atlas, Home, JobBox, Kind, Op};
use crate::types::{Bug, CoreId, Error, Outcome, Refusal, Reusable, Shelf};

fn home_of(atlas: &Atlas, core: CoreId) -> Option<&Home> {
    atlas.roster.get(core).map(|home| &**home)
}

/// What a flight does about a full mailbox.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum WhenFull {
    #[default]
    Wait,
    Fail,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Phase {
    #[default]
    Filling,
    Flying,
    Landed,
}

/// Where a flight stands after a step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Progress {
    /// This thread has more to do.
    Working,
    /// The rest is up to other threads.
    Waiting,
    Landed,
}

#[derive(Default)]
pub(crate) struct Flight {
    /// All the operations, in the caller's order.
    pub(super) own: Parcel,
    pub(super) phase: Phase,
    pub(super) has_reads: bool,
    pub(super) has_writes: bool,
    /// Some operations need another sweep.
    pub(super) has_strays: bool,
    when_full: WhenFull,
    /// By core.
    pub(super) lanes: Vec<Lane>,
    /// The cores whose lanes are not empty.
    pub(super) active: Vec<CoreId>,
    /// Why entries that are pending after landing were not served.
    pub(super) stop: Option<Error>,
    room: Option<EventListener>,
    pub(super) sweep: Sweep,
}

impl Flight {
    /// Adds an operation, and returns its position. After a launch it starts a new group.
    #[inline(always)]
    pub(crate) fn push(&mut self, op: Op<'_>) -> Result<usize, Refusal> {
        self.filling();
        *if op.kind.is_read() { &mut self.has_reads } else { &mut self.has_writes } = true;
        self.own.push(op)
    }

    pub(crate) fn push_job(&mut self, key: (Kind, Key<'_>), job: JobBox) -> Result<usize, Refusal> {
        self.filling();
        self.has_writes = true;
        self.own.push_job(key, job)
    }

    /// Sends the reads of this group to the writers, because direct reads have been tried.
    pub(crate) fn avoid_direct_reads(&mut self) {
        self.sweep.restart(true);
    }

    #[inline(always)]
    fn filling(&mut self) {
        if self.phase != Phase::Filling {
            self.clear();
        }
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.own.entries.len()
    }

    /// The operations that have been pushed and not launched, and the bytes of their keys and values.
    #[inline(always)]
    pub(crate) fn unlaunched(&self) -> (usize, usize) {
        if self.phase == Phase::Filling { (self.len(), self.own.input.len()) } else { (0, 0) }
    }

    pub(crate) fn is_flying(&self) -> bool {
        self.phase == Phase::Flying
    }

    /// Forgets all operations. Those that are with a core may still be applied.
    #[inline(never)]
    pub(crate) fn clear(&mut self) {
        self.active.drain(..).for_each(|core| self.lanes[core.index()].clear());
        self.own.clear();
        (self.phase, self.has_reads, self.has_writes, self.has_strays) = Default::default();
        (self.stop, self.room) = (None, None);
        self.sweep.restart(false);
    }

    /// Closes the group. [`advance`](Self::advance) then does the work.
    #[inline]
    pub(crate) fn launch(
        &mut self,
        route: Route<'_>,
        stages: &'static Stages,
        when_full: WhenFull,
    ) {
        if self.phase == Phase::Landed {
            self.clear();
        }
        (self.phase, self.when_full) = (Phase::Flying, when_full);
        (self.own.table, self.own.stages) = (route.set.id, Some(stages));
    }

    /// Does at most one window of operations, and never waits for mail.
    pub(crate) fn advance(&mut self, route: Route<'_>) -> Progress {
        let has_unposted = |core: &CoreId| self.lanes[core.index()].is_queued();
        if self.own.remaining() > 0 || self.active.iter().any(has_unposted) {
            route.set.with_lens(|lens| {
                if self.own.remaining() > 0 {
                    self.sweep_window(route, lens);
                }
                if self.own.remaining() == 0 {
                    self.mail(route, lens);
                }
            });
            if self.own.remaining() > 0 {
                return Progress::Working;
            }
        }
        self.collect(route);
        if !self.active.is_empty() {
            return Progress::Waiting;
        }
        if std::mem::take(&mut self.has_strays)
            && self.stop.is_none()
            && !Bug::FlightGivesUp.is_planted()
        {
            self.own.next = 0;
            self.sweep.restart(true);
            if route.set.is_gone() {
                self.own.refuse_rest(Refusal::Gone);
            }
            return Progress::Working;
        }
        self.phase = Phase::Landed;
        Progress::Landed
    }

    /// Posts each message that has not been posted, if there is room.
    #[inline]
    pub(super) fn mail(&mut self, route: Route<'_>, atlas: &Atlas) {
        for &core in &self.active {
            let lane = &mut self.lanes[core.index()];
            lane.mail(&self.own, home_of(atlas, core), route.dispatcher.sender());
            if lane.is_queued() && self.when_full == WhenFull::Fail {
                lane.withdraw();
                self.stop = Some(Error::Full);
            }
        }
    }

    /// Takes the replies of the messages that are back.
    #[inline]
    fn collect(&mut self, route: Route<'_>) {
        self.active.retain(|&core| {
            let collected = self.lanes[core.index()].collect(&mut self.own);
            if collected == Some(false) {
                self.has_strays = true;
                self.stop =
                    self.stop.take().or_else(|| has_died(route, core).then_some(Error::Closed));
            }
            collected.is_none()
        });
    }

    /// Has the task woken when a waiting flight can advance.
    pub(crate) fn watch(
        &mut self,
        Route { dispatcher, set }: Route<'_>,
        context: &mut Context<'_>,
    ) {
        self.room = None;
        for &core in &self.active {
            let lane = &mut self.lanes[core.index()];
            if lane.is_queued() && self.room.is_none() {
                let atlas = set.atlas();
                let home = home_of(&atlas, core);
                let room = home.map(|home| home.mailbox.listen_for_room());
                lane.mail(&self.own, home, dispatcher.sender());
                self.room = room.filter(|_| lane.is_queued());
                if self.room.as_mut().is_some_and(|room| Pin::new(room).poll(context).is_ready()) {
                    context.waker().wake_by_ref();
                }
            }
            lane.watch(context.waker());
        }
    }

    /// Lands a waiting flight without the replies that are missing.
    #[cold]
    pub(crate) fn time_out(&mut self) {
        for core in self.active.drain(..) {
            let lane = &mut self.lanes[core.index()];
            lane.withdraw();
            lane.collect(&mut self.own);
            lane.clear();
        }
        (self.stop, self.room) = (Some(Error::Timeout(Outcome::NotApplied)), None);
        self.phase = Phase::Landed;
    }
}

/// Only a core that has died leaves a live table's newest map pointing at a closed mailbox.
#[cold]
fn has_died(route: Route<'_>, core: CoreId) -> bool {
    let atlas = route.set.atlas();
    home_of(&atlas, core).is_some_and(|home| home.mailbox.is_closed())
        && atlas.map.indexes().any(|index| atlas.map.owner(index) == core)
        && route.set.version() == atlas.map.version
        && !route.set.is_gone()
}

impl Reusable for Box<Flight> {
    #[inline]
    fn shelf() -> &'static LocalKey<RefCell<Shelf<Self>>> {
        thread_local!(static SHELF: RefCell<Shelf<Box<Flight>>> = const { Shelf::new() });
        &SHELF
    }

    #[inline]
    fn recycle(&mut self) -> Option<usize> {
        self.clear();
        let messages = self.lanes.iter().filter_map(|lane| lane.home.as_deref());
        Some(
            size_of::<Flight>()
                + messages.chain([&self.own]).map(Parcel::capacity_bytes).sum::<usize>(),
        )
    }
}
