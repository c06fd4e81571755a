//! Serves a parcel one window at a time, in three stages: prefetch the buckets, prefetch the records,
//! apply. Whoever has several parcels takes them all through each stage, so that their misses overlap.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::parcel::{Entry, Failure, Parcel};
use crate::raw::{prefetch, prefetch_for_write};
use crate::shard::{Atlas, Detour, Held, Lens, Patience, Reply, Status, Way};
use crate::storage::{Shape, Spot};

/// As many lookups as a CPU can have under way, and one for each bit of a mask.
pub(crate) const WINDOW: usize = 64;

/// The most of a buffer that is fetched when a parcel arrives.
const PREFETCH_BYTES: usize = 8 << 10;

/// The terms on which a thread applies a window.
#[derive(Clone, Copy)]
pub(crate) struct Access {
    pub(crate) way: Way,
    /// How long to wait for a held shard. `None` where only owners write, so that a latch which this
    /// thread cannot take is that of another core's shard.
    pub(crate) patience: Option<Patience>,
}

/// The stages that depend on the table's shape, compiled for it.
pub(crate) struct Stages {
    prefetch_records: fn(&Parcel, &Atlas),
    read_window: fn(&mut Parcel, &Lens) -> bool,
    apply_window: fn(&mut Parcel, &Atlas, Access) -> Result<(), Detour>,
}

impl Stages {
    pub(crate) fn of<S: Shape + Default>() -> &'static Self {
        const {
            &Self {
                prefetch_records: prefetch_records::<S>,
                read_window: read_window::<S>,
                apply_window: apply_window::<S>,
            }
        }
    }
}

impl Parcel {
    #[inline(always)]
    fn stages(&self) -> &'static Stages {
        self.stages.expect("a parcel is addressed before it is served")
    }

    /// Starts to fetch the requests from the CPU that wrote them.
    #[inline]
    pub(crate) fn prefetch_requests(&self) {
        lines(&self.entries).for_each(prefetch_for_write);
        lines(&self.input).for_each(prefetch);
    }

    /// Starts to fetch the replies from the CPU that wrote them.
    #[inline]
    pub(crate) fn prefetch_replies(&self) {
        lines(&self.entries).for_each(prefetch_for_write);
        lines(&self.output).for_each(prefetch);
    }

    /// The first stage.
    #[inline]
    pub(crate) fn prefetch_buckets(&mut self, atlas: &Atlas) {
        self.check_route(atlas);
        let window = &self.entries[self.window()];
        self.spots.clear();
        self.spots.extend(window.iter().map(|entry| {
            let view = &atlas.shard(entry.shard).view;
            let spot = view.locate(entry.hash);
            view.prefetch_bucket(spot);
            spot
        }));
    }

    /// The second stage. Both may be left out.
    #[inline]
    pub(crate) fn prefetch_records(&mut self, atlas: &Atlas) {
        self.check_route(atlas);
        (self.stages().prefetch_records)(self, atlas);
    }

    /// The last stage of a parcel of direct reads, with the lens of the first. It stops with `false` at
    /// a read that fails, since a later read of that key must not see an older value than it will.
    #[inline]
    pub(crate) fn read_window(&mut self, lens: &Lens) -> bool {
        (self.stages().read_window)(self, lens)
    }

    /// The last stage. After a detour, no later entry for the same key has been applied.
    #[inline]
    pub(crate) fn apply_window(&mut self, atlas: &Atlas, access: Access) -> Result<(), Detour> {
        self.check_route(atlas);
        (self.stages().apply_window)(self, atlas, access)
    }

    #[inline(always)]
    fn finish_window(&mut self) {
        self.next = self.window().end;
        self.spots.clear();
    }

    /// Applies the entry at `offset` in the window.
    #[inline(always)]
    fn apply(
        &mut self,
        held: &mut Held<'_>,
        way: Way,
        shape: impl Shape,
        offset: usize,
    ) -> Result<(), Detour> {
        let spot = self.spots.get(offset).copied().unwrap_or(Spot::UNKNOWN);
        let entry = &mut self.entries[self.next + offset];
        if entry.kind.is_job() {
            return self.run_job(held, way, spot, self.next + offset);
        }
        let op = entry.op(shape, &self.input);
        let reply = held.apply((way, self.version), shape, spot, op, &mut self.output)?;
        if matches!(reply.status, Status::Refused(_)) {
            self.has_failures = true;
        }
        entry.answer(reply);
        Ok(())
    }

    #[inline(never)]
    fn run_job(
        &mut self,
        held: &mut Held<'_>,
        way: Way,
        spot: Spot,
        index: usize,
    ) -> Result<(), Detour> {
        let entry = &mut self.entries[index];
        let job = self.jobs[entry.number as usize].as_mut().expect("a pending entry has its job");
        let ran =
            held.run((way, self.version), (entry.kind, entry.key(&self.input), spot), |site| {
                // A job works on a copy and commits it last, so a panic leaves the shard as it was.
                let ran = catch_unwind(AssertUnwindSafe(|| job.run(site)));
                ran.map_err(|payload| Failure::Panic(Some(payload)))?.map_err(Failure::Error)
            })?;
        let reply = match ran {
            Ok(Ok(())) => Status::Ran.into(),
            Ok(Err(failure)) => {
                self.failures.push(failure);
                Reply { number: self.failures.len() as u64 - 1, ..Status::Failed.into() }
            }
            Err(refusal) => refusal.into(),
        };
        self.has_failures |= reply.status != Status::Ran;
        entry.answer(reply);
        Ok(())
    }
}

