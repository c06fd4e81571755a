//! A group of operations on one table, from their sorting by owner to their last reply.
//!
//! Order on one key holds by four rules. Direct reads are done before anything else. A read that comes
//! after a write to its key travels with that write. A parcel is served in order, and stops at an
//! entry that has moved. And what is left is sorted anew only once every parcel is home.

use std::cell::RefCell;
use std::pin::Pin;
use std::task::Context;
use std::thread::LocalKey;

use event_listener::EventListener;

use super::lane::Lane;
use super::route::{self, Route};
use crate::message::{Parcel, Stages, WINDOW};
use crate::routing::{Key, ShardIndex};
use crate::shard::{Atlas, Detour, Home, JobBox, Kind, Lens, Op, Way};
use crate::types::limits::{MAX_BATCH_BYTES, MAX_BATCH_OPERATIONS};
use crate::types::{Bug, CoreId, Error, Outcome, Refusal, Reusable, Shelf};

/// The lane of the direct reads. That of core `n` is `n + 1`.
pub(super) const READS: usize = 0;

fn core_of(lane: usize) -> CoreId {
    CoreId::new(lane as u16 - 1)
}

pub(super) fn home_of(atlas: &Atlas, lane: usize) -> Option<&Home> {
    atlas.roster.get(core_of(lane)).map(|home| &**home)
}

/// Where an operation is.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) lane: u32,
    pub(super) index: u32,
}

/// A Bloom filter of the keys written so far. A false match only sends a read the long way.
#[derive(Default)]
struct Written([u64; 32]);

impl Written {
    #[inline(always)]
    fn bits(&mut self, key: Key<'_>) -> (&mut u64, u64) {
        let bits = key.hash.position();
        (&mut self.0[bits as usize % 32], 1 << ((bits >> 5) % 64) | 1 << ((bits >> 11) % 64))
    }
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
    pub(super) lanes: Vec<Lane>,
    /// The lanes in use.
    pub(super) active: Vec<usize>,
    /// In the caller's order.
    pub(super) places: Vec<Place>,
    written: Written,
    bytes: usize,
    pub(super) phase: Phase,
    when_full: WhenFull,
    /// Why entries that are pending after landing were not served.
    pub(super) stop: Option<Error>,
    room: Option<EventListener>,
}

impl Flight {
    /// Adds an operation, and returns its position. After a launch it starts a new group. All of a
    /// group is pushed with one atlas, of any age, so that one key's operations share a lane.
    #[inline(always)]
    pub(crate) fn push(
        &mut self,
        atlas: &Atlas,
        op: Op<'_>,
        may_be_direct: bool,
    ) -> Result<usize, Refusal> {
        let (written, bits) = self.filling().written.bits(op.key);
        let is_direct = op.kind.is_read() && may_be_direct && *written & bits != bits;
        if !is_direct && !Bug::ReadPassesWrite.is_planted() {
            *written |= bits;
        }
        let (position, bytes) =
            (self.places.len(), self.bytes + op.key.bytes.len() + op.value.len());
        if position == MAX_BATCH_OPERATIONS || bytes > MAX_BATCH_BYTES {
            return Err(Refusal::BatchTooLarge);
        }
        self.places.try_reserve(1)?;
        let shard = atlas.index_of(op.kind, op.key);
        let lane = if is_direct { READS } else { atlas.map.owner(shard).index() + 1 };
        let place = self.place(atlas, (lane, shard), op)?;
        self.places.push(place);
        self.bytes = bytes;
        Ok(position)
    }

