//! A group of operations on one table, from their sorting by owner to their last reply.
//!
//! Order on one key holds by three rules. Direct reads are done before anything else. A read that
//! comes after a write to its key, or after a direct read of it that failed, travels with that one.
//! And each core serves its parcel in order.

use std::cell::RefCell;
use std::pin::Pin;
use std::task::Context;
use std::thread::LocalKey;

use event_listener::EventListener;

use super::lane::Lane;
use super::route::{self, Route};
use crate::message::{Failure, Parcel, Stages, WINDOW};
use crate::shard::{JobBox, Kind, Op, Reply, Status, Way};
use crate::storage::Key;
use crate::types::limits::{MAX_BATCH_BYTES, MAX_BATCH_OPERATIONS};
use crate::types::{CoreId, Error, Outcome, Refusal, Result, Reusable, ShardId, Shelf};

/// The lane of the direct reads. That of core `n` is `n + 1`.
const READS: usize = 0;

fn core_of(lane: usize) -> CoreId {
    CoreId::new(lane as u16 - 1)
}

/// Where an operation is.
#[derive(Clone, Copy)]
struct Place {
    lane: u32,
    index: u32,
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
enum Phase {
    #[default]
    Filling,
    Flying,
    Landed,
}

/// Where a flight stands after a step.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Progress {
    /// This thread has more to do.
    Working,
    /// The rest is up to other threads.
    Waiting,
    Landed,
}

#[derive(Default)]
pub(crate) struct Flight {
    lanes: Vec<Lane>,
    /// The lanes in use.
    active: Vec<usize>,
    /// In the caller's order.
    places: Vec<Place>,
    written: Written,
    bytes: usize,
    phase: Phase,
    when_full: WhenFull,
    /// Why entries that are pending after landing were not served.
    stop: Option<Error>,
    room: Option<EventListener>,
}

impl Flight {
    /// Adds an operation, and returns its position. After a launch it starts a new group.
    #[inline(always)]
    pub(crate) fn push(&mut self, route: Route<'_>, op: Op<'_>) -> Result<usize, Refusal> {
        let (written, bits) = self.filling().written.bits(op.key);
        let is_direct =
            op.kind.is_read() && route.dispatcher.reads_directly && *written & bits != bits;
        if !is_direct {
            *written |= bits;
        }
        let shard = route.set.map.shard_of(op.key.hash);
        let lane = if is_direct { READS } else { route.set.map.owner(shard).index() + 1 };
        self.push_to(lane, op, shard)
    }

    /// Adds an operation that goes to the shard's writer, whatever its kind.
    #[inline]
    pub(crate) fn push_for_writer(
        &mut self,
        route: Route<'_>,
        op: Op<'_>,
    ) -> Result<usize, Refusal> {
        let shard = route.set.map.shard_of(op.key.hash);
        self.filling().push_to(route.set.map.owner(shard).index() + 1, op, shard)
    }

    pub(crate) fn push_job(
        &mut self,
        route: Route<'_>,
        key: Key<'_>,
        job: JobBox,
    ) -> Result<usize, Refusal> {
        let lane = route.set.map.owner(route.set.map.shard_of(key.hash)).index() + 1;
        let jobs = &mut self.filling().open(lane).jobs;
        jobs.try_reserve(1)?;
        let number = jobs.len() as u64;
        let position = self.push(route, Op { kind: Kind::Job, key, value: &[], number })?;
        self.open(lane).jobs.push(job);
        Ok(position)
    }

    #[inline(always)]
    fn filling(&mut self) -> &mut Self {
        if self.phase != Phase::Filling {
            self.clear();
        }
        self
    }

    #[inline(always)]
    fn push_to(&mut self, lane: usize, op: Op<'_>, shard: ShardId) -> Result<usize, Refusal> {
        let (position, bytes) =
            (self.places.len(), self.bytes + op.key.bytes.len() + op.value.len());
        if position == MAX_BATCH_OPERATIONS || bytes > MAX_BATCH_BYTES {
            return Err(Refusal::BatchTooLarge);
        }
        self.places.try_reserve(1)?;
        let place = self.place(lane, op, shard)?;
        self.places.push(place);
        self.bytes = bytes;
        Ok(position)
    }