#[inline(always)]
fn lines<T>(buffer: &[T]) -> impl Iterator<Item = *const u8> {
    let start = buffer.as_ptr().cast::<u8>();
    let skew = if buffer.is_empty() { 0 } else { start.addr() % 64 };
    let bytes = skew + size_of_val(buffer).min(PREFETCH_BYTES);
    (0..bytes).step_by(64).map(move |offset| start.wrapping_add(offset))
}

fn prefetch_records<S: Shape + Default>(parcel: &Parcel, atlas: &Atlas) {
    for (entry, &spot) in parcel.entries[parcel.window()].iter().zip(&parcel.spots) {
        let view = &atlas.shard(entry.shard).view;
        view.prefetch_record(S::default(), spot, entry.hash, !entry.kind.is_read());
    }
}

fn read_window<S: Shape + Default>(parcel: &mut Parcel, lens: &Lens) -> bool {
    let (shape, window) = (S::default(), parcel.window());
    let Parcel { entries, input, output, spots, .. } = parcel;
    for (entry, &spot) in entries[window].iter_mut().zip(&*spots) {
        let op = entry.op(shape, input);
        let Some(reply) = lens.read(shape, (entry.shard, spot), op, output) else { return false };
        entry.answer(reply);
    }
    parcel.finish_window();
    true
}

fn apply_window<S: Shape + Default>(
    parcel: &mut Parcel,
    atlas: &Atlas,
    access: Access,
) -> Result<(), Detour> {
    let (window, Access { way, mut patience }) = (parcel.window(), access);
    let groups = Groups::of(&parcel.entries[window.clone()], atlas, patience.is_some());
    let mut pending = groups.pending;
    while pending != 0 {
        // One pass over the shards with work, skipping those that are held.
        let (before, mut untried) = (pending, pending);
        while untried != 0 {
            let first = untried.trailing_zeros() as usize;
            let shard = atlas.shard(parcel.entries[window.start + first].shard);
            let mut group = groups.with(first, &parcel.entries[window.clone()]) & pending;
            untried &= !group;
            let Some(mut held) = Held::try_new(shard) else {
                patience.ok_or(Detour::Moved)?;
                continue;
            };
            pending &= !group;
            while group != 0 {
                parcel.apply(&mut held, way, S::default(), group.trailing_zeros() as usize)?;
                group &= group - 1;
            }
        }
        if pending == before && !patience.as_mut().is_some_and(Patience::wait) {
            return Err(Detour::Held);
        }
    }
    parcel.finish_window();
    Ok(())
}

/// The pending entries of a window by shard, as masks, so that each latch is taken once.
struct Groups {
    pending: u64,
    /// By the shard's number modulo the length. Missing where latches cost nothing and are never held.
    by_shard: Option<[u64; WINDOW]>,
}

impl Groups {
    #[inline(always)]
    fn of(window: &[Entry], atlas: &Atlas, is_contended: bool) -> Self {
        let mark =
            |pending: u64, entry: &Entry| pending << 1 | u64::from(entry.status == Status::Pending);
        let pending = window.iter().rev().fold(0, mark);
        let by_shard = is_contended.then(|| {
            let mut by_shard = [0; WINDOW];
            for (offset, entry) in window.iter().enumerate() {
                by_shard[entry.shard.get() % WINDOW] |= 1 << offset;
                atlas.shard(entry.shard).prefetch_latch();
            }
            by_shard
        });
        Self { pending, by_shard }
    }

    /// The entries to apply together with the one at `first`.
    #[inline(always)]
    fn with(&self, first: usize, window: &[Entry]) -> u64 {
        let Some(by_shard) = &self.by_shard else { return 1 << first };
        let shard = window[first].shard;
        let mut group = by_shard[shard.get() % WINDOW];
        let mut others = group & !(1 << first);
        while others != 0 {
            let offset = others.trailing_zeros();
            group &= !(u64::from(window[offset as usize].shard != shard) << offset);
            others &= others - 1;
        }
        group
    }
}