    pub(crate) fn push_job(
        &mut self,
        atlas: &Atlas,
        (kind, key): (Kind, Key<'_>),
        job: JobBox,
    ) -> Result<usize, Refusal> {
        let lane = atlas.map.owner(atlas.index_of(kind, key)).index() + 1;
        let number = self.filling().open(lane).add_job(job)?;
        let pushed = self.push(atlas, Op { kind, key, value: &[], number }, false);
        pushed.inspect_err(|_| drop(self.open(lane).jobs.pop()))
    }

    #[inline(always)]
    fn filling(&mut self) -> &mut Self {
        if self.phase != Phase::Filling {
            self.clear();
        }
        self
    }

    #[inline(always)]
    pub(super) fn place(
        &mut self,
        atlas: &Atlas,
        (lane, shard): (usize, ShardIndex),
        op: Op<'_>,
    ) -> Result<Place, Refusal> {
        let parcel = self.open(lane);
        let index = parcel.push(op, shard)?;
        if index == 0 {
            parcel.version = atlas.map.version;
            self.active.push(lane);
        }
        Ok(Place { lane: lane as u32, index })
    }

    #[inline(always)]
    pub(super) fn open(&mut self, lane: usize) -> &mut Parcel {
        if lane >= self.lanes.len() {
            self.lanes.resize_with(lane + 1, Lane::default);
        }
        self.lanes[lane].home.get_or_insert_default()
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.places.len()
    }

    /// The operations that have been pushed and not launched, and the bytes of their keys and values.
    #[inline(always)]
    pub(crate) fn unlaunched(&self) -> (usize, usize) {
        if self.phase == Phase::Filling { (self.len(), self.bytes) } else { (0, 0) }
    }

    pub(crate) fn is_flying(&self) -> bool {
        self.phase == Phase::Flying
    }

    /// Forgets all operations. Those that are with a core may still be applied.
    pub(crate) fn clear(&mut self) {
        self.active.drain(..).for_each(|lane| self.lanes[lane].clear());
        self.places.clear();
        (self.written, self.bytes, self.phase) = Default::default();
        (self.stop, self.room) = (None, None);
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
        for &lane in &self.active {
            if let Some(parcel) = self.lanes[lane].unsent() {
                (parcel.table, parcel.stages) = (route.set.id, Some(stages));
            }
        }
    }

    /// Does at most one window of each parcel that this thread serves, and never waits for mail.
    pub(crate) fn advance(&mut self, route: Route<'_>) -> Progress {
        let (dispatcher, lens) = (route.dispatcher, &*route.set.lens());
        if self.lanes.get_mut(READS).and_then(Lane::unsent).is_some() {
            if !self.read(route, lens) {
                return Progress::Working;
            }
        } else {
            self.mail_far_lanes(route, lens);
            if self.len() > 1 {
                self.stage(route, lens, true);
            }
        }
        let (mut applied, mut working, mut waiting, mut stranded) = (false, false, false, false);
        for &number in self.active.iter().filter(|&&lane| lane != READS) {
            let lane = &mut self.lanes[number];
            let mut must_mail = lane.is_queued();
            if let Some(parcel) = lane.unsent() {
                let way = dispatcher.way_to(lens, core_of(number));
                applied = true;
                match if way == Way::Mailed {
                    Err(Detour::Held)
                } else {
                    parcel.apply_window(lens, route.access(way))
                } {
                    Ok(()) => working |= parcel.remaining() > 0,
                    Err(Detour::Held) => must_mail = true,
                    Err(Detour::Moved) => lane.was_tried = true,
                }
            }
            if must_mail {
                lane.mail(home_of(lens, number), dispatcher.sender());
            }
            if lane.is_queued() && self.when_full == WhenFull::Fail {
                lane.withdraw();
                self.stop = Some(Error::Full);
            }
            waiting |= lane.is_out();
            stranded |= lane.home.as_ref().is_some_and(|parcel| parcel.remaining() > 0);
        }
        if applied {
            route::publish_writes();
        }
        if working || waiting {
            return if working { Progress::Working } else { Progress::Waiting };
        }
        if stranded
            && !Bug::FlightGivesUp.is_planted()
            && self.stop.is_none()
            && self.reroute(route)
        {
            return Progress::Working;
        }
        self.phase = Phase::Landed;
        Progress::Landed
    }

    /// Does one window of direct reads. The last is staged along with the other lanes' first.
    /// Returns whether those may go now.
    fn read(&mut self, route: Route<'_>, lens: &Lens) -> bool {
        let is_last = self.open(READS).remaining() <= WINDOW;
        self.stage(route, lens, is_last);
        if !self.open(READS).read_window(lens) {
            // The reads that are left must come before the writes that the caller put after them.
            self.reroute(route);
            return false;
        }
        if is_last {
            self.mail_far_lanes(route, lens);
        }
        is_last
    }

    /// Takes the reads, and if asked the lanes that this thread will apply, through the prefetches.
    #[inline]
    fn stage(&mut self, route: Route<'_>, atlas: &Atlas, with_lanes: bool) {
        let is_here = |&&lane: &&usize| {
            lane == READS
                || with_lanes && route.dispatcher.way_to(atlas, core_of(lane)) != Way::Mailed
        };
        for &lane in self.active.iter().filter(is_here) {
            self.lanes[lane].unsent().into_iter().for_each(|parcel| parcel.prefetch_buckets(atlas));
        }
        for &lane in &self.active {
            self.lanes[lane].unsent().into_iter().for_each(|parcel| parcel.prefetch_records(atlas));
        }
    }

    #[inline]
    fn mail_far_lanes(&mut self, Route { dispatcher, .. }: Route<'_>, atlas: &Atlas) {
        for &number in self.active.iter().filter(|&&lane| lane != READS) {
            let lane = &mut self.lanes[number];
            if lane.unsent().is_some() && dispatcher.way_to(atlas, core_of(number)) == Way::Mailed {
                lane.mail(home_of(atlas, number), dispatcher.sender());
            }
        }
    }

    /// Has the task woken when a waiting flight can advance.
    pub(crate) fn watch(
        &mut self,
        Route { dispatcher, set }: Route<'_>,
        context: &mut Context<'_>,
    ) {
        let lens = set.lens();
        self.room = None;
        for &number in self.active.iter().filter(|&&lane| lane != READS) {
            let (lane, home) = (&mut self.lanes[number], home_of(&lens, number));
            if lane.is_queued() && self.room.is_none() {
                let room = home.map(|home| home.mailbox.listen_for_room());
                lane.mail(home, dispatcher.sender());
                self.room = room.filter(|_| lane.is_queued());
                if self.room.as_mut().is_some_and(|room| Pin::new(room).poll(context).is_ready()) {
                    context.waker().wake_by_ref();
                }
            }
            lane.watch(context.waker());
        }
    }

    /// Lands the flight without the replies that are missing.
    #[cold]
    pub(crate) fn time_out(&mut self) {
        self.active.iter().for_each(|&lane| self.lanes[lane].abandon());
        (self.stop, self.room) = (Some(Error::Timeout(Outcome::NotApplied)), None);
        self.phase = Phase::Landed;
    }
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
        let parcels = self.lanes.iter().filter_map(|lane| lane.home.as_ref());
        Some(size_of::<Flight>() + parcels.map(|parcel| parcel.capacity_bytes()).sum::<usize>())
    }
}