    #[inline(always)]
    fn place(&mut self, lane: usize, op: Op<'_>, shard: ShardId) -> Result<Place, Refusal> {
        let index = self.open(lane).push(op, shard)?;
        if index == 0 {
            self.active.push(lane);
        }
        Ok(Place { lane: lane as u32, index })
    }

    #[inline(always)]
    fn open(&mut self, lane: usize) -> &mut Parcel {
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
        let Route { dispatcher, set } = route;
        if self.lanes.get_mut(READS).and_then(Lane::unsent).is_some() {
            if !self.read(route) {
                return Progress::Working;
            }
        } else {
            self.mail_far_lanes(route);
            self.stage(route, true);
        }
        let (mut applied, mut working, mut waiting) = (false, false, false);
        for &number in self.active.iter().filter(|&&lane| lane != READS) {
            let (lane, core) = (&mut self.lanes[number], core_of(number));
            let mut must_mail = lane.is_queued();
            if let Some(parcel) = lane.unsent() {
                let way = dispatcher.way_to(core);
                must_mail = way == Way::Mailed || !parcel.apply_window(set, way, route::patience());
                applied = true;
                working |= !must_mail && parcel.remaining() > 0;
            }
            if must_mail {
                lane.mail(&dispatcher.ports[core.index()].mailbox, dispatcher.sender());
            }
            if lane.is_queued() && self.when_full == WhenFull::Fail {
                lane.withdraw();
                self.stop = Some(Error::Full);
            }
            waiting |= lane.is_out();
        }
        if applied {
            route::publish_writes();
        }
        match (working, waiting) {
            (true, _) => Progress::Working,
            (_, true) => Progress::Waiting,
            _ => {
                self.phase = Phase::Landed;
                Progress::Landed
            }
        }
    }

    /// Does one window of direct reads. The last is staged along with the other lanes' first, and
    /// lets them go.
    fn read(&mut self, route: Route<'_>) -> bool {
        let is_last = self.open(READS).remaining() <= WINDOW;
        self.stage(route, is_last);
        let reads = self.open(READS);
        reads.read_window(route.set);
        if is_last {
            if !reads.succeeded() {
                self.reroute_reads(route);
            }
            self.mail_far_lanes(route);
        }
        is_last
    }

    /// Takes the reads, and if asked the lanes that this thread will apply, through the prefetches.
    #[inline]
    fn stage(&mut self, route: Route<'_>, with_lanes: bool) {
        let is_here = |&&lane: &&usize| {
            lane == READS || with_lanes && route.dispatcher.way_to(core_of(lane)) != Way::Mailed
        };
        for &lane in self.active.iter().filter(is_here) {
            self.lanes[lane]
                .unsent()
                .into_iter()
                .for_each(|parcel| parcel.prefetch_buckets(route.set));
        }
        for &lane in &self.active {
            self.lanes[lane]
                .unsent()
                .into_iter()
                .for_each(|parcel| parcel.prefetch_records(route.set));
        }
    }

    #[inline]
    fn mail_far_lanes(&mut self, Route { dispatcher, .. }: Route<'_>) {
        for &number in self.active.iter().filter(|&&lane| lane != READS) {
            let (lane, core) = (&mut self.lanes[number], core_of(number));
            if lane.unsent().is_some() && dispatcher.way_to(core) == Way::Mailed {
                lane.mail(&dispatcher.ports[core.index()].mailbox, dispatcher.sender());
            }
        }
    }

    /// Puts each direct read that failed at the front of its owner's lane, ahead of the writes that
    /// the caller put after it.
    #[cold]
    fn reroute_reads(&mut self, route: Route<'_>) {
        let Some(mut reads) = self.lanes[READS].home.take() else { return };
        let mut added = vec![0; route.dispatcher.ports.len() + 1];
        for position in 0..self.places.len() {
            let Place { lane, index } = self.places[position];
            let failed = (lane as usize == READS).then(|| reads.pending_read(index)).flatten();
            let Some((op, shard)) = failed else { continue };
            let lane = route.set.map.owner(shard).index() + 1;
            if let Ok(place) = self.place(lane, op, shard) {
                self.places[position] = place;
                added[lane] += 1;
            }
        }
        for position in 0..self.places.len() {
            let Place { lane, index } = self.places[position];
            if added[lane as usize] > 0 {
                let len = self.open(lane as usize).len() as u32;
                self.places[position].index = (index + added[lane as usize]) % len;
            }
        }
        for (lane, &count) in added.iter().enumerate().filter(|&(_, &count)| count > 0) {
            let parcel = self.open(lane);
            parcel.bring_forward(count as usize);
            (parcel.table, parcel.stages) = (reads.table, reads.stages);
        }
        // A place that still points here is one for which there was no memory.
        reads.refuse_rest(Refusal::OutOfMemory);
        self.lanes[READS].home = Some(reads);
    }

    /// Has the task woken when a waiting flight can advance.
    pub(crate) fn watch(&mut self, Route { dispatcher, .. }: Route<'_>, context: &mut Context<'_>) {
        self.room = None;
        for &number in self.active.iter().filter(|&&lane| lane != READS) {
            let lane = &mut self.lanes[number];
            if lane.is_queued() && self.room.is_none() {
                let mailbox = &dispatcher.ports[core_of(number).index()].mailbox;
                let mut room = mailbox.listen_for_room();
                lane.mail(mailbox, dispatcher.sender());
                if lane.is_queued() {
                    if Pin::new(&mut room).poll(context).is_ready() {
                        context.waker().wake_by_ref();
                    }
                    self.room = Some(room);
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

    /// The reply at `position` of a flight that has landed, and the buffer that has its value.
    #[inline(always)]
    pub(crate) fn reply(&self, route: Route<'_>, position: usize) -> Result<(Reply, &[u8])> {
        let place = self.places.get(position).filter(|_| self.phase == Phase::Landed);
        let Some(&Place { lane, index }) = place else { return Err(Error::NoSuchAnswer(position)) };
        let Some(parcel) = &self.lanes[lane as usize].home else {
            return Err(Error::Timeout(Outcome::Unknown));
        };
        let (_, reply, bytes) = parcel.reply(index);
        match reply.status {
            Status::Pending | Status::Failed | Status::Refused(_) => {
                Err(self.explain(route, parcel, reply))
            }
            _ => Ok((reply, bytes)),
        }
    }

    #[cold]
    fn explain(&self, route: Route<'_>, parcel: &Parcel, reply: Reply) -> Error {
        match (reply.status, parcel.failures.get(reply.number as usize)) {
            (Status::Refused(refusal), _) => route.dispatcher.explain(refusal),
            (Status::Failed, Some(Failure::Error(error))) => error.clone(),
            (Status::Failed, _) => Error::Panicked,
            _ => self.stop.clone().unwrap_or(Error::Closed),
        }
    }

    /// Whether every operation of a flight that has landed was served. Resumes a closure's panic.
    #[inline]
    pub(crate) fn verdict(&mut self, route: Route<'_>) -> Result<()> {
        let succeeded =
            |&lane: &usize| self.lanes[lane].home.as_ref().is_some_and(|parcel| parcel.succeeded());
        if self.active.iter().all(succeeded) { Ok(()) } else { self.first_failure(route) }
    }

    #[cold]
    fn first_failure(&mut self, route: Route<'_>) -> Result<()> {
        let parcels = self.lanes.iter_mut().filter_map(|lane| lane.home.as_mut());
        for failure in parcels.flat_map(|parcel| &mut parcel.failures) {
            if let Failure::Panic(payload) = failure
                && let Some(payload) = payload.take()
            {
                std::panic::resume_unwind(payload);
            }
        }
        let (mut first, mut wrote) = (None, false);
        for (position, &Place { lane, index }) in self.places.iter().enumerate() {
            match self.reply(route, position) {
                Err(error) if error.outcome() == Outcome::Unknown => return Err(error),
                Err(error) => first = first.or(Some(error)),
                Ok(_) => {
                    let parcel = self.lanes[lane as usize].home.as_ref();
                    wrote |= parcel.is_some_and(|parcel| !parcel.reply(index).0.is_read());
                }
            }
        }
        first.map_or(Ok(()), |error| Err(if wrote { error.into_partial() } else { error }))
    }

    /// The job of a flight that has landed with just that one operation.
    pub(crate) fn only_job(&mut self) -> Option<&mut JobBox> {
        self.lanes[*self.active.first()?].home.as_mut()?.jobs.first_mut()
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
